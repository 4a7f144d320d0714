"""Flower's own processes on loopback, started and stopped from Python. None of them calls out."""

import ipaddress
import os
import signal
import socket
import subprocess
import sysconfig
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self

import tomli_w
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

HOST = "127.0.0.1"
OFFLINE = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


class LocalFederation:
    """A SuperLink with TLS and node authentication or, with `simulation`, one that runs its nodes on Ray."""

    def __init__(self, folder: Path, simulation: bool = False) -> None:
        folder.mkdir(0o700, parents=True)
        self.folder, self._port, self._simulation = folder, _free_port(), simulation
        self._certificate = _certificate(folder)
        self.processes: dict[str, subprocess.Popen] = {}
        link = {"address": f"{HOST}:{self._port}", "root-certificates": str(self._certificate)}
        (folder / "config.toml").write_text(tomli_w.dumps({"superlink": {"default": "here", "here": link}}))
        (folder / "ray_bootstrap_config.yaml").write_text("{}")
        path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
        self._environment = os.environ | OFFLINE | {"HOME": str(folder), "FLWR_HOME": str(folder), "PATH": path}

    def __enter__(self) -> Self:
        try:
            self.start_link()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for process in self.processes.values():
            process.terminate()
        for name, process in list(self.processes.items()):
            with suppress(subprocess.TimeoutExpired):
                process.wait(10)
            self.kill(name)

    def start_link(self) -> None:
        command = ["flower-superlink", "--host", HOST, "--port", self._port, "--ssl-keyfile", "tls.key"]
        command += ["--ssl-certfile", self._certificate, "--ssl-ca-certfile", self._certificate]
        link = self._start("superlink", [*command, "--simulation" if self._simulation else "--enable-supernode-auth"])
        deadline = time.monotonic() + 120
        while link.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection((HOST, self._port), timeout=1):
                return
            time.sleep(0.1)
        raise RuntimeError(f"The SuperLink did not start. See {self.folder / 'superlink.log'}.")

    def add_node(self, name: str, config: dict[str, object]) -> None:
        """Register a new node key, which gives a new node id, and start a SuperNode with it."""
        key, path = ec.generate_private_key(ec.SECP384R1()), self.folder / f"{name}.node"
        path.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()))
        Path(f"{path}.pub").write_bytes(key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH))
        self._start("register", ["flwr", "supernode", "register", f"{path}.pub", "--name", name]).wait()
        command = ["flower-supernode", "--superlink", f"{HOST}:{self._port}", "--host", HOST, "--port", _free_port()]
        command += ["--root-certificates", self._certificate, "--auth-supernode-private-key", path]
        self._start(name, [*command, "--node-config", _settings(config)], FLWR_HOME=str(self.folder / f"{name}.home"))

    def submit(self, app: Path, config: dict[str, object], nodes: int = 0) -> subprocess.Popen:
        """Start a run, whose output goes to run.log. `nodes` is for a simulation."""
        simulated = ["--federation-config", f"num-supernodes={nodes} client-resources-num-cpus=1"] if nodes else []
        return self._start("run", ["flwr", "run", app, "--stream", "--run-config", _settings(config), *simulated])

    def kill(self, name: str) -> None:
        """End a process that was started here, and those in its group, without warning."""
        process = self.processes.pop(name)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def _start(self, name: str, command: list[object], **variables: str) -> subprocess.Popen:
        with (self.folder / f"{name}.log").open("ab") as log:
            self.processes[name] = subprocess.Popen(
                list(map(str, command)),
                env=self._environment | variables,
                cwd=self.folder,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return self.processes[name]


def _settings(config: dict[str, object]) -> str:
    return " ".join(f"{key}={value if isinstance(value, int) else repr(str(value))}" for key, value in config.items())


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


def _certificate(folder: Path) -> Path:
    """Write a self-signed certificate for the loopback address, and its key."""
    key, now = ec.generate_private_key(ec.SECP384R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, HOST)])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(hours=1), now + timedelta(days=1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(HOST))]), critical=False)
        .sign(key, hashes.SHA384())
    )
    (folder / "tls.key").write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    (path := folder / "tls.crt").write_bytes(certificate.public_bytes(Encoding.PEM))
    return path
