"""Fast simulation of queueing networks whose jobs are routed by learning agents."""

import importlib
from typing import Any

from simulator.learning.agents import LeastExpectedDelay, MarginalCost, Sarsa, ShortestQueue
from simulator.learning.custom import Decision, Feedback, Learner, Router
from simulator.learning.policies import WPL, EpsilonGreedy
from simulator.network.arrays import Change
from simulator.network.erlang import erlang
from simulator.network.exact import SteadyState, jackson
from simulator.network.exchange import from_networkx, to_networkx
from simulator.network.growth import bbv, erdos_renyi
from simulator.network.model import Network
from simulator.network.mva import mva
from simulator.network.parts import JobClass, Station
from simulator.network.routing import optimal_routing, uniform_routing
from simulator.network.times import Schedule
from simulator.queueing.replication import replicate
from simulator.queueing.run import Run, simulate
from simulator.queueing.simulation import DeadlockError, OverloadError

__all__ = [
    "WPL",
    "Change",
    "DeadlockError",
    "Decision",
    "EpsilonGreedy",
    "Feedback",
    "JobClass",
    "Learner",
    "LeastExpectedDelay",
    "MarginalCost",
    "Network",
    "OverloadError",
    "Router",
    "Run",
    "Sarsa",
    "Schedule",
    "ShortestQueue",
    "Station",
    "SteadyState",
    "bbv",
    "erdos_renyi",
    "erlang",
    "from_networkx",
    "jackson",
    "mva",
    "optimal_routing",
    "replicate",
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
_ENVIRONMENTS = {"Env": "simulator.queueing.env", "AgentEnv": "simulator.queueing.agent_env"}  # each needs an extra


def __getattr__(name: str) -> Any:
    if name in _ENVIRONMENTS:
        return getattr(importlib.import_module(_ENVIRONMENTS[name]), name)
    if name not in _SUBMODULES:
        raise AttributeError(f"module 'simulator' has no attribute {name!r}")
    return importlib.import_module(_SUBMODULES[name])


def __dir__() -> list[str]:
    return [*__all__, *_SUBMODULES]
