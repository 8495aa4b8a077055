"""Calibrate ATA-RIA, or one of its baselines, in the stable task system. All get the same budget.

rsm run studies/calibrate_ata_ria.py
rsm run studies/calibrate_ata_ria.py --out results/boltzmann -- --agents boltzmann
"""

import argparse
from functools import partial

import rsm
from simulator import allocation

LEARNING = {"alpha": rsm.Factor(0.02, 1, log=True), "discount": (0, 1)}
COOLING = {**LEARNING, "temperature": rsm.Factor(0.1, 30, log=True)}
LEARNERS = {
    "ata-ria": (allocation.AtaRia, {**LEARNING, "epsilon": rsm.Factor(0.005, 1, log=True)}),
    "boltzmann": (allocation.Boltzmann, COOLING),
    "boltzmann-n-prune": (partial(allocation.Boltzmann, n_prune=True), COOLING),
    "resetting": (allocation.Resetting, {**LEARNING, "temperature": rsm.Factor(0.0001, 0.1, log=True)}),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--agents", choices=LEARNERS, default="ata-ria")
make_agents, factors = LEARNERS[parser.parse_args().agents]
system = allocation.SYSTEMS["tasks/stable"]


def simulate(seed: int, **settings: float) -> dict[str, float]:
    """Measure the percentage by which the learners fall short of optimal parents in the same world."""
    learned = allocation.simulate(system, make_agents(**settings), episodes=100, seed=seed).summary
    optimal = allocation.simulate(system, allocation.Optimal(), episodes=100, seed=seed).summary
    return {**learned, "shortfall": 100 * (1 - learned["utility"] / optimal["utility"])}


study = rsm.Study(simulate, factors, response="shortfall", goal="minimize", common_seeds=True, budget=1000, seed=0)
