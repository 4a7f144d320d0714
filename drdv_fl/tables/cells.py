"""What a column's cells mean: missing, a number or a category. Each distinct cell is looked at once."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.spelling import folded
from drdv_fl.tables.sheet import Cells, Sheet

# "None" is left out: in medical tables it is usually an answer, such as a test that was not done.
MISSING = frozenset({"", "?", "na", "n/a", "#n/a", "nan", "null", "<na>", "."})
FEW_VALUES = 10  # so few numbers lose little as categories
MIN_CODES = 5  # so many different codes among numbers show that the numbers are codes too

_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")  # 1,250
_PLAIN_NUMBER = re.compile(r"[+-]?[0-9]{1,15}([.,][0-9]{1,15})?")
_MEASUREMENT = re.compile(r"[<>~$€£(+-]* ?[0-9][0-9., ']*[^0-9]{0,8}")  # 12, <0.5, 70 kg
_BOUND = re.compile(
    r"(?:[<>]=?|[≤≥]) ?([+-]?[0-9.,]+)|([0-9.,]+) ?(?:\+|(?:or|and) (?:older|over|more|above))"
)  # > 89, <0.5, 90+, 90 or older
_DOTTED_DATE = re.compile(r"[0-9]{1,2}\. ?[0-9]{1,2}\. ?[0-9]{2,4}")
_CODE = re.compile(r"[a-z]{1,2}[0-9]+(\.[0-9]+)?")  # as among the numbers of ICD-9


@dataclass(frozen=True)
class Column:
    """A parsed column, factorised.

    Attributes
    ----------
    name : str
    values : array, shape (distinct,)
        Its distinct values in sorted order: floats, or categories as str objects.
    codes : array of int, shape (rows,)
        Each row's position in `values`, or -1 if its cell is missing.
    """

    name: str
    values: NDArray[Any]
    codes: NDArray[np.intp]

    @property
    def is_numeric(self) -> bool:
        return self.values.dtype != object

    @property
    def is_whole(self) -> bool:
        """Whether it holds only integers."""
        return self.is_numeric and bool((self.values % 1 == 0).all())

    @property
    def counts(self) -> NDArray[np.intp]:
        """The number of rows with each of `values`, of shape (distinct,)."""
        return np.bincount(self.codes + 1, minlength=len(self.values) + 1)[1:]

    def names(self) -> list[str]:
        """Its values, spelled as `category` spells them."""
        return [_number_name(value) for value in self.values.tolist()] if self.is_numeric else list(self.values)

    def per_row(self, per_value: NDArray[Any], if_missing: float) -> NDArray[Any]:
        """Spread an entry for each of `values`, (distinct,), over the rows, (rows,)."""
        return np.append(per_value, if_missing)[self.codes]  # the code -1 takes the appended entry


def category(text: str) -> str:
    """One spelling for a category, whatever its case, spacing or full stop, and however a number is written."""
    text = folded(text)
    if _PLAIN_NUMBER.fullmatch(text):
        return _number_name(float(text.replace(",", ".")))
    return text.removesuffix(".")


def drop_missing(sheet: Sheet, name: str) -> Sheet:
    """The sheet without the rows whose cell in the column `name` is missing."""
    cells = sheet.cells(name)
    # The test for a digit spares the slower folding of numbers.
    is_missing = np.array([not text[:1].isdigit() and folded(text) in MISSING for text in cells.texts], dtype=bool)
    return sheet.without(is_missing[cells.codes], f"{cells.name!r} is missing")


def read_text(cells: Cells) -> Column:
    """Read every cell as a category, even if it is a number."""
    categories = map(category, cells.texts)
    parsed = np.array([None if name in MISSING else name for name in categories], dtype=object)
    return _factorised(cells, parsed)


def read_column(cells: Cells, numeric: bool = False) -> Column:
    """Read a column as numbers if every cell is a number or missing, and otherwise as categories.

    Among many numbers, a bound such as "> 89" or "90+" counts as its number.
    Raises InputError at the first text if the column must be `numeric`, or if it is mostly numbers.
    """
    numbers = _to_numbers(cells.texts)

    # What pandas could not parse is missing, or has a decimal comma, or is a bound, or is text.
    unparsed = {}
    bounds = {}
    for position in np.flatnonzero(np.isnan(numbers)).tolist():
        text = folded(cells.texts[position])
        if text not in MISSING:
            unparsed[position] = text
        if bound := _BOUND.fullmatch(text):
            bounds[position] = bound[1] or bound[2]
    # Among few numbers, "<65" and ">=65" are categories, and must not both become 65.
    plain_numbers = np.isfinite(numbers).sum() + len(unparsed) - len(bounds)
    if plain_numbers > (0 if numeric else FEW_VALUES):
        unparsed |= bounds
    with_points = np.array([text.replace(",", ".") for text in unparsed.values()], dtype=object)
    numbers[list(unparsed)] = _to_numbers(with_points)

    words = {position: text for position, text in unparsed.items() if np.isnan(numbers[position])}
    if not words:
        _check_commas(cells, {position: text for position, text in unparsed.items() if "," in text})
        return _factorised(cells, numbers)

    column = read_text(cells)
    # Treating a measurement with a typing error or a unit as so many categories would quietly lose it.
    if numeric or _is_measurement(column, words.values()):
        first_word = cells.describe(min(words))
        way_out = "empty the cell" if numeric else "--exclude it"
        raise InputError(f"{first_word}, where a number belongs. Write plain numbers, or {way_out}.")
    return column


def _is_measurement(column: Column, words: Iterable[str]) -> bool:
    """Whether a text column is mostly quantities. `words` are its cells that are not numbers."""
    quantities = sum(bool(_MEASUREMENT.fullmatch(text)) and not _DOTTED_DATE.fullmatch(text) for text in column.values)
    codes = {text for text in words if _CODE.fullmatch(text)}
    return quantities > max(FEW_VALUES, len(column.values) / 2) and len(codes) < MIN_CODES


def _check_commas(cells: Cells, with_commas: Mapping[int, str]) -> None:
    """Refuse commas that could separate thousands. Each file may have its own decimal mark.

    `with_commas` holds the numbers that have a comma, by their position in `cells.texts`.
    """
    for file in sorted({cells.files[position] for position in with_commas}):
        positions = [position for position in with_commas if cells.files[position] == file]
        has_points = any("." in text and text.strip() != "." for text in cells.texts[cells.files == file])
        if has_points or all(_THOUSANDS.fullmatch(with_commas[position]) for position in positions):
            raise InputError(
                f"{cells.describe(positions[0])}, where the comma may mark decimals or thousands. Write plain numbers, "
                "or --exclude it."
            )


def _to_numbers(texts: NDArray[np.object_]) -> NDArray[np.float64]:
    """NaN for every text that is not a finite number."""
    numbers = np.asarray(pd.to_numeric(texts, errors="coerce"), dtype=float)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _number_name(number: float) -> str:
    return repr(number + 0.0).removesuffix(".0")  # adding zero turns -0.0 into 0.0


def _factorised(cells: Cells, parsed: NDArray[Any]) -> Column:
    """`parsed` has the value of each of `cells.texts`, or NaN or None. Texts with the same value are merged."""
    code_of_text, values = pd.factorize(parsed, sort=True)
    return Column(cells.name, values, code_of_text[cells.codes])
