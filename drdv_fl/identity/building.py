"""Building a consortium's first roster, and renewing it."""

import re
import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.limits import MAX_ROWS
from drdv_fl.definitions.spelling import folded
from drdv_fl.identity.keys import Identity, PrivateKey, PublicKey
from drdv_fl.identity.payees import account_of, checked_payee
from drdv_fl.identity.roster import Member, Roster, UnsignedRoster, check_distinct, check_members
from drdv_fl.identity.secret import Secret
from drdv_fl.storage.files import PathLike


@dataclass(frozen=True)
class _Candidate:
    """A member of the roster that is being built, before the secret is sealed to it. The fields are `Member`'s."""

    identity: Identity
    payee: str | None
    shares_payee: bool = False
    patients: int | None = None
    former_keys: tuple[str, ...] = ()

    def with_payee(self, payee: str | None) -> "_Candidate":
        """Sharing was agreed for one account, and does not pass to another."""
        is_same = account_of(payee or "") == account_of(self.payee or "")
        return replace(self, payee=payee, shares_payee=self.shares_payee and is_same)

    def succeeded_by(self, key: PublicKey) -> "_Candidate":
        """The same member under the name and the keys of `key`, with that file's payee if it has one."""
        keys = (*self.former_keys, self.identity.signing_key)
        former = tuple(earlier for earlier in keys if earlier != key.signing_key)
        return replace(self.with_payee(key.payee or self.payee), identity=key.identity(), former_keys=former)

    def sealed(self, secret: Secret) -> Member:
        return Member(
            **dict(self.identity),
            sealed_secret=self.identity.seal(secret).hex(),
            payee=self.payee,
            shares_payee=self.shares_payee,
            patients=self.patients,
            former_keys=self.former_keys,
        )


def create_roster(
    path: PathLike,
    *,
    key: PathLike,
    members: Iterable[PathLike],
    ledger: PathLike | None = None,
    approvers: Iterable[PathLike] = (),
    quorum: int = 1,
    shared_payees: Iterable[str] = (),
    weights: str | None = None,
    patients: Mapping[str, int] | None = None,
) -> str:
    """Draw a consortium secret, seal it to every member, and write the signed roster to `path`.

    Parameters
    ----------
    path : path
        A new file. An existing one is never replaced.
    key : path
        The private key of the member that builds the roster. The server's operator must not be that member,
        since the builder sees the secret.
    members : paths
        Every member's public key file, the builder's included.
    ledger : path or None
        The public half of the key that is to sign the consortium's ledger.
    approvers : paths
        The public key files of those who may approve a draft. Without any, the members may.
    quorum : int
        How many of them must sign.
    shared_payees : names
        The members that are meant to have the same payee as another.
    weights : str or None
        The `weights_hash` of a model with pretrained weights. A site uses no others.
    patients : mapping or None
        By name, a member's agreed number of patients. Its pay for any more is held.

    Returns
    -------
    str
        The roster's fingerprint, for the members to compare by another channel.
    """
    builder = PrivateKey.load(key)
    candidates = [_Candidate(public.identity(), public.payee) for public in map(PublicKey.load, members)]
    terms = {
        "weights": _checked_weights(weights),
        "ledger": PublicKey.load(ledger).signing_key if ledger else None,
        "approvers": _identities(approvers),
        "quorum": quorum,
    }
    return _build(path, builder, _with_terms(candidates, patients or {}, {}, shared_payees), terms)


def renew_roster(
    old: PathLike,
    path: PathLike,
    *,
    key: PathLike,
    add: Iterable[PathLike] = (),
    remove: Iterable[str] = (),
    replace: Mapping[str, PathLike] | None = None,
    ledger: PathLike | None = None,
    approvers: Iterable[PathLike] | None = None,
    quorum: int | None = None,
    payees: Mapping[str, str] | None = None,
    shared_payees: Iterable[str] = (),
    weights: str | None = None,
    patients: Mapping[str, int] | None = None,
) -> str:
    """Write a roster that follows `old`, with a new secret that the members who leave do not know.

    Every term that is not given carries over.

    Parameters
    ----------
    old : path
        The current roster.
    path : path
        A new file. An existing one is never replaced.
    key : path
        The private key of a member of both rosters.
    add : paths
        The public key files of those who join.
    remove : names
        Those who leave. One whose name or key is added again stays the same member, as with `replace`.
    replace : mapping or None
        By a member's name, its new public key file, which may hold another name. The member keeps its balance.
    payees : mapping or None
        By name, a member's new payee.
    ledger, approvers, quorum, shared_payees, weights, patients
        As in `create_roster`. An empty list of `approvers` lets the members approve again.

    Returns
    -------
    str
        The new roster's fingerprint, for the members to compare by another channel.
    """
    roster = Roster.load(old)
    builder = PrivateKey.load(key)
    roster.secret(builder)  # raises unless the builder is a member of the old roster
    successors, joining = _successors(roster, add, remove, replace or {})
    candidates = [*filter(None, successors.values()), *joining]

    ledger_key = PublicKey.load(ledger).signing_key if ledger else roster.ledger
    former_ledgers = [*roster.former_ledgers, roster.ledger]
    terms = {
        "weights": _checked_weights(weights) or roster.weights,
        "ledger": ledger_key,
        "former_ledgers": [former for former in former_ledgers if former and former != ledger_key],
        "approvers": _staying_approvers(roster, successors) if approvers is None else _identities(approvers),
        "quorum": roster.quorum if quorum is None else quorum,
        "renews": [*roster.renews, roster.fingerprint],
    }
    return _build(path, builder, _with_terms(candidates, patients or {}, payees or {}, shared_payees), terms)


