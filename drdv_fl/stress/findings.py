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

PAYS_ABOVE = 1.05


def findings(result: StressResult, population: Population, policy: RewardPolicy, cheater: str | None) -> Group:
    def money(share: float, sign: str = "") -> str:
        return f"{float(policy.budget) * share:{sign},.0f}"

    draws, outcomes = len(result.honest), result.outcomes
    figures = (Column(title, justify="right", no_wrap=True) for title in ("Honest", "Gain", "Times", "Held", "Flagged"))
    table = Table("The party...", *figures, box=box.SIMPLE_HEAD, pad_edge=False)
    for name, o in sorted(outcomes.items(), key=lambda item: -item[1].ratio):
        cells = money(o.honest), money(o.share - o.honest, "+"), f"{o.ratio:.2f}", money(o.held), f"{o.flagged}/{draws}"
        table.add_row(BEHAVIOURS[name].text, *cells, style="yellow" if o.ratio > PAYS_ABOVE else "")

    who = f"{cheater} cheats" if cheater else "The parties take turns to cheat"
    lines = [f"Amounts are in {policy.currency}, of {policy.budget:,}: means over {draws} draws. {who}."]
    paying = [BEHAVIOURS[name] for name, outcome in outcomes.items() if outcome.ratio > PAYS_ABOVE]
    for behaviour in paying:
        remedy = " Only checking who joins the roster can stop that." if behaviour.needs_roster else ""
        lines.append(f"A party gains over {PAYS_ABOVE - 1:.0%} if it {behaviour.text}.{remedy}")
    if outcomes and not paying:
        lines.append(f"None of these behaviours gains over {PAYS_ABOVE - 1:.0%} on average.")
    lines += _honest_parties(result)
    for name in filter(None, (population.specialist, population.late_joiner)):
        share, part = (
            fmean(v.shares[name] for v in result.honest),
            population.rows[name] / sum(population.rows.values()),
        )
        lines.append(f"The {name} gets {money(share)}. By rows it would get {money(part)}.")
    if result.joining:
        lines.append(f"Its joining moves {fmean(result.joining):.1%} of the others' pay among them.")
    if result.truth:
        lines.append(
            f"Against the value by retraining, honest pay misplaces {result.truth_distance:.1%} of the pot, and the "
            f"split by rows {result.rows_distance:.1%}. The rank correlation is {result.truth_correlation:.2f}."
        )
    return Group(table, *map(Text, lines))


def _honest_parties(result: StressResult) -> list[str]:
    rates = defaultdict(list)
    for v in result.honest:
        for name in (name for name, rows in v.rows.items() if rows):
            rates[name].append(v.shares[name] / v.neutral_shares[name])
    means = list(map(fmean, rates.values()))
    flagged = sum(bool(v.flags[name]) for v in result.honest for name in rates if v.rows[name])
    return [
        f"Honest parties get {min(means):.2f} to {max(means):.2f} times their share by information, and {flagged} of "
        f"their {sum(map(len, rates.values()))} payouts are flagged.",
        f"Evidence carried {fmean(v.evidence for v in result.honest):.0%} of the honest split, and another seed moves "
        f"{fmean(result.reseeding):.1%} of the pot.",
    ]


def trials_csv(result: StressResult, policy: RewardPolicy) -> str:
    header = ["behaviour", "draw", "party", "honest", "amount", "held", "currency", "status"]
    rows = [
        [
            *(behaviour, draw, trial.parties[0]),
            *(policy.amount(round(share * policy.minor_units)) for share in (trial.honest, trial.share, trial.held)),
            *(policy.currency, "+".join(sorted(trial.flags)) or "ok"),
        ]
        for behaviour, trials in result.trials.items()
        for draw, trial in enumerate(trials, start=1)
    ]
    return csv_text(header, rows)
