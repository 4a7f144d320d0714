import pandas as pd

from drdv_fl import Ledger
from tests import cases, figures


def test_a_period_from_table_to_payment_and_correction(run, tmp_path):
    cases.table().to_csv("table.csv", index=False)
    (tmp_path / "policy.toml").write_text('budget = 9000\ncurrency = "JPY"\nbase_fee = 1000')
    simulate = "simulate table.csv --party hospital --target outcome --rounds 1 --policy policy.toml --period 2027"
    assert "DRAFT: ledger entry 1" in run(f"{simulate} --out draft")
    assert "Only its own key" in run("verify draft") and not (tmp_path / "draft/payments.csv").exists()

    assert "APPROVED by finance" in run("approve draft-ledger --entry 1 --by finance --out paid")
    payments = pd.read_csv("paid/payments.csv", dtype={"party": str}, index_col="party").amount
    assert payments.sum() == 9000 and set(pd.read_csv("paid/payouts.csv").state) == {"approved"}
    assert "already approved" in run("approve draft-ledger --entry 1 --by finance --out twice", code=1)

    changes = ["--amount", f"Zürich={payments['Zürich'] - 70}", "--amount", f"007 = {payments['007'] + 70}"]
    run("correct draft-ledger --period 2027 --reason slip --out fix", *changes)
    assert "Zürich was overpaid by 70" in run("approve draft-ledger --entry 3 --by finance --out fixed")
    assert pd.read_csv("fixed/payments.csv", dtype=str)[["party", "amount"]].values.tolist() == [["007", "70"]]

    text = run("verify fixed --key draft/ledger.pub --audit draft-ledger")
    assert "give its shares" in text and "Only its own key" not in text
    assert "A correction (slip)" in run("history draft-ledger")
    run("report draft-ledger --entry 4 --out again")
    assert (tmp_path / "again/payments.csv").read_bytes() == (tmp_path / "fixed/payments.csv").read_bytes()
    assert "either --budget" in run(f"{simulate} --budget 5 --out both", code=1)


def test_one_command_shares_out_held_money(run, tmp_path):
    figures.draft(Ledger(tmp_path / "ledger"), "2027", doubtful=["c"])
    run("correct ledger --period 2027 --reason unconfirmed --share c --out fix")
    amounts = {name: row["amount"] for name, row in cases.read_payouts("fix").items()}
    assert amounts == {"a": "625.00", "b": "375.00", "c": "0.00"}


def test_a_what_if_is_marked_and_leaves_the_ledger_alone(run, tmp_path):
    ledger = figures.three_entries(tmp_path / "ledger")
    (tmp_path / "other.toml").write_text('budget = 1000\ncurrency = "EUR"\ncap = "40%"')
    assert "a 500.00 400.00 -100.00" in run("what-if ledger --policy other.toml --out try")
    assert {row["state"] for row in cases.read_payouts("try").values()} == {"what-if"}
    assert "WHAT-IF" in (tmp_path / "try/report.html").read_text() and len(ledger.book().entries) == 3
    assert "holds no ledger" in run("verify try", code=1)


def test_an_approval_is_not_recorded_if_its_folder_is_taken(run, tmp_path):
    ledger = figures.three_entries(tmp_path / "ledger")
    run("report ledger --entry 3 --out taken")
    assert "never replaced" in run("approve ledger --entry 3 --by finance --out taken", code=1)
    assert "only a copy" in run("approve taken --entry 3 --by finance --out new", code=1)
    assert len(ledger.book().entries) == 3
