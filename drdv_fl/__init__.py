"""Value each party's data in a Flower federation and split a reward by it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from drdv_fl.audit.signing import sign_draft as sign_draft
    from drdv_fl.audit.verify import verify as verify
    from drdv_fl.definitions.errors import ConsortiumError as ConsortiumError
    from drdv_fl.definitions.errors import InputError as InputError
    from drdv_fl.definitions.errors import VerificationError as VerificationError
    from drdv_fl.features.kernels import RBF as RBF
    from drdv_fl.features.kernels import LinearKernel as LinearKernel
    from drdv_fl.features.kernels import ReluNTK as ReluNTK
    from drdv_fl.features.ntk import ntk as ntk
    from drdv_fl.features.pinning import weights_hash as weights_hash
    from drdv_fl.features.stand_ins import FeatureMap as FeatureMap
    from drdv_fl.flower.client import contribute as contribute
    from drdv_fl.flower.data_oob import DataOOBStrategy as DataOOBStrategy
    from drdv_fl.flower.grid import InProcessGrid as InProcessGrid
    from drdv_fl.flower.server import reward as reward
    from drdv_fl.flower.strategy import DRDVStrategy as DRDVStrategy
    from drdv_fl.identity.building import create_roster as create_roster
    from drdv_fl.identity.building import renew_roster as renew_roster
    from drdv_fl.identity.keys import create_key as create_key
    from drdv_fl.ledger.ledger import Ledger as Ledger
    from drdv_fl.ledger.payments import Payment as Payment
    from drdv_fl.methods.bagged.learners.bag import Bag as Bag
    from drdv_fl.methods.bagged.learners.union import Union as Union
    from drdv_fl.pipeline.candidate import try_candidate as try_candidate
    from drdv_fl.pipeline.from_files import allocate_files as allocate_files
    from drdv_fl.pipeline.in_memory import value_bagged as value_bagged
    from drdv_fl.pipeline.in_memory import value_parties as value_parties
    from drdv_fl.report.folder import publish as publish
    from drdv_fl.report.folder import write_report as write_report
    from drdv_fl.report.transfer import Payer as Payer
    from drdv_fl.rewards.allocation import Allocation as Allocation
    from drdv_fl.rewards.allocation import allocate as allocate
    from drdv_fl.rewards.policy import RewardPolicy as RewardPolicy
    from drdv_fl.rows.curves import Curve as Curve
    from drdv_fl.rows.curves import plot_curves as plot_curves
    from drdv_fl.rows.curves import removal_curve as removal_curve
    from drdv_fl.rows.deviation import model_deviation as model_deviation
    from drdv_fl.rows.from_model import row_deviation as row_deviation
    from drdv_fl.rows.losses import drge as drge
    from drdv_fl.rows.losses import drge_weights as drge_weights
    from drdv_fl.rows.losses import worst_cluster_loss as worst_cluster_loss
    from drdv_fl.rows.oob import data_oob as data_oob
    from drdv_fl.rows.selection import select_rows as select_rows
    from drdv_fl.rows.semivalues import deviation_semivalues as deviation_semivalues
    from drdv_fl.rows.uniqueness import uniqueness as uniqueness
    from drdv_fl.rule.valuation import Valuation as Valuation
    from drdv_fl.stress.runner import stress_test as stress_test
    from drdv_fl.stress.splits import natural_sites as natural_sites
    from drdv_fl.stress.splits import split_table as split_table
    from drdv_fl.tables.schema import Schema as Schema

# Names load on first use, so that the command line starts without torch and the core runs without Flower.
_HOMES = {
    "Allocation": "rewards.allocation",
    "Bag": "methods.bagged.learners.bag",
    "ConsortiumError": "definitions.errors",
    "Curve": "rows.curves",
    "DRDVStrategy": "flower.strategy",
    "DataOOBStrategy": "flower.data_oob",
    "FeatureMap": "features.stand_ins",
    "InProcessGrid": "flower.grid",
    "InputError": "definitions.errors",
    "Ledger": "ledger.ledger",
    "LinearKernel": "features.kernels",
    "Payer": "report.transfer",
    "Payment": "ledger.payments",
    "RBF": "features.kernels",
    "ReluNTK": "features.kernels",
    "RewardPolicy": "rewards.policy",
    "Schema": "tables.schema",
    "Union": "methods.bagged.learners.union",
    "Valuation": "rule.valuation",
    "VerificationError": "definitions.errors",
    "allocate": "rewards.allocation",
    "allocate_files": "pipeline.from_files",
    "contribute": "flower.client",
    "create_key": "identity.keys",
    "create_roster": "identity.building",
    "data_oob": "rows.oob",
    "deviation_semivalues": "rows.semivalues",
    "drge": "rows.losses",
    "drge_weights": "rows.losses",
    "model_deviation": "rows.deviation",
    "natural_sites": "stress.splits",
    "ntk": "features.ntk",
    "plot_curves": "rows.curves",
    "publish": "report.folder",
    "removal_curve": "rows.curves",
    "renew_roster": "identity.building",
    "reward": "flower.server",
    "row_deviation": "rows.from_model",
    "select_rows": "rows.selection",
    "sign_draft": "audit.signing",
    "split_table": "stress.splits",
    "stress_test": "stress.runner",
    "try_candidate": "pipeline.candidate",
    "uniqueness": "rows.uniqueness",
    "value_bagged": "pipeline.in_memory",
    "value_parties": "pipeline.in_memory",
    "verify": "audit.verify",
    "weights_hash": "features.pinning",
    "worst_cluster_loss": "rows.losses",
    "write_report": "report.folder",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
