import pandas as pd

from drdv_fl import Ledger
from tests import cases, figures
from tests.office import IBANS, PAYER, contents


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
    text = run("approve draft-ledger --entry 4 --by finance --out owed")
    assert "Zürich was overpaid by 70" in text and "007 is owed 70" in text
    assert "Owed to you" in next(tmp_path.glob("owed/statements/007-*.html")).read_text()
    run("correct draft-ledger --period 2027 --reason repaid --returned zurich=70 --out back")
    run("approve draft-ledger --entry 6 --by finance --out fixed")
    assert pd.read_csv("fixed/payments.csv", dtype=str)[["party", "amount"]].values.tolist() == [["007", "70"]]

    text = run("verify fixed --key draft/ledger.pub --audit draft-ledger")
    assert "give its shares" in text and "Only its own key" not in text
    assert "A correction (slip)" in run("history draft-ledger")
    assert "add --again" in run("report draft-ledger --entry 7 --out copy") and pd.read_csv("copy/payments.csv").empty
    run("report draft-ledger --entry 7 --again --out again")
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


def test_a_consortium_from_its_keys_to_its_bank(run, tmp_path):
    for name, iban in IBANS.items():
        run(f"key {name} --out {name}.key --payee {iban}")
    for name in ("ledger", "treasurer", "chair", "successor"):
        run(f"key {name} --out {name}.key")
    roles = "--ledger ledger.key.pub --approver treasurer.key.pub --approver chair.key.pub --quorum 2"
    assert "2 of the approvers" in run(f"roster build a.key.pub b.key.pub c.key.pub --key a.key {roles} --out r.toml")
    run("start books --roster r.toml --key ledger.key")
    figures.draft(Ledger("books", "ledger.key"), "2027", roster="r.toml")
    assert "--entry 2 --signer FILE --signer FILE" in run("report books --key ledger.key --entry 2 --out draft")
    assert "500.00" in run("sign draft --roster r.toml --key chair.key --out chair.signature")
    signers = "--signer chair.signature --signer treasurer.key"
    run(f"approve books --key ledger.key --entry 2 {signers} --payer fund --iban {PAYER} --date 2030-01-31 --out paid")
    assert "2030-01-31" in (tmp_path / "paid/payments.xml").read_text()
    assert "Verified" not in run("verify paid", code=3) and "Verified." in run("verify paid --roster r.toml")

    run("key basel --out basel.key --rename b.key")
    changes = "--ledger successor.key.pub --replace b=basel.key.pub --payee c=vendor"
    run(f"roster renew r.toml --key a.key {changes} --out r2.toml")
    run("adopt books --roster r2.toml --key successor.key")
    text = run("correct books --key successor.key --period 2027 --reason slip --amount a=1 --out fix")
    assert "Entry 3 approved this period already" in text
    run("discard books --key successor.key --entry 6 --reason unfounded")
    text = run("history books")
    assert all(x in text for x in ("came into force", "chair, treasurer approved", "went out in a file", "discarded"))
    run("journal books --out journal.csv")
    assert (tmp_path / "journal.csv").read_bytes() == (tmp_path / "paid/journal.csv").read_bytes()
    assert "put back: 6" in run("restore elsewhere --from fix")


APPROVE = "approve books --key keys/ledger.key --signer keys/treasurer.key --out new/out --entry"
CORRECT = "correct books --key keys/ledger.key --reason why --out new --period"
BAD_INPUT = {
    f"{APPROVE} 99": "no entry 99",
    f"{APPROVE} -1": "no entry -1",
    f"{APPROVE} 1": "not an allocation",
    f"{APPROVE} 4 --signer roster-0.toml": "private key or signature",
    f"{APPROVE} 4 --signer keys": "no such file",
    f"{APPROVE} 4 --payer fund": "both --payer and --iban",
    f"{APPROVE} 4 --payer fund --iban NL00": "payer's account",
    f"{APPROVE} 4 --payer fund --iban {PAYER} --bic 12": "not a valid BIC",
    f"{APPROVE} 4 --payer fund --iban {PAYER} --date 01/02/2030": "--date must be",
    f"{APPROVE} 4 --payer fund --iban {PAYER}": "payee of 'c'",
    f"{APPROVE} 4 --reason {'x' * 501}": "at most 500",
    "approve books --key keys/ledger.key --entry 4 --by finance --out new": "1 must sign",
    "approve books --signer keys/treasurer.key --entry 4 --out new": "Name its file with --key",
    "approve nowhere --by finance --entry 1 --out new": "no ledger",
    "approve books --key keys/ledger.key --entry 4 --out roster-0.toml": "Cannot write",
    f"{CORRECT} 2027 --amount a=1,000": "amount of 'a'",
    f"{CORRECT} 2027 --amount a=1 --amount A=2": "named twice",
    f"{CORRECT} 2027 --returned a": "PARTY=AMOUNT",
    f"{CORRECT} 2027 --returned z=1": "no member 'z'",
    f"{CORRECT} 2027 --returned a=0": "cannot return",
    f"{CORRECT} 2028 --returned a=1": "not approved",
    "discard books --key keys/ledger.key --entry 2": "already approved",
    "start new --roster roster-0.toml --key keys/ledger.key": "has a ledger already",
    "start new --roster keys/a.key": "as a drdv-fl roster",
    "adopt books --roster roster-0.toml --key keys/ledger.key": "a later one is",
    "restore new --from keys": "holds no entries",
    "sign books --roster roster-0.toml --key keys/treasurer.key --out new": "not the output folder",
    "journal books --out roster-0.toml": "already exists",
    "history roster-0.toml": "no ledger",
    "verify books --audit nowhere": "no folder of summaries",
    "verify books --roster nowhere": "no such file",
}


def test_bad_input_gets_one_line_and_changes_nothing(run, office, monkeypatch):
    office.approve(office.draft("2027"))
    office.renew(payees={"c": "vendor 7"})
    office.draft("2028")
    monkeypatch.chdir(office.folder)
    before = contents(office.folder)
    for line, message in BAD_INPUT.items():
        text = run(line, code=1)
        assert text.startswith("Error: ") and message in text and contents(office.folder) == before, line
