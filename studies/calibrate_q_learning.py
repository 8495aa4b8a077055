"""Q-learning agents of your own, and a study that calibrates them. Run it with `rsm run` and this file's name."""

import rsm
import simulator

LEVELS = 4  # an agent's state is the number of jobs at an arc's end: 0, 1, 2, or more


def choose(decision):
    epsilon, best, choice = decision.parameters[1], -1e300, 0
    explored = int(decision.chance / epsilon * len(decision.options))  # past the last option, unless chance < epsilon
    for position, station in enumerate(decision.options):
        cell = LEVELS * decision.arcs[position] + min(decision.jobs[station], LEVELS - 1)
        if position == explored or (decision.memory[cell] > best and decision.chance >= epsilon):
            choice, decision.notes[0] = station, cell
        best = max(best, decision.memory[cell])
    decision.notes[1] = best
    return choice


def learn(feedback):
    alpha, cell = feedback.parameters[0], int(feedback.notes[0])
    target = feedback.decided - feedback.next_decided + feedback.next_notes[1]  # r + max Q(s′, a′)
    feedback.memory[cell] += alpha * (target - feedback.memory[cell])


network = simulator.erdos_renyi(nodes=100, arcs=200, seed=0)
uniform = simulator.jackson(network).summary["response_time"]


def simulate(alpha, epsilon, seed):
    agents = simulator.Learner(choose, learn, memory=LEVELS * network.out_degree.max(), parameters=[alpha, epsilon])
    run = simulator.simulate(network, agents, until=3000, warmup=1000, seed=seed)
    return run.summary["response_time"] / uniform


factors = {"alpha": rsm.Factor(0.001, 1, log=True), "epsilon": rsm.Factor(0.001, 0.5, log=True)}
study = rsm.Study(simulate, factors, response="relative_time", common_seeds=True, budget=100, seed=0)
