"""Tables as hospitals keep them: each either reads as the clean one does, or its fault is named."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drdv_fl import InputError, Schema
from drdv_fl.simulation.consortium import Consortium
from drdv_fl.tables import leaks
from drdv_fl.tables.cells import Column
from drdv_fl.tables.findings import findings
from drdv_fl.tables.prepared import Roles, prepare
from tests import cases

TABLE = cases.table()
ROWS = np.arange(len(TABLE))
ZURICH = TABLE.hospital == "Zürich"
STORED = cases.ROOT / "tests/tables/version_1/schema.toml"


@pytest.fixture
def read(tmp_path):
    def reading(table, shared=False, **roles):
        table.to_csv(tmp_path / "table.csv", index=False)
        return prepare([tmp_path / "table.csv"], Roles(**{"party": "hospital", "target": "outcome", **roles}), shared)

    return reading


def inputs(table):
    return table.schema.encode(table.columns)


@pytest.mark.parametrize("wild", [999, 99999, -1e300])
def test_a_wild_cell_changes_no_other_row(read, wild):
    found = read(TABLE.assign(age=TABLE.age.mask(ROWS == 5, wild)))
    np.testing.assert_allclose(inputs(found)[ROWS != 5, 0], inputs(read(TABLE[ROWS != 5]))[:, 0], atol=1e-6)
    assert inputs(found)[5, 0] == 5 * np.sign(wild)


def test_a_wild_label_is_refused_and_a_long_tail_is_not(read):
    bills = np.exp(2 * cases.rows(240)[0][:, 4])
    np.testing.assert_allclose(read(TABLE.assign(outcome=bills)).y, bills)
    with pytest.raises(InputError, match=r"'outcome' has '99999.0' in row 7, far from"):
        read(TABLE.assign(outcome=np.where(ROWS == 5, 99999, np.log(bills))))


@pytest.mark.parametrize("code", ["> 75", ">=75", "≥ 75", "75+", "75 or older", ">75,0"])
def test_a_bound_counts_as_its_number(read, code):
    coded = TABLE.assign(age=TABLE.age.astype(int).astype(str).mask(TABLE.age > 75, code))
    capped = TABLE.assign(age=TABLE.age.clip(upper=75))
    np.testing.assert_array_equal(inputs(read(coded)), inputs(read(capped)))
    np.testing.assert_equal(Schema.load(STORED).read(coded), Schema.load(STORED).read(capped))


def test_bounds_alone_are_categories(read):
    banded = TABLE.assign(age=np.where(TABLE.age < 65, "<65", ">=65"))
    assert read(banded).schema.features["age"].categories == ("<65", ">=65")
    with pytest.raises(InputError, match="where a number belongs"):
        Schema.load(STORED).read(banded)


SHUFFLED = np.random.default_rng(0).permutation(9000)[:240]


@pytest.mark.parametrize(
    ("name", "numbers"),
    [
        ("akte", SHUFFLED + np.resize([900_000, 10_000, 30_000], 240)),
        ("akte", TABLE.sample(frac=1, random_state=0).groupby("hospital").cumcount()),
        ("Record No.", SHUFFLED),
        ("case_number", SHUFFLED % 100),
    ],
)
def test_a_record_number_is_left_out(read, name, numbers):
    assert f"Left out, as identifiers: {name!r}." in read(TABLE.assign(**{name: numbers})).notes


@pytest.mark.parametrize("name", ["age_at_index", "charlson index", "cell_number", "number_inpatient"])
def test_a_measurement_is_kept_whatever_its_name_ends_in(read, name):
    assert read(TABLE.rename(columns={"age": name})).schema.features[name] == read(TABLE).schema.features["age"]


def test_bills_that_all_differ_and_ages_that_separate_the_sites_are_kept(read):
    table = TABLE.assign(bill=SHUFFLED, age=TABLE.age + np.resize([-100, 0, 100], 240))
    assert {"bill", "age"} <= set(read(table).schema.features)


def test_a_site_that_lacks_a_column_takes_part_and_is_named(read, tmp_path, caplog):
    files = {name: rows.drop(columns="hospital") for name, rows in TABLE.groupby("hospital")}
    files["Zürich"] = files["Zürich"].drop(columns="age")
    for name, rows in files.items():
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    paths = [tmp_path / f"{name}.csv" for name in files]
    found = Consortium.of(prepare(paths, Roles(None, "outcome")))
    np.testing.assert_equal(found.parties, Consortium.of(read(TABLE.assign(age=TABLE.age.mask(ZURICH)))).parties)
    assert any(note.startswith("At 'Zürich': Column 'age' is absent") for note in found.notes)

    schema = Schema.load(STORED)
    np.testing.assert_equal(schema.read(files["Zürich"]), schema.read(files["Zürich"].assign(age=np.nan)))
    assert "lacks the columns ['age']" in caplog.text
    with pytest.raises(InputError, match="lacks most of the predictors"):
        schema.read(TABLE[["age", "outcome"]])


def test_the_order_of_classes_and_categories_counts_only_in_version_1(tmp_path):
    text = STORED.read_text().replace('positive = ["died"]', "")
    swapped = text.replace('"died", "lived"', '"lived", "died"').replace('"no", "yes"', '"yes", "no"')

    def load(text):
        (tmp_path / "schema.toml").write_text(text)
        return Schema.load(tmp_path / "schema.toml")

    for version in ("", "version = 2"):
        schema = load(swapped.replace("version = 1", version))
        assert schema.fingerprint == load(text).fingerprint
        np.testing.assert_equal(schema.read(TABLE), load(text).read(TABLE))
    X, y = load(swapped).read(TABLE)
    assert (y == (TABLE.outcome == "Died")).all() and (X[:, -2] == (TABLE.smoker == "Yes")).all()
    numbered = text.replace('"died", "lived"', "10, 9, 2").replace("version = 1", "")
    assert load(numbered).target.classes == ("2", "9", "10")


@pytest.mark.parametrize("troponin", [np.where(ROWS == 17, 4731, np.nan), np.where(ROWS < 4, 4731, 0)])
def test_a_draft_leaves_out_a_column_that_rests_on_a_few_patients(read, troponin):
    assert "troponin" not in read(TABLE.assign(troponin=troponin), shared=True).schema.to_toml()


def test_a_draft_does_not_depend_on_the_few_highest_values(read):
    highest = TABLE.age.rank(method="first", ascending=False) <= 4
    assert read(TABLE.assign(age=TABLE.age + 30 * highest), shared=True).schema == read(TABLE, shared=True).schema


def test_a_draft_names_no_rare_class(read):
    table = TABLE.assign(outcome=TABLE.outcome.mask(ROWS < 2, "rabies"))
    assert "rabies" not in read(table, shared=True, positive=["died"]).schema.to_toml()
    for positive in ([], ["rabies", "died"]):
        with pytest.raises(InputError, match="'outcome' has classes of under 5 rows"):
            read(table, shared=True, positive=positive)


PRESSURE = TABLE["blood pressure"]
FAULTS = {
    "'blood pressure' is typically 1": TABLE.assign(**{"blood pressure": PRESSURE.mask(ZURICH, PRESSURE / 7.5)}),
    "'age' has -1 in 8 of its rows": TABLE.assign(age=TABLE.age.mask(ROWS % 30 == 0, -1)),
    "'age' has 999 in 8 of its rows": TABLE.assign(age=TABLE.age.mask(ROWS % 30 == 0, 999)),
    "'age' has 6100, far from": TABLE.assign(age=TABLE.age.mask(ROWS == 0, 6100)),
    "equal an earlier one in every column used: 80": pd.concat([TABLE, TABLE[ZURICH]]).assign(
        lab=lambda x: SHUFFLED[x.index] / 7, bill=lambda x: SHUFFLED[::-1][x.index] / 3
    ),
    "'age' alone explains": TABLE.assign(outcome=TABLE.outcome.mask(ZURICH, np.where(TABLE.age > 60, "Died", "Lived"))),
}


@pytest.mark.parametrize("advice", FAULTS)
@pytest.mark.parametrize("given_schema", [False, True])
def test_a_fault_at_one_site_is_named_with_its_column(read, advice, given_schema):
    schema = read(FAULTS[advice], shared=True).schema if "equal" in advice else Schema.load(STORED)
    (finding,) = findings(read(FAULTS[advice], **{"target": None, "schema": schema} if given_schema else {}))
    assert finding.party == "Zürich" and advice in finding.advice


def test_another_spelling_at_one_site_is_named(read):
    (finding,) = findings(read(TABLE.assign(smoker=TABLE.smoker.mask(ZURICH, TABLE.smoker.str[0]))))
    assert finding.party == "Zürich" and "'smoker' has values that no other hospital has" in finding.advice


def test_a_clean_table_has_no_findings_even_with_few_distinct_rows(read):
    coarse = TABLE.assign(age=TABLE.age > 60, **{"blood pressure": PRESSURE > 130}, ward=TABLE.hospital + " A")
    assert findings(read(TABLE)) == findings(read(TABLE, target=None, schema=Schema.load(STORED))) == []
    assert findings(read(coarse)) == []


@given(seed=st.integers(0, 999), rows=st.integers(20, 600), distinct=st.integers(2, 600), steps=st.integers(2, 12))
def test_the_quick_pass_hides_no_leak_that_the_tree_finds(seed, rows, distinct, steps):
    generator = np.random.default_rng(seed)
    codes = (distinct * generator.random(rows) ** 3).astype(int)
    labels = generator.integers(2, size=steps)[codes * steps // distinct] ^ (generator.random(rows) < 0.02)
    column = Column("x", np.arange(distinct, dtype=float), codes)
    found = leaks.find_leaks([column], labels, 2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(leaks, "WORTH_A_TREE", -1)
        assert found == leaks.find_leaks([column], labels, 2)
