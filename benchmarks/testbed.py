"""The gap to the best known value on the SimOpt testbed, beside its own solvers, PyBADS and Optuna.

python benchmarks/testbed.py gaps [others | PROBLEM...] [--peers] | speed

Scores are kept in results/testbed, a file for each solver and problem, so an interrupted run goes on. Delete a
solver's files to run it anew.
"""

import logging
import resource
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tables import ARGUMENTS, WITH_PEERS, publish, published
from testbed_problems import BOXES, HEADLINE, OTHERS, problem, run, start, truth
from threadpoolctl import threadpool_limits

import rsm

REPEATS, FIRST_SEED = 10, 1000  # the defaults were chosen on lower seeds
SCORES = Path("results", "testbed")

Array = np.ndarray


def simulate(name: str, seed: int, **x: float) -> float:
    return run(name, list(x.values()), seed)


def study(name: str, seed: int, common: bool, folder: str) -> rsm.Result:
    box, today = BOXES[name], {f"x{i}": value for i, value in enumerate(start(name).tolist())}
    factor = rsm.Factor(box.low, box.high, integer=problem(name).variable_type.name == "DISCRETE")
    options: dict[str, Any] = {"common_seeds": True, "start": today} if common else {}
    made = rsm.Study(partial(simulate, name), dict.fromkeys(today, factor), budget=box.budget, seed=seed, **options)
    return made.run(folder, workers=0, progress=False)


def ours(common: bool, name: str, seed: int) -> Array:
    """The setting that the study chose to confirm."""
    with tempfile.TemporaryDirectory() as folder:
        return np.array(list(study(name, seed, common, folder).fresh.recommendation.x.values()))


def pybads(name: str, seed: int) -> Array:
    from pybads import BADS

    box, rng, first = BOXES[name], np.random.default_rng(seed), start(name)
    low, high = np.full(len(first), float(box.low)), np.full(len(first), float(box.high))
    options = {"uncertainty_handling": True, "max_fun_evals": box.budget, "random_seed": seed, "display": "off"}
    solver = BADS(lambda x: run(name, np.ravel(x), int(rng.integers(2**31))), first, low, high, options=options)
    return np.ravel(solver.optimize()["x"])


