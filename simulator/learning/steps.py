"""What agents do inside the event loop: choose an arc for a job, and learn when the job is finished.

`queues` holds one record for each node, of which agents read only `inside`, `servers`, `service_time`,
`recent_wait` and `recent_utilisation`.
"""

from typing import Any

import numpy as np

from simulator._jit import inline
from simulator._random import uniform
from simulator._records import NONE
from simulator.learning import nets
from simulator.learning.policies import apply_policy
from simulator.learning.state import SARSA, SHORTEST_QUEUE, Learners

LEAVE = -1
ERROR_LIMIT = 3.0  # one very late job must not throw a net far off


@inline
def route(learners: Learners, queues: Any, node: int, job: Any, now: float, random: np.ndarray) -> int:
    """Return the node to which the agent at `node` sends `job`, or LEAVE. There must be a free hop."""
    settings, agent, arcs = learners.settings[0], learners.agents[node], learners.arcs
    first, degree = agent.first_arc, agent.degree
    if agent.forwarding < 1.0 and (agent.forwarding == 0.0 or uniform(random) >= agent.forwarding):
        return LEAVE
    if degree == 1 and not settings.shared:
        return arcs[first].target

    values, chances = learners.values[:degree], learners.chances[first : first + degree]
    inputs = learners.inputs[settings.free_hop]
    for option in range(degree):
        arc = arcs[first + option]
        if settings.kind == SARSA:
            _observe(learners, queues, arc, inputs)
            values[option] = nets.evaluate(learners.weights[arc.net], inputs) * (arc.scale / agent.scale)
        else:
            values[option] = -_cost(settings.kind, queues[arc.target], learners.agents[arc.target].beyond)
    apply_policy(settings.policy, learners.parameters, values, chances)

    mark, choice = uniform(random), 0
    for option in range(degree):
        arcs[first + option].chance_sum += chances[option]
        mark -= chances[option]
        choice += mark >= 0.0
    choice = min(choice, degree - 1)
    agent.decisions += 1

    if settings.kind == SARSA:
        agent.latest = values[choice] * agent.scale
        _observe(learners, queues, arcs[first + choice], inputs)
        taken = settings.free_hop
        hop = learners.hops[taken]
        settings.free_hop = hop.next
        hop.time, hop.arc, hop.next = now, first + choice, job.hop
        job.hop = taken
    return arcs[first + choice].target


@inline
def reward(learners: Learners, job: Any, now: float) -> None:
    """Tell each agent on a finished job's path how long it took from there, last agent first."""
    settings = learners.settings[0]
    while job.hop != NONE:
        taken = job.hop
        hop = learners.hops[taken]
        arc = learners.arcs[hop.arc]
        agent = learners.agents[arc.source]
        earned = hop.time - now
        arc.reward += earned
        arc.rewarded += 1
        agent.above += max(earned - agent.latest, 0.0)
        agent.below += max(agent.latest - earned, 0.0)

        weights, inputs = learners.weights[arc.net], learners.inputs[taken]
        error = (earned + settings.discount * agent.latest) / arc.scale - nets.evaluate(weights, inputs)
        if settings.error_threshold == 0.0 or passes_gate(
            learners.gates[arc.net], learners.squared_errors[arc.net], error, settings.error_threshold
        ):
            step = settings.alpha * min(max(error, -ERROR_LIMIT), ERROR_LIMIT)
            nets.train(weights, learners.velocity[arc.net], inputs, step, settings.momentum)

        job.hop, hop.next = hop.next, settings.free_hop
        settings.free_hop = taken


@inline
def passes_gate(gate: Any, window: np.ndarray, error: float, threshold: float) -> bool:
    """Add `error` to a net's sliding window, and say whether the window's mean square reaches `threshold`."""
    oldest = gate.errors % len(window)
    gate.total += error * error - window[oldest]
    window[oldest] = error * error
    gate.errors += 1
    return gate.total >= threshold * min(gate.errors, len(window))


@inline
def _observe(learners: Learners, queues: Any, arc: Any, inputs: np.ndarray) -> None:
    """Fill `inputs` with the signals for one arc, each squashed into [−1, 1]."""
    for position in range(len(inputs)):
        signal = learners.signals[position]  # wait, queue, utilisation; then the same of the destination
        node = arc.target if signal >= 3 or learners.settings[0].shared else arc.source
        queue, stay = queues[node], learners.agents[node].stay
        if signal == 0 or signal == 3:
            level = queue.recent_wait / (queue.recent_wait + stay)
        elif signal == 1 or signal == 4:
            work = (queue.inside + 1) * queue.service_time / queue.servers  # infinite while the node is down
            level = 1.0 - stay / (work + stay)
        else:
            level = queue.recent_utilisation
        inputs[position] = 2.0 * level - 1.0


@inline
def _cost(kind: int, queue: Any, beyond: float) -> float:
    if kind == SHORTEST_QUEUE:
        return queue.inside / queue.servers
    return max((queue.inside + 1) / queue.servers, 1.0) * queue.service_time + beyond
