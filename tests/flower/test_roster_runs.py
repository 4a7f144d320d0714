import pytest
from flwr.serverapp.strategy import FedAvg

from drdv_fl import ConsortiumError, DRDVStrategy, InputError, Ledger, RewardPolicy, create_key, create_roster, verify
from drdv_fl.flower.messages import read_reply
from drdv_fl.identity.keys import PrivateKey
from drdv_fl.identity.roster import Roster
from tests import cases
from tests.flower.federation import POLICY, Wire, run, strategy, wrapped


def status(consortium, nodes):
    chosen = strategy(roster=consortium / "roster.toml", period="2027")
    return run(chosen, Wire(wrapped(rehearsal=False), nodes)).allocation.valuation.status


def test_members_are_paid_and_the_secret_never_travels(consortium, nodes, tmp_path):
    grid, roster = Wire(wrapped(rehearsal=False), nodes), Roster.load(consortium / "roster.toml")
    run(strategy(roster=consortium / "roster.toml", period="2027", out=tmp_path / "out"), grid)
    rows = cases.read_payouts(tmp_path / "out").values()
    assert {(row["status"], row["mode"], row["period"]) for row in rows} == {("ok", "roster", "2027")}
    assert dict(grid.sent[0].content["drdv"]) == {
        "period": "2027",
        "policy": POLICY.fingerprint,
        "roster": roster.fingerprint,
    }
    secret = roster.secret(PrivateKey.load(consortium / "a.key")).value
    assert not any(form in read_reply(reply) for reply in grid.received[:3] for form in (secret, secret.hex().encode()))


def test_pay_follows_the_key_and_not_the_node(consortium, nodes):
    nodes["a"], nodes["c"] = nodes["c"], nodes["a"]
    result = run(strategy(roster=consortium / "roster.toml", period="2027"), Wire(wrapped(), nodes))
    assert result.allocation.valuation.rows == {"a": 120, "b": 90, "c": 60}


def test_an_absent_member_is_listed(consortium, nodes):
    del nodes["b"]
    assert status(consortium, nodes) == {"a": "ok", "b": "no-reply", "c": "ok"}


def test_a_missing_key_or_roster_shows_at_once(consortium, nodes):
    for setting in ("drdv-key", "drdv-roster"):
        assert status(consortium, nodes | {"b": nodes["b"] | {setting: "absent"}})["b"] == "bad-key"


def test_a_party_sends_nothing_when_the_servers_roster_differs(consortium, nodes):
    create_roster(consortium / "other.toml", key=consortium / "a.key", members=consortium.glob("*.pub"))
    nodes["b"]["drdv-roster"] = str(consortium / "other.toml")
    assert status(consortium, nodes)["b"] == "bad-key"


def test_a_stranger_is_not_paid(consortium, nodes):
    create_key("b", consortium / "stranger.key")
    nodes["d"] = nodes["b"] | {"drdv-key": str(consortium / "stranger.key")}
    assert status(consortium, nodes) == dict.fromkeys("abc", "ok") | {"d": "unverified"}


def test_one_key_on_two_nodes_is_refused(consortium, nodes):
    assert status(consortium, nodes | {"d": nodes["b"]}) == {"a": "ok", "b": "duplicate", "c": "ok"}


def test_the_server_cannot_talk_a_node_with_a_key_into_a_rehearsal(nodes):
    grid = Wire(wrapped(rehearsal=True), nodes)
    with pytest.raises(ConsortiumError, match="wrong-mode"):
        run(strategy(), grid)
    assert all(reply.has_error() for reply in grid.received)


def test_an_equal_part_is_held_for_an_absent_member_and_none_for_a_stranger(consortium, nodes, tmp_path):
    nodes["d"] = nodes.pop("b") | {"drdv-key": "absent"}
    chosen = strategy(roster=consortium / "roster.toml", period="2027", out=tmp_path / "out")
    allocation = run(chosen, Wire(wrapped(), nodes)).allocation
    assert allocation.valuation.status["d"] == "bad-key" and allocation.valuation.absent == ("b",)
    assert str(allocation.reserve) == str(allocation.held["b"]) == "166666.66"
    assert verify(tmp_path / "out", audit=tmp_path / "out-ledger").checked


def test_a_site_with_its_own_copy_of_the_policy_signs_no_other(consortium, nodes):
    for name, budget in (("a", 500000), ("b", 400000)):
        (consortium / f"{name}.toml").write_text(f'budget = {budget}\ncurrency = "eur"')
        nodes[name]["drdv-policy"] = str(consortium / f"{name}.toml")
    assert status(consortium, nodes) == {"a": "ok", "b": "wrong-policy", "c": "ok"}


def test_a_site_without_a_copy_of_the_policy_signs_none_unless_it_opts_out(consortium, nodes):
    del nodes["b"]["drdv-any-policy"]
    assert status(consortium, nodes) == {"a": "ok", "b": "wrong-policy", "c": "ok"}


def test_a_policy_that_the_roster_cannot_meet_is_refused_at_once(consortium):
    with pytest.raises(InputError, match="each of 3 parties"):
        DRDVStrategy(
            FedAvg(), rewards=RewardPolicy(100, "EUR", floor=40), roster=consortium / "roster.toml", period="1"
        )


def test_a_run_into_a_second_ledger_is_refused_before_any_message(consortium, nodes, tmp_path):
    terms = {"roster": consortium / "roster.toml", "period": "Q1"}
    run(strategy(out=tmp_path / "first", **terms), Wire(wrapped(), nodes))
    with pytest.raises(InputError, match="has a ledger already"):
        run(strategy(out=tmp_path / "second", **terms), grid := Wire(wrapped(), nodes))
    assert not grid.sent and not (tmp_path / "second-ledger").exists()


def test_a_member_that_changes_its_name_is_not_paid_again(consortium, nodes, tmp_path):
    ledger, settings = Ledger(tmp_path / "ledger"), {"period": "2027", "ledger": tmp_path / "ledger"}
    first = run(strategy(roster=consortium / "roster.toml", **settings), Wire(wrapped(), nodes))
    ledger.approve(first.entry, signers=[consortium / "a.key"])
    for path in (consortium / "b.key", consortium / "b.key.pub"):
        path.write_text(path.read_text().replace('"b"', '"bern"'))
    (consortium / "roster.toml").unlink()
    create_roster(consortium / "roster.toml", key=consortium / "a.key", members=consortium.glob("*.pub"))
    rerun = run(strategy(roster=consortium / "roster.toml", **settings), Wire(wrapped(), nodes))
    ledger.approve(rerun.entry, signers=[consortium / "a.key"], reason="new name")
    paid = {name: balance.paid for name, balance in ledger.balances().items()}
    assert paid == {name.replace("b", "bern"): amount for name, amount in first.allocation.amounts.items()}


def test_only_a_sites_own_config_opts_it_in_to_trained_weights(consortium, nodes):
    nodes["a"]["drdv-trained-weights"], nodes["c"]["drdv-trained-weights"] = True, "true"
    chosen = strategy(roster=consortium / "roster.toml", period="2027", every=2)
    checkpoints = run(chosen, Wire(wrapped(trained_weights=True), nodes)).allocation.checkpoints
    assert list(checkpoints) == [2] and list(checkpoints[2].shares) == ["a", "c"]
