"""Whatever a loader does, each of its items counts once, or the party declines."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestClassifier
from torch import nn
from torch.utils.data import DataLoader, Dataset, IterableDataset, default_collate

from drdv_fl import value_bagged
from drdv_fl.definitions.errors import PartyError
from drdv_fl.definitions.flags import Flag
from drdv_fl.patients.samplers import drawable_items
from tests import cases

X, y = cases.rows(300)


class Poisson:
    def __init__(self, pool, chance, seed):
        self.pool, self.chance, self.generator = np.array(pool), chance, np.random.default_rng(seed)

    def __iter__(self):
        return (self.pool[self.generator.random(len(self.pool)) < self.chance / 5].tolist() for _ in range(5))


@given(pool=st.sets(st.integers(0, 299), min_size=20), chance=st.floats(0.2, 1), seed=st.integers(0, 99))
def test_a_random_sampler_gives_all_that_it_can_draw_and_nothing_else(pool, chance, seed):
    loader = DataLoader(range(300), batch_sampler=Poisson(list(pool), chance, seed))
    assert drawable_items(loader) == sorted(pool)


def test_a_sampler_that_never_settles_is_refused():
    with pytest.raises(PartyError, match="Hand over the Dataset"):
        drawable_items(DataLoader(range(10**5), batch_sampler=Poisson(range(1000), 1e-3, 0)))


class Flipped(Dataset):
    """Reverses one row in ten, by a generator that no seed reaches."""

    generator = np.random.default_rng(0)

    def __len__(self):
        return len(y)

    def __getitem__(self, index):
        return X[index, ::-1].copy() if self.generator.random() < 0.1 else X[index], y[index]


class Shuffled(IterableDataset):
    def __init__(self, items):
        self.items = items

    def __iter__(self):
        return (self.items[index] for index in torch.randperm(len(self.items)).tolist())


def noisy(batch):
    inputs, labels = default_collate(batch)
    return inputs + 0.1 * torch.randn_like(inputs), labels


ITEMS = list(zip(X, y, strict=True))


@pytest.mark.parametrize("data", [Flipped(), Shuffled(Flipped()), DataLoader(ITEMS, 8, collate_fn=noisy)])
def test_random_rows_are_declined_under_both_methods(data):
    parties = cases.parties() | {"a": data}
    assert cases.value(parties).status["a"] == "random-rows"
    assert value_bagged(RandomForestClassifier(5), parties)[0].status["a"] == "random-rows"


def test_a_stream_may_shuffle_or_be_readable_only_once():
    class Once(IterableDataset):
        items = iter(ITEMS)

        def __iter__(self):
            return self.items

    for stream in (Shuffled(ITEMS), Once()):
        np.testing.assert_allclose(cases.summary(stream, batch_size=7).packed, cases.summary((X, y)).packed, atol=1e-9)


class Notes(nn.Module):
    def __init__(self, masks):
        super().__init__()
        self.masks, self.words, self.head = masks, nn.Embedding(30, 8), nn.Linear(8, 2)

    def forward(self, tokens):
        weights = ((tokens != 1) | (not self.masks))[..., None]
        return self.head((self.words(tokens) * weights).sum(1) / weights.sum(1))


def longest_first(batch):
    notes, labels = zip(*sorted(batch, key=lambda item: -len(item[0])), strict=True)
    return nn.utils.rnn.pad_sequence(notes, batch_first=True, padding_value=1), torch.tensor(labels)


def centred(batch):
    inputs, labels = default_collate(batch)
    return inputs - inputs.mean(0), labels


@pytest.mark.parametrize("masks", [True, False])
def test_padding_leaves_no_trace_whatever_the_batch_size(masks):
    generator = np.random.default_rng(0)
    notes = [(torch.tensor(generator.integers(2, 30, generator.geometric(0.1))), row % 2) for row in range(200)]
    alone = DataLoader([(tokens[None], np.array([label])) for tokens, label in notes], batch_size=None)
    expected = cases.summary(alone, lambda: Notes(masks)).packed
    for size in (16, 512):
        found = cases.summary(DataLoader(notes, 16, collate_fn=longest_first), lambda: Notes(masks), batch_size=size)
        np.testing.assert_allclose(found.packed, expected, atol=1e-3)


def test_rows_that_are_centred_on_their_batch_are_declined():
    with pytest.raises(PartyError) as refusal:
        cases.summary(DataLoader(ITEMS, 16, collate_fn=centred))
    rebuilt = copy.copy(refusal.value)  # as when it leaves a worker process
    assert rebuilt.flag is Flag.BATCH_DEPENDENT and str(rebuilt) == str(refusal.value)
