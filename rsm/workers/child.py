"""The long-lived process in which a worker slot runs simulations, one at a time."""

import os
import shutil
import signal
import sys
from multiprocessing.connection import Connection
from pathlib import Path

from rsm.workers.outcome import call, user_traceback
from rsm.workers.parcel import unpack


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
            simulate = unpack(parcel, scratch)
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
