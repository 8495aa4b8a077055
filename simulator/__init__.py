"""Fast simulation of queueing networks whose jobs are routed by learning agents."""

import importlib
from types import ModuleType

from simulator.learning.agents import LeastExpectedDelay, Sarsa, ShortestQueue
from simulator.learning.policies import WPL, EpsilonGreedy
from simulator.network.arrays import Change
from simulator.network.exact import SteadyState, jackson
from simulator.network.exchange import from_networkx, to_networkx
from simulator.network.growth import bbv, erdos_renyi
from simulator.network.model import Network
from simulator.network.routing import optimal_routing, uniform_routing
from simulator.queueing.run import OverloadError, Run, simulate

__all__ = [
    "WPL",
    "Change",
    "EpsilonGreedy",
    "LeastExpectedDelay",
    "Network",
    "OverloadError",
    "Run",
    "Sarsa",
    "ShortestQueue",
    "SteadyState",
    "bbv",
    "erdos_renyi",
    "from_networkx",
    "jackson",
    "optimal_routing",
    "simulate",
    "to_networkx",
    "uniform_routing",
]

# Imported on first use: they bring in xarray and matplotlib, which a plain run does not need.
_SUBMODULES = {
    "allocation": "simulator.allocation",
    "dynamics": "simulator.dynamics",
    "plot": "simulator.plot",
    "structure": "simulator.network.structure",
}


def __getattr__(name: str) -> ModuleType:
    if name not in _SUBMODULES:
        raise AttributeError(f"module 'simulator' has no attribute {name!r}")
    return importlib.import_module(_SUBMODULES[name])


def __dir__() -> list[str]:
    return [*__all__, *_SUBMODULES]
