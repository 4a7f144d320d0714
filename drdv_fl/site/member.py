"""A member's answer to a request, by whichever route that came."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from torch import nn

from drdv_fl.errors import InputError, PartyError, flag_for
from drdv_fl.features.pinning import weights_hash
from drdv_fl.flags import Flag
from drdv_fl.identity.keys import Identity, PrivateKey
from drdv_fl.identity.roster import Roster, identities
from drdv_fl.identity.secret import Secret
from drdv_fl.rewards.policy import RewardPolicy
from drdv_fl.site.logbook import Logbook
from drdv_fl.site.settings import Site
from drdv_fl.summary.build import Recipe, summarise
from drdv_fl.summary.envelope import Occasion, sign_reply
from drdv_fl.summary.forms import Content
from drdv_fl.summary.summary import Summary
from drdv_fl.summary.tally import Census

log = logging.getLogger("drdv_fl")


class Member:
    """A site with its key. In a rehearsal the key comes from `seed`, and there is no roster and no log."""

    def __init__(self, site: Site, seed: int | None = None, name: str = "") -> None:
        self.site, self._seed, self.logbook = site, seed, None
        if seed is not None:
            self.key = PrivateKey.for_rehearsal(name, Secret.for_rehearsal(seed))
            return
        try:
            self.key = PrivateKey.load(_required(site.key, "key"))
        except InputError as error:
            raise PartyError(Flag.BAD_KEY, str(error)) from error
        self.logbook = Logbook(site.log or Path(f"{site.key}.sent"), self.key.public())

    @cached_property
    def roster(self) -> Roster | None:
        return None if self._seed is not None else Roster.load(_required(self.site.roster, "roster"))

    def identities(self) -> Callable[[str], Identity | None]:
        return identities(self.roster, self._seed or 0)

    def census(self) -> Census | None:
        """An empty count of rows, if the site keeps a log to compare it with."""
        return Census(self.key.own_secret.key("census")) if self.logbook else None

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

    def summary(
        self,
        occasion: Occasion,
        recipe: Recipe,
        load: Callable[[], Any],
        trained: Callable[[], nn.Module] | None = None,
        remember: bool = True,
    ) -> Summary:
        """Apply every rule of the site, and raise PartyError at the first that forbids a summary.

        `trained` makes the model with the server's weights, and is called only if the site opted in.
        """
        secret, period, census = self.consent(occasion), occasion.period, self.census()
        if trained and not self.site.trained_weights:
            raise PartyError(Flag.NOT_OPTED_IN, "The server sent weights, and this site has not opted in to those.")
        if self.logbook and (earlier := self.logbook.recall(occasion)):
            return earlier
        if trained:
            # Each round has a rotation of its own. No period's name holds a tab.
            recipe, period = replace(recipe, model=trained()), f"{period}\t{occasion.server_round}"
        elif self.roster and (found := weights_hash(recipe.network)) != self.roster.weights:
            raise PartyError(
                Flag.UNPINNED_WEIGHTS,
                f"The hash of the model's fixed weights is {found}, and the roster pins {self.roster.weights}. "
                "Use a factory without pretrained weights, or pin them in the roster.",
            )
        summary = summarise(load, recipe, secret, period, self.site.min_rows, census)
        if self.logbook is None or census is None:
            return summary
        self.logbook.check_change(census.counts, self.site.min_rows)
        if remember:
            self.logbook.keep_census(census.counts)
            self.logbook.keep_summary(occasion, sign_reply(summary, self.key, occasion))
        return self.logbook.recall(occasion) or summary

    def consent(self, occasion: Occasion) -> Secret:
        """The consortium secret, if the site agrees to answer on these terms."""
        site, flag = self.site, Flag.BAD_KEY
        try:
            if self.roster and self.roster.fingerprint != occasion.consortium:
                raise InputError(f"The server's roster differs from this site's, {str(site.roster)!r}.")
            secret = self.roster.secret(self.key) if self.roster else Secret.for_rehearsal(self._seed or 0)
            flag = Flag.WRONG_POLICY
            if site.policy and RewardPolicy.load(site.policy).fingerprint != occasion.policy:
                raise InputError(f"The server's policy differs from this site's, {str(site.policy)!r}.")
        except InputError as error:
            raise PartyError(flag, str(error)) from error
        if site.decline:
            raise PartyError(Flag.DECLINED, "This site's settings say to decline.")
        return secret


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
