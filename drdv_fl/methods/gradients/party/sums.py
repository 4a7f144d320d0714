"""All that one reading of a party's rows adds up."""

from dataclasses import dataclass

import torch

from drdv_fl.features.sketch import Features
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

    features: Features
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
        features = self.features(counted.batch.rows)
        labels = to_device(self.columns.add(counted.batch.labels, counted.weights), features.device)
        row_weights = None if weights.all_one else to_device(torch.from_numpy(counted.weights), features.device)
        self.gram.add(features, labels, row_weights)
        self.tally.add(counted)
        if self.row_counts is not None:
            self.row_counts.add(counted)
