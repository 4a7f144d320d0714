import time
from dataclasses import replace

import numpy as np
import pytest
from flwr.app import ArrayRecord, Error, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import strategy as builtin
from flwr.serverapp.strategy import FedAvg

from drdv_fl import ConsortiumError, DRDVStrategy, InProcessGrid, InputError, allocate, value_parties
from drdv_fl.definitions.limits import TALLY_CELLS
from drdv_fl.flower.messages import QUERY, Request, read_reply
from drdv_fl.identity.keys import PrivateKey
from drdv_fl.replies.envelope import sign_reply
from tests import brute_force, cases
from tests.flower.federation import NODES, PARTIES, POLICY, Wire, loaders, name_of, plain_app, run, strategy, wrapped

PRIVATE = "patient 4711"


def expected_amounts(names, seed=0, absent=False):
    parties = {name: PARTIES[name] for name in names} | ({"b": None} if absent else {})
    return allocate(value_parties(cases.net, parties, features=cases.FEATURES, seed=seed), POLICY).amounts


def test_the_allocation_is_that_of_value_parties_from_one_round_trip(tmp_path):
    grid = Wire(wrapped())
    allocation = run(strategy(seed=7, out=tmp_path), grid).allocation
    assert allocation.amounts == expected_amounts(PARTIES, seed=7) != expected_amounts(PARTIES, seed=8)
    assert grid.types()[:4] == [QUERY] * 4 and QUERY not in grid.types()[4:]
    assert {name: row["amount"] for name, row in cases.read_payouts(tmp_path).items()} == {
        name: str(amount) for name, amount in allocation.amounts.items()
    }
    assert max(path.stat().st_size for path in tmp_path.rglob("*")) < 4 * TALLY_CELLS  # smaller than any summary
    assert not any(b"private_key" in path.read_bytes() for path in tmp_path.rglob("*.*"))


def test_a_reply_holds_no_row_and_no_feature_of_a_row():
    grid = Wire(wrapped())
    run(strategy(), grid)
    replies = [read_reply(reply) for reply in grid.received[:4]]
    assert len({len(reply) for reply in replies}) == 1  # whatever the number of rows
    for reply, (X, _) in zip(replies, PARTIES.values(), strict=True):
        sent = np.frombuffer(reply[reply.index(b"\n", 64) + 1 :])
        private = np.append(X, brute_force.raw_features(cases.net, X.astype("float32"))[:, :-1]).astype("float32")
        assert not np.isin(private, sent.astype("float32")).any()


def failing(action):
    def load(context):
        return action() if name_of(context) == "b" else loaders(context)

    return load


def leak():
    raise KeyError(PRIVATE)


@pytest.mark.parametrize(
    ("action", "status"),
    [
        (leak, "failed"),
        (lambda: (np.ones((0, 5)), np.ones(0)), "no-rows"),
        (lambda: (np.full((40, 5), np.nan), np.ones(40)), "not-finite"),
        (lambda: (np.ones((40, 5)), np.ones(39)), "wrong-shape"),
        (lambda: time.sleep(2.1), "no-reply"),
    ],
)
def test_a_failing_party_is_listed_and_the_others_are_valued(tmp_path, action, status):
    result = run(strategy(out=tmp_path), InProcessGrid(wrapped(data=failing(action)), NODES), timeout=2)
    assert result.allocation.valuation.status == dict.fromkeys("acd", "ok") | {"b": status}
    assert result.allocation.amounts == expected_amounts("acd", absent=status != "no-rows") | {"b": 0}
    assert result.allocation.reserve == (0 if status == "no-rows" else 125000)
    assert len(result.arrays) == 4 and cases.read_payouts(tmp_path)["b"]["reason"]


def resigned(change):
    def alter(reply):
        summary = cases.summary(PARTIES["b"], period="rehearsal")
        key, occasion = (
            PrivateKey.for_rehearsal("b", cases.SECRET),
            Request("rehearsal", POLICY.fingerprint, seed=0).occasion,
        )
        reply.content["drdv"]["envelope"].data = sign_reply(
            replace(summary, packed=change(summary.packed)), key, occasion
        )
        return reply

    return alter


def instead(content, node=None):
    def alter(reply):
        metadata = reply.metadata
        vars(metadata)["_src_node_id"] = node or metadata.src_node_id
        return Message(**{"error" if isinstance(content, Error) else "content": content}, metadata=metadata)

    return alter


@pytest.mark.parametrize(
    ("alter", "status"),
    [
        (resigned(lambda packed: packed * np.nan), "not-finite"),
        (resigned(lambda packed: packed[:-7]), "wrong-shape"),
        (instead(RecordDict()), "malformed"),
        (instead(Error(2, PRIVATE)), "failed"),
        (instead(Error(8, "crashed"), node=1), "failed"),
        (instead(Error(5, "gone"), node=1), "no-reply"),
    ],
)
def test_a_bad_reply_is_listed_and_the_others_are_valued(alter, status):
    result = run(strategy(), Wire(wrapped(), alter=lambda name, reply: alter(reply) if name == "b" else reply))
    assert result.allocation.valuation.status["b"] == status
    assert result.allocation.amounts == expected_amounts("acd", absent=True)


