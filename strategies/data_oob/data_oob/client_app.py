"""A ClientApp that needs no handlers of its own: drdv_fl fits the forest, and judges the other hospitals'."""

from logging import INFO

from flwr.app import Context
from flwr.clientapp import ClientApp
from flwr.common import log

import drdv_fl
from data_oob.task import load_data, model


def use(union: drdv_fl.Union, context: Context) -> None:
    """With a roster, the union is also saved in the site's log folder."""
    X, _ = load_data(context)
    log(INFO, "The union of %d forests predicts class 1 for %d rows here.", len(union.parties), union.predict(X).sum())


# rehearsal=True lets a node without keys answer. Remove it before this app reads real patients' data.
app = drdv_fl.contribute(ClientApp(), model=model, data=load_data, on_model=use, rehearsal=True)
