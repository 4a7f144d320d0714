"""A fitted bagged model as its learners, and the rows and columns that each of them saw."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import ensemble
from sklearn.pipeline import Pipeline

from drdv_fl.definitions.errors import InputError

# Their learners predict a class's position in the model's `classes_`.
CODED = (ensemble.RandomForestClassifier, ensemble.ExtraTreesClassifier, ensemble.BaggingClassifier)
MIN_MISSED = 0.9  # of a class's rows that are ever out of bag, as a part of the figure for the best class


@dataclass(frozen=True)
class Bag:
    """Any ensemble, for `data_oob`.

    Attributes
    ----------
    learners : sequence
        Each is an object with `predict`, a torch module or a function of the rows.
    samples : iterable of arrays
        For each learner, the positions of the rows that it was fitted on, or a mask of them.
    features : sequence of arrays, or None
        For each learner, the positions of the columns that it takes.
    """

    learners: Sequence[Any]
    samples: Iterable[Any]
    features: Sequence[Any] | None = None

    def members(self, rows: int) -> Iterator[tuple[Any, NDArray[np.bool], NDArray[np.intp] | None]]:
        """Each learner, the mask of the rows in its bag, and its columns. One bag is in memory at a time."""
        samples = iter(self.samples)
        if self.features is not None and len(self.features) != len(self.learners):
            raise InputError(f"The model has {len(self.learners)} learners, but columns for {len(self.features)}.")
        for position, learner in enumerate(self.learners):
            sample = next(samples, None)
            if sample is None:
                raise InputError(
                    f"The model has {len(self.learners)} learners, but the bootstrap samples of only {position}. "
                    "Was it fitted with warm_start?"
                )
            columns = None if self.features is None else np.asarray(self.features[position])
            yield learner, _mask(sample, rows), columns
        if next(samples, None) is not None:
            raise InputError(f"The model has more bootstrap samples than its {len(self.learners)} learners.")


def last_step(model: Any) -> tuple[list[Any], Any]:
    """The transformers before a model, and the model itself, from inside pipelines and parameter searches."""
    model = getattr(model, "best_estimator_", model)
    if not isinstance(model, Pipeline):
        return [], model
    before, last = last_step(model[-1])
    return [*(step for _, step in model.steps[:-1] if step not in (None, "passthrough")), *before], last


def read_bag(model: Any, rows: int) -> Bag:
    """The learners and samples of a bagged `model`, which must have been fitted on that many `rows`.

    This reads two private names of scikit-learn's where they exist, and tests show if a release drops them. Only
    `_n_samples` reveals data of another length. And the public list of samples holds them all at once, which for 100
    trees on 100,000 rows takes 40 MB or more, against 16 MB for the whole of `data_oob`.
    """
    if isinstance(model, Bag):
        return model
    name = type(model).__name__
    if not (hasattr(type(model), "estimators_samples_") or hasattr(model, "estimators_samples_")):
        raise InputError(
            f"A {name} is no bagged model: it does not say which rows each of its learners saw. Use a random forest, "
            "a BaggingClassifier or BaggingRegressor around it, or drdv_fl.Bag(learners, samples)."
        )
    if not hasattr(model, "estimators_"):
        raise InputError(f"The {name} is not fitted. Call its fit first.")
    fitted = rows if resamples(model) else getattr(model, "_n_samples", rows)
    if fitted != rows:
        raise InputError(f"The {name} was fitted on {fitted:,} rows, but got {rows:,}. Pass the same, in that order.")
    samples: Iterable[Any]
    if resamples(model):
        samples = (sampler.sample_indices_ for sampler in model.samplers_)
    elif hasattr(model, "_get_estimators_indices"):
        samples = (x[1] if isinstance(x, tuple) else x for x in model._get_estimators_indices())
    else:
        samples = model.estimators_samples_
    return Bag(list(model.estimators_), samples, getattr(model, "estimators_features_", None))


def resamples(model: Any) -> bool:
    """Whether a sampler of imbalanced-learn's chose each learner's rows."""
    return hasattr(model, "samplers_")


def check_weighted_bags(model: Any, classes: NDArray[Any], missed: NDArray[np.bool]) -> None:
    """Raise InputError if weights put a class into nearly every bag. `missed`, (rows,), marks rows that were left out.

    Recent releases of scikit-learn draw the bags by the weights.
    """
    if getattr(model, "class_weight", None) is None and getattr(model, "_sample_weight", None) is None:
        return
    codes = np.unique(classes, return_inverse=True)[1]
    parts = np.bincount(codes, missed) / np.bincount(codes)
    if parts.min() < MIN_MISSED * parts.max():
        raise InputError(
            f"Because of class_weight or sample_weight, {1 - parts.min():.0%} of the rows of one class are in every "
            "bag, and have no value. Use class_weight='balanced_subsample', which weighs the rows after drawing them."
        )


def _mask(sample: Any, rows: int) -> NDArray[np.bool]:
    drawn = np.asarray(sample)
    if drawn.dtype == bool and drawn.shape == (rows,):
        return drawn
    if drawn.ndim != 1 or drawn.dtype.kind not in "iu" or not 0 <= drawn.min(initial=0) <= drawn.max(initial=0) < rows:
        raise InputError(
            f"A bootstrap sample must be positions among the {rows:,} rows, or a mask of them. Was the model fitted "
            "on data of another length?"
        )
    mask = np.zeros(rows, dtype=bool)
    mask[drawn] = True
    return mask
