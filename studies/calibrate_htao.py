"""Calibrate HTAO, or Q-routing, in the stable sensor network. All get the same budget.

rsm run studies/calibrate_htao.py
rsm run studies/calibrate_htao.py --out results/q-routing -- --agents q-routing
"""

import argparse

import rsm
from simulator import allocation


def htao(resource_alpha: float, **settings: float) -> allocation.Htao:
    """Make HTAO from ATA-RIA's settings and MG-RAO's learning rate."""
    return allocation.Htao(tasks=allocation.AtaRia(**settings), resources=allocation.MgRao(alpha=resource_alpha))


def q_routing_mg_rao(resource_alpha: float, **settings: float) -> allocation.QRouting:
    """Give Q-routing the same resource learning as HTAO."""
    return allocation.QRouting(**settings, resources=allocation.MgRao(alpha=resource_alpha))


ROUTING = {"alpha": rsm.Factor(0.02, 1, log=True), "epsilon": rsm.Factor(0.0001, 0.5, log=True)}
RESOURCES = {"resource_alpha": rsm.Factor(0.003, 1, log=True)}
LEARNERS = {
    "htao": (htao, {**ROUTING, "discount": (0, 1), **RESOURCES}),
    "q-routing": (allocation.QRouting, ROUTING),
    "q-routing-mg-rao": (q_routing_mg_rao, {**ROUTING, **RESOURCES}),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--agents", choices=LEARNERS, default="htao")
make_agents, factors = LEARNERS[parser.parse_args().agents]
system = allocation.SYSTEMS["sensors/stable"]


def simulate(seed: int, **settings: float) -> dict[str, float]:
    """Measure the last tenth of 1,000 episodes in the field that the seed draws."""
    return allocation.simulate(system, make_agents(**settings), episodes=1000, seed=seed).summary


study = rsm.Study(simulate, factors, response="utility", goal="maximize", common_seeds=True, budget=1000, seed=0)
