"""All that one reading of a party's rows adds up."""

from dataclasses import dataclass

import torch

from drdv_fl.methods.gradients.party.encoders import Encoder
from drdv_fl.methods.gradients.party.gram import RunningGram
from drdv_fl.numerics.arrays import to_device
from drdv_fl.outcomes.protocols import LabelColumns
from drdv_fl.patients.batches import Batch
from drdv_fl.patients.census import Weights
from drdv_fl.patients.changes import RowCounts
from drdv_fl.patients.tally import Tally


@dataclass
class Sums:
    """A row that is withheld is `seen`, and enters nothing else."""

    encoder: Encoder
    columns: LabelColumns
    gram: RunningGram
    tally: Tally
    row_counts: RowCounts | None
    seen: int = 0

    def add(self, batch: Batch, weights: Weights) -> None:
        self.seen += len(batch.rows)
        counted = weights.count(batch, self.columns.keys(batch.labels))
        if not len(counted.weights):
            return
        for features, labels, parts in self.encoder.lines(counted, self.columns):
            line_weights = None if (parts == 1).all() else to_device(torch.from_numpy(parts), features.device)
            self.gram.add(features, to_device(labels, features.device), line_weights)
        self.tally.add(counted)
        if self.row_counts is not None:
            self.row_counts.add(counted)
