import gzip

import numpy as np
import openpyxl
import pandas as pd
import pytest

from drdv_fl import InputError
from drdv_fl.simulation.consortium import Consortium
from drdv_fl.tables.prepared import Roles, prepare
from tests import cases

TABLE = cases.table()
CLEAN = TABLE.to_csv(index=False)
ROWS = np.arange(len(TABLE))


def read(paths, **roles):
    return Consortium.of(prepare(paths, Roles(**{"party": "hospital", "target": "outcome", **roles})))


@pytest.fixture
def load(tmp_path):
    def load(content, name="table.csv", **roles):
        content = content.to_csv(index=False) if isinstance(content, pd.DataFrame) else content
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read([tmp_path / name], **roles)

    return load


def test_text_and_gaps_become_numbers(load):
    consortium = load(CLEAN)
    assert list(consortium.parties) == ["007", "St Mary, North", "Zürich"] and consortium.classes == 2
    X, y = consortium.parties["Zürich"]
    own = TABLE[TABLE.hospital == "Zürich"]
    np.testing.assert_allclose(X[:, 0], (own.age - TABLE.age.mean()) / TABLE.age.std(ddof=0), atol=1e-6)
    indicators = [own["blood pressure"].isna(), own.smoker == "No", own.smoker == "Yes"]
    np.testing.assert_array_equal(X[:, 2:].T, indicators)
    np.testing.assert_array_equal(y, own.outcome == "Lived")
    assert np.isfinite(X).all()


