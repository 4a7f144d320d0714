"""A member's answer to a request, by whichever route that came."""

import logging
from collections.abc import Callable, MutableMapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from torch import nn

from drdv_fl.definitions.errors import InputError, PartyError, flag_for
from drdv_fl.definitions.flags import Flag
from drdv_fl.identity.keys import PrivateKey
from drdv_fl.identity.roster import Roster, identities
from drdv_fl.identity.secret import Secret
from drdv_fl.methods.protocol import Load, Membership, Method, Party, SharedModel
from drdv_fl.methods.recipe import Recipe
from drdv_fl.patients.changes import RowCounts
from drdv_fl.replies.content import Content
from drdv_fl.replies.envelope import Occasion, sign_reply
from drdv_fl.rewards.policy import RewardPolicy
from drdv_fl.site.log_location import find_log
from drdv_fl.site.logbook import Logbook
from drdv_fl.site.settings import Site

log = logging.getLogger("drdv_fl")


@dataclass(frozen=True)
class Question:
    """What a member is asked for.

    Attributes
    ----------
    form
        One of the method's two forms.
    relayed
        The signed replies that the server hands on from all the parties.
    trained
        Makes the model with the server's weights. It is called only if the site opted in.
    """

    occasion: Occasion
    method: Method
    form: type[Content]
    relayed: Sequence[bytes] = ()
    trained: Callable[[], nn.Module] | None = None


@dataclass(frozen=True)
class Holdings:
    """What a member answers from. The `notes` stay with it between the steps of a method."""

    recipe: Recipe
    load: Load
    notes: MutableMapping[str, Any] = field(default_factory=dict)


class Member:
    """A site with its key. In a rehearsal the key comes from `seed`, and there is no roster and no log."""

    def __init__(self, site: Site, seed: int | None = None, name: str = "") -> None:
        self.site = site
        self.logbook: Logbook | None = None
        self._seed = seed
        if seed is not None:
            self.key = PrivateKey.for_rehearsal(name, Secret.for_rehearsal(seed))
            return
        try:
            key_file = _required(site.key, "key")
            self.key = PrivateKey.load(key_file)
        except InputError as error:
            raise PartyError(Flag.BAD_KEY, str(error)) from error
        owner = self.key.public()
        self.logbook = Logbook(find_log(owner, site.log, key_file), owner)

    @cached_property
    def roster(self) -> Roster | None:
        return None if self._seed is not None else Roster.load(_required(self.site.roster, "roster"))

    def answer(self, occasion: Occasion, make: Callable[[], Content]) -> bytes:
        """The signed reply, or only the code of the reason why there is none. Either is logged before it leaves."""
        content: Content | Flag
        try:
            if self.logbook:
                self.logbook.prepare()
            content = make()
        except (Exception, SystemExit) as error:
            content = logged(error)
        reply = sign_reply(content, self.key, occasion)
        if self.logbook and self.logbook.folder.is_dir():
            self.logbook.note(occasion, content, reply)
        return reply

    def content(self, question: Question, holdings: Holdings, *, remember: bool = True) -> Content:
        """Apply every rule of the site, and raise PartyError at the first that forbids a reply.

        Unless it is to `remember`, as in a preview, the log learns nothing of these rows.
        """
        occasion = question.occasion
        membership = self.consent(occasion)
        if question.trained and not self.site.trained_weights:
            raise PartyError(Flag.NOT_OPTED_IN, "The server sent weights, and this site has not opted in to those.")
        if self.logbook and (earlier := self.recall(question)):
            log.warning(
                "The %s that this site gave earlier for this period goes out again, so no change to its data since "
                "then counts. To give another, delete %r.",
                question.form.NAME,
                str(self.logbook.path(occasion, question.form.NAME)),
            )
            return earlier

        row_counts = RowCounts(self.key.own_secret.key("census")) if self.logbook else None
        party = Party(
            membership=membership,
            key=self.key,
            roster=self.roster,
            recipe=replace(holdings.recipe, model=question.trained()) if question.trained else holdings.recipe,
            load=holdings.load,
            min_rows=self.site.min_rows,
            min_leaf=self.site.min_leaf,
            row_counts=row_counts,
            notes=holdings.notes,
        )
        content = question.method.answer(question.form, party, question.relayed)
        if self.logbook is None or row_counts is None:
            return content
        counts = row_counts.arrays()
        self.logbook.check_change(counts, self.site.min_rows)
        if remember:
            self.logbook.keep_row_counts(counts)
            if question.method.relayed is None:
                self.logbook.keep_for_recall(occasion, question.form, sign_reply(content, self.key, occasion))
        return self.recall(question) or content  # another process may have answered first

    def recall(self, question: Question) -> Content | None:
        """What it gave for this period before. A reply that depends on the other parties' is never recalled."""
        return self.logbook.recall(question.occasion, question.form) if self.logbook else None

    def shared_model(self, occasion: Occasion, method: Method, relayed: Sequence[bytes]) -> SharedModel:
        """The model that is made of the `relayed` replies. A copy goes into the log's folder."""
        model = method.shared_model(relayed, self.consent(occasion))
        assert model is not None  # only a method that relays hands a model over
        if self.logbook:
            self.logbook.keep_union(occasion, model.to_bytes())
        return model

    def consent(self, occasion: Occasion) -> Membership:
        """Raises PartyError unless the site agrees to answer on these terms."""
        site = self.site
        seed = self._seed or 0
        try:
            if self.roster and self.roster.fingerprint != occasion.consortium:
                raise InputError(f"The server's roster differs from this site's, {str(site.roster)!r}.")
            secret = self.roster.secret(self.key) if self.roster else Secret.for_rehearsal(seed)
        except InputError as error:
            raise PartyError(Flag.BAD_KEY, str(error)) from error
        if site.decline:
            raise PartyError(Flag.DECLINED, "This site's settings say to decline.")
        try:
            if self.roster and not (site.policy or site.any_policy):
                raise InputError(
                    "The site's settings name no policy. Set policy to its copy of the agreed one or, to sign "
                    "whatever the server proposes, set any-policy to true."
                )
            if site.policy and RewardPolicy.load(site.policy).fingerprint != occasion.policy:
                raise InputError(f"The server's policy differs from this site's, {str(site.policy)!r}.")
        except InputError as error:
            raise PartyError(Flag.WRONG_POLICY, str(error)) from error
        return Membership(occasion, secret, identities(self.roster, seed))


def logged(error: BaseException) -> Flag:
    """Keep the error in the site's own log, and return all that may be said of it."""
    if isinstance(error, PartyError):
        log.warning("This party sends no summary (%s): %r", error.flag, str(error))
    else:
        log.error("The ClientApp raised an error. The server is told only that it failed.", exc_info=error)
    return flag_for(error)


def _required(path: Path | None, setting: str) -> Path:
    if path is None:
        raise InputError(f"The site's settings name no {setting}.")
    return path
