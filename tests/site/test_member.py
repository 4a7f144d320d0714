import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from flwr.app import ArrayRecord, ConfigRecord, Message, RecordDict
from hypothesis import given, settings
from hypothesis import strategies as st

from drdv_fl import InProcessGrid, create_roster, weights_hash
from drdv_fl.definitions.flags import Flag
from drdv_fl.flower.messages import QUERY, Request, read_reply
from drdv_fl.identity.roster import Roster
from drdv_fl.ledger.signed import sha256
from drdv_fl.methods.gradients.summary import Summary
from drdv_fl.numerics.randomness import seeded
from drdv_fl.replies.envelope import open_reply
from tests import cases
from tests.deployment.app.hospitals.recording import as_bytes
from tests.flower.federation import PARTIES, POLICY, Wire, name_of, plain_app, run, strategy, wrapped

X, Y = cases.rows(200)


@pytest.fixture
def ask(consortium, nodes):
    """Put one request to party a. Gives the bytes of its answer, or its flag."""

    def asking(rows=(X, Y), config=None, run_config=None, model=cases.net, **terms):
        roster = Roster.load(consortium / "roster.toml")
        request = replace(Request("2027", POLICY.fingerprint, roster.fingerprint), **terms)
        app = wrapped(data=lambda _: rows, model=model, trained_weights=True, task="classification")
        grid = InProcessGrid(app, {"a": nodes["a"] | (config or {})}, run_config)
        (reply,) = grid.send_and_receive([request.message(*grid.get_node_ids())])
        if isinstance(answer := read_reply(reply), Flag):
            return answer
        _, content = open_reply(answer, roster.member, request.occasion, Summary)
        return content if isinstance(content, Flag) else answer

    return asking


def matrix(reply):
    return reply[reply.index(b"\n", 64) :]


def test_a_repeated_request_reveals_nothing_new(ask):
    first = ask()
    assert ask() == ask((X[:100], Y[:100])) == ask((X[1:], Y[1:])) == first
    assert matrix(ask((X[:100], Y[:100]), policy="0" * 64, period=" 2027")) == matrix(first)


@pytest.mark.parametrize(
    ("rows", "declines"),
    [
        ((X[::-1], Y[::-1]), False),
        ((X[1:], Y[1:]), True),
        ((X[19:], Y[19:]), True),
        ((X[20:], Y[20:]), False),
        ((np.vstack([X[:1] + 1, X[1:]]), Y), True),
        ((X, np.append((Y[:15] + 1) % 3, Y[15:])), True),
        ((np.vstack([X, X[:1] + 1]), np.append(Y, 7)), False),  # a withheld row is in no summary
    ],
)
def test_a_site_declines_when_only_a_few_rows_changed(ask, rows, declines):
    ask(period="2025")
    ask((X[:100], Y[:100]), period="2026")
    assert (ask(rows) is Flag.ROWS_CHANGED) == declines


def test_every_answer_is_logged_where_only_the_owner_can_read(ask, consortium):
    sent, _ = ask(), ask(config={"drdv-decline": True}, period="2028")
    folder = consortium / "a.key.sent"
    first, second = map(json.loads, (folder / "log.jsonl").read_text().splitlines())
    assert (first["period"], first["sha256"], (folder / first["sent"]).read_bytes()) == ("2027", sha256(sent), sent)
    assert second["sent"] == "declined" and not any(p.stat().st_mode & 0o077 for p in [folder, *folder.iterdir()])


def test_a_site_is_told_when_its_earlier_summary_goes_out_again(ask, consortium, caplog):
    ask()
    assert "new log" in caplog.text and "goes out again" not in caplog.text
    ask((X[:100], Y[:100]))
    assert "goes out again" in caplog.text and next(consortium.glob("a.key.sent/*.summary")).name in caplog.text


def test_a_moved_key_keeps_its_log(ask, consortium, tmp_path):
    ask()
    moved = {"drdv-key": str((consortium / "a.key").rename(tmp_path / "moved.key"))}
    assert ask((X[1:], Y[1:]), moved, period="2028") is Flag.ROWS_CHANGED
    (consortium / "a.key.sent").rename(tmp_path / "moved.key.sent")
    assert ask((X[1:], Y[1:]), moved, period="2028") is Flag.ROWS_CHANGED


def test_a_log_that_is_left_behind_or_lost_stops_the_site_until_a_person_acts(ask, consortium, tmp_path, caplog):
    ask()
    assert ask(config={"drdv-log": str(tmp_path)}) is Flag.BAD_KEY and "a.key.sent" in caplog.messages[-1]
    shutil.rmtree(consortium / "a.key.sent")
    assert ask() is ask() is Flag.BAD_KEY and "create that folder" in caplog.messages[-1]
    (consortium / "a.key.sent").mkdir()
    assert isinstance(ask(), bytes)


