from itertools import pairwise
from unittest.mock import patch

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from drdv_fl.features.inputs import Inputs
from drdv_fl.methods.gradients.party import joining
from drdv_fl.patients.batches import Batch


@given(batches=st.lists(st.tuples(st.integers(1, 9), st.integers(1, 2)), max_size=12), wanted=st.integers(0, 20))
def test_every_row_keeps_its_place_and_its_label(batches, wanted):
    def loader():
        # Like some real loaders, it fills the same buffers for every batch.
        X = torch.empty(9, 2)
        y = np.empty(9)
        first = 0
        for count, width in batches:
            y[:] = np.arange(first, first + 9)
            first += count
            X[:] = torch.from_numpy(y)[:, None]
            yield Batch(Inputs.of({"wide": X[:count, :width], "thin": -X[:count, 0]}), y[:count])

    with patch.object(joining, "rows_at_once", lambda *_: wanted):
        found = [
            (rows.keys, [x.tolist() for x in rows.tensors], labels.tolist())
            for rows, labels, _ in joining.join_batches(loader(), 16, torch.device("cpu"))
        ]
    widths = [width for count, width in batches for _ in range(count)]
    assert all(keys == ("thin", "wide") for keys, *_ in found)
    assert [row for _, inputs, labels in found for row in zip(*inputs, labels, strict=True)] == [
        (-place, [place] * width, place) for place, width in enumerate(widths)
    ]
    assert all(len(labels) < wanted + 10 for *_, labels in found)
    assert all(len(y) >= wanted or len(X[1][0]) != len(after[1][0]) for (_, X, y), (_, after, _) in pairwise(found))
