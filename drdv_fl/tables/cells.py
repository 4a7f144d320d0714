"""What a column's cells mean: missing, a number or a category. Each distinct cell is looked at once."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.spelling import folded
from drdv_fl.tables.sheet import Cells

# "None" is left out: in medical tables it is usually an answer, such as a test that was not done.
MISSING = frozenset({"", "?", "na", "n/a", "#n/a", "nan", "null", "<na>", "."})
FEW_VALUES = 10  # so few numbers lose little as categories
MIN_CODES = 5
_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")
_PLAIN = re.compile(r"[+-]?[0-9]{1,15}([.,][0-9]{1,15})?")
_FIGURE = re.compile(r"[<>~$€£(+-]* ?[0-9][0-9., ']*[^0-9]{0,8}")
_DOTTED_DATE = re.compile(r"[0-9]{1,2}\. ?[0-9]{1,2}\. ?[0-9]{2,4}")
_CODE = re.compile(r"[a-z]{1,2}[0-9]+(\.[0-9]+)?")  # as among the numbers of ICD-9


@dataclass(frozen=True)
class Column:
    """A column as its distinct values, in sorted order, and each row's position among them (-1 if missing)."""

    name: str
    values: NDArray[Any]  # floats, or text as objects
    codes: NDArray[np.intp]

    @property
    def is_numeric(self) -> bool:
        return self.values.dtype != object

    @property
    def is_whole(self) -> bool:
        return self.is_numeric and bool((self.values % 1 == 0).all())

    @property
    def counts(self) -> NDArray[np.intp]:
        return np.bincount(self.codes + 1, minlength=len(self.values) + 1)[1:]

    def names(self) -> list[str]:
        """Its values as categories."""
        return [_number_name(value) for value in self.values.tolist()] if self.is_numeric else list(self.values)

    def numbers(self) -> NDArray[np.float64]:
        """Each row's number, or its category's position; NaN where it is missing."""
        values = self.values if self.is_numeric else np.arange(len(self.values))
        return np.append(values, np.nan).astype(float)[self.codes]


def category(text: str) -> str:
    """One spelling for a category, whatever its case, spacing or full stop, and however a number is written."""
    text = folded(text)
    return _number_name(float(text.replace(",", "."))) if _PLAIN.fullmatch(text) else text.removesuffix(".")


def _number_name(number: float) -> str:
    return repr(number + 0.0).removesuffix(".0")


def missing(cells: Cells) -> NDArray[np.bool]:
    """Of each row."""
    return np.array([not text[:1].isdigit() and folded(text) in MISSING for text in cells.texts], bool)[cells.codes]


def read_text(cells: Cells) -> Column:
    return _column(cells, np.array([None if (x := category(text)) in MISSING else x for text in cells.texts], object))


def read_column(cells: Cells, numeric: bool = False) -> Column:
    """As numbers if all of them are, and else as text, unless it must be `numeric` or nearly is."""
    numbers = _parsed(cells.texts)
    others = {i: text for i in np.flatnonzero(np.isnan(numbers)) if (text := folded(cells.texts[i])) not in MISSING}
    places = np.array(list(others), dtype=np.intp)
    numbers[places] = _parsed(np.array([text.replace(",", ".") for text in others.values()], object))
    if not (strays := [i for i in others if np.isnan(numbers[i])]):
        _check_commas(cells, {i: text for i, text in others.items() if "," in text})
        return _column(cells, numbers)

    # Treating a measurement with a typing error or a unit as so many categories would quietly lose it.
    column = read_text(cells)
    figures = sum(bool(_FIGURE.fullmatch(x)) and not _DOTTED_DATE.fullmatch(x) for x in column.values)
    coded = len({others[i] for i in strays if _CODE.fullmatch(others[i])}) >= MIN_CODES
    if numeric or (figures > max(FEW_VALUES, len(column.values) / 2) and not coded):
        raise InputError(
            f"{cells.place(int(strays[0]))}, where a number belongs. Write plain numbers, or --exclude it."
        )
    return column


def _parsed(texts: NDArray[np.object_]) -> NDArray[np.float64]:
    numbers = np.asarray(pd.to_numeric(texts, errors="coerce"), dtype=float)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _check_commas(cells: Cells, commas: dict[Any, str]) -> None:
    """Each file may have its own decimal mark."""
    for file in {cells.files[i] for i in commas}:
        own = [i for i in commas if cells.files[i] == file]
        points = any("." in text and text.strip() != "." for text in cells.texts[cells.files == file])
        if points or all(_THOUSANDS.fullmatch(commas[i]) for i in own):
            raise InputError(
                f"{cells.place(own[0])}, where the comma may mark decimals or thousands. Write plain numbers, or "
                "--exclude it."
            )


def _column(cells: Cells, meanings: NDArray[Any]) -> Column:
    merged, values = pd.factorize(meanings, sort=True)
    return Column(cells.name, values, merged[cells.codes])
