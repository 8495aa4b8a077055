"""ε-greedy agents as a user would write them, to time against the built-in ones."""

import numba
import numpy as np

from simulator import Learner, Sarsa

EPSILON, ALPHA, DISCOUNT, MOMENTUM, HIDDEN = 0.05, 0.1, 0.5, 0.1, 8
NET = 1 + 3 * HIDDEN  # an offset; and each unit's output weight, bias and input weight


def choose_by_table(decision):
    if decision.chance < EPSILON:
        return decision.options[int(decision.chance / EPSILON * len(decision.options))]
    best = 0
    for option in range(1, len(decision.options)):
        if decision.memory[decision.arcs[option]] > decision.memory[decision.arcs[best]]:
            best = option
    return decision.options[best]


def learn_table(feedback):
    feedback.memory[feedback.arc] += ALPHA * (feedback.reward - feedback.memory[feedback.arc])


@numba.njit
def value(net, signal):
    total = net[0]
    for unit in range(1, NET, 3):
        level = net[unit + 1] + net[unit + 2] * signal
        total += net[unit] * level / (1 + abs(level))
    return total


def choose_by_nets(decision):
    """A row has the value of the latest choice, and then each arc's net and its last move."""
    signal = decision.notes[0] = 1 - 2 / (1 + decision.jobs[decision.station] / 4)
    explored = int(decision.chance / EPSILON * len(decision.options))
    best, choice = -np.inf, 0
    for option in range(len(decision.options)):
        found = value(decision.memory[1 + 2 * NET * decision.arcs[option] :], signal)
        if option == explored or (found > best and decision.chance >= EPSILON):
            best, choice = found, option
    decision.memory[0] = best
    return decision.options[choice]


def learn_nets(feedback):
    net, signal = feedback.memory[1 + 2 * NET * feedback.arc :], feedback.notes[0]
    error = feedback.reward / feedback.usual + DISCOUNT * feedback.memory[0] - value(net, signal)
    step = ALPHA * min(max(error, -3), 3)
    net[NET] = step + MOMENTUM * net[NET]
    for unit in range(1, NET, 3):
        level = net[unit + 1] + net[unit + 2] * signal
        slope = 1 / (1 + abs(level))
        inner = step * net[unit] * slope * slope
        net[NET + unit] = step * level * slope + MOMENTUM * net[NET + unit]
        net[NET + unit + 1] = inner + MOMENTUM * net[NET + unit + 1]
        net[NET + unit + 2] = inner * signal + MOMENTUM * net[NET + unit + 2]
    for weight in range(NET):
        net[weight] += net[NET + weight]


def policy(values, chances, parameters):
    best, ties = -np.inf, 0
    for found in values:
        best, ties = max(best, found), 1 if found > best else ties + (found == best)
    for arc in range(len(values)):
        chances[arc] = EPSILON / len(values) + (values[arc] == best) * ((1 - EPSILON) / ties)


def restated(network):
    """Return the three ways to restate the agents, by name."""
    most = network.out_degree.max()
    nets = np.zeros((most, 2, NET))
    nets[:, 0, 0] = -1 / (1 - DISCOUNT)
    nets[:, 0, 2::3], nets[:, 0, 3::3] = np.random.default_rng(0).uniform(-1, 1, (2, most, HIDDEN))
    return {
        "`Sarsa` with the policy restated": Sarsa(policy=policy),
        "`Learner` with a table of values": Learner(choose_by_table, learn_table, memory=most),
        "`Learner` that restates the nets too": Learner(choose_by_nets, learn_nets, memory=[0, *nets.ravel()]),
    }
