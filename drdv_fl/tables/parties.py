"""Which hospital each row belongs to: by a column, or by the file that it came from."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.limits import check_party_count, checked_name
from drdv_fl.definitions.spelling import folded
from drdv_fl.tables.cells import MISSING
from drdv_fl.tables.sheet import Cells, Sheet

# Each party's name, in sorted order, and the ascending positions of its rows in a sheet.
PartyRows = dict[str, NDArray[np.intp]]

_SUFFIXES = re.compile(r"(\.(csv|tsv|txt|data|gz|parquet|pq|xlsx|xlsm))+$", re.IGNORECASE)


def party_spellings(cells: Cells) -> dict[str, str]:
    """From the folded name of each hospital in the party column to its commonest spelling."""
    counts = np.bincount(cells.codes, minlength=len(cells.texts))
    spellings: dict[str, str] = {}
    try:
        check_party_count(len(set(map(folded, cells.texts)) - MISSING))
        for _, text in sorted(zip(-counts, cells.texts, strict=True)):
            key = folded(text)
            if key == "na":
                raise InputError("It holds 'NA', which may be a hospital or a gap. Rename or empty it.")
            if key not in MISSING:
                spellings.setdefault(key, checked_name(" ".join(text.split())))
    except InputError as error:
        raise InputError(f"Column {cells.name!r} cannot name the parties. {error}") from None
    return spellings


def rows_by_column(cells: Cells, spellings: Mapping[str, str]) -> PartyRows:
    """Group the rows by a party column with no missing cell. Every party in `spellings` is listed, even if empty."""
    owners = [spellings[folded(text)] for text in cells.texts]
    return _group(spellings.values(), owners, cells.codes)


def rows_by_file(sheet: Sheet) -> PartyRows:
    """Group the rows by their file. A single file is one party, named "all"."""
    files = list(sheet.tables)
    names = [checked_name(name) for name in _names_of_files(files)] if len(files) > 1 else ["all"]
    return _group(names, names, sheet.index.codes[0])


def _group(names: Collection[str], owners: Sequence[str], codes: NDArray[Any]) -> PartyRows:
    """Row r belongs to `owners[codes[r]]`, which is one of `names`."""
    ordered = sorted(names)
    party_of_row = np.searchsorted(np.array(ordered), np.array(owners))[codes]
    ends = np.bincount(party_of_row, minlength=len(ordered)).cumsum()
    groups = np.split(party_of_row.argsort(kind="stable"), ends[:-1])
    return dict(zip(ordered, groups, strict=True))


def _names_of_files(files: Sequence[str]) -> list[str]:
    """A name for each file: the part of its path in which it differs from the others."""
    stems = [_SUFFIXES.sub("", file) for file in files]
    # Characters are compared, and not whole folders, since a dot separates the parts of a name too.
    common_start = os.path.commonprefix(stems)  # noqa: RUF071
    common_end = os.path.commonprefix([stem[::-1] for stem in stems])[::-1]  # noqa: RUF071
    # Only whole parts are cut off, so "site_1" and "site_2" keep their prefix.
    prefix = re.sub(r"[^./\\]*$", "", common_start)
    suffix = re.sub(r"^[^./\\]*", "", common_end)
    names = [stem.removeprefix(prefix).removesuffix(suffix) for stem in stems]
    if len(set(map(folded, names))) < len(names) or not all(names):
        raise InputError(f"Each file is a hospital, so their names must differ by more than a suffix: {files!r:.200}.")
    return names
