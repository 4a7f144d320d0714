"""The commands for keys and rosters. Each imports what it needs when it runs."""

from pathlib import Path
from typing import Annotated

import typer

from drdv_fl.cli.failure import clear_errors
from drdv_fl.cli.options import NewFile
from drdv_fl.definitions.errors import InputError

MemberKey = Annotated[Path, typer.Option(help="Your private key. You must be a member.", metavar="FILE")]
RosterFile = Annotated[Path, typer.Argument(help="A roster.", metavar="ROSTER")]
Pin = Annotated[str | None, typer.Option(help="Pin this model's pretrained weights.", metavar="MODULE:NAME")]
Patients = Annotated[
    list[str] | None, typer.Option(help="A member's agreed number of patients.", metavar="NAME=NUMBER")
]

app = typer.Typer()
roster = typer.Typer(no_args_is_help=True, help="Build, show or renew a roster.")
app.add_typer(roster, name="roster")


@app.command()
def key(
    name: Annotated[str, typer.Argument(help="The party's name.")],
    out: NewFile,
    payee: Annotated[str | None, typer.Option(help="Its reference in the payment system.", metavar="TEXT")] = None,
) -> None:
    """Make a party's private key, and its public half for the roster."""
    with clear_errors():
        from drdv_fl.identity.keys import create_key

        public_path = create_key(name, out, payee=payee)
        typer.echo(f"Keep {out} to yourself. Hand over {public_path}.")


@roster.command()
def build(
    members: Annotated[list[Path], typer.Argument(help="Every member's public key.", metavar="KEY.pub...")],
    key: MemberKey,
    out: NewFile,
    pin: Pin = None,
    patients: Patients = None,
) -> None:
    """Draw the consortium secret and seal it to every member. The server's operator must not do this."""
    with clear_errors():
        from drdv_fl.identity.roster import create_roster

        create_roster(out, key=key, members=members, weights=_pinned(pin), patients=_agreed(patients))
    show(out)


@roster.command()
def renew(
    old: RosterFile,
    key: MemberKey,
    out: NewFile,
    add: Annotated[list[Path] | None, typer.Option(help="A new member's public key.", metavar="FILE")] = None,
    remove: Annotated[list[str] | None, typer.Option(help="A member that leaves.", metavar="NAME")] = None,
    pin: Pin = None,
    patients: Patients = None,
) -> None:
    """Write a roster with a new secret, and with members added or removed."""
    with clear_errors():
        from drdv_fl.identity.roster import renew_roster

        agreed = _agreed(patients)
        renew_roster(old, out, key=key, add=add or (), remove=remove or (), weights=_pinned(pin), patients=agreed)
    show(out)


@roster.command()
def show(path: RosterFile) -> None:
    """Check a roster's signature, and list its members and its fingerprint."""
    with clear_errors():
        from drdv_fl.identity.roster import Roster

        found = Roster.load(path)
        for member in found.members:
            typer.echo(f"{member.name}\n  key   {member.signing_key}\n  payee {member.payee or '(none)'}")
            if member.patients:
                typer.echo(f"  agreed patients {member.patients:,}")
        typer.echo(f"Built by: {found.built_by}\nPinned weights: {found.weights or '(none)'}")
        typer.echo(f"Fingerprint, to compare by another channel: {found.fingerprint}")


def _agreed(options: list[str] | None) -> dict[str, int]:
    """Split each NAME=NUMBER at its last equals sign, since a name may hold one."""
    agreed: dict[str, int] = {}
    for option in options or ():
        name, _, number = (part.strip() for part in option.rpartition("="))
        if not name or name in agreed or not (number.isdecimal() and len(number) < 15):
            raise InputError(f"Each --patients must be NAME=NUMBER, in digits and once a member, got {option!r:.80}.")
        agreed[name] = int(number)
    return agreed


def _pinned(model: str | None) -> str | None:
    """The hash of the weights of the model that --pin names, if it names one."""
    if model is None:
        return None
    from drdv_fl.cli.user_code import imported
    from drdv_fl.features.pinning import weights_hash

    return weights_hash(imported(model))
