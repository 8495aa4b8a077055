"""What agents do inside the event loop: watch the nodes, choose an arc for a job, and learn when the job has left.

`queues` holds one record for each node, of which agents read only `inside`, `busy`, `servers` and `pace`.

What a user's function is told comes from `learners.settings`, so that a call that goes wrong can be made again.
"""

import math
from typing import Any

import numpy as np

from simulator._jit import inline
from simulator._records import NONE
from simulator._vectors import prefetch
from simulator.learning import costs, doors, nets, state
from simulator.learning.custom import Decision, Feedback
from simulator.learning.state import CUSTOM, EXTERNAL, LEAST_DELAY, MARGINAL_COST, SARSA, UNDECIDED, Learners

LEAVE, STOP = -1, -2
ERROR_LIMIT = 3.0  # one very late job must not throw a net far off
SMOOTHING = 0.1  # weight of the newest job in a node's recent wait and utilisation, and in a recent reward
_SLACK = 1e-6  # by which a policy's chances may miss a sum of 1: enough for single precision


@inline
def see_arrival(learners: Learners, queues: Any, node: int, lane: int, now: float) -> None:
    """Note a job that is about to join a `lane` of `node`."""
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
def anticipate(learners: Learners, node: int) -> None:
    """Start to bring into the processor's cache what a decision at `node` will read. It changes no result."""
    agent = learners.agents[node]
    prefetch(learners.places, node)
    prefetch(learners.views, node)
    prefetch(learners.chances, agent.first_arc)
    for arc in range(agent.first_arc, agent.first_arc + agent.degree):
        prefetch(learners.arcs, arc)
        nets.fetch(learners.weights, arc)  # mostly the arc's net, and known without waiting for its record


@inline
def route(learners: Learners, queues: Any, lane: int, job: Any, now: float, mark: float) -> int:
    """Return the lane to which `job` goes from `lane`, or LEAVE. `mark` is a random number; a hop must be free.

    STOP means that the job has not moved, because an environment must answer first or a user's function failed.
    """
    settings = learners.settings[0]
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
    if agent.degree == 1 and not settings.shared:
        return learners.arcs[agent.first_arc].target
    settings.asker, settings.chance = number, mark / agent.share

    if settings.kind in (CUSTOM, EXTERNAL):
        choice = _ask(learners, queues, agent, now)
    else:
        choice = _draw(learners, queues, agent, now)
    if choice == UNDECIDED:
        return STOP
    if settings.is_rewarded:
        taken = settings.free_hop
        hop = learners.hops[taken]
        settings.free_hop = hop.next
        hop.time, hop.arc, hop.next = now, agent.first_arc + choice, job.hop
        job.hop = taken
    return learners.arcs[np.uint32(agent.first_arc + choice)].target


@inline
def _ask(learners: Learners, queues: Any, agent: Any, now: float) -> int:
    """Return the option that a user's function chooses, or that an environment has answered; or UNDECIDED."""
    settings = learners.settings[0]
    choice, settings.answer = settings.answer, UNDECIDED
    if settings.kind == CUSTOM:
        for note in range(learners.notes.shape[1]):
            learners.notes[settings.free_hop, note] = 0.0
        settings.result = doors.call_choose(settings.choose, (decision_of(learners, queues, now),))
        for option in range(agent.degree):
            choice = np.int64(option) if learners.options[agent.first_arc + option] == settings.result else choice
        if choice == UNDECIDED:
            settings.fault = state.IN_CHOOSE
    if choice != UNDECIDED:
        learners.arcs[agent.first_arc + choice].chance_sum += 1.0
    return choice


