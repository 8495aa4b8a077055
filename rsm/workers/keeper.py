"""A process that outlives a worker just long enough to end its simulations, even those that hold the GIL.

It reads a line of JSON for each child, with its process id, scratch folder and start, and another once that has gone.
"""

import contextlib
import json
import os
import shutil
import signal
import sys

import psutil


def end(pid: int, started: float) -> None:
    """Kill a child and all that it started, also if it has died and left them behind.

    Windows reuses ids, and an orphan keeps its dead parent's. So only what began since the child ``started`` counts.
    """
    family = []
    for process in psutil.process_iter(["ppid"]):
        with contextlib.suppress(psutil.Error):
            if pid in (process.pid, process.info["ppid"]) and process.create_time() >= started:
                family += [process, *process.children(recursive=True)]
    if hasattr(os, "killpg"):  # such systems give an orphan another parent, but leave it in its group
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)
    for process in family:
        with contextlib.suppress(psutil.Error):
            process.kill()


def main() -> None:
    """Wait until the worker closes the pipe, as it does however it ends."""
    children: dict[int, tuple[str, float] | None] = {}
    for line in sys.stdin:
        children.update([json.loads(line)])
    for pid, living in children.items():
        if living:
            scratch, started = living
            end(pid, started)
            shutil.rmtree(scratch, ignore_errors=True)
