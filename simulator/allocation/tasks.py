"""The task allocation system. Agents 0 … children − 1 are the children, and the parents follow."""

from typing import Any, NamedTuple

import numpy as np

from simulator._jit import inline, kernel
from simulator._random import new_state, uniform
from simulator._records import record
from simulator.allocation.agents import Optimal, TaskAgents
from simulator.allocation.draws import CHOICES, EVENTS, abilities, subsets, world_generator
from simulator.allocation.learner import (
    MAX_ACTIONS,
    RESETTING,
    Policy,
    Turn,
    category_of,
    choose,
    complete,
    drop,
    fail,
    new_learners,
    reset,
    search,
    target,
)
from simulator.allocation.memory import ABSENT, ACTIONS, ALLOC, EXEC, LINKED, Memory, check_size
from simulator.allocation.neighbourhoods import best_neighbourhood, biased_neighbourhood
from simulator.allocation.systems import TaskSystem

CAPABILITY_DENSITY = 0.7
CROWDING = 0.1  # each further concurrent task divides quality by this much more

TALLY = record(utility="f8", completed="f8", allocations="f8", searches="f8", away="f8")
CHILD = record(left="?", away="?", load="i8", completed="i8")


class World(NamedTuple):
    """The children and the tasks."""

    quality: np.ndarray  # (children, task types)
    agenda: np.ndarray  # (steps, parents): the task type that each parent allocates at each step, or ABSENT
    children: Any  # CHILD (children,)
    barred: np.ndarray  # (children,): those whom parents know to be away
    chosen: np.ndarray  # (parents,): the action that placed each parent's task in this step
    foresight: bool  # whether parents can see who is away
    outage: float
    churn: float
    disruption: tuple[int, int]
    events: np.ndarray


class TaskEngine:
    """One run of a `TaskSystem`."""

    tally = TALLY

    def __init__(self, system: TaskSystem, agents: TaskAgents, seed: int) -> None:
        check_size(system.children + system.parents, system.children, system.knowledge, system.task_types)
        generator = world_generator(seed)
        quality, agenda = _draw_quality(system, generator), _draw_agenda(system, generator)
        known = subsets(generator, system.children + system.parents, system.knowledge, system.children)
        optimal = isinstance(agents, Optimal)
        if optimal or system.start != "random":
            for tasks, row in zip(agenda.T, known[system.children :], strict=True):
                gains = quality[:, tasks[tasks != ABSENT]]
                if optimal:
                    first = best_neighbourhood(gains, system.neighbourhood)
                else:
                    first = biased_neighbourhood(gains, system.neighbourhood, good=system.start == "good")
                row[:] = [*first, *row[~np.isin(row, first)]][: system.knowledge]

        self.memory, self.policy = new_learners(agents, known, system.children, system.task_types, system.neighbourhood)
        if optimal:
            self.memory.values[:, :, : system.knowledge] = quality[known].transpose(0, 2, 1)
        self.world = World(
            quality,
            agenda,
            np.zeros(system.children, CHILD),
            np.zeros(system.children, bool),
            np.zeros(system.parents, np.int64),
            optimal,
            system.outage,
            system.churn,
            system.disruption,
            new_state(seed, EVENTS),
        )
        self.random = new_state(seed, CHOICES)

    def advance(self, tallies: np.ndarray, first: int) -> None:
        """Run one episode for each tally, numbered from `first`."""
        _advance(self.world, self.memory, self.policy, tallies, first, self.random)

    def history(self, tallies: np.ndarray) -> dict[str, np.ndarray]:
        """Turn tallies into measures."""
        quality, agenda = self.world.quality, self.world.agenda
        tasks = agenda[agenda != ABSENT]
        return {
            "utility": tallies["utility"],
            "efficiency": tallies["utility"] / quality.max(axis=0)[tasks].sum(),
            "completion": tallies["completed"] / len(tasks),
            "failed_allocations": (tallies["allocations"] - tallies["completed"]) / tallies["allocations"].clip(1),
            "searches": tallies["searches"] / len(tasks),
            "availability": 1 - tallies["away"] / len(quality),
        }

    def nodes(self) -> dict[str, tuple]:
        """Describe the agents as they are now, as variables of a Dataset."""
        parents = self.memory.contacts[len(self.world.quality) :]
        neighbours = np.sort(np.where(parents["tie"] == LINKED, parents["agent"], ABSENT))[:, ::-1]
        return {
            "quality": (("child", "task_type"), self.world.quality),
            "completed": ("child", self.world.children["completed"].copy()),
            "actions": (("agent", "action"), self.memory.actions.copy()),
            "action": ("action", list(ACTIONS)),
            "agenda": (("step", "parent"), self.world.agenda),
            "neighbours": (("parent", "link"), neighbours[:, : self.memory.neighbourhood]),
        }


