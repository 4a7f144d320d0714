import html
import json
import re
from dataclasses import asdict, replace
from decimal import Decimal
from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from drdv_fl import InputError, Ledger, RewardPolicy, allocate, publish, value_parties, verify, write_report
from drdv_fl.methods.registry import MethodName, words_for
from drdv_fl.report.content import evidence_statement
from drdv_fl.report.terminal import history, terminal_report
from drdv_fl.report.workings import workings
from tests import cases, figures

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
        assert "too few patients" in text and f"Evidence carried {ALLOCATION.valuation.evidence:.0%}" in text


def test_every_output_gives_the_intervals_and_the_held_money(tmp_path):
    valuation = value_parties(cases.net, PARTIES | {"copy": PARTIES["<script>"]}, features=cases.FEATURES)
    allocation = allocate(valuation, RewardPolicy("900", "EUR"))
    payouts, page, terminal = outputs(allocation, tmp_path)
    assert all(Decimal(row["low"]) <= Decimal(row["amount"]) <= Decimal(row["high"]) for row in payouts.values())
    assert sum(Decimal(row["amount"]) + Decimal(row["held"]) for row in payouts.values()) == 900
    assert "<script" not in page and payouts["copy"]["status"] == "overlap"
    for text in (page, terminal):
        assert "and copy share about" in text and f"EUR {sum(allocation.held.values())} is held" in text
        assert f"{allocation.intervals['=1+1'][1]:,.0f}" in text


@pytest.mark.parametrize(
    ("sizes", "shuffled", "words"),
    [((300,) * 4, "", "same rate, so"), ((40, 90, 200, 900), "abcd", "too little signal"), ((900,) * 3, "a", None)],
)
def test_the_report_says_when_the_data_cannot_tell_the_parties_apart(sizes, shuffled, words):
    parties = cases.parties(sizes)
    for name in shuffled:
        X, y = parties[name]
        spoiled = len(y) if words else len(y) // 3
        parties[name] = X, np.concatenate([y[:spoiled][::-1], y[spoiled:]])
    valuation = value_parties(cases.net, parties, features=cases.FEATURES)
    statement = evidence_statement(allocate(valuation, RewardPolicy("100", "EUR")))
    if words:
        assert words in statement and valuation.shares == pytest.approx(valuation.neutral_shares, abs=0.03)
    else:
        assert "apart" not in statement and "same rate, so" not in statement


@given(
    terms=st.sampled_from([{}, {"base_fee": 30, "floor": 90}, {"cap": 300}, {"pools": {"drge": 0.7, "equal": 0.3}}]),
    flagged=st.sampled_from(["reserve", "release", "share"]),
    weights=st.lists(st.integers(1, 99), min_size=5, max_size=5),
)
def test_the_lines_of_a_statement_add_up_to_its_amount(terms, flagged, weights):
    valuation = figures.valuation(dict(zip("abcde", weights, strict=True)), overlap="a", doubtful="b", absent="c")
    allocation = allocate(valuation, RewardPolicy(1000, "EUR", flagged=flagged, **terms))
    for name, amount in allocation.amounts.items():
        lines = dict(workings(allocation, name, corrected=False))
        assert sum(lines.values()) == amount and lines.get("Held for a decision", 0) == -allocation.held[name]


@pytest.mark.parametrize("rehearsal", [True, False])
def test_a_rehearsal_is_stamped_on_every_output(tmp_path, rehearsal):
    allocation = replace(ALLOCATION, valuation=replace(ALLOCATION.valuation, rehearsal=rehearsal))
    payouts, page, terminal = outputs(allocation, tmp_path)
    assert {row["mode"] for row in payouts.values()} == {"rehearsal" if rehearsal else "roster"}
    assert ("REHEARSAL" in page) == ("REHEARSAL" in terminal) == rehearsal


def test_names_stay_text_in_file_names_payments_and_the_terminal(tmp_path):
    names = [*NAMES, "../x", "x", "X", "CON", "北京"]
    ledger = Ledger(tmp_path / "ledger")
    entry = ledger.approve(figures.draft(ledger, "=2027", dict.fromkeys(names, 1)), by="[red]finance")
    folder = publish(ledger, entry, tmp_path / "out")
    stems = [path.stem for path in (folder / "statements").glob("*.html")]
    assert len(stems) == len(names) and all(re.fullmatch("[a-z0-9-]+", stem) for stem in stems)
    assert "'=1+1,111.11,EUR,'=2027" in (folder / "payments.csv").read_text(encoding="utf-8") and verify(folder).checked
    written = json.loads((folder / "allocation.json").read_text())
    assert {party["party"]: Decimal(party["amount"]) for party in written["parties"]} == ledger.allocation().amounts
    console = Console(width=200)
    with console.capture() as terminal:
        console.print(history(ledger.book()))
    assert all(text in terminal.get() for text in [*names, "[red]finance"])


def test_earlier_outputs_are_never_replaced(tmp_path):
    (tmp_path / "payouts.csv").write_text("earlier")
    with pytest.raises(InputError, match="already holds"):
        write_report(ALLOCATION, tmp_path)
    assert (tmp_path / "payouts.csv").read_text() == "earlier"


@pytest.mark.parametrize("method", get_args(MethodName))
def test_the_pages_use_all_the_words_of_their_method_and_none_of_another(tmp_path, method):
    policy = RewardPolicy(100, "EUR", pools={"drge": 0.5, "deviation": 0.5})
    valuation = replace(ALLOCATION.valuation, method=method)
    write_report(allocate(valuation, policy), tmp_path / "pools")
    write_report(allocate(valuation, RewardPolicy(100, "EUR", "deviation")), tmp_path / "plain")
    text = html.unescape("".join(path.read_text(encoding="utf-8") for path in tmp_path.rglob("*.html")))
    for other in get_args(MethodName):
        for field, wording in asdict(words_for(other)).items():
            assert not wording or (wording in text) == (other == method), (other, field)
