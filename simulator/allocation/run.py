"""Running a system with agents, and what comes of it."""

import time
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
import xarray as xr

from simulator._checks import whole
from simulator.allocation._objectives import lifetime
from simulator.allocation._resources import ResourceRun
from simulator.allocation._sensors import SensorRun
from simulator.allocation._tasks import TaskRun
from simulator.allocation.agents import ResourceAgents, SensorAgents, TaskAgents
from simulator.allocation.systems import ResourceSystem, SensorNetwork, System, TaskSystem

MAX_EPISODES = 10**7
SLICE_SECONDS = 0.05

_KINDS: dict[type, tuple[Any, Any]] = {
    TaskSystem: (TaskRun, TaskAgents),
    ResourceSystem: (ResourceRun, ResourceAgents),
    SensorNetwork: (SensorRun, SensorAgents),
}


@dataclass(frozen=True)
class Outcome:
    """What a run measured.

    Attributes
    ----------
    summary : dict of str to float
        The mean of each measure of `history` after the warm-up. A sensor network adds ``lifetime``.
    history : xarray.Dataset
        The measures over ``episode``, warm-up included.
    nodes : xarray.Dataset
        The world that the seed drew, and the agents as the run left them.
    """

    summary: dict[str, float]
    history: xr.Dataset
    nodes: xr.Dataset


def simulate(
    system: System,
    agents: TaskAgents | ResourceAgents | SensorAgents,
    *,
    episodes: int,
    warmup: int | None = None,
    seed: int,
) -> Outcome:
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
    Outcome
    """
    episodes = whole("episodes", episodes, 1, MAX_EPISODES)
    warmup = episodes * 9 // 10 if warmup is None else whole("warmup", warmup, 0, episodes - 1)
    run = start(system, agents, seed)
    tallies = np.zeros(episodes, run.tally)
    done, batch = 0, 1
    while done < episodes:  # in short calls, between which Python sees Ctrl-C; their length changes no result
        began = time.perf_counter()
        run.advance(tallies[done : done + batch], done)
        done += batch
        if time.perf_counter() - began < SLICE_SECONDS:
            batch *= 2

    measures = run.history(tallies)
    summary = {name: float(values[warmup:].mean()) for name, values in measures.items()}
    if isinstance(system, SensorNetwork):
        summary["lifetime"] = float(lifetime(measures["coverage"], system.min_coverage))
    variables = {name: ("episode", np.ascontiguousarray(values)) for name, values in measures.items()}
    return Outcome(summary, xr.Dataset(variables, coords={"episode": np.arange(episodes)}), run.nodes())


def start(system: System, agents: object, seed: int) -> TaskRun | ResourceRun | SensorRun:
    """Set up a run, if the agents suit the system."""
    if type(system) not in _KINDS:
        raise ValueError(f"{system!r} is not a system; pass TaskSystem(…), ResourceSystem(…) or SensorNetwork(…)")
    run, suitable = _KINDS[type(system)]
    if not isinstance(agents, suitable):
        names = ", ".join(f"{kind.__name__}()" for kind in get_args(suitable))
        raise ValueError(f"{agents!r} cannot act in a {type(system).__name__}; pass one of {names}")
    return run(system, agents, seed)
