"""The signed replies to one request, by party, whether they came from a node or as a file."""

from collections.abc import Callable, Iterable
from typing import Generic

from drdv_fl.errors import InputError
from drdv_fl.files import PathLike, read_bounded
from drdv_fl.flags import Flag
from drdv_fl.identity.roster import Roster, identities
from drdv_fl.summary.envelope import MAX_BYTES, Occasion, open_reply
from drdv_fl.summary.forms import C, Form


class Collection(Generic[C]):
    """Pay follows the key that signed. A rehearsal has no roster, and its keys come from `seed`."""

    def __init__(self, occasion: Occasion, roster: Roster | None, form: Form[C], seed: int = 0) -> None:
        self.occasion, self.roster, self._identity = occasion, roster, identities(roster, seed)
        self.form: Form[C] = form
        self.members = [member.name for member in roster.members] if roster else []
        self.signed: dict[str, C | Flag] = {}
        self.envelopes: dict[str, bytes] = {}  # the replies that count, as they came

    def open(self, envelope: bytes) -> tuple[str, C | Flag]:
        return open_reply(envelope, self._identity, self.occasion, self.form)

    def add(self, name: str, content: C | Flag, envelope: bytes | None) -> None:
        """A party that answers again, perhaps from a new node, keeps what it gave first."""
        if isinstance(self.signed.get(name, Flag.NO_REPLY), Flag):
            self.signed[name] = content
            self.envelopes.pop(name, None)
            self.envelopes.update({} if envelope is None else {name: envelope})

    def add_files(self, paths: Iterable[PathLike]) -> None:
        """A file that does not fit is the coordinator's to sort out, so it stops the run."""
        for path in paths:
            try:
                name, content = self.open(envelope := read_bounded(path, MAX_BYTES))
                if self.envelopes.get(name, envelope) != envelope:
                    raise InputError(f"Another file holds another summary of {name!r}.")
            except InputError as error:
                raise InputError(f"Cannot use {str(path)!r} as a summary: {error}") from None
            self.add(name, content, envelope)

    def kept(self, keep: Callable[[bytes], str]) -> dict[str, str]:
        """Each party's reply is stored by `keep`, which returns its hash."""
        return {name: keep(envelope) for name, envelope in sorted(self.envelopes.items())}

    def replies(self) -> dict[str, C | Flag]:
        """A reply or a reason for every member."""
        return dict.fromkeys(self.members, Flag.NO_REPLY) | self.signed
