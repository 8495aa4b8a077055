"""The kinds of agent that can route jobs, as immutable settings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from simulator import _checks
from simulator.learning.policies import WPL, Policy

SIGNALS = ("wait", "queue", "utilisation", "next_wait", "next_queue", "next_utilisation")


@dataclass(frozen=True, kw_only=True)
class Sarsa:
    """An agent at each node that learns by SARSA(0) which arc gets a job finished soonest (Dahlem 2010, §5.2).

    Parameters
    ----------
    alpha : float
        Learning rate of the value nets.
    discount : float
        Weight of the agent's next choice in the value of this one.
    momentum : float
        Share of a net's last change that is added to the next.
    policy : EpsilonGreedy or WPL
    shared : bool
        Keep one net at each destination, trained by all who send there, instead of one on each arc.
    signals : sequence of str
        The nets' inputs: a node's recent ``"wait"``, the jobs now in its ``"queue"``, or its recent
        ``"utilisation"``. They describe the deciding node, or with ``"next_"`` in front the arc's destination.
        A shared net always sees its destination.
    hidden : int
        Hidden units in each net.
    error_threshold, error_window : float, int
        A net is not trained while the mean square of its last `error_window` errors is below `error_threshold`.
        Errors are measured in units of the time that jobs take downstream under the starting routing.
    training_window : int
        Each reward trains a net on so many of its latest examples, oldest first, with `alpha` shared among them.
    """

    alpha: float = 0.1
    discount: float = 0.5
    momentum: float = 0.1
    policy: Policy = field(default_factory=WPL)
    shared: bool = False
    signals: Sequence[str] = ("wait",)
    hidden: int = 8
    error_threshold: float = 0.0
    error_window: int = 100
    training_window: int = 1

    def __post_init__(self) -> None:
        _checks.number("alpha", self.alpha, 0, 1)
        _checks.number("discount", self.discount, 0, 1, ends="[)")
        _checks.number("momentum", self.momentum, 0, 1, ends="[)")
        _checks.number("error_threshold", self.error_threshold, 0)
        if not isinstance(self.policy, Policy):
            raise ValueError(f"policy must be a policy object, got {self.policy!r}; pass WPL() or EpsilonGreedy()")
        if type(self.policy).__module__ != Policy.__module__ or type(self.policy) is Policy:
            raise ValueError(
                f"the compiled loop has no rule for {type(self.policy).__name__}; add the policy to "
                "simulator/learning/policies.py, or write your own routing as a Router"
            )
        if self.shared not in (True, False):
            raise ValueError(f"shared must be True or False, got {self.shared!r}; pass one of those")
        signals = [self.signals] if isinstance(self.signals, str) else list(self.signals)
        if not signals:
            raise ValueError(f"a net needs at least one signal, got none; choose from {', '.join(map(repr, SIGNALS))}")
        object.__setattr__(self, "signals", tuple(_checks.choice("signal", name, SIGNALS) for name in signals))
        object.__setattr__(self, "hidden", _checks.whole("hidden", self.hidden, 1, 1024))
        object.__setattr__(self, "error_window", _checks.whole("error_window", self.error_window, 1, 10_000))
        object.__setattr__(self, "training_window", _checks.whole("training_window", self.training_window, 1, 1000))


@dataclass(frozen=True)
class ShortestQueue:
    """Send each job to the next node with the fewest jobs per server. Ties are broken at random."""


@dataclass(frozen=True)
class LeastExpectedDelay:
    """Send each job where it should finish soonest.

    That time is the stay at the next node, given its present queue and speed, plus the recent mean of such times from
    there on.
    """


@dataclass(frozen=True, kw_only=True)
class MarginalCost:
    """Send each job where it adds least to the time of all jobs: its own, and the delay to those who come after.

    Each node learns its load and the cost of the way on from it, with a step that decays to 1 / `memory`.

    Parameters
    ----------
    memory : float
        About how many services a node's estimates look back. A shorter one follows a change sooner.
    """

    memory: float = 300.0

    def __post_init__(self) -> None:
        _checks.number("memory", self.memory, 1)


class Decision(NamedTuple):
    """What a `Router` is told. Stations and classes are numbered in the network's order.

    Attributes
    ----------
    station, job_class : int
        Where the job has just been served, and what it is.
    options : ndarray of int
        The stations to which it may go.
    jobs, servers : ndarray, shape (nodes,)
        The jobs at each station, and the servers on shift.
    chance : float
        A random number in (0, 1).
    memory : ndarray
        The router's own, which lasts for the run.
    """

    time: float
    station: int
    job_class: int
    options: np.ndarray
    jobs: np.ndarray
    servers: np.ndarray
    chance: float
    memory: np.ndarray


@dataclass(frozen=True)
class Router:
    """Your own routing, as a function that numba compiles.

    Parameters
    ----------
    function : callable
        Takes a `Decision` and returns one of its `options`.
    memory : sequence of float
        What `Decision.memory` holds when a run starts: parameters, or room to count and learn in.

    Examples
    --------
    >>> fewest = Router(lambda decision: decision.options[decision.jobs[decision.options].argmin()])
    """

    function: Callable[[Decision], int]
    memory: Sequence[float] = ()

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise ValueError(f"a Router needs a function, got {self.function!r}; pass one that takes a Decision")
        object.__setattr__(self, "memory", tuple(map(float, self.memory)))


Agents = Sarsa | ShortestQueue | LeastExpectedDelay | MarginalCost | Router
