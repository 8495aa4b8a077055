"""Find the best settings of a slow, noisy simulation, and how sure that answer is."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rsm import plot
    from rsm.analysis.quadratic import Quadratic
    from rsm.design import orthogonal_lhs
    from rsm.kriging.model import Kriging
    from rsm.result.result import Result
    from rsm.result.table import fit
    from rsm.space import Factor, InputError
    from rsm.study.command import Command
    from rsm.study.errors import StudyError
    from rsm.study.results import load
    from rsm.study.study import Study

__all__ = [
    "Command",
    "Factor",
    "InputError",
    "Kriging",
    "Quadratic",
    "Result",
    "Study",
    "StudyError",
    "fit",
    "load",
    "orthogonal_lhs",
    "plot",
]

# Names load on first use, so that the command line and the simulation processes start quickly.
_HOMES = {
    "Command": "study.command",
    "Factor": "space",
    "InputError": "space",
    "Kriging": "kriging.model",
    "Quadratic": "analysis.quadratic",
    "Result": "result.result",
    "Study": "study.study",
    "StudyError": "study.errors",
    "fit": "result.table",
    "load": "study.results",
    "orthogonal_lhs": "design",
}


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module("rsm.plot")
    if name in _HOMES:
        return getattr(import_module(f"rsm.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'rsm' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
