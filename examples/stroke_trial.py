"""Pay the 36 countries of the whole International Stroke Trial, predicting death or dependence at six months.

The database (version 2) is published by the University of Edinburgh, doi:10.7488/ds/104 (ODC-By), by Peter
Sandercock, Maciej Niewada and Anna Czlonkowska for the IST Collaborative Group. This example reads its CSV file,
whose name starts with IST.
"""

from pathlib import Path

import pandas as pd
from spoil import arguments, compare, find

# Only what is known at admission: the follow-up columns give the outcome away.
FEATURES = ["AGE", "SEX", "RDELAY", "RCONSC", "RSLEEP", "RATRIAL", "RCT", "RVISINF", "RHEP24", "RASP3", "RSBP"]
FEATURES += [*(f"RDEF{number}" for number in range(1, 9)), "STYPE"]


def stroke_table(folder: Path) -> pd.DataFrame:
    table = pd.read_csv(find(folder, "IST*.csv*"), usecols=["COUNTRY", "OCCODE", *FEATURES], encoding="latin-1")
    return table[table.OCCODE.isin([1, 2, 3, 4])]  # 0 and 9 are unknown outcomes


if __name__ == "__main__":
    options = arguments(__doc__)
    print(__doc__)
    compare(stroke_table(options.folder), "COUNTRY", "OCCODE", "1,2", options.out, options.seed)
