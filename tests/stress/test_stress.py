from functools import cache

import numpy as np
import pytest

from drdv_fl import InputError, natural_sites, split_table, stress_test, value_parties
from drdv_fl.stress.behaviours import BEHAVIOURS, Scene
from drdv_fl.stress.learner import Learner
from drdv_fl.stress.population import pooled
from drdv_fl.stress.runner import draw_bench
from drdv_fl.stress.truth import Retraining, misplaced, rank_correlation
from tests import brute_force, cases

TABLE = cases.noisy_parties([6000])["a"]
SITES = natural_sites(cases.noisy_parties())


@pytest.fixture(scope="module")
def outcomes():
    return stress_test(cases.wide_net, SITES, draws=3, features=384).outcomes


@pytest.mark.parametrize("name", [name for name, b in BEHAVIOURS.items() if not (b.needs_roster or b.needs_unit)])
def test_no_behaviour_pays(outcomes, name):
    limits = dict.fromkeys(["shuffle", "flip", "constant", "random", "collude"], 0.25) | {"withhold": 0.9}
    assert outcomes[name].ratio < limits.get(name, 1.05)


def test_posing_and_merging_change_little_and_a_copy_is_held(outcomes):
    assert (outcomes["pose"].ratio, outcomes["merge"].ratio) == pytest.approx((1, 1), abs=0.05)
    assert outcomes["copy"].held > 0 and outcomes["copy"].flagged == 3


def test_a_trial_equals_valuing_the_spoiled_parties_afresh():
    bench = draw_bench(cases.wide_net, SITES, 0, 0, cases.FEATURES)
    X, y = bench.draw.parties["b"]
    settings = {"seed": bench.seed, "features": cases.FEATURES}
    trial = bench.attempt("withhold", "b")
    assert trial.honest == value_parties(cases.wide_net, bench.draw.parties, **settings).shares["b"]
    assert (
        trial.share
        == value_parties(cases.wide_net, bench.draw.parties | {"b": (X[::2], y[::2])}, **settings).shares["b"]
    )


@pytest.mark.parametrize("name", BEHAVIOURS)
def test_a_behaviour_changes_the_cheaters_rows_and_leaves_the_draw_alone(name):
    draw = natural_sites(cases.parties(task="regression")).draw(np.random.default_rng(0))
    before = [part.copy() for part in pooled(draw.parties)]
    scene = Scene(draw, "a", "b", Learner(lambda: cases.net(1), draw), np.random.default_rng(0))
    X, y = BEHAVIOURS[name].act(scene)["a"]
    assert len(X) == len(y) and not (np.array_equal(X, scene.X) and np.array_equal(y, scene.y))
    assert all(map(np.array_equal, before, pooled(draw.parties)))


@pytest.mark.parametrize("by", ["size", "label-skew", "clusters"])
def test_a_split_deals_each_row_once_and_holds_others_out(by):
    population = split_table(*TABLE, [50, 100, 300], by=by, specialist=60, late_joiner=70)
    assert list(population.rows.values()) == [50, 100, 300, 60, 70]
    assert len(np.unique(pooled(population.patients)[0], axis=0)) == len(TABLE[1])
    draw = population.draw(np.random.default_rng(0))
    rows = np.concatenate([pooled(draw.parties)[0], pooled(draw.held_out)[0]])
    assert len(np.unique(rows, axis=0)) == len(rows)


def test_each_kind_of_split_makes_its_own_difference():
    def spreads(by):
        patients = split_table(*TABLE, [100] * 5, by=by).patients.values()
        return np.std([y.mean() for _, y in patients]), np.std([X.mean(0) for X, _ in patients], axis=0).mean()

    (labels, inputs), skewed, clustered = map(spreads, ["size", "label-skew", "clusters"])
    assert skewed[0] > 5 * labels and clustered[1] > 5 * inputs


def test_two_classes_each():
    X, y = cases.rows(900)
    assert [len(set(y)) for _, y in split_table(X, y, [50] * 3, by="two-classes").patients.values()] == [2, 2, 2]


