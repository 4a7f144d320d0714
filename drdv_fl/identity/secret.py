"""The consortium secret, from which the weights, the sketch and the blinding derive."""

from dataclasses import dataclass, field

from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF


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
