"""The long-lived process in which a worker slot runs simulations, one at a time."""

import json
import os
import pickle
import signal
import socket
import sys
from multiprocessing.connection import Connection, answer_challenge
from pathlib import Path

from rsm.errors import StudyError
from rsm.workers.outcome import call, user_traceback
from rsm.workers.parcel import unpack

_SPARE_FILES = 32  # that a child must still be able to open, or it has leaked too many to serve on
_TOO_MANY = "Too many open files"
_POOL_MAIN = "from rsm.workers.child import join_pool\njoin_pool(__file__)\n"


def join_pool(main: str) -> None:
    """Set up a process that a simulator has spawned. It does not inherit the modules' values, as a fork would."""
    folder, directory = Path(main).parent, os.getcwd()
    unpack(pickle.loads((folder / "parcel").read_bytes()), folder / str(os.getpid()))
    os.chdir(directory)


def _is_worn(message: str) -> bool:
    opened: list[int] = []
    try:
        while len(opened) < _SPARE_FILES:
            opened.append(os.open(os.devnull, os.O_RDONLY))
    except OSError:
        pass
    for descriptor in opened:
        os.close(descriptor)
    return len(opened) < _SPARE_FILES or _TOO_MANY in message


def main() -> None:
    """Serve the worker. Standard input has its port, the key that proves this is its child, and a scratch folder."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if not (line := sys.stdin.read()):
        return
    port, key, scratch = json.loads(line)
    try:
        link = socket.create_connection(("127.0.0.1", port))
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        link.setblocking(True)
        worker: Connection = Connection(link.detach())
        answer_challenge(worker, key.encode())
        pickled = worker.recv_bytes()
        try:
            simulate = unpack(pickle.loads(pickled), Path(scratch, "modules"))
            Path(scratch, "parcel").write_bytes(pickled)
            Path(scratch, "pool.py").write_text(_POOL_MAIN)
        except BaseException as error:
            advice = f"install what it needs there\n{user_traceback(error)}"
            worker.send(f"a worker could not load the simulator; {error if isinstance(error, StudyError) else advice}")
            return
        sys.modules["__main__"].__file__ = str(Path(scratch, "pool.py"))  # which multiprocessing runs in what it spawns
        worker.send(None)
        while True:
            ticket, settings, seed = worker.recv()
            outcome = call(simulate, settings, seed)
            sys.stdout.flush()
            worker.send((ticket, outcome, _is_worn(outcome.message)))
    except (EOFError, OSError):
        return
