"""Trade the sensors' remaining energy against the quality of their measurements.

The factors are the weights of the four objectives that the agents learn from, which add to 1, and their exploration.

rsm run studies/trade_sensors.py
"""

import rsm
from simulator import allocation

OBJECTIVES = ("cost", "energy", "distribution", "quality")


def simulate(epsilon: float, seed: int, **weights: float) -> dict[str, float]:
    """Measure the last tenth of 1,000 episodes in the field that the seed draws."""
    objectives = allocation.Objectives(**{name: weights[f"for_{name}"] for name in OBJECTIVES})
    agents = allocation.Htao(tasks=allocation.AtaRia(epsilon=epsilon))
    return allocation.simulate(
        allocation.SensorNetwork(objectives=objectives), agents, episodes=1000, seed=seed
    ).summary


study = rsm.Study(
    simulate,
    {f"for_{name}": (0, 1) for name in OBJECTIVES} | {"epsilon": rsm.Factor(0.001, 0.5, log=True)},
    where=["for_cost + for_energy + for_distribution + for_quality == 1"],
    response={"energy": "maximize", "quality": "maximize"},
    start={f"for_{name}": 0.25 for name in OBJECTIVES} | {"epsilon": 0.2},
    common_seeds=True,
    budget=300,
    seed=0,
)
