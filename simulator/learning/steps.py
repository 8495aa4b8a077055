"""What agents do inside the event loop: watch the nodes, choose an arc for a job, and learn when the job has left.

`queues` holds one record for each node, of which agents read only `inside`, `busy`, `servers` and `pace`.
"""

from typing import Any

import numpy as np

from simulator._jit import inline
from simulator._records import NONE
from simulator.learning import costs, nets
from simulator.learning.policies import apply_policy
from simulator.learning.state import LEAST_DELAY, MARGINAL_COST, ROUTER, SARSA, UNDECIDED, Learners

LEAVE, ASK = -1, -2
ERROR_LIMIT = 3.0  # one very late job must not throw a net far off
SMOOTHING = 0.1  # weight of the newest job in a node's recent wait and utilisation


@inline
def see_arrival(learners: Learners, queues: Any, lane: int, now: float) -> None:
    """Note a job that is about to join `lane`."""
    node = learners.places[lane].node
    view, queue = learners.views[node], queues[node]
    utilisation = queue.busy / queue.servers if queue.busy < queue.servers else 1.0
    view.recent_utilisation += SMOOTHING * (utilisation - view.recent_utilisation)
    if learners.settings[0].kind == MARGINAL_COST:
        costs.count_work(learners, queues, lane, 1, now)


@inline
def see_wait(learners: Learners, node: int, wait: float) -> None:
    """Note a wait that has ended."""
    view = learners.views[node]
    view.recent_wait += SMOOTHING * (wait - view.recent_wait)


@inline
def route(learners: Learners, queues: Any, lane: int, job: Any, now: float, mark: float) -> int:
    """Return the lane to which `job` goes from `lane`, or LEAVE. `mark` is a random number; a hop must be free.

    ASK means that a Router must answer first, and that nothing else has changed.
    """
    settings, arcs = learners.settings[0], learners.arcs
    if settings.kind in (LEAST_DELAY, MARGINAL_COST):
        for reviewed in (np.uint32(lane), settings.next_review):
            costs.review(learners, queues, reviewed, now)
        settings.next_review = (settings.next_review + 1) % len(learners.places)
    number = np.int64(lane)
    while mark >= learners.agents[number].share:
        mark -= learners.agents[number].share
        number += len(learners.places)
        if number >= len(learners.agents):
            return LEAVE
    agent = learners.agents[number]
    first, degree = agent.first_arc, agent.degree
    if degree == 1 and not settings.shared:
        return arcs[first].target
    mark /= agent.share
    if settings.kind == ROUTER and settings.answer == UNDECIDED:
        settings.asker, settings.chance = number, mark
        return ASK

    values, chances = learners.values[:degree], learners.chances[first : first + degree]
    inputs = learners.inputs[settings.free_hop]
    for option in range(degree):
        arc = arcs[first + option]
        if settings.kind == SARSA:
            _observe(learners, queues, lane, arc.target, inputs)
            values[option] = nets.evaluate(learners.weights[arc.net], inputs) * (arc.scale / agent.scale)
        elif settings.kind == ROUTER:
            values[option] = option == settings.answer
        else:
            values[option] = -costs.cost(learners, queues, arc.target)
    apply_policy(settings.policy, learners.parameters, values, chances)

    choice = 0
    for option in range(degree):
        arcs[first + option].chance_sum += chances[option]
        mark -= chances[option]
        choice += mark >= 0.0
    choice = min(choice, degree - 1)
    agent.decisions += 1
    settings.answer = UNDECIDED

    if settings.kind == SARSA:
        agent.latest = values[choice] * agent.scale
        _observe(learners, queues, lane, arcs[first + choice].target, inputs)
        taken = settings.free_hop
        hop = learners.hops[taken]
        settings.free_hop = hop.next
        hop.time, hop.arc, hop.next = now, first + choice, job.hop
        job.hop = taken
    return arcs[first + choice].target


@inline
def reward(learners: Learners, job: Any, now: float, is_served: bool) -> None:
    """Tell each agent on the path of a job that leaves how long it took from there, last agent first.

    A job that is lost or gives up counts as very late, or agents would learn that it is quickest to lose them all.
    """
    settings = learners.settings[0]
    while job.hop != NONE:
        taken = job.hop
        hop = learners.hops[taken]
        arc = learners.arcs[hop.arc]
        agent = learners.agents[arc.agent]
        earned = hop.time - now - (0.0 if is_served else (1.0 + ERROR_LIMIT) * agent.scale)
        arc.reward += earned
        arc.rewarded += 1
        agent.above += max(earned - agent.latest, 0.0)
        agent.below += max(agent.latest - earned, 0.0)
        _learn(learners, arc.net, learners.inputs[taken], (earned + settings.discount * agent.latest) / arc.scale)
        job.hop, hop.next = hop.next, settings.free_hop
        settings.free_hop = taken


@inline
def _learn(learners: Learners, net: int, inputs: np.ndarray, target: float) -> None:
    """Train a net on a new example, and on those in its sliding window if it has one (Dahlem 2010, §5.2)."""
    settings, gate, weights = learners.settings[0], learners.gates[net], learners.weights[net]
    window, count = learners.examples.shape[1], 1
    if window:
        newest = learners.examples[net, gate.examples % window]
        for signal in range(len(inputs)):
            newest[signal] = inputs[signal]
        newest[-1] = target
        gate.examples += 1
        count = min(gate.examples, window)
    if settings.error_threshold > 0.0:
        error = target - nets.evaluate(weights, inputs)
        if not passes_gate(gate, learners.squared_errors[net], error, settings.error_threshold):
            return
    for age in range(count, 0, -1):
        if window:
            example = learners.examples[net, (gate.examples - age) % window]
            inputs, target = example[:-1], example[-1]
        error = min(max(target - nets.evaluate(weights, inputs), -ERROR_LIMIT), ERROR_LIMIT)
        nets.train(weights, learners.velocity[net], inputs, settings.alpha * error / count, settings.momentum)


@inline
def passes_gate(gate: Any, window: np.ndarray, error: float, threshold: float) -> bool:
    """Add `error` to a net's sliding window, and say whether the window's mean square reaches `threshold`."""
    oldest = gate.errors % len(window)
    gate.total += error * error - window[oldest]
    window[oldest] = error * error
    gate.errors += 1
    return gate.total >= threshold * min(gate.errors, len(window))


@inline
def _observe(learners: Learners, queues: Any, source: int, target: int, inputs: np.ndarray) -> None:
    """Fill `inputs` with the signals for one arc, each squashed into [−1, 1]."""
    for position in range(len(inputs)):
        signal = learners.signals[position]  # wait, queue, utilisation; then the same of the destination
        place = learners.places[target if signal >= 3 or learners.settings[0].shared else source]
        view, queue = learners.views[place.node], queues[place.node]
        if signal == 0 or signal == 3:
            level = view.recent_wait / (view.recent_wait + place.stay)
        elif signal == 1 or signal == 4:
            work = (queue.inside + 1) * place.work * queue.pace / queue.servers
            level = 1.0 - place.stay / (work + place.stay) if work < np.inf else 1.0  # the node is down or unstaffed
        else:
            level = view.recent_utilisation
        inputs[position] = 2.0 * level - 1.0
