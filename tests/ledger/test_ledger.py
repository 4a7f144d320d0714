import pytest

from drdv_fl import InputError, Ledger, RewardPolicy, create_key, publish, verify
from tests.figures import draft, three_entries

BY = "the treasurer"


@pytest.fixture
def ledger(tmp_path):
    return Ledger(tmp_path / "ledger")


def approve(ledger, entry, **settings):
    number = ledger.approve(entry, by=BY, **settings)
    return {payment.party: payment.amount for payment in ledger.payments() if payment.entry == number}


def test_a_draft_pays_nothing_until_it_is_approved_and_then_once(ledger):
    entry = draft(ledger, "2027")
    assert ledger.payments() == [] and ledger.balances() == {}
    assert approve(ledger, entry) == {"a": 500, "b": 300, "c": 200}
    for again in (entry, entry + 1):
        with pytest.raises(InputError, match="already approved"):
            approve(ledger, again)


def test_a_rerun_needs_a_reason_and_pays_only_the_difference(ledger):
    approve(ledger, draft(ledger, "Q1 2027"))
    same = draft(ledger, " q1  2027")
    with pytest.raises(InputError, match="paid by entry 1"):
        approve(ledger, same, reason=" ")
    assert approve(ledger, same, reason="the server restarted") == {}
    assert approve(ledger, draft(ledger, "Q1 2027", {"a": 4, "b": 4, "c": 2}), reason="new data") == {}
    assert ledger.balances()["a"].overpaid == ledger.balances()["b"].owed == 100


def test_balances_carry_over_periods_as_parties_join_and_leave(ledger):
    approve(ledger, draft(ledger, "2026"))
    assert approve(ledger, ledger.correct("2026", reason="copied rows", amounts={"a": "50", "b": 350})) == {}
    assert approve(ledger, draft(ledger, "2027", {"a": 4, "b": 3, "d": 3})) == {"b": 350, "d": 300}
    assert approve(ledger, draft(ledger, "2028", {"a": 5, "d": 5})) == {"a": 450, "d": 500}
    earned = {name: (balance.earned, balance.overpaid) for name, balance in ledger.balances().items()}
    assert earned == {"a": (950, 0), "b": (650, 0), "c": (200, 0), "d": (800, 0)}


def test_a_replaced_draft_cannot_be_approved(ledger):
    first, _ = draft(ledger, "2027"), draft(ledger, "2027")
    with pytest.raises(InputError, match="Entry 2 has replaced entry 1"):
        approve(ledger, first)


def test_held_money_is_paid_only_once_it_is_released(ledger):
    assert approve(ledger, draft(ledger, "2027", overlap=["b", "c"])) == {"a": 500, "b": 150, "c": 100}
    entry = ledger.correct("2027", reason="the rows are b's", release=["b"], amounts={"c": 100})
    assert approve(ledger, entry) == {"b": 150}
    assert ledger.allocation().reserve == 100 and not any(ledger.allocation().held.values())


def test_held_money_is_shared_among_the_others_and_what_is_held_for_them_stays_held(ledger):
    entry = draft(ledger, "2027", {"a": 3, "b": 1, "c": 2, "d": 4}, overlap=["c"], doubtful=["d"])
    assert approve(ledger, entry) == {"a": 300, "b": 100, "c": 100}
    assert approve(ledger, ledger.correct("2027", reason="d's labels", share="d")) == {"a": 240, "b": 80, "c": 80}
    assert ledger.allocation().held == {"a": 0, "b": 0, "c": 100, "d": 0}
    assert approve(ledger, ledger.correct("2027", reason="the rows are c's", release="c")) == {"c": 100}
    assert ledger.allocation().reserve == 0 and verify(ledger.folder).checked


