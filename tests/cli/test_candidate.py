from pathlib import Path

import numpy as np
import pytest

from drdv_fl import RewardPolicy, create_key, create_roster, try_candidate
from tests import cases

SIZES = {"a": 300, "b": 300, "c": 600}
FILES = [f"{name}.summary" for name in SIZES]
TERMS = "--roster trial.toml --policy policy.toml --period 2027"


@pytest.fixture
def summaries(run):
    create_roster("trial.toml", key="a.key", members=[create_key(name, f"{name}.key") for name in SIZES])
    Path("policy.toml").write_text(RewardPolicy(1200, "EUR").to_toml())
    for name, (X, y) in cases.parties(tuple(SIZES.values())).items():
        np.savez(f"{name}.npz", X=X, y=y)
        Path(f"{name}.toml").write_text(f'key = "{name}.key"\nroster = "trial.toml"\npolicy = "policy.toml"')
        options = f"--model tests.cases:net --data {name}.npz --features 32 --out {name}.summary"
        run(f"summarise {name}.toml --period 2027 {options}")


def test_a_candidate_with_half_the_patients_takes_about_half_and_nothing_is_recorded(run, summaries):
    before = set(Path().rglob("*"))
    found = try_candidate("c", FILES, roster="trial.toml", rewards="policy.toml", period="2027")
    assert [float(found.without.amounts[name]) for name in "ab"] == pytest.approx([600, 600], rel=0.2)
    assert [float(found.joined.amounts[name]) for name in "abc"] == pytest.approx([300, 300, 600], rel=0.2)
    assert found.gain > 0 and found.joined.what_if and "c" not in found.without.amounts
    printed = run(f"candidate c {TERMS}", *FILES)
    assert f"+{found.joined.amounts['c']:,}" in printed and "lower the DRGE" in printed
    assert set(Path().rglob("*")) == before


def test_a_candidate_that_is_unknown_or_sent_nothing_is_named(run, summaries):
    assert "'d' is not on the roster" in run(f"candidate d {TERMS}", *FILES, code=1)
    assert "a summary of 'c'" in run(f"candidate c {TERMS}", *FILES[:2], code=1)
