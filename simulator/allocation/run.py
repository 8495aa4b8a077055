"""Running a system with agents, and what comes of it."""

import time
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from simulator._checks import whole
from simulator.allocation.agents import ResourceAgents, SensorAgents, TaskAgents
from simulator.allocation.objectives import lifetime
from simulator.allocation.resources import ResourceEngine
from simulator.allocation.sensors import SensorEngine
from simulator.allocation.systems import ResourceSystem, SensorNetwork, System, TaskSystem
from simulator.allocation.tasks import TaskEngine

if TYPE_CHECKING:
    import xarray as xr

MAX_EPISODES = 10**7
SLICE_SECONDS = 0.05

_KINDS: dict[type, tuple[Any, Any]] = {
    TaskSystem: (TaskEngine, TaskAgents),
    ResourceSystem: (ResourceEngine, ResourceAgents),
    SensorNetwork: (SensorEngine, SensorAgents),
}


@dataclass(frozen=True, eq=False)
class Run:
    """What a simulation measured.

    Attributes
    ----------
    summary : dict of float
        The mean of each measure of `history` after the warm-up. A sensor network adds ``lifetime``.
    """

    summary: dict[str, float]
    _history: dict[str, np.ndarray] = field(repr=False)
    _nodes: dict[str, tuple] = field(repr=False)

    @cached_property
    def history(self) -> "xr.Dataset":
        """The measures over ``episode``, warm-up included."""
        history = _dataset({name: ("episode", values) for name, values in self._history.items()})
        return history.assign_coords(episode=np.arange(history.sizes["episode"]))

    @cached_property
    def nodes(self) -> "xr.Dataset":
        """The world that the seed drew, and the agents as the run left them."""
        return _dataset(self._nodes)


def _dataset(variables: dict[str, tuple]) -> "xr.Dataset":
    import xarray as xr  # slow to import, and a study's workers need only the summary

    return xr.Dataset(variables)


def simulate(
    system: System,
    agents: TaskAgents | ResourceAgents | SensorAgents,
    *,
    episodes: int,
    warmup: int | None = None,
    seed: int,
) -> Run:
    """Let agents learn in a system.

    Parameters
    ----------
    system : TaskSystem, ResourceSystem or SensorNetwork
        What there is to do, and who can do it.
    agents
        For a `TaskSystem`: `AtaRia`, `Boltzmann`, `Resetting`, `Uniform` or `Optimal`. For a `ResourceSystem`:
        `MgRao`, `Uniform` or `Optimal`. For a `SensorNetwork`: `Htao` or `QRouting`.
    episodes : int
        How many to run.
    warmup : int, optional
        How many to leave out of the summary. By default it covers the last tenth.
    seed : int
        One seed gives all agents the same world and the same failures, so compare them seed by seed.

    Returns
    -------
    Run
    """
    episodes = whole("episodes", episodes, 1, MAX_EPISODES)
    warmup = episodes * 9 // 10 if warmup is None else whole("warmup", warmup, 0, episodes - 1)
    engine = start(system, agents, seed)
    tallies = np.zeros(episodes, engine.tally)
    done, batch = 0, 1
    while done < episodes:  # in short calls, between which Python sees Ctrl-C; their length changes no result
        began = time.perf_counter()
        engine.advance(tallies[done : done + batch], done)
        done += batch
        if time.perf_counter() - began < SLICE_SECONDS:
            batch *= 2

    measures = engine.history(tallies)
    summary = {name: float(values[warmup:].mean()) for name, values in measures.items()}
    if isinstance(system, SensorNetwork):
        summary["lifetime"] = float(lifetime(measures["coverage"], system.min_coverage))
    return Run(summary, measures, engine.nodes())


def start(system: System, agents: object, seed: int) -> TaskEngine | ResourceEngine | SensorEngine:
    """Set up a run, if the agents suit the system."""
    if type(system) not in _KINDS:
        raise ValueError(f"{system!r} is not a system; pass TaskSystem(…), ResourceSystem(…) or SensorNetwork(…)")
    engine, suitable = _KINDS[type(system)]
    if not isinstance(agents, suitable):
        names = ", ".join(f"{kind.__name__}()" for kind in get_args(suitable))
        raise ValueError(f"{agents!r} cannot act in a {type(system).__name__}; pass one of {names}")
    return engine(system, agents, seed)
