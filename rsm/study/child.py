"""The long-lived process in which a worker slot runs simulations, one at a time."""

import importlib
import os
import pickle
import shutil
import signal
import sys
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from rsm.study.outcome import call, user_traceback


class Parcel(NamedTuple):
    """A simulator with what it needs from the driver's machine.

    ``pickled`` holds the simulator and the values that it uses from the user's modules. ``sources`` maps each such
    module's file to its path below the import root and its content.
    """

    pickled: bytes
    sources: dict[str, tuple[str, bytes]]
    path: list[str]
    directory: str
    arguments: list[str]


def _unpack(parcel: Parcel, scratch: Path) -> Any:
    if os.path.isdir(parcel.directory):
        os.chdir(parcel.directory)
    sys.argv, sys.path[:0] = parcel.arguments, parcel.path
    # The originals are better where they can be seen: data files and compiled caches lie beside them.
    if not all(os.path.isfile(file) and Path(file).read_bytes() == text for file, (_, text) in parcel.sources.items()):
        for relative, text in parcel.sources.values():
            (scratch / relative).parent.mkdir(parents=True, exist_ok=True)
            (scratch / relative).write_bytes(text)
        sys.path.insert(0, str(scratch))
    simulate, values = pickle.loads(parcel.pickled)
    for (module, name), value in values.items():
        setattr(importlib.import_module(module), name, value)
    return simulate


def main() -> None:
    """Serve the worker. Arguments: a connection, a pipe that closes when the worker dies, and a scratch folder."""
    channel, lifeline, scratch = int(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3])
    if os.fork() == 0:  # a process and not a thread, so that it acts even while a simulation holds the GIL
        os.close(channel)
        os.read(lifeline, 1)
        shutil.rmtree(scratch, ignore_errors=True)
        os.killpg(0, signal.SIGKILL)
    os.set_inheritable(channel, False)
    worker = Connection(channel)
    try:
        parcel = worker.recv()
        try:
            simulate = _unpack(parcel, scratch)
        except BaseException as error:
            worker.send(user_traceback(error))
            return
        worker.send(None)
        while True:
            outcome = call(simulate, *worker.recv())
            sys.stdout.flush()
            worker.send(outcome)
    except (EOFError, OSError):
        return
