"""A roster's agreed numbers of patients."""

import pytest
from flwr.app import ArrayRecord
from flwr.clientapp import ClientApp
from flwr.serverapp.strategy import FedAvg

from drdv_fl import DRDVStrategy, InProcessGrid, InputError, RewardPolicy, allocate, contribute, renew_roster
from drdv_fl.identity.roster import Roster
from tests import cases


def test_a_party_is_paid_for_its_agreed_patients_and_the_rest_is_held():
    valuation = cases.value(cases.parties((100, 100, 400), task="regression"))
    assert valuation.within({"a": 100, "c": 400, "absent": 5}) == valuation
    capped = valuation.within({"c": 200})
    share = valuation.shares["c"]
    assert capped.shares["c"] == pytest.approx(share / 2 / (1 - share / 2))
    assert capped.held["c"] == pytest.approx(share - capped.shares["c"])
    assert capped.status == {"a": "ok", "b": "ok", "c": "over-agreed"} and capped.shares["a"] == valuation.shares["a"]
    assert "have the roster renewed" in capped.reasons["c"]
    shared_out = allocate(capped, RewardPolicy("1000", "EUR", flagged={"over-agreed": "share"}))
    assert float(shared_out.amounts["a"]) == pytest.approx(1000 * valuation.shares["a"] / (1 - share / 2), abs=0.02)


def test_the_numbers_are_signed_and_carry_over(consortium):
    def renewed(old, new, **patients):
        renew_roster(consortium / old, consortium / new, key=consortium / "a.key", patients=patients)
        return Roster.load(consortium / new).agreed_patients

    assert renewed("roster.toml", "2.toml", B=70, c=50) == {"b": 70, "c": 50}
    assert renewed("2.toml", "3.toml", c=60) == {"b": 70, "c": 60}
    for wrong in ({"d": 5}, {"a": 0}, {"a": 1.5}):
        with pytest.raises(InputError, match=repr(*wrong)):
            renewed("3.toml", "4.toml", **wrong)
    (consortium / "4.toml").write_text((consortium / "3.toml").read_text().replace("patients = 60", "patients = 600"))
    with pytest.raises(InputError, match="changed after"):
        Roster.load(consortium / "4.toml")


def test_a_run_with_a_roster_counts_patients_against_it(consortium, nodes):
    roster = consortium / "roster.toml"
    renew_roster(roster.rename(consortium / "old.toml"), roster, key=consortium / "a.key", patients={"a": 60, "b": 80})

    def data(context):
        X, y = cases.parties()[context.node_config["drdv-name"]]
        return X.repeat(2, 0) + [[0], [0.5]] * len(y), y.repeat(2), [row // 2 for row in range(2 * len(y))]

    app = contribute(ClientApp(), model=cases.net, data=data, features=cases.FEATURES)
    strategy = DRDVStrategy(FedAvg(), rewards=RewardPolicy("1000", "EUR"), roster=roster, period="2027")
    valuation = strategy.start(InProcessGrid(app, nodes), ArrayRecord(), num_rounds=0).allocation.valuation
    assert valuation.status == {"a": "ok", "b": "over-agreed", "c": "ok"} and valuation.rows["a"] == 120
