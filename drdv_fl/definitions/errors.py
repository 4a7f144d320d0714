"""The errors that the package raises."""

from drdv_fl.definitions.flags import Flag


class InputError(ValueError):
    """A file, setting or array cannot be used. The message says which and why."""


class ConsortiumError(InputError):
    """The parties that answered cannot be valued together."""


class VerificationError(InputError):
    """A ledger, an output folder or a receipt is not what was signed. The message names the entry."""


class PartyError(InputError):
    """One party cannot be valued. The message stays at the party; only `flag` travels."""

    def __init__(self, flag: Flag, message: str) -> None:
        super().__init__(message)
        self.flag = flag

    def __reduce__(self) -> tuple[type["PartyError"], tuple[Flag, str]]:
        """So that a worker of a process pool can raise it to its caller."""
        return type(self), (self.flag, str(self))


def flag_for(error: BaseException) -> Flag:
    """The status that a party sends in place of an error, whose text could quote a patient's data."""
    return error.flag if isinstance(error, PartyError) else Flag.FAILED