@pytest.mark.parametrize(
    ("period", "settings", "message"),
    [
        ("2029", {"amounts": {"a": 1}}, "no period '2029'"),
        ("2027", {"amounts": {"z": 1}}, "no party 'z'"),
        ("2027", {"amounts": {"a": "500.01"}}, "0.01 more than the budget"),
        ("2027", {"amounts": {"a": "-1"}}, "amount of 'a'"),
        ("2027", {"release": ["a"]}, "Nothing is held for 'a'"),
        ("2027", {"share": ["a"]}, "Nothing is held for 'a'"),
        ("2027", {}, "a reason and a change"),
        ("2027", {"amounts": {"a": 1}, "reason": " "}, "a reason and a change"),
        ("2027", {"amounts": {"a": 1}, "reason": "\x1b[2J"}, "printable"),
    ],
)
def test_a_bad_correction_is_refused_and_not_recorded(ledger, period, settings, message):
    draft(ledger, "2027")
    with pytest.raises(InputError, match=message):
        ledger.correct(period, **{"reason": "a slip"} | settings)
    assert len(ledger.book().entries) == 1


def test_the_hook_gets_each_payment_until_it_accepts_it(ledger):
    approve(ledger, draft(ledger, "2027"))
    offered = []

    def flaky(payment):
        offered.append(payment.idempotency_key)
        if len(offered) == 2:
            raise ConnectionError

    with pytest.raises(ConnectionError):
        ledger.pay(flaky, rehearsal=True)
    assert [payment.party for payment in ledger.pay(flaky, rehearsal=True)] == ["b", "c"] and ledger.pay(
        flaky, rehearsal=True
    ) == []
    assert len(offered) == 4 and offered[1] == offered[2] and len(set(offered)) == 3


def test_a_rehearsal_never_reaches_the_hook_by_default(ledger):
    approve(ledger, draft(ledger, "2027"))
    with pytest.raises(InputError, match="not for payment"):
        ledger.pay(pytest.fail)
    assert len(ledger.pay(lambda _: None, rehearsal=True)) == 3


def test_balances_mix_neither_currencies_nor_rehearsals(ledger, consortium):
    yen = {"policy": RewardPolicy(1000, "JPY")}
    other = draft(ledger, "2026", **yen)
    approve(ledger, draft(ledger, "2027"))
    with pytest.raises(InputError, match="rehearsals in EUR"):
        approve(ledger, other)
    for settings in (yen, {"roster": consortium / "roster.toml"}):
        with pytest.raises(InputError, match="rehearsals in EUR"):
            draft(ledger, "2028", **settings)


def test_a_what_if_is_marked_and_cannot_be_recorded(tmp_path):
    ledger = three_entries(tmp_path)
    other = ledger.what_if(RewardPolicy(1000, "EUR", cap=400), 1)
    assert other.what_if and other.period == "2026" and other.amounts == {"a": 400, "b": 360, "c": 240}
    with pytest.raises(InputError, match="what-if"):
        ledger.record(other)


def test_only_its_own_key_adds_to_a_ledger(tmp_path):
    public, _ = (create_key(name, tmp_path / name) for name in ("office", "other"))
    draft(Ledger(tmp_path / "ledger", tmp_path / "office"), "2027")
    for key, message in ((None, "signs this ledger. Name its file"), (tmp_path / "other", "not the key")):
        with pytest.raises(InputError, match=message):
            Ledger(tmp_path / "ledger", key).approve(1, by=BY)
    assert "the key that you brought" in verify(tmp_path / "ledger", key=public).checked[-1]


def test_a_default_key_is_private_and_a_copy_takes_no_entry(tmp_path):
    ledger = three_entries(tmp_path / "ledger")
    assert {path.stat().st_mode & 0o077 for path in (ledger.folder, ledger.folder / "ledger.key")} == {0}
    with pytest.raises(InputError, match="only a copy"):
        Ledger(publish(ledger, 3, tmp_path / "out"))
    with pytest.raises(InputError, match="members get"):
        publish(ledger, 3, tmp_path)
    with pytest.raises(InputError, match="no ledger"):
        Ledger(tmp_path / "typo").approve(1, by=BY)
    assert not (tmp_path / "typo").exists()
