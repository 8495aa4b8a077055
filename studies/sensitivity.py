"""How the time in a network responds to spare capacity and to utilisation (Dahlem 2010, §3.3.3).

python studies/sensitivity.py [--nodes 1000]

W is the mean response time and U the mean utilisation of a random network, each solved exactly. Kriging models of both
over the margins δᵥ − 1 and δₑ − 1 give Δ = dW/dU and Γ = d²W/dU² along δᵥ = δₑ (eqs. 3.28, 3.29).
"""

import itertools

import numpy as np
from scenarios import command_line, grow, print_table

import rsm
import simulator

MARGINS = {"vertex": rsm.Factor(0.01, 0.1, log=True), "edge": rsm.Factor(0.01, 0.1, log=True)}
MARGIN = 0.04  # where Δ and Γ are reported


def solve(model: str, capacity: str, nodes: int, margins: np.ndarray, first_seed: int) -> np.ndarray:
    """Return W and U, shape (2, rows), of a new network for each row of `margins`."""
    summaries = [
        simulator.jackson(grow(model, nodes, seed, capacity=capacity, delta_v=1 + vertex, delta_e=1 + edge)).summary
        for seed, (vertex, edge) in enumerate(margins, first_seed)
    ]
    return np.array([[summary[name] for summary in summaries] for name in ("response_time", "utilisation")])


def along_diagonal(model: rsm.Kriging) -> tuple[float, float]:
    point = [[MARGIN, MARGIN]]
    return model.gradient(point).sum(), model.hessian(point).sum()


def analyse(model: str, capacity: str, nodes: int) -> dict[str, object]:
    corners = list(itertools.product([0, 1], repeat=2))
    sites = np.repeat(0.01 * 10 ** np.vstack([rsm.orthogonal_lhs(33, 2), corners]), 10, axis=0)
    time, utilisation = (rsm.Kriging().fit(sites, y, factors=MARGINS) for y in solve(model, capacity, nodes, sites, 0))

    checks = np.array(list(itertools.product([0.015, MARGIN, 0.08], repeat=2)))
    exact = solve(model, capacity, nodes, np.repeat(checks, 50, axis=0), len(sites))[0].reshape(-1, 50).mean(axis=1)

    grid = np.array(list(itertools.product(np.linspace(0, 1, 9), repeat=2)))  # δ from 1.01 to 1.09
    shape = rsm.Quadratic.fit(grid, time.predict(0.01 + 0.08 * grid)).canonical()
    vertex_axis = np.argmax(np.abs(shape.eigenvectors[0]))

    (time_slope, time_bend), (slope, bend) = along_diagonal(time), along_diagonal(utilisation)
    delta = time_slope / slope
    gamma = (time_bend - delta * bend) / slope**2
    # Under the flow rule every node runs at U = 1/δ, so W = k U / (1 − U), with k one over the mean arrival rate.
    per_job, idle = 1 / np.mean([0.1, 1]), 1 - 1 / (1 + MARGIN)
    return {
        "Model": f"{model.upper()}, {capacity}",
        "Largest error in W": f"{np.abs(time.predict(checks) / exact - 1).max():.1%}",
        "Curvature, δᵥ over δₑ": shape.eigenvalues[vertex_axis] / shape.eigenvalues[1 - vertex_axis],
        "U": f"{utilisation.predict([[MARGIN, MARGIN]])[0]:.3f}",
        "Δ": f"{delta:,.0f}",
        "Δ, exact": f"{per_job / idle**2:,.0f}" if capacity == "flow" else "",
        "Γ": f"{gamma:,.0f}",
        "Γ, exact": f"{2 * per_job / idle**3:,.0f}" if capacity == "flow" else "",
    }


if __name__ == "__main__":
    nodes = command_line(__doc__).parse_args().nodes
    print_table([analyse(model, capacity, nodes) for capacity in ("flow", "compound") for model in ("bbv", "er")])
