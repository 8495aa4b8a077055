"""Dahlem (2010, chapter 6): the agents' best settings in ten scenarios, and two calibrations by his own method."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes

import rsm
import simulator
from theses.lab import ROUND_SIZE, Lab, estimate, fresh_seeds, gain, panels, print_table
from theses.networks import grow

UNTIL, WARMUP = 3000, 1000
RANGES = {"alpha": (0.001, 0.1), "discount": (0.5, 0.9), "momentum": (0.01, 0.5), "zeta": (0.001, 0.1)}
STEPS = ("alpha", "zeta")  # they span two decades
MATTERS = 0.1  # the total Sobol index from which a factor is listed
NEAR = 0.2  # of each range: how far the region of the canonical analysis reaches from the optimum


@dataclass(frozen=True)
class Scenario:
    """A network model, its spare capacity, and the agents."""

    model: str
    delta: float
    policy: str
    shared: bool = False

    def __str__(self) -> str:
        return f"{self.model}-{self.delta}-{self.policy}" + "-shared" * self.shared

    @property
    def factors(self) -> list[str]:
        return [name for name in RANGES if name != "zeta" or self.policy == "wpl"]

    def network(self, nodes: int, seed: int) -> simulator.Network:
        """As in the thesis, BBV is drawn anew from each seed, ER is fixed, and spare capacity compounds along paths."""
        capacity = {"delta_v": self.delta, "delta_e": self.delta, "capacity": "compound"}
        return grow(self.model, nodes, seed if self.model == "bbv" else 0, **capacity)

    def run(self, nodes: int, settings: Mapping[str, float], seed: int, snapshots: int = 1) -> simulator.Run:
        """Simulate the agents with these settings."""
        network = self.network(nodes, seed)
        policy = simulator.WPL(zeta=settings["zeta"]) if self.policy == "wpl" else simulator.EpsilonGreedy()
        rates = {name: settings[name] for name in ("alpha", "discount", "momentum")}
        agents = simulator.Sarsa(**rates, policy=policy, shared=self.shared)
        return simulator.simulate(network, agents, until=UNTIL, warmup=WARMUP, seed=seed, snapshots=snapshots)

    def changes(self, nodes: int, settings: Mapping[str, float], seed: int) -> tuple[float, float]:
        """Return the percent change from uniform routing in the mean response time, and in S (eq. 5.13)."""
        run = self.run(nodes, settings, seed)
        uniform = simulator.jackson(run.network).summary
        return tuple(gain(run.summary[name], uniform[name]) for name in ("response_time", "total_response_time"))


SCENARIOS = {  # with the percent change in S that the thesis reports
    Scenario("bbv", 1.2, "greedy"): -3.0,
    Scenario("bbv", 1.2, "wpl"): -13.8,
    Scenario("bbv", 1.2, "greedy", shared=True): -2.0,
    Scenario("bbv", 1.2, "wpl", shared=True): -1.5,
    Scenario("bbv", 1.8, "greedy"): -12.5,
    Scenario("bbv", 1.8, "wpl"): -22.5,
    Scenario("er", 1.2, "greedy"): -16.0,
    Scenario("er", 1.2, "wpl"): None,
    Scenario("er", 1.8, "greedy"): None,
    Scenario("er", 1.8, "wpl"): 0.8,
}
TABLES = {  # the table's number; the settings at each extreme, with the percent change in S; and the eigenvalues
    Scenario("bbv", 1.2, "wpl"): (
        "6.4",
        {"minimum": (0.1, 0.5, 0.096, 0.1, -13.8), "maximum": (0.001, 0.9, 0.01, 0.001, 21)},
        (11.32, -49.96, -272.05, -2353.08),
    ),
    Scenario("er", 1.8, "wpl"): (
        "6.11",
        {"minimum": (0.1, 0.52, 0.01, 0.1, 0.8), "maximum": (0.001, 0.88, 0.01, 0.074, 4.7)},
        (16.77, 8.36, -14.73, -28.88),
    ),
}


def calibrated(lab: Lab, scenario: Scenario, nodes: int, budget: int) -> rsm.Result:
    """Run or resume the search for a scenario's best settings."""

    def simulate(seed: int, **settings: float) -> float:
        return scenario.changes(nodes, settings, seed)[0]

    factors = {name: rsm.Factor(*RANGES[name], log=name in STEPS) for name in scenario.factors}
    options = {"response": "change", "common_seeds": True, "budget": budget, "round_size": ROUND_SIZE, "seed": 0}
    return lab.run(rsm.Study(simulate, factors, **options), str(scenario))


