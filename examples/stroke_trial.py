"""Pay the 13 largest hospitals of the International Stroke Trial, predicting death or dependence at six months.

The database (version 2) is published by the University of Edinburgh, doi:10.7488/ds/104 (ODC-By), by Peter
Sandercock, Maciej Niewada and Anna Czlonkowska for the IST Collaborative Group. This example reads its CSV file,
whose name starts with IST.
"""

from pathlib import Path

import pandas as pd
from spoil import arguments, compare, find

HOSPITALS = 13
# Only what is known at admission: the follow-up columns give the outcome away.
FEATURES = ["AGE", "SEX", "RDELAY", "RCONSC", "RSLEEP", "RATRIAL", "RCT", "RVISINF", "RHEP24", "RASP3", "RSBP"]
FEATURES += [*(f"RDEF{number}" for number in range(1, 9)), "STYPE"]


def stroke_table(folder: Path) -> pd.DataFrame:
    table = pd.read_csv(find(folder, "IST*.csv*"), usecols=["HOSPNUM", "OCCODE", *FEATURES], encoding="latin-1")
    largest = table.HOSPNUM.value_counts().index[:HOSPITALS]
    return table[table.HOSPNUM.isin(largest) & table.OCCODE.isin([1, 2, 3, 4])]  # 0 and 9 are unknown outcomes


if __name__ == "__main__":
    options = arguments(__doc__)
    print(__doc__)
    compare(stroke_table(options.folder), "HOSPNUM", "OCCODE", "1,2", options.out, options.seed)
