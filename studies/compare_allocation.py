"""Print the comparisons of Creech's thesis beside ours, as Markdown tables.

python studies/compare_allocation.py              calibrates every learner and baseline first; resumes if stopped
python studies/compare_allocation.py --defaults   uses the default settings, and takes a minute

Each figure is a mean ± standard error over seeds that no calibration has seen, for the last tenth of the episodes.
Percentages compare runs with the same seed, and so the same world.
"""

import argparse
import runpy
import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

import rsm
from simulator import allocation

FIRST_SEED = 2**31  # a study's seeds are all below this

DEFAULTS = {
    "ata-ria": allocation.AtaRia(),
    "boltzmann": allocation.Boltzmann(),
    "boltzmann-n-prune": allocation.Boltzmann(n_prune=True),
    "resetting": allocation.Resetting(),
    "mg-rao": allocation.MgRao(),
    "mg-rao-one-group": allocation.MgRao(groups=1),
    "htao": allocation.Htao(),
    "q-routing": allocation.QRouting(),
    "q-routing-mg-rao": allocation.QRouting(resources=allocation.MgRao(alpha=0.03)),
}

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--defaults", action="store_true", help="skip the calibrations")
parser.add_argument("--seeds", type=int, default=100, help="how many to report on")
parser.add_argument("--out", type=Path, default=Path("results/compare_allocation"), help="where calibrations are kept")


def script_study(script: str, name: str) -> tuple[rsm.Study, Callable[..., Any]]:
    """Load a calibration script as `rsm run SCRIPT -- --agents NAME` would."""
    sys.argv = [script, "--agents", name]
    namespace = runpy.run_path(str(Path(__file__).with_name(script)))
    return namespace["study"], namespace["make_agents"]


def resource_study(name: str) -> tuple[rsm.Study, Callable[..., Any]]:
    """Make the calibration of MG-RAO in the single-child system."""
    make_agents = partial(replace, DEFAULTS[name])

    def simulate(seed: int, **settings: float) -> float:
        run = allocation.simulate(allocation.ResourceSystem(), make_agents(**settings), episodes=100, seed=seed)
        return run.summary["utility"] / run.summary["bound"]

    factors = {"alpha": rsm.Factor(0.003, 1, log=True), "trace_decay": (0, 0.95)}
    return rsm.Study(simulate, factors, goal="maximize", common_seeds=True, budget=1000, seed=0), make_agents


def calibrate(name: str, out: Path) -> Any:
    """Run or resume the study of one learner, print its best settings, and return the agents that have them."""
    if isinstance(DEFAULTS[name], allocation.MgRao):
        study, make_agents = resource_study(name)
    elif isinstance(DEFAULTS[name], allocation.Htao | allocation.QRouting):
        study, make_agents = script_study("calibrate_htao.py", name)
    else:
        study, make_agents = script_study("calibrate_ata_ria.py", name)
    best = study.run(out / name, workers=0, progress=False).optimum.x
    print(f"| {name} | {', '.join(f'{factor} {value:.2g}' for factor, value in best.items())} |", flush=True)
    return make_agents(**best)


@cache
def runs(system: str, agents: Any, episodes: int) -> list[allocation.Run]:
    """Simulate with each of the reporting seeds."""
    seeds = range(FIRST_SEED, FIRST_SEED + arguments.seeds)
    return [allocation.simulate(allocation.SYSTEMS[system], agents, episodes=episodes, seed=seed) for seed in seeds]


def final(system: str, agents: Any, name: str = "utility", episodes: int = 100) -> np.ndarray:
    """Take a measure from the summary of each run."""
    return np.array([run.summary[name] for run in runs(system, agents, episodes)])


def initial(system: str, agents: Any, name: str, episodes: int, first: int) -> np.ndarray:
    """Take a measure's mean over the first episodes of each run."""
    return np.array([run.history[name].values[:first].mean() for run in runs(system, agents, episodes)])


