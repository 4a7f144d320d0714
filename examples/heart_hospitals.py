"""Pay the four hospitals of the UCI Heart Disease data, predicting whether disease is present.

The data is published by the UCI Machine Learning Repository, doi:10.24432/C52P4X (CC BY 4.0). This example reads
its four processed.*.data files. It was collected by Andras Janosi (Budapest), William Steinbrunn (Zurich),
Matthias Pfisterer (Basel) and Robert Detrano (Long Beach and Cleveland).
"""

from pathlib import Path

import pandas as pd
from spoil import arguments, compare, find

SITES = ["cleveland", "hungarian", "switzerland", "va"]
FEATURES = ["age", "sex", "cp", "trestbps", "chol", "fbs", "restecg", "thalach", "exang", "oldpeak"]
MOSTLY_MISSING = ["slope", "ca", "thal"]  # outside Cleveland


def heart_table(folder: Path) -> pd.DataFrame:
    names = [*FEATURES, *MOSTLY_MISSING, "num"]
    table = pd.concat(
        pd.read_csv(find(folder, f"processed.{site}.data"), names=names, na_values="?").assign(hospital=site)
        for site in SITES
    )
    table["chol"] = table.chol.mask(table.chol == 0)  # 0 stands for "not measured"
    return table.drop(columns=MOSTLY_MISSING).reset_index(drop=True)


if __name__ == "__main__":
    options = arguments(__doc__)
    print(__doc__)
    compare(heart_table(options.folder), "hospital", "num", "1,2,3,4", options.out, options.seed)
