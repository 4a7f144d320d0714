"""The commands that set a consortium up with no file written by hand. Each imports what it needs when it runs."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from drdv_fl.cli import options as opt
from drdv_fl.cli.failure import clear_errors
from drdv_fl.cli.members import Approvers, LedgerKey, Pin, pinned
from drdv_fl.definitions.errors import InputError

app = typer.Typer()


@app.command()
def host(
    budget: opt.Budget,
    currency: opt.Currency,
    out: Annotated[Path, typer.Option(help="The coordinator's new folder.", metavar="DIR")] = Path("office"),
    base_fee: Annotated[str, typer.Option(help="What each paid hospital gets first.", metavar="AMOUNT")] = "0",
    floor: Annotated[str, typer.Option(help="The least that it gets, such as 2%.", metavar="AMOUNT")] = "0",
    cap: Annotated[str | None, typer.Option(help="The most that it gets.", metavar="AMOUNT")] = None,
) -> None:
    """As the coordinator, write the reward policy and the ledger's key, and see what comes next."""
    with clear_errors():
        from drdv_fl.pipeline.office import Office
        from drdv_fl.rewards.policy import RewardPolicy

        office = Office.at(out)
        public = office.create(RewardPolicy(budget, currency, base_fee=base_fee, floor=floor, cap=cap))
        start = ["drdv-fl", "start", office.books, "--roster", office.roster, "--key", office.key]
        typer.echo(
            f"Keep {office.key} to yourself. Hand {office.policy} and {public} to the hospitals, which each run "
            "'drdv-fl join'.\n"
            f"One of them builds the roster. Save that as {office.roster}, and begin the ledger:\n"
            f"  {shlex.join(map(str, start))}\n"
            "Then add this line to the server's app, with the period that is paid for:\n"
            f"  app = drdv_fl.reward(app, office={str(office.policy.parent)!r}, period='2027')"
        )


@app.command()
def join(
    name: Annotated[str, typer.Argument(help="The hospital's name.")],
    policy: Annotated[Path, opt.POLICY],
    out: Annotated[Path, typer.Option(help="The site's new folder.", metavar="DIR")] = Path("site"),
    payee: Annotated[str | None, typer.Option(help="Its IBAN, or another reference.", metavar="TEXT")] = None,
    member: Annotated[
        list[Path] | None, typer.Option(help="To build the roster: each other hospital's public key.", metavar="FILE")
    ] = None,
    ledger: LedgerKey = None,
    approver: Approvers = None,
    pin: Pin = None,
) -> None:
    """As a hospital, write a key and a site file, and print the node config. The last to join builds the roster too."""
    with clear_errors():
        import tomli_w

        from drdv_fl.identity.roster import Roster
        from drdv_fl.rewards.policy import RewardPolicy
        from drdv_fl.site.folder import FILES, SITE_FILE, RosterTerms, create_site

        if bool(member) != bool(ledger) or (not member and (approver or pin)):
            raise InputError(
                "To build the roster, give --member for each other hospital, and the --ledger's public key."
            )
        folder = out.expanduser().absolute()
        agreed = RewardPolicy.load(policy)
        terms = RosterTerms(member, ledger, approver or (), pinned(pin)) if member else None
        public = create_site(name, folder, agreed, payee, terms)
        roster = folder / FILES["roster"]
        typer.echo(f"Keep {folder} to yourself. Its policy has a budget of {agreed.currency} {agreed.budget:,}.")
        if terms:
            typer.echo(f"Hand {roster} to the other hospitals and the coordinator.")
            typer.echo(f"Its fingerprint, to compare by another channel: {Roster.load(roster).fingerprint}")
        else:
            typer.echo(f"Hand {public} to the hospital that builds the roster, and save what it sends as {roster}.")
        config = tomli_w.dumps({"drdv-site": (folder / SITE_FILE).as_posix()}).strip().replace(" = ", "=", 1)
        typer.echo(f"Start the SuperNode with:\n  --node-config {shlex.quote(config)}")
