"""One party's learners in the form in which they travel, and the checks that they pass before they run."""

from dataclasses import dataclass, fields
from typing import Any, Literal

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import Field, ValidationError

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.limits import MAX_ENSEMBLE_BYTES, MAX_LEARNERS, MAX_OUTPUTS
from drdv_fl.methods.bagged.learners.dense import Activation, Dense, Link
from drdv_fl.methods.bagged.learners.trees import Trees
from drdv_fl.replies.content import classes_fit
from drdv_fl.storage.documents import ClassName, Record

CHUNK_PREDICTIONS = 2**16
MIN_CHUNK_ROWS = 256


class Layout(Record):
    """What an ensemble takes and gives."""

    inputs: int = Field(ge=1, le=2**24)
    outputs: int = Field(ge=1, le=MAX_OUTPUTS)
    classes: tuple[ClassName, ...] | None
    numbered: bool  # whether the classes were numbers before they were named

    def fits(self, other: "Layout") -> bool:
        """Whether the two can stand in one union. Their classes may differ."""
        if self.inputs != other.inputs or (self.classes is None) != (other.classes is None):
            return False
        return self.classes is not None or self.outputs == other.outputs


class _Header(Record):
    kind: Literal["drdv-fl ensemble"] = "drdv-fl ensemble"
    version: Literal[1] = 1
    layout: Layout
    dense: tuple[Activation, Link] | None


@dataclass(frozen=True, eq=False)
class Ensemble:
    """One party's bagged model."""

    learners: Trees | Dense
    layout: Layout

    def predict(self, X: NDArray[np.float32], usable: NDArray[np.bool] | None = None) -> NDArray[np.float32]:
        """The learners' mean prediction, (rows, outputs): values, or the probabilities of the classes.

        `usable`, (rows, learners), says which learners count for each row. A row with none gets zeros.
        """
        step = max(MIN_CHUNK_ROWS, CHUNK_PREDICTIONS // len(self.learners))
        found = []
        for start in range(0, len(X), step):
            rows = np.ascontiguousarray(X[start : start + step])
            chosen = np.ones((len(rows), len(self.learners)), bool) if usable is None else usable[start : start + step]
            weights = (chosen / chosen.sum(1, keepdims=True).clip(1)).astype(np.float32, order="C")
            found.append(self.learners.predict(rows, weights))
        predictions = np.nan_to_num(np.concatenate(found))
        return predictions if self.layout.classes is None else predictions.clip(0, 1)

    def to_bytes(self) -> bytes:
        """A safetensors file, with a header of JSON among its arrays."""
        learners = self.learners
        dense = (learners.activation, learners.link) if isinstance(learners, Dense) else None
        arrays = {str(i): x for i, x in enumerate(learners.layers)} if isinstance(learners, Dense) else vars(learners)
        header = _Header(layout=self.layout, dense=dense).model_dump_json().encode()
        packed = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        return bytes(safetensors.numpy.save(packed | {"header": np.frombuffer(header, np.uint8)}))

    @classmethod
    def from_bytes(cls, data: bytes) -> "Ensemble":
        """Raises InputError with the bare cause, unless the learners are safe to run."""
        if len(data) > MAX_ENSEMBLE_BYTES:
            raise InputError(f"it takes {len(data):,} bytes, and the limit is {MAX_ENSEMBLE_BYTES:,}")
        try:
            arrays = safetensors.numpy.load(data)
            header = _Header.model_validate_json(arrays.pop("header").tobytes(), strict=True)
            learners: Trees | Dense
            if header.dense:
                learners = Dense(tuple(arrays[str(depth)] for depth in range(len(arrays))), *header.dense)
            else:
                learners = Trees(*(arrays[field.name] for field in fields(Trees)))
        except (safetensors.SafetensorError, ValidationError, KeyError, TypeError, ValueError):
            raise InputError("it is not an ensemble that this version can read") from None
        layout = header.layout
        if not classes_fit(layout.classes, layout.outputs):
            raise InputError("its classes do not match its outputs")
        learners.check(layout.inputs, layout.outputs)
        if len(learners) > MAX_LEARNERS:
            raise InputError(f"it has {len(learners):,} learners, and the limit is {MAX_LEARNERS:,}")
        return cls(learners, layout)


def widened(values: NDArray[Any], own: tuple[str, ...] | None, classes: tuple[str, ...]) -> NDArray[Any]:
    """From a column for each of the `own` classes to one for each of `classes`."""
    if own is None:
        return values
    wide = np.zeros((len(values), len(classes)), values.dtype)
    wide[:, [classes.index(name) for name in own]] = values
    return wide
