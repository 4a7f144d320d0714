"""The commands for keys and rosters. Each imports what it needs when it runs."""

from pathlib import Path
from typing import Annotated

import typer

from drdv_fl.cli.assignments import by_name
from drdv_fl.cli.failure import clear_errors
from drdv_fl.cli.options import NewFile
from drdv_fl.definitions.errors import InputError

MemberKey = Annotated[Path, typer.Option(help="Your private key. You must be a member.", metavar="FILE")]
RosterFile = Annotated[Path, typer.Argument(help="A roster.", metavar="ROSTER")]
Pin = Annotated[str | None, typer.Option(help="Pin this model's pretrained weights.", metavar="MODULE:NAME")]
Patients = Annotated[
    list[str] | None, typer.Option(help="A member's agreed number of patients.", metavar="NAME=NUMBER")
]
LedgerKey = Annotated[Path | None, typer.Option(help="The public key of the consortium's ledger.", metavar="FILE")]
Approvers = Annotated[
    list[Path] | None, typer.Option(help="An approver's public key. Without any, members approve.", metavar="FILE")
]
QUORUM = typer.Option(help="How many must sign an approval.", metavar="N")
Sharing = Annotated[
    list[str] | None, typer.Option(help="A member that is meant to have another's payee.", metavar="NAME")
]

app = typer.Typer()
roster = typer.Typer(no_args_is_help=True, help="Build, show or renew a roster.")
app.add_typer(roster, name="roster")


@app.command()
def key(
    name: Annotated[str, typer.Argument(help="The party's name.")],
    out: NewFile,
    payee: Annotated[
        str | None, typer.Option(help="Its IBAN, or another reference for payments.", metavar="TEXT")
    ] = None,
    rename: Annotated[Path | None, typer.Option(help="Keep this private key, under NAME.", metavar="FILE")] = None,
) -> None:
    """Make the private key of a member, an approver or a ledger, and its public half for the roster."""
    with clear_errors():
        from drdv_fl.identity.keys import create_key

        public_path = create_key(name, out, payee=payee, rename=rename)
        typer.echo(f"Keep {out} to yourself. Hand over {public_path}.")


@roster.command()
def build(
    members: Annotated[list[Path], typer.Argument(help="Every member's public key.", metavar="KEY.pub...")],
    key: MemberKey,
    out: NewFile,
    ledger: LedgerKey = None,
    approver: Approvers = None,
    quorum: Annotated[int, QUORUM] = 1,
    shared_payee: Sharing = None,
    pin: Pin = None,
    patients: Patients = None,
) -> None:
    """Draw the consortium secret and seal it to every member. The server's operator must not do this."""
    with clear_errors():
        from drdv_fl.identity.building import create_roster

        create_roster(
            out,
            key=key,
            members=members,
            ledger=ledger,
            approvers=approver or (),
            quorum=quorum,
            shared_payees=shared_payee or (),
            weights=pinned(pin),
            patients=_agreed(patients),
        )
    show(out)


@roster.command()
def renew(
    old: RosterFile,
    key: MemberKey,
    out: NewFile,
    add: Annotated[list[Path] | None, typer.Option(help="A new member's public key.", metavar="FILE")] = None,
    remove: Annotated[list[str] | None, typer.Option(help="A member that leaves.", metavar="NAME")] = None,
    replace: Annotated[list[str] | None, typer.Option(help="A member's new public key.", metavar="NAME=FILE")] = None,
    ledger: LedgerKey = None,
    approver: Approvers = None,
    quorum: Annotated[int | None, QUORUM] = None,
    payee: Annotated[list[str] | None, typer.Option(help="A member's new payee.", metavar="NAME=TEXT")] = None,
    shared_payee: Sharing = None,
    pin: Pin = None,
    patients: Patients = None,
) -> None:
    """Write a roster with a new secret, and with other members or terms. What is not given carries over."""
    with clear_errors():
        from drdv_fl.identity.building import renew_roster

        renew_roster(
            old,
            out,
            key=key,
            add=add or (),
            remove=remove or (),
            replace=by_name(replace, "--replace", "NAME=FILE"),
            ledger=ledger,
            approvers=approver or None,
            quorum=quorum,
            payees=by_name(payee, "--payee", "NAME=TEXT"),
            shared_payees=shared_payee or (),
            weights=pinned(pin),
            patients=_agreed(patients),
        )
    show(out)


@roster.command()
def show(path: RosterFile) -> None:
    """Check a roster's signature, and list its members and its fingerprint."""
    with clear_errors():
        from drdv_fl.identity.roster import Roster

        found = Roster.load(path)
        for member in found.members:
            typer.echo(f"{member.name}\n  key   {member.signing_key}\n  payee {member.payee or '(none)'}")
            if member.shares_payee:
                typer.echo("  another member may have that payee")
            if member.patients:
                typer.echo(f"  agreed patients {member.patients:,}")
        for approver in found.approvers:
            typer.echo(f"Approver: {approver.name}\n  key   {approver.signing_key}")
        typer.echo(f"An approval needs: {found.quorum} of the {'approvers' if found.approvers else 'members'}")
        typer.echo(f"Ledger's key: {found.ledger or '(none)'}")
        typer.echo(f"Built by: {found.built_by}\nPinned weights: {found.weights or '(none)'}")
        typer.echo(f"Fingerprint, to compare by another channel: {found.fingerprint}")


def _agreed(options: list[str] | None) -> dict[str, int]:
    numbers = by_name(options, "--patients", "NAME=NUMBER")
    for name, number in numbers.items():
        if not (number.isdecimal() and len(number) < 15):
            raise InputError(f"Each --patients must be NAME=NUMBER, in digits, got {number!r:.40} for {name!r:.120}.")
    return {name: int(number) for name, number in numbers.items()}


def pinned(model: str | None) -> str | None:
    """The hash of the weights of the model that --pin names, if it names one."""
    if model is None:
        return None
    from drdv_fl.cli.user_code import imported
    from drdv_fl.features.pinning import weights_hash

    found = imported(model)
    try:
        return weights_hash(found)
    except InputError:
        raise
    except Exception as error:  # a user's factory can raise anything
        raise InputError(f"Cannot make the model {model!r} ({type(error).__name__}: {error}).") from error
