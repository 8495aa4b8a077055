"""The kinds of agent that can route jobs, as immutable settings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from simulator import _checks
from simulator.learning.custom import (
    Decision,
    Feedback,
    Learner,
    Router,
    check_function,
    checked_numbers,
    checked_parameters,
)
from simulator.learning.policies import WPL, EpsilonGreedy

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
    policy : EpsilonGreedy, WPL or callable
        Your own is ``policy(values, chances, parameters)``. It updates `chances`, which hold what it left there last
        time, from the `values` of the open arcs, which are in units of the agent's usual time downstream.
    reward : callable, optional
        ``reward(feedback)`` takes a `Feedback` and returns a number in units of time. By default ``feedback.reward``.
    shared : bool
        Keep one net at each destination, trained by all who send there, instead of one on each arc.
    signals : sequence of str or callable
        The nets' inputs: a node's recent ``"wait"``, the jobs now in its ``"queue"``, or its recent
        ``"utilisation"``. They describe the deciding node, or with ``"next_"`` in front the arc's destination.
        A shared net always sees its destination. Your own is ``signal(decision, option)``, which takes a `Decision`
        and one of its `options`, and returns a number of about −1 to 1.
    hidden : int
        Hidden units in each net.
    error_threshold, error_window : float, int
        A net is not trained while the mean square of its last `error_window` errors is below `error_threshold`.
        Errors are measured in units of the time that jobs take downstream under the starting routing.
    training_window : int
        Each reward trains a net on so many of its latest examples, oldest first, with `alpha` shared among them.
    parameters : sequence of float
        Settings that your own functions can read. Other values need no new compilation.
    memory : array_like, optional
        An earlier `Run.memory` to start from. It must be of the same arcs, with as many signals and hidden units.
    """

    alpha: float = 0.1
    discount: float = 0.5
    momentum: float = 0.1
    policy: EpsilonGreedy | WPL | Callable[..., None] = field(default_factory=WPL)
    reward: Callable[[Feedback], float] | None = None
    shared: bool = False
    signals: Sequence[str | Callable[[Decision, int], float]] = ("wait",)
    hidden: int = 8
    error_threshold: float = 0.0
    error_window: int = 100
    training_window: int = 1
    parameters: Sequence[float] = ()
    memory: Any = None

    def __post_init__(self) -> None:
        _checks.number("alpha", self.alpha, 0, 1)
        _checks.number("discount", self.discount, 0, 1, ends="[)")
        _checks.number("momentum", self.momentum, 0, 1, ends="[)")
        _checks.number("error_threshold", self.error_threshold, 0)
        if type(self.policy) not in (EpsilonGreedy, WPL):
            check_function("policy", self.policy, "WPL(), EpsilonGreedy() or a function")
        if self.reward is not None:
            check_function("reward", self.reward, "a function that takes a Feedback")
        if self.memory is not None:
            object.__setattr__(self, "memory", checked_numbers("memory", self.memory, [2], "an earlier run.memory"))
        object.__setattr__(self, "parameters", checked_parameters(self.parameters))
        if self.shared not in (True, False):
            raise ValueError(f"shared must be True or False, got {self.shared!r}; pass one of those")
        signals = [self.signals] if isinstance(self.signals, str) or callable(self.signals) else list(self.signals)
        if not signals:
            raise ValueError(f"a net needs at least one signal, got none; choose from {', '.join(map(repr, SIGNALS))}")
        for signal in signals:
            if callable(signal):
                check_function("a signal", signal, "a name or a function")
            else:
                _checks.choice("signal", signal, SIGNALS)
        object.__setattr__(self, "signals", tuple(signals))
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


@dataclass(frozen=True)
class External:
    """The agents of an environment, for whose every choice the run waits."""

    is_rewarded: bool


Agents = Sarsa | ShortestQueue | LeastExpectedDelay | MarginalCost | Router | Learner | External
