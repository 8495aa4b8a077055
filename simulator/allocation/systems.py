"""The three kinds of system, and the thesis's instances of them.

A system holds sizes and rules. What it leaves open (capabilities, tasks, positions, failures) is drawn from the
seed of each run, and is the same for every kind of agent that is given that seed.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from types import MappingProxyType
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from simulator._checks import choice
from simulator.allocation.settings import Settings, unit_table


def _check_limits(neighbourhood: int, knowledge: int, others: int, noun: str) -> None:
    if neighbourhood > knowledge:
        raise ValueError(
            f"neighbourhood={neighbourhood} exceeds knowledge={knowledge}: an agent links only to agents that it "
            "knows; lower neighbourhood or raise knowledge"
        )
    if knowledge > others:
        raise ValueError(
            f"knowledge={knowledge} exceeds the number of {noun}, {others}; lower knowledge (and neighbourhood) to "
            f"at most {others}"
        )


def _check_composite_size(composite_size: int, task_types: int) -> None:
    if composite_size > task_types:
        raise ValueError(
            f"composite_size={composite_size} exceeds task_types={task_types}: a composite task holds each type at "
            "most once; lower composite_size or raise task_types"
        )


@dataclass(frozen=True, kw_only=True)
class TaskSystem(Settings):
    """Parents that split composite tasks among children of unknown ability (Creech, chapters 8 and 9).

    Parameters
    ----------
    parents, children : int
        Agents that allocate atomic tasks, and agents that execute them.
    task_types : int
        Kinds of atomic task.
    composites, composite_size : int
        Composite tasks per episode, dealt among the parents, and atomic tasks in each.
    neighbourhood, knowledge : int
        The most children that a parent is linked to, and knows of.
    quality : array_like, shape (children, task_types), optional
        How well each child does each type, in (0, 1], or 0 if it cannot. By default a child can do 70% of the
        types, with quality N(0.5, 0.2²).
    start : {"random", "good", "bad"}
        First neighbourhoods: random, or three quarters from the best neighbourhood or from the worst children.
    outage : float
        The chance that a child is away for an episode.
    churn : float
        The chance that a child leaves or rejoins in each episode of the disruption. All rejoin when it ends.
    disruption : (int, int)
        The first episode of the disruption, and the first one after it.
    """

    parents: int = 3
    children: int = 10
    task_types: int = 20
    composites: int = 10
    composite_size: int = 5
    neighbourhood: int = 5
    knowledge: int = 7
    quality: ArrayLike | None = None
    start: Literal["random", "good", "bad"] = "random"
    outage: float = 0.001
    churn: float = 0.0
    disruption: tuple[int, int] = (25, 75)

    def __post_init__(self) -> None:
        self._counts("parents", "children", "task_types", "composites", "composite_size", "neighbourhood", "knowledge")
        self._numbers("outage", "churn")
        self._period("disruption")
        choice("start", self.start, ("random", "good", "bad"))
        if self.composites < self.parents:
            raise ValueError(
                f"composites={self.composites} leaves some of the {self.parents} parents without a task; raise "
                f"composites to at least {self.parents}"
            )
        if self.quality is not None:
            self._store("quality", unit_table("quality", self.quality))
            self._check_quality(np.array(self.quality))
        _check_composite_size(self.composite_size, self.task_types)
        _check_limits(self.neighbourhood, self.knowledge, self.children, "children")

    def _check_quality(self, quality: np.ndarray) -> None:
        if quality.shape != (self.children, self.task_types):
            raise ValueError(
                f"quality has shape {quality.shape}, but needs a row for each of {self.children} children and a column "
                f"for each of {self.task_types} task types; pass children={len(quality)}, task_types={quality.shape[1]}"
            )
        if orphans := np.flatnonzero(~quality.any(axis=0)).tolist():
            raise ValueError(
                f"no child can do task type {orphans[0]}: that column of quality is all 0; give some child a quality "
                "above 0 there, or drop the column"
            )


@dataclass(frozen=True, kw_only=True)
class ResourceSystem(Settings):
    """Children that share a resource among task types whose value they do not know (Creech, chapter 10).

    Parameters
    ----------
    parents : int
        Each has one composite task per episode, and its own fixed values for the atomic tasks in it.
    children : int
        Each has N(0.5, 0.2²) of the resource. With several, parents learn which to use for each task.
    task_types : int
        Kinds of atomic task.
    composite_types, composite_size : int
        Kinds of composite task, dealt among the parents, and atomic tasks in each.
    churn : float
        The chance that a parent leaves or rejoins in each episode.
    parent_temperature : float, optional
        A parent that explores then draws among its other children by Boltzmann selection on the tasks' values
        (§10.5). By default it draws evenly among all.
    """

    parents: int = 10
    children: int = 1
    task_types: int = 20
    composite_types: int = 10
    composite_size: int = 5
    churn: float = 0.0
    parent_temperature: float | None = None

    def __post_init__(self) -> None:
        self._counts("parents", "children", "task_types", "composite_types", "composite_size")
        if self.parent_temperature is not None:
            self._numbers("parent_temperature", high=np.inf, ends="(]")
        self._numbers("churn")
        _check_composite_size(self.composite_size, self.task_types)


@dataclass(frozen=True, kw_only=True)
class Objectives(Settings):
    """The weights of the sensor network's four objectives (Creech, eq. 12.5). Each objective lies in [0, 1].

    Parameters
    ----------
    cost : float
        Little energy spent on the task's path.
    energy : float
        Full batteries on the path.
    distribution : float
        Even batteries on the path.
    quality : float
        A good measurement, taken close to the demand point.
    """

    cost: float = 0.25
    energy: float = 0.25
    distribution: float = 0.25
    quality: float = 0.25

    def __post_init__(self) -> None:
        weights = {field.name: getattr(self, field.name) for field in fields(self)}
        self._numbers(*weights)
        if abs(sum(weights.values()) - 1) > 1e-6:
            raise ValueError(
                f"the weights {weights} sum to {sum(weights.values()):g}, not 1; give all four, divided by their sum"
            )


@dataclass(frozen=True, kw_only=True)
class SensorNetwork(Settings):
    """Solar-powered sensors on the unit square that take measurements for a sink (Creech, chapter 12).

    Energy is in units of a full battery. A sink is mains-powered and takes no measurements.

    Parameters
    ----------
    sensors : int or array_like, shape (n, 2)
        Their positions, or how many to scatter over the square.
    demand_points : int or array_like, shape (n, 2)
        Where measurements are wanted, or how many such places to scatter over [0.3, 1]².
    sink : (float, float) or array_like, shape (n, 2)
        Its position, or those of several, which take the composite tasks in turn.
    objectives : Objectives
        What a task's utility is made of.
    composites : int
        How often in an episode each demand point is measured.
    neighbourhood, knowledge : int
        The most sensors that an agent is linked to, and knows of.
    max_hops : int
        A sensor this many hops from the sink must take the measurement itself.
    transmit_cost, execute_cost : float
        Energy to send a message over unit distance, and to take a measurement.
    harvest : float
        Energy that each sensor gains after each episode.
    max_range : float
        A measurement covers its demand point if taken within this distance.
    min_coverage : float
        The share of covered tasks that the network needs to count as alive.
    failure : float
        The chance that one sensor fails for good in each episode of the disruption.
    disruption : (int, int)
        The first episode of the disruption, and the first one after it.
    """

    sensors: int | ArrayLike = 25
    demand_points: int | ArrayLike = 10
    sink: ArrayLike = (0.1, 0.1)
    objectives: Objectives = Objectives()
    composites: int = 3
    neighbourhood: int = 3
    knowledge: int = 7
    max_hops: int = 5
    transmit_cost: float = 0.02
    execute_cost: float = 0.04
    harvest: float = 0.25
    max_range: float = 0.25
    min_coverage: float = 0.8
    failure: float = 0.0
    disruption: tuple[int, int] = (20, 40)

    def __post_init__(self) -> None:
        sensors = self._check_points("sensors")
        self._check_points("demand_points")
        sinks = unit_table("sink", np.atleast_2d(np.array(self.sink, dtype=object)), columns=2)
        self._store("sink", sinks if len(sinks) > 1 else sinks[0])
        if not isinstance(self.objectives, Objectives):
            raise ValueError(
                f"objectives must be an Objectives, got {self.objectives!r}; pass "
                "Objectives(cost=…, energy=…, distribution=…, quality=…)"
            )
        self._counts("composites", "max_hops", "neighbourhood", "knowledge")
        self._numbers("transmit_cost", "harvest", "min_coverage", "failure")
        self._numbers("execute_cost", ends="(]")
        self._numbers("max_range", high=np.inf, ends="(]")
        self._period("disruption")
        _check_limits(self.neighbourhood, self.knowledge, sensors, "sensors")
        if self.reserve > 1:
            raise ValueError(
                f"execute_cost + 2√2 transmit_cost is {self.reserve:g}, more than a full battery of 1, so every sensor "
                "would refuse every task; lower either cost"
            )

    @property
    def reserve(self) -> float:
        """The charge below which a sensor refuses work: one measurement and two messages across the square."""
        return self.execute_cost + 2 * 2**0.5 * self.transmit_cost

    def _check_points(self, name: str) -> int:
        """Check a count or freeze a table of positions, and return how many points there are."""
        points = getattr(self, name)
        if np.isscalar(points):
            self._counts(name)
            return getattr(self, name)
        self._store(name, unit_table(name, points, columns=2))
        return len(points)


System = TaskSystem | ResourceSystem | SensorNetwork

_FOR_QUALITY = Objectives(cost=0.05, energy=0.05, distribution=0.1, quality=0.8)

#: The thesis's systems by name (Creech, tables C.2, D.2 and 12.2).
SYSTEMS: Mapping[str, System] = MappingProxyType(
    {
        "tasks/stable": TaskSystem(),
        "tasks/good-start": TaskSystem(start="good"),
        "tasks/bad-start": TaskSystem(start="bad"),
        "tasks/volatile": TaskSystem(churn=0.01),
        **{f"tasks/large-{size}": TaskSystem(parents=10, children=size) for size in (25, 50, 100)},
        "resources/single-child": ResourceSystem(),
        "resources/multi-child": ResourceSystem(children=3),
        "resources/volatile": ResourceSystem(churn=0.25),
        "resources/large": ResourceSystem(parents=50),
        "sensors/stable": SensorNetwork(),
        "sensors/energy": SensorNetwork(objectives=Objectives(cost=0.4, energy=0.4, distribution=0.1, quality=0.1)),
        "sensors/quality": SensorNetwork(objectives=_FOR_QUALITY),
        "sensors/distribution": SensorNetwork(
            objectives=Objectives(cost=0.05, energy=0.05, distribution=0.8, quality=0.1)
        ),
        "sensors/degraded": SensorNetwork(failure=0.25),
        "sensors/degraded-quality": SensorNetwork(failure=0.25, objectives=_FOR_QUALITY),
        # Not the thesis's: one in which `lifetime` tells agents apart. The minimum is that of example 12.6.2.
        "sensors/wearing": SensorNetwork(
            objectives=_FOR_QUALITY, failure=0.025, disruption=(0, 10_000_000), min_coverage=0.5
        ),
    }
)
