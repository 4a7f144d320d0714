"""The docs' Python and drdv-fl commands run as printed, among the files and names that they take for granted."""

import re
import shlex
import shutil
import sys
import types
from pathlib import Path

import numpy as np
import pytest
from flwr.app import ArrayRecord
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg
from sklearn.ensemble import RandomForestClassifier
from typer.testing import CliRunner

import drdv_fl
from drdv_fl.cli.main import app as command_line
from drdv_fl.definitions.flags import Flag
from tests import cases, figures
from tests.flower import federation

DOCS = cases.ROOT / "docs"
PAGES = {path.stem: path.read_text() for path in [cases.ROOT / "README.md", *sorted(DOCS.glob("*.md"))]}
SITES = {"bern": ".csv", "basel": ".xlsx", "genf": ".parquet"}
BASEL = "drdv-fl summarise basel.toml --period 2027 --data basel.xlsx --schema schema.toml"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page], re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [re.sub(r"\s+#.*", "", line) for line in lines if line.startswith("drdv-fl")]


def run(line):
    words = [
        str(path)
        for word in shlex.split(line, comments=True)[1:]
        for path in (sorted(Path().glob(word)) if "*" in word else [word])
    ]
    result = CliRunner().invoke(command_line, words)
    assert result.exit_code == 0, (line, result.output, result.exception)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = cases.table(480).assign(hospital=np.resize([*SITES, "chur"], 480), patient_id=range(480))
    table.to_csv("patients.csv", index=False)
    for name, suffix in SITES.items():
        rows = table[table.hospital == name].drop(columns="hospital")
        {".csv": rows.to_csv, ".xlsx": rows.to_excel, ".parquet": rows.to_parquet}[suffix](name + suffix, index=False)
    Path("policy.toml").write_text(blocks("policy", "toml")[0].replace('"25%"', '"60%"'))
    Path("schema.toml").write_text(blocks("tables", "toml")[0])


def prepare(line):
    """What a reader has done, or been given, before this line."""
    if "roster build" in line:
        for name in ("basel", "genf", "chur"):
            drdv_fl.create_key(name, f"{name}.key")
        Path("site.toml").write_text(blocks("deployment", "toml")[0])
    elif "bern.learners" in line:
        Path("learners").mkdir()
        run(f"{BASEL} --method data-oob --out learners/basel.learners")
    elif "*.judgement" in line:
        run(f"{BASEL} --learners learners --out basel.judgement")
    elif "allocate" in line:
        Path("basel.toml").write_text(Path("site.toml").read_text().replace("bern", "basel"))
        run(f"{BASEL} --out basel.summary")
    elif "sign draft-2027" in line:
        for step in commands("deployment"):
            if any(
                word in step for word in ("--out bern.key", "--out ledger.key", "--out treasurer.key", "build", "start")
            ):
                run(prepare(step))
        ledger = drdv_fl.Ledger("books", "ledger.key")
        entry = figures.draft(ledger, "2027", dict.fromkeys(SITES, 1), federation.POLICY, "roster.toml")
        drdv_fl.publish(ledger, entry, "draft-2027")
    # On a small table, with nothing held, and with a draft that has no summaries.
    return re.sub("--release bern|--audit books", "", line) + " --draws 1 --behaviours flip" * (" stress " in line)


@pytest.mark.parametrize("page", [page for page in PAGES if any("drdv-fl " in x for x in blocks(page, "sh"))])
def test_the_commands_run(page, monkeypatch):
    schema = drdv_fl.Schema.load("schema.toml")
    task = types.SimpleNamespace(
        Net=schema.network, forest=RandomForestClassifier(9), load=lambda: schema.read("bern.csv")
    )
    monkeypatch.setitem(sys.modules, "task", task)
    assert commands(page)
    for line in commands(page):
        run(prepare(line))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_the_python_runs(page, consortium, nodes):
    import flwr
    import matplotlib

    matplotlib.use("agg")
    shutil.copy(consortium / "roster.toml", ".")
    drdv_fl.create_key("ledger", "ledger.key")
    parties, roster_run = cases.parties(), page == "flower"
    names = {"drdv_fl": drdv_fl, "flwr": flwr, "np": np, "FedAvg": FedAvg, "ArrayRecord": ArrayRecord}
    names |= {"ClientApp": flwr.clientapp.ClientApp, "parties": parties, "Net": cases.net, "policy": federation.POLICY}
    names |= {"X": cases.rows(400)[0], "y": cases.rows(400)[1] > 0, "arrays": ArrayRecord(cases.net().state_dict())}
    names |= {"load": federation.loaders, "load_rows": lambda x: parties["abc"[x.node_config["partition-id"]]]}
    names["grid"] = drdv_fl.InProcessGrid(lambda *given: client(*given), nodes if roster_run else federation.NODES)
    client = federation.wrapped()
    for number, block in enumerate(blocks(page, "python")):
        names |= {
            "app": ServerApp() if "drdv_fl.reward(" in block else federation.plain_app(),
            "folder": f"out-{number}",
        }
        before = dict(names)
        exec(block.replace("/srv/", ""), names)
        # Python itself adds the builtins.
        assert [name for name, x in names.items() if name != "__builtins__" and x is not before.get(name)], block


def test_every_public_name_and_status_is_explained():
    assert [name for name in drdv_fl.__all__ if f"`{name}`" not in PAGES["python"]] == []
    assert [flag for flag in Flag if f"`{flag}`" not in PAGES["outputs"]] == []


def test_every_link_leads_somewhere():
    for page, text in PAGES.items():
        folder = cases.ROOT if page == "README" else DOCS
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
            headings = re.findall("^#+ (.*)", PAGES[Path(path).stem or page] if anchor else "", re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            assert (folder / path).exists() and (not anchor or anchor in anchors), (page, path, anchor)