VARIANTS = {
    "semicolons and decimal commas": TABLE.to_csv(index=False, sep=";", decimal=","),
    "a comma in a name": TABLE.rename(columns={"age": "age, years"}).to_csv(index=False, sep=";"),
    "tabs": TABLE.to_csv(index=False, sep="\t"),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "quoted": TABLE.to_csv(index=False, quoting=1),
    "title": "Outcome by hospital, 2026\n\n,,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n007", "\n\n,,,,\n007") + "\n\n",
    "repeated header": CLEAN.replace("\n007", "\n" + CLEAN.splitlines()[0] + "\n007", 1),
    "total row": CLEAN + "Total,14400,26000,,\n",
    "decomposed accents": CLEAN.replace("ü", "u\u0308", 5),
    "dates": TABLE.assign(seen=pd.date_range("2026-01-01", periods=len(TABLE)).strftime("%d.%m.%Y")),
    "few dates": TABLE.assign(seen=np.resize(["2026-01-05", "2026-02-01 10:30"], 240), admitDate=ROWS % 9),
    "dates as numbers": TABLE.assign(seen=20260101 + ROWS % 28, month=np.resize(["Jan 2026", "Feb-26"], 240)),
    "recurring patients": TABLE.assign(patient_id=ROWS % 50, case=[10**7 + pow(7, int(i), 1000003) for i in ROWS]),
    "notes": TABLE.assign(note=[f"seen again on the ward in bed {i % 40}" for i in ROWS]),
    "footnote": CLEAN + "\nSource: our registry\n",
    "full stop": CLEAN.replace("Died", "Died.", 3),
    "row index": TABLE.to_csv(),
    "header case": TABLE.rename(columns=lambda name: f" {name.upper()} "),
    "cell case": TABLE.assign(
        **{
            name: TABLE[name].mask(ROWS < 40, TABLE[name].str.upper() + " ")
            for name in ("hospital", "smoker", "outcome")
        }
    ),
    "column order": TABLE.iloc[:, ::-1],
    "question marks": TABLE.to_csv(index=False, na_rep="?"),
    "NA": TABLE.to_csv(index=False, na_rep="NA"),
    "identifiers": TABLE.assign(patient=ROWS + 100, note=[f"seen {i}" for i in ROWS], country="CH"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_file_as_people_save_it_gives_the_same_consortium(load, variant):
    np.testing.assert_equal(load(VARIANTS[variant]).parties, load(CLEAN).parties)


def test_gzip_is_read(load):
    np.testing.assert_equal(load(gzip.compress(CLEAN.encode()), "table.csv.gz").parties, load(CLEAN).parties)


def test_what_is_dropped_is_said(load):
    table = TABLE.assign(record=ROWS, hospital=TABLE.hospital.mask(ROWS < 3), outcome=TABLE.outcome.mask(ROWS < 8))
    notes = " ".join(load(table).notes)
    assert "232 rows used. 3 rows dropped, since 'hospital' is missing. 5 rows dropped, since 'outcome'" in notes
    assert "Left out, as identifiers: 'record'" in notes


def test_an_integer_target_with_many_values_needs_a_flag(load):
    with pytest.raises(InputError, match=r"'age' holds \d+ different integers.*--task"):
        load(CLEAN, target="age")
    assert load(CLEAN, target="age", task="regression").classes is None
    assert load(CLEAN, target="age", task="classification").classes == TABLE.age.nunique()
    positives = sum(y.sum() for _, y in load(CLEAN, target="age", positive=["60", "61.0"]).parties.values())
    assert positives == TABLE.age.isin([60, 61]).sum()


@pytest.mark.parametrize(
    ("target", "leak"),
    [
        ("outcome", np.where((TABLE.outcome == "Died") ^ (ROWS % 50 == 0), "morgue", "home")),
        ("outcome", np.where(TABLE.outcome == "Died", ROWS % 90, np.nan)),
        ("blood pressure", np.exp(TABLE["blood pressure"] / 5)),
    ],
)
def test_a_column_that_gives_the_target_away_needs_a_flag(load, target, leak):
    table = TABLE.assign(discharge=leak)
    np.testing.assert_equal(
        load(table, target=target, exclude=["Discharge"]).parties, load(CLEAN, target=target).parties
    )
    with pytest.raises(InputError, match=r"give the target away.*'discharge'"):
        load(table, target=target)
    assert "'discharge'" in " ".join(load(table, target=target, allow_leak=["discharge"]).notes)


@pytest.mark.parametrize(
    ("content", "roles", "message"),
    [
        (CLEAN, {"target": "outcom"}, "Did you mean 'outcome'"),
        (CLEAN, {"predictors": ["agee"]}, "Did you mean 'age'"),
        (CLEAN, {"predictors": ["outcome"]}, "must all differ"),
        (CLEAN, {"positive": ["dead"]}, "'dead'.*'died', 'lived'"),
        (CLEAN, {"task": "regression"}, "needs numbers"),
        (CLEAN, {"exclude": ["age", "smoker", "blood pressure"]}, "No column is left"),
        (CLEAN.encode("cp1252"), {}, "not UTF-8"),
        ("", {}, "header"),
        (CLEAN.splitlines()[0], {}, "No row has both"),
        (CLEAN + "007,1,2,No,Died,extra\n", {}, "line 242"),
        (CLEAN + "007,6o,2,No,Died\n", {}, "'age' has '6o' in row 242"),
        (TABLE.assign(visits=[*ROWS[1:] % 15, "two"]), {}, "'visits' has 'two' in row 241"),
        (TABLE.to_csv(index=False, header=False).replace("St Mary, North", "1"), {}, "There is no column|no header"),
        (cases.table(1200).assign(code=[f"c{i}" for i in range(1200)]), {"predictors": ["code"]}, "limit is 1,000"),
        (cases.table(300).assign(outcome=[f"c{i}" for i in range(300)]), {}, "300 classes, and the limit is 256"),
        ("hospital,outcome," + ",".join(f"x{i}" for i in range(2000)), {}, "2,002 columns"),
        (CLEAN + "NA,60,2,No,Died\n", {}, "'hospital' cannot.*holds 'NA'"),
        (CLEAN.replace("smoker", "AGE"), {}, "share a name"),
        (TABLE.assign(bill=np.resize(["1,250", "900"], 240)), {}, "'bill'.*decimals or thousands"),
        (TABLE.assign(outcome="Lived"), {}, "only one value"),
        (cases.table(1001).assign(hospital=range(1001)), {}, "'hospital'.*At most 1,000"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_bad_input_names_its_cause(load, content, roles, message):
    with pytest.raises(InputError, match=message):
        load(content, **roles)


def test_a_table_past_the_size_limit_is_refused(load, monkeypatch):
    monkeypatch.setattr("drdv_fl.tables.sizes.MAX_CELLS", 1000)
    with pytest.raises(InputError, match="at most 1,000 cells"):
        load(CLEAN)


@pytest.mark.parametrize(("limit", "message"), [("MAX_ROWS", "at most 100 rows"), ("MAX_BYTES", "at most 100 bytes")])
@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx"])
def test_every_format_has_the_limits(tmp_path, monkeypatch, suffix, limit, message):
    monkeypatch.setattr(f"drdv_fl.tables.sizes.{limit}", 100)
    with pytest.raises(InputError, match=message):
        read([saved(TABLE, tmp_path / f"table{suffix}")])


def test_a_small_archive_of_a_huge_line_is_refused(load, monkeypatch):
    monkeypatch.setattr("drdv_fl.tables.sizes.MAX_BYTES", 10**6)
    with pytest.raises(InputError, match="once unpacked"):
        load(gzip.compress(CLEAN.encode() + b"a" * 10**7), "table.csv.gz")


def saved(table, path, **settings):
    write = {".parquet": table.to_parquet, ".xlsx": table.to_excel}.get(path.suffix, table.to_csv)
    write(path, index=False, **settings)
    return path


@pytest.mark.parametrize("suffix", [".parquet", ".xlsx"])
def test_parquet_and_workbooks_give_the_same_consortium(load, tmp_path, suffix):
    table = TABLE.assign(seen=pd.date_range("2026-01-01", periods=len(TABLE)))
    np.testing.assert_equal(read([saved(table, tmp_path / f"table{suffix}")]).parties, load(CLEAN).parties)
    with pytest.raises(InputError, match="Cannot read"):
        load(CLEAN, f"damaged{suffix}")


def test_a_workbook_may_have_a_cover_a_title_and_codes_shown_with_zeros(load, tmp_path):
    book = openpyxl.load_workbook(saved(TABLE, tmp_path / "table.xlsx", startrow=2, startcol=1))
    book.active["A1"] = "Outcomes, 2026"
    for (cell,) in book.active["B4:B243"]:
        if cell.value == "007":
            cell.value, cell.number_format = 7, "000"
    book.create_sheet("Cover", 0)["A1"] = "Confidential"
    book.save(tmp_path / "table.xlsx")
    np.testing.assert_equal(read([tmp_path / "table.xlsx"]).parties, load(CLEAN).parties)
    book.copy_worksheet(book.worksheets[1])
    book.save(tmp_path / "table.xlsx")
    with pytest.raises(InputError, match=r"sheets .* all hold"):
        read([tmp_path / "table.xlsx"])


def test_each_hospital_may_save_its_own_file_in_its_own_way(load, tmp_path):
    first, second, third = (rows.drop(columns="hospital") for _, rows in TABLE.groupby("hospital"))
    paths = [
        saved(first, tmp_path / "2026.007.csv", sep=";", decimal=",", na_rep="?"),
        saved(second.iloc[:, ::-1].rename(columns=str.upper), tmp_path / "2026.St Mary, North.xlsx"),
        saved(third, tmp_path / "2026.Zürich.csv.gz"),
    ]
    np.testing.assert_equal(read(paths, party=None).parties, load(CLEAN).parties)

    saved(third.rename(columns={"smoker": "smokes"}), paths[2])
    with pytest.raises(InputError, match=r"Zürich.*no column 'smoker'. Did you mean 'smokes'"):
        read(paths, party=None)
    with pytest.raises(InputError, match="named twice"):
        read([paths[0], paths[0]], party=None)


def test_a_file_without_a_header_takes_names(load):
    found = load(TABLE.to_csv(index=False, header=False), columns=list(TABLE))
    np.testing.assert_equal(found.parties, load(CLEAN).parties)


def test_codes_are_categories_even_where_most_are_numbers(load):
    table = TABLE.assign(diagnosis=[f"{'' if i % 4 else 'V'}{i % 28}.1" for i in ROWS], ward_id=ROWS % 7)
    assert "Used as categories: 'diagnosis', 'smoker', 'ward_id'." in load(table).notes
