"""How an agent chooses an action and learns from it: the two halves of ATA-RIA, and the baselines' variants."""

import math
from typing import Any, NamedTuple

import numpy as np

from simulator._jit import inline, jit
from simulator._random import integer, uniform
from simulator._records import record
from simulator.allocation.agents import AtaRia, Boltzmann, Optimal, QRouting, Resetting, TaskAgents, Uniform
from simulator.allocation.memory import (
    ABSENT,
    ALLOC,
    EXEC,
    INFO,
    KNOWN,
    LINK,
    LINKED,
    PROVIDE_INFO,
    Memory,
    count_ties,
    link,
    meet,
    new_memory,
    pick,
    release,
)
from simulator.allocation.trends import action_impacts, add_reward, transform

RISK_AWARE, STEADY, GREEDY, COOLING, RESETTING = range(5)

SEARCH_REWARD = -0.05  # for INFO and LINK
FAILURE_REWARD = -0.1
WORTH_DECAY = 0.99
NEARBY_SHARE = 0.5  # of the answers to INFO; anything from a tenth to all stops the drift
MAX_ACTIONS = 30  # per agent and task, so that every episode ends

OPTION = record(action="i8", score="f8")


class Policy(NamedTuple):
    """The rules of choice and learning."""

    selection: int
    alpha: float
    discount: float
    exploration: float  # ε, or the temperature
    searches: bool  # whether INFO and LINK are available
    link_impact: float
    info_impact: float
    hopeful_from: int  # agents from this one on expect the best of an untried allocation, others nothing
    options: Any  # OPTION: scratch space


def new_learners(
    agents: TaskAgents | QRouting, known: np.ndarray, targets: int, task_types: int, neighbourhood: int
) -> tuple[Memory, Policy]:
    """Turn settings into the state and rules of compiled agents. See `new_memory` for the other arguments."""
    alpha, discount, forget_below, n_prune = 0.0, 0.0, 0.0, False
    match agents:
        case AtaRia():
            selection, exploration = RISK_AWARE if agents.rt_arp else STEADY, agents.epsilon
            alpha, discount, n_prune = agents.alpha, agents.discount, agents.n_prune
            forget_below = agents.forget_below if agents.sas_kr else np.inf
        case Boltzmann() | Resetting():
            selection, exploration = COOLING if isinstance(agents, Boltzmann) else RESETTING, agents.temperature
            alpha, discount, n_prune = agents.alpha, agents.discount, agents.n_prune
        case QRouting():
            selection, exploration, alpha = GREEDY, agents.epsilon, agents.alpha
        case Uniform():
            selection, exploration = GREEDY, 1.0
        case Optimal():
            selection, exploration = GREEDY, 0.0
    memory = new_memory(known, targets, task_types, neighbourhood, forget_below, n_prune)
    policy = Policy(
        selection,
        alpha,
        discount,
        exploration,
        not isinstance(agents, QRouting | Optimal),
        *action_impacts(neighbourhood, memory.knowledge, targets),
        # Hopeful Q-routing relays would try every path of the complete graph before they settled.
        targets if isinstance(agents, QRouting) else 0,
        np.zeros(memory.values.shape[2], OPTION),
    )
    return memory, policy


class Turn(NamedTuple):
    """An agent that holds an atomic task."""

    agent: int
    task: int
    capable: bool  # whether it may execute the task itself
    barred: np.ndarray  # (agents,): those to whom it may not allocate


@inline
def _offer(memory: Memory, policy: Policy, turn: Turn, count: int, action: int, untried: float) -> int:
    value = memory.values[turn.agent, turn.task, action]
    policy.options[count].action = action
    policy.options[count].score = untried if math.isnan(value) else value
    return count + 1


