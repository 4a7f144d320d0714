from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from drdv_fl.errors import PartyError
from drdv_fl.flags import Flag
from drdv_fl.identity.keys import PrivateKey
from drdv_fl.identity.secret import Secret
from drdv_fl.summary.envelope import Occasion, open_reply, sign_reply
from tests import cases

KEY = PrivateKey.for_rehearsal("Zürich", cases.SECRET)
NOW = Occasion("roster", "2027", "policy")
SUMMARY = cases.summary(cases.rows(60))
REPLY = sign_reply(SUMMARY, KEY, NOW)


def opened(reply):
    return open_reply(reply, {KEY.name: KEY.public()}.get, NOW)


def test_a_summary_arrives_unchanged():
    name, summary = opened(REPLY)
    assert name == "Zürich" and summary.gram().equal(SUMMARY.gram()) and (summary.tally == SUMMARY.tally).all()
    assert (summary.classes, summary.recipe) == (SUMMARY.classes, SUMMARY.recipe)


@settings(max_examples=200)
@given(position=st.integers(0, 400) | st.integers(0, len(REPLY) - 1), change=st.integers(1, 255), cut=st.booleans())
def test_any_change_is_refused(position, change, cut):
    altered = REPLY[:position] + (b"" if cut else bytes([REPLY[position] ^ change]) + REPLY[position + 1 :])
    with pytest.raises(PartyError):
        opened(altered)


@pytest.mark.parametrize(
    ("key", "occasion"),
    [
        (PrivateKey.for_rehearsal("Zürich", Secret(b"another")), NOW),
        (PrivateKey.for_rehearsal("stranger", cases.SECRET), NOW),
        (KEY, replace(NOW, period="2026")),
        (KEY, replace(NOW, policy="another")),
        (KEY, replace(NOW, server_round=2)),
        (KEY, replace(NOW, consortium="another")),
    ],
)
def test_another_key_period_or_roster_is_unverified(key, occasion):
    with pytest.raises(PartyError) as caught:
        opened(sign_reply(SUMMARY, key, occasion))
    assert caught.value.flag is Flag.UNVERIFIED


@pytest.mark.parametrize(
    ("content", "flag"),
    [
        (Flag.NO_ROWS, Flag.NO_ROWS),
        (Flag.NEVER_TRAINED, Flag.MALFORMED),
        (replace(SUMMARY, packed=SUMMARY.packed[1:]), Flag.WRONG_SHAPE),
        (replace(SUMMARY, classes=("0", "0", "1")), Flag.WRONG_SHAPE),
    ],
)
def test_a_signed_fault_is_tied_to_its_party(content, flag):
    assert opened(sign_reply(content, KEY, NOW)) == ("Zürich", flag)
