import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from drdv_fl import Schema
from tests import cases

HEART = "age,sex,cp,trestbps,chol,fbs,restecg,thalach,exang,oldpeak,slope,ca,thal,num"
STROKE = "AGE,SEX,RDELAY,RCONSC,RSLEEP,RATRIAL,RSBP,STYPE"


@pytest.mark.parametrize(("method", "sign"), [("deviation", 1), ("data-oob", -1)])
def test_value_points_to_a_wrong_label_by_its_row_in_the_file(run, method, sign):
    table = (
        cases.table()
        .drop(columns="hospital")
        .assign(outcome=lambda x: (x.age > 60).map({True: "=old", False: "young"}))
    )
    table.loc[wrong := table.age.idxmax(), "outcome"] = "young"
    table.loc[0, "outcome"] = None
    Path("own.csv").write_text("Our patients\n" + table.to_csv(index=False))
    text = run(f"value own.csv --target outcome --allow-leak age --method {method}")
    values = pd.read_csv("values.csv", index_col="row")
    assert (sign * values.value).idxmax() == wrong + 3 and f"rows {wrong + 3}," in text and "1 rows dropped" in text
    assert list(values.index) == list(range(4, 243)) and set(values.label) == {"'=old", "young"}
    assert "already exists" in run("value own.csv --target outcome", code=1)


def test_check_passes_a_clean_table_and_lists_every_fault_of_another(run):
    table, schema = cases.table(), cases.ROOT / "tests/tables/version_1/schema.toml"
    table.to_csv("own.csv", index=False)
    assert "Nothing looks wrong" in run("check own.csv --schema", schema)
    table.assign(age=12 * table.age, smoker=table.smoker.mask(table.index < 3, "Pipe")).to_csv("own.csv", index=False)
    text = run("check own.csv --schema", schema, code=1)
    assert "against 60 in the schema" in text and "does not list in 3 rows, such as 'pipe'" in text
    table.assign(age="old", smoker="J").to_csv("own.csv", index=False)
    text = run("check own.csv --schema", schema, code=1)
    assert "'age' has 'old'" in text and "'smoker' has 'J'" in text


def test_only_the_listed_predictors_are_used(run):
    cases.table().to_csv("own.csv", index=False)
    run("schema own.csv --target outcome --predictors Age --predictors smoker")
    assert list(Schema.load("schema.toml").features) == ["age", "smoker"]


@pytest.mark.parametrize("command", ["simulate", "stress", "value", "schema"])
@pytest.mark.parametrize("option", ["--features age,smoker", "--features=age", "--features 256"])
def test_features_on_a_table_is_refused_with_the_option_to_use(run, command, option):
    cases.table().to_csv("own.csv", index=False)
    assert "use --predictors" in run(f"{command} own.csv --target outcome --out out {option}", code=1)
    assert not Path("out").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("files", "options", "parties"),
    [
        ("heart_disease/processed.*", f"--columns {HEART} --target num --positive 1,2,3,4", 4),
        ("ist/*", f"--party COUNTRY --target ID14 --predictors {STROKE} --min-rows 500", 36),
        ("diabetes_130/diabetic*", "--party admission_type_id --target readmitted", 8),
        ("california_housing/*", "--party ocean_proximity --target median_house_value --task regression", 5),
        ("uber_lyft_boston/*Lyft*", "--party source --target 'lyft price' --allow-leak name,product_id", 12),
        ("uber_lyft_boston/*Uber*", "--party source --target 'uber price' --allow-leak name,product_id", 12),
    ],
)
def test_each_public_table_runs_as_it_is(run, real_data, files, options, parties):
    tables = sorted(real_data.glob(files))
    run("simulate --budget 1000 --currency EUR --rounds 1 --out out", *tables, *shlex.split(options))
    payouts = pd.read_csv("out/payouts.csv")
    assert len(payouts) == parties and (payouts.amount + payouts.held).sum() == pytest.approx(1000)
    assert (payouts.status == "ok").sum() >= 3


def test_three_tables_in_one_file_are_refused_where_the_second_begins(run, real_data):
    assert "'discharge_disposition_id' in row 11" in run(
        "value --target description", real_data / "diabetes_130/IDs_mapping.csv", code=1
    )


@pytest.mark.parametrize("method", ["deviation", "data-oob"])
def test_simulate_pays_for_patients_and_shows_their_rows(run, method):
    table = cases.table().assign(who=lambda x: x.index)
    own = table[table.hospital == "007"]
    pd.concat([table, own.assign(age=own.age + 1), own.assign(age=own.age + 2)]).to_csv("visits.csv", index=False)
    options = f"--party hospital --patient who --target outcome --budget 900 --currency EUR --method {method}"
    assert "shows 240 patients" in run(f"simulate visits.csv {options} --rounds 1 --out out")
    line = cases.read_payouts("out")["007"]
    assert (line["patients"], line["rows"]) == ("80", "240") and float(line["amount"]) < 400


def test_summarise_reads_the_ids_of_a_table_and_of_arrays(run, consortium):
    Path("policy.toml").write_text('budget = "900"\ncurrency = "EUR"')
    Path("site.toml").write_text('key = "keys/a.key"\nroster = "keys/roster.toml"\npolicy = "policy.toml"')
    cases.table().assign(who=lambda x: x.index // 2).to_csv("own.csv", index=False)
    X, y = cases.rows(240)
    np.savez("own.npz", X=X, y=y, patients=np.arange(240) // 2)
    schema = cases.ROOT / "tests/tables/version_1/schema.toml"
    for data in (f"own.csv --schema {schema} --patient who", "own.npz --model tests.cases:net"):
        text = run(f"summarise site.toml --period 2027 --preview --features 32 --data {data}")
        assert "Patients: 120. Rows: 240" in text
