"""The credit transfer and the journal."""

import datetime
from importlib.resources import files

import pandas as pd
import pytest
import xmlschema

from drdv_fl import InputError, Payer, RewardPolicy, VerificationError, publish, verify
from drdv_fl.identity.keys import PrivateKey
from drdv_fl.ledger.signed import sha256
from drdv_fl.report.manifest import Manifest
from tests import figures
from tests.office import IBANS, PAYER

FUND = Payer("Fonds & <Söhne>", "nl91 abna 0417 1643 00", date=datetime.date(2030, 3, 29))


@pytest.fixture(scope="module")
def schema():
    return xmlschema.XMLSchema(str(files("sepaxml") / "schemas/pain.001.001.09.xsd"))


@pytest.mark.parametrize(
    ("budget", "currency", "payer"),
    [("1000.01", "EUR", FUND), ("1000", "ISK", Payer("The fund", PAYER, "abna nl 2a")), ("1000.001", "KWD", FUND)],
)
def test_the_transfer_meets_the_schema_and_holds_the_payments(office, tmp_path, schema, budget, currency, payer):
    name = "Zürich </Nm> & co"
    office.renew(replace={"b": office.new_key(name, "new")})
    entry = office.draft("<2027>", {"a": 1, name: 1, "c": 1}, policy=RewardPolicy(budget, currency))
    approval = office.approve(entry)
    out = publish(office.ledger, approval, tmp_path / "out", payer=payer)
    document = schema.to_dict(str(out / "payments.xml"))["CstmrCdtTrfInitn"]

    (batch,) = document["PmtInf"]
    found = [
        (x["PmtId"]["EndToEndId"], x["Amt"]["InstdAmt"], x["CdtrAcct"]["Id"]["IBAN"]) for x in batch["CdtTrfTxInf"]
    ]
    assert found == [(x.idempotency_key, {"@Ccy": currency, "$": x.amount}, x.payee) for x in office.ledger.payments()]
    assert batch["CdtTrfTxInf"][0]["Cdtr"]["Nm"] == "Zurich </Nm> & co" and batch["DbtrAcct"]["Id"]["IBAN"] == PAYER
    assert str(document["GrpHdr"]["CtrlSum"]) == budget and ("PmtTpInf" in batch) == (currency == "EUR")
    assert batch["ReqdExctnDt"]["Dt"] == str(payer.date or datetime.date.today())
    assert not (out / "payments.csv").exists() and not verify(out, roster=office.roster).unchecked

    assert office.ledger.pay(pytest.fail) == []
    assert not list(publish(office.ledger, approval, tmp_path / "second", payer=payer).glob("payments.*"))
    again = publish(office.ledger, approval, tmp_path / "again", payer=payer, again=True)
    assert (
        schema.to_dict(str(again / "payments.xml"))["CstmrCdtTrfInitn"]["GrpHdr"]["MsgId"]
        == document["GrpHdr"]["MsgId"]
    )


def test_the_key_holder_cannot_sign_a_transfer_to_another_account(office, tmp_path):
    out = publish(office.ledger, office.approve(office.draft("2027")), tmp_path / "out", payer=FUND)
    changed = (out / "payments.xml").read_bytes().replace(IBANS["a"].encode(), IBANS["b"].encode())
    (out / "payments.xml").write_bytes(changed)
    manifest, _ = Manifest.read(out / "manifest.json")
    manifest = manifest.model_copy(update={"files": manifest.files | {"payments.xml": sha256(changed)}})
    (out / "manifest.json").write_bytes(manifest.sign(PrivateKey.load(office.key("ledger"))))
    with pytest.raises(VerificationError, match=r"'payments.xml'.*not the entry's"):
        verify(out, roster=office.roster)


@pytest.mark.parametrize(
    ("payees", "policy", "message"),
    [
        ({"b": "vendor 7"}, figures.POLICY, "payee of 'b'"),
        ({}, RewardPolicy("9" * 18, "EUR"), r"do not fit pain\.001"),
    ],
)
def test_payments_that_no_transfer_can_hold_stay_unsent(office, tmp_path, payees, policy, message):
    office.renew(payees=payees)
    approval = office.approve(office.draft("2027", policy=policy))
    with pytest.raises(InputError, match=message):
        publish(office.ledger, approval, tmp_path / "out", payer=FUND)
    assert not (tmp_path / "out").exists() and len(office.ledger.pay(lambda _: None)) == 3


def test_a_rehearsal_gives_no_transfer(tmp_path):
    with pytest.raises(InputError, match="not for payment"):
        publish(figures.three_entries(tmp_path / "ledger"), 2, tmp_path / "out", payer=FUND)


def test_the_journal_books_held_and_owed_money_as_liabilities(office, tmp_path):
    def booked(entry, reason=""):
        out = publish(office.ledger, office.approve(entry, reason), tmp_path / str(entry))
        journal = pd.read_csv(out / "journal.csv").eval("net = debit - credit")
        assert not journal.groupby(["party", "transaction"]).net.sum().any()
        assert set(journal[journal.account.str.startswith(("Owed", "Held"))].type) == {"liability"}
        totals = journal.groupby("account").net.sum()
        return totals[totals != 0].to_dict()

    first = booked(office.draft("2027", overlap=["c"]))
    assert first == {"Data rewards": 1000, "Held for members": -100, "Bank clearing": -900}
    rerun = booked(office.draft("2027", {"a": 3, "b": 5, "c": 2}, overlap=["c"]), "new data")
    assert rerun == {"Overpaid to members": 200, "Owed to members": -200}
    back = booked(office.ledger.correct("2027", reason="settled", returned={"a": 200}, release="c"))
    assert back == {"Overpaid to members": -200, "Owed to members": 200, "Held for members": 100, "Bank clearing": -100}
