"""What the rest of the package needs from a method: what a party sends, and how the replies are measured."""

from collections.abc import Callable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch

from drdv_fl.definitions.flags import Flag
from drdv_fl.identity.keys import PrivateKey
from drdv_fl.identity.roster import Roster
from drdv_fl.identity.secret import Secret
from drdv_fl.methods.recipe import Recipe
from drdv_fl.patients.changes import RowCounts
from drdv_fl.replies.content import Content
from drdv_fl.replies.envelope import IdentityOf, Occasion
from drdv_fl.rule.measurements import Consortium

# Returns a party's data: (X, y), (X, y, patient ids), a Dataset or a DataLoader.
Load = Callable[[], Any]


@dataclass(frozen=True)
class Membership:
    """What it takes to read the replies that were relayed from other members."""

    occasion: Occasion
    secret: Secret
    identity_of: IdentityOf


@dataclass(frozen=True)
class Party:
    """A member that has agreed to answer, with its data and its own guards.

    Attributes
    ----------
    roster
        None in a rehearsal.
    min_rows, min_leaf
        The fewest patients that may stand behind a reply, and behind a leaf of a tree.
    row_counts
        If there is one, the method counts in it every row that it uses.
    notes
        They stay at the party between steps, but may be lost.
    """

    membership: Membership
    key: PrivateKey
    roster: Roster | None
    recipe: Recipe
    load: Load
    min_rows: int
    min_leaf: int
    row_counts: RowCounts | None
    notes: MutableMapping[str, Any]


class InProcess(Protocol):
    """All the parties' side in one process, where nothing needs signing or sealing."""

    def prepare(self, load: Load) -> Any:
        """The work that one party does on its own. Raises PartyError if it would decline."""

    def replies(self, prepared: Mapping[str, Any], *, again: bool = False) -> Mapping[str, Content | Flag]:
        """From what each party `prepared`, or its flag, to its reply. With `again`, work is kept for another call."""


class SharedModel(Protocol):
    def to_bytes(self) -> bytes: ...


class Method(Protocol):
    """One way to measure what a party adds.

    Attributes
    ----------
    reply
        The form of the reply that is measured.
    relayed
        If not None, each party first sends this, and the server hands it on to all of them. The federation's model
        is then made of these, and needs no training.
    """

    @property
    def name(self) -> str: ...
    @property
    def max_parties(self) -> int: ...
    @property
    def reply(self) -> type[Content]: ...
    @property
    def relayed(self) -> type[Content] | None: ...

    def default_model(self, inputs: int, classes: int | None, rows: int = 0) -> Any:
        """The model for a table with that many input columns and classes, and at most `rows` at a party."""

    def answer(self, form: type[Content], party: Party, relayed: Sequence[bytes]) -> Content:
        """The party's reply of that `form`, given the signed replies that were `relayed`. Raises PartyError."""

    def shared_model(self, relayed: Sequence[bytes], membership: Membership) -> SharedModel | None:
        """The model that is made of these signed replies, or None for a method that relays nothing."""

    def in_process(self, recipe: Recipe, secret: Secret, min_rows: int, min_leaf: int) -> InProcess:
        """Parties that give the same replies as `answer` would."""

    def measure(self, replies: Mapping[str, Any], device: torch.device) -> tuple[Consortium, dict[str, Flag]]:
        """From each party's reply or flag to those that the rule can value, and the flags of all the others.

        Raises ConsortiumError if fewer than two are usable.
        """
