"""The federation's model: the union of the parties' bagged models."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.limits import MAX_BAGGED_PARTIES, MAX_ENSEMBLE_BYTES
from drdv_fl.methods.bagged.learners.ensemble import Ensemble, widened
from drdv_fl.numerics.arrays import as_tensor
from drdv_fl.outcomes.labels import all_classes
from drdv_fl.storage.files import PathLike, check_new, read_bounded, write_new

_PREFIX = "drdv-fl union 1/"  # the kind and the version, before each party's name


class Union:
    """Predicts the mean of the parties' ensembles, each of which counts equally.

    Attributes
    ----------
    parties : list of str
    classes_ : array or None
        In the order of `predict_proba`'s columns; None for regression.
    """

    def __init__(self, ensembles: Mapping[str, Ensemble]) -> None:
        self.parties = sorted(ensembles)
        self._ensembles = [ensembles[name] for name in self.parties]
        if not ensembles or not all(e.layout.fits(self._ensembles[0].layout) for e in self._ensembles):
            raise InputError("A union needs ensembles with the same inputs and the same task.")
        self._classes = all_classes(e.layout.classes for e in self._ensembles)
        self.classes_: NDArray[Any] | None = None
        if self._classes:
            numbered = all(e.layout.numbered for e in self._ensembles) and all(map(_is_number, self._classes))
            self._classes = tuple(sorted(self._classes, key=int if numbered else str))
            self.classes_ = np.array(self._classes, dtype=np.int64 if numbered else None)

    def predict(self, X: Any) -> NDArray[Any]:
        """The likeliest class, or the predicted values, for rows with the columns that the parties had."""
        mean = self._mean(X)
        if self.classes_ is not None:
            return np.asarray(self.classes_[mean.argmax(1)])
        return mean[:, 0] if mean.shape[1] == 1 else mean

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """The probability of each of `classes_`, (rows, classes), for `X`, (rows, inputs)."""
        if self.classes_ is None:
            raise InputError("This model predicts values, which have no probabilities. Use predict.")
        mean = self._mean(X) + np.finfo(np.float32).tiny
        return np.asarray(mean / mean.sum(1, keepdims=True))  # a booster's add up to 1 only roughly

    def to_bytes(self) -> bytes:
        """The content of the file that `save` writes."""
        blobs = (np.frombuffer(ensemble.to_bytes(), np.uint8) for ensemble in self._ensembles)
        return bytes(safetensors.numpy.save({_PREFIX + name: x for name, x in zip(self.parties, blobs, strict=True)}))

    def save(self, path: PathLike) -> None:
        """Write a new file, readable by its owner only, since trees disclose their leaves."""
        check_new(Path(path))
        write_new(Path(path), self.to_bytes(), 0o600)

    @classmethod
    def load(cls, path: PathLike) -> "Union":
        """Read and check a file from `save`, or from a site's log. It holds no code."""
        try:
            blobs = safetensors.numpy.load(read_bounded(path, (MAX_BAGGED_PARTIES + 1) * MAX_ENSEMBLE_BYTES))
            if not all(name.startswith(_PREFIX) for name in blobs):
                raise InputError("it is another kind of file, or of a later release")
            return cls({name.removeprefix(_PREFIX): Ensemble.from_bytes(x.tobytes()) for name, x in blobs.items()})
        except (InputError, safetensors.SafetensorError, KeyError) as error:
            raise InputError(f"Cannot use {str(path)!r} as a union of bagged models: {error}") from None

    def _mean(self, X: Any) -> NDArray[np.float64]:
        rows = as_tensor(X, "X").float().cpu()
        inputs = self._ensembles[0].layout.inputs
        if rows.ndim < 2 or not len(rows) or rows[0].numel() != inputs:
            raise InputError(f"X must hold rows of {inputs} values, got shape {tuple(rows.shape)}.")
        flat = rows.flatten(1).numpy()
        total = np.zeros(())
        for ensemble in self._ensembles:
            total = total + widened(ensemble.predict(flat), ensemble.layout.classes, self._classes)
        return total / len(self._ensembles)


def _is_number(name: str) -> bool:
    return name.removeprefix("-").isdecimal() and len(name) < 19
