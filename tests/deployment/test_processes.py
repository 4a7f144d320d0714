"""Runs on Flower's real processes, on loopback."""

import importlib
import json
import os
import signal
import subprocess
import sys
import time
import tomllib
from contextlib import suppress
from decimal import Decimal
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from flwr.app import Context, RecordDict
from sklearn.datasets import load_breast_cancer

from drdv_fl import (
    InProcessGrid,
    InputError,
    Ledger,
    RewardPolicy,
    Union,
    allocate,
    create_key,
    create_roster,
    value_parties,
    verify,
)
from drdv_fl.definitions.limits import FEATURES
from drdv_fl.identity.keys import PrivateKey
from drdv_fl.identity.roster import Roster
from drdv_fl.identity.secret import Secret
from drdv_fl.tables.models import network
from examples.federation import LocalFederation
from tests import cases

APP, TEST_APP = cases.ROOT / "strategies" / "deviation", Path(__file__).parent / "app"
ANY_POLICY = {"drdv-any-policy": "true"}
PATIENCE = 600

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="uses process groups and /proc"),
]


@pytest.fixture
def value_directly(monkeypatch):
    """The hospitals of strategies/deviation, valued without Flower."""
    monkeypatch.syspath_prepend(APP)
    task = importlib.import_module("deviation.task")

    def value(names, seed):
        contexts = [Context(1, i, {"partition-id": i, "num-partitions": 4}, RecordDict(), {}) for i in range(4)]
        parties = {name: task.load_data(context) for name, context in zip(names, contexts, strict=True)}
        return value_parties(task.Net, parties, inputs="x", target="label", seed=seed)

    return value


def amounts(folder):
    return {name: Decimal(row["amount"]) for name, row in cases.read_payouts(folder).items()}


def finish(federation, run, out):
    run.wait(PATIENCE)
    # flwr run exits with 0 when the run fails.
    assert (out / "payouts.csv").exists(), (federation.folder / "run.log").read_text()


def wait_for(*paths):
    deadline = time.monotonic() + PATIENCE
    while not all(path.exists() for path in paths):
        assert time.monotonic() < deadline, paths
        time.sleep(0.2)


def test_ray_the_in_process_grid_and_value_parties_agree(value_directly, tmp_path):
    with LocalFederation(tmp_path / "flower", simulation=True) as federation:
        finish(federation, federation.submit(APP, {"seed": 3, "out": tmp_path / "ray"}, nodes=4), tmp_path / "ray")
    assert {row["status"] for row in cases.read_payouts(tmp_path / "ray").values()} == {"ok"}

    client, server = (importlib.import_module(f"deviation.{name}") for name in ("client_app", "server_app"))
    config = tomllib.loads((APP / "pyproject.toml").read_text())["tool"]["flwr"]["app"]["config"]
    config |= {"seed": 3, "out": str(tmp_path / "in-process")}
    server.app(InProcessGrid(client.app, 4, config), Context(1, 1, {}, RecordDict(), config))

    direct = allocate(value_directly([f"party-{i}" for i in range(4)], 3), RewardPolicy("500000", "EUR")).amounts
    assert len(set(direct.values())) == 4 and amounts(tmp_path / "ray") == amounts(tmp_path / "in-process") == direct


def test_bagged_models_over_tls_reach_every_member_and_verify(tmp_path):
    names, roster = ["north", "east", "south"], tmp_path / "roster.toml"
    create_roster(roster, key=tmp_path / "north.key", members=[create_key(x, tmp_path / f"{x}.key") for x in names])
    with LocalFederation(tmp_path / "flower") as federation:
        for position, name in enumerate(names):
            config = {"partition-id": position, "num-partitions": 3, "drdv-key": tmp_path / f"{name}.key"}
            federation.add_node(name, config | {"drdv-roster": roster} | ANY_POLICY)
        run = federation.submit(APP.with_name("data_oob"), {"roster": roster, "out": tmp_path / "out"})
        finish(federation, run, tmp_path / "out")
    assert "give its shares" in verify(tmp_path / "out", audit=tmp_path / "out-ledger").checked[-1]
    unions = [Union.load(path) for path in tmp_path.glob("*.key.sent/union-*")]
    X, y = load_breast_cancer(return_X_y=True)
    assert len(unions) == 3 and all((union.predict(X) == y).mean() > 0.93 for union in unions)


def test_four_hospitals_over_tls_get_what_a_simulation_gives(value_directly, tmp_path, monkeypatch):
    folder, names = tmp_path / "run", ["north", "east", "south", "west"]
    subprocess.run([sys.executable, cases.ROOT / "examples" / "deployment.py", folder], check=True, timeout=PATIENCE)
    verdict = verify(folder / "paid", roster=folder / "roster.toml", audit=folder / "ledger")
    assert not verdict.unchecked and any("give its shares" in line for line in verdict.checked)
    deployed = Ledger(folder / "ledger").allocation().valuation
    assert not deployed.rehearsal and set(deployed.status.values()) == {"ok"}

    # A rehearsal differs from a deployment only in its secret. Given this one, it must agree exactly.
    seeds = [value_directly(names, seed).shares for seed in range(3)]
    assert all(np.abs([deployed.shares[name] - shares[name] for name in names]).sum() / 2 < 0.05 for shares in seeds)
    secret = Roster.load(folder / "roster.toml").secret(PrivateKey.load(folder / "north.key"))
    monkeypatch.setattr(Secret, "for_rehearsal", lambda _: secret)
    assert value_directly(names, 0).shares == pytest.approx(deployed.shares, abs=1e-5)


