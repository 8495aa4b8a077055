"""Checks of what users pass in, and the array type that they give."""

import shlex
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rsm.errors import InputError

Array = NDArray[Any]
"""Of floats."""


def check_choice(name: str, value: Any, choices: Any) -> None:
    """Refuse an option that is not one of ``choices``."""
    if value not in list(choices):
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")


def check_count(name: str, value: Any, least: int) -> int:
    """Refuse anything but a whole number of at least ``least``."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}, got {value!r}")
    return int(value)


def as_numbers(name: str, values: Any) -> Array:
    """``values`` as finite floats, or an error that names the first bad row."""
    try:
        array = np.atleast_1d(np.asarray(values, dtype=float))
    except (TypeError, ValueError):
        for row, value in enumerate(np.atleast_1d(np.asarray(values, dtype=object))):
            try:
                np.asarray(value, dtype=float)
            except (TypeError, ValueError):
                raise InputError(f"{name}, row {row}: {value!r} is not numeric; mend or drop that row") from None
        raise InputError(f"{name} must be a table of numbers, with rows of one length") from None
    bad = np.argwhere(~np.isfinite(array))
    if len(bad):
        raise InputError(f"{name}, row {bad[0, 0]}: {array[tuple(bad[0])]} is not finite; mend or drop that row")
    return array


def as_runs(X: Any, y: Any) -> tuple[list[str], Array, Array]:
    """Check a table of runs. Returns the column names, ``X`` as (runs, factors) and ``y`` as (runs,)."""
    points, values = as_numbers("X", X), as_numbers("y", y)
    points = points[:, None] if points.ndim == 1 else points
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if points.ndim != 2 or values.ndim != 1 or not points.size:
        raise InputError(f"X must be (runs, factors) and y (runs,), got {points.shape} and {values.shape}")
    if len(points) != len(values):
        row = min(len(points), len(values))
        raise InputError(f"X has {len(points)} rows and y has {len(values)}: row {row} has no partner")
    names = [str(name) for name in getattr(X, "columns", [f"x{i + 1}" for i in range(points.shape[1])])]
    if len(set(names)) < len(names):
        raise InputError(f"X's columns need different names, got {names}")
    return names, points, values


def by_name(X: Any, names: list[str]) -> Any:
    """A DataFrame's columns by name, in the model's order. Anything else goes by position."""
    if not hasattr(X, "columns"):
        return X
    labels = {str(label): label for label in X.columns}
    if missing := [name for name in names if name not in labels]:
        raise InputError(f"X has no column {missing[0]!r}; the model needs {', '.join(names)}")
    return X[[labels[name] for name in names]]


def option(name: str, value: object) -> str:
    """An option with a value, as the command line and as Python take it."""
    text = ",".join(value) if isinstance(value, list) else str(value)
    return f"--{name.replace('_', '-')} {shlex.quote(text)} (in Python, {name}={value!r})"


def printable(text: str) -> str:
    """Users' text without the control characters that a terminal would obey."""
    return "".join(letter if letter.isprintable() or letter in "\n\t" else " " for letter in text)
