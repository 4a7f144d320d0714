import subprocess
import sys

import pytest

from tests import cases


@pytest.mark.parametrize(
    ("example", "hospitals", "largest"), [("heart_hospitals", 4, "cleveland"), ("stroke_trial", 13, "134")]
)
def test_shuffled_labels_more_than_halve_the_largest_hospitals_payout(real_data, tmp_path, example, hospitals, largest):
    subprocess.run(
        [sys.executable, cases.ROOT / "examples" / f"{example}.py", real_data, "--out", tmp_path], check=True
    )
    honest, shuffled = cases.read_payouts(tmp_path / "honest"), cases.read_payouts(tmp_path / "shuffled")
    assert len(honest) == hospitals and max(honest, key=lambda name: int(honest[name]["rows"])) == largest
    assert float(shuffled[largest]["amount"]) < float(honest[largest]["amount"]) / 2
