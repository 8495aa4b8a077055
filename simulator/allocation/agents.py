"""The learning algorithms and their baselines, as settings."""

from dataclasses import dataclass

import numpy as np

from simulator._checks import choice
from simulator.allocation.settings import Settings


@dataclass(frozen=True, kw_only=True)
class AtaRia(Settings):
    """Agent task allocation with risk-impact awareness (Creech, algorithms 1 to 4).

    Parameters
    ----------
    alpha : float
        The learning rate.
    discount : float
        How much of the best allocation's value an INFO or LINK action is credited with.
    epsilon : float
        The base rate of exploration. RT-ARP scales it by the reward trend, which is ½ when rewards are steady.
    forget_below : float
        SAS-KR's threshold on samples per unit of age.
    rt_arp : bool
        If false, the trend counts as steady and actions are not scaled by their impact.
    sas_kr : bool
        If false, all that was learned about an agent is lost as soon as it leaves the knowledge.
    n_prune : bool
        If false, a new link displaces a random neighbour, not the least valuable.
    """

    alpha: float = 0.5
    discount: float = 0.5
    epsilon: float = 0.2
    forget_below: float = 0.01
    rt_arp: bool = True
    sas_kr: bool = True
    n_prune: bool = True

    def __post_init__(self) -> None:
        self._numbers("alpha", "discount", "epsilon")
        self._numbers("forget_below", high=np.inf)
        self._switches("rt_arp", "sas_kr", "n_prune")


@dataclass(frozen=True, kw_only=True)
class _SoftmaxLearner(Settings):
    alpha: float = 0.5
    discount: float = 0.5
    temperature: float
    n_prune: bool = False

    def __post_init__(self) -> None:
        self._numbers("alpha", "discount")
        self._numbers("temperature", high=np.inf, ends="(]")
        self._switches("n_prune")


@dataclass(frozen=True, kw_only=True)
class Boltzmann(_SoftmaxLearner):
    """Q-learning with Boltzmann exploration that cools: the thesis's baseline ``qlboltz``.

    Parameters
    ----------
    alpha, discount, n_prune
        As in `AtaRia`.
    temperature : float
        That of the first episode. Episode n has 1/n of it.
    """

    temperature: float = 3.0


@dataclass(frozen=True, kw_only=True)
class Resetting(_SoftmaxLearner):
    """Q-learning that moves each value halfway to its state's mean after each episode: the baseline ``qlreset``.

    Parameters
    ----------
    alpha, discount, n_prune
        As in `AtaRia`.
    temperature : float
        The fixed temperature of its Boltzmann exploration.
    """

    temperature: float = 0.01


@dataclass(frozen=True)
class Uniform:
    """No learning: parents take any available action at random, and children split their resource evenly."""


@dataclass(frozen=True)
class Optimal:
    """Full knowledge.

    In a `TaskSystem` each parent keeps its best neighbourhood and uses its best available child for each task,
    whatever the other parents do. In a `ResourceSystem` the one child takes the best fixed weights.
    """


@dataclass(frozen=True, kw_only=True)
class MgRao(Settings):
    """Multi-group resource allocation optimisation (Creech, algorithms 5 and 6).

    Parameters
    ----------
    alpha : float
        The learning rate.
    trace_decay : float
        What is left of an eligibility trace after each further task.
    groups : int, optional
        The most groups that a child sorts its parents into. By default each parent has its own.
    """

    alpha: float = 0.3
    trace_decay: float = 0.0
    groups: int | None = None

    def __post_init__(self) -> None:
        self._numbers("alpha", "trace_decay")
        if self.groups is not None:
            self._counts("groups")


def _check_resources(resources: object) -> None:
    if not isinstance(resources, MgRao | Uniform):
        raise ValueError(f"resources cannot be {resources!r}; pass MgRao(…), or Uniform() for fixed, even weights")


@dataclass(frozen=True, kw_only=True)
class Htao:
    """Hierarchical task allocation optimisation (Creech, algorithms 7 to 9).

    Parameters
    ----------
    tasks : AtaRia
        How each agent learns whether to measure, or whom to pass a task to.
    resources : MgRao or Uniform
        How each sensor shares its resource among the demand points. Its parents are the sinks.
    reward : {"path", "composite"}
        Each task's utility rewards the agents on its own path. Or, as algorithm 7 is printed, it is divided by the
        number of tasks and rewards every path of its composite task, once all are done.
    """

    tasks: AtaRia = AtaRia(alpha=0.3, epsilon=0.1)
    resources: MgRao | Uniform = MgRao(alpha=0.03)
    reward: str = "path"

    def __post_init__(self) -> None:
        choice("reward", self.reward, ("path", "composite"))
        if not isinstance(self.tasks, AtaRia):
            raise ValueError(f"tasks cannot be {self.tasks!r}; pass AtaRia(…)")
        _check_resources(self.resources)


@dataclass(frozen=True, kw_only=True)
class QRouting(Settings):
    """Multi-objective Q-routing (Creech, algorithm 10): ε-greedy, with every agent linked to every sensor.

    Parameters
    ----------
    alpha : float
        The learning rate.
    epsilon : float
        The chance of a random action.
    resources : MgRao or Uniform
        As in `Htao`.
    """

    alpha: float = 0.3
    epsilon: float = 0.02
    resources: MgRao | Uniform = Uniform()

    def __post_init__(self) -> None:
        self._numbers("alpha", "epsilon")
        _check_resources(self.resources)


TaskAgents = AtaRia | Boltzmann | Resetting | Uniform | Optimal
ResourceAgents = MgRao | Uniform | Optimal
SensorAgents = Htao | QRouting
