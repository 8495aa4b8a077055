"""What agents know of one another, and how SAS-KR and N-Prune keep it within bounds.

Each agent has a fixed number of slots, each for one other agent, so memory is linear in the number of agents.
A slot's tie is LINKED in the neighbourhood, KNOWN in the rest of the knowledge, and REMEMBERED where the other
agent has left the knowledge but what was learned about it is kept. An action is ``category * slots + slot``.
"""

from typing import Any, NamedTuple

import numpy as np

from simulator._jit import inline, jit
from simulator._random import integer, uniform
from simulator._records import record
from simulator.allocation.trends import new_trends

EMPTY, REMEMBERED, KNOWN, LINKED = range(4)
ALLOC, INFO, LINK, EXEC = range(4)  # EXEC has no target: its slot is 0
ACTIONS = ("alloc", "info", "link", "exec", "provide_info")  # as they are counted
PROVIDE_INFO = len(ACTIONS) - 1
ABSENT = -1  # no agent, slot, action or task

SLOTS_PER_KNOWN = 4
MAX_BYTES = 2**31

CONTACT = record(agent="i8", tie="i8", samples="i8", latest="i8", worth="f8")


class Memory(NamedTuple):
    """The state of every agent (Creech, definition 9.4.6), and the rules that bound it."""

    contacts: Any  # CONTACT (agents, slots)
    values: np.ndarray  # (agents, task types, actions): the Q-table, NaN where untried
    trends: np.ndarray
    clock: np.ndarray  # (agents,): how many rewards each has had
    nearby: np.ndarray  # (agents, any number): those in earshot, whom an agent can always tell of
    actions: np.ndarray  # (agents, ACTIONS): how many each has taken
    neighbourhood: int
    knowledge: int
    forget_below: float  # infinite without SAS-KR
    n_prune: bool


def check_size(agents: int, targets: int, knowledge: int, task_types: int, way_out: str = "lower knowledge") -> None:
    """Refuse Q-tables that would exhaust an ordinary machine, before anything is drawn."""
    if (size := 8 * agents * task_types * (EXEC * min(targets, SLOTS_PER_KNOWN * knowledge) + 1)) > MAX_BYTES:
        raise ValueError(
            f"{agents} agents that each know {knowledge} others need {size / 2**30:.1f} GiB for {task_types} task "
            f"types, above the limit of {MAX_BYTES / 2**30:g} GiB; use fewer agents or task types, or {way_out}"
        )


def new_memory(
    known: np.ndarray, targets: int, task_types: int, neighbourhood: int, forget_below: float, n_prune: bool
) -> Memory:
    """Make agents that have learned nothing yet.

    Row g of `known` lists whom agent g knows, among agents 0 … `targets` − 1: neighbours first, ABSENT as padding.
    """
    agents, knowledge = known.shape
    slots = min(targets, SLOTS_PER_KNOWN * knowledge)
    contacts = np.zeros((agents, slots), CONTACT)
    contacts["agent"] = ABSENT
    contacts["agent"][:, :knowledge] = known
    contacts["tie"][:, :knowledge] = np.where(np.arange(knowledge) < neighbourhood, LINKED, KNOWN)
    contacts["tie"][contacts["agent"] == ABSENT] = EMPTY
    values = np.full((agents, task_types, EXEC * slots + 1), np.nan)
    clock = np.zeros(agents, np.int64)
    nearby = np.zeros((agents, 0), np.int64)
    actions = np.zeros((agents, len(ACTIONS)), np.int64)
    return Memory(
        contacts, values, new_trends(agents), clock, nearby, actions, neighbourhood, knowledge, forget_below, n_prune
    )


@inline
def count_ties(contacts: Any, least: int) -> int:
    """Count one agent's ties of at least this strength: LINKED gives |N|, KNOWN gives |K|."""
    count = 0
    for slot in range(len(contacts)):
        count += contacts[slot].tie >= least
    return count


@inline
def pick(contacts: Any, least: int, most: int, random: np.ndarray) -> int:
    """Draw a slot whose tie is from `least` to `most`, or ABSENT."""
    skip = integer(random, count_ties(contacts, least) - count_ties(contacts, most + 1))
    for slot in range(len(contacts)):
        if least <= contacts[slot].tie <= most:
            if skip == 0:
                return slot
            skip -= 1
    return ABSENT


@inline
def _information(memory: Memory, agent: int, slot: int) -> float:
    """Rate what is known of a contact by how often and how lately it was sampled (eq. 9.11)."""
    contact = memory.contacts[agent, slot]
    return contact.samples / max(memory.clock[agent] - contact.latest, 1)


@inline
def _erase(memory: Memory, agent: int, slot: int) -> None:
    contact = memory.contacts[agent, slot]
    contact.agent, contact.tie, contact.samples, contact.worth = ABSENT, EMPTY, 0, 0.0
    slots = memory.contacts.shape[1]
    for task in range(memory.values.shape[1]):
        for category in range(EXEC):
            memory.values[agent, task, category * slots + slot] = np.nan


@jit
def release(memory: Memory, agent: int, slot: int) -> None:
    """Take a contact out of the knowledge, and forget all those outside it of which little is known (SAS-KR)."""
    contacts = memory.contacts[agent]
    contacts[slot].tie = REMEMBERED
    for other in range(len(contacts)):
        if contacts[other].tie == REMEMBERED and _information(memory, agent, other) < memory.forget_below:
            _erase(memory, agent, other)


@jit
def meet(memory: Memory, agent: int, newcomer: int, random: np.ndarray) -> int:
    """Add `newcomer` to the knowledge, at the cost of a random non-neighbour if need be. Return its slot, or ABSENT."""
    contacts = memory.contacts[agent]
    for slot in range(len(contacts)):
        if contacts[slot].agent == newcomer and contacts[slot].tie >= KNOWN:
            return slot
    if newcomer == agent or count_ties(contacts, LINKED) == memory.knowledge:
        return ABSENT
    if count_ties(contacts, KNOWN) == memory.knowledge:
        release(memory, agent, pick(contacts, KNOWN, KNOWN, random))

    home, lowest = ABSENT, np.inf
    for slot in range(len(contacts)):
        if contacts[slot].agent == newcomer:
            contacts[slot].tie = KNOWN
            return slot
        if contacts[slot].tie < KNOWN:
            information = _information(memory, agent, slot) if contacts[slot].tie == REMEMBERED else -1.0
            if information < lowest:
                home, lowest = slot, information
    _erase(memory, agent, home)
    contacts[home].agent, contacts[home].tie = newcomer, KNOWN
    return home


@jit
def link(memory: Memory, agent: int, newcomer: int, random: np.ndarray) -> None:
    """Link to the contact in slot `newcomer`, at the cost of the least valuable neighbour if need be (N-Prune)."""
    contacts = memory.contacts[agent]
    if count_ties(contacts, LINKED) == memory.neighbourhood:
        weakest, lowest = ABSENT, np.inf
        for slot in range(len(contacts)):
            if contacts[slot].tie == LINKED:
                worth = contacts[slot].worth * memory.n_prune + 1e-9 * uniform(random)  # ties fall at random
                if worth < lowest:
                    weakest, lowest = slot, worth
        contacts[weakest].tie = KNOWN
    contacts[newcomer].tie = LINKED
