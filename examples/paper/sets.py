"""The paper's five data sets and its settings for each."""

import gzip
import io
import sys
import tarfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor


@dataclass(frozen=True)
class Setting:
    load: Callable[[Path], tuple[np.ndarray, np.ndarray]]
    pool: int
    ridge_rows: int
    length_scale: float
    ridge: float
    network_rows: int
    learning_rate: float
    epochs: int
    removal_rows: int = 1000

    def data(self, folder: Path, device: torch.device) -> tuple[Tensor, Tensor, np.ndarray]:
        """Each input standardised, a pixel too; the labels as (rows, outputs); and the raw inputs."""
        raw, y = self.load(folder)
        X = torch.tensor(raw, device=device).float()
        labels = torch.tensor(y, device=device)
        Y = labels.float()[:, None] if X.ndim == 2 else torch.eye(10).to(X)[labels]
        return ((X - X.mean(0)) / X.std(0)).nan_to_num(0), Y, raw


def find(folder: Path, pattern: str) -> list[Path]:
    if not (found := sorted(folder.rglob(pattern))):
        sys.exit(f"There is no {pattern} under {folder}. docs/paper.md lists the files.")
    return found


def numbered(table: pd.DataFrame) -> np.ndarray:
    """Text as each value's position in the alphabet, without the columns that never vary."""
    table = table.loc[:, table.nunique() > 1]
    text = table.columns.difference(table.select_dtypes("number").columns)
    return table.assign(**{name: table[name].factorize(sort=True)[0] for name in text}).to_numpy(float)


def housing(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    table = pd.read_csv(find(folder, "housing.csv*")[0]).dropna()
    y = table.median_house_value.to_numpy()
    return numbered(table.iloc[:, :8]), (y - y.mean()) / y.std()


def rides(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    names = [
        "distance",
        "cab_type",
        "time_stamp",
        "destination",
        "source",
        "price",
        "surge",
        "id",
        "product_id",
        "name",
    ]
    table = pd.concat(pd.read_csv(path, header=0, names=names) for path in find(folder, "cab_rides_*.csv"))
    table = table.dropna(subset="price")
    return numbered(table[["distance", "cab_type", "destination", "source", "surge", "name"]]), table.price.to_numpy()


def diabetes(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    table = pd.read_csv(find(folder, "diabetic_data.csv*")[0], keep_default_na=False).drop_duplicates("patient_nbr")
    inputs = table.drop(columns=["encounter_id", "patient_nbr", "readmitted"])
    # Once standardised, a drug that a handful of patients take would outweigh all other columns.
    common = [name for name in inputs if inputs[name].value_counts(normalize=True).iloc[0] < 0.99]
    return numbered(inputs[common]), (table.readmitted == "<30").to_numpy()


def mnist(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    images, labels = (
        np.frombuffer(gzip.decompress(find(folder, f"train-{name}-ubyte.gz")[0].read_bytes())[skip:], "u1")
        for name, skip in (("images-idx3", 16), ("labels-idx1", 8))
    )
    return images.reshape(-1, 1, 28, 28), labels.astype(int)


def cifar(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    from PIL import Image

    with tarfile.open(find(folder, "cifar10*.tar.gz")[0]) as archive:
        files = {member.name: archive.extractfile(member).read() for member in archive if member.name.endswith(".jpg")}
    images = np.stack([np.asarray(Image.open(io.BytesIO(data))) for data in files.values()])
    return images.transpose(0, 3, 1, 2), np.unique([Path(name).parent.name for name in files], return_inverse=True)[1]


SETS = {
    "housing": Setting(housing, 15_000, 3000, 2, 0.01, 3000, 0.005, 10),
    "rides": Setting(rides, 30_000, 1500, 3, 0.01, 1000, 0.001, 50),
    "diabetes": Setting(diabetes, 20_000, 4000, 10, 0.01, 4000, 0.005, 10, removal_rows=2000),
    "MNIST": Setting(mnist, 10_000, 1000, 50, 0, 2000, 0.01, 50),
    "CIFAR-10": Setting(cifar, 10_000, 1000, 600, 0.0005, 2000, 0.005, 20),
}
# The paper's DRGE when 45% of the rows are kept, at random and by deviation.
PUBLISHED = {
    "kernel ridge": [(2.530, 2.555), (392.6, 361.8), (0.926, 1.057), (1.976, 1.893), (2.726, 2.470)],
    "network": [(4.252, 3.416), (272.1, 265.7), (0.852, 0.794), (0.267, 0.224), (0.122, 0.122)],
}