@jit
def list_options(memory: Memory, policy: Policy, turn: Turn, searching: bool | np.bool_) -> int:
    """Put the available actions (eq. 8.15) and their values in `policy.options`, and return how many there are."""
    contacts = memory.contacts[turn.agent]
    slots, count = len(contacts), 0
    if turn.capable:
        count = _offer(memory, policy, turn, count, EXEC * slots, 1.0)
    hope = 1.0 if turn.agent >= policy.hopeful_from else 0.0
    for slot in range(slots):
        tie = contacts[slot].tie
        if tie == LINKED and not turn.barred[contacts[slot].agent]:
            count = _offer(memory, policy, turn, count, ALLOC * slots + slot, hope)
        if searching and tie >= KNOWN:
            count = _offer(memory, policy, turn, count, (INFO if tie == LINKED else LINK) * slots + slot, 0.0)
    return count


@inline
def _best(options: Any, random: np.ndarray) -> int:
    best, highest, ties = ABSENT, -np.inf, 0
    for index in range(len(options)):
        score = options[index].score
        if score > highest:
            best, highest, ties = index, score, 1
        elif score == highest:
            ties += 1
            if integer(random, ties) == 0:
                best = index
    return best


@inline
def _highest(options: Any) -> float:
    highest = -np.inf
    for index in range(len(options)):
        highest = max(highest, options[index].score)
    return highest


@jit
def draw_boltzmann(options: Any, temperature: float, random: np.ndarray) -> int:
    """Draw the index of an option with probability proportional to exp(score / temperature). Overwrites the scores."""
    highest, total = _highest(options), 0.0
    for index in range(len(options)):
        total += math.exp((options[index].score - highest) / temperature)
        options[index].score = total
    threshold, index = uniform(random) * total, 0
    while index < len(options) - 1 and options[index].score <= threshold:
        index += 1
    return index


@inline
def _weigh_risks(memory: Memory, policy: Policy, agent: int, options: Any) -> float:
    """Clip the scores at 0 and scale each by the chance that its category pays (RT-ARP). Return the trend."""
    for_info, for_link, trend = 1.0, 1.0, 0.5
    if policy.selection == RISK_AWARE:
        matrix = memory.trends[agent]
        for_info, for_link = transform(matrix, policy.info_impact), transform(matrix, policy.link_impact)
        trend = transform(matrix, 0.5)
    slots = memory.contacts.shape[1]
    for index in range(len(options)):
        action = options[index].action
        scale = 1.0 if not INFO * slots <= action < EXEC * slots else for_info if action < LINK * slots else for_link
        options[index].score = max(options[index].score, 0.0) * scale
    return trend


@jit
def choose(memory: Memory, policy: Policy, turn: Turn, episode: int, random: np.ndarray) -> int:
    """Select an action, or ABSENT if none is available."""
    options = policy.options[: list_options(memory, policy, turn, policy.searches)]
    if len(options) == 0:
        return ABSENT
    if policy.selection == GREEDY:
        index = integer(random, len(options)) if uniform(random) < policy.exploration else _best(options, random)
    elif policy.selection >= COOLING:
        cooling = episode + 1 if policy.selection == COOLING else 1
        index = draw_boltzmann(options, max(policy.exploration / cooling, 1e-300), random)
    elif uniform(random) < policy.exploration * _weigh_risks(memory, policy, turn.agent, options):
        total = 0.0
        for index in range(len(options)):
            total += options[index].score
        index = draw_boltzmann(options, total if total > 0.0 else 1.0, random)  # temperature 1 on scores that sum to 1
    else:
        index = _best(options, random)
    category = category_of(memory, options[index].action)
    memory.actions[turn.agent, category] += category != EXEC  # which is counted where it is done, chosen or not
    return options[index].action


@jit
def target(memory: Memory, agent: int, action: int) -> int:
    """Name the agent that an ALLOC, INFO or LINK action is aimed at."""
    return memory.contacts[agent, action % memory.contacts.shape[1]].agent


