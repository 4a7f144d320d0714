"""From a party's rows to the lines [features | labels] of its summary: one for each row, or for each of its samples."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from drdv_fl.definitions.errors import PartyError
from drdv_fl.definitions.flags import Flag
from drdv_fl.definitions.limits import Task
from drdv_fl.features.drawing import drawn_network
from drdv_fl.features.kernels import Kernel
from drdv_fl.features.model import ModelSource, model_output, private_copy
from drdv_fl.features.positions import PositionFeatures
from drdv_fl.features.sketch import Features
from drdv_fl.identity.secret import Secret
from drdv_fl.methods.gradients.party.collation import padding_matters
from drdv_fl.methods.recipe import Recipe
from drdv_fl.methods.registry import is_bagged
from drdv_fl.numerics.arrays import slices
from drdv_fl.outcomes.labels import label_columns
from drdv_fl.outcomes.positions import SAMPLES, Grid, PositionColumns
from drdv_fl.outcomes.protocols import LabelColumns
from drdv_fl.patients.batches import Batch
from drdv_fl.patients.census import Counted

PIECE_VALUES = 2**21  # features of positions that are made at once


class Lines(NamedTuple):
    features: Tensor  # (lines, features), on the device
    labels: Tensor  # (lines, columns), in the host's memory
    weights: NDArray[np.float64]  # (lines,)


class Encoder(Protocol):
    @property
    def net(self) -> nn.Module: ...
    @property
    def size(self) -> int:
        """The number of features."""

    def new_columns(self) -> Any:
        """The `LabelColumns` for one reading of the rows."""

    def reads_rows_alone(self, data: Any, recipe: Recipe) -> bool:
        """Whether padding would change the features, so that each row must be read without it."""

    def prepared(self, batches: Iterable[Batch]) -> Iterable[Batch]:
        """The batches with their labels in the form that the columns take. None is empty."""

    def lines(self, counted: Counted, columns: Any) -> Iterator[Lines]: ...


def network_of(recipe: Recipe) -> ModelSource | Kernel:
    """The recipe's model, which must have gradients or be a kernel."""
    if is_bagged(recipe.model):
        raise PartyError(Flag.BAD_MODEL, "A bagged model has no gradients. The server must use DataOOBStrategy.")
    return cast(ModelSource | Kernel, recipe.model)


def encoder_for(first: Batch, recipe: Recipe, task: Task | None, secret: Secret, device: torch.device) -> Encoder:
    """By the `first` batch. Labels belong to positions if both they and the model's output have axes for those."""
    model = network_of(recipe)
    seed = secret.seed("weights")
    key = secret.key("sketch")
    rows = first.rows[[0, -1]].finite()
    if isinstance(model, Kernel):
        model.check(first.rows.tensors[0])
    elif not isinstance(model, nn.Module):
        model = drawn_network(model, secret.key("weights"), rows, device)
        task = task or getattr(model, "drdv_task", None)
    if Grid.may_fit(first.labels, task) and not isinstance(model, Kernel):
        model, _ = private_copy(model, seed, rows, device)
        with torch.no_grad():
            output = model_output(model, rows.to(model))
        if grid := Grid.of(first.labels.shape[1:], output.shape[1:]):
            return _ByPosition(PositionFeatures(model, rows, grid.axes, recipe.features, key, device), grid, key)
    features = Features(model, seed, first.rows, recipe.features, key, device)
    return _ByRow(features, recipe.features, partial(label_columns, first.labels, task, features.gradients.outputs))


@dataclass(frozen=True)
class _ByRow:
    features: Features
    size: int
    columns: Callable[[], LabelColumns]

    @property
    def net(self) -> nn.Module:
        return self.features.gradients.net

    def new_columns(self) -> LabelColumns:
        return self.columns()

    def reads_rows_alone(self, data: Any, recipe: Recipe) -> bool:
        return padding_matters(data, recipe, self.features)

    def prepared(self, batches: Iterable[Batch]) -> Iterable[Batch]:
        return batches

    def lines(self, counted: Counted, columns: LabelColumns) -> Iterator[Lines]:
        rows, labels, _ = counted.batch
        yield Lines(self.features(rows), columns.add(labels, counted.weights), counted.weights)


@dataclass(frozen=True)
class _ByPosition:
    features: PositionFeatures
    grid: Grid
    key: bytes

    @property
    def net(self) -> nn.Module:
        return self.features.net

    @property
    def size(self) -> int:
        return self.features.size

    def new_columns(self) -> PositionColumns:
        return PositionColumns(self.grid.classes, self.key)

    def reads_rows_alone(self, data: Any, recipe: Recipe) -> bool:
        """Padding has no label, and so is never sampled."""
        return False

    def prepared(self, batches: Iterable[Batch]) -> Iterable[Batch]:
        return (batch for batch in map(self.grid.numbered, batches) if len(batch.rows))

    def lines(self, counted: Counted, columns: PositionColumns) -> Iterator[Lines]:
        rows, labels, _ = counted.batch
        for piece in slices(len(rows), max(1, PIECE_VALUES // (SAMPLES * self.size))):
            places = columns.sample(labels[piece])
            sampled = np.take_along_axis(labels[piece].reshape(len(places), -1), places, axis=1)
            features = self.features(rows[piece], torch.from_numpy(places), labels.shape[1:])
            weights = counted.weights[piece]
            yield Lines(features, columns.add(sampled, weights), weights.repeat(SAMPLES) / SAMPLES)
