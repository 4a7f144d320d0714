import pytest
import torch
from flwr.app import MetricRecord
from flwr.serverapp.strategy import FedAvg

from drdv_fl import DRDVStrategy, InputError, Ledger, RewardPolicy, value_parties, verify
from drdv_fl.flower.messages import QUERY
from tests import cases
from tests.flower.federation import NODES, PARTIES, Wire, run, strategy, wrapped

OPTED_IN = NODES | {name: {"drdv-trained-weights": True} for name in "abc"}


def test_sites_that_opt_in_are_valued_at_the_trained_weights(tmp_path):
    plain, grid = run(strategy(), Wire(wrapped())), Wire(wrapped(), OPTED_IN)
    result = run(strategy(every=1, out=tmp_path / "out"), grid, evaluate_fn=lambda r, _: MetricRecord({"round": r}))
    torch.testing.assert_close(result.arrays.to_torch_state_dict(), plain.arrays.to_torch_state_dict(), rtol=0, atol=0)
    assert list(result.evaluate_metrics_serverapp) == [0, 1, 2] and grid.types().count(QUERY) == 4 + 4 + 3

    (net := cases.net()).load_state_dict(result.arrays.to_torch_state_dict())
    expected = value_parties(net, {name: PARTIES[name] for name in "abc"}, features=cases.FEATURES)
    allocation = result.allocation
    assert list(allocation.checkpoints) == [1, 2] and allocation.checkpoints[2].shares == pytest.approx(expected.shares)
    assert allocation.shares["d"] == pytest.approx(plain.allocation.shares["d"])
    assert allocation.amounts["a"] != plain.allocation.amounts["a"]
    assert "give its shares" in verify(tmp_path / "out", audit=tmp_path / "out-ledger").checked[-1]


def test_by_default_no_site_answers_the_servers_weights():
    grid = Wire(wrapped())
    assert run(strategy(every=1), grid).allocation.checkpoints == {} and grid.types().count(QUERY) == 8


class Passing(FedAvg):
    def start(self, grid, initial_arrays, **settings):
        return super().start(grid, initial_arrays, **settings)


class Closed(FedAvg):
    def start(self, grid, initial_arrays, num_rounds):
        return super().start(grid, initial_arrays, num_rounds)


def test_checkpoints_need_a_start_that_takes_evaluate_fn():
    grid = Wire(wrapped(trained_weights=True))
    assert list(run(strategy(Passing(), every=2), grid).allocation.checkpoints) == [2]
    with pytest.raises(InputError, match="evaluate_fn"):
        run(strategy(Closed(), every=2), grid)


def test_a_policy_file_that_cannot_be_met_is_refused_before_training(tmp_path):
    (tmp_path / "policy.toml").write_text(RewardPolicy(100, "EUR", floor=30).to_toml())
    grid = Wire(wrapped())
    with pytest.raises(InputError, match="each of 4 parties"):
        run(DRDVStrategy(FedAvg(), rewards=tmp_path / "policy.toml", rehearsal=True), grid)
    assert set(grid.types()) == {QUERY}


def test_a_damaged_ledger_stops_the_run_before_any_message(tmp_path):
    run(strategy(ledger=tmp_path), Wire(wrapped()))
    (tmp_path / "entries" / "000001.json").write_text("{}")
    with pytest.raises(InputError, match="entry 1"):
        run(strategy(ledger=tmp_path), grid := Wire(wrapped()))
    assert not grid.sent


def test_a_ledger_that_fails_after_training_costs_neither_the_model_nor_the_record(tmp_path, monkeypatch):
    def full(*args, **kwargs):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Ledger, "record", full)
        result = run(strategy(ledger=tmp_path), Wire(wrapped()))
    assert result.entry is None and len(result.arrays) == 4
    Ledger(tmp_path).record(result.allocation, sources=result.sources)
    assert "give its shares" in verify(tmp_path, audit=tmp_path).checked[-1]
