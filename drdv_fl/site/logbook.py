"""What a site has sent, kept at the site and readable by its owner only."""

import io
import json
import logging
import os
import re
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from drdv_fl.definitions.errors import InputError, PartyError
from drdv_fl.definitions.flags import Flag
from drdv_fl.identity.keys import Identity
from drdv_fl.ledger.book import period_key
from drdv_fl.ledger.signed import sha256
from drdv_fl.patients.changes import Arrays, few_changed
from drdv_fl.replies.content import C, Content
from drdv_fl.replies.envelope import Occasion, open_reply
from drdv_fl.site.log_location import LOG, remember_log
from drdv_fl.storage.files import writable_folder, write_new

log = logging.getLogger("drdv_fl")


class Logbook:
    """A folder with the log, each reply as it first left, and keyed counts of the rows behind each."""

    def __init__(self, folder: Path, owner: Identity) -> None:
        self.folder = folder
        self._owner = owner

    def prepare(self) -> None:
        try:
            writable_folder(self.folder, 0o700)
        except InputError as error:
            raise PartyError(Flag.BAD_KEY, f"A site sends nothing that it cannot log. {error}") from error

    def recall(self, occasion: Occasion, form: type[C]) -> C | None:
        """What it gave for this roster, period and round, under whatever policy."""
        path = self.path(occasion, form.NAME)
        if not path.exists():
            return None
        _, content = open_reply(path.read_bytes(), lambda _: self._owner, None, form)
        return None if isinstance(content, Flag) else content

    def check_change(self, row_counts: Arrays, min_rows: int) -> None:
        """Two summaries of nearly the same patients would give away those that differ."""
        for path in sorted(self.folder.glob("*.census")):
            with np.load(path, allow_pickle=False) as earlier:
                changed = few_changed(row_counts, dict(earlier), min_rows)
            if changed:
                raise PartyError(
                    Flag.ROWS_CHANGED,
                    f"Only about {changed} patients differ from those of an earlier summary. Use the same rows as "
                    f"then, or wait until at least {min_rows} have changed.",
                )

    def keep_row_counts(self, row_counts: Arrays) -> None:
        packed = io.BytesIO()
        arrays: dict[str, Any] = {"version": np.array(2), **row_counts}
        np.savez_compressed(packed, **arrays)
        digest = sha256(row_counts["counts"].tobytes() + row_counts["patients"].tobytes())
        self._keep(f"{digest[:16]}.census", packed.getvalue())

    def keep_for_recall(self, occasion: Occasion, form: type[Content], reply: bytes) -> None:
        self._keep(self.path(occasion, form.NAME).name, reply)

    def keep_union(self, occasion: Occasion, union: bytes) -> None:
        period = "-".join(re.findall("[a-z0-9]+", occasion.period.lower()))
        self._keep(f"union-{period}-{sha256(union)[:8]}.safetensors", union)

    def _keep(self, name: str, data: bytes) -> str:
        """Of two processes that answer at once, the first is kept."""
        with suppress(FileExistsError):
            write_new(self.folder / name, data, 0o600)
        return name

    def note(self, occasion: Occasion, content: Content | Flag, reply: bytes) -> None:
        """Add a line for a reply to the log, and keep the reply unless it is kept for recall already."""
        sent: str
        if isinstance(content, Flag):
            sent = content
        elif (recalled := self.path(occasion, content.NAME)).exists():
            sent = recalled.name
        else:
            sent = self._keep(f"{sha256(reply)[:16]}.{content.NAME}", reply)
        line = {"version": 1, "time": datetime.now(UTC).isoformat(timespec="seconds"), **vars(occasion)}
        line |= {"sent": sent, "bytes": len(reply), "sha256": sha256(reply)}
        if not (self.folder / LOG).exists():
            log.warning("A new log begins in %r. Keep it: it guards against near-equal summaries.", str(self.folder))
        with open(self.folder / LOG, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(json.dumps(line).encode() + b"\n")
        remember_log(self._owner, self.folder)

    def path(self, occasion: Occasion, suffix: str) -> Path:
        """Where the reply for this roster, period and round is kept for recall."""
        question = f"{occasion.consortium}\n{period_key(occasion.period)}\n{occasion.server_round}"
        return self.folder / f"{sha256(question.encode())[:16]}.{suffix}"
