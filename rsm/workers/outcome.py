"""One call of a user's simulator, and what came of it."""

import os
import sys
import time
import traceback
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_LONGEST_MESSAGE = 6000


class RunFailed(Exception):
    """A failure whose message says it all, without a traceback."""


class Outcome(NamedTuple):
    """The ``value`` in built-in floats, or a ``message`` on why there is none. ``misuse`` marks a wrong type."""

    value: float | dict[str, float] | None
    message: str = ""
    seconds: float = 0.0
    misuse: bool = False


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


def call(simulate: Callable[..., Any], settings: dict[str, float], seed: int) -> Outcome:
    """Run the simulator in this process. Only Ctrl-C gets through."""
    start, caller, status = time.perf_counter(), os.getpid(), 0
    try:
        return from_value(simulate(**settings, seed=seed), time.perf_counter() - start)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        code = error.code if isinstance(error, SystemExit) else 1
        status = code if isinstance(code, int) else int(code is not None)
        message = str(error) if isinstance(error, RunFailed) else user_traceback(error)
        if len(message) > _LONGEST_MESSAGE:
            message = f"{message[: _LONGEST_MESSAGE // 2]} … {message[-_LONGEST_MESSAGE // 2 :]}"
        return Outcome(None, message, time.perf_counter() - start)
    finally:
        if os.getpid() != caller:  # a fork that left the simulator must not go on to answer for this run and later ones
            sys.stdout.flush()
            os._exit(status)
