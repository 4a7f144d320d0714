"""The files of an output folder, and the signed list of their hashes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from drdv_fl.ledger.ledger import COPY
from drdv_fl.ledger.signed import Signed
from drdv_fl.storage.documents import Hex32

PAYOUTS, PAYMENTS, REPORT, FIGURES = "payouts.csv", "payments.csv", "report.html", "allocation.json"
POLICY, PUBLIC_KEY, MANIFEST = "policy.toml", "ledger.pub", "manifest.json"
STATEMENTS = "statements"
NAMES = (PAYOUTS, REPORT, PAYMENTS, FIGURES, POLICY, PUBLIC_KEY, MANIFEST, STATEMENTS, COPY)


class Manifest(Signed):
    kind: Literal["drdv-fl manifest"] = "drdv-fl manifest"
    entry: int
    entry_hash: Hex32
    files: dict[str, Hex32]


def own_files(folder: Path) -> Iterator[str]:
    """The files under the names that outputs use, but for hidden ones, which file managers add."""
    for name in NAMES:
        paths = (folder / name).glob("[!.]*") if (folder / name).is_dir() else [folder / name]
        yield from (path.relative_to(folder).as_posix() for path in paths if path.exists())
