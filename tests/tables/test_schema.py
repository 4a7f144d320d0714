import numpy as np
import pandas as pd
import pytest

from drdv_fl import InputError, Schema
from drdv_fl.simulation.consortium import Consortium
from drdv_fl.tables.prepared import Roles, prepare
from tests import cases

TABLE = cases.table()
STORED = cases.ROOT / "tests/tables/version_1/schema.toml"
SCHEMA = Schema.load(STORED)


def test_a_stored_schema_gives_the_arrays_that_it_describes():
    X, y = SCHEMA.read(TABLE)
    pressure = TABLE["blood pressure"]
    columns = [(TABLE.age - 60) / 10, ((pressure - 130) / 15).fillna(0), pressure.isna()]
    np.testing.assert_allclose(X.T, [*columns, TABLE.smoker == "No", TABLE.smoker == "Yes"], atol=1e-6)
    assert (y == (TABLE.outcome == "Died")).all() and (SCHEMA.inputs, SCHEMA.outputs) == (5, 2)


def test_a_stored_schema_keeps_its_fingerprint():
    assert SCHEMA.fingerprint == "c43a9611cbae817756bd893f634c9753a750df785f9b8fd0ea626d37a12030d3"


def test_each_hospital_alone_gets_what_the_pooled_table_gives_it(tmp_path):
    TABLE.to_csv(tmp_path / "all.csv", index=False)
    drafted = prepare([tmp_path / "all.csv"], Roles("hospital", "outcome"), shared=True).schema
    drafted.save(tmp_path / "schema.toml")
    schema = Schema.load(tmp_path / "schema.toml")
    pooled = Consortium.of(prepare([tmp_path / "all.csv"], Roles("hospital", None, schema=schema))).parties
    assert schema.fingerprint == drafted.fingerprint
    for name, rows in TABLE.groupby("hospital"):
        rows.iloc[:, ::-1].rename(columns=str.title).to_csv(tmp_path / "own.csv", index=False, sep=";", decimal=",")
        np.testing.assert_equal(schema.read(tmp_path / "own.csv"), pooled[name])


def test_a_draft_names_no_rare_category_and_no_exact_mean(tmp_path):
    TABLE.assign(smoker=TABLE.smoker.mask(TABLE.index < 4, "Pipe")).to_csv(tmp_path / "own.csv", index=False)
    schema = prepare([tmp_path / "own.csv"], Roles("hospital", "outcome"), shared=True).schema
    assert "pipe" not in schema.to_toml() and schema.features["age"].mean == round(TABLE.age.mean(), 1)


def test_spelling_changes_no_fingerprint_but_a_value_does(tmp_path):
    def changed(old, new):
        (tmp_path / "schema.toml").write_text(STORED.read_text().replace(old, new))
        return Schema.load(tmp_path / "schema.toml")

    for old, new in [("mean", "Mean"), ("features.age", "features.AGE"), ('"yes"', '" Yes"'), ("60", "60.00")]:
        assert changed(old, new).fingerprint == SCHEMA.fingerprint
    schemas = {"a": SCHEMA, "b": SCHEMA, "c": changed("60", "61")}
    summaries = {name: cases.summary(x.read(cases.table(99 + ord(name))), x.network) for name, x in schemas.items()}
    assert cases.score(summaries).status["c"] == "mismatch"
    with pytest.raises(InputError, match="Did you mean 'scale'"):
        changed("scale", "scael")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE.rename(columns={"age": "ages"}), "no column 'age'. Did you mean 'ages'"),
        (TABLE.assign(smoker=TABLE.smoker.str[0]), r"'smoker' has '[YN]' in row \d+, and the schema lists only"),
        (TABLE.assign(outcome=TABLE.outcome.mask(TABLE.index == 8, "Dead")), "'Dead' in row 9, but the classes are"),
        (TABLE.assign(age=pd.cut(TABLE.age, 2, labels=["young", "old"])), "'age' has .* where a number belongs"),
    ],
)
def test_a_table_that_does_not_fit_names_the_cell(table, message):
    with pytest.raises(InputError, match=message):
        SCHEMA.read(table)


def test_a_stored_schema_of_version_3_gives_times_and_events():
    schema = Schema.load(cases.ROOT / "tests/tables/version_3/schema.toml")
    days, died = np.arange(len(TABLE)) % 50, TABLE.outcome == "Died"
    _, y = schema.read(TABLE.assign(outcome=died * 1, days=days, patient_id=np.arange(len(TABLE)) // 2))
    assert schema.patient == "patient_id"
    np.testing.assert_array_equal(y.T, [days, died])
