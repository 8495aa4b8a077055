"""Agents that users write themselves, and what their functions are told."""

import types
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from simulator import _checks

MAX_NOTES, MAX_MEMORY = 64, 100_000_000  # each job carries the notes of all its decisions; 800 MB


class Decision(NamedTuple):
    """A job has been served, and may go on to two or more stations. These are numbered in the network's order.

    Attributes
    ----------
    time : float
    station, job_class : int
        Where the job is, and what it is.
    options : ndarray of int
        The stations to which it may go.
    jobs, servers : ndarray, shape (nodes,)
        The jobs at each station, and the servers on shift.
    chance : float
        A random number in (0, 1), fixed by the run's seed.
    memory : ndarray
        The deciding agent's row, or all of a `Router`'s memory. It lasts for the run.
    agent : int
        ``job_class * nodes + station``. An agent that chooses among rework arcs has ``classes * nodes`` more.
    arcs : ndarray of int
        For each option, its number among the agent's arcs, from 0. It stays the same while other arcs come and go.
    notes : ndarray
        Zeros to write over, which come back in this decision's `Feedback`.
    memories : ndarray, shape (agents, width)
        Every agent's row.
    parameters : ndarray
    """

    time: float
    station: int
    job_class: int
    options: np.ndarray
    jobs: np.ndarray
    servers: np.ndarray
    chance: float
    memory: np.ndarray
    agent: int
    arcs: np.ndarray
    notes: np.ndarray
    memories: np.ndarray
    parameters: np.ndarray


class Feedback(NamedTuple):
    """How a decision turned out. When a job leaves there is one for each of its decisions, the last first.

    Attributes
    ----------
    time : float
        Now, as the job leaves.
    station, job_class, agent, notes, memory, memories, parameters
        As in the `Decision`.
    option, arc : int
        The station that was chosen, and the number of the arc to it.
    entered, decided : float
        When the job came into the network, and when this decision was made.
    next_decided, next_notes : float, ndarray
        The time and the notes of the job's next decision; after its last, `time` and zeros.
    waited : float
        The time that the job has spent waiting for servers, on its whole way.
    served : bool
        False if it was lost or gave up.
    usual : float
        The agent's mean of ``time - decided`` under the network's own routing, were all stations M/M/c queues.
    reward : float
        ``decided - time``, less four times `usual` if the job was not served.
    """

    time: float
    station: int
    job_class: int
    agent: int
    option: int
    arc: int
    entered: float
    decided: float
    next_decided: float
    waited: float
    served: bool
    usual: float
    reward: float
    notes: np.ndarray
    next_notes: np.ndarray
    memory: np.ndarray
    memories: np.ndarray
    parameters: np.ndarray


@dataclass(frozen=True)
class Numbers:
    """An array as an immutable value, so that settings which hold one can be compared and hashed."""

    shape: tuple[int, ...]
    data: bytes = field(repr=False)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.frombuffer(self.data).reshape(self.shape).astype(dtype or float)


def checked_numbers(name: str, given: Any, dimensions: Sequence[int], way: str) -> Numbers:
    """Require an array of numbers with one of these numbers of `dimensions`; `way` says what to pass."""
    try:
        array = np.asarray(given, dtype=float)
    except (TypeError, ValueError):
        array = np.zeros(())
    if array.ndim not in dimensions:
        raise ValueError(f"{name} cannot be {given!r:.80}; pass {way}")
    return Numbers(array.shape, array.tobytes())


def checked_parameters(given: Any) -> tuple[float, ...]:
    """Require a row of numbers."""
    return tuple(np.asarray(checked_numbers("parameters", given, [1], "a list of numbers")).tolist())


def check_function(name: str, given: object, way: str) -> None:
    """Require a plain function, or one that numba has wrapped."""
    if not isinstance(getattr(given, "py_func", given), types.FunctionType):
        raise ValueError(f"{name} cannot be {given!r:.80}; pass {way}")


@dataclass(frozen=True)
class Router:
    """Your own routing, as a function that numba compiles. To learn from how the jobs fare, write a `Learner`.

    Parameters
    ----------
    function : callable
        Takes a `Decision` and returns one of its `options`.
    memory : sequence of float
        What `Decision.memory` holds when a run starts: parameters, or room to count in.

    Examples
    --------
    >>> fewest = Router(lambda decision: decision.options[decision.jobs[decision.options].argmin()])
    """

    function: Callable[[Decision], int]
    memory: Sequence[float] = ()

    def __post_init__(self) -> None:
        check_function("a Router's function", self.function, "a function that takes a Decision")
        object.__setattr__(self, "memory", tuple(map(float, self.memory)))


@dataclass(frozen=True)
class Learner:
    """Your own learning agents, one at each station, as two functions that numba compiles.

    Parameters
    ----------
    choose : callable
        Takes a `Decision` and returns one of its `options`.
    learn : callable
        Takes the `Feedback` on a decision, once its job leaves.
    memory : int or array_like, shape (width,) or (agents, width)
        What the agents start with: so many zeros each, one row for all, or an earlier `Run.memory`.
    parameters : sequence of float
        Settings that both functions can read. Other values need no new compilation.
    notes : int
        How many numbers `choose` can note for `learn`.
    """

    choose: Callable[[Decision], int]
    learn: Callable[[Feedback], None]
    memory: Any = 0
    _: KW_ONLY
    parameters: Sequence[float] = ()
    notes: int = 2

    def __post_init__(self) -> None:
        check_function("choose", self.choose, "a function that takes a Decision")
        check_function("learn", self.learn, "a function that takes a Feedback")
        given = (
            np.zeros(_checks.whole("memory", self.memory, 0, MAX_MEMORY)) if np.isscalar(self.memory) else self.memory
        )
        vars(self).update(
            memory=checked_numbers("memory", given, [1, 2], "a width, a row of numbers, or an earlier run.memory"),
            parameters=checked_parameters(self.parameters),
            notes=_checks.whole("notes", self.notes, 0, MAX_NOTES),
        )
