"""The consortium secret, from which the weights, the sketch and the blinding derive."""

import hmac
from dataclasses import dataclass, field

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from drdv_fl.definitions.errors import InputError

NONCE_BYTES = 12


@dataclass(frozen=True)
class Secret:
    value: bytes = field(repr=False)

    @classmethod
    def for_rehearsal(cls, seed: int) -> "Secret":
        """A secret that anyone who knows the seed can compute, and which therefore hides nothing."""
        return cls(f"drdv-fl rehearsal {seed}".encode())

    def key(self, purpose: str) -> bytes:
        """An independent 32-byte key for each purpose."""
        return HKDF(SHA256(), length=32, salt=None, info=f"drdv-fl/1/{purpose}".encode()).derive(self.value)

    def seed(self, purpose: str) -> int:
        return int.from_bytes(self.key(purpose)[:8], "little")

    def seal(self, purpose: str, data: bytes) -> bytes:
        """Encrypt `data` for those who hold the secret. The same data gives the same bytes."""
        nonce = hmac.digest(self.key(f"nonce/{purpose}"), data, "sha256")[:NONCE_BYTES]
        return nonce + ChaCha20Poly1305(self.key(purpose)).encrypt(nonce, data, None)

    def unseal(self, purpose: str, sealed: bytes) -> bytes:
        """Raises InputError with the bare cause."""
        try:
            return ChaCha20Poly1305(self.key(purpose)).decrypt(sealed[:NONCE_BYTES], sealed[NONCE_BYTES:], None)
        except (InvalidTag, ValueError):
            raise InputError("it was sealed with another secret, or changed") from None
