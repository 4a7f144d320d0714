"""A stress test's result in money, for the terminal and as CSV."""

from collections import defaultdict
from statistics import fmean

from rich import box
from rich.console import Group
from rich.table import Column, Table
from rich.text import Text

from drdv_fl.report.spreadsheet import csv_text
from drdv_fl.rewards.policy import RewardPolicy
from drdv_fl.stress.behaviours import BEHAVIOURS
from drdv_fl.stress.population import Population
from drdv_fl.stress.runner import StressResult

PAYS_ABOVE = 1.05  # a behaviour pays if it earns more than this multiple of the honest pay


def findings(result: StressResult, population: Population, policy: RewardPolicy, cheater: str | None) -> Group:
    """A table of what each behaviour gains from the policy's budget, and sentences on what the test showed.

    `cheater` is the party that cheated in every draw, or None if the parties took turns.
    """
    who = f"{cheater} cheats" if cheater else "The parties take turns to cheat"
    lines = [
        f"Amounts are in {policy.currency}, of {policy.budget:,}: means over {len(result.honest)} draws. {who}.",
        *_paying_behaviours(result),
        *_honest_parties(result),
        *_special_parties(result, population, policy),
    ]
    if result.truth:
        lines.append(
            f"Against the value by retraining, honest pay misplaces {result.truth_distance:.1%} of the pot, and the "
            f"split by rows {result.rows_distance:.1%}. The rank correlation is {result.truth_correlation:.2f}."
        )
    return Group(_gains_table(result, policy), *map(Text, lines))


def trials_csv(result: StressResult, policy: RewardPolicy) -> str:
    """One line for each behaviour in each draw, with amounts from the policy's budget."""
    header = ["behaviour", "draw", "party", "honest", "amount", "held", "currency", "status"]
    rows = []
    for behaviour, trials in result.trials.items():
        for draw, trial in enumerate(trials, start=1):
            shares = trial.honest, trial.share, trial.held
            amounts = [policy.amount(round(share * policy.minor_units)) for share in shares]
            status = "+".join(sorted(trial.flags)) or "ok"
            rows.append([behaviour, draw, trial.parties[0], *amounts, policy.currency, status])
    return csv_text(header, rows)


def _money(share: float, policy: RewardPolicy, sign: str = "") -> str:
    """A share of the budget in whole units of the currency. With `sign` "+", a gain shows its sign too."""
    return f"{float(policy.budget) * share:{sign},.0f}"


def _gains_table(result: StressResult, policy: RewardPolicy) -> Table:
    """One row for each behaviour, the most profitable first."""
    titles = "Honest", "Gain", "Times", "Held", "Flagged"
    columns = [Column(title, justify="right", no_wrap=True) for title in titles]
    table = Table("The party...", *columns, box=box.SIMPLE_HEAD, pad_edge=False)
    payoffs = result.outcomes
    for name in sorted(payoffs, key=lambda name: -payoffs[name].ratio):
        payoff = payoffs[name]
        table.add_row(
            BEHAVIOURS[name].text,
            _money(payoff.honest, policy),
            _money(payoff.share - payoff.honest, policy, "+"),
            f"{payoff.ratio:.2f}",
            _money(payoff.held, policy),
            f"{payoff.flagged}/{len(result.honest)}",
            style="yellow" if payoff.ratio > PAYS_ABOVE else "",
        )
    return table


def _paying_behaviours(result: StressResult) -> list[str]:
    gain = f"{PAYS_ABOVE - 1:.0%}"
    lines = []
    for name, payoff in result.outcomes.items():
        if payoff.ratio > PAYS_ABOVE:
            behaviour = BEHAVIOURS[name]
            remedy = " Only checking who joins the roster can stop that." if behaviour.needs_roster else ""
            lines.append(f"A party gains over {gain} if it {behaviour.text}.{remedy}")
    if result.trials and not lines:
        lines.append(f"None of these behaviours gains over {gain} on average.")
    return lines


def _honest_parties(result: StressResult) -> list[str]:
    ratios = defaultdict(list)  # by party: its share over its share by information, in each draw that valued it
    payouts = 0
    flagged = 0
    for valuation in result.honest:
        for name, rows in valuation.rows.items():
            if rows:
                ratios[name].append(valuation.shares[name] / valuation.neutral_shares[name])
                payouts += 1
                flagged += bool(valuation.flags[name])
    means = [fmean(own) for own in ratios.values()]
    evidence = fmean(valuation.evidence for valuation in result.honest)
    return [
        f"Honest parties get {min(means):.2f} to {max(means):.2f} times their share by information, and {flagged} of "
        f"their {payouts} payouts are flagged.",
        f"Evidence carried {evidence:.0%} of the honest split, and another seed moves "
        f"{fmean(result.reseeding):.1%} of the pot.",
    ]


def _special_parties(result: StressResult, population: Population, policy: RewardPolicy) -> list[str]:
    """What the specialist and the late joiner get, if there are any."""
    all_rows = sum(population.rows.values())
    lines = []
    for name in filter(None, (population.specialist, population.late_joiner)):
        share = fmean(valuation.shares[name] for valuation in result.honest)
        by_rows = population.rows[name] / all_rows
        lines.append(f"The {name} gets {_money(share, policy)}. By rows it would get {_money(by_rows, policy)}.")
    if result.joining:
        lines.append(f"Its joining moves {fmean(result.joining):.1%} of the others' pay among them.")
    return lines
