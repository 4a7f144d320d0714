"""The consortia on which the payout rule is measured, built from the public data in one folder.

Only the heart and stroke sites are real hospitals or countries. Every other split is simulated.
"""

import gzip
import io
import tarfile
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.cluster import KMeans

from drdv_fl.stress.population import Population
from drdv_fl.stress.splits import natural_sites, split_table

HEART = ["age", "sex", "cp", "trestbps", "chol", "fbs", "restecg", "thalach", "exang", "oldpeak"]
STROKE = ["AGE", "SEX", "RDELAY", "RCONSC", "RSLEEP", "RATRIAL", "RCT", "RVISINF", "RHEP24", "RASP3", "RSBP", "STYPE"]
STROKE += [f"RDEF{number}" for number in range(1, 9)]
DIABETES = ["race", "gender", "age", "num_lab_procedures", "num_procedures", "num_medications", "number_outpatient"]
DIABETES += ["number_emergency", "number_inpatient", "number_diagnoses", "insulin", "change", "diabetesMed"]

# The consortia whose sites differ in quality. Pay is compared with the truth on these.
UNEVEN = [f"{data}, uneven quality" for data in ("stroke", "stay", "housing", "MNIST")]
UNEVEN += ["heart, 4 hospitals", "stroke, 6 countries"]


def encoded(table: pd.DataFrame) -> np.ndarray:
    numbers = table.select_dtypes("number")
    table = table.assign(**((numbers - numbers.mean()) / numbers.std()).clip(-5, 5))
    return pd.get_dummies(table, dtype=float).fillna(0).to_numpy(np.float32)


def sites(X: np.ndarray, y: pd.Series, site: pd.Series, rows: list[int], seed: int = 0) -> Population:
    """The commonest values of `site`. With a seed, the limits in `rows` are dealt to them at random."""
    names = site.value_counts().index[: len(rows)]
    parties = {str(name): (X[site == name], y[site == name].to_numpy()) for name in names}
    return natural_sites(parties, max_rows=np.random.default_rng(seed).permutation(rows).tolist() if seed else rows)


def with_party(population: Population, name: str, change: Callable) -> Population:
    return replace(population, patients=population.patients | {name: change(*population.patients[name])})


class Data:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def heart(self) -> Population:
        files = sorted(self.folder.glob("heart_disease/processed.*.data"))
        names = [*HEART, "slope", "ca", "thal", "num"]
        table = pd.concat(pd.read_csv(f, names=names, na_values="?").assign(site=f.suffixes[0][1:]) for f in files)
        table = table.reset_index(drop=True).replace({"chol": {0: np.nan}})
        return sites(encoded(table[HEART]), table.num > 0, table.site, [1000] * 4)

    def stroke(self) -> tuple[np.ndarray, pd.DataFrame]:
        table = _csv(self.folder / "ist/IST.csv.gz").query("OCCODE in [1, 2, 3, 4]")
        return encoded(table[STROKE]), table

    def diabetes(self) -> tuple[np.ndarray, pd.DataFrame]:
        table = _csv(self.folder / "diabetes_130/diabetic_data.csv.gz").drop_duplicates("patient_nbr")
        return encoded(table[DIABETES]), table

    def housing(self) -> tuple[np.ndarray, pd.Series]:
        table = _csv(self.folder / "california_housing/housing.csv.gz")
        return encoded(table.iloc[:, :8]), table.median_house_value

    def rides(self) -> tuple[np.ndarray, pd.DataFrame]:
        table = _csv(self.folder / "uber_lyft_boston/cab_rides_Lyft.csv")
        table = table.rename(columns={name: "price" for name in table if "price" in name.lower()})
        distance = next(name for name in table if "dist" in name.lower())
        return encoded(table[[distance, "name", "destination"]]), table

    def mnist(self) -> tuple[np.ndarray, np.ndarray]:
        """At half the resolution, which makes retraining on every coalition affordable."""
        images, labels = (
            np.frombuffer(gzip.decompress((self.folder / f"mnist/train-{name}-ubyte.gz").read_bytes())[skip:], "u1")
            for name, skip in (("images-idx3", 16), ("labels-idx1", 8))
        )
        return images.reshape(-1, 14, 2, 14, 2).mean((2, 4), dtype=np.float32).reshape(-1, 196) / 255, labels

    def cifar(self) -> tuple[np.ndarray, np.ndarray]:
        """At 8 by 8 pixels."""
        with tarfile.open(self.folder / "cifar10/cifar10_jpeg.tar.gz") as archive:
            files = [(m.name, archive.extractfile(m).read()) for m in archive if m.name.endswith(".jpg")]
        X = np.stack([np.asarray(Image.open(io.BytesIO(data)).reduce(4)).ravel() for _, data in files])
        return (X - X.mean(0)) / X.std(), np.array([Path(name).parent.name for name, _ in files])


@cache
def _csv(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, na_values="?", low_memory=False)


