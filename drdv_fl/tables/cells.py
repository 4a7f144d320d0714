"""What a column's cells mean: missing, a number or a category."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from drdv_fl.errors import InputError
from drdv_fl.simulation.table import folded

# "None" is left out: in medical tables it is usually an answer, such as a test that was not done.
MISSING = frozenset({"", "?", "na", "n/a", "#n/a", "nan", "null", "<na>", "."})
MAX_CATEGORIES = 32
_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")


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

    def numbers(self) -> NDArray[np.float64]:
        """Each row's number, or its category's position; NaN where it is missing."""
        values = self.values if self.is_numeric else np.arange(len(self.values))
        return np.append(values, np.nan).astype(float)[self.codes]


def read_column(cells: "pd.Series[str]") -> Column:
    """Text is compared without regard to letter case and spacing. Each distinct cell is looked at once."""
    codes, distinct = pd.factorize(cells.to_numpy())
    texts = pd.Series([folded(text) for text in distinct], dtype=object)
    texts = texts.mask(texts.isin(MISSING))
    numbers = _numbers(texts.dropna(), cells, codes)
    merged, values = pd.factorize((texts if numbers is None else numbers.reindex(texts.index)).to_numpy(), sort=True)
    return Column(str(cells.name), values, merged[codes])


def _numbers(texts: "pd.Series[str]", cells: "pd.Series[str]", codes: NDArray[np.intp]) -> "pd.Series[float] | None":
    """The distinct `texts` as numbers, or None if they are categories."""

    def refuse(position: int, problem: str) -> InputError:
        row = cells.index[int(np.argmax(codes == position))]
        return InputError(f"Column {cells.name!r} has {cells[row]!r:.40} in row {row}, {problem}, or --exclude it.")

    def parsed(spelled: "pd.Series[str]") -> "pd.Series[float]":
        numbers = pd.to_numeric(spelled, errors="coerce").astype(float)
        return numbers.where(np.isfinite(numbers))

    plain = parsed(texts)
    if plain.notna().all():
        return plain
    commas = parsed(texts.str.replace(",", "."))
    if commas.notna().all():
        with_comma = texts[plain.isna()]
        if with_comma.str.fullmatch(_THOUSANDS).all() or texts.str.contains(".", regex=False).any():
            raise refuse(with_comma.index[0], "where the comma may mark decimals or thousands. Write plain numbers")
        return commas
    # Treating a measurement with a typing error or a unit as so many categories would quietly lose it.
    figures = texts.str.fullmatch(r"[<>~$€£(+-]* ?[0-9][0-9., ']*[^0-9]{0,8}")
    dates = texts.str.fullmatch(r"[0-9]{1,2}\. ?[0-9]{1,2}\. ?[0-9]{2,4}")
    if len(texts) > MAX_CATEGORIES and (figures & ~dates).mean() > 0.5:
        raise refuse(commas.index[commas.isna()][0], "but otherwise looks numeric. Write plain numbers")
    return None
