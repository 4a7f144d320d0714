"""A grid that writes down every message that passes it."""

from flwr.app import ArrayRecord

from drdv_fl.flower.attendance import AttendanceGrid


def as_bytes(message):
    pieces = [repr(vars(message.metadata)).encode(), message.error.reason.encode() if message.has_error() else b""]
    for record in () if message.has_error() else message.content.values():
        pieces += (
            [array.data for array in record.values()] if isinstance(record, ArrayRecord) else [repr(record).encode()]
        )
    return b"".join(pieces)


class Recording(AttendanceGrid):
    def __init__(self, grid, path):
        super().__init__(grid)
        self._path = path

    def _sent(self, messages):
        messages = list(messages)
        with self._path.open("ab") as file:
            file.writelines(map(as_bytes, messages))
        return messages

    _received = _sent
