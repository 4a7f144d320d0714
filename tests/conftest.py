import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

# Flower and Ray call out unless all of this is in place before they are imported.
_home = tempfile.TemporaryDirectory(prefix="drdv-home-")
Path(_home.name, "ray_bootstrap_config.yaml").write_text("{}")
os.environ.update(
    HOME=_home.name,
    XDG_STATE_HOME=str(Path(_home.name, "state")),
    XDG_DATA_HOME=str(Path(_home.name, "data")),
    FLWR_HOME=str(Path(_home.name, ".flwr")),
    FLWR_TELEMETRY_ENABLED="0",
    FLWR_DISABLE_UPDATE_CHECK="1",
    FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION="1",
    RAY_USAGE_STATS_ENABLED="0",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
)
# An inherited timeout of over 24 days overflows the poll in the model hub's HTTP client.
os.environ["HF_HUB_ETAG_TIMEOUT"] = "600"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_unconfigure():
    _home.cleanup()


@pytest.fixture
def real_data():
    if not os.environ.get("DRDV_DATA"):
        pytest.skip("set DRDV_DATA to a folder with the public heart and stroke data")
    return Path(os.environ["DRDV_DATA"])


@pytest.fixture
def consortium(tmp_path):
    """A folder with a key for each of a, b and c, and their roster.toml."""
    from drdv_fl import create_key, create_roster

    folder = tmp_path / "keys"
    publics = [create_key(name, folder / f"{name}.key") for name in "abc"]
    create_roster(folder / "roster.toml", key=folder / "a.key", members=publics)
    return folder


@pytest.fixture
def nodes(consortium):
    shared = {"drdv-roster": str(consortium / "roster.toml"), "drdv-any-policy": True}
    return {name: shared | {"drdv-key": str(consortium / f"{name}.key")} for name in "abc"}


@pytest.fixture
def office(tmp_path):
    from tests.office import Office

    return Office(tmp_path / "office")


@pytest.fixture
def other_machine(tmp_path_factory, monkeypatch):
    """A function that moves to a user who has no record of any ledger. The test starts as such a user."""

    def move():
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))

    move()
    return move
