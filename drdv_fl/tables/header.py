"""Finding the row that names a table's columns, below any title."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.spelling import find_column, folded
from drdv_fl.tables.sizes import check_size

MAX_TITLE_LINES = 50

Place = TypeVar("Place")


@dataclass(frozen=True)
class Header:
    """How to recognise a table's header.

    Attributes
    ----------
    required : sequence of str
        The party column, if there is one, and then the target. The first row that names them is the header, and
        anything above it is a title.
    names : sequence of str
        The names of all the columns, for a file without a header. Its data starts at the first row of that length.
    """

    required: Sequence[str]
    names: Sequence[str] = ()

    def find(self, rows: Iterable[tuple[Place, Sequence[str]]]) -> tuple[Place, list[str]]:
        """Find the header, or the first row of data if the file has none. No later row is consumed.

        Parameters
        ----------
        rows : iterable of (place, cells)
            The candidates, from the top. A place is whatever the caller needs to go on reading from that row.

        Returns
        -------
        place
            The place that came with the row that was found.
        names : list of str
            The names of the columns, with "" for an unnamed one.
        """
        required = set(map(folded, self.required))
        closest: list[str] = []
        best_match = (0, 1)  # required names, then filled cells; a title of one cell must not count as a header
        for place, cells in rows:
            names = [" ".join(cell.split()) for cell in cells]
            if self.names:
                if len(names) != len(self.names) or not any(names):
                    continue
                names = list(self.names)
            counts = Counter(folded(name) for name in names if name)
            if required <= counts.keys():
                check_size(rows=0, columns=len(names))
                duplicates = [name for name in names if counts[folded(name)] > 1]
                if duplicates:
                    raise InputError(f"These columns share a name: {duplicates!r:.200}. Rename them.")
                return place, names
            match = (len(required & counts.keys()), counts.total())
            if match > best_match:
                best_match = match
                closest = names
        raise InputError(self._why_not_found(closest, names_any_required=best_match[0] > 0))

    def _why_not_found(self, closest: Sequence[str], names_any_required: bool) -> str:
        """The message for a missing header, judged by the row that came closest to being one."""
        if closest:
            numbers = sum(name[:1].isdigit() for name in closest)
            if not names_any_required and numbers > len(closest) / 2:
                return "It seems to have no header. Add one, or name its columns with --columns A,B,..."
            try:
                for name in self.required:
                    find_column(name, closest)
            except InputError as error:
                return str(error)  # it suggests the nearest spelling
        if self.names:
            return f"None of its first {MAX_TITLE_LINES} lines has {len(self.names)} cells."
        return f"None of its first {MAX_TITLE_LINES} lines is a header with the columns {list(self.required)}."
