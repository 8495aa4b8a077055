"""Dahlem (2010, §3.3): the shape of the two network models, and how their delay responds to load."""

import functools
import itertools
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import LogFormatter

import rsm
import simulator
from simulator import plot, structure
from theses.lab import Lab, draw_curves, estimate, fresh_seeds, panels, print_table

MODELS = {
    "BBV, compound, δ 1.8": ("bbv", "compound", 1.8),
    "BBV, compound, δ 1.2": ("bbv", "compound", 1.2),
    "BBV, flow": ("bbv", "flow", 1.2),
    "ER, compound, δ 1.2": ("er", "compound", 1.2),
}
PUBLISHED = {  # for BBV and ER: tables 3.1 and 3.2, and figures 3.4, 3.6, 3.7 and 3.9
    "Diameter": (6.4, 58.9),
    "Mean path": (1.7, 14.55),
    "Clustering": (0.0078, 0.0026),
    "In-degree 0": (0.68, 0.14),
    "Weighted mean path": (1.86, 3.31),
    "Weighted clustering": (0.34, 0.0012),
    "In-degree exponent": (2.16, None),
    "In-strength exponent": (2.59, 3.86),
    "Out-strength exponent": (2.72, 2.81),
    "Slope of neighbours' degree": ("below 0", "below 0"),
    "Slope of the weighted one": ("above 0", "above 0"),
    "Weighted over plain": ("above 1", "above 1"),
}
MARGINS = {"vertex": rsm.Factor(0.01, 0.1, log=True), "edge": rsm.Factor(0.01, 0.1, log=True)}  # δᵥ − 1 and δₑ − 1
DIAGONAL, REPORTED = np.linspace(0.02, 0.09, 8), 2  # where Δ and Γ are drawn, and which of those is printed
GRID = np.linspace(0.01, 0.09, 9)  # the thesis's domain for the canonical analysis


def grow(model: str, nodes: int, seed: int, **options: Any) -> simulator.Network:
    """Make a "bbv" or an "er" network with about twice as many arcs as nodes."""
    if model == "bbv":
        return simulator.bbv(nodes, seed=seed, **options)
    return simulator.erdos_renyi(nodes, 2 * nodes, seed=seed, **options)


def _grown(label: str, nodes: int, seed: int) -> simulator.Network:
    model, capacity, delta = MODELS[label]
    return grow(model, nodes, seed, capacity=capacity, delta_v=delta, delta_e=delta)


def _mixing(degrees: pd.DataFrame) -> pd.DataFrame:
    """Average the neighbours' degrees over nodes of one in-degree (eq. 3.22)."""
    return degrees.query("in_degree > 0").groupby("in_degree")[["neighbour_degree", "weighted_neighbour_degree"]].mean()


def _shape(label: str, nodes: int, seed: int) -> list[float]:
    network = _grown(label, nodes, seed)
    paths, degrees = structure.path_lengths(network), structure.degrees(network).to_dataframe()
    mixing = _mixing(degrees)
    return [
        *paths,
        structure.clustering(network),
        np.mean(network.in_degree == 0),
        structure.path_lengths(network, "actual").mean,
        structure.clustering(network, "actual"),
        *(structure.power_law(degrees[name]).exponent for name in ("in_degree", "in_strength", "out_strength")),
        *np.polyfit(np.log(mixing.index), np.log(mixing), 1)[0],
        np.mean(mixing.weighted_neighbour_degree / mixing.neighbour_degree),
    ]


def shapes(lab: Lab, nodes: int, seeds: int) -> None:
    """§3.3.2."""
    rows: list[dict[str, object]] = [{"Measure": name} for name in PUBLISHED]
    for label, (model, *_) in MODELS.items():
        found = np.transpose(lab.map(functools.partial(_shape, label, nodes), fresh_seeds(seeds)))
        for row, values, published in zip(rows, found, PUBLISHED.values(), strict=True):
            row[label] = estimate(values, published[model == "er"])
    print_table(f"Structure of {seeds} networks of {nodes:,} nodes (§3.3.2)", rows)

    for label in ("BBV, compound, δ 1.2", "ER, compound, δ 1.2"):
        network, (figure, axes) = _grown(label, nodes, 0), panels(7, 4)
        degrees = structure.degrees(network).to_dataframe()
        plot.network(network, ax=axes[0]).set_title("Figures 3.3, 3.5")
        for ax, measure, number in zip(axes[1:], ("in_degree", "in_strength", "out_strength"), "467", strict=False):
            plot.degree_distribution(network, measure, ax=ax).set_title(f"Figure 3.{number}")
        for ax, way in zip(axes[4:], ("in", "out"), strict=False):
            linked = degrees.query(f"{way}_degree > 0")
            ax.loglog(linked[f"{way}_degree"], linked[f"{way}_strength"], ".", alpha=0.4)
            ax.set(title="Figure 3.8", xlabel=f"{way}-degree", ylabel=f"{way}-strength")
        axes[6].loglog(_mixing(degrees), "o", markersize=4, label=["plain", "weighted"])
        axes[6].set(title="Figure 3.9", xlabel="in-degree", ylabel="neighbours' out-degree")
        axes[6].legend(frameon=False)
        for ax in axes[1:]:
            ax.xaxis.set_minor_formatter(LogFormatter())  # "2" and "3" fit where "2 × 10⁰" and "3 × 10⁰" collide
        figure.suptitle(label)
        lab.save(figure, f"structure-{MODELS[label][0]}")


