"""The resource allocation system."""

import math
from typing import Any, NamedTuple

import numpy as np

from simulator._jit import inline, jit, kernel
from simulator._random import exponential, integer, new_state, uniform
from simulator._records import record
from simulator.allocation.agents import Optimal, ResourceAgents
from simulator.allocation.draws import CHOICES, EVENTS, abilities, subsets, world_generator
from simulator.allocation.systems import ResourceSystem
from simulator.allocation.weights import Shares, credit, new_shares

PARENT_EPSILON, PARENT_ALPHA = 0.1, 0.5  # how parents learn which child to use

TALLY = record(utility="f8", bound="f8", present="f8")
PART = record(task="i8", value="f8", child="i8")


class World(NamedTuple):
    """The parents and the children's resources."""

    parts: Any  # PART (parents, composite size): each atomic task, its proportional value and its last child
    expected: np.ndarray  # (parents, composite size, children): the quality that a parent expects
    resources: np.ndarray  # (children,)
    present: np.ndarray  # (parents,)
    demand: np.ndarray  # (task types,): the summed proportional values of this episode
    churn: float
    temperature: float  # of the parents' exploration; infinite for an even chance
    task_values: np.ndarray  # as `expected`: the absolute value that a parent has found
    events: np.ndarray


class ResourceEngine:
    """One run of a `ResourceSystem`."""

    tally = TALLY

    def __init__(self, system: ResourceSystem, agents: ResourceAgents, seed: int) -> None:
        generator = world_generator(seed)
        parts = np.zeros((system.parents, system.composite_size), PART)
        composites = subsets(generator, system.composite_types, system.composite_size, system.task_types)
        parts["task"] = composites[np.arange(system.parents) % system.composite_types]
        values: np.ndarray = np.asarray(1 - generator.random(parts.shape))
        parts["value"] = values / values.sum(axis=1, keepdims=True)
        self.demand = np.bincount(parts["task"].ravel(), parts["value"].ravel(), system.task_types)

        self.shares = new_shares(agents, system.children, system.parents, system.task_types)
        if isinstance(agents, Optimal):
            if system.children > 1:
                raise ValueError(
                    f"the optimum is known for one child only, got children={system.children}; compare with "
                    "summary['bound'] of any run, which pools their resources"
                )
            self.shares.weights[0] = self.demand**2 / np.sum(self.demand**2)
        self.world = World(
            parts,
            np.ones((*parts.shape, system.children)),
            abilities(generator, (system.children,)),
            np.ones(system.parents, bool),
            np.zeros(system.task_types),
            system.churn,
            system.parent_temperature or np.inf,
            np.zeros((*parts.shape, system.children)),
            new_state(seed, EVENTS),
        )
        self.random = new_state(seed, CHOICES)

    def advance(self, tallies: np.ndarray, first: int) -> None:
        """Run one episode for each tally."""
        _advance(self.world, self.shares, tallies, self.random)

    def history(self, tallies: np.ndarray) -> dict[str, np.ndarray]:
        """Turn tallies into measures."""
        return {
            "utility": tallies["utility"],
            "bound": tallies["bound"],
            "availability": tallies["present"] / len(self.world.parts),
        }

    def nodes(self) -> dict[str, tuple]:
        """Describe the children as they are now, as variables of a Dataset."""
        return {
            "resource": ("child", self.world.resources),
            "weights": (("child", "task_type"), self.shares.weights),
            "demand": ("task_type", self.demand),
        }


@inline
def _choose_child(world: World, expected: np.ndarray, task_values: np.ndarray, random: np.ndarray) -> int:
    best = integer(random, len(expected))
    explores = uniform(random) < PARENT_EPSILON
    if explores and world.temperature == np.inf:
        return best
    for child in range(len(expected)):
        if expected[child] > expected[best]:
            best = child
    return draw_other(task_values, best, world.temperature, random) if explores else best


@jit
def draw_other(values: np.ndarray, best: int, temperature: float, random: np.ndarray) -> int:
    """Draw any child but the best, in proportion to exp(value / temperature) (§10.5), by Gumbel's trick."""
    chosen, highest = best, -np.inf
    for child in range(len(values)):
        score = values[child] - temperature * math.log(exponential(random))
        if child != best and score > highest:
            chosen, highest = child, score
    return chosen


@inline
def _run_composite(world: World, shares: Shares, parent: int, random: np.ndarray) -> float:
    """Return a composite task's quality (eq. 10.3), and tell each child its task's absolute value (eq. 10.4)."""
    parts, composite = world.parts[parent], 0.0
    for index in range(len(parts)):
        part, expected = parts[index], world.expected[parent, index]
        child = part.child = _choose_child(world, expected, world.task_values[parent, index], random)
        quality = math.sqrt(world.resources[child] * shares.weights[child, part.task])
        expected[child] += PARENT_ALPHA * (quality - expected[child])
        world.demand[part.task] += part.value
        composite += quality * part.value
    for index in range(len(parts)):
        part, found = parts[index], world.task_values[parent, index]
        found[part.child] += PARENT_ALPHA * (composite * part.value - found[part.child])
        credit(shares, part.child, parent, part.task, composite * part.value)
    return composite


@kernel
def _advance(world: World, shares: Shares, tallies: Any, random: np.ndarray) -> None:
    pooled = 0.0
    for resource in world.resources:
        pooled += resource
    for index in range(len(tallies)):
        tally = tallies[index]
        for parent in range(len(world.parts)):
            if world.present[parent]:
                tally.utility += _run_composite(world, shares, parent, random)
                tally.present += 1
            world.present[parent] ^= uniform(world.events) < world.churn
        squares = 0.0
        for task in range(len(world.demand)):
            squares += world.demand[task] ** 2
            world.demand[task] = 0.0
        tally.bound = math.sqrt(pooled * squares)  # Cauchy-Schwarz: the most that fixed weights can give
