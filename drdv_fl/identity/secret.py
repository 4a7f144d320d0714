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
    """Secret bytes, from which a separate key is derived for each purpose. Its repr does not show them."""

    value: bytes = field(repr=False)

    @classmethod
    def for_rehearsal(cls, seed: int) -> "Secret":
        """A secret that anyone who knows the seed can compute, and which therefore hides nothing."""
        return cls(f"drdv-fl rehearsal {seed}".encode())

    def key(self, purpose: str) -> bytes:
        """A 32-byte key, by HKDF-SHA256 (RFC 5869). The key for one purpose reveals nothing about that for another."""
        return HKDF(SHA256(), length=32, salt=None, info=f"drdv-fl/1/{purpose}".encode()).derive(self.value)

    def seed(self, purpose: str) -> int:
        """An unsigned 64-bit seed for a random generator, from the first bytes of `key(purpose)`."""
        return int.from_bytes(self.key(purpose)[:8], "little")

    def seal(self, purpose: str, data: bytes) -> bytes:
        """Encrypt `data` for those who hold the secret, and return the nonce followed by the ciphertext.

        The cipher is ChaCha20-Poly1305 (RFC 8439). The nonce is a keyed hash of the data, so the same data gives the
        same bytes, and different data does not reuse a nonce.
        """
        nonce = hmac.digest(self.key(f"nonce/{purpose}"), data, "sha256")[:NONCE_BYTES]
        ciphertext = ChaCha20Poly1305(self.key(purpose)).encrypt(nonce, data, None)
        return nonce + ciphertext

    def unseal(self, purpose: str, sealed: bytes) -> bytes:
        """Decrypt what `seal` returned. Raises InputError with only the cause, for the caller to say what it was."""
        nonce = sealed[:NONCE_BYTES]
        ciphertext = sealed[NONCE_BYTES:]
        try:
            return ChaCha20Poly1305(self.key(purpose)).decrypt(nonce, ciphertext, None)
        except (InvalidTag, ValueError):
            raise InputError("it was sealed with another secret, or changed") from None
