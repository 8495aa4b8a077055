"""One call of a user's simulator, and what came of it."""

import os
import signal
import sys
import time
import traceback
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rsm.workers.opened import watching

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_LONGEST_MESSAGE = 6000


class RunFailed(Exception):
    """A failure whose message says it all, without a traceback."""

    def __init__(self, message: str, blameless: bool = False) -> None:
        super().__init__(message)
        self.blameless = blameless


class Outcome(NamedTuple):
    """The ``value`` in built-in floats, or a ``message`` on why there is none.

    ``misuse`` marks a wrong type, and ``blameless`` a failure that came from outside the run. ``opened`` has the files
    that it read.
    """

    value: float | dict[str, float] | None
    message: str = ""
    seconds: float = 0.0
    misuse: bool = False
    blameless: bool = False
    opened: tuple[str, ...] = ()


def ending(status: int) -> str:
    """A process's exit status in words."""
    return f"was ended by a signal: {signal.strsignal(-status)}" if status < 0 else f"exited with status {status}"


def is_from_outside(status: int) -> bool:
    """Whether a process ended as it does when someone stops it."""
    return -status in [getattr(signal, name, None) for name in ("SIGTERM", "SIGKILL", "SIGINT", "SIGHUP")]


def user_traceback(error: BaseException) -> str:
    """The traceback without this package's frames, or those that ran the user's script."""
    summary = traceback.TracebackException.from_exception(error)
    summary.stack[:] = [f for f in summary.stack if not f.filename.startswith((_PACKAGE, "<frozen runpy"))]
    return "".join(summary.format()).rstrip()


def _number(value: Any) -> float | None:
    if isinstance(value, str | bytes) or getattr(value, "size", 1) != 1:
        return None
    if np.ma.is_masked(value):  # its item() is whatever lies under the mask
        return np.nan
    try:
        return float(value.item() if hasattr(value, "item") else value)
    except (TypeError, ValueError, OverflowError):
        return None


def from_value(value: Any, seconds: float = 0.0) -> Outcome:
    """Read a number or a mapping. A mapping's entries that are not numbers are left out."""
    if hasattr(value, "items"):
        numbers = {str(name): _number(entry) for name, entry in value.items()}
        return Outcome({name: number for name, number in numbers.items() if number is not None}, seconds=seconds)
    if (number := _number(value)) is None:
        shown = " ".join(repr(value)[:80].split())
        return Outcome(None, f"the simulator returned {shown}; return a number or a mapping of numbers", seconds, True)
    return Outcome(number, seconds=seconds)


def call(simulate: Callable[..., Any], settings: dict[str, Any], seed: int) -> Outcome:
    """Run the simulator in this process. Only Ctrl-C gets through."""
    start, caller, status = time.perf_counter(), os.getpid(), 0
    try:
        with watching() as opened:
            value = simulate(**settings, seed=seed)
        return from_value(value, time.perf_counter() - start)._replace(opened=tuple(opened))
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        code = error.code if isinstance(error, SystemExit) else 1
        status = code if isinstance(code, int) else int(code is not None)
        message = str(error) if isinstance(error, RunFailed) else user_traceback(error)
        if len(message) > _LONGEST_MESSAGE:
            message = f"{message[: _LONGEST_MESSAGE // 2]} … {message[-_LONGEST_MESSAGE // 2 :]}"
        return Outcome(
            None, message, time.perf_counter() - start, blameless=isinstance(error, RunFailed) and error.blameless
        )
    finally:
        if os.getpid() != caller:  # a fork that left the simulator must not go on to answer for this run and later ones
            sys.stdout.flush()
            os._exit(status)
