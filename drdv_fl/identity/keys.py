"""A party's keys: Ed25519 to sign what it sends, X25519 to open the consortium secret."""

import secrets
from pathlib import Path
from typing import Literal

from cryptography.exceptions import InvalidSignature, InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from pydantic import Field

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.limits import checked_name
from drdv_fl.identity.payees import checked_payee
from drdv_fl.identity.secret import Secret
from drdv_fl.storage.documents import Document, Hex32, Name, Record
from drdv_fl.storage.files import PathLike

_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.CHACHA20_POLY1305)
_SEAL_INFO = b"drdv-fl/1/consortium secret"


class Identity(Record):
    """A party's name and the public halves of its two keys, each as 32 bytes in hexadecimal."""

    name: Name
    signing_key: Hex32
    sealing_key: Hex32

    def signed(self, signature: bytes, data: bytes | memoryview) -> bool:
        """Whether `signature` is this party's Ed25519 signature (RFC 8032) of `data`."""
        public = Ed25519PublicKey.from_public_bytes(bytes.fromhex(self.signing_key))
        try:
            public.verify(signature, data)
        except InvalidSignature:
            return False
        return True

    def identity(self) -> "Identity":
        """Only the name and the keys, so that a key file can be compared with a roster's member."""
        return Identity(name=self.name, signing_key=self.signing_key, sealing_key=self.sealing_key)

    def seal(self, secret: Secret) -> bytes:
        """Encrypt `secret` by HPKE (RFC 9180), so that only this party's private key opens it."""
        public = X25519PublicKey.from_public_bytes(bytes.fromhex(self.sealing_key))
        return _SUITE.encrypt(secret.value, public, info=_SEAL_INFO)


class PublicKey(Identity, Document):
    """The file that a party hands to whoever builds the roster. `payee` is its reference in a payment system."""

    kind: Literal["drdv-fl public key"] = "drdv-fl public key"
    payee: Name | None = None  # from version 2


class PrivateKey(Document):
    """The file that a party keeps: its name, and 32 random bytes from which both of its keys are derived."""

    kind: Literal["drdv-fl private key"] = "drdv-fl private key"
    version: Literal[1]
    name: Name
    private_key: Hex32 = Field(repr=False)

    @classmethod
    def draw(cls, name: str) -> "PrivateKey":
        """A new random key for the party `name`."""
        return cls(version=1, name=checked_name(name), private_key=secrets.token_hex(32))

    @classmethod
    def for_rehearsal(cls, name: str, secret: Secret) -> "PrivateKey":
        """A key that the server can derive too: it shows that a reply is intact, not who sent it."""
        return cls(version=1, name=checked_name(name), private_key=secret.key(f"party/{name}").hex())

    def public(self) -> PublicKey:
        """The public half, without a payee."""
        return PublicKey(
            version=1,
            name=self.name,
            signing_key=self._signing().public_key().public_bytes_raw().hex(),
            sealing_key=self._sealing().public_key().public_bytes_raw().hex(),
        )

    def sign(self, data: bytes) -> bytes:
        """The 64-byte Ed25519 signature of `data`. The same data gives the same signature."""
        return self._signing().sign(data)

    def unseal(self, sealed: bytes) -> Secret:
        """Open what `Identity.seal` sealed to this party. Raises InputError if it was sealed to another."""
        try:
            return Secret(_SUITE.decrypt(sealed, self._sealing(), info=_SEAL_INFO))
        except (InvalidTag, ValueError):
            raise InputError(f"The key of {self.name!r} does not open the roster's sealed secret.") from None

    @property
    def own_secret(self) -> Secret:
        """The secret from which this party's own keys are derived. Unlike the consortium's, no other party knows it."""
        return Secret(bytes.fromhex(self.private_key))

    def _signing(self) -> Ed25519PrivateKey:
        return Ed25519PrivateKey.from_private_bytes(self.own_secret.key("signing"))

    def _sealing(self) -> X25519PrivateKey:
        return X25519PrivateKey.from_private_bytes(self.own_secret.key("sealing"))


def create_key(name: str, path: PathLike, *, payee: str | None = None, rename: PathLike | None = None) -> Path:
    """Write a new private key for party `name` to `path`, readable by its owner only.

    Parameters
    ----------
    name : str
        The party's name in the roster, the ledger and the reports.
    path : path
        A new file. An existing one is never replaced.
    payee : str or None
        The party's IBAN, or another reference under which a payment system knows it.
    rename : path or None
        An existing private key. The new file then holds that same key, under `name`.

    Returns
    -------
    Path
        The file of the public half, `path` plus ".pub", which goes to whoever builds the roster.
    """
    key = PrivateKey.draw(name)
    if rename:
        key = key.model_copy(update={"private_key": PrivateKey.load(rename).private_key})
    public = key.public()
    public_path = Path(f"{path}.pub")
    if payee is not None:
        public = public.model_copy(update={"version": 2, "payee": checked_payee(payee, "The payee")})
    key.save(path, mode=0o600)
    try:
        public.save(public_path)
    except (InputError, OSError):
        Path(path).unlink()  # so that the same call can be tried again
        raise
    return public_path
