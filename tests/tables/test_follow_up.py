"""Tables of times and events."""

import numpy as np
import pytest

from drdv_fl import InputError, Schema, value_parties
from drdv_fl.tables.prepared import Roles, prepare
from tests import cases

BASE = cases.table()
DAYS = np.random.default_rng(0).exponential(100 * np.exp((60 - BASE.age) / 10)).round()
TABLE = BASE.drop(columns="outcome").assign(days=DAYS.clip(0, 150), died=(DAYS < 150) * 1)


@pytest.fixture
def read(tmp_path):
    def reading(table=TABLE, shared=False, **roles):
        table.to_csv(tmp_path / "table.csv", index=False)
        roles = {"party": "hospital", "target": "died", "time": "Days"} | roles
        return prepare([tmp_path / "table.csv"], Roles(**roles), shared)

    return reading


@pytest.mark.parametrize(
    ("codes", "positive"), [((0, 1), []), (("No", "YES"), []), (("Alive", "Dead"), []), ((1, 2), ["2"])]
)
def test_the_event_may_be_written_in_any_usual_way(read, codes, positive):
    table = read(TABLE.assign(died=np.take(codes, TABLE.died)), positive=positive)
    np.testing.assert_array_equal(table.y, TABLE[["days", "died"]])
    assert set(table.schema.features) == {"age", "blood pressure", "smoker"}


@pytest.mark.parametrize(
    ("table", "roles", "message"),
    [
        (TABLE.assign(died=TABLE.died + 1), {}, "with --positive"),
        (TABLE.rename(columns={"died": "censored"}), {"target": "censored"}, "with --positive"),
        (TABLE.assign(days=TABLE.days.mask(TABLE.index == 5, -1)), {}, "row 7.*cannot be negative"),
        (TABLE.assign(months=TABLE.days / 30), {}, "'months'.*--exclude"),
        (TABLE, {"time": None, "task": "survival"}, "with --time"),
        (TABLE, {"task": "regression"}, "cannot go with"),
        (TABLE, {"time": "died"}, "must all differ"),
        (TABLE, {"time": None}, "--time 'days' --target 'died'"),
        (TABLE, {"time": None, "target": "days", "task": "regression"}, "--time 'days' --target 'died'"),
        (BASE.assign(**{"Follow-up (months)": DAYS}), {"time": None, "target": "outcome"}, "follow-up time and its"),
    ],
)
def test_what_is_ambiguous_or_wrong_gets_a_message(read, table, roles, message):
    with pytest.raises(InputError, match=message):
        read(table, **roles)


def test_other_times_are_predictors(read):
    table = BASE.assign(time_in_hospital=DAYS % 14, duration=DAYS % 30)
    assert {"time_in_hospital", "duration"} <= set(read(table, time=None, target="outcome").schema.features)


def test_a_schema_brings_the_task_to_each_site(read, tmp_path):
    read(shared=True).schema.save(tmp_path / "schema.toml")
    schema = Schema.load(tmp_path / "schema.toml")
    tables = dict(list(TABLE.assign(days=TABLE.days.mask(TABLE.index == 0)).groupby("hospital")))
    tables["007"] = tables["007"].assign(died=0)
    valuation = value_parties(schema.network, {name: schema.read(own) for name, own in tables.items()}, features=32)
    assert valuation.status["007"] == "too-few-events" and valuation.patients["Zürich"] == 79
    assert (
        schema.fingerprint
        != schema.model_copy(update={"target": schema.target.model_copy(update={"time": "t"})}).fingerprint
    )