def test_a_specialist_alone_holds_its_class():
    X, y = cases.rows(900)
    patients = split_table(X, np.array(["a", "b", "c"])[y], [50, 50], specialist=50).patients
    assert [set(y) for _, y in patients.values()] == [{0, 1}, {0, 1}, {2}]


def test_the_truth_is_the_sum_of_the_shapley_values_of_a_partys_blocks():
    draw = natural_sites(cases.noisy_parties([400] * 2), max_rows=[50, 150]).draw(np.random.default_rng(0))
    learner = Learner(cases.wide_net, draw)
    X, y = pooled(draw.parties)

    @cache
    def losses(*group):
        if not group:
            return np.array([2 * np.square(labels - y.mean()).mean() for _, labels in draw.held_out.values()])
        net = learner.trained({str(i): (X[50 * i : 50 * i + 50], y[50 * i : 50 * i + 50]) for i in group}, 5)
        return np.array([learner.losses(net, rows).double().mean().item() for rows in draw.held_out.values()])

    def worth(group):
        base = np.array([0.25, 0.75])
        final = losses(0, 1, 2, 3)
        remaining = losses(*sorted(group)) - final
        reducible = base @ (losses() - final)
        return -(base @ remaining + 0.5 * np.sqrt(base @ (remaining - base @ remaining) ** 2 + reducible**2))

    blocks = [brute_force.shapley(worth, range(4), block) for block in range(4)]
    assert Retraining(cases.wide_net, draw, 5).values() == pytest.approx(
        {"a": blocks[0], "b": sum(blocks[1:])}, abs=1e-6
    )


def test_the_distance_is_the_part_of_the_pot_that_changes_hands():
    assert misplaced({"a": 3, "b": 1, "c": 0}, {"a": 1, "b": 1, "c": -5}) == 0.25


@pytest.mark.slow
def test_pay_tracks_the_truth_and_a_late_joiner_is_reported():
    population = split_table(*TABLE, [100, 200, 300], label_noise=[0, 0, 0.9], late_joiner=100)
    result = stress_test(cases.wide_net, population, behaviours=[], draws=2, truth=True, features=cases.FEATURES)
    assert result.truth_distance < 0.7 * result.rows_distance and result.truth_correlation > 0.5
    assert len(result.joining) == 2 and 0 < max(result.joining) < 0.1


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        ({"d": 900, "c": 30, "b": 2, "a": 1}, 1),
        ({"a": 4, "b": 3, "c": 2, "d": -50}, -1),
        ({"a": 2, "b": 1, "c": 3, "d": 4}, 0.8),  # 1 - 6 * 2 / (4 * 15)
        ({"a": 1, "b": 1, "c": 2, "d": 2}, 2 / 5**0.5),  # tied parties share their mean rank
        ({"a": 7, "b": 7, "c": 7, "d": 7}, 0),
    ],
)
def test_rank_correlation_has_its_known_values_with_parties_matched_by_name(second, expected):
    first = {"a": 0.1, "b": 0.2, "c": 0.3, "d": 0.4}
    assert rank_correlation(first, second) == pytest.approx(expected)
    assert rank_correlation(second, first) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: stress_test(cases.wide_net, SITES, behaviours=["triple"]), "'triple'. Choose from"),
        (lambda: stress_test(cases.wide_net, SITES, cheater="z"), "No party is named 'z'"),
        (lambda: stress_test(cases.wide_net(), SITES), "factory"),
        (lambda: stress_test(cases.net, SITES), "model"),
        (lambda: stress_test(lambda: cases.net(2), natural_sites(cases.parties())), "3 outputs"),
        (lambda: stress_test(cases.wide_net, SITES, draws=0), "draws"),
        (lambda: stress_test(cases.wide_net, split_table(*TABLE, [20, 3000]), truth=True), "limited to 128"),
        (lambda: split_table(*TABLE, [50, 0]), "Cannot deal"),
        (lambda: split_table(*TABLE, [50, 50], by="age"), "by must be"),
        (lambda: natural_sites({"bern": (TABLE[0], TABLE[1][1:])}), "'bern' needs one label"),
        (lambda: natural_sites(cases.parties(), max_rows=[50, 50]), "max_rows"),
    ],
)
def test_bad_input_is_refused_by_name(call, message):
    with pytest.raises(InputError, match=message):
        call()
