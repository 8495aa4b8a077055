"""Calibrate WPL learning agents on a queueing network. Run it with `rsm run` and this file's name.

To study your own simulation, replace `simulate` and the factors.
"""

import rsm
import simulator

network = simulator.erdos_renyi(nodes=100, arcs=200, delta_v=1.2, delta_e=1.2, seed=0)


def simulate(alpha: float, discount: float, momentum: float, zeta: float, seed: int) -> dict[str, float]:
    agents = simulator.Sarsa(alpha=alpha, discount=discount, momentum=momentum, policy=simulator.WPL(zeta=zeta))
    return simulator.simulate(network, agents, until=3000, warmup=1000, seed=seed).summary


factors = {
    "alpha": rsm.Factor(0.001, 0.1, log=True),
    "discount": (0.5, 0.9),
    "momentum": (0.01, 0.5),
    "zeta": rsm.Factor(0.001, 0.1, log=True),
}
study = rsm.Study(
    simulate,
    factors,
    response="response_time",
    goal="minimize",
    common_seeds=True,  # settings are compared on the same random numbers
    budget=240,
    seed=0,
)