def optuna(name: str, seed: int) -> Array:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    box, rng, replicates = BOXES[name], np.random.default_rng(seed), 4

    def objective(trial: optuna.Trial) -> float:
        x = [trial.suggest_float(f"x{i}", box.low, box.high) for i in range(problem(name).dim)]
        return float(np.mean([run(name, x, int(rng.integers(2**31))) for _ in range(replicates)]))

    search = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    search.optimize(objective, n_trials=box.budget // replicates)
    return np.array(list(search.best_params.values()))


def repeated(solve: Callable[[str, int], Array], name: str) -> list[Array]:
    return [solve(name, seed) for seed in range(FIRST_SEED, FIRST_SEED + REPEATS)]


def testbeds_own(solver: str, name: str) -> list[Array]:
    """At its defaults, which use common random numbers."""
    from simopt.directory import solver_directory
    from simopt.experiment.run_solver import run_solver

    table, _ = run_solver(solver_directory[solver](), deepcopy(problem(name)), REPEATS, n_jobs=1)
    return [np.array(rows["solution"].iloc[-1], float) for _, rows in table.groupby("mrep")]


PEERS = {
    "ASTRO-DF": partial(testbeds_own, "ASTRODF"),
    "Nelder-Mead": partial(testbeds_own, "NELDMD"),
    "STRONG": partial(testbeds_own, "STRONG"),
    "PyBADS": partial(repeated, pybads),
    "Optuna TPE": partial(repeated, optuna),
}
OURS = {"rsm, common seeds": partial(repeated, partial(ours, True)), "rsm": partial(repeated, partial(ours, False))}


def scores(solver: str, name: str) -> Array:
    """The true mean at each repeat's answer."""
    path = SCORES / f"{solver} on {name}.txt"
    if not path.exists():
        warnings.simplefilter("ignore")
        logging.disable(logging.WARNING)
        with threadpool_limits(1):
            found = [truth(name, x) for x in (PEERS | OURS)[solver](name)]
        SCORES.mkdir(parents=True, exist_ok=True)
        np.savetxt(path, found)
    return np.loadtxt(path)


def gaps(*names: str) -> None:
    """Medians of the repeats, less each box's best known value. Ratios are from any lower value that was found here."""
    chosen, measured = (
        list(OTHERS if names == ("others",) else names or HEADLINE),
        OURS | (PEERS if WITH_PEERS or names else {}),
    )
    with ProcessPoolExecutor() as pool:
        found = {name: {solver: pool.submit(scores, solver, name) for solver in measured} for name in chosen}
    rows, ratios = [], []
    for name, by_solver in found.items():
        table = pd.DataFrame({solver: future.result() for solver, future in by_solver.items()})
        label, lowest = (
            f"{name} ({problem(name).dim}, {BOXES[name].budget:,})",
            min(BOXES[name].best, table.min(axis=None)),
        )
        best = BOXES[name].best if np.isfinite(BOXES[name].best) else lowest
        medians = dict(table.median() - best)
        for peer in PEERS.keys() - medians.keys():
            medians[peer] = float(published("testbed")[label][peer].replace(",", ""))
        ratios.append(
            [(medians[own] + best - lowest) / (min(medians[peer] for peer in PEERS) + best - lowest) for own in OURS]
        )
        own = [f"{figure(medians[own])} ({ratio:.2f})" for own, ratio in zip(OURS, ratios[-1], strict=True)]
        rows.append([label, *own, *(figure(medians[peer]) for peer in PEERS)])
    rows.append(
        ["Geometric mean of the ratios", *map("{:.2f}".format, np.exp(np.log(ratios).mean(0))), *[""] * len(PEERS)]
    )
    publish("testbed", ["Problem (factors, runs)", *OURS, *PEERS], rows, write=not names)


def figure(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.10g}"


def constrained_study(folder: str) -> rsm.Result:
    def simulate(a: float, b: float, c: float, seed: int) -> dict[str, float]:
        means = {"cost": a + b + c**2, "wait": 1 / (0.2 + a), "loss": np.exp(-3 * b), "load": 1 - c * (1 + a) / 2}
        return dict(zip(means, np.random.default_rng(seed).normal(list(means.values()), 0.03), strict=True))

    constraints = {"wait": (None, 2), "loss": (None, 0.3), "load": (None, 0.7)}
    made = rsm.Study(simulate, dict.fromkeys("abc", (0, 1)), response="cost", constraints=constraints, budget=150)
    return made.run(folder, workers=0, progress=False)


def speed() -> None:
    """CPU seconds of a whole study but for its runs, and then of its summary."""
    studies = {
        "Three factors, three constraints, 150 runs": constrained_study,
        "SAN-1": partial(study, "SAN-1", FIRST_SEED, False),
        "SAN-1, common seeds": partial(study, "SAN-1", FIRST_SEED, True),
        "HOTEL-1: 56 factors, 2,000 runs, common seeds": partial(study, "HOTEL-1", FIRST_SEED, True),
    }
    with tempfile.TemporaryDirectory() as folder:
        str(constrained_study(folder))  # imports and compilation are not timed
    rows = []
    for label, run_study in studies.items():
        with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
            began = time.process_time()
            result = run_study(folder)
            ended, running = time.process_time(), float(result.runs["wall_seconds"].sum())
            str(result)
        seconds = f"{ended - began - running:.1f}", f"{time.process_time() - ended:.1f}"
        converged = all(result.model_of(name).diagnostics.converged for name in result.responses)
        memory = f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB"
        rows.append([label, *seconds, "Yes" if converged else "No", memory])
    publish("summaries", ["Study", "Planning", "Summary", "Chains converged", "Peak memory so far"], rows)


if __name__ == "__main__":
    {"gaps": gaps, "speed": speed}[ARGUMENTS[0]](*ARGUMENTS[1:])
