from dataclasses import replace
from decimal import Decimal

import pytest
from rich.console import Console

from drdv_fl import InputError, RewardPolicy, allocate, value_parties, write_report
from drdv_fl.report.terminal import terminal_report
from tests import cases

NAMES = ["<script>", "=1+1", "[bold]Zürich", 'a,"b"']
PARTIES = dict(zip(NAMES, cases.parties((60, 90, 120, 3)).values(), strict=True))
ALLOCATION = allocate(value_parties(cases.net, PARTIES, features=cases.FEATURES), RewardPolicy("100", "EUR"))


def outputs(allocation, folder):
    write_report(allocation, folder, notes=["<img src=x>"])
    console = Console(width=200)
    with console.capture() as terminal:
        console.print(terminal_report(allocation))
    return cases.read_payouts(folder), (folder / "report.html").read_text(encoding="utf-8"), terminal.get()


def test_names_stay_text(tmp_path):
    payouts, page, terminal = outputs(ALLOCATION, tmp_path)
    assert set(payouts) == {"<script>", "'=1+1", "[bold]Zürich", 'a,"b"'}
    assert "<script" not in page and "<img" not in page and "&lt;script&gt;" in page
    assert all(name in terminal for name in NAMES)


def test_every_output_gives_the_amounts_the_reasons_and_the_evidence(tmp_path):
    payouts, page, terminal = outputs(ALLOCATION, tmp_path)
    assert sum(Decimal(row["amount"]) for row in payouts.values()) == 100
    assert payouts['a,"b"']["status"] == "too-few-rows" and payouts['a,"b"']["deviation"] == ""
    assert float(payouts["<script>"]["evidence"]) == ALLOCATION.valuation.evidence
    for text in (page, terminal):
        assert all(str(amount) in text for amount in ALLOCATION.amounts.values())
        assert "too few rows" in text and f"Evidence carried {ALLOCATION.valuation.evidence:.0%}" in text


@pytest.mark.parametrize("rehearsal", [True, False])
def test_a_rehearsal_is_stamped_on_every_output(tmp_path, rehearsal):
    allocation = replace(ALLOCATION, valuation=replace(ALLOCATION.valuation, rehearsal=rehearsal))
    payouts, page, terminal = outputs(allocation, tmp_path)
    assert {row["mode"] for row in payouts.values()} == {"rehearsal" if rehearsal else "roster"}
    assert ("REHEARSAL" in page) == ("REHEARSAL" in terminal) == rehearsal


def test_earlier_outputs_are_never_replaced(tmp_path):
    (tmp_path / "payouts.csv").write_text("earlier")
    with pytest.raises(InputError, match="already holds"):
        write_report(ALLOCATION, tmp_path)
    assert (tmp_path / "payouts.csv").read_text() == "earlier"
