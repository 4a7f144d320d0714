"""The commands that exchange files in place of Flower's messages. Each imports what it needs when it runs."""

from pathlib import Path
from typing import Annotated

import typer

from drdv_fl.cli import options as opt
from drdv_fl.cli.failure import clear_errors
from drdv_fl.cli.reading import items
from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.limits import FEATURES
from drdv_fl.methods.registry import MethodName, method_for_model, method_named

SiteFile = Annotated[Path, typer.Argument(help="The site's settings, as TOML.", metavar="SITE")]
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
SchemaFile = Annotated[Path | None, typer.Option(help="The schema of a table.", metavar="FILE")]
InputKeys = Annotated[list[str] | None, opt.list_option("The keys of the inputs in dict batches.")]
Patient = Annotated[str | None, typer.Option(help="The column, array or key of the patient ids.", metavar="COLUMN")]
MethodOption = Annotated[MethodName | None, typer.Option(help="By default, the one that suits the model.")]
RosterOption = Annotated[Path, typer.Option(help="The roster that the files were signed for.", metavar="FILE")]

LEARNERS = typer.Option(help="A folder with each party's .learners file.", metavar="DIR", exists=True, file_okay=False)

app = typer.Typer()


@app.command()
def summarise(
    site: SiteFile,
    period: opt.Period,
    data: Data,
    model: Model = None,
    schema: SchemaFile = None,
    columns: opt.Columns = None,
    out: Annotated[Path | None, typer.Option(help="A new file for the signed summary.", metavar="FILE")] = None,
    preview: Annotated[bool, typer.Option("--preview", help="Only show what would leave the site.")] = False,
    inputs: InputKeys = None,
    target: BatchKey = None,
    patient: Patient = None,
    task: opt.TaskOption = None,
    features: Features = FEATURES,
    node_config: NodeConfig = "",
    method: MethodOption = None,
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
        if learners and not method:
            method = "data-oob"
        source, load = model_and_loader(model, data, schema, items(columns), node_config, method, patient)
        chosen = method_named(method) if method else method_for_model(source)
        recipe = Recipe(
            source, inputs=_input_keys(inputs), target=target, task=task, features=features, patient=patient
        )
        lines = reply_file(settings, period, chosen, Holdings(recipe, load), out, relayed)
        heading = f"{out} holds:" if out else "Nothing was sent or logged. This would leave:"
        typer.echo("\n  ".join([heading, *lines]))


@app.command()
def ready(
    site: SiteFile,
    data: Data,
    model: Model = None,
    schema: SchemaFile = None,
    columns: opt.Columns = None,
    inputs: InputKeys = None,
    target: BatchKey = None,
    patient: Patient = None,
    task: opt.TaskOption = None,
    node_config: NodeConfig = "",
    method: MethodOption = None,
    period: opt.Period = "trial",
) -> None:
    """Show in seconds whether this site would be valued and, if not, what to change. Nothing is sent or logged."""
    with clear_errors():
        from drdv_fl.cli.user_code import model_and_loader
        from drdv_fl.methods.recipe import Recipe
        from drdv_fl.site.member import Holdings
        from drdv_fl.site.readiness import try_site
        from drdv_fl.site.settings import Site

        settings = Site.load(site)
        source, load = model_and_loader(model, data, schema, items(columns), node_config, method, patient)
        chosen = method_named(method) if method else method_for_model(source)
        recipe = Recipe(source, inputs=_input_keys(inputs), target=target, task=task, patient=patient)
        passed = try_site(settings, period, chosen, Holdings(recipe, load))
        typer.echo("\n  ".join(["This site would be valued.", *passed]))


@app.command()
def unite(site: SiteFile, period: opt.Period, learners: Annotated[Path, LEARNERS], out: opt.NewFile) -> None:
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
    roster: RosterOption,
    policy: Annotated[Path, opt.POLICY],
    period: opt.Period,
    out: Annotated[Path, opt.OUT],
    ledger: opt.LedgerOption = None,
    key: opt.Key = None,
) -> None:
    """Draft an allocation from summary files alone, without Flower."""
    with clear_errors():
        from drdv_fl.cli.show import output_folder, show_entry
        from drdv_fl.ledger.ledger import ledger_for
        from drdv_fl.pipeline.from_files import allocate_files
        from drdv_fl.report.reruns import prepare_run_folder, set_draft_aside

        book = ledger_for(out, ledger, key)
        with output_folder(out, prepare_run_folder) as folder:
            entry = allocate_files(summaries, roster=roster, rewards=policy, period=period, ledger=book)
            set_draft_aside(folder)
            show_entry(book, entry, folder)


@app.command()
def candidate(
    name: Annotated[str, typer.Argument(help="The candidate's name on the trial roster.")],
    summaries: Annotated[list[Path], typer.Argument(help="Its summary and the members'.", metavar="FILE...")],
    roster: RosterOption,
    policy: Annotated[Path, opt.POLICY],
    period: opt.Period,
) -> None:
    """Show what a candidate member would add, and how everyone's pay would move. Nothing is recorded."""
    with clear_errors():
        from drdv_fl.cli.progress import plain_console
        from drdv_fl.pipeline.candidate import try_candidate
        from drdv_fl.report.terminal import candidate_report

        found = try_candidate(name, summaries, roster=roster, rewards=policy, period=period)
        plain_console().print(candidate_report(name, found.without, found.joined))


def _input_keys(option: list[str] | None) -> str | list[str] | None:
    """--inputs as `contribute` takes it: one key alone, several as a list, or None."""
    keys = items(option)
    if len(keys) == 1:
        return keys[0]
    return keys or None


def _learners_in(folder: Path) -> list[Path]:
    # Some systems put a hidden file of the same ending beside each one that is copied.
    visible = (path for path in folder.iterdir() if not path.name.startswith("."))
    paths = sorted(path for path in visible if path.suffix.lower() == ".learners")
    if not paths:
        raise InputError(f"{str(folder)!r} holds no file whose name ends in .learners.")
    return paths