@inline
def _draw(learners: Learners, queues: Any, agent: Any, now: float) -> int:
    """Value each option, let the policy set their chances, and draw one. Return UNDECIDED after a fault."""
    settings, first, degree = learners.settings[0], agent.first_arc, agent.degree
    values, chances = learners.values[:degree], learners.chances[first : first + degree]
    for option in range(degree):
        arc = learners.arcs[first + option]
        prefetch(queues, arc.target)
        prefetch(learners.views, arc.target)
        if settings.kind == SARSA:
            row = option * settings.sees_options
            if row == option and not _observe(learners, queues, agent.lane, arc.target, option, now):
                return UNDECIDED
            values[option] = nets.evaluate(learners.weights, arc.net, learners.inputs[row], settings.gain)
            if settings.shared:
                values[option] *= arc.scale / agent.scale
        else:
            values[option] = -costs.cost(learners, queues, arc.target)
    outcome = doors.call_policy(settings.policy, (values, chances, learners.policy_parameters))

    choice, total, least = 0, 0.0, 0.0
    for option in range(degree):
        learners.arcs[first + option].chance_sum += chances[option]
        total, least = total + chances[option], min(least, chances[option])
        choice += total <= settings.chance
    if math.isnan(outcome) or least < 0.0 or not abs(total - 1.0) < _SLACK:
        settings.fault = state.IN_POLICY
        return UNDECIDED
    choice = min(choice, degree - 1)
    if settings.kind == SARSA:
        agent.latest = values[choice] * agent.scale
        for signal in range(len(learners.signals)):
            learners.notes[settings.free_hop, signal] = learners.inputs[choice * settings.sees_options, signal]
    return choice


@inline
def _observe(learners: Learners, queues: Any, source: int, target: int, option: int, now: float) -> bool:
    """Fill an option's row of `inputs`, with each built-in signal squashed into [−1, 1]. Return False after a fault."""
    settings = learners.settings[0]
    for position in range(len(learners.signals)):
        signal = learners.signals[position]
        place = learners.places[target if signal.of_target else source]
        view, queue = learners.views[place.node], queues[place.node]
        if signal.kind == state.WAIT:
            level = (view.recent_wait - place.stay) / (view.recent_wait + place.stay)
        elif signal.kind == state.QUEUE:
            work = (queue.inside + 1) * place.work * queue.pace / queue.servers
            level = (work - place.stay) / (work + place.stay) if work < np.inf else 1.0  # or it is down or unstaffed
        elif signal.kind == state.UTILISATION:
            level = 2.0 * view.recent_utilisation - 1.0
        else:
            level = doors.call_signal(signal.address, (decision_of(learners, queues, now), place.node))
            if not math.isfinite(level):
                settings.fault, settings.signal, settings.option = state.IN_SIGNAL, position, place.node
                return False
        learners.inputs[option, position] = level
    return True


@inline
def decision_of(learners: Learners, queues: Any, now: float) -> Decision:
    """Describe the decision that is being made."""
    settings = learners.settings[0]
    agent, memories = learners.agents[settings.asker], learners.memory
    first, last, place = agent.first_arc, agent.first_arc + agent.degree, learners.places[agent.lane]
    return Decision(
        now,
        place.node,
        place.job_class,
        learners.options[first:last],
        queues["inside"],
        queues["servers"],
        settings.chance,
        memories[min(settings.asker, len(memories) - 1)],  # a Router has one row for all
        settings.asker,
        learners.numbers[first:last],
        learners.notes[settings.free_hop],
        memories,
        learners.parameters,
    )


@inline
def feedback_of(learners: Learners, now: float) -> Feedback:
    """Describe how the decision that is being rewarded turned out."""
    settings = learners.settings[0]
    hop, agent = learners.hops[settings.hop], learners.agents[settings.asker]
    place = learners.places[agent.lane]
    return Feedback(
        now,
        place.node,
        place.job_class,
        settings.asker,
        learners.options[hop.arc],
        learners.numbers[hop.arc],
        settings.entered,
        hop.time,
        now if settings.next_hop == NONE else learners.hops[settings.next_hop].time,
        settings.waited,
        settings.is_served,
        agent.scale,
        settings.result,
        learners.notes[settings.hop],
        learners.notes[settings.next_hop],
        learners.memory[settings.asker],
        learners.memory,
        learners.parameters,
    )


