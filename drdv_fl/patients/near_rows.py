"""Whether a party's rows are slightly changed copies of fewer patients.

A row's copies have its label and lie within some radius of it, and then nothing follows up to twice that radius. Among
different patients such a clump is never more likely than its opposite, an empty centre in an occupied ring, because the
ring is at least as large as the centre in any number of dimensions. So clumps are copies if they far outnumber their
opposites, unless they mix labels, as the natural clusters of a coarse table do. Those still show copies if most of them
have one size.
"""

from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from drdv_fl.features.inputs import Inputs
from drdv_fl.numerics.arrays import HOST, slices
from drdv_fl.numerics.randomness import keyed_words
from drdv_fl.patients.equal_rows import even_repeats
from drdv_fl.patients.hashing import Hashes

SKETCH = 16  # numbers that stand for a row
FOLDED = 4096  # a wider row is first folded into this many, which keeps the projection small
SCALE_ROWS = 128  # the first rows, which give each column of a table its scale
REACH = 0.4  # the outer edge of the outermost ring, as a part of the usual distance within a class
RINGS = 9  # each ends at half the squared distance of the one before, so two span a factor of 2
MAX_ASKED = 2048  # the rows whose neighbours are counted
MIN_ASKED = 128
MIN_ASKED_IN_GROUP = 8
MAX_DISTANCES = 2**27  # beyond these, fewer rows are asked, so that the time stays linear
CHUNK_DISTANCES = 2**21
MAX_WITNESSES = 3  # the most neighbours of one row that count as evidence
ODDS = 4  # clumps must be this many times their opposites, and `MARGIN` more
MARGIN = 20
MAX_MIXED = 0.25  # the part of a group's clumps that may hold another label
NOTICEABLE = 0.97  # a count from a sample is too rough to take off any less than this leaves


def only_codes(rows: Inputs) -> bool:
    """Whether the inputs are all indices, such as tokens, and masks. Two of those are equal or not, but never near."""
    return all(tensor.dtype in (torch.int32, torch.int64, torch.bool) for tensor in rows.tensors)


class Sketches:
    """Each row in `SKETCH` numbers of two bytes. A wider one is projected at random, which roughly keeps distances."""

    def __init__(self) -> None:
        self._kept = bytearray()
        self._scales: list[Tensor] = []
        self._centre = torch.zeros(SKETCH, device=HOST)

    def add(self, rows: Inputs) -> None:
        if not self._kept:
            self._scales = [_column_scales(tensor[:SCALE_ROWS]) for tensor in rows.tensors]
            self._centre = self._sketch(rows[:SCALE_ROWS]).median(0).values
        self._kept += (self._sketch(rows) - self._centre).bfloat16().view(torch.int16).numpy().tobytes()

    def rows(self) -> Tensor:
        """All the sketches, (rows, SKETCH). None may be added after this."""
        return torch.frombuffer(self._kept, dtype=torch.bfloat16).view(-1, SKETCH)

    def _sketch(self, rows: Inputs) -> Tensor:
        parts = [
            tensor.float().cpu() / (scales if scales.shape == tensor.shape[1:] else 1)
            for tensor, scales in zip(rows.tensors, self._scales, strict=True)
        ]
        flat = torch.hstack([part.reshape(len(part), -1) for part in parts])
        if flat.shape[1] > FOLDED:
            flat = flat * _random("signs", flat.shape[1]).sign()
            flat = nn.functional.pad(flat, (0, -flat.shape[1] % FOLDED)).view(len(flat), -1, FOLDED).sum(1)
        if flat.shape[1] > SKETCH:
            flat = flat @ _random("projection", FOLDED * SKETCH).view(FOLDED, SKETCH)[: flat.shape[1]]
        return nn.functional.pad(flat, (0, SKETCH - flat.shape[1])).nan_to_num(0, 0, 0)


@lru_cache(maxsize=16)
def _random(use: str, count: int) -> Tensor:
    """Uniform numbers from -1/2 to 1/2. More of them begin with the same."""
    return torch.from_numpy(keyed_words(b"near", use, count) / 2.0**64 - 0.5).float()


def _column_scales(rows: Tensor) -> Tensor:
    """The spread of each column of a table, or its step if it has two values. Any other input keeps its own scale."""
    if rows.ndim != 2 or not rows.is_floating_point():
        return torch.ones((), device=HOST)
    values = rows.float().cpu()
    lowest, highest = values.aminmax(dim=0)
    two_values = ((values == lowest) | (values == highest)).all(0)
    scales = torch.where(two_values, highest - lowest, values.std(0, correction=0))
    # Scaling up a column that hardly varies would magnify any jitter in it.
    varying = scales[scales > 0]
    return scales.clamp(min=float(varying.quantile(0.75)) if len(varying) else 1.0)


