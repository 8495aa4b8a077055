"""Creech, chapters 9 and 10: whom to give a task, and how to share a resource."""

from dataclasses import replace
from typing import Any

import numpy as np

from simulator import allocation
from theses.allocators import Trials
from theses.lab import draw_curves, estimate, gain, panels, print_table

Case = tuple[Any, Any]  # a system, and its agents


def _gains(trials: Trials, case: Case, baseline: Case, episodes: int = 100) -> tuple[np.ndarray, np.ndarray]:
    """Return the percentage by which utility exceeds a baseline's: at the end, and in each episode.

    One episode may have no tasks, so there the difference is a share of the baseline's mean over seeds.
    """
    ours, theirs = (trials.curves(*each, episodes=episodes) for each in (case, baseline))
    final = gain(*(trials.final(*each, episodes=episodes) for each in (case, baseline)))
    return final, 100 * (ours - theirs) / theirs.mean(axis=0)


def allocate_tasks(trials: Trials) -> None:
    """Chapter 9."""
    agents, stable, optimal = trials.learners("tasks/stable"), "tasks/stable", allocation.Optimal()
    learner = agents["ATA-RIA"]
    without_rt_arp, with_ten = replace(learner, rt_arp=False), allocation.TaskSystem(parents=10, children=10)
    large = {
        f"{size} children": (f"tasks/large-{size}", learner, loss)
        for size, loss in ((25, -3.6), (50, -7.2), (100, -8.6))
    }
    comparisons = {  # by figure: the baseline and its name, the episodes, and each case with the thesis's result
        "9.4": (
            "Optimal",
            (stable, optimal),
            100,
            {
                "ATA-RIA": (stable, learner, -6.7),
                "without RT-ARP": (stable, without_rt_arp, None),
                "without SAS-KR": (stable, replace(learner, sas_kr=False), None),
                "without N-Prune": (stable, replace(learner, n_prune=False), None),
                "Boltzmann": (stable, agents["Boltzmann"], -306.6),
                "Boltzmann with N-Prune": (stable, agents["Boltzmann with N-Prune"], None),
                "Resetting": (stable, agents["Resetting"], -181.0),
                "Random": (stable, allocation.Uniform(), None),
            },
        ),
        "9.5": (
            "a random start without RT-ARP",
            (stable, without_rt_arp),
            500,
            {
                "Good start": ("tasks/good-start", learner, 67.0),
                "Bad start": ("tasks/bad-start", learner, 62.7),
                "Optimal": (stable, optimal, None),
            },
        ),
        "9.6": (
            "no disruption",
            (stable, learner),
            100,
            {
                "Disrupted": ("tasks/volatile", learner, -9.7),
                "Disrupted, without RT-ARP and SAS-KR": (
                    "tasks/volatile",
                    replace(without_rt_arp, sas_kr=False),
                    -54.6,
                ),
            },
        ),
        "9.7": ("ATA-RIA with 10 children", (with_ten, learner), 100, large),
    }
    rows, (figure, axes) = [], panels(len(comparisons), 2)
    for ax, (number, (against, baseline, episodes, cases)) in zip(axes, comparisons.items(), strict=True):
        curves = {}
        for label, (system, chosen, thesis) in cases.items():
            final, curves[label] = _gains(trials, (system, chosen), baseline, episodes)
            rows.append({"Figure": number, "Case": label, "Against": against, "Utility, %": estimate(final, thesis)})
        draw_curves(ax, f"Figure {number}: utility, % above {against}", curves)
    for label, (system, chosen, _) in large.items():
        final = _gains(trials, (system, chosen), (system, optimal))[0]
        rows.append({"Figure": "", "Case": label, "Against": "Optimal", "Utility, %": estimate(final)})
    print_table("Task allocation (chapter 9)", rows)
    first = 100 * trials.curves(stable, learner, "failed_allocations")[:, 0]
    last = 100 * trials.final(stable, learner, "failed_allocations")
    print(f"\nATA-RIA's failed allocations fall from {estimate(first, 30)}% to {estimate(last, 2)}%.")
    figure.set_size_inches(11, 8)
    trials.lab.save(figure, "tasks")


def share_resources(trials: Trials) -> None:
    """Chapter 10."""
    agents, uniform = trials.learners("resources/single-child"), allocation.Uniform()
    published = {
        "single-child": (28.0, 23.4),
        "multi-child": (23.8, 21.4),
        "volatile": (7.1, 3.3),
        "large": (19.6, 14.7),
    }
    rows, (figure, axes) = [], panels(len(published) + 1, 3)
    for number, (ax, (name, theirs)) in enumerate(zip(axes, published.items(), strict=False), 5):
        system = f"resources/{name}"
        found = {label: _gains(trials, (system, chosen), (system, uniform)) for label, chosen in agents.items()}
        cells = {
            label: estimate(final, thesis) for (label, (final, _)), thesis in zip(found.items(), theirs, strict=True)
        }
        bound = gain(trials.final(system, uniform, "bound"), trials.final(system, uniform))
        share = estimate(100 * found["MG-RAO"][0] / bound)
        rows.append({"System": system, **cells, "Bound": estimate(bound), "MG-RAO's share of it": share})
        draw_curves(ax, f"Figure 10.{number}: {name}, % above uniform", {key: each[1] for key, each in found.items()})
    print_table("Resource allocation, percent above uniform (tables 10.2 to 10.5)", rows)

    large, sweep = "resources/large", {1: 14.7, 2: 17.2, 5: 17.9, 10: 18.9, 25: 19.5, 50: 19.6}
    swept = {
        f"Settings of {label}": np.transpose(
            [_gains(trials, (large, replace(chosen, groups=groups)), (large, uniform))[0] for groups in sweep]
        )
        for label, chosen in agents.items()
    }
    rows = [
        {"Groups": groups, "Thesis": thesis} | {label: estimate(gains[:, column]) for label, gains in swept.items()}
        for column, (groups, thesis) in enumerate(sweep.items())
    ]
    print_table("The large system by the number of groups, percent above uniform (table 10.5)", rows)
    draw_curves(axes[-1], "Table 10.5: large, % above uniform", swept, list(sweep), "groups")
    axes[-1].set_xscale("log")
    trials.lab.save(figure, "resources")