def gain(values: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Give the percentage by which each value exceeds its reference."""
    return 100 * (values / reference - 1)


def cell(values: np.ndarray, thesis: float | None = None, digits: int = 1) -> str:
    """Format a mean and its standard error, then the thesis's figure."""
    error = values.std(ddof=1) / np.sqrt(len(values))
    return f"{values.mean():z.{digits}f} ± {error:.{digits}f}" + ("" if thesis is None else f" ({thesis})")


def table(title: str, header: list[str], rows: Iterable[list[str]]) -> None:
    """Print a titled table."""
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |", flush=True)


def compare_tasks(agents: dict[str, Any]) -> None:
    """Chapter 9."""
    learner, stable = agents["ata-ria"], "tasks/stable"
    without_rt_arp = replace(learner, rt_arp=False)
    table(
        "Task systems: % below optimal",
        ["System", "Agents", "Shortfall"],
        (
            [system, label, cell(-gain(final(system, chosen), final(system, allocation.Optimal())), thesis)]
            for system, label, chosen, thesis in (
                (stable, "ATA-RIA", learner, 6.7),
                (stable, "without RT-ARP", without_rt_arp, None),
                (stable, "without SAS-KR", replace(learner, sas_kr=False), None),
                (stable, "without N-Prune", replace(learner, n_prune=False), None),
                (stable, "Boltzmann", agents["boltzmann"], 306.6),
                (stable, "Boltzmann with N-Prune", agents["boltzmann-n-prune"], None),
                (stable, "Resetting", agents["resetting"], 181.0),
                (stable, "Random", allocation.Uniform(), None),
                ("tasks/large-25", "ATA-RIA", learner, 3.6),
                ("tasks/large-50", "ATA-RIA", learner, 7.2),
                ("tasks/large-100", "ATA-RIA", learner, 8.6),
            )
        ),
    )
    steady, calm = final(stable, without_rt_arp, episodes=500), final(stable, learner)
    good, bad = (gain(final(f"tasks/{start}-start", learner, episodes=500), steady) for start in ("good", "bad"))
    plain = replace(without_rt_arp, sas_kr=False)
    table(
        "ATA-RIA: failures, exploration and disruption",
        ["Measure", "%"],
        [
            [
                "Failed allocations, first episode",
                cell(100 * initial(stable, learner, "failed_allocations", 100, 1), 30),
            ],
            ["Failed allocations, at the end", cell(100 * final(stable, learner, "failed_allocations"), 2)],
            ["Good start, over a random one without RT-ARP, 500 episodes", cell(good, 67.0)],
            ["Bad start, likewise", cell(bad, 62.7)],
            ["`Optimal`, likewise", cell(gain(final(stable, allocation.Optimal(), episodes=500), steady))],
            ["Loss after the disruption", cell(-gain(final("tasks/volatile", learner), calm), 9.7)],
            ["The same without RT-ARP and SAS-KR", cell(-gain(final("tasks/volatile", plain), calm), 54.6)],
        ],
    )


def compare_resources(agents: dict[str, Any]) -> None:
    """Chapter 10."""
    rows = []
    for system, each_thesis, one_thesis in (
        ("resources/single-child", 28.0, 23.4),
        ("resources/multi-child", 23.8, 21.4),
        ("resources/volatile", 7.1, 3.3),
        ("resources/large", 19.6, 14.7),
    ):
        uniform = final(system, allocation.Uniform())
        each, one = (gain(final(system, agents[name]), uniform) for name in ("mg-rao", "mg-rao-one-group"))
        bound = gain(final(system, allocation.Uniform(), "bound"), uniform)
        rows.append([system, cell(each, each_thesis), cell(one, one_thesis), cell(bound), cell(100 * each / bound)])
    header = ["System", "A group per parent", "One group", "Bound", "Share of the bound's gain won"]
    table("MG-RAO: % above uniform", header, rows)


def compare_sensors(agents: dict[str, Any]) -> None:
    """Chapter 12."""
    htao, stable_rows, degraded_rows = agents["htao"], [], []
    for label, chosen, thesis in (
        ("HTAO", htao, (21.1, 15.9, 84.4, 2.1, 78.5)),
        ("HTAO without MG-RAO", replace(htao, resources=allocation.Uniform()), (None,) * 5),
        ("HTAO with algorithm 7's reward", replace(htao, reward="composite"), (None,) * 5),
        ("Q-routing", agents["q-routing"], (20.8, 15.4, 83.8, 6.0, 73.0)),
        ("Q-routing with MG-RAO", agents["q-routing-mg-rao"], (None,) * 5),
    ):
        utility, energy = (final("sensors/stable", chosen, name, 1000) for name in ("utility", "energy"))
        over_ten, over_one = (gain(utility, initial("sensors/stable", chosen, "utility", 1000, n)) for n in (10, 1))
        gains = [cell(over_ten, thesis[1]), cell(over_one)]
        stable_rows.append([label, cell(utility, thesis[0], 2), *gains, cell(100 * energy, thesis[2])])
        loss = -gain(final("sensors/degraded", chosen), final("sensors/stable", chosen))
        even, biased = (100 * final(f"sensors/degraded{bias}", chosen, "coverage") for bias in ("", "-quality"))
        degraded_rows.append([label, cell(loss, thesis[3]), cell(even, thesis[4]), cell(biased)])
    header = ["Agents", "Utility", "% above its first ten episodes", "% above its first episode", "Energy %"]
    table("Stable sensor network", header, stable_rows)
    header = ["Agents", "% of utility lost", "Coverage %", "Coverage %, biased to quality"]
    table("Degraded sensor network", header, degraded_rows)

    early, late = (final("sensors/stable", DEFAULTS["htao"], episodes=episodes) for episodes in (1000, 12_000))
    first = initial("sensors/stable", DEFAULTS["htao"], "utility", 1000, 10)
    header = ["Utility at 1,000 episodes", "At 12,000", "% kept", "% above its first ten episodes"]
    lasting = [cell(early, digits=2), cell(late, digits=2), cell(100 * late / early), cell(gain(late, first))]
    table("HTAO with the defaults", header, [lasting])

    rows = []
    for bias, path, distinct in (("energy", 2.50, 0.488), ("quality", 3.38, 0.552), ("distribution", 3.06, 0.572)):
        measure = partial(final, f"sensors/{bias}", htao, episodes=1000)
        paths = [cell(measure("hops") + 1, path, 2), cell(measure("distinct_executors"), distinct, 3)]
        rows.append([bias, cell(measure("quality"), digits=3), cell(100 * measure("energy")), *paths])
    table(
        "HTAO with biased objectives", ["Bias", "Quality", "Energy %", "Agents on a path", "Distinct executors"], rows
    )


if __name__ == "__main__":
    arguments = parser.parse_args()
    if arguments.seeds < 2:
        parser.error(f"--seeds is {arguments.seeds}, but a standard error needs 2 or more")
    chosen_agents = DEFAULTS
    if not arguments.defaults:
        table("Calibrations", ["Learner", "Best settings"], [])
        chosen_agents = {name: calibrate(name, arguments.out) for name in DEFAULTS}
    print(f"\nMean ± standard error over {arguments.seeds} seeds, with the thesis's figure in brackets.")
    for compare in (compare_tasks, compare_resources, compare_sensors):
        compare(chosen_agents)
