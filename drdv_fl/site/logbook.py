"""What a site has sent, kept at the site and readable by its owner only."""

import io
import json
import os
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from drdv_fl.errors import InputError, PartyError
from drdv_fl.files import writable_folder, write_new
from drdv_fl.flags import Flag
from drdv_fl.identity.keys import Identity
from drdv_fl.ledger.book import period_key
from drdv_fl.ledger.signed import sha256
from drdv_fl.summary.envelope import Occasion, open_reply
from drdv_fl.summary.summary import Summary

LOG = "log.jsonl"


class Logbook:
    """A folder with the log, each summary as it first left, and a census of the rows behind each."""

    def __init__(self, folder: Path, owner: Identity) -> None:
        self.folder, self._owner = folder, owner

    def prepare(self) -> None:
        try:
            writable_folder(self.folder, 0o700)
        except InputError as error:
            raise PartyError(Flag.BAD_KEY, f"A site sends nothing that it cannot log. {error}") from error

    def recall(self, occasion: Occasion) -> Summary | None:
        """The summary that it gave for this roster, period and round, under whatever policy."""
        if not (path := self._path(occasion)).exists():
            return None
        _, content = open_reply(path.read_bytes(), lambda _: self._owner, None)
        return content if isinstance(content, Summary) else None

    def check_change(self, census: NDArray[np.int64], min_rows: int) -> None:
        """Two summaries of nearly the same rows would give away those that differ."""
        for path in sorted(self.folder.glob("*.census")):
            change = census - np.load(path, allow_pickle=False)["counts"]
            if 0 < (changed := max(change.clip(min=0).sum(), -change.clip(max=0).sum())) < min_rows:
                raise PartyError(
                    Flag.ROWS_CHANGED,
                    f"Only {changed} rows differ from those of an earlier summary. Use the same rows as then, or "
                    f"wait until at least {min_rows} have changed.",
                )

    def remember(self, occasion: Occasion, reply: bytes, census: NDArray[np.int64]) -> None:
        """Of two processes that answer at once, the first is kept."""
        np.savez_compressed(packed := io.BytesIO(), counts=census)
        for path, data in (
            (self.folder / f"{sha256(census.tobytes())[:16]}.census", packed.getvalue()),
            (self._path(occasion), reply),
        ):
            with suppress(FileExistsError):
                write_new(path, data, 0o600)

    def note(self, occasion: Occasion, content: Summary | Flag, reply: bytes) -> None:
        line = {"version": 1, "time": datetime.now(UTC).isoformat(timespec="seconds"), **vars(occasion)}
        line |= {"sent": content if isinstance(content, Flag) else self._path(occasion).name}
        line |= {"bytes": len(reply), "sha256": sha256(reply)}
        with open(self.folder / LOG, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(json.dumps(line).encode() + b"\n")

    def _path(self, occasion: Occasion) -> Path:
        question = f"{occasion.consortium}\n{period_key(occasion.period)}\n{occasion.server_round}"
        return self.folder / f"{sha256(question.encode())[:16]}.summary"
