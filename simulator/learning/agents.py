"""The kinds of agent that can route jobs, as immutable settings."""

from collections.abc import Sequence
from dataclasses import dataclass, field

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

    def __post_init__(self) -> None:
        _checks.number("alpha", self.alpha, 0, 1)
        _checks.number("discount", self.discount, 0, 1, ends="[)")
        _checks.number("momentum", self.momentum, 0, 1, ends="[)")
        _checks.number("error_threshold", self.error_threshold, 0)
        if not isinstance(self.policy, Policy):
            raise ValueError(f"policy must be a policy object, got {self.policy!r}; pass WPL() or EpsilonGreedy()")
        if self.shared not in (True, False):
            raise ValueError(f"shared must be True or False, got {self.shared!r}; pass one of those")
        signals = [self.signals] if isinstance(self.signals, str) else list(self.signals)
        if not signals:
            raise ValueError(f"a net needs at least one signal, got none; choose from {', '.join(map(repr, SIGNALS))}")
        object.__setattr__(self, "signals", tuple(_checks.choice("signal", name, SIGNALS) for name in signals))
        object.__setattr__(self, "hidden", _checks.whole("hidden", self.hidden, 1, 1024))
        object.__setattr__(self, "error_window", _checks.whole("error_window", self.error_window, 1, 10_000))


@dataclass(frozen=True)
class ShortestQueue:
    """Send each job to the next node with the fewest jobs per server. Ties are broken at random."""


@dataclass(frozen=True)
class LeastExpectedDelay:
    """Send each job where it should finish soonest.

    That time is the stay at the next node, given its present queue and speed, plus the usual time beyond it under
    the starting routing.
    """


Agents = Sarsa | ShortestQueue | LeastExpectedDelay