@inline
def category_of(memory: Memory, action: int) -> int:
    """Tell ALLOC, INFO, LINK and EXEC apart."""
    return action // memory.contacts.shape[1]


@jit
def learn(memory: Memory, policy: Policy, agent: int, task: int, action: int, reward: float, future: float) -> None:
    """Update the Q-table (eq. 9.9), the TSQM and the action samples. `future` is the value of the next state."""
    category, slot = divmod(action, memory.contacts.shape[1])
    outcome = reward + policy.discount * future
    value = memory.values[agent, task, action]
    if math.isnan(value):
        value = outcome if category in (ALLOC, EXEC) else 0.0
    memory.values[agent, task, action] = value + policy.alpha * (outcome - value)
    add_reward(memory.trends[agent], memory.clock[agent], reward)
    memory.clock[agent] += 1
    if category != EXEC:
        contact = memory.contacts[agent, slot]
        contact.samples += 1
        contact.latest = memory.clock[agent]
        contact.worth += reward


@jit
def complete(memory: Memory, policy: Policy, agent: int, task: int, action: int, reward: float) -> None:
    """Reward the ALLOC or EXEC action that got a task done, and let the worth of older results fade."""
    for slot in range(memory.contacts.shape[1]):
        memory.contacts[agent, slot].worth *= WORTH_DECAY
    learn(memory, policy, agent, task, action, reward, 0.0)


@inline
def fail(memory: Memory, policy: Policy, turn: Turn, action: int) -> None:
    """Learn that the target of an action would not or could not do as asked."""
    learn(memory, policy, turn.agent, turn.task, action, FAILURE_REWARD, 0.0)


@inline
def drop(memory: Memory, agent: int, action: int) -> bool:
    """Let go of the unreachable target of an action, unless it is the last neighbour. Say whether that was done."""
    contacts = memory.contacts[agent]
    slot = action % len(contacts)
    if contacts[slot].tie == LINKED and count_ties(contacts, LINKED) == 1:
        return False
    release(memory, agent, slot)
    return True


@inline
def _tell(memory: Memory, agent: int, random: np.ndarray) -> int:
    """Answer an INFO action with the name of an agent, or ABSENT.

    Where all agents ask, each answer displaces a random contact, and a name that nobody knows any longer is lost for
    good. Knowledge then drifts to a few names, as genes do in a small population. Those nearby keep all in circulation.
    """
    memory.actions[agent, PROVIDE_INFO] += 1
    if memory.nearby.shape[1] and uniform(random) < NEARBY_SHARE:
        return memory.nearby[agent, integer(random, memory.nearby.shape[1])]
    slot = pick(memory.contacts[agent], KNOWN, LINKED, random)
    return ABSENT if slot == ABSENT else memory.contacts[agent, slot].agent


@jit
def search(memory: Memory, policy: Policy, turn: Turn, action: int, random: np.ndarray) -> None:
    """Carry out an INFO or LINK action, and credit it with the best way that there now is to get the task done."""
    category, slot = divmod(action, memory.contacts.shape[1])
    if category == LINK:
        link(memory, turn.agent, slot, random)
    else:
        told = _tell(memory, target(memory, turn.agent, action), random)
        if told != ABSENT:
            meet(memory, turn.agent, told, random)
    count = list_options(memory, policy, turn, np.bool_(False))  # a literal would be compiled separately
    future = _highest(policy.options[:count]) if count else 0.0
    learn(memory, policy, turn.agent, turn.task, action, SEARCH_REWARD, future)


@inline
def reset(values: np.ndarray) -> None:
    """Move each tried value of one agent's Q-table halfway to the mean of its state's tried values."""
    for task in range(values.shape[0]):
        total, count = 0.0, 0
        for action in range(values.shape[1]):
            if not math.isnan(values[task, action]):
                total += values[task, action]
                count += 1
        for action in range(values.shape[1]):
            values[task, action] = (values[task, action] + total / max(count, 1)) / 2
