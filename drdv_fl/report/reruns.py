"""Running again into an output folder that holds an earlier run's draft."""

from itertools import count
from pathlib import Path

from drdv_fl.report import manifest as names
from drdv_fl.report.folder import prepare_folder
from drdv_fl.storage.files import PathLike

EARLIER = "earlier"
# The manifest moves last, so that a folder in which the move was interrupted still counts as a draft's.
OF_A_RUN = (*(name for name in names.NAMES if name != names.MANIFEST), names.COMPARISON, names.MANIFEST)
OF_AN_APPROVAL = (names.PAYMENTS, names.TRANSFER, names.JOURNAL)


def prepare_run_folder(out: PathLike) -> Path:
    """As `prepare_folder`, but `out` may hold a draft. An approval is refused, as somebody may yet have to pay it."""
    holds_outputs = (Path(out).expanduser() / names.MANIFEST).exists()
    return prepare_folder(out, OF_AN_APPROVAL if holds_outputs else OF_A_RUN)


def set_draft_aside(folder: Path) -> None:
    """Move the draft in `folder`, if there is one, into the next numbered folder under `EARLIER`."""
    prepare_run_folder(folder)
    found = [name for name in OF_A_RUN if (folder / name).exists()]
    if not found:
        return
    places = (folder / EARLIER / str(number) for number in count(1))
    place = next(place for place in places if not place.exists())
    place.mkdir(parents=True)
    for name in found:
        (folder / name).rename(place / name)
