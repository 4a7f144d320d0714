"""Pay the 36 countries of the International Stroke Trial, predicting survival over the first six months.

The data and its credit are those of stroke_trial.py. DIED says whether a patient died, and TD counts the days to death
or to the last contact. A patient who was followed for longer is censored at six months.
"""

from pathlib import Path

import pandas as pd
from spoil import arguments, compare, find
from stroke_trial import FEATURES

SIX_MONTHS = 183


def survival_table(folder: Path) -> pd.DataFrame:
    table = pd.read_csv(find(folder, "IST*.csv*"), usecols=["COUNTRY", "DIED", "TD", *FEATURES], encoding="latin-1")
    table = table.dropna(subset=["DIED", "TD"])
    return table.assign(DIED=table.DIED.where(table.TD <= SIX_MONTHS, 0), TD=table.TD.clip(upper=SIX_MONTHS))


if __name__ == "__main__":
    options = arguments(__doc__)
    print(__doc__)
    compare(survival_table(options.folder), "COUNTRY", "DIED", "1", options.out, options.seed, time="TD")
