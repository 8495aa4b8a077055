"""What a simulator takes."""

import inspect
from collections.abc import Callable
from typing import Any

from rsm.errors import InputError
from rsm.runs.runs import Run
from rsm.workers.command import Command

Arguments = Callable[[Run], dict[str, Any]]
"""Gives a run's keyword arguments, but for its seed."""


def _signature(simulate: Callable[..., Any]) -> inspect.Signature | None:
    try:
        return inspect.signature(simulate)
    except ValueError:  # compiled code may not say what it takes
        return None


def _takes_run(simulate: Callable[..., Any], common_seeds: bool) -> bool:
    """A ``run`` with a value of its own may mean something else. It keeps that, unless seeds cannot tell runs apart."""
    if isinstance(simulate, Command):
        return "run" in simulate.placeholders
    signature = _signature(simulate)
    run = signature.parameters.get("run") if signature else None
    if run is None or run.kind not in (run.POSITIONAL_OR_KEYWORD, run.KEYWORD_ONLY):
        return False
    return common_seeds or run.default is run.empty or run.default is None


def arguments_for(simulate: Callable[..., Any], common_seeds: bool) -> Arguments:
    """The run's setting, and its number if the simulator takes that."""
    takes_run = _takes_run(simulate, common_seeds)
    return lambda run: run.x | {"run": run.id} if takes_run else run.x


def check_signature(simulate: Any, names: list[str], common_seeds: bool) -> None:
    """Refuse a simulator that could not be called with these factors and a seed."""
    if not callable(simulate):
        raise InputError(f"simulate must be a function or an rsm.Command, got {simulate!r}")
    if isinstance(simulate, Command):
        if unused := [name for name in names if name not in simulate.placeholders]:
            raise InputError(f"the command never gets the factor {unused[0]!r}; put {{{unused[0]}}} in an argument")
        return
    if (signature := _signature(simulate)) is None:
        return
    try:
        signature.bind_partial(seed=0)
    except TypeError:
        raise InputError(
            "the simulator takes no 'seed' argument; add one, and draw all random numbers from it"
        ) from None
    try:
        signature.bind(**dict.fromkeys([*names, "seed", *["run"] * _takes_run(simulate, common_seeds)]))
    except TypeError as error:
        raise InputError(f"the simulator's arguments do not match the factors ({', '.join(names)}): {error}") from None
