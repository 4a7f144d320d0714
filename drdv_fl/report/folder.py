"""The output folder, which is safe to hand to the members: it holds no summary."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from drdv_fl.errors import InputError
from drdv_fl.report.page import report_html
from drdv_fl.report.spreadsheet import payouts_csv
from drdv_fl.rewards.allocation import Allocation

PAYOUTS, REPORT = "payouts.csv", "report.html"


def prepare_folder(out: str | os.PathLike[str], names: Sequence[str] = (PAYOUTS, REPORT)) -> Path:
    """Create `out`, and make sure before any work is done that the files `names` can be written there."""
    folder = Path(out).expanduser().absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"Cannot write to the folder {str(folder)!r}: {error.strerror}.") from error
    for name in names:
        if (folder / name).exists():
            raise InputError(f"{str(folder)!r} already holds a {name}, which is never replaced. Name a new folder.")
    return folder


def write_report(allocation: Allocation, out: str | os.PathLike[str], *, notes: Sequence[str] = ()) -> Path:
    """Write payouts.csv and report.html into the folder `out`, and return its absolute path.

    `notes` are sentences about the data, shown at the end of the report. Earlier outputs are never replaced.
    """
    folder = prepare_folder(out)
    write_files(folder, {PAYOUTS: payouts_csv(allocation), REPORT: report_html(allocation, notes)})
    return folder


def write_files(folder: Path, texts: Mapping[str, str]) -> None:
    for name, text in texts.items():
        file = (folder / name).open("xb")
        try:
            with file:
                file.write(text.encode())
        except OSError:
            (folder / name).unlink()  # a list of payouts that was cut short must not pass for a whole one
            raise
