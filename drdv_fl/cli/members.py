"""The commands for keys, rosters and the offline route. Heavy imports wait until one runs."""

from pathlib import Path
from typing import Annotated

import typer

from drdv_fl.cli import options as opt
from drdv_fl.cli.failure import clear_errors
from drdv_fl.cli.options import NewFile
from drdv_fl.cli.reading import items
from drdv_fl.limits import FEATURES

MemberKey = Annotated[Path, typer.Option(help="Your private key. You must be a member.", metavar="FILE")]
RosterFile = Annotated[Path, typer.Argument(help="A roster.", metavar="ROSTER")]
Pin = Annotated[str | None, typer.Option(help="Pin this model's pretrained weights.", metavar="MODULE:NAME")]
SiteFile = Annotated[Path, typer.Argument(help="The site's settings, as TOML.", metavar="SITE")]
Period = Annotated[str, typer.Option(help="What is being paid for, such as 2027.", metavar="NAME")]
Model = Annotated[str | None, typer.Option(help="A network's class or factory.", metavar="MODULE:NAME")]
Data = Annotated[
    str,
    typer.Option(
        help="A function that loads the rows, an .npz with X and y, or a table with --schema.", metavar="MODULE:NAME"
    ),
]
BatchKey = Annotated[str | None, typer.Option(help="A key of dict batches.", metavar="KEY")]
Features = Annotated[int, typer.Option(help="The size of the sketch, the same at every site.")]
NodeConfig = Annotated[str, typer.Option(help="For a function that takes a Context.", metavar="'KEY=VALUE ...'")]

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

        typer.echo(f"Keep {out} to yourself. Hand over {create_key(name, out, payee=payee)}.")


@roster.command()
def build(
    members: Annotated[list[Path], typer.Argument(help="Every member's public key.", metavar="KEY.pub...")],
    key: MemberKey,
    out: NewFile,
    pin: Pin = None,
) -> None:
    """Draw the consortium secret and seal it to every member. The server's operator must not do this."""
    with clear_errors():
        from drdv_fl.identity.roster import create_roster

        create_roster(out, key=key, members=members, weights=_pinned(pin))
    show(out)


@roster.command()
def renew(
    old: RosterFile,
    key: MemberKey,
    out: NewFile,
    add: Annotated[list[Path] | None, typer.Option(help="A new member's public key.", metavar="FILE")] = None,
    remove: Annotated[list[str] | None, typer.Option(help="A member that leaves.", metavar="NAME")] = None,
    pin: Pin = None,
) -> None:
    """Write a roster with a new secret, and with members added or removed."""
    with clear_errors():
        from drdv_fl.identity.roster import renew_roster

        renew_roster(old, out, key=key, add=add or (), remove=remove or (), weights=_pinned(pin))
    show(out)


@roster.command()
def show(path: RosterFile) -> None:
    """Check a roster's signature, and list its members and its fingerprint."""
    with clear_errors():
        from drdv_fl.identity.roster import Roster

        found = Roster.load(path)
        for member in found.members:
            typer.echo(f"{member.name}\n  key   {member.signing_key}\n  payee {member.payee or '(none)'}")
        typer.echo(f"Built by: {found.built_by}\nPinned weights: {found.weights or '(none)'}")
        typer.echo(f"Fingerprint, to compare by another channel: {found.fingerprint}")


@app.command()
def summarise(
    site: SiteFile,
    period: Period,
    data: Data,
    model: Model = None,
    schema: Annotated[Path | None, typer.Option(help="The schema of a table.", metavar="FILE")] = None,
    columns: opt.Columns = None,
    out: Annotated[Path | None, typer.Option(help="A new file for the signed summary.", metavar="FILE")] = None,
    preview: Annotated[bool, typer.Option("--preview", help="Only show what would leave the site.")] = False,
    inputs: Annotated[list[str] | None, opt.list_option("The keys of the inputs in dict batches.")] = None,
    target: BatchKey = None,
    task: opt.TaskOption = None,
    features: Features = FEATURES,
    node_config: NodeConfig = "",
) -> None:
    """Write this site's signed summary to a file, or preview exactly what it holds."""
    with clear_errors():
        from drdv_fl.errors import InputError

        if preview == (out is not None):
            raise InputError("Give either --out FILE or --preview.")
        from drdv_fl.cli.user_code import model_and_loader
        from drdv_fl.site.offline import summary_file
        from drdv_fl.site.settings import Site
        from drdv_fl.summary.build import Recipe

        settings = Site.load(site)
        network, load = model_and_loader(model, data, schema, items(columns), node_config)
        keys = items(inputs)
        recipe = Recipe(network, keys[0] if len(keys) == 1 else keys or None, target, task, features)
        lines = summary_file(settings, period, recipe, load, out)
        typer.echo("\n  ".join([f"{out} holds:" if out else "Nothing was sent or logged. This would leave:", *lines]))


@app.command()
def allocate(
    summaries: Annotated[list[Path], typer.Argument(help="The sites' signed summaries.", metavar="FILE...")],
    roster: Annotated[Path, typer.Option(help="The consortium's roster.", metavar="FILE")],
    policy: Annotated[Path, opt.POLICY],
    period: Period,
    out: Annotated[Path, opt.OUT],
    ledger: opt.LedgerOption = None,
    key: opt.Key = None,
) -> None:
    """Draft an allocation from summary files alone, without Flower."""
    with clear_errors():
        from drdv_fl.cli.show import show_entry
        from drdv_fl.ledger.ledger import ledger_for
        from drdv_fl.offline import allocate_files
        from drdv_fl.report.folder import prepare_folder

        book, folder = ledger_for(out, ledger, key), prepare_folder(out)
        show_entry(book, allocate_files(summaries, roster=roster, rewards=policy, period=period, ledger=book), folder)


def _pinned(model: str | None) -> str | None:
    if model is None:
        return None
    from drdv_fl.cli.user_code import imported
    from drdv_fl.features.pinning import weights_hash

    return weights_hash(imported(model))
