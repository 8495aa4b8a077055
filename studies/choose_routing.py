"""Choose a routing policy for a queueing network, and its parameters, in one study.

rsm run studies/choose_routing.py
"""

import rsm
import simulator

network = simulator.erdos_renyi(nodes=100, arcs=200, delta_v=1.2, delta_e=1.2, seed=0)


def simulate(
    policy: str, signal: str, alpha: float, epsilon: float, zeta: float, discount: float, seed: int
) -> dict[str, float]:
    """Each policy uses the parameters that it has. The model learns that the others do nothing there."""
    learners = {"wpl": simulator.WPL(zeta=zeta, epsilon=epsilon), "greedy": simulator.EpsilonGreedy(epsilon=epsilon)}
    if policy in learners:
        agents = simulator.Sarsa(alpha=alpha, discount=discount, policy=learners[policy], signals=[signal])
    else:
        agents = simulator.ShortestQueue()
    return simulator.simulate(network, agents, until=3000, warmup=1000, seed=seed).summary


factors = {
    "policy": rsm.Choice(["wpl", "greedy", "shortest queue"]),
    "signal": rsm.Choice(["wait", "next_wait", "next_queue"]),
    "alpha": rsm.Factor(0.001, 0.1, log=True),
    "epsilon": rsm.Factor(0.005, 0.3, log=True),
    "zeta": rsm.Factor(0.001, 0.1, log=True),
    "discount": 0.5,
}
today = {"policy": "wpl", "signal": "wait", "alpha": 0.1, "epsilon": 0.05, "zeta": 0.003}
study = rsm.Study(simulate, factors, response="response_time", start=today, common_seeds=True, budget=300, seed=0)
