from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils import data as torch_data
from torch.utils.data import DataLoader, StackDataset, TensorDataset

from drdv_fl.definitions.errors import PartyError
from tests import brute_force, cases

X, y = cases.rows(70)
DATASET = TensorDataset(torch.tensor(X), torch.tensor(y))
D = cases.FEATURES


class Stream(torch_data.IterableDataset):
    def __iter__(self):
        return iter(zip(X, y, strict=True))


@given(seed=st.integers(0, 99), batch_size=st.integers(1, 80))
def test_it_is_the_rotated_gram_matrix_whatever_the_batch_size(seed, batch_size):
    X, y = cases.rows(70, seed)
    block = np.column_stack([brute_force.raw_features(cases.net64, X), np.eye(3)[y]])
    plain = block.T @ block
    gram = cases.summary((X, y), batch_size=batch_size).gram().numpy()
    np.testing.assert_allclose(np.linalg.eigvalsh(gram), np.linalg.eigvalsh(plain), atol=1e-9)
    np.testing.assert_array_equal(gram[D:, D:], plain[D:, D:])
    assert np.linalg.norm(gram[:D, :D] - plain[:D, :D]) > 0.5 * np.linalg.norm(plain[:D, :D])


def test_the_width_of_the_strips_changes_nothing(monkeypatch):
    whole = cases.summary((X, y), batch_size=9).packed
    monkeypatch.setattr("drdv_fl.methods.gradients.party.gram.STRIP_COLUMNS", {"cpu": 10})
    np.testing.assert_allclose(cases.summary((X, y), batch_size=9).packed, whole, atol=1e-10)


def test_the_same_period_gives_the_same_summary_and_another_period_another():
    first, again, later = (cases.summary((X, y), period=period).packed for period in ("2027", "2027", "2028"))
    assert (first == again).all() and not np.allclose(first, later)


@pytest.mark.parametrize(
    "data",
    [
        DATASET,
        (pd.DataFrame(X, index=range(100, 170)), pd.Series(y, index=range(100, 170))),
        (X.tolist(), y[:, None]),
        DataLoader(DATASET, batch_size=16, shuffle=True, drop_last=True),
        DataLoader(DATASET, sampler=torch_data.WeightedRandomSampler(range(1, 71), 9)),
        DataLoader(DATASET, batch_sampler=torch_data.BatchSampler(torch_data.RandomSampler(DATASET), 16, True)),
        DataLoader(torch_data.ConcatDataset([DATASET] * 2), sampler=torch_data.SubsetRandomSampler(range(70))),
        DataLoader(Stream(), batch_size=16, drop_last=True),
        DataLoader([(X, y)], batch_size=None),
        (DataLoader(StackDataset(img=X, label=y, note=["x"] * 70), 16, True), DataLoader([])),
    ],
)
def test_every_form_of_the_same_rows_gives_the_same_summary(data):
    found = cases.summary(data, inputs="img", target="label")
    np.testing.assert_array_equal(found.packed, cases.summary((X, y)).packed)


def test_a_loaders_own_generator_is_not_advanced():
    generator = torch.Generator().manual_seed(0)
    before = generator.get_state()
    cases.summary(DataLoader(DATASET, shuffle=True, generator=generator))
    assert generator.get_state().equal(before)


@pytest.mark.parametrize("batch_size", [3, 512])
def test_a_class_of_under_five_rows_leaves_no_trace(batch_size):
    labels = np.where(np.arange(70) % 20 == 0, "rare", y.astype(str))
    found = cases.summary((X, labels), batch_size=batch_size)
    kept = labels != "rare"
    assert found.classes == ("0", "1", "2")
    np.testing.assert_allclose(found.packed, cases.summary((X[kept], labels[kept])).packed, atol=1e-10)


@given(cases_at=st.sets(st.integers(0, 69) | st.integers(0, 5), max_size=7), batch_size=st.integers(1, 9))
def test_a_float_outcome_with_under_five_cases_is_declined(cases_at, batch_size):
    labels = np.isin(np.arange(70), list(cases_at)).astype(float)
    with pytest.raises(PartyError, match="constant but for") if 0 < len(cases_at) < 5 else nullcontext():
        assert cases.summary((X, labels), batch_size=batch_size).gram()[D, -1] == len(cases_at)


@pytest.mark.parametrize(
    ("labels", "task", "classes"),
    [
        (y.astype(float), None, None),
        (y > 0, None, ("0", "1")),
        (pd.Series(y).map(dict(enumerate("xyz"))), None, ("x", "y", "z")),
        (y + 7, "regression", None),
        (y + 7.0, "classification", ("7", "8", "9")),
    ],
)
def test_the_task_follows_the_labels_unless_it_is_given(labels, task, classes):
    assert cases.summary((X, labels), task=task).classes == classes


@pytest.mark.parametrize(
    ("data", "flag"),
    [
        ((X[:0], y[:0]), "no-rows"),
        (DataLoader([]), "no-rows"),
        ((X[:19], 0 * y[:19]), "too-few-rows"),
        ((X, (np.arange(70) < 2).astype(float)), "too-few-cases"),
        ((np.vstack([X[1:], np.full(5, np.inf)]), y), "not-finite"),
        ((X, np.append(y[1:], np.nan)), "not-finite"),
        ((X, y[1:]), "wrong-shape"),
        ((X, np.eye(3, dtype=int)[y].astype(str)), "wrong-shape"),
        (StackDataset(img=X, label=y), "wrong-shape"),
        (None, "wrong-shape"),
        ((X, y + 1), "bad-labels"),
        ((X, ["yes"] * 69 + [None]), "bad-labels"),
        ((X[:, :4], y), "bad-model"),
    ],
)
def test_unusable_data_is_declined_with_its_reason(data, flag):
    with pytest.raises(PartyError) as caught:
        cases.summary(data)
    assert caught.value.flag == flag


class Pair(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.net = cases.net64()

    def forward(self, first, second):
        return {"logits": self.net(torch.cat([first, second], dim=1))}


class Joined(Pair):
    """Its parameters have the same names, by which they are drawn."""

    def forward(self, x):
        return self.net(x)


@pytest.mark.parametrize(
    "give",
    [
        lambda a, b, y: (((a, b), y), {}),
        lambda a, b, y: (({"second": b, "first": a}, y), {}),
        lambda a, b, y: (StackDataset(StackDataset(a, b), y), {}),
        lambda a, b, y: (StackDataset(first=a, second=b, y=y, row=y), {"inputs": ["first", "second"], "target": "y"}),
    ],
)
def test_several_inputs_give_the_summary_of_the_joined_ones(give):
    X, y = cases.rows(62)
    data, keys = give(X[:, :2], X[:, 2:], y)
    found = cases.summary(data, Pair, batch_size=20, **keys)
    np.testing.assert_allclose(found.packed, cases.summary((X, y), Joined).packed, atol=1e-10)


def test_several_labels_a_row_are_columns_and_a_rare_one_leaves_as_a_constant():
    X, _ = cases.rows(60)
    labels = np.column_stack([X[:, :2] > 0, np.arange(60) >= 2])
    hidden = np.column_stack([X[:, :2] > 0, np.ones(60)])
    np.testing.assert_allclose(cases.summary((X, labels)).packed, cases.summary((X, hidden)).packed, atol=1e-10)
    with pytest.raises(PartyError, match="constant but for"):
        cases.summary((X, np.eye(3, dtype=int)[np.where(labels[:, 2], labels[:, 0], 2)]))
