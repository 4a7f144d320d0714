"""From replies to a valuation. Every route, and the audit, scores through this."""

from collections.abc import Mapping
from dataclasses import dataclass

from drdv_fl.definitions.flags import Flag
from drdv_fl.definitions.limits import COALITIONS
from drdv_fl.methods.protocol import Method
from drdv_fl.numerics.arrays import Device, resolve_device
from drdv_fl.replies.content import Content
from drdv_fl.rule.naming import value_consortium
from drdv_fl.rule.valuation import Valuation


@dataclass(frozen=True)
class Scorer:
    """A method with the settings of one run. `seed`, `coalitions` and `device` are as in `value_parties`."""

    method: Method
    rehearsal: bool
    seed: int = 0
    coalitions: int = COALITIONS
    device: Device = "auto"

    def value(self, replies: Mapping[str, Content | Flag]) -> Valuation:
        """Score what the parties sent: a reply each, or the reason why there is none.

        Raises
        ------
        ConsortiumError
            If fewer than two parties are usable.
        """
        consortium, refused = self.method.measure(replies, resolve_device(self.device))
        return value_consortium(
            consortium,
            refused,
            method=self.method.name,
            rehearsal=self.rehearsal,
            seed=self.seed,
            coalitions=self.coalitions,
        )
