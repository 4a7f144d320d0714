import json
import stat

import numpy as np
import pytest
from flwr.app import RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp.strategy import FedAvg
from sklearn.ensemble import RandomForestClassifier

from drdv_fl import ConsortiumError, DataOOBStrategy, InputError, Union, contribute, value_bagged, verify
from drdv_fl.flower.messages import Request, read_reply, reply_with
from tests import cases
from tests.flower import federation
from tests.flower.federation import PARTIES, POLICY, Wire

FOREST = RandomForestClassifier(12)
X = cases.rows(20, seed=7)[0]


def bagged(app=None, data=PARTIES, **settings):
    return contribute(app or ClientApp(), model=FOREST, data=lambda x: data[federation.name_of(x)], **settings)


def real(consortium, **settings):
    return DataOOBStrategy(rewards=POLICY, roster=consortium / "roster.toml", period="2027", **settings)


def test_a_rehearsal_equals_the_valuation_without_flower_and_verifies(tmp_path):
    got = {}
    app = bagged(rehearsal=True, on_model=lambda union, context: got.update({federation.name_of(context): union}))
    result = DataOOBStrategy(rewards=POLICY, rehearsal=True, seed=3, out=tmp_path / "out").start(Wire(app))
    expected, union = value_bagged(FOREST, PARTIES, seed=3)
    assert result.allocation.valuation.shares == pytest.approx(expected.shares) and set(got) == set(PARTIES)
    assert all((model.predict_proba(X) == union.predict_proba(X)).all() for model in (result.model, *got.values()))
    assert "give its shares" in verify(tmp_path / "out", audit=tmp_path / "out-ledger").checked[-1]
    assert "Data-OOB value" in (tmp_path / "out" / "report.html").read_text()
    assert cases.read_payouts(tmp_path / "out")["a"]["method"] == "data-oob"


def test_an_inner_strategy_trains_as_it_would_alone():
    alone = federation.run(FedAvg(), Wire(federation.plain_app()))
    wrapped = DataOOBStrategy(FedAvg(), rewards=POLICY, rehearsal=True)
    result = federation.run(wrapped, Wire(bagged(federation.plain_app(), rehearsal=True)))
    np.testing.assert_equal(result.arrays.to_numpy_ndarrays(), alone.arrays.to_numpy_ndarrays())


def test_members_get_the_union_and_the_server_cannot_read_it(consortium, nodes, tmp_path):
    grid = Wire(bagged(), nodes)
    result = real(consortium, out=tmp_path / "out").start(grid)
    assert result.model is None and verify(tmp_path / "out", audit=tmp_path / "out-ledger")
    (path,) = (consortium / "b.key.sent").glob("union-2027-*.safetensors")
    union, wire = Union.load(path), b"".join(map(read_reply, grid.received))
    assert union.parties == list("abc") and stat.S_IMODE(path.stat().st_mode) == 0o600
    assert not any(x.learners.thresholds[:2].tobytes() in wire for x in union._ensembles) and b"thresholds" not in wire
    log = [json.loads(line)["sent"] for line in (path.parent / "log.jsonl").read_text().splitlines()]
    assert [name.split(".")[1] for name in log] == ["learners", "judgement"]
    assert all((path.parent / name).read_bytes() in wire for name in log)


def test_asking_again_reveals_nothing_new_and_a_small_change_is_declined(consortium, nodes):
    first, second = Wire(bagged(), nodes), Wire(bagged(), nodes)
    for grid in (first, second):
        real(consortium).start(grid)
    assert list(map(read_reply, first.received)) == list(map(read_reply, second.received))
    fewer = PARTIES | {"b": tuple(part[1:] for part in PARTIES["b"])}
    allocation = real(consortium).start(Wire(bagged(data=fewer), nodes)).allocation
    assert allocation.valuation.status["b"] == "rows-changed" and allocation.held["b"] > 0


class Forgetful(Wire):
    """Its nodes restart between messages, and node "d" misses the requests whose numbers are in `missed`."""

    def __init__(self, missed=()):
        super().__init__(bagged(rehearsal=True), alter=self._drop)
        self._missed, self._asked = missed, 0

    def _drop(self, name, reply):
        for context in self._contexts.values():
            context.state = RecordDict()
        self._asked += name == "d"
        return None if name == "d" and self._asked in self._missed else reply


@pytest.mark.parametrize("missed", [(), (1,), (2,)])
def test_a_node_that_restarts_or_misses_one_request_is_valued_all_the_same(missed):
    result = DataOOBStrategy(rewards=POLICY, rehearsal=True).start(Forgetful(missed))
    assert result.allocation.valuation.shares == pytest.approx(value_bagged(FOREST, PARTIES).valuation.shares)


def test_a_node_that_never_judges_is_absent_and_not_in_the_union(tmp_path):
    result = DataOOBStrategy(rewards=POLICY, rehearsal=True, out=tmp_path / "out").start(Forgetful(range(2, 9)))
    assert result.allocation.valuation.absent == ("d",) and result.model.parties == list("abc")
    assert verify(tmp_path / "out", audit=tmp_path / "out-ledger")


def test_a_site_runs_no_learners_that_a_member_did_not_sign(consortium, nodes):
    grid = Wire(bagged(), nodes)
    real(consortium).start(grid)
    asked = next(message for message in grid.sent if Request.read(message).step == "judgement")
    learners = asked.content["drdv-learners"]
    learners["0"] = reply_with(learners["0"].data[:-1] + b"!", asked).content["drdv"]["envelope"]
    assert b'"content":"unverified"' in read_reply(grid.send_and_receive([asked])[0])


def test_the_two_methods_are_not_mixed_up():
    with pytest.raises(ConsortiumError, match="bad-model"):
        DataOOBStrategy(rewards=POLICY, rehearsal=True).start(Wire(federation.wrapped()))
    with pytest.raises(ConsortiumError, match="bad-model"):
        federation.run(federation.strategy(), Wire(bagged(rehearsal=True)))
    with pytest.raises(InputError, match="every="):
        DataOOBStrategy(rewards=POLICY, rehearsal=True, every=2)
