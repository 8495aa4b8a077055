"""Find the best settings of a slow, noisy simulation, and how sure that answer is."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rsm import plot
    from rsm.analysis.quadratic import Quadratic
    from rsm.errors import InputError, StudyError
    from rsm.fitting import fit
    from rsm.model.kriging import Kriging
    from rsm.result import Result
    from rsm.space.design import orthogonal_lhs
    from rsm.space.factors import Choice, Factor, Fidelity
    from rsm.study.repair import repair
    from rsm.study.results import load
    from rsm.study.study import Study
    from rsm.workers.command import Command

__all__ = [
    "Choice",
    "Command",
    "Factor",
    "Fidelity",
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
    "repair",
]

# Names load on first use, so that the command line and the simulation processes start quickly.
_HOMES = {
    "Choice": "space.factors",
    "Command": "workers.command",
    "Factor": "space.factors",
    "Fidelity": "space.factors",
    "InputError": "errors",
    "Kriging": "model.kriging",
    "Quadratic": "analysis.quadratic",
    "Result": "result",
    "Study": "study.study",
    "StudyError": "errors",
    "fit": "fitting",
    "load": "study.results",
    "orthogonal_lhs": "space.design",
    "repair": "study.repair",
}


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module("rsm.plot")
    if name in _HOMES:
        return getattr(import_module(f"rsm.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'rsm' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