def _draw_quality(system: TaskSystem, generator: np.random.Generator) -> np.ndarray:
    if system.quality is not None:
        return np.array(system.quality)
    capable = generator.random((system.children, system.task_types)) < CAPABILITY_DENSITY
    orphans = np.flatnonzero(~capable.any(axis=0))
    capable[generator.integers(system.children, size=len(orphans)), orphans] = True
    return abilities(generator, capable.shape) * capable


def _draw_agenda(system: TaskSystem, generator: np.random.Generator) -> np.ndarray:
    """Deal the composite tasks among the parents, in turn."""
    rounds = -(-system.composites // system.parents)
    composites = np.full((rounds * system.parents, system.composite_size), ABSENT)
    composites[: system.composites] = subsets(generator, system.composites, system.composite_size, system.task_types)
    by_round = composites.reshape(rounds, system.parents, -1).transpose(0, 2, 1)
    return np.ascontiguousarray(by_round.reshape(-1, system.parents))


@inline
def _disturb(world: World, episode: int) -> int:
    """Decide who is away in this episode, and count them."""
    disrupted, count = world.disruption[0] <= episode < world.disruption[1], 0
    for index in range(len(world.children)):
        child = world.children[index]
        moves, out = uniform(world.events) < world.churn, uniform(world.events) < world.outage
        child.left = disrupted and child.left != moves
        child.away = child.left or out
        world.barred[index] = child.away and world.foresight
        count += child.away
    return count


@inline
def _place(
    world: World, memory: Memory, policy: Policy, turn: Turn, tally: Any, episode: int, random: np.ndarray
) -> int:
    """Act until a capable child takes the task. Return that action, or ABSENT if the parent gives up."""
    for _ in range(MAX_ACTIONS):
        action = choose(memory, policy, turn, episode, random)
        if action == ABSENT:
            break
        child, allocates = target(memory, turn.agent, action), category_of(memory, action) == ALLOC
        tally.allocations += allocates
        tally.searches += not allocates
        if world.children[child].away:
            if not drop(memory, turn.agent, action):
                fail(memory, policy, turn, action)
        elif not allocates:
            search(memory, policy, turn, action, random)
        elif world.quality[child, turn.task] > 0.0:
            return action
        else:
            fail(memory, policy, turn, action)
    return ABSENT


@kernel
def _advance(world: World, memory: Memory, policy: Policy, tallies: Any, first: int, random: np.ndarray) -> None:
    """Parents work in lock-step: each places one task, and then all learn how well theirs was done."""
    children, (steps, parents) = len(world.children), world.agenda.shape
    for index in range(len(tallies)):
        tally = tallies[index]
        tally.away = _disturb(world, first + index)
        for step in range(steps):
            for parent in range(parents):
                turn, action = Turn(children + parent, world.agenda[step, parent], False, world.barred), ABSENT
                if turn.task != ABSENT:
                    action = _place(world, memory, policy, turn, tally, first + index, random)
                if action != ABSENT:
                    world.children[target(memory, turn.agent, action)].load += 1
                world.chosen[parent] = action
            for parent in range(parents):
                action = world.chosen[parent]
                if action != ABSENT:
                    child, task = target(memory, children + parent, action), world.agenda[step, parent]
                    quality = world.quality[child, task] / (1 + CROWDING * (world.children[child].load - 1))
                    complete(memory, policy, children + parent, task, action, quality)
                    world.children[child].completed += 1
                    memory.actions[child, EXEC] += 1
                    tally.utility += quality
                    tally.completed += 1
            for child in range(children):
                world.children[child].load = 0
        if policy.selection == RESETTING:
            for parent in range(parents):
                reset(memory.values[children + parent])
