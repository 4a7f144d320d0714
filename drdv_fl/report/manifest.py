"""The files of an output folder, and the signed list of their hashes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from drdv_fl.ledger.chain import COPY
from drdv_fl.ledger.signed import Signed
from drdv_fl.storage.documents import Hex32

PAYOUTS = "payouts.csv"
PAYMENTS = "payments.csv"
TRANSFER = "payments.xml"
JOURNAL = "journal.csv"
REPORT = "report.html"
FIGURES = "allocation.json"
POLICY = "policy.toml"
PUBLIC_KEY = "ledger.pub"
MANIFEST = "manifest.json"
STATEMENTS = "statements"
COMPARISON = "comparison.csv"  # of a simulation, and not signed
NAMES = (PAYOUTS, REPORT, PAYMENTS, TRANSFER, JOURNAL, FIGURES, POLICY, PUBLIC_KEY, MANIFEST, STATEMENTS, COPY)


class Manifest(Signed):
    """The ledger entry that an output folder shows, and the SHA-256 of each file by its path in the folder."""

    kind: Literal["drdv-fl manifest"] = "drdv-fl manifest"
    entry: int
    entry_hash: Hex32
    files: dict[str, Hex32]


def output_files(folder: Path) -> Iterator[str]:
    """The relative path of each file in `folder` that lies under one of `NAMES`.

    Hidden files are left out, because file managers add them.
    """
    for name in NAMES:
        output = folder / name
        paths = output.glob("[!.]*") if output.is_dir() else [output]
        yield from (path.relative_to(folder).as_posix() for path in paths if path.exists())
