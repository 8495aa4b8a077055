"""Dahlem (2010, chapter 7): how the calibrated agents behave over a run."""

import functools
import itertools
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import xarray as xr

from simulator import dynamics
from theses.calibration import UNTIL, WARMUP, Scenario, calibrated
from theses.lab import Lab, draw_curves, estimate, fresh_seeds, margin, panels, print_table

SNAPSHOTS = 30  # shorter intervals would inflate regret and the incentive to deviate
FIGURES = {
    "Utilisation": "7.1-7.4",
    "Response time": "7.1-7.4",
    "Wait": "7.1-7.4",
    "Distance from uniform": "7.5",
    "Positive expertness": "7.6-7.8",
    "Negative expertness": "7.6-7.8",
    "Regret": "7.9",
    "Incentive to deviate": "7.10",
    "s̄": "7.12",
    "η′": "7.13",
}


def _curves(scenario: Scenario, nodes: int, settings: Mapping[str, float], seed: int) -> xr.Dataset:
    run = scenario.run(nodes, settings, seed, SNAPSHOTS)
    expertness, backbone = dynamics.expertness(run), dynamics.backbone_history(run)
    measures = [
        *(run.history[name] for name in ("utilisation", "response_time", "wait")),
        dynamics.distance_from_uniform(run),
        expertness.positive,
        expertness.negative,
        dynamics.regret(run),
        dynamics.incentive_to_deviate(run),
        backbone.local_control,
        backbone.global_concentration,
    ]
    return xr.Dataset(dict(zip(FIGURES, measures, strict=True))).mean("node")


def _claims(curves: Mapping[Scenario, xr.Dataset]) -> dict[str, list[np.ndarray]]:
    """For each observation, the differences by seed that it says are positive, in each case to which it applies."""
    late = {scenario: each.sel(time=slice(WARMUP + 1, UNTIL)).mean("time") for scenario, each in curves.items()}
    early = {scenario: each.sel(time=slice(WARMUP)).mean("time") for scenario, each in curves.items()}
    for means in late.values():
        means["Spread"] = means["Positive expertness"] - means["Negative expertness"]

    def lead(measure: str, applies: Callable[[Scenario], bool], **rival: object) -> list[np.ndarray]:
        """Subtract from each scenario's measure that of the one which differs from it as `rival` says."""
        pairs = [(each, replace(each, **rival)) for each in late if applies(each)]
        return [
            (late[one][measure] - late[other][measure]).values for one, other in pairs if other != one and other in late
        ]

    def every(scenario: Scenario) -> bool:
        return True

    distance = "Distance from uniform"
    return {
        "7. At low load WPL is nearer to uniform than ε-greedy": lead(distance, lambda s: s.delta == 1.8, policy="wpl"),
        "8. High load gives more distinctive policies": lead(distance, lambda s: s.policy == "wpl", delta=1.8),
        "9, 11. Positive expertness exceeds negative": [means["Spread"].values for means in late.values()],
        "10. ε-greedy has the wider spread between them": lead("Spread", every, policy="wpl"),
        "12. Positive expertness rises": [(late[s] - early[s])["Positive expertness"].values for s in late],
        "12. Negative expertness falls": [(early[s] - late[s])["Negative expertness"].values for s in late],
        "13. ε-greedy has the least regret": lead("Regret", every, policy="greedy"),
        "14. ε-greedy has the least incentive to deviate": lead("Incentive to deviate", every, policy="greedy"),
        "15. WPL disperses control more (s̄)": lead("s̄", every, policy="greedy"),
        "15. WPL has the lower η′": lead("η′", every, policy="wpl"),
        "16. On BBV η′ falls with the load": lead("η′", lambda s: s.model == "bbv", delta=1.8),
    }


def follow(lab: Lab, scenarios: list[Scenario], nodes: int, budget: int, seeds: int) -> None:
    """Follow each scenario at its best settings, on fresh seeds."""
    curves = {}
    for scenario in scenarios:
        measure = functools.partial(_curves, scenario, nodes, dict(calibrated(lab, scenario, nodes, budget).optimum.x))
        curves[scenario] = xr.concat(lab.map(measure, fresh_seeds(seeds)), "seed")
    rows = [
        {"Scenario": scenario}
        | {
            name: estimate(each[name].sel(time=slice(WARMUP + 1, UNTIL)).mean("time").values)
            for name in list(FIGURES)[3:]
        }
        for scenario, each in curves.items()
    ]
    print_table(f"Means over agents after the warm-up, on {nodes:,} nodes (chapter 7)", rows)
    verdicts = []
    for claim, cases in _claims(curves).items():
        signs = [np.sign(values.mean()) * (abs(values.mean()) > margin(values)) for values in cases]
        verdicts.append(
            {"Observation": claim, "Holds": signs.count(1), "Reversed": signs.count(-1), "Unclear": signs.count(0)}
        )
    print_table("Cases in which the 95% interval decides each observation", verdicts)

    for (model, delta), group in itertools.groupby(scenarios, lambda each: (each.model, each.delta)):
        members, (figure, axes) = list(group), panels(len(FIGURES), 4)
        for ax, (name, number) in zip(axes, FIGURES.items(), strict=True):
            lines = {str(scenario): curves[scenario][name].values for scenario in members}
            draw_curves(ax, f"Figure {number}: {name}", lines, curves[members[0]].time.values, "time")
        lab.save(figure, f"dynamics-{model}-{delta}")