def _tested(scenario: Scenario, nodes: int, best: Any, worst: Any, seed: int) -> list[float]:
    network = scenario.network(nodes, seed)
    uniform, fixed = (simulator.jackson(each).summary for each in (network, simulator.optimal_routing(network)))
    by_fixed = gain(fixed["response_time"], uniform["response_time"])
    return [*scenario.changes(nodes, best, seed), scenario.changes(nodes, worst, seed)[0], by_fixed]


def _region(centre: Mapping[str, float], logarithmic: tuple[str, ...] = ()) -> dict[str, tuple[float, float]]:
    region = {}
    for name, value in centre.items():
        low, high = RANGES[name]
        sides = np.array([-NEAR, NEAR])
        ends = value * (high / low) ** sides if name in logarithmic else value + (high - low) * sides
        region[name] = tuple(np.clip(ends, low, high).tolist())
    return region


def _totals(result: rsm.Result, region: Any = None) -> dict[str, float]:
    """Return the factors' total Sobol indices, the largest first."""
    return result.sobol(region)["total"].to_series().sort_values(ascending=False).to_dict()


def _listed(totals: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {share:.0%}" for name, share in totals.items() if share > MATTERS)


def _draw_ridge(result: rsm.Result, ax: Axes) -> None:
    path = result.ridge()
    for name in path["factor"].values.tolist():
        values, (low, high) = path["x"].sel(factor=name), RANGES[name]
        coded = np.log(values / low) / np.log(high / low) if name in STEPS else (values - low) / (high - low)
        ax.plot(path[values.dims[0]], coded, label=name)
    ax.set(xlabel="distance from the focus", ylabel="place in its range", ylim=(-0.02, 1.02))
    ax.legend(frameon=False, fontsize=8)


def calibrate(lab: Lab, scenarios: list[Scenario], nodes: int, budget: int, seeds: int) -> None:
    """Calibrate each scenario, and test its best and worst settings on fresh seeds."""
    results = {scenario: calibrated(lab, scenario, nodes, budget) for scenario in scenarios}
    answers, surfaces, times = [], [], {}
    for scenario, result in results.items():
        test = functools.partial(_tested, scenario, nodes, dict(result.optimum.x), dict(result.worst.x))
        times[scenario], total, worst, fixed = np.transpose(lab.map(test, fresh_seeds(seeds)))
        answers.append(
            {
                "Scenario": scenario,
                **{name: f"{result.optimum.x[name]:.2g}" if name in scenario.factors else "" for name in RANGES},
                "Gap": f"{result.optimum.gap:.2f}",
                "Best": estimate(times[scenario]),
                "Worst": estimate(worst),
                "Best fixed routing": f"{fixed.mean():.1f}",
                "S at the best": estimate(total, SCENARIOS[scenario]),
            }
        )
        shape = result.canonical()
        surfaces.append(
            {
                "Scenario": scenario,
                "Worst − best": estimate(worst - times[scenario]),
                "Matters": _listed(_totals(result)),
                "Matters near the best": _listed(_totals(result, _region(result.optimum.x, STEPS))),
                "Shape": f"{shape.kind} {shape.probabilities[shape.kind]:.0%}",
                "Eigenvalues": ", ".join(f"{value:z.2f}" for value in shape.eigenvalues),
            }
        )
    contrasts = [
        {"Scenario": scenario, "Against": other, "Difference": estimate(times[scenario] - times[other])}
        for scenario in scenarios
        for other in (replace(scenario, policy="greedy"), replace(scenario, shared=False))
        if other != scenario and other in scenarios
    ]
    print_table(f"Percent change from uniform routing on {nodes:,} nodes (observations 1 to 3)", answers)
    print_table("The surfaces (observation 6)", surfaces)
    print_table("The policies at their best settings (observations 4 and 5)", contrasts)

    drawings = {
        "densities": lambda result, ax: rsm.plot.densities(result, 0.0, ax=ax).locator_params("x", nbins=5),
        "contours": lambda result, ax: rsm.plot.contour(result, *list(_totals(result))[:2], ax=ax),
        "ridges": _draw_ridge,
    }
    for name, draw in drawings.items():
        figure, axes = panels(len(results), 4)
        for ax, (scenario, result) in zip(axes, results.items(), strict=True):
            draw(result, ax)
            ax.set_title(str(scenario))
        lab.save(figure, name)


def calibrate_as_published(lab: Lab, scenario: Scenario, nodes: int, budget: int, seeds: int) -> None:
    """Map S by the method of §6.1, and set the result beside the thesis's table.

    That is on linear scales, with each run on its own seed, means known to 10%, and each new setting where the model's
    error is largest. Canonical and ridge analysis follow, near the minimum.
    """
    table, extremes, eigenvalues = TABLES[scenario]
    factors, folder = {name: RANGES[name] for name in scenario.factors}, f"as-published-{scenario}"

    def simulate(seed: int, **settings: float) -> float:
        return scenario.run(nodes, settings, seed).summary["total_response_time"]

    method = {"goal": "explore", "criterion": "error", "relative_error": 0.1, "target_r2": 0.95}
    study = rsm.Study(simulate, factors, response="S", **method, budget=budget, round_size=ROUND_SIZE, seed=0)
    result = lab.run(study, folder)
    rows = []
    for name, (*settings, change) in extremes.items():
        ours, theirs = dict(result.extremes[name].x), dict(zip(factors, settings, strict=True))
        at_ours, at_theirs = (
            np.array(lab.map(functools.partial(scenario.changes, nodes, x), fresh_seeds(seeds)))[:, 1]
            for x in (ours, theirs)
        )
        cells = {factor: f"{ours[factor]:.2g} ({theirs[factor]})" for factor in factors}
        rows.append(
            {"": name, **cells, "Change in S, %": estimate(at_ours, change), "At the thesis's": estimate(at_theirs)}
        )
    print_table(f"Calibration as published: {scenario} on {nodes:,} nodes (table {table})", rows)

    region, check = _region(result.extremes["minimum"].x), result.model.assess()
    shape = result.canonical(region)
    print(f"\n{result.runs.sizes['run']} runs; stopped by: {result.stop_reason}.")
    print(
        f"Predictive R² {check.r2:.2f}, of an attainable {check.r2_ceiling:.2f}. Matters: {_listed(_totals(result))}."
    )
    print(f"Near the minimum the shape is a {shape.kind}, with probability {shape.probabilities[shape.kind]:.0%}.")
    axes = [
        {"Eigenvalue": f"{value:z.1f}", "95% interval": "{:z.1f} to {:z.1f}".format(*interval)}
        | {name: f"{weight:z.2f}" for name, weight in zip(shape.factors, vector, strict=True)}
        for value, interval, vector in zip(
            shape.eigenvalues, shape.eigenvalue_intervals, shape.eigenvectors.T, strict=True
        )
    ]
    print_table(f"Canonical axes (the thesis's eigenvalues are {', '.join(map(str, eigenvalues))})", axes)
    lab.save(rsm.plot.contours(result), f"{folder}-contours")
    lab.save(rsm.plot.ridge(result, goal="minimize", region=region), f"{folder}-ridge")
