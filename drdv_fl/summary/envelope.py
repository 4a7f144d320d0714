"""A party's signed reply as bytes: what it was asked for, or the code of the reason why it sends none.

Layout: a 64-byte Ed25519 signature of all that follows, one line of JSON, then the arrays of its form.
"""

from collections.abc import Callable
from dataclasses import dataclass

from pydantic import ValidationError

from drdv_fl.errors import PartyError
from drdv_fl.flags import DECLINES, Flag
from drdv_fl.identity.documents import Name, Record
from drdv_fl.identity.keys import Identity, PrivateKey
from drdv_fl.summary.forms import FORMS, SUMMARY, C, Content, Form, Layout

SIGNATURE_BYTES = 64
MAX_HEADER_BYTES = 2**17
MAX_BYTES = SIGNATURE_BYTES + MAX_HEADER_BYTES + SUMMARY.max_bytes  # the largest form


@dataclass(frozen=True)
class Occasion:
    """What a reply is signed for, so that it cannot be replayed in another consortium or period, or on other terms."""

    consortium: str
    period: str
    policy: str  # the hash of the reward policy
    server_round: int = 0  # after which the weights were taken; 0 for the parties' own


class _Header(Record):
    kind: str
    version: int
    party: Name
    occasion: Occasion
    content: Layout | Flag


def sign_reply(content: Content | Flag, key: PrivateKey, occasion: Occasion) -> bytes:
    """A refusal has the kind of a summary, whatever was asked for."""
    form = FORMS.get(type(content), SUMMARY)
    described, arrays = (content, b"") if isinstance(content, Flag) else FORMS[type(content)].write(content)
    header = _Header(kind=form.kind, version=form.version, party=key.name, occasion=occasion, content=described)
    line = header.model_dump_json().encode()
    body = line + b" " * (-(len(line) + 1) % 8) + b"\n" + arrays  # padded, so that the arrays can be used in place
    return key.sign(body) + body


def open_reply(
    reply: bytes, identity_of: Callable[[str], Identity | None], occasion: Occasion | None, form: Form[C]
) -> tuple[str, C | Flag]:
    """The name of the party that signed `reply`, and what it sent. With no `occasion`, any will do.

    Raises PartyError when the reply cannot be tied to a party. No array is allocated before then.
    """
    end = reply.find(b"\n", SIGNATURE_BYTES, SIGNATURE_BYTES + MAX_HEADER_BYTES)
    if end < 0 or len(reply) > SIGNATURE_BYTES + MAX_HEADER_BYTES + form.max_bytes:
        raise PartyError(Flag.MALFORMED, "The reply has no header, or is too large.")
    try:
        header = _Header.model_validate_json(reply[SIGNATURE_BYTES:end], strict=True)
    except ValidationError as error:
        raise PartyError(Flag.MALFORMED, "The reply's header is not valid.") from error
    content, expected = header.content, SUMMARY if isinstance(header.content, Flag) else form
    if (header.kind, header.version) != (expected.kind, expected.version) or not isinstance(
        content, Flag | form.layout
    ):
        raise PartyError(Flag.MALFORMED, f"The reply is not a {form.kind} of version {form.version}.")

    signer = identity_of(header.party)
    if signer is None or not signer.signed(reply[:SIGNATURE_BYTES], memoryview(reply)[SIGNATURE_BYTES:]):
        raise PartyError(Flag.UNVERIFIED, "The reply's signature is not a member's.")
    if occasion and header.occasion != occasion:
        terms = {"consortium": "roster", "period": "period", "policy": "policy", "server_round": "round"}
        other = [word for term, word in terms.items() if getattr(header.occasion, term) != getattr(occasion, term)]
        raise PartyError(Flag.UNVERIFIED, f"The reply was signed for another {' and '.join(other)}.")
    if isinstance(content, Flag):
        return header.party, content if content in DECLINES else Flag.MALFORMED
    return header.party, form.read(content, memoryview(reply)[end + 1 :]) or Flag.WRONG_SHAPE
