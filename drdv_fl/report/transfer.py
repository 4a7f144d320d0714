"""An approval's payments as an ISO 20022 credit transfer (pain.001), which a bank takes as it is."""

import datetime
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from xml.etree.ElementTree import ParseError, SubElement, tostring

from defusedxml.ElementTree import fromstring
from stdnum import bic
from stdnum.exceptions import ValidationError

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.limits import checked_name
from drdv_fl.identity.payees import checked_iban
from drdv_fl.ledger.payments import KEY_LENGTH, Payment
from drdv_fl.ledger.signed import sha256
from drdv_fl.rewards.allocation import Allocation

SCHEMA = "pain.001.001.09"
NAMESPACE = f"urn:iso:std:iso:20022:tech:xsd:{SCHEMA}"


@dataclass(frozen=True)
class Payer:
    """The account that the rewards are paid from.

    Attributes
    ----------
    name, iban : str
        Its holder and its number.
    bic : str or None
        Its bank, for one that asks for it.
    date : datetime.date or None
        When the bank is to pay. By default, on the day that the file is written.

    Raises
    ------
    InputError
        If one of them is mistyped.
    """

    name: str
    iban: str
    bic: str | None = None
    date: datetime.date | None = None

    def __post_init__(self) -> None:
        checked_name(self.name, "The payer's name")
        checked_iban(str(self.iban), "The payer's account")
        if self.date is not None and type(self.date) is not datetime.date:
            raise InputError(f"The date of a transfer must be a datetime.date, got {self.date!r:.40}.")
        try:
            if self.bic:
                bic.validate(self.bic)
        except ValidationError as error:
            raise InputError(f"The payer's bank, {self.bic!r:.40}, is not a valid BIC. {error}") from None


def transfer_accounts(allocation: Allocation, payees: Mapping[str, str]) -> dict[str, str]:
    """The IBAN of each party in `payees`. Raises InputError if no transfer can pay them for this `allocation`."""
    if allocation.valuation.rehearsal:
        raise InputError("A rehearsal is not for payment, so it gives no credit transfer.")
    return {party: checked_iban(payee, f"The payee of {party!r}") for party, payee in payees.items()}


def transfer_xml(allocation: Allocation, payments: Sequence[Payment], payer: Payer) -> bytes:
    """The file of one or more `payments` that were approved with `allocation`. Each one's reference is its key."""
    from sepaxml import SepaTransfer, validation

    accounts = transfer_accounts(allocation, {payment.party: payment.payee for payment in payments})
    currency = str(allocation.policy.currency)
    debtor = {"name": payer.name, "IBAN": checked_iban(payer.iban, "The payer's account")}
    if payer.bic:
        debtor["BIC"] = bic.compact(payer.bic)
    # `domestic` leaves out the service level SEPA, which is for euros only.
    transfer = SepaTransfer(debtor | {"currency": currency, "batch": True, "domestic": currency != "EUR"}, SCHEMA)
    for payment in payments:
        transfer.add_payment(
            {
                "name": payment.party,
                "IBAN": accounts[payment.party],
                "amount": allocation.policy.units(payment.amount),
                "description": f"Data reward {payment.period}, ledger entry {payment.entry}",
                "endtoend_id": payment.idempotency_key,
                "execution_date": payer.date or datetime.date.today(),
            }
        )
    total = allocation.policy.amount(sum(allocation.policy.units(payment.amount) for payment in payments))
    xml = _completed(transfer.export(validate=False), payments, total)
    try:
        validation.try_valid_xml(xml, SCHEMA)
    except validation.ValidationError as error:
        cause = " ".join(f"{error.__cause__.reason} at {error.__cause__.path}".split())
        raise InputError(f"These payments do not fit {SCHEMA}: {cause:.300}") from None
    return xml


def transfers_in(data: bytes) -> list[tuple[str, Decimal, str, str]]:
    """The reference, amount, currency and IBAN of each transfer in such a file. InputError gives the bare cause."""
    found = []
    try:
        for transfer in fromstring(data).iterfind(".//{*}CdtTrfTxInf"):
            amount = transfer.find("{*}Amt/{*}InstdAmt")
            reference = transfer.findtext("{*}PmtId/{*}EndToEndId")
            iban = transfer.findtext("{*}CdtrAcct/{*}Id/{*}IBAN")
            found.append((reference, Decimal(amount.text), amount.get("Ccy"), iban))
    except (ParseError, ValueError, ArithmeticError, AttributeError, TypeError):
        raise InputError("it is not a credit transfer") from None
    return found


def _completed(exported: bytes, payments: Sequence[Payment], total: Decimal) -> bytes:
    """The library's file, with what it has no settings for."""
    document = fromstring(exported)
    # It writes minor units with two decimal places, whatever the currency.
    for element, payment in zip(document.iterfind(".//{*}InstdAmt"), payments, strict=True):
        element.text = f"{payment.amount:f}"
    for element in document.iterfind(".//{*}CtrlSum"):
        element.text = f"{total:f}"
    # It draws its identifiers at random, but a bank refuses a file that it has had only if they are the same.
    identifier = sha256(" ".join(payment.idempotency_key for payment in payments).encode())[:KEY_LENGTH]
    for tag in ("MsgId", "PmtInfId"):
        document.find(f".//{{*}}{tag}").text = identifier
    bank = document.find(".//{*}DbtrAgt/{*}FinInstnId")
    if not len(bank):  # SEPA's way to say that the IBAN gives the bank
        SubElement(SubElement(bank, f"{{{NAMESPACE}}}Othr"), f"{{{NAMESPACE}}}Id").text = "NOTPROVIDED"
    return bytes(tostring(document, "UTF-8", xml_declaration=True))
