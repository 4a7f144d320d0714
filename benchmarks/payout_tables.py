"""The measurements of payouts.py as Markdown tables, one group for each target."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from drdv_fl.stress.truth import misplaced

SIGNAL_Z = 3
ONE_POPULATION_ROWS = 500


def show(title: str, table: pd.DataFrame) -> None:
    def line(cells: Iterable) -> str:
        return "| " + " | ".join(cells) + " |"

    print(f"\n{title}\n\n{line(['', *map(str, table.columns)])}\n{line(['---'] * (table.shape[1] + 1))}")
    for name, row in table.iterrows():
        print(line([str(name), *("" if np.isnan(value) else f"{value:.2f}" for value in row)]))


def means(frame: pd.DataFrame, columns: str, values: str) -> pd.DataFrame:
    return frame.pivot_table(values, "consortium", columns, sort=False)


def cheating(records: list[dict]) -> None:
    trials = pd.DataFrame(
        trial
        | {"consortium": r["consortium"]}
        | {figure: r["honest"][figure][r["cheater"]] for figure in ("agreement", "rows")}
        for r in records
        for trial in r["trials"].values()
    ).eval("ratio = share / honest")
    # A party that sends under 20 rows is not valued at all, which would flatter the rule.
    trials = trials.query("(behaviour != 'withhold' or rows >= 40) and (behaviour != 'pose' or rows >= 60)")
    show("Pay over honest pay", means(trials, "behaviour", "ratio"))
    signal = trials[trials.behaviour.isin(["shuffle", "flip"]) & (trials.agreement > SIGNAL_Z)]
    show(f"The same where the honest agreement is over {SIGNAL_Z}", means(signal, "behaviour", "ratio"))
    largest = signal.rows == signal.groupby("consortium").rows.transform("max")
    show("The same for the largest party", means(signal[largest], "behaviour", "ratio"))


def payouts(records: list[dict]) -> pd.DataFrame:
    """One row for each honest party in each draw."""
    return pd.DataFrame(
        {
            "consortium": r["consortium"],
            "party": party,
            "specialist": party == r["specialist"],
            "rows": v["rows"][party],
            "share": share,
            "low": v["intervals"][party][0],
            "high": v["intervals"][party][1],
            "of_information": share / v["neutral_shares"][party],
            "of_rows": share * sum(v["rows"].values()) / v["rows"][party],
            "flagged": bool(v["flags"][party]),
        }
        for r in records
        for v in [r["honest"]]
        for party, share in v["shares"].items()
        if v["rows"][party]
    )


def honest(records: list[dict]) -> None:
    paid = payouts(records)
    parties = paid.groupby(["consortium", "party"], sort=False).mean(numeric_only=True)
    large = parties[parties.rows >= ONE_POPULATION_ROWS].groupby("consortium").of_information
    draws = pd.DataFrame(
        {
            "consortium": r["consortium"],
            "evidence": r["honest"]["evidence"],
            "seed": r["seed"],
            "wild": max(r.get("wild", {}).values(), default=np.nan),
        }
        for r in records
    ).groupby("consortium")
    table = pd.DataFrame(
        {
            "flagged %": 100 * paid.groupby("consortium").flagged.mean(),
            "least of information": large.min(),
            "most of information": large.max(),
            "least of rows": parties.groupby("consortium").of_rows.min(),
            "specialist of rows": parties[parties.specialist > 0].groupby("consortium").of_rows.min(),
            "evidence %": 100 * draws.evidence.mean(),
            "seed moves %": 100 * draws.seed.mean(),
            "wild summary moves %": 100 * draws.wild.max(),
        }
    )
    show("Honest parties: the means of their pay over the draws", table.loc[paid.consortium.unique()])
    print(f"\nOf {len(paid):,} honest payouts, {paid.flagged.sum()} are flagged.")


def tracking(records: list[dict]) -> None:
    found = pd.DataFrame(
        {"consortium": r["consortium"], "rule": rule, "misplaced": 100 * misplaced(scores, r["truth"])}
        for r in records
        for rule, scores in r.get("scores", {}).items()
    )
    if len(found):
        table = means(found, "rule", "misplaced")
        table.loc["mean"] = table.mean()
        show("Per cent of the pot that is misplaced, against the truth", table.assign(ratio=table.ours / table.rows))


def print_tables(records: list[dict]) -> None:
    cheating(records)
    honest(records)
    tracking(records)