def consortia(folder: Path, seed: int) -> dict[str, Callable[[], Population]]:
    """Each consortium's builder. The seed sets every simulated split."""
    data = Data(folder)

    def stroke(site: str, outcome: str, rows: list[int]) -> Population:
        X, table = data.stroke()
        return sites(X, table.eval(outcome), table[site], rows)

    def referral_centre() -> Population:
        """Four sites with 4% early deaths, and one with 40%."""
        X, table = data.stroke()
        generator, died = np.random.default_rng(seed), (table.ID14 == 1).to_numpy()
        cases = np.split(generator.permutation(np.flatnonzero(died)), np.cumsum([100] * 4 + [600]))
        others = np.split(generator.permutation(np.flatnonzero(~died)), np.cumsum([2400] * 4 + [900]))
        parts = zip(
            ["A", "B", "C", "D", "referral"], map(np.concatenate, zip(cases, others, strict=True)), strict=False
        )
        return natural_sites({name: (X[i], died[i]) for name, i in parts}, max_rows=[1500, 1000, 600, 300, 500])

    def diabetes(outcome: Callable[[pd.DataFrame], pd.Series], rows: list[int]) -> Population:
        X, table = data.diabetes()
        return sites(X, outcome(table), table.medical_specialty, rows, seed + 1)

    def regions() -> Population:
        X, y = data.housing()
        region = pd.Series(KMeans(6, random_state=seed).fit_predict(X[:, :2])).map("region {}".format)
        return sites(X, y, region, [100, 200, 300, 500, 700, 1000], seed + 1)

    def larger_bills() -> Population:
        X, table = data.rides()
        population = sites(X, table.price.astype(float), table.source, [60, 100, 150, 200, 250], seed + 1)
        return with_party(population, next(iter(population.patients)), lambda X, y: (X, 3 * y))

    def dealt_stroke(rows: list[int], label_noise: list[float]) -> Population:
        X, table = data.stroke()
        return split_table(X, table.OCCODE < 3, rows, label_noise=label_noise, seed=seed)

    def dirichlet(alpha: float) -> Population:
        """As in Flower's examples, a site brings whatever it is dealt, so the sizes differ too."""
        X, y = data.mnist()
        some = np.random.default_rng(seed).permutation(len(y))[:12_000]
        return split_table(X[some], y[some], [len(some)] * 10, by="label-skew", alpha=alpha, seed=seed)

    def stay(rows: list[int], **settings: Any) -> Population:
        X, table = data.diabetes()
        return split_table(X, table.time_in_hospital * 1.0, rows, seed=seed, **settings)

    def long_stay(rows: list[int]) -> Population:
        X, table = data.diabetes()
        return split_table(X, table.time_in_hospital > 5, rows, seed=seed)

    split = partial(split_table, seed=seed)
    return {
        "heart, 4 hospitals": data.heart,
        "stroke, 6 countries": lambda: stroke("COUNTRY", "OCCODE < 3", [3000, 1500, 800, 400, 200, 100]),
        "stroke, 13 hospitals": lambda: stroke("HOSPNUM", "OCCODE < 3", [1000] * 13),
        "stroke, 100 hospitals": lambda: stroke("HOSPNUM", "OCCODE < 3", [1000] * 100),
        "early death, 50 hospitals": lambda: stroke("HOSPNUM", "ID14 == 1", [1000] * 50),
        "early death, tenfold rate": referral_centre,
        "readmission, specialities": lambda: diabetes(lambda t: t.readmitted == "<30", [100, 200, 400, 700, 1000]),
        "stay, specialities": lambda: diabetes(lambda t: t.time_in_hospital * 1.0, [50, 100, 200, 400, 700, 1000]),
        "stay, one population": lambda: stay([500, 1000, 3000, 10_000, 30_000]),
        "long stay, one population": lambda: long_stay([500, 700, 1000, 50_000]),
        "housing, regions": regions,
        "housing, one population": lambda: split(*data.housing(), [20, 60, 500, 2000, 10_000]),
        "housing, specialist": lambda: split(*data.housing(), [150, 300, 500, 800], specialist=400),
        "rides, larger bills": larger_bills,
        "MNIST, one population": lambda: split(*data.mnist(), [500, 1000, 2000, 40_000]),
        "MNIST, Dirichlet 0.5": lambda: dirichlet(0.5),
        "MNIST, Dirichlet 0.1": lambda: dirichlet(0.1),
        "MNIST, two classes each": lambda: split(*data.mnist(), [600] * 10, by="two-classes"),
        "MNIST, specialist": lambda: split(*data.mnist(), [100, 250, 500, 800], specialist=400),
        "MNIST, large specialist": lambda: split(*data.mnist(), [300, 500, 700], specialist=3000),
        "CIFAR-10, two classes each": lambda: split(*data.cifar(), [600] * 8, by="two-classes"),
        "CIFAR-10, late joiner": lambda: split(*data.cifar(), [300, 600, 1200], by="clusters", late_joiner=400),
        "stroke, uneven quality": lambda: dealt_stroke([600] * 5, [0, 0, 0.1, 0.3, 0.5]),
        "stay, uneven quality": lambda: stay([900, 300, 600, 600, 900], label_noise=[0, 0, 0.1, 0.2, 0.4]),
        "housing, uneven quality": lambda: split(
            *data.housing(), [300, 900, 600, 300, 900], label_noise=[0, 0, 0.1, 0.2, 0.4]
        ),
        "MNIST, uneven quality": lambda: split(*data.mnist(), [900, 300, 600, 900], label_noise=[0, 0, 0.2, 0.4]),
    }
