"""Creech, chapter 12: HTAO and Q-routing in the sensor network."""

import functools
import math
from dataclasses import replace
from typing import Any

import numpy as np

from simulator import allocation
from simulator.plot import sensor_field
from theses.allocators import Trials
from theses.lab import FIRST_SEED, draw_curves, estimate, gain, panels, print_table

STABLE, DEGRADED, EPISODES = "sensors/stable", "sensors/degraded", 1000
BIASES = {"energy": (2.50, 0.488), "quality": (3.38, 0.552), "distribution": (3.06, 0.572)}  # table 12.7


def sense(trials: Trials) -> None:
    """Print the chapter's tables, and draw its figures."""
    agents = trials.learners(STABLE)
    htao = agents["HTAO"]
    agents["HTAO without MG-RAO"] = replace(htao, resources=allocation.Uniform())
    agents["HTAO with algorithm 7's reward"] = replace(htao, reward="composite")
    _compare(trials, agents)
    _bias(trials, htao)
    _lifetimes(trials, {name: agents[name] for name in ("HTAO", "Q-routing")})


def _compare(trials: Trials, agents: dict[str, Any]) -> None:
    published = {"HTAO": (21.1, 15.9, 84.4, 2.1, 78.5), "Q-routing": (20.8, 15.4, 83.8, 6.0, 73.0)}
    stable, degraded = [], []
    for label, chosen in agents.items():
        thesis, utility = published.get(label, (None,) * 5), trials.final(STABLE, chosen, "utility", EPISODES)
        start = trials.curves(STABLE, chosen, "utility", EPISODES)[:, :10].mean(axis=1)
        stable.append(
            {
                "Agents": label,
                "Utility": estimate(utility, thesis[0]),
                "% above its first ten episodes": estimate(gain(utility, start), thesis[1]),
                "Energy %": estimate(100 * trials.final(STABLE, chosen, "energy", EPISODES), thesis[2]),
            }
        )
        degraded.append(
            {
                "Agents": label,
                "% of utility lost": estimate(
                    -gain(trials.final(DEGRADED, chosen), trials.final(STABLE, chosen)), thesis[3]
                ),
                "Coverage %": estimate(100 * trials.final(DEGRADED, chosen, "coverage"), thesis[4]),
                "Coverage %, biased to quality": estimate(
                    100 * trials.final(f"{DEGRADED}-quality", chosen, "coverage")
                ),
            }
        )
    print_table("The stable network after 1,000 episodes (tables 12.4, 12.5)", stable)
    print_table("The degraded network after 100 episodes (tables 12.4, 12.6)", degraded)

    def curves(system: str, measure: str, episodes: int) -> dict[str, np.ndarray]:
        return {label: trials.curves(system, chosen, measure, episodes) for label, chosen in agents.items()}

    figure, axes = panels(10, 4)
    for row, (system, episodes, first) in enumerate(((STABLE, EPISODES, 5), (DEGRADED, 100, 11))):
        for column, measure in ((0, "utility"), (2, "energy")):
            found, ax, number = curves(system, measure, episodes), 4 * row + column, first + column
            leads = {label: np.cumsum(values - found["Q-routing"], axis=1) for label, values in found.items()}
            draw_curves(axes[ax], f"Figure 12.{number}: {measure}, {system}", found)
            draw_curves(axes[ax + 1], f"Figure 12.{number + 1}: its summed lead over Q-routing", leads)
    draw_curves(
        axes[8], "Figure 12.9: share of sensors failed", {"": 1 - curves(DEGRADED, "availability", 100)["HTAO"]}
    )
    draw_curves(axes[9], f"Figure 12.10: coverage, {DEGRADED}", curves(DEGRADED, "coverage", 100))
    for ax in [*axes[1:8], axes[9]]:
        ax.get_legend().remove()
    figure.legend(*axes[0].get_legend_handles_labels(), loc="center", bbox_to_anchor=(0.65, 0.17), frameon=False)
    axes[0].get_legend().remove()
    trials.lab.save(figure, "sensors")


def _bias(trials: Trials, htao: Any) -> None:
    rows = []
    for bias, (path, distinct) in BIASES.items():
        final = functools.partial(trials.final, f"sensors/{bias}", htao, episodes=EPISODES)
        rows.append(
            {
                "Bias": bias,
                "Quality": estimate(final("quality")),
                "Energy %": estimate(100 * final("energy")),
                "Agents on a path": estimate(final("hops") + 1, path),
                "Distinct executors": estimate(final("distinct_executors"), distinct),
            }
        )
    print_table("HTAO with biased objectives after 1,000 episodes (table 12.7)", rows)

    def curves(measure: str) -> dict[str, np.ndarray]:
        return {bias: trials.curves(f"sensors/{bias}", htao, measure, EPISODES) for bias in BIASES}

    figure, axes = panels(6, 3)
    ratios = {bias: values / curves("energy")[bias] for bias, values in curves("quality").items()}
    above = {bias: gain(values, ratios["energy"].mean(axis=0)) for bias, values in ratios.items()}
    draw_curves(axes[0], "Figure 12.15: quality over energy, % above the energy bias", above)
    draw_curves(axes[1], "Figure 12.16: distinct executors", curves("distinct_executors"))
    draw_curves(axes[2], "Figure 12.17: agents on a path", {bias: hops + 1 for bias, hops in curves("hops").items()})
    for ax, bias in zip(axes[3:], BIASES, strict=True):
        run = allocation.simulate(allocation.SYSTEMS[f"sensors/{bias}"], htao, episodes=EPISODES, seed=FIRST_SEED)
        sensor_field(run, ax=ax).set_title(f"Figure 12.18: {bias}", fontsize=10)
    figure.set_size_inches(16, 10)
    trials.lab.save(figure, "biases")


def _lifetimes(trials: Trials, agents: dict[str, Any]) -> None:
    """Coverage and lifetime under other readings of eq. 12.6, and in a network that wears out."""
    degraded, wearing = allocation.SYSTEMS[DEGRADED], allocation.SYSTEMS["sensors/wearing"]
    readings = {
        "degraded: distance at most 0.25": (degraded, 100),
        "degraded: closeness at least 0.25": (replace(degraded, max_range=0.75 * math.sqrt(2)), 100),
        "wearing": (wearing, 1500),
        "wearing, twice as fast": (replace(wearing, failure=2 * wearing.failure), 1500),
    }
    rows = []
    for reading, (system, episodes) in readings.items():
        for label, chosen in agents.items():
            lifetime, coverage = (
                trials.final(system, chosen, "lifetime", episodes),
                trials.curves(system, chosen, "coverage", episodes),
            )
            rows.append(
                {
                    "System": reading,
                    "Agents": label,
                    "Coverage % in episodes 10 to 19": estimate(100 * coverage[:, 10:20].mean(axis=1)),
                    "Lifetime": f"{estimate(lifetime)} of {episodes:,}",
                    "Runs in which it is 0": f"{np.mean(lifetime == 0):.0%}",
                }
            )
    print_table("Coverage and lifetime (§12.6; the thesis's coverage is 100% until sensors fail)", rows)
    figure, (ax,) = panels(1, 1)
    draw_curves(
        ax,
        "Coverage as sensors wear out",
        {key: trials.curves(wearing, each, "coverage", 1500) for key, each in agents.items()},
    )
    ax.axhline(wearing.min_coverage, color="grey", linestyle=":")
    trials.lab.save(figure, "lifetime")
