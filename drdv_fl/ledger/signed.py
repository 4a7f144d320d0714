"""JSON files that carry their own signature: ledger entries, receipts and manifests.

A file is {"content": ..., "signature": ...}. The signature and the hash are of the content with sorted keys and no
spaces, so the file's layout does not matter.
"""

import hashlib
import json
from typing import Any, Self

from drdv_fl.definitions.errors import InputError
from drdv_fl.identity.keys import Identity, PrivateKey
from drdv_fl.storage.documents import Hex, Record
from drdv_fl.storage.files import PathLike, read_bounded

MAX_BYTES = 2**26
# It precedes all that is signed here, so that a signature on any other kind of message cannot pass for one of these.
_DOMAIN = b"drdv-fl/1/signed\n"


class _Wrapper(Record):
    content: dict[str, Any]
    signature: Hex


class Signed(Record):
    """A record with the public key of its signer. Subclasses narrow `kind`, so one file is never taken for another."""

    kind: str
    version: int = 1  # a subclass's default is the latest that it has
    signer: Identity

    def sign(self, key: PrivateKey) -> bytes:
        """The bytes of this record's file, signed by `key`, which must be that of `signer`."""
        return self.sign_and_hash(key)[0]

    def sign_and_hash(self, key: PrivateKey) -> tuple[bytes, str]:
        """What `sign` returns, and the hash that `read` will give."""
        content = self.model_dump(mode="json")
        signed = _canonical(content)
        wrapper = {"content": content, "signature": key.sign(signed).hex()}
        data = json.dumps(wrapper, indent=1).encode() + b"\n"
        if len(data) > MAX_BYTES:
            raise InputError(f"A {self.kind} may have at most {MAX_BYTES:,} bytes.")
        return data, sha256(signed)

    @classmethod
    def read(cls, path: PathLike) -> tuple[Self, str]:
        """The record and its hash, if its own `signer` signed it. Else InputError gives the bare cause."""
        try:
            text = read_bounded(path, MAX_BYTES).decode("utf-8-sig")
            wrapper = _Wrapper.parse(json.loads(text, object_pairs_hook=_without_duplicate_keys))
            signed = _canonical(wrapper.content)
        except (ValueError, RecursionError) as error:
            raise InputError(str(error)) from None
        signer = Identity.parse(wrapper.content.get("signer"))
        if not signer.signed(bytes.fromhex(wrapper.signature), signed):
            raise InputError("it was changed after it was signed")
        latest_version = cls.model_fields["version"].default
        if wrapper.content.get("version") not in range(1, latest_version + 1):
            raise InputError("a later release wrote it, so upgrade drdv-fl")
        return cls.parse(wrapper.content), sha256(signed)


def sha256(data: bytes) -> str:
    """The hash as 64 hexadecimal digits."""
    return hashlib.sha256(data).hexdigest()


def _canonical(content: dict[str, Any]) -> bytes:
    return _DOMAIN + json.dumps(content, sort_keys=True, separators=(",", ":"), allow_nan=False).encode()


def _without_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A second copy of a key would show a reader one value while another is checked."""
    found = dict(pairs)
    if len(found) < len(pairs):
        raise ValueError("a key occurs twice")
    return found
