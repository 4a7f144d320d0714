"""Files and a user's choice of columns as arrays, with a note on every choice that was made."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.limits import Task, check_party_count
from drdv_fl.definitions.spelling import find_column, folded
from drdv_fl.tables.cells import Column, drop_missing, read_column
from drdv_fl.tables.follow_up import refuse_unnamed_survival, survival_target
from drdv_fl.tables.header import Header
from drdv_fl.tables.leaks import refuse_leaks
from drdv_fl.tables.parties import PartyRows, party_spellings, rows_by_column, rows_by_file
from drdv_fl.tables.patient_ids import PatientIds, patient_ids
from drdv_fl.tables.predictors import choose_predictors
from drdv_fl.tables.schema import Schema
from drdv_fl.tables.sheet import Sheet, read_sheet
from drdv_fl.tables.target import choose_target, without_rare_classes


@dataclass(frozen=True)
class Roles:
    """Which column is what, as the user typed it. Each field is the command-line option of the same name.

    Attributes
    ----------
    party : str or None
        The column that names the hospital. With None, each file is a hospital.
    target : str or None
        The column to predict.
    patient : str or None
        The column of patient ids. With None, that of the schema, or one whose name says so.
    time : str or None
        For survival, the column of the follow-up time. The target is then the event.
    predictors : sequence of str
        The columns to learn from. If it is empty, all the other usable ones.
    exclude, allow_leak : sequence of str
        Columns to leave out, and columns to keep although they nearly give the target away.
    task : "regression", "classification", "survival" or None
    positive : sequence of str
        The target's values that make up the positive one of two classes.
    columns : sequence of str
        The names of all the columns, for files without a header.
    schema : Schema or None
        In place of `target`, `time`, `predictors`, `exclude`, `task` and `positive`.
    """

    party: str | None
    target: str | None
    patient: str | None = None
    time: str | None = None
    predictors: Sequence[str] = ()
    exclude: Sequence[str] = ()
    allow_leak: Sequence[str] = ()
    task: Task | None = None
    positive: Sequence[str] = ()
    columns: Sequence[str] = ()
    schema: Schema | None = None


@dataclass(frozen=True)
class Prepared:
    """A table that is parsed and checked. `schema.encode(columns)` gives its X.

    Attributes
    ----------
    sheet : Sheet
        The rows that are used, as text, in the order of the arrays.
    schema : Schema
        The one that was given, or else one that was drafted from all the rows.
    columns : dict of str to Column
        The parsed column of each predictor.
    y : array, shape (rows,)
        Integers from 0 for classes, or floats for regression. For survival it is (rows, 2).
    parties : dict of str to array of int
        The positions of each party's rows, in the order of the parties' names.
    patients : PatientIds or None
    notes : list of str
        Sentences that tell the user which rows and columns are used, and how.
    drafted : bool
        Whether the schema was drafted from these rows.
    allowed_leaks : collection of str
        The columns that the user keeps although they nearly give the target away.
    """

    sheet: Sheet
    schema: Schema
    columns: dict[str, Column]
    y: NDArray[Any]
    parties: PartyRows
    patients: PatientIds | None
    notes: list[str]
    drafted: bool
    allowed_leaks: Collection[str]


def prepare(paths: Sequence[Path], roles: Roles, shared: bool = False) -> Prepared:
    """Read files as one table, by the schema in `roles` or else by one that is drafted from all the rows.

    Parameters
    ----------
    paths : sequence of Path
    roles : Roles
    shared : bool
        Whether a drafted schema will leave the site. If so, nothing in it rests on only a few patients.

    Raises
    ------
    InputError
        If the files or the roles cannot be used. The message names the cell or the option.
    """
    outcome = _outcome_columns(roles)
    check_party_count(len(paths))
    required = [roles.party, *outcome] if roles.party else outcome
    sheet = read_sheet(paths, Header(required, roles.columns))

    party = None
    spellings: dict[str, str] = {}
    if roles.party:
        party = find_column(roles.party, sheet.columns)
        # Before any row is dropped, so that a hospital with no label at all is still listed.
        spellings = party_spellings(sheet.cells(party))
        sheet = drop_missing(sheet, party)
    outcome = [find_column(name, sheet.columns) for name in outcome]
    sheet = reduce(drop_missing, outcome, sheet)
    if len(sheet) < 2:
        raise InputError(f"No row has {'both ' * (len(required) == 2)}{' and '.join(map(repr, required))}.")

    parties = rows_by_column(sheet.cells(party), spellings) if party else rows_by_file(sheet)
    patients = _patients(sheet, party, outcome, roles)
    if roles.schema:
        table = _by_given_schema(sheet, parties, patients, party, roles.schema, roles.allow_leak)
    else:
        table = _by_drafted_schema(sheet, parties, patients, party, outcome, roles, shared)
    return replace(table, notes=[*table.notes, patients.note(parties)]) if patients else table


def _patients(sheet: Sheet, party: str | None, outcome: list[str], roles: Roles) -> PatientIds | None:
    used = [*filter(None, [party]), *outcome, *roles.predictors, *(roles.schema.features if roles.schema else ())]
    if not roles.patient:
        return patient_ids(sheet, roles.schema.patient if roles.schema else None, used)
    if folded(roles.patient) in map(folded, used):
        raise InputError(f"The patient column {roles.patient!r} cannot be the party, the target or a predictor too.")
    return patient_ids(sheet, find_column(roles.patient, sheet.columns), used)


def _outcome_columns(roles: Roles) -> list[str]:
    """The target and, for survival, its time."""
    if roles.schema:
        if any((roles.target, roles.time, roles.predictors, roles.exclude, roles.task, roles.positive)):
            raise InputError("A schema sets the target and the predictors, so it cannot go with options for those.")
        return roles.schema.target.columns
    if roles.target is None:
        raise InputError("Name the column to predict with --target.")
    if roles.task == "survival" and not roles.time:
        raise InputError("Name the column of the follow-up time with --time, and that of the event with --target.")
    if roles.time and roles.task not in (None, "survival"):
        raise InputError(f"--time makes the task survival, so it cannot go with --task {roles.task}.")
    return [roles.target, roles.time] if roles.time else [roles.target]


def _by_given_schema(
    sheet: Sheet,
    parties: PartyRows,
    patients: PatientIds | None,
    party: str | None,
    schema: Schema,
    allow_leak: Sequence[str],
) -> Prepared:
    if party and folded(party) in map(folded, [*schema.target.columns, *schema.features]):
        raise InputError(f"The party column {party!r} cannot be in the schema too.")
    y = schema.target.labels(sheet)
    notes = [*sheet.notes(), f"Prepared by the schema {schema.fingerprint}."]
    allowed = {find_column(name, sheet.columns) for name in allow_leak}
    columns = schema.columns(sheet)
    return Prepared(sheet, schema, columns, y, parties, patients, notes, drafted=False, allowed_leaks=allowed)


def _by_drafted_schema(
    sheet: Sheet,
    parties: PartyRows,
    patients: PatientIds | None,
    party: str | None,
    outcome: list[str],
    roles: Roles,
    shared: bool,
) -> Prepared:
    listed = {find_column(name, sheet.columns) for name in roles.predictors}
    excluded = {find_column(name, sheet.columns) for name in roles.exclude}
    allowed_leaks = {find_column(name, sheet.columns) for name in roles.allow_leak}
    target_name, *time = outcome
    if len({party, *outcome}) <= len(outcome) or {party, *outcome} & listed:
        named = " and ".join(map(repr, outcome))
        raise InputError(f"The party column {party!r}, the target {named} and the predictors must all differ.")

    target_column = read_column(sheet.cells(target_name))
    if time:
        target, target_note = survival_target(target_column, time[0], roles.positive)
    else:
        target, target_note = choose_target(target_column, roles.task, roles.positive)
    notes = [*sheet.notes(), target_note]
    patient = patients.column if patients else None
    if shared and patients:  # what may be said of a value depends on how many patients have it
        target = without_rare_classes(target, _once_a_patient(target_column, patients))
        sheet, parties = _first_visits(sheet, parties, patients)
        patients = None
    elif shared:
        target = without_rare_classes(target, target_column)
    candidates = sorted((listed or set(sheet.columns)) - excluded - {party, patient, *outcome}, key=folded)
    predictors, predictor_notes = choose_predictors(
        sheet.completed(candidates), candidates, parties, user_listed=bool(listed), shared=shared
    )
    y = target.labels(sheet)

    columns = {name: predictor.column for name, predictor in predictors.items()}
    suspects = [column for name, column in columns.items() if name not in allowed_leaks]
    if not time:
        refuse_unnamed_survival(target_column, suspects)
    refuse_leaks(suspects, y, target.outputs)

    features = {name: predictor.encoding for name, predictor in predictors.items()}
    schema = Schema(patient=patient, target=target, features=features)
    notes += predictor_notes
    return Prepared(sheet, schema, columns, y, parties, patients, notes, drafted=True, allowed_leaks=allowed_leaks)


def _once_a_patient(column: Column, patients: PatientIds) -> Column:
    """`column` with each of a patient's values only once."""
    return replace(column, codes=np.unique(np.column_stack([column.codes, patients.numbers]), axis=0)[:, 0])


def _first_visits(sheet: Sheet, parties: PartyRows, patients: PatientIds) -> tuple[Sheet, PartyRows]:
    first = patients.first_rows(parties)
    positions = first.cumsum() - 1
    own = {name: positions[rows[first[rows]]] for name, rows in parties.items()}
    return sheet.without(~first, "the patient has an earlier row"), own