def parts_that_count(
    sketches: Tensor, keys: Hashes, labels: Hashes, groups: NDArray[np.uint16], first: NDArray[np.bool]
) -> NDArray[np.float64]:
    """For each group, its patients as a part of its rows. That is 1 unless copies are beyond chance.

    Parameters
    ----------
    sketches : (rows, SKETCH)
    keys, labels : (rows,)
        Hashes of the whole rows, which choose the sample that is asked, and of their labels.
    groups : (rows,)
        Each group, such as a class, is judged on its own, since only one may have been oversampled.
    first : (rows,)
        Whether no earlier row is exactly equal. Only those count here.
    """
    count = int(groups.max()) + 1
    in_all = np.clip(MAX_DISTANCES // len(labels), MIN_ASKED, MAX_ASKED)
    each = max(MIN_ASKED_IN_GROUP, in_all // count)
    members_by_group = (np.flatnonzero((groups == group) & first) for group in range(count))
    asked = [rows[keys[rows].argsort()[:each]] for rows in members_by_group]
    reaches = np.concatenate([np.full(len(rows), _squared_reach(sketches[torch.from_numpy(rows)])) for rows in asked])
    same, other = _neighbours(sketches, labels, first, np.concatenate(asked), reaches)
    group_of = groups[np.concatenate(asked)]

    def total(figures: NDArray[np.generic]) -> NDArray[np.float64]:
        return np.asarray(np.bincount(group_of, figures, count), dtype=np.float64)

    parts = np.ones(count)
    for ring in range(2, RINGS):
        inside = same[:, ring]
        around = same[:, ring - 2] - inside
        # Where rows are exactly equal by chance, the distinct ones lie on a grid, whose clumps are even too.
        if first.all():
            sizes = 1 + inside[around == 0]
            times = even_repeats(sizes, 1 / np.maximum(1, sizes * len(inside) / len(labels)))
            parts = np.minimum(parts, total(1 / (1 + inside).clip(max=times)) / np.bincount(group_of))
        alone = (around == 0) & (other[:, ring - 2] == other[:, ring])
        if (total(alone & (other[:, ring] > 0)) > np.maximum(1, MAX_MIXED * total(alone))).any():
            continue
        clumps = total(inside.clip(max=MAX_WITNESSES) * alone)
        opposites = total(around.clip(max=MAX_WITNESSES) * (inside == 0))
        together = clumps.sum() > ODDS * opposites.sum() + MARGIN
        for group in np.flatnonzero(clumps > ODDS * opposites + MARGIN * (not together)):
            members = group_of == group
            # Where rows are too dense to tell, they count as copied no more often than the usual row elsewhere.
            usual = np.quantile(inside[members & alone], 0.5, method="lower")
            copies = 1 + np.where(alone[members], inside[members], inside[members].clip(max=usual))
            parts[group] = min(parts[group], (1 / copies).mean())
    return np.where(parts < NOTICEABLE, parts, 1)


def _squared_reach(sketches: Tensor) -> float:
    """The upper quartile of the distances is neither one within a clump nor one to an outlier."""
    distances = torch.pdist(sketches[:SCALE_ROWS].float())
    usual = float(distances.quantile(0.75)) if len(distances) else 0.0
    return (REACH * usual) ** 2 or -np.inf


def _neighbours(
    sketches: Tensor, labels: Hashes, first: NDArray[np.bool], asked: NDArray[np.intp], reaches: NDArray[np.float64]
) -> NDArray[np.int64]:
    """How many other `first` rows lie within each ring's outer edge, (2, asked, RINGS).

    First come those with the same label, then those with another. `reaches`, (asked,), are ring 0's squared radii.
    """
    counts = np.zeros(2 * len(asked) * RINGS, dtype=np.int64)
    centres = sketches[torch.from_numpy(asked)].float()
    centre_squares = centres.square().sum(1, keepdim=True)
    for chunk in slices(len(sketches), max(1, CHUNK_DISTANCES // len(asked))):
        points = sketches[chunk].float()
        squares = torch.addmm(points.square().sum(1), centres, points.T, alpha=-2).add_(centre_squares).numpy()
        row, place = np.divmod(np.flatnonzero(squares < reaches[:, None].astype(np.float32)), len(points))
        rings = -np.log2((squares[row, place] / reaches[row]).clip(2.0 ** (0.5 - RINGS), 1))
        neighbour = chunk.start + place
        differs = labels[neighbour] != labels[asked[row]]
        cells = (differs * len(asked) + row) * RINGS + rings.astype(np.int64)
        counts += np.bincount(cells[first[neighbour] & (neighbour != asked[row])], minlength=len(counts))
    return np.flip(np.flip(counts.reshape(2, len(asked), RINGS), 2).cumsum(2), 2)
