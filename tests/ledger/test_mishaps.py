import json
import subprocess
import sys

import pytest

from drdv_fl import Ledger, verify
from tests import cases

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs fork")


def run(*arguments):
    command = [sys.executable, "-m", "tests.ledger.mishaps", *map(str, arguments)]
    return json.loads(subprocess.run(command, cwd=cases.ROOT, check=True, stdout=subprocess.PIPE, timeout=600).stdout)


@pytest.mark.slow
@pytest.mark.parametrize("mishap", ["kill_at", "fill_at"])
@pytest.mark.parametrize(("write", "before", "after"), [("first", 0, 1), ("record", 3, 4), ("approve", 3, 4)])
def test_an_interrupted_write_leaves_the_entry_whole_or_absent(tmp_path, mishap, write, before, after):
    states = run(tmp_path, write, mishap)
    assert len(states) > 10 and states[0]["entries"] == before and states[-1]["entries"] == after
    assert {state["entries"] for state in states} == {before, after}
    if write != "record":
        assert {(state["then"], state["payments"]) for state in states} == {(after, 6 * (write == "approve"))}


@pytest.mark.slow
def test_outputs_cut_short_by_a_full_disk_hold_no_list_to_pay_from(tmp_path):
    states = run(tmp_path, "publish", "fill_at")
    assert [path.parent.parent.name for path in tmp_path.glob("*/out/pay*.csv")] == [str(len(states))] * 2


def test_writers_at_once_lose_and_double_nothing(tmp_path):
    assert run(tmp_path, "race") == [0] * 4 and verify(tmp_path / "ledger").checked
    book = Ledger(tmp_path / "ledger").book()
    assert len(book.entries) == 21 and len(book.state.periods) == 20 and len(book.payments) == 3
