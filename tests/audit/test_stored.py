"""The ledgers that earlier releases wrote."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

import pytest
from typer.testing import CliRunner

from drdv_fl import InputError, Ledger, RewardPolicy, VerificationError, publish, verify
from drdv_fl.cli.main import app
from drdv_fl.definitions.rule_constants import RULE
from tests import cases, figures
from tests.flower.federation import NODES, Wire, run, strategy, wrapped

FIRST = Path(__file__).parent / "version_1"
SECOND = Path(__file__).parent / "version_2"
THIRD = Path(__file__).parent / "version_3"


@pytest.fixture
def first(tmp_path, other_machine):
    shutil.copytree(FIRST / "out/ledger", tmp_path / "ledger/entries")
    shutil.copytree(FIRST / "summaries", tmp_path / "ledger/summaries")
    return Ledger(tmp_path / "ledger", shutil.copy(FIRST / "office.key", tmp_path))


def test_version_1_verifies_but_for_its_rescoring(tmp_path):
    key = shutil.copy(FIRST / "out/ledger.pub", tmp_path)
    receipts = list(FIRST.glob("out/statements/*.receipt.json"))
    verdict = verify(FIRST / "out", key=key, audit=FIRST / "summaries", receipts=receipts)
    assert verdict.cautions == [] and sum("signed its policy and summaries" in line for line in verdict.checked) == 2
    assert len(verdict.unchecked) == 2 and all("rule 1" in line and "0.3.1" in line for line in verdict.unchecked)


def test_an_audit_of_version_1_exits_with_3_and_with_1_if_a_summary_changed(first):
    key = str(FIRST / "out/ledger.pub")

    def status(*options):
        return CliRunner().invoke(app, ["verify", str(first.folder), "--key", key, *options]).exit_code

    assert (status(), status("--audit", str(first.folder))) == (0, 3)
    min((first.folder / "summaries").iterdir()).write_bytes(b"")
    assert status("--audit", str(first.folder)) == 1


def test_version_1_opens_whole(first, tmp_path):
    written = json.loads((FIRST / "out/allocation.json").read_text())
    assert RewardPolicy.load(FIRST / "out/policy.toml").terms == written["policy"]
    stored = json.loads((FIRST / "out/ledger/000001.json").read_text())["content"]["event"]["scores"]["0"]
    v = first.allocation(1).valuation
    for name, figure in json.loads(json.dumps({x: v.earlier_scores.get(x) or getattr(v, x) for x in stored})).items():
        assert json.dumps(figure, sort_keys=True).replace("NaN", "null") == json.dumps(stored[name], sort_keys=True)
    again = cases.read_payouts(publish(first, len(first.book().entries), tmp_path / "out"))
    assert {x: row["amount"] for x, row in again.items()} == {x["party"]: x["amount"] for x in written["parties"]}


def test_version_1_keeps_its_keys_and_goes_on_but_takes_not_its_own_scores_again(first, tmp_path):
    keys = {payment.idempotency_key for payment in first.payments()}
    assert all(row.split(",")[0] in keys for row in (FIRST / "out/payments.csv").read_text().splitlines()[1:])
    with pytest.raises(InputError, match="of rule 1"):
        first.record(first.allocation(1))
    assert [payment.entry for payment in first.pay(lambda _: None)] == [5, 5, 5, 7]
    entry = first.correct("2027", reason="a slip", amounts={"a": 1})
    assert not verify(publish(first, entry, tmp_path / "out"), key=FIRST / "out/ledger.pub").unchecked


def test_version_2_verifies_down_to_its_replies():
    verdict = verify(SECOND, audit=SECOND)
    assert not verdict.unchecked and sum("to within 0.0000" in line for line in verdict.checked) == 5
    drafts = Ledger(SECOND).book().drafts.values()
    statuses = {status for draft in drafts for status in draft.allocation.valuation.status.values()}
    assert statuses >= {"ok", "overlap", "repeated-rows", "clean-labels", "contrary-labels", "doubtful-labels"}


def test_version_3_verifies_keeps_its_balances_and_takes_a_stored_signature(tmp_path, other_machine):
    """It holds every kind of entry: a rerun, a discard, a new name and key for b, a new ledger key, and a return."""
    folder = shutil.copytree(THIRD, tmp_path / "stored")
    ledger = Ledger(folder / "books", folder / "successor.key")
    assert not verify(ledger.folder, roster=folder / "roster.toml").unchecked
    assert {name: str(x.overpaid - x.owed) for name, x in ledger.balances().items()} == {
        "a": "50.00",
        "basel": "-33.33",
        "c": "-16.67",
    }
    ledger.approve(13, signers=[folder / "chair.signature", folder / "treasurer.key"])
    assert {payment.idempotency_key: str(payment.amount) for payment in ledger.pay(lambda _: None)} == {
        "962604f5c0d524b1c0e00d2656710086": "450.00",
        "ace537e5316cd37f659925ed47072412": "333.33",
        "fadc9ebb999b8bacb46fc22d80a1da8c": "216.67",
    }


def nudged(value):
    if isinstance(value, tuple):
        return tuple(map(nudged, value))
    return value + 1 if isinstance(value, int) else 1.001 * value


@pytest.mark.parametrize("constant", sorted(asdict(RULE).keys() - {"number"}))
def test_any_change_to_a_constant_fails_version_2(constant):
    change = cases.changed_rule(**{constant: nudged(getattr(RULE, constant))})
    with change, pytest.raises(VerificationError, match=r"constants .* not those of rule 2"):
        verify(SECOND)


def test_a_what_if_computes_the_values_of_whole_parties_from_the_summaries(tmp_path):
    allocation = run(strategy(ledger=tmp_path), Wire(wrapped(), NODES)).allocation
    policy = RewardPolicy(1000, "EUR", "shapley")
    with pytest.raises(InputError, match="not recorded"):
        figures.allocate(Ledger(tmp_path).allocation().valuation, policy)
    assert Ledger(tmp_path).what_if(policy).amounts == figures.allocate(allocation.valuation, policy).amounts
