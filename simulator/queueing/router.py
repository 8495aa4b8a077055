"""A user's routing function, compiled together with the calls to the loop that asks it."""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from simulator._jit import jit
from simulator.learning.agents import Decision, Router
from simulator.learning.state import UNDECIDED, Learners
from simulator.queueing import loop
from simulator.queueing.loop import ASKING
from simulator.queueing.state import Features, System

_DECISIONS_PER_CALL = _EVENTS_PER_DECISION = 10_000  # Python gets a turn, and sees Ctrl-C
advance = jit(vars(loop.advance)["__wrapped__"])
_KEPT = 32  # compiled functions; a study calls the same few again and again


def options_of(learners: Learners) -> np.ndarray:
    """Return the node at the end of each of the agents' arcs."""
    return learners.places["node"][learners.arcs["target"]].astype(np.int64)


def answer(
    router: Router, system: System, features: Features | None, learners: Learners, memory: np.ndarray, until: float
) -> None:
    """Answer the pending question, and those that follow until the loop needs something else."""
    shown = [options_of(learners), system.queues["inside"], system.queues["servers"]]
    for array in shown:
        array.flags.writeable = False
    try:
        is_valid, choice = _compiled(router.function)(system, features, learners, *shown, memory, until)
    except numba.core.errors.NumbaError as error:
        raise ValueError(
            f"numba cannot compile the Router's function; it must take a Decision and return a whole number\n{error}"
        ) from None
    if not is_valid:
        agent = learners.agents[learners.settings["asker"][0]]
        options = shown[0][agent["first_arc"] :][: agent["degree"]]
        raise ValueError(
            f"the Router chose {choice} at station {agent['lane'] % len(system.queues)}; "
            f"it must return one of decision.options, which were {options.tolist()}"
        )


@functools.lru_cache(_KEPT)
def _compiled(function: Callable[[Decision], int]) -> Any:
    choose = numba.njit(boundscheck=True)(getattr(function, "py_func", function))

    @numba.njit(nogil=True)
    def drive(
        system: Any, features: Any, learners: Any, targets: Any, jobs: Any, servers: Any, memory: Any, until: float
    ) -> Any:
        settings = learners.settings[0]
        for _ in range(_DECISIONS_PER_CALL):
            agent = learners.agents[settings.asker]
            lane, options = system.lanes[agent.lane], targets[agent.first_arc : agent.first_arc + agent.degree]
            place: tuple[Any, Any] = np.int64(lane.node), np.int64(lane.job_class)
            choice = choose(Decision(system.clock[0].now, *place, options, jobs, servers, settings.chance, memory))
            for position in range(len(options)):
                if options[position] == choice:
                    settings.answer = position
            if settings.answer == UNDECIDED:
                return False, choice
            if advance(system, features, learners, until, _EVENTS_PER_DECISION) != ASKING:
                break
        return True, choice

    return drive
