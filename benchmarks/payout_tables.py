"""The measurements of payouts.py as Markdown tables, one group for each target."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from drdv_fl.stress.truth import rank_correlation, self_agreement

WORTHLESS = ["shuffle", "flip", "constant", "random"]
STEADY_TRUTH = 0.75
NEXT_TO_NOTHING = 0.05  # of an equal share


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
        | {"consortium": r["consortium"], "evidence": r["honest"]["evidence"]}
        | {figure: r["honest"][figure][r["cheater"]] for figure in ("agreement", "rows")}
        for r in records
        for trial in r["trials"].values()
    ).eval("ratio = share / honest")
    show("Pay over honest pay", means(trials.query("behaviour != 'withhold'"), "behaviour", "ratio"))
    worthless = trials[trials.behaviour.isin(WORTHLESS) & (trials.agreement > 3)]
    show("The same where the honest z is over 3", means(worthless, "behaviour", "ratio"))
    # Under 40 rows, half of them are too few to send.
    halved = trials.query("behaviour == 'withhold' and rows >= 40")
    copies = trials.query("behaviour == 'copy'").assign(found=lambda t: t["flags"].map(lambda f: "overlap" in f))
    table = halved.groupby("consortium", sort=False)[["evidence", "ratio"]].mean()
    show("Withholding half, and copies flagged", table.assign(found=copies.groupby("consortium").found.mean()))


def honest(records: list[dict]) -> None:
    parties = pd.DataFrame(
        {
            "consortium": r["consortium"],
            "party": party,
            "share": share,
            "low": v["intervals"][party][0],
            "high": v["intervals"][party][1],
            "of_equal": share * len(v["shares"]),
            "of_rows": share * sum(v["rows"].values()) / v["rows"][party] if party == r["specialist"] else np.nan,
            "flagged": bool(v["flags"][party]),
            "overlap": "overlap" in v["flags"][party],
        }
        for r in records
        for v in [r["honest"]]
        for party, share in v["shares"].items()
        if v["rows"][party]
    )
    by_party = parties.groupby(["consortium", "party"]).share
    elsewhere = (by_party.transform("sum") - parties.share) / (by_party.transform("size") - 1)
    parties["covered"] = elsewhere.between(parties.low - 1e-9, parties.high + 1e-9)
    parties["width"] = (parties.high - parties.low) / parties.share / 2
    parties["unpaid"] = parties.of_equal < NEXT_TO_NOTHING
    summary = {"unpaid": "mean", "flagged": "mean", "of_equal": "min", "of_rows": "min", "covered": "mean"}
    table = parties.groupby("consortium", sort=False).agg(summary | {"width": "median"})
    moves = pd.DataFrame(
        {"consortium": r["consortium"], "seed": r["seed"], "wild": max(r.get("wild", {}).values(), default=np.nan)}
        for r in records
    )
    table = table.join(100 * moves.groupby("consortium").agg({"seed": "mean", "wild": "max"}))
    show("Honest parties, their intervals, and the per cent of the pot that a seed or a wild summary moves", table)
    print(
        f"\nOf {len(parties):,} honest payouts:",
        dict(parties[["unpaid", "flagged", "overlap", "covered"]].sum().items()),
    )


def tracking(records: list[dict]) -> None:
    records = [record for record in records if "truth" in record]
    for kind in records[0]["truth"] if records else ():
        found = pd.DataFrame(
            {"consortium": r["consortium"], "rule": rule, "rank": rank_correlation(scores, r["truth"][kind])}
            for r in records
            for rule, scores in r["scores"].items()
        )
        table = means(found, "rule", "rank")
        truths = [[r["truth"][kind] for r in records if r["consortium"] == name] for name in table.index]
        table.insert(0, "itself", [self_agreement(draws) for draws in truths])
        table.loc["mean where the truth is steady"] = table[table.itself >= STEADY_TRUTH].mean()
        show(f"Rank correlation with the truth ({kind})", table)


def print_tables(records: list[dict]) -> None:
    cheating(records)
    honest(records)
    tracking(records)
