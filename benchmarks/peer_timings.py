"""What runs in the peers' own environment, since pyDVL needs NumPy 1. It prints one line of JSON.

python -m venv PEERS && PEERS/bin/pip install pydvl==0.10.0
PEERS/bin/pip install --no-deps traker==0.3.2 dattri==0.3.0
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from networks import case, formed_gradients
from timing import best_time

FEATURES = 1024
MAX_DENSE_PARAMETERS = 2 * 10**5
ROWS = 512


def features(name: str) -> dict[str, float]:
    """Seconds for a row. Both draw a dense projection for each batch, which on a CPU only a small network allows."""
    from dattri.func.projection import random_project
    from trak.projectors import BasicProjector, ProjectionType

    net, X = case(name)
    if (size := sum(p.numel() for p in net.parameters())) > MAX_DENSE_PARAMETERS:
        return {}
    gradients, rows = formed_gradients(net), X[:ROWS]
    trak = BasicProjector(size, FEATURES, 0, ProjectionType.rademacher, torch.device("cpu"), block_size=FEATURES)
    dattri = random_project(gradients(rows), ROWS, FEATURES, ROWS, proj_type="rademacher")
    return {
        "TRAK": best_time(lambda: trak.project(gradients(rows), 0), 2) / ROWS,
        "dattri": best_time(lambda: dattri(gradients(rows)), 2) / ROWS,
    }


def data_oob(path: str) -> dict[str, float]:
    """Fit the forest that the file describes, and save pyDVL's values beside it."""
    from pydvl.valuation import DataOOBValuation, Dataset
    from sklearn import ensemble

    given = np.load(path)
    X, y = given["X"], given["y"]
    model = getattr(ensemble, str(given["model"]))(**json.loads(str(given["settings"]))).fit(X, y)
    valuation = DataOOBValuation(model)
    seconds = best_time(lambda: valuation.fit(Dataset(X, y)), 1)
    values, result = np.full(len(y), np.nan), valuation.result
    values[result.indices] = result.values
    np.save(Path(path).with_suffix(".npy"), values)
    return {"seconds": seconds}


if __name__ == "__main__":
    print(json.dumps({"features": features, "data-oob": data_oob}[sys.argv[1]](sys.argv[2])))
