"""The party's side: a ClientApp that also answers the request for its summary."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from flwr.app import ArrayRecord, ConfigRecord, Context, Message
from flwr.clientapp import ClientApp
from torch import nn

from drdv_fl.definitions import limits
from drdv_fl.definitions.errors import InputError, PartyError
from drdv_fl.definitions.flags import Flag
from drdv_fl.definitions.limits import Task
from drdv_fl.features.model import ModelSource, copy_model, instance
from drdv_fl.flower.messages import QUERY, TAKEN, Request, reply_with
from drdv_fl.flower.site import node_member
from drdv_fl.methods.recipe import BATCH_ROWS, Recipe, takes_context
from drdv_fl.methods.registry import HAND_OVER, method_for_step
from drdv_fl.numerics.arrays import Device
from drdv_fl.numerics.randomness import seeded
from drdv_fl.patients.batches import Keys
from drdv_fl.site.member import Holdings, Member, Question, logged

if TYPE_CHECKING:
    from drdv_fl.methods.bagged.learners.union import Union

NOTES = "drdv-notes"


def contribute(
    app: ClientApp,
    *,
    model: Any,
    data: Callable[[Context], Any],
    inputs: Keys = None,
    target: str | None = None,
    patient: str | None = None,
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
    model : torch.nn.Module, callable, Kernel, FeatureMap or estimator
        A factory may take the node's Context, and its random weights are drawn from the consortium secret. An instance
        keeps the weights it has now, which a roster must pin, as it must a factory's pretrained ones. A linear model of
        scikit-learn's is valued by its inputs. `DataOOBStrategy` needs a forest or a bagging model of scikit-learn's,
        or XGBoost's estimator or parameters, and fits a copy.
    data : callable
        From the node's Context to `(X, y)`, a Dataset, a DataLoader, or a pair of loaders whose first one trains.
        If a patient can have several rows, add their ids, as in `value_parties`.
    inputs, target, patient, task, features, batch_size, device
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
    recipe = Recipe(model, inputs, target, task, features, batch_size, device, patient)
    if isinstance(model, nn.Module):
        # Training may load the server's weights into this very instance, and those must never be used here.
        recipe = replace(recipe, model=copy_model(model))
    member = partial(node_member, rehearsal=rehearsal, name=name, trained_weights=trained_weights)
    return _ContributingApp(app, recipe, data, member, on_model)


class _ContributingApp(ClientApp):
    def __init__(
        self,
        app: ClientApp,
        recipe: Recipe,
        data: Callable[[Context], Any],
        member: Callable[[Request, Context], Member],
        on_model: Callable[[Any, Context], object] | None,
    ) -> None:
        super().__init__()
        self._app = app
        self._recipe = recipe
        self._data = data
        self._member = member
        self._on_model = on_model
        # Handlers that are registered after wrapping belong to the inner app too.
        for decorator in ("train", "evaluate", "query", "lifespan"):
            setattr(self, decorator, getattr(app, decorator))

    def __call__(self, message: Message, context: Context) -> Message:
        try:
            if message.metadata.message_type != QUERY:
                return self._app(message, context)
            # The loader may need what the app's lifespan opens, and neither may shift training's random draws.
            # Flower's public way to a lifespan also runs the app's mods, which must not see this reply. So this reads
            # a private name, which a test holds against each release of Flower 1.
            with seeded(0), getattr(self._app, "_lifespan", nullcontext)(context):
                return reply_with(self._answer(Request.read(message), context), message)
        except (Exception, SystemExit) as error:
            return reply_with(logged(error), message)

    def _answer(self, request: Request, context: Context) -> bytes:
        member = self._member(request, context)
        method = method_for_step(request.step)
        # Only a method of several steps takes notes.
        notes = context.state.config_records.setdefault(NOTES, ConfigRecord()) if method.relayed else {}
        if request.step == HAND_OVER:
            model = member.shared_model(request.occasion, method, request.relayed)
            notes.clear()
            if self._on_model:
                self._on_model(model, context)
            return TAKEN
        form = method.relayed if method.relayed and request.step == method.relayed.NAME else method.reply
        recipe = self._recipe
        if takes_context(recipe.model):
            recipe = replace(recipe, model=partial(recipe.model, context))
        trained = None if request.weights is None else partial(_with_weights, recipe.model, request.weights)
        question = Question(request.occasion, method, form, request.relayed, trained)
        holdings = Holdings(recipe, partial(self._data, context), notes)
        return member.answer(request.occasion, partial(member.content, question, holdings))


def _with_weights(model: ModelSource, weights: ArrayRecord) -> nn.Module:
    net = copy_model(instance(model))
    try:
        net.load_state_dict(weights.to_torch_state_dict())
    except (RuntimeError, TypeError, ValueError) as error:
        raise PartyError(Flag.BAD_MODEL, f"The server's weights do not fit the model: {error}") from error
    return net