def test_a_site_that_cannot_log_sends_nothing(ask, consortium):
    assert ask(config={"drdv-log": str(consortium / "a.key" / "under a file")}) is Flag.BAD_KEY


def test_version_1_of_the_log_still_guards(ask, consortium):
    stored = Path(__file__).parent / "version_1"
    shutil.copytree(stored, consortium, dirs_exist_ok=True)
    assert matrix(ask((X[:100], Y[:100]))) == matrix(next(stored.glob("a.key.sent/*.summary")).read_bytes())
    assert ask((X[1:], Y[1:]), period="2028") is Flag.ROWS_CHANGED


def test_no_run_config_weakens_a_site_file(ask, consortium):
    (consortium / "site.toml").write_text('Key = "a.key"\nroster = "roster.toml"\nmin-rows = 201')
    config = {"drdv-site": str(consortium / "site.toml")}
    assert ask(config=config, run_config={"drdv-min-rows": 1, "drdv-site": "other"}) is Flag.TOO_FEW_ROWS
    assert ask(config=config, roster=None, seed=0) is Flag.WRONG_MODE
    assert ask(config={"drdv-min-row": 500}) is Flag.BAD_KEY


def test_the_servers_weights_are_refused(ask):
    sent = {"weights": ArrayRecord(cases.net().state_dict()), "server_round": 1}
    assert ask(**sent, run_config={"drdv-trained-weights": True}) is Flag.NOT_OPTED_IN


def pretrained(seed=1):
    with seeded(seed):
        body = torch.nn.Linear(cases.INPUTS, 8)
    return torch.nn.Sequential(body, torch.nn.LayerNorm(8), torch.nn.Linear(8, 3))


def test_weights_that_do_not_come_from_the_secret_must_be_pinned(ask, consortium):
    assert weights_hash(cases.net) is None is weights_hash(lambda: pretrained()[1:])
    assert ask(model=cases.net()) is ask(model=pretrained) is Flag.UNPINNED_WEIGHTS
    (consortium / "roster.toml").unlink()
    members = consortium.glob("*.pub")
    create_roster(
        consortium / "roster.toml", key=consortium / "a.key", members=members, weights=weights_hash(pretrained)
    )
    assert ask(model=lambda: pretrained(2)) is ask(model=cases.net) is Flag.UNPINNED_WEIGHTS
    assert isinstance(ask(model=pretrained), bytes)


VALUE = st.text(max_size=5) | st.integers(-5, 2**62) | st.floats() | st.booleans() | st.binary(max_size=3)


@settings(max_examples=100)
@given(st.dictionaries(st.sampled_from(["period", "policy", "roster", "seed", "round", "min-rows"]), VALUE))
def test_no_request_gets_a_summary_from_a_node_that_did_not_opt_in_to_rehearsals(fields):
    grid = InProcessGrid(wrapped(rehearsal=False), {"a": {}})
    (reply,) = grid.send_and_receive([Message(RecordDict({"drdv": ConfigRecord(fields)}), 2, QUERY)])
    assert reply.error.reason in ("failed", "bad-key", "wrong-mode")


def test_a_replayed_or_altered_summary_is_refused(consortium, nodes):
    earlier = Wire(wrapped(), nodes)
    run(strategy(roster=consortium / "roster.toml", period="2026"), earlier)
    old = read_reply(earlier.received[1])
    for change in (lambda _: old, lambda data: data[:-1] + bytes([data[-1] ^ 1])):

        def alter(name, reply, change=change):
            array = reply.content["drdv"]["envelope"]
            array.data = change(array.data) if name == "b" else array.data
            return reply

        result = run(strategy(roster=consortium / "roster.toml", period="2027"), Wire(wrapped(), nodes, alter))
        assert result.allocation.valuation.status == {"a": "ok", "b": "unverified", "c": "ok"}


def test_no_message_holds_a_row_a_feature_the_secret_or_exception_text(consortium, nodes):
    def load(context):
        if name_of(context) == "c":
            raise KeyError("patient 4711")
        return PARTIES[name_of(context)]

    grid = Wire(wrapped(plain_app(load), data=load), nodes)
    run(strategy(roster=consortium / "roster.toml", period="2027", every=1), grid)
    wire = b"".join(map(as_bytes, grid.sent + grid.received))
    cases.assert_nothing_private(
        wire, consortium, np.vstack([PARTIES[name][0] for name in "ab"]), cases.net, cases.FEATURES
    )