def _response(model: str, capacity: str, nodes: int, seed: int) -> dict[str, Any]:
    """Fit the mean response time W and utilisation U over the margins, and differentiate them (eqs. 3.28, 3.29)."""
    corners = list(itertools.product([0, 1], repeat=2))
    sites = np.repeat(0.01 * 10 ** np.vstack([rsm.orthogonal_lhs(33, 2), corners]), 2, axis=0)
    solved = [
        simulator.jackson(grow(model, nodes, own, capacity=capacity, delta_v=1 + vertex, delta_e=1 + edge)).summary
        for own, (vertex, edge) in enumerate(sites, seed * len(sites))
    ]
    time, load = (
        rsm.Kriging().fit(sites, [summary[name] for summary in solved], factors=MARGINS)
        for name in ("response_time", "utilisation")
    )
    points, grid = np.column_stack([DIAGONAL, DIAGONAL]), np.array(list(itertools.product(GRID, repeat=2)))
    time_slope, load_slope = (each.gradient(points).sum(axis=1) for each in (time, load))
    time_bend, load_bend = (each.hessian(points).sum(axis=(1, 2)) for each in (time, load))
    shape = rsm.Quadratic.fit((grid - GRID[0]) / np.ptp(GRID), time.predict(grid)).canonical()
    vertex_axis = np.argmax(np.abs(shape.eigenvectors[0]))
    return {
        "surfaces": [each.predict(grid).reshape(len(GRID), -1).T for each in (time, load)],
        "curvature": shape.eigenvalues[vertex_axis] / shape.eigenvalues[1 - vertex_axis],
        "U": load.predict(points),
        "Δ": time_slope / load_slope,
        "Γ": (time_bend - time_slope / load_slope * load_bend) / load_slope**2,
    }


def sensitivity(lab: Lab, nodes: int, seeds: int) -> None:
    """§3.3.3. Each seed has its own networks and its own Kriging models."""
    cases = list(itertools.product(("flow", "compound"), ("bbv", "er")))
    found = {}
    for capacity, model in cases:
        fits = lab.map(functools.partial(_response, model, capacity, nodes), range(seeds))
        found[f"{model.upper()}, {capacity}"] = {name: np.array([fit[name] for fit in fits]) for name in fits[0]}
    # Under the flow rule every node runs at U = 1/δ, so W = k U / (1 − U), with k one over the mean arrival rate.
    per_job, idle = 1 / np.mean([0.1, 1]), 1 - 1 / (1 + DIAGONAL[REPORTED])
    rows = [
        {
            "Model": label,
            "Curvature, δᵥ over δₑ": estimate(fits["curvature"], 7.8 if "BBV" in label else 1.8),
            **{name: estimate(fits[name][:, REPORTED]) for name in "UΔΓ"},
            "Δ, exact": f"{per_job / idle**2:,.0f}" if "flow" in label else "",
            "Γ, exact": f"{2 * per_job / idle**3:,.0f}" if "flow" in label else "",
        }
        for label, fits in found.items()
    ]
    print_table(f"Sensitivity at δ = {1 + DIAGONAL[REPORTED]:g}, {seeds} fits of {nodes:,} nodes (§3.3.3)", rows)

    figure, axes = panels(6, 3)
    for row, label in enumerate(("BBV, compound", "ER, compound")):
        surfaces = found[label]["surfaces"].mean(axis=0)
        for ax, surface, name in zip(axes[3 * row :], surfaces, "WU", strict=False):
            figure.colorbar(ax.contourf(1 + GRID, 1 + GRID, surface, 12), ax=ax)
            ax.set(title=f"Figure 3.10: {name}, {label}", xlabel="δᵥ", ylabel="δₑ")
    for ax, name in zip(axes[2::3], "ΔΓ", strict=True):
        curves = {label: fits[name] for label, fits in found.items()}
        draw_curves(ax, f"Figure 3.11: {name}", curves, 1 + DIAGONAL, "δᵥ = δₑ")
        ax.set_yscale("log")
    lab.save(figure, "sensitivity")