def test_exception_text_stays_in_the_partys_own_log(caplog):
    grid = Wire(wrapped(plain_app(failing(leak)), data=failing(leak)))
    run(strategy(), grid)
    assert [reply.error.reason for reply in grid.received if reply.has_error()] == ["failed"] * 2
    assert not any(PRIVATE.encode() in read_reply(reply) for reply in grid.received[:4])
    assert {record.name for record in caplog.records if PRIVATE in caplog.handler.format(record)} == {"drdv_fl"}


def test_a_party_that_was_asked_to_train_and_never_did_has_its_pay_held():
    allocation = run(strategy(), InProcessGrid(wrapped(plain_app(failing(leak))), NODES)).allocation
    assert allocation.valuation.status == dict.fromkeys("acd", "ok") | {"b": "never-trained"}
    expected = expected_amounts(PARTIES)
    assert allocation.amounts == expected | {"b": 0} and allocation.held["b"] == expected["b"]


@pytest.mark.parametrize(("lazy", "rounds", "flagged"), [("b", (1, 2), "b"), ("b", (2,), ""), ("abcd", (1, 2), "")])
def test_sending_the_weights_back_in_every_round_while_others_train_is_not_training(lazy, rounds, flagged):
    def echo(message, context, call_next):
        sent, reply = message.content["arrays"].to_torch_state_dict(), call_next(message, context)
        if name_of(context) in lazy and message.content["config"]["server-round"] in rounds:
            reply.content["arrays"] = ArrayRecord(sent)
        return reply

    status = run(strategy(), InProcessGrid(wrapped(plain_app(mods=[echo])), NODES)).allocation.valuation.status
    assert status == dict.fromkeys("abcd", "ok") | dict.fromkeys(flagged, "never-trained")


@pytest.mark.parametrize(
    ("app", "nodes", "message"),
    [
        (wrapped(data=failing(leak)), {"a": {}, "b": {}}, "got 1 of 2.*'b': failed"),
        (wrapped(), {"a": {}}, "got 1 of 1"),
        (wrapped(rehearsal=False), NODES, "wrong-mode"),
        (plain_app(), NODES, "got 0 of 4"),
    ],
)
def test_fewer_than_two_usable_parties_is_an_error_before_training(app, nodes, message):
    grid = Wire(app, nodes)
    with pytest.raises(ConsortiumError, match=f"(?s){message}"):
        run(strategy(), grid)
    assert set(grid.types()) == {QUERY}


class Latecomer(Wire):
    def get_nodes(self):
        return [node for node in super().get_nodes() if node.name != "d" or "train" in self.types()]


def test_a_party_that_connects_during_training_is_valued_too():
    assert run(strategy(), Latecomer(wrapped())).allocation.amounts == expected_amounts(PARTIES)


def test_a_failure_after_training_still_returns_the_model_and_the_allocation(tmp_path):
    def alter(name, reply):
        (tmp_path / "report.html").write_text("someone else's")
        return leak() if name == "d" else reply

    result = run(strategy(out=tmp_path), Latecomer(wrapped(), alter=alter))
    assert len(result.arrays) == 4 and result.allocation.valuation.status["d"] == "late"
    expected = {name: float(amount) * 0.75 for name, amount in expected_amounts("abc").items()} | {"d": 0}
    assert {name: float(x) for name, x in result.allocation.amounts.items()} == pytest.approx(expected, abs=0.02)


def test_an_occupied_folder_is_refused_before_any_message(tmp_path):
    (tmp_path / "payouts.csv").touch()
    grid = Wire(wrapped())
    with pytest.raises(InputError, match="already holds"):
        run(strategy(out=tmp_path), grid)
    assert not grid.sent


def test_the_mode_must_be_chosen():
    with pytest.raises(InputError, match="rehearsal=True"):
        DRDVStrategy(FedAvg(), rewards=POLICY)


def test_inside_another_wrapper_it_refuses_to_pay_nobody():
    outer = builtin.DifferentialPrivacyServerSideFixedClipping(strategy(), 0.1, 1.0, 4)
    with pytest.raises(InputError, match="outermost"):
        run(outer, InProcessGrid(wrapped(), NODES))


def test_weights_that_training_loads_into_the_instance_are_not_used():
    model = cases.net()
    app = wrapped(model=model)
    before = run(strategy(), InProcessGrid(app, NODES)).allocation.amounts
    model.load_state_dict({name: 2 * weight for name, weight in model.state_dict().items()})
    assert run(strategy(), InProcessGrid(app, NODES)).allocation.amounts == before


def test_the_loader_runs_inside_a_lifespan_registered_after_wrapping():
    opened = {}
    app = wrapped(ClientApp(), data=lambda context: opened["loaders"])

    @app.lifespan()
    def lifespan(context):
        opened["loaders"] = loaders(context)
        yield
        opened.clear()

    assert run(strategy(), InProcessGrid(app, NODES)).allocation.dues == expected_amounts(PARTIES)


@pytest.mark.parametrize("code", [3, 4])
def test_a_query_lives_as_long_as_the_timeout_and_a_node_whose_reply_expired_is_asked_again(code):
    expired = []

    def expire_once(name, reply):
        if name != "a" or expired:
            return reply
        expired.append(next(sent for sent in wire.sent if sent.metadata.dst_node_id == reply.metadata.src_node_id))
        return Message(Error(code, "expired"), reply_to=expired[0])

    wire = Wire(wrapped(), alter=expire_once)
    assert run(strategy(), wire, timeout=86_400).allocation.valuation.status["a"] == "ok"
    assert expired[0].metadata.ttl == 86_400
