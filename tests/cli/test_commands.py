import re
import socket
import subprocess
import sys
from decimal import Decimal
from importlib.metadata import version

import pandas as pd
import pytest
from typer.testing import CliRunner

from drdv_fl import RewardPolicy, allocate, value_parties
from drdv_fl.cli.main import app
from drdv_fl.simulation.demo import SPOILED, demo_consortium
from drdv_fl.tables.models import network
from tests import cases


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    attempts = []

    def refuse(*args, **kwargs):
        attempts.append(args)
        raise OSError("no network in this test")

    for name in ("connect", "connect_ex", "sendto"):
        monkeypatch.setattr(socket.socket, name, refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    yield
    assert not attempts


def simulate(tmp_path, table, *options):
    table.to_csv(tmp_path / "table.csv", index=False)
    command = ["simulate", tmp_path / "table.csv", "--party", "hospital", "--budget", "1000", "--currency", "JPY"]
    return CliRunner().invoke(app, list(map(str, [*command, "--out", tmp_path / "out", *options])))


def test_the_demo_trains_and_pays_the_spoiled_hospital_least(tmp_path):
    result = CliRunner().invoke(app, ["demo", "--out", str(tmp_path), "--seed", "2"])
    assert result.exit_code == 0, result.output
    amounts = {name: Decimal(row["amount"]) for name, row in cases.read_payouts(tmp_path).items()}
    valuation = value_parties(lambda: network(30, 2), demo_consortium(2).parties, seed=2)
    assert amounts == allocate(valuation, RewardPolicy("500000", "EUR")).amounts
    assert all(amounts[SPOILED] < amount / 10 for name, amount in amounts.items() if name != SPOILED)
    assert all(f"{amount:,}" in result.stdout for amount in amounts.values())
    assert "Training with FedAvg" in result.stderr and "simulated" in (tmp_path / "report.html").read_text()
    first, last = map(float, re.search(r"loss was (\S+) in round 1 and (\S+)", result.stdout).groups())
    assert last < 0.8 * first


@pytest.mark.parametrize(
    "options",
    [
        ["--target", "outcome", "--method", "deviation", "--predictors", 'age, "blood pressure"'],
        ["--target", "Outcome", "--positive", "died", "--basis", "deviation"],
        ["--target", "outcome", "--method", "data-oob"],
        ["--target", "age", "--task", "regression", "--method", "data-oob", "--basis", "deviation"],
        ["--target", "age", "--task", "regression", "--exclude", "smoker"],
    ],
)
def test_simulate_lists_every_hospital_and_pays_the_whole_budget(tmp_path, options):
    table = cases.table()
    table.loc[:9, "hospital"] = "small"
    result = simulate(tmp_path, table, "--rounds", "2", *options)
    assert result.exit_code == 0, result.output
    payouts = cases.read_payouts(tmp_path / "out")
    assert set(payouts) == set(table.hospital) and payouts["small"]["status"] == "too-few-rows"
    assert sum(int(row["amount"]) for row in payouts.values()) == 1000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--target", "age"], "'age' holds"),
        (["--target", "outcome", "--min-rows", "81"], "at least two usable parties"),
        (["--target", "outcome", "--currency", "euros"], "ISO 4217"),
    ],
)
def test_a_refusal_is_a_message_and_writes_nothing(tmp_path, options, message):
    result = simulate(tmp_path, cases.table(), *options)
    assert result.exit_code == 1 and message in result.stderr and not list(tmp_path.glob("out/*"))


def stress(tmp_path, *options):
    cases.table(600).to_csv(tmp_path / "table.csv", index=False)
    command = ["stress", tmp_path / "table.csv", "--target", "outcome", "--draws", "2", *options]
    return CliRunner().invoke(app, list(map(str, command)))


def test_stress_gives_each_behaviours_gain_in_money(tmp_path):
    options = ["--party", "hospital", "--behaviours", "Flip,pose", "--cheater", "zürich", "--budget", "900"]
    result = stress(tmp_path, *options, "--out", tmp_path / "out")
    assert result.exit_code == 0, result.output
    trials = pd.read_csv(tmp_path / "out" / "stress.csv")
    gains = (trials.amount - trials.honest).groupby(trials.behaviour).mean()
    assert set(trials.party) == {"Zürich"} and len(trials) == 4 and gains["flip"] < -200 < gains["pose"] < 15
    assert all(f"{gain:+,.0f}" in result.stdout for gain in gains) and "None of these" in result.stdout
    assert "already holds" in stress(tmp_path, *options, "--out", tmp_path / "out").stderr


def test_stress_says_that_a_split_is_simulated(tmp_path):
    options = ["--split", "clusters", "--rows", "60,90", "--late-joiner", "70", "--behaviours", "pad", "--truth"]
    result = stress(tmp_path, *options)
    assert result.exit_code == 0, result.output
    assert all(text in " ".join(result.stdout.split()) for text in ("are simulated", "Its joining", "by retraining"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "--party"),
        (["--party", "hospital", "--rows", "50,60"], "Add --split"),
        (["--split", "size", "--rows", "50,many"], "whole numbers"),
        (["--split", "size", "--largest", "3"], "cannot go with"),
        (["--party", "hospital", "--behaviours", "bribe"], "Choose from"),
    ],
)
def test_stress_refuses_options_that_do_not_fit(tmp_path, options, message):
    result = stress(tmp_path, *options)
    assert result.exit_code == 1 and message in result.stderr


@pytest.mark.parametrize(
    ("statement", "absent"),
    [
        ("import drdv_fl.cli.main", ["torch", "flwr", "pandas", "sklearn"]),
        ("from drdv_fl import allocate, drge, model_deviation, ntk, value_parties", ["flwr", "drdv_fl.report"]),
    ],
)
def test_imports_stay_light(statement, absent):
    script = f"import sys; {statement}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not set(absent) & set(loaded)


def test_the_version_is_shown():
    result = CliRunner().invoke(app, ["--version"])
    assert result.exit_code == 0 and result.output == f"drdv-fl {version('drdv-fl')}\n"
