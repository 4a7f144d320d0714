"""The signed replies to one request, by party, whether they came from a node or as a file."""

from collections.abc import Callable, Iterable
from typing import Generic

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.flags import Flag
from drdv_fl.identity.roster import Roster, identities
from drdv_fl.replies.content import C
from drdv_fl.replies.envelope import Occasion, max_bytes, open_reply
from drdv_fl.storage.files import PathLike, read_bounded


class Collection(Generic[C]):
    """Pay follows the key that signed. A rehearsal has no roster, and its keys come from `seed`.

    Attributes
    ----------
    signed
        What each party sent, or the flag that it sent instead.
    envelopes
        The replies that count, as they came.
    """

    def __init__(self, occasion: Occasion, roster: Roster | None, form: type[C], seed: int = 0) -> None:
        self.occasion = occasion
        self.roster = roster
        self.form = form
        self.members = [member.name for member in roster.members] if roster else []
        self.signed: dict[str, C | Flag] = {}
        self.envelopes: dict[str, bytes] = {}
        self._identity_of = identities(roster, seed)

    def open(self, envelope: bytes) -> tuple[str, C | Flag]:
        """The signer and the content. Raises PartyError unless a member signed it for this occasion."""
        return open_reply(envelope, self._identity_of, self.occasion, self.form)

    def add(self, name: str, content: C | Flag, envelope: bytes | None) -> None:
        """A party that answers again, perhaps from a new node, keeps what it gave first."""
        if not isinstance(self.signed.get(name, Flag.NO_REPLY), Flag):
            return
        self.signed[name] = content
        if envelope is None:
            self.envelopes.pop(name, None)
        else:
            self.envelopes[name] = envelope

    def add_files(self, paths: Iterable[PathLike]) -> None:
        """A file that does not fit is the coordinator's to sort out, so it raises an InputError that names it."""
        for path in paths:
            try:
                envelope = read_bounded(path, max_bytes(self.form))
                name, content = self.open(envelope)
                if self.envelopes.get(name, envelope) != envelope:
                    raise InputError(f"Another file holds another {self.form.NAME} of {name!r}.")
            except InputError as error:
                raise InputError(f"Cannot use {str(path)!r} as a party's {self.form.NAME}: {error}") from None
            self.add(name, content, envelope)

    def kept(self, keep: Callable[[bytes], str]) -> dict[str, str]:
        """The hash of each party's reply, from `keep`, which stores it."""
        return {name: keep(envelope) for name, envelope in sorted(self.envelopes.items())}

    def replies(self) -> dict[str, C | Flag]:
        """A reply or a reason for every member."""
        return dict.fromkeys(self.members, Flag.NO_REPLY) | self.signed
