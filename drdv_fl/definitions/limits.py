"""Default sizes, hard limits and the words for choices. Nothing heavy is imported, so --help can use them."""

from typing import Literal

from drdv_fl.definitions.errors import InputError

Task = Literal["regression", "classification", "survival"]
Kind = Literal["survival", "positions"]  # of the outcomes whose replies look like regression
Basis = Literal["drge", "deviation", "leave-one-out", "shapley", "banzhaf", "equal", "rows"]
Decision = Literal["reserve", "release", "share"]  # for money that a flag holds
Split = Literal["size", "label-skew", "two-classes", "clusters"]

FEATURES = 1024  # the default size of the sketch of a row's gradient
MIN_FEATURES = 16
MAX_FEATURES = 4096
MAX_OUTPUTS = 256  # classes, or label columns
TALLY_CELLS = 2**15  # counters in the keyed tally that shows the rows that two parties share
MAX_PARTIES = 1000
MAX_NAME_LENGTH = 100  # characters
MAX_ROWS = 10**12  # the most that a reply may claim
MAX_KERNEL_ROWS = 20_000  # an exact kernel has rows x rows entries

# Data-OOB, in which every party runs every other's learners.
MAX_BAGGED_PARTIES = 100
MAX_LEARNERS = 1000  # in one party's ensemble
MAX_ENSEMBLE_BYTES = 2**24
MAX_JUDGED_ROWS = 10_000  # a larger party judges on a sample of its rows

# The fewest patients behind a reply, one of its classes, and a leaf of a tree, so that none of them stands out.
MIN_ROWS = 20
MIN_CLASS_ROWS = 5
MIN_LEAF_ROWS = 5

NEXT_PATIENTS = 100  # a valuation says what this many more would add at each party
COALITIONS = 2048  # the values of whole parties are exact up to this many coalitions, and sampled beyond

ALPHA = 0.7  # the Dirichlet concentration of a simulated split by label skew
DRAWS = 8  # the samples of rows over which a stress test averages
MAX_DRAWS = 1000


def checked_name(name: str, what: str = "A party's name") -> str:
    """Return `name` if it can be shown safely on one line of a log, a terminal or a CSV file.

    Otherwise raise InputError, with a message that starts with `what`.
    """
    if not (isinstance(name, str) and name.strip() and name.isprintable() and len(name) <= MAX_NAME_LENGTH):
        raise InputError(f"{what} must be 1 to {MAX_NAME_LENGTH} printable characters, got {name!r:.120}.")
    return name


def check_kernel_rows(count: int) -> None:
    """Raise InputError unless an exact kernel matrix can be formed for `count` rows."""
    if not 1 <= count <= MAX_KERNEL_ROWS:
        raise InputError(f"An exact kernel needs at least one row and at most {MAX_KERNEL_ROWS:,}, got {count:,}.")


def check_party_count(count: int, limit: int = MAX_PARTIES) -> None:
    """Raise InputError if there are more than `limit` parties."""
    if count > limit:
        raise InputError(f"At most {limit:,} parties can be valued together, got {count:,}.")
