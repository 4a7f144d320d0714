"""The party's side: a ClientApp that also answers the request for its summary."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from flwr.app import ArrayRecord, ConfigRecord, Context, Message
from flwr.clientapp import ClientApp
from torch import nn

from drdv_fl import limits
from drdv_fl.arrays import Device
from drdv_fl.errors import InputError, PartyError
from drdv_fl.features.model import ModelSource, copied, instance
from drdv_fl.flags import Flag
from drdv_fl.flower.messages import QUERY, TAKEN, Request, reply_with
from drdv_fl.flower.site import node_member
from drdv_fl.limits import Task
from drdv_fl.randomness import seeded
from drdv_fl.site.member import Member, logged
from drdv_fl.summary.batches import Keys
from drdv_fl.summary.build import BATCH_ROWS, Recipe

if TYPE_CHECKING:
    from drdv_fl.bagging.union import Union

NOTES = "drdv-notes"


def contribute(
    app: ClientApp,
    *,
    model: Any,
    data: Callable[[Context], Any],
    inputs: Keys = None,
    target: str | None = None,
    task: Task | None = None,
    features: int = limits.FEATURES,
    batch_size: int = BATCH_ROWS,
    device: Device = "auto",
    rehearsal: bool = False,
    name: Callable[[Context], str] | None = None,
    trained_weights: bool = False,
    on_model: Callable[["Union", Context], object] | None = None,
) -> ClientApp:
    """Wrap `app` so that it answers `DRDVStrategy` or `DataOOBStrategy`. All other messages go to `app` as before.

    An exception, in the summary or in `app`, is logged on the node; the server gets only a status code.

    Parameters
    ----------
    model : torch.nn.Module, callable, Kernel or bagged model
        A factory is called under a seed from the consortium secret. An instance keeps the weights it has now,
        which a roster must pin, as it must a factory's pretrained ones. `DataOOBStrategy` needs a forest or a
        bagging model of scikit-learn's, which is fitted as a copy.
    data : callable
        From the node's Context to `(X, y)`, a Dataset, a DataLoader, or a pair of loaders whose first one trains.
    inputs, target, task, features, batch_size, device
        As in `value_parties`.
    rehearsal : bool
        Whether a node without keys may answer a rehearsal, whose summaries the server can unblind.
    name : callable or None
        From the Context to the party's name in a rehearsal. The default is "party-" and the partition id.
    trained_weights : bool
        Whether, in a rehearsal, the node also sends summaries at the server's trained weights.
    on_model : callable or None
        Under Data-OOB, it is called with the union of the parties' models and the Context.
    """
    if not callable(data):
        raise InputError(f"data must be a function of the node's Context, got a {type(data).__name__}.")
    recipe = Recipe(model, inputs, target, task, features, batch_size, device)
    if isinstance(model, nn.Module):
        # Training may load the server's weights into this very instance, and those must never be used here.
        recipe = replace(recipe, model=copied(model))
    member = partial(node_member, rehearsal=rehearsal, name=name, trained_weights=trained_weights)
    return _ContributingApp(app, recipe, data, member, on_model)


class _ContributingApp(ClientApp):
    def __init__(
        self,
        app: ClientApp,
        recipe: Recipe,
        data: Callable[[Context], Any],
        member: Callable[[Request, Context], Member],
        on_model: Callable[["Union", Context], object] | None,
    ) -> None:
        super().__init__()
        self._app, self._recipe, self._data, self._member, self._on_model = app, recipe, data, member, on_model
        # Handlers that are registered after wrapping belong to the inner app too.
        for decorator in ("train", "evaluate", "query", "lifespan"):
            setattr(self, decorator, getattr(app, decorator))

    def __call__(self, message: Message, context: Context) -> Message:
        try:
            if message.metadata.message_type != QUERY:
                return self._app(message, context)
            # The loader may need what the app's lifespan opens, and neither may shift training's random draws.
            with seeded(0), getattr(self._app, "_lifespan", nullcontext)(context):
                return reply_with(self._answer(Request.read(message), context), message)
        except (Exception, SystemExit) as error:
            return reply_with(logged(error), message)

    def _answer(self, request: Request, context: Context) -> bytes:
        member = self._member(request, context)
        if request.step != "summary":
            return self._answer_bagged(member, request, context)
        trained = None if request.weights is None else partial(_with_weights, self._recipe.model, request.weights)
        make = partial(member.summary, request.occasion, self._recipe, partial(self._data, context), trained)
        return member.answer(request.occasion, make)

    def _answer_bagged(self, member: Member, request: Request, context: Context) -> bytes:
        from drdv_fl.site.bagged import BaggedMember  # only a node with a bagged model pays for importing scikit-learn

        notes = context.state.config_records.setdefault(NOTES, ConfigRecord())
        site = partial(BaggedMember, member, request.occasion, self._recipe, partial(self._data, context), notes)
        if request.step == "learners":
            return member.answer(request.occasion, lambda: site().learners())
        if request.step == "judgement":
            return member.answer(request.occasion, lambda: site().judgement(request.relayed))
        union = site().union(request.relayed)
        if self._on_model:
            self._on_model(union, context)
        return TAKEN


def _with_weights(model: ModelSource, weights: ArrayRecord) -> nn.Module:
    net = copied(instance(model))
    try:
        net.load_state_dict(weights.to_torch_state_dict())
    except (RuntimeError, TypeError, ValueError) as error:
        raise PartyError(Flag.BAD_MODEL, f"The server's weights do not fit the model: {error}") from error
    return net