def _successors(
    roster: Roster, add: Iterable[PathLike], remove: Iterable[str], new_keys: Mapping[str, PathLike]
) -> tuple[dict[str, _Candidate | None], list[_Candidate]]:
    """By signing key, what becomes of each member, which is None if it leaves. And those who join."""
    present = [
        _Candidate(member.identity(), member.payee, member.shares_payee, member.patients, member.former_keys)
        for member in roster.members
    ]
    successors: dict[str, _Candidate | None] = {member.identity.signing_key: member for member in present}
    leaving = [present[_position(present, name)] for name in _names(remove)]
    for member in leaving:
        successors[member.identity.signing_key] = None
    for name, path in new_keys.items():
        member = present[_position(present, name)]
        successors[member.identity.signing_key] = member.succeeded_by(PublicKey.load(path))

    joining = []
    for public in map(PublicKey.load, add):
        same_key = [member for member in leaving if member.identity.signing_key == public.signing_key]
        same_name = [member for member in leaving if folded(member.identity.name) == folded(public.name)]
        returning = next(iter(same_key or same_name), None)
        if returning and successors[returning.identity.signing_key] is None:
            successors[returning.identity.signing_key] = returning.succeeded_by(public)
        else:
            joining.append(_Candidate(public.identity(), public.payee))
    return successors, joining


def _staying_approvers(roster: Roster, successors: Mapping[str, _Candidate | None]) -> list[Identity]:
    """An approver that is a member follows that member: it leaves with it, and takes its new key."""
    approvers = []
    for approver in roster.approvers:
        successor = successors.get(approver.signing_key, _Candidate(approver, None))
        if successor:
            approvers.append(successor.identity)
    if roster.approvers and not approvers:
        raise InputError("Every approver leaves with this renewal. Name the new ones.")
    return approvers


def _with_terms(
    candidates: Sequence[_Candidate], patients: Mapping[str, int], payees: Mapping[str, str], sharing: Iterable[str]
) -> list[_Candidate]:
    """The candidates with the terms that are given for some of them by name."""
    changed = list(candidates)
    for name, count in patients.items():
        position = _position(changed, name, f"A number of patients is given for {name!r:.120}, which is not a member.")
        if not (isinstance(count, Integral) and 1 <= count <= MAX_ROWS):
            raise InputError(f"The patients of {name!r} must be a whole number, at least 1, got {count!r:.40}.")
        changed[position] = replace(changed[position], patients=int(count))
    for name, payee in payees.items():
        position = _position(changed, name)
        changed[position] = changed[position].with_payee(checked_payee(payee, f"The payee of {name!r}"))
    for name in _names(sharing):
        position = _position(changed, name)
        changed[position] = replace(changed[position], shares_payee=True)
    return changed


def _position(candidates: Sequence[_Candidate], name: str, refusal: str = "") -> int:
    """Where the member of that name is, in its own spelling or else in another letter case or spacing."""
    names = [candidate.identity.name for candidate in candidates]
    if name in names:
        return names.index(name)
    spellings = [folded(other) for other in names]
    if folded(name) not in spellings:
        raise InputError(refusal or f"The roster has no member {name!r:.120}.")
    return spellings.index(folded(name))


def _build(path: PathLike, builder: PrivateKey, candidates: Sequence[_Candidate], terms: Mapping[str, Any]) -> str:
    """Write a roster with a new secret and the further fields `terms`, and return its fingerprint."""
    holders = [candidate.identity for candidate in candidates]
    check_members(holders)
    check_distinct(holders, "member", folded)
    if builder.public().identity() not in holders:
        raise InputError(f"Only a member may build the roster, and the key of {builder.name!r} is not in members.")
    secret = Secret(secrets.token_bytes(32))
    members = sorted((candidate.sealed(secret) for candidate in candidates), key=lambda member: member.name)
    unsigned = UnsignedRoster.parse({"version": 3, "built_by": builder.name, "members": members, **terms})
    unsigned.check_payees()
    _check_roles(unsigned)
    roster = Roster(**dict(unsigned), signature=builder.sign(unsigned.signed_content()).hex())
    roster.save(path)
    return roster.fingerprint


def _check_roles(roster: UnsignedRoster) -> None:
    check_distinct(roster.approvers, "approver", folded)
    if roster.quorum > len(roster.signatories):
        raise InputError(f"{roster.quorum} must sign an approval, but only {len(roster.signatories)} may.")
    for holder in (*roster.members, *roster.approvers):
        if holder.signing_key == roster.ledger:
            raise InputError(f"The ledger needs a key of its own, but this is the key of {holder.name!r}.")


def _checked_weights(weights: str | None) -> str | None:
    if weights is None:
        return None
    digest = weights.strip().lower()
    if not re.fullmatch("[0-9a-f]{64}", digest):
        raise InputError(f"weights must be a hash of 64 hexadecimal digits, got {digest!r:.80}.")
    return digest


def _identities(paths: Iterable[PathLike]) -> list[Identity]:
    return [PublicKey.load(path).identity() for path in paths]


def _names(names: Iterable[str]) -> list[str]:
    """A single string is one name, and not its letters."""
    return [names] if isinstance(names, str) else list(names)
