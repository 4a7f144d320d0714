"""The ledger's promises, over random histories. The model knows members and periods by number, and not by name."""

import csv
import shlex
import shutil
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal
from itertools import count
from pathlib import Path
from unittest.mock import patch

import iso4217
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from drdv_fl import InputError, Ledger, RewardPolicy, VerificationError, publish, verify
from drdv_fl.report.journal import approvals, postings
from drdv_fl.rewards import money
from tests.office import IBANS, Office

SPELLINGS = [["2029 Q1", "2029Q1", "q1-2029"], ["März 2029", "Ma\u0308rz 2029", "2029 marz"]]
PERIODS = st.integers(0, 1)
MEMBERS = st.integers(0, 2)
WEIGHTS = st.lists(st.integers(1, 9), min_size=3, max_size=3)
MEMBER_OF = {iban: member for member, iban in enumerate(IBANS.values())}


@dataclass(frozen=True)
class Plan:
    """A draft: each member's name in it, its amount and what is held for it, and the draft that it corrects."""

    entry: int
    budget: int
    names: list
    amounts: list
    held: list
    returned: Counter = field(default_factory=Counter)
    base: "Plan | None" = None


class Consortium(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.scratch = tempfile.TemporaryDirectory()
        self.office = Office(Path(self.scratch.name))
        self.ledger = self.office.ledger
        self.names = list(IBANS)
        self.approved, self.pending = {}, {}
        self.returned = Counter()
        self.payments, self.gone_out = {}, Counter()
        self.numbers = count()
        self.back_up()

    def new_path(self):
        return self.office.folder / f"file-{next(self.numbers)}"

    @initialize(weights=WEIGHTS)
    def first_period(self, weights):
        self.run(0, 0, weights, 1000, None, approve=True)

    @rule(
        period=PERIODS,
        spelling=st.integers(0, 2),
        weights=WEIGHTS,
        budget=st.sampled_from([1000, 1000, 700, 1200]),
        flagged=st.none() | MEMBERS,
        approve=st.booleans(),
    )
    def run(self, period, spelling, weights, budget, flagged, approve):
        shares = dict(zip(self.names, weights, strict=True))
        overlap = [] if flagged is None else [self.names[flagged]]
        policy = RewardPolicy(budget, "EUR")
        entry = self.office.draft(SPELLINGS[period][spelling], shares, policy=policy, overlap=overlap)
        drafted = self.ledger.allocation(entry)
        amounts, held = ([figures[name] for name in self.names] for figures in (drafted.amounts, drafted.held))
        self.pending[period] = Plan(entry, budget, list(self.names), amounts, held)
        if approve:
            self.approve(period)

    def propose(self, period, member, amount=None, returned=0):
        """Correct one member's amount, which settles what is held for it, or record its return."""
        base = self.approved.get(period) or self.pending[period]
        change = {"returned": {self.names[member]: returned}} if returned else {"amounts": {base.names[member]: amount}}
        if period in self.approved and period in self.pending:
            with pytest.raises(InputError, match="Approve or discard it first"):
                self.ledger.correct(SPELLINGS[period][1], reason="a decision", **change)
            return
        entry = self.ledger.correct(SPELLINGS[period][1], reason="a decision", **change)
        amounts, held = list(base.amounts), list(base.held)
        if not returned:
            amounts[member], held[member] = amount, 0
        back = Counter({member: returned})
        self.pending[period] = replace(base, entry=entry, amounts=amounts, held=held, returned=back, base=base)

    @rule(period=PERIODS, member=MEMBERS, percent=st.sampled_from([100, 50, 0]), approve=st.booleans())
    def correct(self, period, member, percent, approve):
        base = self.approved.get(period) or self.pending.get(period)
        if base:
            most = base.budget - sum(base.amounts) - sum(base.held) + base.amounts[member] + base.held[member]
            self.propose(period, member, amount=most * percent // 100)
            if approve:
                self.approve(period)

    @precondition(lambda self: any(self.excess(member) >= 2 for member in range(3)))
    @rule(halves=st.integers(1, 2))
    def give_back(self, halves):
        member = max(range(3), key=self.excess)
        was_free = 0 not in self.pending
        self.propose(0, member, returned=self.excess(member) * halves // 2)
        if was_free:
            self.approve(0)

    @rule(period=PERIODS)
    def approve(self, period):
        plan = self.pending.get(period)
        if plan is None:
            with pytest.raises(InputError, match="already approved"):
                self.office.approve(self.approved.get(period, self.approved[0]).entry, "once more")
        elif sum(each.budget for each in (self.approved | {period: plan}).values()) < self.paid_out():
            with pytest.raises(InputError, match="lower budget"):
                self.office.approve(plan.entry, "a rerun")
        else:
            self.office.approve(plan.entry, "a rerun")
            self.approved[period] = self.pending.pop(period)
            self.returned.update(plan.returned)

    @precondition(lambda self: self.pending)
    @rule()
    def discard(self):
        period, plan = self.pending.popitem()
        self.ledger.discard(plan.entry)
        if plan.base and period not in self.approved:
            self.pending[period] = plan.base

    @rule(member=st.integers(1, 2), change=st.sampled_from(["name", "key", "both", "ledger", "nothing"]))
    def renew(self, member, change):
        office, old, file = self.office, self.names[member], f"key-{next(self.numbers)}"
        if change == "ledger":
            office.renew(ledger=office.new_key("ledger", file))
            office.ledger = self.ledger = Ledger(self.ledger.folder, office.key(file))
        elif change == "nothing":
            office.renew()
        else:
            self.names[member] = old if change == "key" else file
            public = office.new_key(self.names[member], file, rename=office.key(old) if change == "name" else None)
            shutil.copy(office.key(file), office.key(f"{file}-copy")).replace(office.key(self.names[member]))
            office.renew(replace={old: public})
        self.ledger.adopt(office.roster)

    @rule()
    def back_up(self):
        self.backup = shutil.copytree(self.ledger.folder, self.new_path())

    @rule()
    def put_the_backup_back(self):
        length = len(self.ledger.written())
        shutil.rmtree(self.ledger.folder)
        shutil.copytree(self.backup, self.ledger.folder)
        if len(self.ledger.written()) < length:
            with pytest.raises(VerificationError, match="older copy") as refusal:
                self.office.approve(2, "once more")
            self.ledger.restore(shlex.split(str(refusal.value).partition("run: ")[2])[-1])
        assert len(self.ledger.written()) == length

    @rule(routes=st.lists(st.sampled_from(["function", "failing", "file"]), min_size=1, max_size=3))
    def pay_at_once(self, routes):
        last, keys = self.ledger.written().approvals[-1], []

        def pay(route, out):
            def send(payment):
                if route == "failing" and payment.payee == IBANS["b"]:
                    raise ConnectionError
                keys.append(payment.idempotency_key)

            if route == "file":
                with (publish(self.ledger, last, out) / "payments.csv").open() as file:
                    keys.extend(row["idempotency_key"] for row in csv.DictReader(file))
            else:
                with suppress(ConnectionError):
                    self.ledger.pay(send)

        with ThreadPoolExecutor(3) as pool:
            list(pool.map(pay, routes, [self.new_path() for _ in routes]))
        self.gone_out.update(keys)
        assert set(self.gone_out.values()) <= {1}
        assert "function" not in routes or self.gone_out.keys() == self.payments.keys()

    def earned(self, member):
        return sum(plan.amounts[member] for plan in self.approved.values())

    def excess(self, member):
        paid = sum(payment.amount for payment in self.payments.values() if MEMBER_OF[payment.payee] == member)
        return paid - self.returned[member] - self.earned(member)

    def paid_out(self):
        return sum(self.excess(member) + self.earned(member) for member in range(3))

    @invariant()
    def the_promises_hold(self):
        excess_before = [self.excess(member) for member in range(3)]
        payments = self.ledger.payments()
        by_key = {payment.idempotency_key: payment for payment in payments}
        assert len(by_key) == len(payments) and by_key.items() >= self.payments.items()
        self.payments = by_key

        unspent = sum(plan.budget for plan in self.approved.values()) - self.paid_out()
        held = [sum(plan.held[member] for plan in self.approved.values()) for member in range(3)]
        excess = [self.excess(member) for member in range(3)]
        assert unspent >= 0
        assert all(now <= max(0, before) for now, before in zip(excess, excess_before, strict=True))
        assert min(excess) >= 0 or unspent <= sum(held), "money is owed that the budgets could pay"

        found = sorted((x.earned, x.held, x.overpaid - x.owed) for x in self.ledger.balances().values())
        assert found == sorted((self.earned(member), held[member], excess[member]) for member in range(3))

    def teardown(self):
        with self.scratch, patch.object(money, "Currency", lambda _: iso4217.Currency("withdrawn")):
            assert not verify(self.ledger.folder, roster=self.office.roster).unchecked
            book = self.ledger.book()
            assert book.state == self.ledger.written().state
            books = Counter()
            for snapshot in approvals(book):
                for posting in postings(snapshot):
                    books[posting.account] += posting.debit - posting.credit
            balances = book.balances().values()
            assert sum(books.values(), Decimal()) == 0
            assert -books["Owed to members"] == sum(balance.owed for balance in balances)
            assert -books["Held for members"] == sum(balance.held for balance in balances)
            assert books["Overpaid to members"] == sum(balance.overpaid for balance in balances)


@pytest.mark.parametrize(("histories", "steps"), [(6, 20), pytest.param(80, 40, marks=pytest.mark.slow)])
def test_no_history_pays_twice_or_beyond_the_budgets(histories, steps):
    run_state_machine_as_test(Consortium, settings=settings(max_examples=histories, stateful_step_count=steps))
