"""A site's log and the replies that count patients, as release 0.5.0 wrote them. Party a had two rows a patient."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from drdv_fl import Ledger, allocate_files, create_key
from drdv_fl.cli.main import app
from tests import cases

STORED = Path(__file__).parent / "version_2"


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch, other_machine):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))


@pytest.mark.parametrize("kind", ["summary", "judgement"])
def test_the_replies_keep_their_rows_and_patients(kind, tmp_path):
    create_key("ledger", tmp_path / "ledger.key")
    ledger = Ledger(tmp_path / "books", tmp_path / "ledger.key")
    allocate_files(Path().rglob(f"*.{kind}"), roster="roster.toml", rewards="policy.toml", period="2027", ledger=ledger)
    assert ledger.allocation().valuation.patients == {"a": 60, "b": 120}


def test_the_log_still_guards_by_patients():
    X, y = cases.parties((120, 120))["a"]
    np.savez("fewer.npz", X=X[30:], y=y[30:], patients=np.arange(30, 120) // 2)
    line = "summarise a.toml --period 2028 --model tests.cases:net --data fewer.npz --preview"
    assert "patients differ from those of an earlier summary" in CliRunner().invoke(app, line.split()).output
