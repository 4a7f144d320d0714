"""A party's signed reply as bytes: what it was asked for, or the code of the reason why it sends none.

Layout: a 64-byte Ed25519 signature of all that follows, one line of JSON, then the arrays of its form.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pydantic import ValidationError

from drdv_fl.definitions.errors import PartyError
from drdv_fl.definitions.flags import DECLINES, Flag
from drdv_fl.identity.keys import Identity, PrivateKey
from drdv_fl.replies.content import KIND_PREFIX, C, Content
from drdv_fl.storage.documents import Name, Record

SIGNATURE_BYTES = 64
MAX_HEADER_BYTES = 2**17
REFUSAL = ("drdv-fl summary", 2)  # the kind and version of a refusal, whatever was asked for

# From a party's name to its public keys, or to None if it is no member.
IdentityOf = Callable[[str], Identity | None]

Layout = TypeVar("Layout")


@dataclass(frozen=True)
class Occasion:
    """What a reply is signed for, so that it cannot be replayed in another consortium or period, or on other terms."""

    consortium: str  # the roster's fingerprint, or a rehearsal's seed
    period: str
    policy: str  # the hash of the reward policy
    server_round: int = 0  # after which the weights were taken; 0 for the parties' own

    @classmethod
    def of(cls, roster: str | None, seed: int | None, period: str, policy: str, server_round: int = 0) -> "Occasion":
        """`roster` is a fingerprint. Without one, this is a rehearsal under `seed`, whose period may be empty."""
        return cls(roster or f"rehearsal {seed}", period or "rehearsal", policy, server_round)


class _Header(Record, Generic[Layout]):
    kind: str
    version: int
    party: Name
    occasion: Occasion
    content: Layout | Flag


def max_bytes(form: type[Content]) -> int:
    """The largest reply of that form."""
    return SIGNATURE_BYTES + MAX_HEADER_BYTES + form.MAX_BYTES


def sign_reply(content: Content | Flag, key: PrivateKey, occasion: Occasion) -> bytes:
    """The reply that holds `content`, or that refuses with a flag."""
    described: Record | Flag
    if isinstance(content, Flag):
        kind, version = REFUSAL
        described, arrays = content, b""
    else:
        kind, version = KIND_PREFIX + content.NAME, content.VERSIONS[-1]
        described, arrays = content.to_wire()
    header = _Header[Any](kind=kind, version=version, party=key.name, occasion=occasion, content=described)
    line = header.model_dump_json().encode()
    padding = b" " * (-(len(line) + 1) % 8)  # so that the arrays are aligned, and can be used in place
    body = line + padding + b"\n" + arrays
    return key.sign(body) + body


def form_name(reply: bytes) -> str:
    """The name of the form that `reply`, or its beginning, claims to have. Nothing is verified."""
    return _read_header(reply, Any, "reply")[0].kind.removeprefix(KIND_PREFIX)


def open_reply(reply: bytes, identity_of: IdentityOf, occasion: Occasion | None, form: type[C]) -> tuple[str, C | Flag]:
    """The name of the party that signed `reply`, and what it sent. With no `occasion`, any will do.

    Raises
    ------
    PartyError
        If the reply cannot be tied to a party. No array is allocated before that is known.
    """
    if len(reply) > max_bytes(form):
        raise PartyError(Flag.MALFORMED, "The reply is too large.")
    wanted = f"{KIND_PREFIX}{form.NAME} of version {form.VERSIONS[-1]} or earlier"
    header, end = _read_header(reply, form.LAYOUT, wanted)
    refuses = isinstance(header.content, Flag)
    known = [REFUSAL] if refuses else [(KIND_PREFIX + form.NAME, version) for version in form.VERSIONS]
    if (header.kind, header.version) not in known:
        raise PartyError(Flag.MALFORMED, f"The reply is not a {wanted}.")

    signer = identity_of(header.party)
    if signer is None or not signer.signed(reply[:SIGNATURE_BYTES], memoryview(reply)[SIGNATURE_BYTES:]):
        raise PartyError(Flag.UNVERIFIED, "The reply's signature is not a member's.")
    if occasion and header.occasion != occasion:
        terms = {"consortium": "roster", "period": "period", "policy": "policy", "server_round": "round"}
        other = [word for term, word in terms.items() if getattr(header.occasion, term) != getattr(occasion, term)]
        raise PartyError(Flag.UNVERIFIED, f"The reply was signed for another {' and '.join(other)}.")
    if refuses:
        return header.party, header.content if header.content in DECLINES else Flag.MALFORMED
    return header.party, form.from_wire(header.content, memoryview(reply)[end + 1 :]) or Flag.WRONG_SHAPE


def _read_header(reply: bytes, layout: Any, wanted: str) -> tuple[_Header[Any], int]:
    """The header, with a description of the type `layout`, and the position of the line feed after it."""
    end = reply.find(b"\n", SIGNATURE_BYTES, SIGNATURE_BYTES + MAX_HEADER_BYTES)
    if end < 0:
        raise PartyError(Flag.MALFORMED, "The reply has no header.")
    try:
        return _Header[layout].model_validate_json(reply[SIGNATURE_BYTES:end], strict=True), end
    except ValidationError as error:
        raise PartyError(Flag.MALFORMED, f"The header is not that of a {wanted}.") from error
