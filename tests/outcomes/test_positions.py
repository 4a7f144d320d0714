"""Masks and next tokens."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, StackDataset

from drdv_fl import value_parties
from drdv_fl.definitions.errors import PartyError
from drdv_fl.features.inputs import Inputs
from drdv_fl.features.positions import PositionFeatures
from drdv_fl.numerics.arrays import HOST
from drdv_fl.outcomes.positions import SAMPLES, PositionColumns
from tests import cases
from tests.positions import Language, scans, segmenter, texts

KINDS = {
    "pixels": (segmenter, scans),
    "voxels": (lambda: segmenter(3), lambda count, seed: scans(count, seed, 3, 8)),
    "tokens": (Language, texts),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_payout_targets_hold(kind):
    model, make = KINDS[kind]
    peers = {name: make(size, size) for name, size in {"a": 60, "b": 120, "c": 240}.items()}
    X, y = make(180, 1)

    def pay(seed=0, **own):
        shares = value_parties(model, peers | own, seed=seed).shares
        return sum(shares[name] for name in own)

    honest = pay(d=(X, y))
    assert honest == pytest.approx(0.3, rel=0.1) and pay(1, d=(X, y)) == pytest.approx(honest, abs=0.02)
    assert pay(**{f"d{part}": (X[part::3], y[part::3]) for part in range(3)}) == pytest.approx(honest, rel=0.05)
    assert pay(d=(X[::2], y[::2])) < 0.7 * honest and pay(d=(X, y.roll(1, 0))) < 0.15 * honest
    assert pay(d=(X, y.roll(2, -1))) < 0.9 * honest


def same(first, second):
    torch.testing.assert_close(first.gram(), second.gram(), rtol=1e-4, atol=1e-4)
    return first.outcome == "positions"


def test_a_mask_may_come_in_any_usual_form():
    X, y = scans(30)
    expected = cases.summary((X, y), segmenter)
    for form in (y.bool(), y[:, None], y[:, None].float(), y.numpy().astype("u1"), 0.1 + 0.8 * y):
        assert same(cases.summary((X, form), segmenter, batch_size=7), expected)
    assert cases.summary((X, y), lambda: segmenter(outputs=1)).outputs == 1
    assert cases.summary((X, nn.functional.one_hot(y).movedim(-1, 1)), segmenter).outputs == 2


def test_an_image_is_a_patient_unless_ids_say_otherwise():
    X, y = scans(60)
    assert "Patients: 60." in cases.summary((X, y), segmenter).describe()[1]
    assert "Patients: 20. Rows: 60" in cases.summary((X, y, np.arange(60) // 3), segmenter).describe()[1]
    assert same(cases.summary((X.repeat(2, 1, 1, 1), y.repeat(2, 1, 1)), segmenter), cases.summary((X, y), segmenter))


def test_a_structure_that_few_patients_have_is_not_sent():
    X, y = scans(40)
    y[:4, :3] = 2
    y[:, -1] = 255
    gram = cases.summary((X, y), lambda: segmenter(outputs=3)).gram()
    assert not gram[-1].any() and gram[-2].any()


def test_a_class_that_the_model_lacks_is_named():
    X, y = scans(30)
    with pytest.raises(PartyError, match="A label is 255"):
        cases.summary((X, 255 * y), segmenter)


def test_labels_that_repeat_the_input_are_moved_and_padding_changes_nothing():
    X, y = texts(40)
    whole = torch.cat([X, y[:, -1:]], dim=1)
    padded = nn.functional.pad(whole, (0, 5), value=7)
    mask = (torch.arange(18) < 13).long().expand(40, -1)
    keys = {"inputs": ["input_ids", "attention_mask"], "target": "labels"}
    for labels in (padded, padded.masked_fill(mask == 0, -100)):
        loader = DataLoader(StackDataset(input_ids=padded, attention_mask=mask, labels=labels), 8)
        assert same(cases.summary(loader, Language, **keys), cases.summary((X, y), Language))


def test_a_row_without_a_label_is_no_patient():
    X, y = texts(30)
    y[:5] = -100
    assert cases.summary((X, y), Language).source.rows == 25


def test_several_labels_for_a_whole_row_and_a_series_of_numbers_stay_regression():
    X, _ = cases.rows(30)
    assert cases.summary((X, X[:, :3] > 0)).outcome is None
    series = np.random.default_rng(0).normal(size=(30, 6, 1))
    assert cases.summary((series, 2 * series[:, :, 0]), lambda: nn.Linear(1, 1)).outcome is None


def test_each_class_of_a_mask_gets_as_many_samples():
    labels = np.ones((1, 50, 50), dtype=np.int32)
    labels[0, 7, 7:10] = 2
    labels[0, :3] = 0
    sampled = labels.ravel()[PositionColumns(2, b"").sample(labels)[0]]
    assert np.bincount(sampled) == pytest.approx([0, SAMPLES / 2, SAMPLES / 2], abs=1) and sampled.all()


def test_a_positions_features_are_the_layers_inputs_at_its_place():
    net, rows = segmenter().eval(), Inputs.of(scans(4)[0])
    places = torch.arange(40).view(4, 10) * 6
    found = PositionFeatures(net, rows, 2, 1024, b"", HOST)(rows, places, (16, 16))
    parts = []
    for end, weight in ((0, 1), (2, 1), (4, 1), (6, 3**0.5)):
        values = nn.functional.interpolate(net[:end](rows.tensors[0]), 16).flatten(2).detach()
        chosen = torch.stack([values[row, :, places[row]].T for row in range(4)])
        parts.append(weight * chosen / chosen.square().sum((1, 2), keepdim=True).div(10).sqrt())
    expected = torch.cat(parts, dim=2).flatten(0, 1)
    torch.testing.assert_close(found @ found.T, expected @ expected.T)
