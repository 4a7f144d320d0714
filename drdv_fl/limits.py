"""Default sizes and hard limits, shared by the parties and the server."""

from drdv_fl.errors import InputError

FEATURES = 1024
MIN_FEATURES = 16
MAX_FEATURES = 4096
MAX_OUTPUTS = 256
TALLY_CELLS = 2**15
MAX_PARTIES = 1000
MAX_NAME_LENGTH = 100

MIN_ROWS = 20
MIN_CLASS_ROWS = 5

COALITIONS = 2048

DRAWS = 8
MAX_DRAWS = 1000


def checked_name(name: str, what: str = "A party's name") -> str:
    """Refuse a name that could not be shown safely on one line of a log, a terminal or a CSV file."""
    if not (isinstance(name, str) and name.strip() and name.isprintable() and len(name) <= MAX_NAME_LENGTH):
        raise InputError(f"{what} must be 1 to {MAX_NAME_LENGTH} printable characters, got {name!r:.120}.")
    return name


def check_party_count(count: int) -> None:
    if count > MAX_PARTIES:
        raise InputError(f"At most {MAX_PARTIES:,} parties can be valued together, got {count:,}.")
