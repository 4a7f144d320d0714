"""From the set-up commands to a payout, for each kind of app that is not a torch network under a strategy."""

import importlib
import random
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from flwr.app import Context, RecordDict
from flwr.common.config import parse_config_args
from typer.testing import CliRunner

from drdv_fl import InProcessGrid, verify
from drdv_fl.cli.main import app as program
from examples.federation import LocalFederation
from tests import cases

APP = Path(__file__).parent / "kinds"
NAMES = ["north", "east", "south"]


def command(line):
    result = CliRunner().invoke(program, shlex.split(line))
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture
def nodes(tmp_path, monkeypatch):
    """Each site's node config, as its one command printed it. Files are only copied, never written by hand."""
    monkeypatch.chdir(tmp_path)
    hosting = command("host --budget 9000 --currency EUR")
    building = "--member north/site.key.pub --member east/site.key.pub --ledger office/ledger.key.pub"
    configs = {}
    for name in NAMES:
        printed = command(f"join {name} --policy office/policy.toml --out {name} {building * (name == NAMES[-1])}")
        configs[name] = parse_config_args(shlex.split(printed.splitlines()[-1])[1:])
    for folder in ("office", *NAMES[:-1]):
        shutil.copy("south/roster.toml", folder)
    command(re.search("drdv-fl (start .*)", hosting)[1])
    return configs


@pytest.fixture
def apps(monkeypatch):
    monkeypatch.syspath_prepend(APP)
    return importlib.import_module("kinds.apps")


def trained(server, client, nodes, kind):
    config = {"kind": kind, "office": str(Path("office").absolute()), "model": str(Path("model").absolute())}
    random.seed(0)
    server(InProcessGrid(client, nodes, config), Context(1, 1, {}, RecordDict(), config))
    return np.frombuffer(Path("model").read_bytes())


def assert_paid_by_patients():
    payouts = cases.read_payouts("office/draft")
    assert {row["status"] for row in payouts.values()} == {"ok"}
    assert [float(payouts[name]["amount"]) for name in NAMES] == pytest.approx([2000, 3000, 4000], rel=0.25)
    assert not verify("office/draft", roster="north/roster.toml", audit="office/books").unchecked


@pytest.mark.parametrize("kind", ["server_fn", "FeatureMap", "SecAgg+", "FedXgbBagging", "FedXgbCyclic"])
def test_it_is_paid_and_trains_the_same_model_as_without_the_plugin(apps, nodes, kind):
    client, server, *_ = apps.KINDS[kind]
    alone = trained(server(), client(), nodes, kind)
    # Secure aggregation rounds at random.
    assert trained(apps.server, apps.client, nodes, kind) == pytest.approx(alone, abs=1e-4 if "+" in kind else 1e-12)
    assert alone.std() > 0.01
    assert_paid_by_patients()


def test_a_second_run_into_the_same_folder_keeps_the_first(apps, nodes):
    trained(apps.server, apps.client, nodes, "server_fn")
    first = Path("office/draft/payouts.csv").read_bytes()
    trained(apps.server, apps.client, nodes, "FedXgbCyclic")
    assert cases.read_payouts("office/draft")["east"]["period"] == "FedXgbCyclic"
    assert Path("office/draft/earlier/1/payouts.csv").read_bytes() == first
    assert not verify("office/draft/earlier/1", roster="north/roster.toml").unchecked
    assert_paid_by_patients()


@pytest.mark.slow
def test_xgboost_and_secure_aggregation_run_on_a_superlink(apps, nodes, tmp_path):
    with LocalFederation(tmp_path / "flower") as federation:
        for number, (name, config) in enumerate(nodes.items()):
            federation.add_node(name, config | {"partition-id": number})
        for kind in ("FedXgbBagging", "SecAgg+"):
            config = {"kind": kind, "office": tmp_path / "office", "model": tmp_path / f"{kind}.model"}
            federation.submit(APP, config).wait(600)
            log = (federation.folder / "run.log").read_text()
            assert Path("office/draft").exists() and cases.read_payouts("office/draft")["east"]["period"] == kind, log
            assert_paid_by_patients()
    client, server, *_ = apps.KINDS["SecAgg+"]
    deployed = np.frombuffer(Path("SecAgg+.model").read_bytes())
    assert deployed == pytest.approx(trained(server(), client(), nodes, "SecAgg+"), abs=1e-4)
