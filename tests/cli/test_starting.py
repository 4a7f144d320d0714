"""Setting a site up, and asking whether it would be valued."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils.data import Dataset

from tests import cases

JOIN = "--policy office/policy.toml --out"
READY = "ready b/site.toml --model tests.cases:net --data tests.cli.test_starting:"


@pytest.fixture
def joined(run):
    run("host --budget 9000 --currency EUR --cap 80%")
    run(f"join a {JOIN} a")
    run(f"join b {JOIN} b --member a/site.key.pub --ledger office/ledger.key.pub")


class Endless(Dataset):
    noise = 0

    def __len__(self):
        return 10**7

    def __getitem__(self, row):
        x = torch.sin(row * torch.arange(1, 6.0))
        return x + self.noise * torch.rand(5), int(x[0] > 0)


class Augmented(Endless):
    noise = 1


def enough():
    return cases.rows(60)


def few():
    return cases.rows(19, task="regression")


def wide():
    return np.ones((60, 9)), np.arange(60) % 2


def seeding_itself():
    torch.manual_seed(0)
    return cases.net()


def failing():
    raise KeyError("column")


def test_a_site_that_is_ready_is_told_so_and_nothing_is_logged(run, joined):
    assert "pass every guard" in run(f"{READY}enough") and "its first" in run(f"{READY}Endless")
    assert not any(Path("b/site.key.sent").iterdir())


@pytest.mark.parametrize(
    ("data", "advice"),
    [
        ("few", "too-few-rows: Only 19 patients"),
        ("wide", "bad-model: The model fails on rows of shape (9,)"),
        ("Augmented", "random-rows: Reading the data twice"),
        ("enough --model tests.cli.test_starting:seeding_itself", "factory that sets its own seed"),
        ("failing", "failed: Its loader raised KeyError"),
    ],
)
def test_a_site_that_is_not_ready_is_told_what_to_change(run, joined, data, advice):
    assert advice in run(READY + data, code=1)


def test_a_site_without_its_roster_is_told_where_it_goes(run, joined):
    assert "roster.toml" in run(f"{READY.replace(' b/', ' a/')}enough", code=1)
    shutil.copy("b/roster.toml", "a")
    assert "would be valued" in run(f"{READY.replace(' b/', ' a/')}enough")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--member a/site.key.pub", "--ledger"),
        ("--member a/site.key --ledger office/ledger.key.pub", "as a drdv-fl public key"),
        ("--payee CH0000762011623852957", "IBAN"),
        ("--member a/site.key.pub --ledger office/ledger.key.pub --pin broken:Net", "ZeroDivisionError"),
        ("--member a/site.key.pub --ledger office/ledger.key.pub --pin tests.cli.test_starting:failing", "KeyError"),
    ],
)
def test_joining_with_bad_input_leaves_nothing_behind(run, joined, options, message):
    Path("broken.py").write_text("1 / 0")
    assert message in run(f"join c {JOIN} c {options}", code=1) and not list(Path().glob("c/*"))


def test_nothing_is_replaced(run, joined):
    before = {path: path.read_bytes() for path in Path().glob("*/*")}
    assert "already exists" in run(f"join a {JOIN} a", code=1) and "exists" in run(
        "host --budget 1 --currency EUR", code=1
    )
    assert before == {path: path.read_bytes() for path in Path().glob("*/*")}
