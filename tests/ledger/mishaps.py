"""Writers that are killed, run out of space or race. Run as a script, so that forking copies no thread pool."""

import json
import multiprocessing
import os
import resource
import shutil
import signal
import sys
from contextlib import suppress
from itertools import count
from pathlib import Path

from drdv_fl import InputError, Ledger, publish, verify
from tests.figures import draft, three_entries

FORK = multiprocessing.get_context("fork")
WRITES = {
    "first": lambda ledger: draft(ledger, "2028"),
    "record": lambda ledger: draft(ledger, "2028"),
    "approve": lambda ledger: ledger.approve(3, by="the treasurer"),
    "publish": lambda ledger: publish(ledger, 2, ledger.folder.parent / "out"),
}


def kill_at(step):
    """Die without any cleanup before the `step`th line that runs in the code which writes files."""
    lines = count(1)

    def trace(frame, event, _):
        if event == "line" and next(lines) == step:
            os.kill(os.getpid(), signal.SIGKILL)
        return trace if frame.f_code.co_name == "write_new" else None

    sys.settrace(trace)


def fill_at(step):
    """The system accepts only the first bytes of any file, then fails as it does on a full disk."""
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(1.4**step) - 1,) * 2)


def suffer(mishap, step, write, ledger):
    mishap(step)
    try:
        write(ledger)
    except (OSError, InputError):
        os._exit(1)


def states(folder, name, mishap):
    """What is on the disk after the mishap at each step, until the write gets through, and after a second try."""
    start = three_entries(folder / "start").folder
    for step in count(1):
        ledger = Ledger(folder / str(step) / "ledger")
        if name != "first":
            shutil.copytree(start, ledger.folder)
        (child := FORK.Process(target=suffer, args=(mishap, step, WRITES[name], ledger))).start()
        child.join()
        entries, out = len(ledger.book().entries), ledger.folder.parent / "out"
        if entries:
            verify(ledger.folder)
        if (out / "payments.csv").exists() and (out / "payouts.csv").exists():
            verify(out)
        if name == "approve" or not entries:
            with suppress(InputError):
                WRITES[name](ledger)
        book = ledger.book()
        yield {"exit": child.exitcode, "entries": entries, "then": len(book.entries), "payments": len(book.payments)}
        if not child.exitcode:
            return


def race(folder, writers=4):
    ledger, barrier = Ledger(folder / "ledger"), FORK.Barrier(writers)

    def work(writer):
        barrier.wait()
        for period in range(5):
            draft(ledger, f"{writer}-{period}")
        barrier.wait()
        with suppress(InputError):
            ledger.approve(1, by=f"writer {writer}")

    children = [FORK.Process(target=work, args=(writer,)) for writer in range(writers)]
    for action in ("start", "join"):
        for child in children:
            getattr(child, action)()
    return [child.exitcode for child in children]


if __name__ == "__main__":
    folder, name, *mishap = Path(sys.argv[1]), *sys.argv[2:]
    print(json.dumps(list(states(folder, name, globals()[mishap[0]])) if mishap else race(folder)))
