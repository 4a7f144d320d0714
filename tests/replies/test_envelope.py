import json
import tracemalloc
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from drdv_fl.definitions.errors import PartyError
from drdv_fl.definitions.flags import Flag
from drdv_fl.identity.keys import PrivateKey
from drdv_fl.identity.secret import Secret
from drdv_fl.methods.gradients.summary import Summary
from drdv_fl.replies.envelope import Occasion, max_bytes, open_reply, sign_reply
from tests import cases

KEY = PrivateKey.for_rehearsal("Zürich", cases.SECRET)
NOW = Occasion("roster", "2027", "policy")
SUMMARY = cases.summary(cases.rows(60))
PEERS = {name: cases.summary(data) for name, data in cases.parties((60, 90), seed=1).items()}
REPLY = sign_reply(SUMMARY, KEY, NOW)


def opened(reply):
    return open_reply(reply, {KEY.name: KEY.public()}.get, NOW, Summary)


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


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)
FIELDS = ["kind", "version", "party", "occasion", "content", "features", "outputs", "classes", "recipe"]


@settings(max_examples=150)
@given(
    changes=st.dictionaries(st.sampled_from(FIELDS), JSON | st.integers(0, 5000), max_size=2),
    splice=st.tuples(st.integers(0, 2**18), st.sampled_from([0, 8, 8, 2**18]), st.binary(min_size=8, max_size=8)),
)
def test_whatever_a_member_signs_is_valued_or_flagged(changes, splice):
    line, arrays = REPLY[64:].split(b"\n", 1)
    header, (start, length, junk) = json.loads(line), splice
    for field, value in sorted(changes.items(), key=lambda change: change[0] == "content"):
        (header if field in header else header["content"])[field] = value
    start = max(0, len(arrays) - 8 - start % 12000 // 8 * 8) if start % 3 else start % len(arrays)
    body = json.dumps(header).encode() + b"\n" + arrays[:start] + junk[:length] + arrays[start + length :]
    try:
        _, content = opened(KEY.sign(body) + body)
    except PartyError as error:
        content = error.flag
    valuation = cases.score(PEERS | {"x": content})
    assert sum(valuation.shares.values()) + sum(valuation.held.values()) == pytest.approx(1)


@settings(max_examples=200)
@given(st.binary(max_size=300) | st.builds(lambda depth: bytes(64) + b"[" * depth + b"\n", st.integers(0, 10**5)))
def test_noise_is_malformed(reply):
    with pytest.raises(PartyError) as caught:
        opened(reply)
    assert caught.value.flag is Flag.MALFORMED


def test_an_oversized_reply_or_claim_allocates_nothing():
    body = REPLY[64:].replace(b'"features":48', b'"features":4096')
    huge, claim = REPLY + bytes(max_bytes(Summary)), KEY.sign(body) + body
    tracemalloc.start()
    with pytest.raises(PartyError, match="too large"):
        opened(huge)
    found, (_, peak) = opened(claim), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert found[1] is Flag.WRONG_SHAPE and peak < 10**5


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