def test_failing_nodes_and_a_restarted_server_pay_nobody_twice(tmp_path):
    names, roster, ledger = "abcd", tmp_path / "roster.toml", Ledger(tmp_path / "ledger")
    create_roster(roster, key=tmp_path / "a.key", members=[create_key(n, tmp_path / f"{n}.key") for n in names])
    settings = {"folder": tmp_path, "roster": roster}

    def add(federation, name, label):
        config = {"partition-id": names.index(name), "drdv-key": tmp_path / f"{name}.key", "drdv-roster": roster}
        federation.add_node(label, config | ANY_POLICY)

    def sent(name):
        return [
            json.loads(line)["sha256"] for line in (tmp_path / f"{name}.key.sent/log.jsonl").read_text().splitlines()
        ]

    with LocalFederation(tmp_path / "flower") as federation:
        # c is slow throughout. d is killed during the exchange, and comes back under a new id during training.
        for point in ("load-2", "load-3", "training"):
            (tmp_path / f"hold-{point}").touch()
        for name in names:
            add(federation, name, name)
        run = federation.submit(TEST_APP, settings | {"out": "first", "timeout": 45})
        wait_for(tmp_path / "at-load-3")
        federation.kill("d")
        (tmp_path / "hold-load-3").unlink()
        add(federation, "d", "d-again")
        wait_for(tmp_path / "at-training")
        (tmp_path / "hold-training").unlink()
        finish(federation, run, tmp_path / "first")
        first = ledger.allocation()
        assert first.valuation.status == dict.fromkeys("abd", "ok") | {"c": "no-reply"} and first.held["c"] == 250
        ledger.approve(1, signers=[tmp_path / "a.key"])

        # The server is killed in the middle of a rerun, and started again.
        (tmp_path / "hold-load-2").unlink()
        (tmp_path / "at-training").unlink()
        (tmp_path / "hold-training").touch()
        federation.submit(TEST_APP, settings | {"out": "lost"})
        wait_for(tmp_path / "at-training")
        for name in list(federation.processes):
            federation.kill(name)
        with suppress(ProcessLookupError):  # the ServerApp is in a group of its own, and may outlive the SuperLink
            os.kill(int((tmp_path / "at-training").read_text()), signal.SIGKILL)
        assert len(ledger.book().entries) == 2
        (tmp_path / "hold-training").unlink()
        federation.start_link()
        for name in names:
            add(federation, name, f"{name}-restarted")
        finish(federation, federation.submit(TEST_APP, settings | {"out": "second"}), tmp_path / "second")

    assert len(ledger.book().entries) == 3 and len(sent("a")) >= 3 and len(set(sent("a"))) == 1
    with pytest.raises(InputError, match="needs a reason"):
        ledger.approve(3, signers=[tmp_path / "a.key"])
    ledger.approve(3, signers=[tmp_path / "a.key"], reason="c has answered.")
    second = ledger.allocation().amounts
    balances = ledger.balances()
    assert {name: b.paid + b.owed - b.overpaid for name, b in balances.items()} == second
    assert sum(b.paid for b in balances.values()) <= 1000
    assert (
        second["c"] > 0 and sum("give its shares" in x for x in verify(ledger.folder, audit=ledger.folder).checked) == 2
    )


def test_bad_keys_rosters_and_summaries_are_refused_and_nothing_private_travels(tmp_path):
    faults = {
        "replay": "unverified",
        "altered": "unverified",
        "oversized": "malformed",
        "model": "mismatch",
        "raises": "failed",
    }
    names, roster = ["a", "b", "twice", "forged", *faults], tmp_path / "roster.toml"
    create_roster(roster, key=tmp_path / "a.key", members=[create_key(n, tmp_path / f"{n}.key") for n in names])
    create_key("stranger", tmp_path / "stranger.key")
    (tmp_path / "forged.toml").write_text(roster.read_text().replace('"twice"', '"thrice"'))

    with LocalFederation(tmp_path / "flower") as federation:
        for number, label in enumerate(["stranger", "twice again", *names[::-1]]):
            config = {"partition-id": number, "fault": label, "drdv-key": tmp_path / f"{label.split()[0]}.key"}
            federation.add_node(
                label.replace(" ", "-"),
                config | {"drdv-roster": tmp_path / "forged.toml" if label == "forged" else roster} | ANY_POLICY,
            )
        settings = {"folder": tmp_path, "roster": roster, "out": "out", "wire": "wire"}
        finish(federation, federation.submit(TEST_APP, settings), tmp_path / "out")

    allocation = Ledger(tmp_path / "ledger").allocation()
    expected = {"a": "ok", "b": "ok", "twice": "duplicate", "forged": "bad-key", "stranger": "unverified"}
    assert allocation.valuation.status == expected | faults and not allocation.held["stranger"]
    assert [name for name, amount in allocation.amounts.items() if amount] == ["a", "b"]
    rows = np.random.default_rng(10).normal(size=(20, 10))  # the first of a's
    cases.assert_nothing_private((tmp_path / "wire").read_bytes(), tmp_path, rows, partial(network, 10, 2), FEATURES)


def test_the_servers_memory_stays_under_twice_the_summaries(tmp_path):
    with LocalFederation(tmp_path / "flower", simulation=True) as federation:
        finish(federation, federation.submit(TEST_APP, {"folder": tmp_path, "out": "out"}, nodes=100), tmp_path / "out")
    sizes = [path.stat().st_size for path in (tmp_path / "ledger" / "summaries").iterdir()]
    memory = json.loads((tmp_path / "memory.json").read_text())
    print(
        f"Summaries {sum(sizes) / 1e6:.0f} MB, idle {memory['idle'] / 1e6:.0f} MB, peak {memory['peak'] / 1e6:.0f} MB"
    )
    assert len(sizes) == 100 and memory["peak"] - memory["idle"] <= 2 * sum(sizes)
