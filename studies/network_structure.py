"""Measure the shape of ten networks of each model (Dahlem 2010, §3.3.2).

python studies/network_structure.py [--nodes 1000]
"""

import numpy as np
from scenarios import command_line, grow, print_table

from simulator import Network, structure

MODELS = {
    "BBV, compound, δ 1.8": ("bbv", "compound", 1.8),
    "BBV, compound, δ 1.2": ("bbv", "compound", 1.2),
    "BBV, flow": ("bbv", "flow", 1.2),
    "ER": ("er", "flow", 1.2),
}


def measure(network: Network) -> dict[str, float]:
    paths, degrees = structure.path_lengths(network), structure.degrees(network)
    return {
        "Diameter": paths.diameter,
        "Mean path": paths.mean,
        "Clustering": structure.clustering(network),
        "In-degree 0": np.mean(network.in_degree == 0),
        "Weighted mean path": structure.path_lengths(network, "actual").mean,
        "Weighted clustering": structure.clustering(network, "actual"),
        "In-degree exponent": structure.power_law(degrees.in_degree).exponent,
        "In-strength exponent": structure.power_law(degrees.in_strength).exponent,
    }


if __name__ == "__main__":
    nodes, rows = command_line(__doc__).parse_args().nodes, []
    for label, (model, capacity, delta) in MODELS.items():
        found = [
            measure(grow(model, nodes, seed, capacity=capacity, delta_v=delta, delta_e=delta)) for seed in range(10)
        ]
        rows.append({"Model": label} | {name: np.mean([each[name] for each in found]) for name in found[0]})
    print_table(rows)
