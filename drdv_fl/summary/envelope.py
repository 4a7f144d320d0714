"""A party's signed reply as bytes: its summary, or the code of the reason why it sends none.

Layout: a 64-byte Ed25519 signature of all that follows, one line of JSON, the summary's tally as little-endian
int32, then its packed matrix as little-endian float64.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field, StringConstraints, ValidationError

from drdv_fl.errors import PartyError
from drdv_fl.flags import DECLINES, Flag
from drdv_fl.identity.documents import Hex32, Name, Record
from drdv_fl.identity.keys import Identity, PrivateKey
from drdv_fl.limits import MAX_FEATURES, MAX_NAME_LENGTH, MAX_OUTPUTS, MIN_FEATURES, TALLY_CELLS
from drdv_fl.summary.summary import Summary

SIGNATURE_BYTES = 64
MAX_HEADER_BYTES = 2**17
TALLY_BYTES = 4 * TALLY_CELLS
MAX_BYTES = SIGNATURE_BYTES + MAX_HEADER_BYTES + TALLY_BYTES + 4 * (MAX_FEATURES + MAX_OUTPUTS + 2) ** 2


@dataclass(frozen=True)
class Occasion:
    """What a reply is signed for, so that it cannot be replayed in another consortium or period, or on other terms."""

    consortium: str
    period: str
    policy: str  # the hash of the reward policy
    server_round: int = 0  # after which the weights were taken; 0 for the parties' own


class _Layout(Record):
    features: int = Field(ge=MIN_FEATURES, le=MAX_FEATURES)
    outputs: int = Field(ge=1, le=MAX_OUTPUTS)
    classes: tuple[Annotated[str, StringConstraints(max_length=MAX_NAME_LENGTH)], ...] | None
    recipe: Hex32


class _Header(Record):
    kind: Literal["drdv-fl summary"]
    version: Literal[2]
    party: Name
    occasion: Occasion
    content: _Layout | Flag


def sign_reply(content: Summary | Flag, key: PrivateKey, occasion: Occasion) -> bytes:
    described: _Layout | Flag
    if isinstance(content, Flag):
        described, arrays = content, b""
    else:
        described = _Layout.model_validate(content, from_attributes=True)
        arrays = content.tally.astype("<i4").tobytes() + content.packed.numpy().astype("<f8", copy=False).tobytes()
    header = _Header(kind="drdv-fl summary", version=2, party=key.name, occasion=occasion, content=described)
    line = header.model_dump_json().encode()
    body = line + b" " * (-(len(line) + 1) % 8) + b"\n" + arrays  # padded, so that the arrays can be used in place
    return key.sign(body) + body


def open_reply(
    reply: bytes, identity_of: Callable[[str], Identity | None], occasion: Occasion | None
) -> tuple[str, Summary | Flag]:
    """The name of the party that signed `reply`, and what it sent. With no `occasion`, any will do.

    Raises PartyError when the reply cannot be tied to a party. No array is allocated before then.
    """
    end = reply.find(b"\n", SIGNATURE_BYTES, SIGNATURE_BYTES + MAX_HEADER_BYTES)
    if end < 0 or len(reply) > MAX_BYTES:
        raise PartyError(Flag.MALFORMED, "The reply has no header, or is too large.")
    try:
        header = _Header.model_validate_json(reply[SIGNATURE_BYTES:end], strict=True)
    except ValidationError as error:
        raise PartyError(Flag.MALFORMED, "The reply's header is not valid.") from error

    signer = identity_of(header.party)
    if signer is None or not signer.signed(reply[:SIGNATURE_BYTES], memoryview(reply)[SIGNATURE_BYTES:]):
        raise PartyError(Flag.UNVERIFIED, "The reply's signature is not a member's.")
    if occasion and header.occasion != occasion:
        terms = {"consortium": "roster", "period": "period", "policy": "policy", "server_round": "round"}
        other = [word for term, word in terms.items() if getattr(header.occasion, term) != getattr(occasion, term)]
        raise PartyError(Flag.UNVERIFIED, f"The reply was signed for another {' and '.join(other)}.")
    if isinstance(header.content, Flag):
        return header.party, header.content if header.content in DECLINES else Flag.MALFORMED
    return header.party, _summary(header.content, memoryview(reply)[end + 1 :])


def _summary(layout: _Layout, arrays: memoryview) -> Summary | Flag:
    width = layout.features + 1 + layout.outputs
    classes_fit = layout.classes is None or len(set(layout.classes)) == len(layout.classes) == layout.outputs
    if len(arrays) != TALLY_BYTES + 4 * width * (width + 1) or not classes_fit:
        return Flag.WRONG_SHAPE
    tally, packed = np.frombuffer(arrays[:TALLY_BYTES], dtype="<i4"), np.frombuffer(arrays[TALLY_BYTES:], dtype="<f8")
    with warnings.catch_warnings(action="ignore"):  # that the bytes are read-only
        return Summary(torch.from_numpy(packed), tally=tally, **dict(layout))
