"""Who a node is, taken from its own node config and never from the server."""

from collections.abc import Callable

from flwr.app import Context

from drdv_fl.errors import InputError, PartyError
from drdv_fl.flags import Flag
from drdv_fl.flower.messages import Request
from drdv_fl.identity.keys import PrivateKey
from drdv_fl.identity.roster import Roster
from drdv_fl.identity.secret import Secret
from drdv_fl.rewards.policy import RewardPolicy

KEY, ROSTER, NAME, MIN_ROWS = "drdv-key", "drdv-roster", "drdv-name", "drdv-min-rows"
POLICY, TRAINED_WEIGHTS = "drdv-policy", "drdv-trained-weights"


def site_key(request: Request, context: Context, rehearsal: bool, name: Callable[[Context], str] | None) -> PrivateKey:
    """The key with which this node signs its answer to `request`."""
    config = context.node_config
    if request.seed is not None:
        if not rehearsal or KEY in config or ROSTER in config:
            raise PartyError(
                Flag.WRONG_MODE,
                "The server asked for a rehearsal, whose summaries it can unblind. A node takes part only with "
                f"contribute(..., rehearsal=True), and with neither {KEY} nor {ROSTER} in its node config.",
            )
        return PrivateKey.for_rehearsal(_rehearsal_name(context, name), Secret.for_rehearsal(request.seed))
    try:
        return PrivateKey.load(_path(context, KEY))
    except InputError as error:
        raise PartyError(Flag.BAD_KEY, str(error)) from error


def site_secret(request: Request, context: Context, key: PrivateKey) -> Secret:
    """The consortium secret, from the node's own copy of the roster."""
    if request.seed is not None:
        return Secret.for_rehearsal(request.seed)
    try:
        roster = Roster.load(_path(context, ROSTER))
        if roster.fingerprint != request.roster:
            raise InputError(f"The server's roster differs from this node's, {context.node_config[ROSTER]!r}.")
        return roster.secret(key)
    except InputError as error:
        raise PartyError(Flag.BAD_KEY, str(error)) from error


def check_consent(request: Request, context: Context, trained_weights: bool) -> None:
    """Refuse terms that this site did not agree to. Only in a rehearsal can the app opt in for it."""
    config = context.node_config
    if POLICY in config:
        try:
            if RewardPolicy.load(_path(context, POLICY)).fingerprint != request.policy:
                raise InputError(f"The server's policy differs from this node's, {config[POLICY]!r}.")
        except InputError as error:
            raise PartyError(Flag.WRONG_POLICY, str(error)) from error
    opted_in = str(config.get(TRAINED_WEIGHTS, trained_weights and request.seed is not None)).lower() == "true"
    if request.weights is not None and not opted_in:
        raise PartyError(Flag.NOT_OPTED_IN, f"The server sent weights, and {TRAINED_WEIGHTS} is not true here.")


def _path(context: Context, setting: str) -> str:
    if setting not in context.node_config:
        raise InputError(f"The node config has no {setting}.")
    return str(context.node_config[setting])


def _rehearsal_name(context: Context, name: Callable[[Context], str] | None) -> str:
    config = context.node_config
    if NAME in config:
        return str(config[NAME])
    if name is not None:
        return name(context)
    return f"party-{config['partition-id']}" if "partition-id" in config else f"node-{context.node_id}"
