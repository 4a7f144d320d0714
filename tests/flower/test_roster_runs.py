import pytest

from drdv_fl import ConsortiumError, create_key, create_roster
from drdv_fl.flower.messages import read_reply
from drdv_fl.identity.keys import PrivateKey
from drdv_fl.identity.roster import Roster
from tests import cases
from tests.flower.federation import Wire, run, strategy, wrapped


@pytest.fixture
def nodes(consortium):
    roster = str(consortium / "roster.toml")
    return {name: {"drdv-key": str(consortium / f"{name}.key"), "drdv-roster": roster} for name in "abc"}


def status(consortium, nodes):
    chosen = strategy(roster=consortium / "roster.toml", period="2027")
    return run(chosen, Wire(wrapped(rehearsal=False), nodes)).allocation.valuation.status


def test_members_are_paid_and_the_secret_never_travels(consortium, nodes, tmp_path):
    grid, roster = Wire(wrapped(rehearsal=False), nodes), Roster.load(consortium / "roster.toml")
    run(strategy(roster=consortium / "roster.toml", period="2027", out=tmp_path / "out"), grid)
    rows = cases.read_payouts(tmp_path / "out").values()
    assert {(row["status"], row["mode"], row["period"]) for row in rows} == {("ok", "roster", "2027")}
    assert dict(grid.sent[0].content["drdv"]) == {"period": "2027", "roster": roster.fingerprint}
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
