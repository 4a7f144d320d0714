"""Tables in which a patient has several rows."""

import numpy as np
import pandas as pd
import pytest

from drdv_fl import InputError, Schema, allocate, value_parties, write_report
from drdv_fl.simulation.consortium import Consortium
from drdv_fl.tables.findings import findings
from drdv_fl.tables.prepared import Roles, prepare
from tests import cases
from tests.figures import POLICY

PATIENTS = cases.table(120)
# Each hospital numbers its own patients from 0, and Zürich has three visits of each.
NUMBERED = PATIENTS.assign(who=PATIENTS.groupby("hospital").cumcount().map("P{}".format))
ZURICH = NUMBERED[NUMBERED.hospital == "Zürich"]
VISITS = pd.concat([NUMBERED, ZURICH.assign(age=ZURICH.age + 1), ZURICH.assign(who=" " + ZURICH.who.str.lower())])


@pytest.fixture
def read(tmp_path):
    def reading(table, shared=False, **roles):
        table.to_csv(tmp_path / "table.csv", index=False)
        return prepare([tmp_path / "table.csv"], Roles(**{"party": "hospital", "target": "outcome"} | roles), shared)

    return reading


def counts(table):
    consortium = Consortium.of(table)
    return {name: len(np.unique(consortium.data(name)[2])) for name in consortium.parties}


@pytest.mark.parametrize(("column", "option"), [("who", "WHO"), ("Patient ID", None), ("mrn", None)])
def test_the_ids_are_those_that_are_named_or_whose_name_says_so(read, column, option):
    table = read(VISITS.rename(columns={"who": column}), patient=option)
    assert counts(table) == dict.fromkeys(PATIENTS.hospital, 40) and column not in table.schema.features
    assert f"Column {column!r} shows 120 patients, and each counts once." in table.notes and not findings(table)
    assert [len(y) for _, y in Consortium.of(table).with_one_row_each(0).parties.values()] == [40] * 3


def test_a_row_without_an_id_is_a_patient_of_its_own(read):
    table = read(VISITS.assign(who=VISITS.who.mask(VISITS.who == "P0")), patient="who")
    assert (
        counts(table) == {"007": 40, "St Mary, North": 40, "Zürich": 42} and "4 rows without an id" in table.notes[-1]
    )


def test_a_column_that_answers_a_question_or_is_a_predictor_holds_no_ids(read):
    assert read(PATIENTS.assign(patient=PATIENTS.age > 60)).patients is None
    assert read(PATIENTS.assign(subject=PATIENTS.age // 10), predictors=["subject"]).patients is None


@pytest.mark.parametrize(("option", "message"), [("whom", "Did you mean 'who'"), ("outcome", "cannot be the party")])
def test_a_wrong_patient_column_is_named(read, option, message):
    with pytest.raises(InputError, match=message):
        read(VISITS, patient=option)


def test_a_draft_says_nothing_that_rests_on_the_visits_of_a_few_patients(read):
    frequent = pd.concat([NUMBERED, *[NUMBERED[:1].assign(smoker="pipe")] * 9])
    assert "pipe" not in read(frequent, shared=True, patient="who").schema.to_toml()
    with pytest.raises(InputError, match="classes of under 5"):
        read(frequent.assign(outcome=frequent.outcome.mask(frequent.smoker == "pipe", "rabies")), True, patient="who")


def test_a_schema_brings_the_ids_and_the_lacking_columns_to_the_report(read, tmp_path):
    read(VISITS, shared=True, patient="who").schema.save(tmp_path / "schema.toml")
    schema = Schema.load(tmp_path / "schema.toml")
    tables = dict(list(VISITS.groupby("hospital")))
    tables["007"] = tables["007"].drop(columns=["smoker", "who"])
    valuation = value_parties(schema.network, {name: schema.read(own) for name, own in tables.items()}, features=32)
    assert valuation.patients == dict.fromkeys(tables, 40) and valuation.rows["Zürich"] == 120
    out = write_report(allocate(valuation, POLICY), tmp_path / "out")
    assert "007 lacks these columns, which count as missing: smoker, who." in (out / "report.html").read_text("utf-8")
    assert cases.read_payouts(out)["Zürich"]["patients"] == "40"
    found = findings(read(tables["007"], target=None, schema=schema))
    assert any("'who' is absent or empty, so each row counts as a patient" in finding.advice for finding in found)
