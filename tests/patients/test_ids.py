"""A patient counts once, in pay, in bags and in every guard."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import BaggingRegressor, RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch.utils.data import ConcatDataset, DataLoader, IterableDataset, TensorDataset

from drdv_fl import value_bagged, value_parties
from drdv_fl.definitions.errors import PartyError
from drdv_fl.methods.bagged.party.fitting import fit_bagged
from drdv_fl.methods.bagged.party.table import read_rows
from drdv_fl.patients.batches import BatchKeys
from tests import cases

X, Y = cases.rows(60)


def visits(X, y, times, drift=0.3, seed=0):
    ids = np.arange(len(y)).repeat(times)
    return X[ids] + drift * np.random.default_rng(seed).normal(size=(len(ids), X.shape[1])), y[ids], ids


def same(first, second):
    torch.testing.assert_close(first.gram(), second.gram())
    return first.classes == second.classes and np.array_equal(first.tally, second.tally)


@given(st.lists(st.integers(1, 6), min_size=60, max_size=60))
def test_a_summary_is_the_sum_of_its_patients_means(times):
    X2, y, ids = visits(X, Y, times)
    features = cases.row_features(X2, cases.SECRET, cases.net64)
    rows = np.column_stack([features, np.ones(len(y)), np.eye(3)[y]])
    expected = sum(rows[ids == patient].T @ rows[ids == patient] / times[patient] for patient in range(60))
    summary = cases.summary((X2, y, ids))
    gram = summary.gram().numpy()
    d = cases.FEATURES
    np.testing.assert_allclose(gram[d:, d:], expected[d:, d:], atol=1e-9)
    # The rotation keeps inner products.
    np.testing.assert_allclose(gram[d:, :d] @ gram[:d, d:], expected[d:, :d] @ expected[:d, d:], rtol=1e-4)
    assert summary.source.rows == sum(times)


class Stream(IterableDataset):
    def __init__(self, *arrays):
        self.rows = list(zip(*arrays, strict=True))
        self.generator = np.random.default_rng(0)
        self.readings = 0

    def __iter__(self):
        self.readings += 1
        return (self.rows[row] for row in self.generator.permutation(len(self.rows)))


def test_ids_may_come_in_any_form():
    X2, y, ids = visits(X, Y, 3)
    texts = [f" P-{number}" if row % 2 else f"p-{number}" for row, number in enumerate(ids)]
    dicts = [{"x": x, "y": label, "who": text} for x, label, text in zip(X2, y, texts, strict=True)]
    expected = cases.summary((X2, y, ids))
    for data in [
        (X2, y, texts),
        (X2, y, pd.Series(ids, dtype="Int64")),
        (X2, y, ids[:, None] * 1.0),
        DataLoader(TensorDataset(*map(torch.tensor, (X2, y, ids))), 7, shuffle=True),
        Stream(X2, y, texts),
    ]:
        assert same(cases.summary(data), expected)
    assert same(cases.summary(DataLoader(dicts, 9), inputs="x", target="y", patient="who"), expected)


@pytest.mark.parametrize(
    "ids", [np.arange(59), np.arange(60) / 2, [None, *range(59)], ["", *"x" * 59], np.full(60, np.nan), np.eye(60)]
)
def test_ids_that_are_missing_or_no_ids_are_refused(ids):
    with pytest.raises(PartyError, match="patient id"):
        cases.summary((X, Y, ids))


def test_a_patient_key_is_not_ignored_where_the_data_has_no_ids():
    with pytest.raises(PartyError, match="patient="):
        cases.summary((X, Y), patient="who")


def test_oversampling_changes_nothing_and_a_loader_is_read_again_only_then():
    plain, tripled = Stream(X, Y), Stream(*(np.concatenate([part] * 3) for part in (X, Y)))
    dataset = TensorDataset(torch.tensor(X), torch.tensor(Y))
    expected = cases.summary(plain)
    assert same(cases.summary(tripled), expected) and same(cases.summary(ConcatDataset([dataset] * 2)), expected)
    assert tripled.readings == 2 * plain.readings


def test_a_stream_that_cannot_be_read_again_is_refused_if_it_must_be():
    class Once(IterableDataset):
        rows = zip(*visits(X, Y, 2), strict=True)

        def __iter__(self):
            return self.rows

    with pytest.raises(PartyError, match="first read"):
        cases.summary(Once())


def table_of(data, task="classification"):
    return read_rows(lambda: data, BatchKeys(), task, cases.SECRET, "", 20)


@pytest.mark.parametrize("read", [cases.summary, table_of])
@pytest.mark.parametrize("form", [lambda *rows: visits(*rows, 30), lambda *rows: visits(*rows, 30, drift=0)[:2]])
def test_every_guard_counts_patients(read, form):
    with pytest.raises(PartyError, match="Only 19 patients"):
        read(form(X[:19], np.arange(19) % 2))
    sent = read(form(X, np.where(np.arange(60) < 4, 2, np.arange(60) % 2)))
    assert getattr(sent, "layout", sent).classes == ("0", "1") and sent.source.rows == 56 * 30


def test_a_number_that_few_patients_have_is_not_sent():
    rare = np.column_stack([X[:, 0], np.arange(60) < 4])
    assert not cases.summary(visits(X, rare, 30)).gram()[-1].any()
    table = table_of(visits(X, rare, 30), "regression")
    assert not any(Y[:, 1].any() for _, Y in [(table.X, table.Y), *table.others])


def test_a_patient_keeps_its_whole_weight_when_one_of_its_rows_is_withheld():
    X2, y, ids = visits(X, Y, 2)
    y[0] = 7
    summary = cases.summary((X2, y, ids), task="classification")
    assert same(summary, cases.summary((X2[1:], y[1:], ids[1:])))


@pytest.mark.parametrize("model", [cases.wide_net, RandomForestClassifier(30)], ids=["gradients", "bagged"])
@pytest.mark.parametrize("drift", [0, 0.2])
def test_five_visits_each_earn_what_one_does(model, drift):
    parties = cases.noisy_parties((300, 400, 250, 350))
    one = value_parties(model, parties, features=128)
    five = value_parties(model, parties | {"a": visits(*parties["a"], 5, drift)}, features=128)
    assert five.shares["a"] == pytest.approx(one.shares["a"], rel=0.1)
    assert (five.patients["a"], five.rows["a"], five.status["a"]) == (300, 1500, "ok")


@pytest.mark.parametrize("model", [cases.wide_net, RandomForestClassifier(10)], ids=["gradients", "bagged"])
def test_a_copy_of_a_peers_visits_is_held(model):
    parties = cases.noisy_parties((300, 400, 250, 350))
    copied = visits(*parties["a"], 5)
    valuation = value_parties(model, parties | {"a": copied, "e": copied}, features=128)
    assert valuation.shares["e"] < 0.01 and "overlap" in valuation.status["e"]


@pytest.mark.parametrize(
    "model", [RandomForestRegressor(40), make_pipeline(StandardScaler(), BaggingRegressor(Ridge(), 40))]
)
def test_no_learner_that_saw_a_patient_judges_it_and_all_visits_are_learnt_from(model):
    noise = np.random.default_rng(1).normal(size=300)
    data = visits(cases.rows(300)[0], noise, 5, drift=0.01)
    table = table_of(data, "regression")
    ensemble, own = fit_bagged(model, table, 0, 1)
    assert abs(np.corrcoef(own.predictions[:, 0], table.Y[:, 0])[0, 1]) < 0.15
    assert len(np.unique(np.vstack([table.X, *(X for X, _ in table.others)]), axis=0)) == 1500
    assert ensemble.predict(table.X).shape == (300, 1)


def test_dict_batches_name_their_ids_for_a_bagged_model_too():
    def loader(rows):
        return DataLoader([dict(zip("xyp", row, strict=True)) for row in zip(*visits(*rows, 2), strict=True)], 50)

    parties = {name: loader(rows) for name, rows in cases.parties().items()}
    valuation, _ = value_bagged(RandomForestClassifier(3), parties, inputs="x", target="y", patient="p")
    assert valuation.patients == {"a": 60, "b": 90, "c": 120}


def test_many_visits_with_outcomes_of_their_own_flag_nobody():
    def site(patients, times, seed):
        generator = np.random.default_rng(seed)
        X = generator.normal(size=(patients * times, 12)).astype("f4")
        return X, np.abs(X).sum(1) + np.sin(3 * X[:, 0]) + generator.normal(size=len(X)), np.arange(len(X)) // times

    parties = {"a": site(1500, 8, 0), "b": site(1500, 8, 1), "c": site(1500, 8, 2), "d": site(8000, 1, 3)}
    valuation = value_parties(cases.wide_net, parties, features=512)
    assert set(valuation.status.values()) == {"ok"}
