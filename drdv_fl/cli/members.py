"""The commands for keys, rosters and the offline route. Heavy imports wait until one runs."""

from pathlib import Path
from typing import Annotated

import typer

from drdv_fl.cli import options as opt
from drdv_fl.cli.failure import clear_errors
from drdv_fl.cli.options import NewFile
from drdv_fl.cli.reading import items
from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.limits import FEATURES
from drdv_fl.methods.registry import MethodName, method_for_model, method_named

MemberKey = Annotated[Path, typer.Option(help="Your private key. You must be a member.", metavar="FILE")]
RosterFile = Annotated[Path, typer.Argument(help="A roster.", metavar="ROSTER")]
Pin = Annotated[str | None, typer.Option(help="Pin this model's pretrained weights.", metavar="MODULE:NAME")]
SiteFile = Annotated[Path, typer.Argument(help="The site's settings, as TOML.", metavar="SITE")]
Period = Annotated[str, typer.Option(help="What is being paid for, such as 2027.", metavar="NAME")]
Model = Annotated[
    str | None, typer.Option(help="A network's class or factory, or a bagged model.", metavar="MODULE:NAME")
]
Data = Annotated[
    str,
    typer.Option(
        help="A function that loads the rows, an .npz with X and y, or a table with --schema.", metavar="MODULE:NAME"
    ),
]
BatchKey = Annotated[str | None, typer.Option(help="A key of dict batches.", metavar="KEY")]
Features = Annotated[int, typer.Option(help="The size of the sketch, the same at every site.")]
NodeConfig = Annotated[str, typer.Option(help="For a function that takes a Context.", metavar="'KEY=VALUE ...'")]

LEARNERS = typer.Option(help="A folder with each party's .learners file.", metavar="DIR", exists=True, file_okay=False)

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
    method: Annotated[MethodName | None, typer.Option(help="By default, the one that suits the model.")] = None,
    learners: Annotated[Path | None, LEARNERS] = None,
) -> None:
    """Write this site's signed summary to a file, or preview exactly what it holds.

    Under Data-OOB, write its learners first, and then, with everyone's --learners, its judgement.
    """
    with clear_errors():
        if preview == (out is not None):
            raise InputError("Give either --out FILE or --preview.")
        from drdv_fl.cli.user_code import model_and_loader
        from drdv_fl.methods.recipe import Recipe
        from drdv_fl.site.member import Holdings
        from drdv_fl.site.offline import reply_file
        from drdv_fl.site.settings import Site

        settings = Site.load(site)
        relayed = _learners_in(learners) if learners else []
        named = method or ("data-oob" if learners else None)
        source, load = model_and_loader(model, data, schema, items(columns), node_config, named)
        chosen = method_named(named) if named else method_for_model(source)
        keys = items(inputs)
        recipe = Recipe(source, keys[0] if len(keys) == 1 else keys or None, target, task, features)
        lines = reply_file(settings, period, chosen, Holdings(recipe, load), out, relayed)
        typer.echo("\n  ".join([f"{out} holds:" if out else "Nothing was sent or logged. This would leave:", *lines]))


@app.command()
def unite(site: SiteFile, period: Period, learners: Annotated[Path, LEARNERS], out: NewFile) -> None:
    """Under Data-OOB, write the union of the parties' learners, which is the federation's model."""
    with clear_errors():
        from drdv_fl.site.offline import shared_model_file
        from drdv_fl.site.settings import Site

        shared_model_file(Site.load(site), period, method_named("data-oob"), _learners_in(learners), out)
        typer.echo(f"Wrote {out}. Open it with drdv_fl.Union.load.")


@app.command()
def allocate(
    summaries: Annotated[
        list[Path], typer.Argument(help="The sites' summaries, or their judgements.", metavar="FILE...")
    ],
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
        from drdv_fl.pipeline.from_files import allocate_files
        from drdv_fl.report.folder import prepare_folder

        book, folder = ledger_for(out, ledger, key), prepare_folder(out)
        show_entry(book, allocate_files(summaries, roster=roster, rewards=policy, period=period, ledger=book), folder)


def _learners_in(folder: Path) -> list[Path]:
    # Some systems put a hidden file of the same ending beside each one that is copied.
    paths = sorted(x for x in folder.iterdir() if x.suffix.lower() == ".learners" and not x.name.startswith("."))
    if not paths:
        raise InputError(f"{str(folder)!r} holds no file whose name ends in .learners.")
    return paths


def _pinned(model: str | None) -> str | None:
    if model is None:
        return None
    from drdv_fl.cli.user_code import imported
    from drdv_fl.features.pinning import weights_hash

    return weights_hash(imported(model))
