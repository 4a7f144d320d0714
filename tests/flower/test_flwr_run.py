"""strategies/deviation under `flwr run`, on a SuperLink that the test starts on loopback."""

import contextlib
import importlib
import os
import signal
import socket
import subprocess
import sysconfig
import time
import tomllib
from decimal import Decimal
from pathlib import Path

import pytest
from flwr.app import Context, RecordDict

from drdv_fl import InProcessGrid, RewardPolicy, allocate, value_parties
from tests import cases

APP = cases.ROOT / "strategies" / "deviation"
NODES, SEED = 4, 3


@pytest.fixture
def flwr_environment(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    (tmp_path / "config.toml").write_text(
        f'[superlink]\ndefault = "test"\n[superlink.test]\naddress = "127.0.0.1:{port}"\ninsecure = true\n'
    )
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    environment = os.environ | {"FLWR_HOME": str(tmp_path), "PATH": path}
    command = ["flower-superlink", "--insecure", "--simulation", "--host", "127.0.0.1", "--port", str(port)]
    link = subprocess.Popen(command, env=environment, cwd=tmp_path, start_new_session=True)
    try:
        for _ in range(600):
            assert link.poll() is None
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
                break
            time.sleep(0.1)
        yield environment
    finally:
        link.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            link.wait(20)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(link.pid, signal.SIGKILL)


def amounts(folder):
    return {name: Decimal(row["amount"]) for name, row in cases.read_payouts(folder).items()}


def test_flwr_run_the_in_process_grid_and_value_parties_agree(flwr_environment, tmp_path, monkeypatch):
    command = ["flwr", "run", APP, "--stream", "--run-config", f"seed={SEED} out='{tmp_path / 'ray'}'"]
    command += ["--federation-config", f"num-supernodes={NODES} client-resources-num-cpus=1"]
    output = subprocess.run(command, env=flwr_environment, capture_output=True, text=True, timeout=600)
    # flwr run exits with 0 when the run fails.
    assert Path(tmp_path, "ray", "report.html").exists(), output.stdout + output.stderr
    assert {row["status"] for row in cases.read_payouts(tmp_path / "ray").values()} == {"ok"}

    monkeypatch.syspath_prepend(APP)
    task, client, server = (importlib.import_module(f"deviation.{n}") for n in ("task", "client_app", "server_app"))
    config = tomllib.loads((APP / "pyproject.toml").read_text())["tool"]["flwr"]["app"]["config"]
    config |= {"seed": SEED, "out": str(tmp_path / "in-process")}
    server.app(InProcessGrid(client.app, NODES, config), Context(1, 1, {}, RecordDict(), config))

    contexts = [Context(1, i, {"partition-id": i, "num-partitions": NODES}, RecordDict(), {}) for i in range(NODES)]
    parties = {f"party-{i}": task.load_data(context) for i, context in enumerate(contexts)}
    valuation = value_parties(task.Net, parties, inputs="x", target="label", seed=SEED)
    direct = allocate(valuation, RewardPolicy("500000", "EUR")).amounts

    assert valuation.evidence > 0 and len(set(direct.values())) == NODES
    assert amounts(tmp_path / "ray") == amounts(tmp_path / "in-process") == direct