@inline
def reward(learners: Learners, job: Any, now: float, is_served: bool) -> None:
    """Tell each agent on the path of a job that leaves how long it took from there, last agent first.

    A job that is lost or gives up counts as very late, or agents would learn that it is quickest to lose them all.
    """
    settings, later = learners.settings[0], np.uint32(NONE)
    taken = job.hop
    while taken != NONE:  # as `anticipate` does
        hop = learners.hops[taken]
        prefetch(learners.arcs, hop.arc)
        prefetch(learners.notes, taken * learners.notes.shape[1])
        nets.fetch(learners.weights, hop.arc)
        nets.fetch(learners.velocity, hop.arc)
        taken = hop.next
    while job.hop != NONE and not settings.fault:
        taken = job.hop
        hop = learners.hops[taken]
        arc = learners.arcs[hop.arc]
        agent = learners.agents[arc.agent]
        earned = hop.time - now - (0.0 if is_served else (1.0 + ERROR_LIMIT) * agent.scale)
        if settings.feedback:
            settings.asker, settings.hop, settings.next_hop, settings.result = arc.agent, taken, later, earned
            settings.entered, settings.waited, settings.is_served = job.entered, job.waited, is_served
            outcome = doors.call_feedback(settings.feedback, (feedback_of(learners, now),))
            if not math.isfinite(outcome):
                settings.fault = state.IN_FEEDBACK
                return
            earned = outcome if settings.kind == SARSA else earned
        arc.reward += earned
        arc.rewarded += 1
        agent.absolute += abs(earned)
        agent.above += max(earned - agent.latest, 0.0)
        agent.below += max(agent.latest - earned, 0.0)
        if settings.kind == SARSA:
            _learn(learners, arc.net, learners.notes[taken], (earned + settings.discount * agent.latest) / arc.scale)
        else:
            agent.latest += SMOOTHING * (earned - agent.latest)
        job.hop, later = hop.next, taken
        if settings.kind == EXTERNAL:  # the environment frees the hop, once it has read the reward
            hop.time, hop.next, settings.rewarded_hop = earned, settings.rewarded_hop, taken
        else:
            hop.next, settings.free_hop = settings.free_hop, taken


@inline
def _learn(learners: Learners, net: int, inputs: np.ndarray, target: float) -> None:
    """Train a net on a new example, and on those in its sliding window if it has one (Dahlem 2010, §5.2)."""
    settings, gate, weights = learners.settings[0], learners.gates[net], learners.weights
    window, count, rate = learners.examples.shape[1], 1, settings.alpha
    if window:
        newest = learners.examples[net, gate.examples % window]
        for signal in range(len(inputs)):
            newest[signal] = inputs[signal]
        newest[-1] = target
        gate.examples += 1
        count = min(gate.examples, window)
        rate /= count
    if settings.error_threshold > 0.0:
        error = target - nets.evaluate(weights, net, inputs, settings.gain)
        if not passes_gate(gate, learners.squared_errors[net], error, settings.error_threshold):
            return
    for age in range(count, 0, -1):
        if window:
            example = learners.examples[net, (gate.examples - age) % window]
            inputs, target = example[:-1], example[-1]
        error = min(max(target - nets.evaluate(weights, net, inputs, settings.gain), -ERROR_LIMIT), ERROR_LIMIT)
        nets.train(weights, learners.velocity, net, inputs, settings.gain, rate * error, settings.momentum)


@inline
def passes_gate(gate: Any, window: np.ndarray, error: float, threshold: float) -> bool:
    """Add `error` to a net's sliding window, and say whether the window's mean square reaches `threshold`."""
    oldest = gate.errors % len(window)
    gate.total += error * error - window[oldest]
    window[oldest] = error * error
    gate.errors += 1
    return gate.total >= threshold * min(gate.errors, len(window))
