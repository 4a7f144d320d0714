"""Who a node is, taken from its own node config and never from the server."""

from collections.abc import Callable
from pathlib import Path

from flwr.app import Context

from drdv_fl.definitions.errors import InputError, PartyError
from drdv_fl.definitions.flags import Flag
from drdv_fl.flower.messages import Request
from drdv_fl.site.member import Member
from drdv_fl.site.settings import Site

PREFIX = "drdv-"
SITE, NAME, MIN_ROWS = "drdv-site", "drdv-name", "drdv-min-rows"


def node_member(
    request: Request, context: Context, rehearsal: bool, name: Callable[[Context], str] | None, trained_weights: bool
) -> Member:
    """Only in a rehearsal do the app's `rehearsal`, `name` and `trained_weights` count."""
    site = _site(context)
    if request.seed is None:
        return Member(site)
    if not rehearsal or site.key or site.roster or SITE in context.node_config:
        raise PartyError(
            Flag.WRONG_MODE,
            "The server asked for a rehearsal, whose summaries it can unblind. A node takes part only with "
            "contribute(..., rehearsal=True), and with no key, roster or site file in its node config.",
        )
    if "trained_weights" not in site.model_fields_set:
        site = site.model_copy(update={"trained_weights": trained_weights})
    return Member(site, request.seed, _rehearsal_name(context, name))


def _site(context: Context) -> Site:
    """A mistyped setting is refused, since it may have been meant to protect."""
    config = {key.lower().replace("_", "-"): value for key, value in context.node_config.items()}
    own = {
        key.removeprefix(PREFIX): x for key, x in config.items() if key.startswith(PREFIX) and key not in (SITE, NAME)
    }
    try:
        site = Site.of(own, Path())
        if SITE in config:
            return Site.load(str(config[SITE])).model_copy(update=site.model_dump(exclude_unset=True))
    except InputError as error:
        raise PartyError(Flag.BAD_KEY, str(error)) from error
    return site


def _rehearsal_name(context: Context, name: Callable[[Context], str] | None) -> str:
    config = context.node_config
    if NAME in config:
        return str(config[NAME])
    if name is not None:
        return name(context)
    return f"party-{config['partition-id']}" if "partition-id" in config else f"node-{context.node_id}"
