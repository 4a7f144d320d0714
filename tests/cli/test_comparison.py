"""What `simulate` says about joining, for each kind of outcome."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests import cases

SIMULATE = "simulate t.csv --party site --target y --budget 900 --currency EUR --out out --rounds 4"
SIZES = {"large": 500, "small": 120, "tiny": 22}


def write_table(outcome):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(sum(SIZES.values()), 3))
    risk = 1.5 * X[:, 0] + generator.normal(size=len(X))
    table = pd.DataFrame(X, columns=list("abc")).assign(site=np.repeat(list(SIZES), list(SIZES.values())))
    table["y"] = {
        "two": risk > 0,
        "three": np.array(list("pqr"))[np.digitize(risk, [-1, 1])],
        "number": 100 * risk,
    }.get(outcome)
    if outcome == "survival":
        lived, watched = generator.exponential(100 * np.exp(-risk)), generator.exponential(200, len(X))
        table = table.assign(y=(lived <= watched) * 1, days=np.minimum(lived, watched).round())
    table.to_csv("t.csv", index=False)


@pytest.mark.parametrize("method", ["deviation", "data-oob"])
@pytest.mark.parametrize(
    ("outcome", "metric", "low", "high"),
    [
        ("two", "AUC", 0.8, 0.97),
        ("three", "balanced accuracy", 0.5, 0.8),
        ("number", "RMSE", 85, 135),
        ("survival", "concordance", 0.68, 0.85),
    ],
)
def test_the_models_are_measured_on_held_out_patients_and_all_are_paid_for(run, method, outcome, metric, low, high):
    write_table(outcome)
    printed = run(f"{SIMULATE} --method {method} {'--time days' * (outcome == 'survival')}")
    found = pd.read_csv("out/comparison.csv", index_col="party")
    assert "Does joining pay?" in printed and "1 of 3 hospitals have too few" in printed
    assert found.held_out.to_dict() == {"large": 125, "small": 30} and set(found.metric) == {metric}
    large = found.loc["large"]
    for model in ("alone", "federated", "pooled"):
        assert low < large[model] < high and large[f"{model}_low"] < large[model] < large[f"{model}_high"]
    assert large.gain == pytest.approx(large.federated - large.alone)
    assert {name: int(row["patients"]) for name, row in cases.read_payouts("out").items()} == pytest.approx(
        SIZES, abs=4
    )


def test_survival_can_be_stressed(run):
    write_table("survival")
    run("stress t.csv --party site --target y --time days --behaviours shuffle --cheater small --draws 1 --out out")
    assert "shuffle" in Path("out/stress.csv").read_text()


def test_a_second_run_keeps_the_first_whole_but_an_approval_is_never_moved(run):
    write_table("two")
    run(SIMULATE)
    first = {path.relative_to("out"): path.read_bytes() for path in Path("out").rglob("*.*")}
    run(f"{SIMULATE} --seed 1")
    assert {path: Path("out/earlier/1", path).read_bytes() for path in first} == first
    run("verify out")
    run("approve out-ledger --entry 2 --by us --out paid")
    assert "payments.csv" in run(f"{SIMULATE} --out paid", code=1) and not Path("paid/earlier").exists()
