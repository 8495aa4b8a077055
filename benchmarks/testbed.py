"""The gap to the best known value on the SimOpt testbed, beside its own solvers, PyBADS and Optuna.

python benchmarks/testbed.py gaps [others | PROBLEM...] | speed

Scores are kept in results/testbed, a file for each solver and problem, so an interrupted run goes on. Delete a
solver's files to run it anew.
"""

import logging
import resource
import sys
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
    """Medians of the repeats. The best known value is the lowest that anyone has reached, here or elsewhere."""
    chosen = list(OTHERS if names == ("others",) else names or HEADLINE)
    with ProcessPoolExecutor() as pool:
        found = {name: {solver: pool.submit(scores, solver, name) for solver in OURS | PEERS} for name in chosen}
    medians = {}
    for name, by_solver in found.items():
        table = pd.DataFrame({solver: future.result() for solver, future in by_solver.items()})
        medians[name] = table.median() - min(BOXES[name].best, table.min(axis=None))
    table = pd.DataFrame(medians).T
    ratios = table[list(OURS)].div(table[list(PEERS)].min(axis=1), axis=0)
    print(table.to_string(float_format="{:.3g}".format), "\n\nover the best peer's")
    print(ratios.round(2), "\n\ngeometric mean", np.exp(np.log(ratios).mean()).round(2).to_dict())


def speed() -> None:
    """CPU seconds of a whole study but for its runs, and then of its summary."""
    for name, common in (("SAN-1", False), ("SAN-1", True), ("HOTEL-1", True)):
        with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
            began = time.process_time()
            result = study(name, FIRST_SEED, common, folder)
            ended, running = time.process_time(), float(result.runs["wall_seconds"].sum())
            str(result)
        print(
            f"{name}, common seeds {common}: planning {ended - began - running:.0f} s, runs {running:.0f} s, "
            f"summary {time.process_time() - ended:.0f} s, "
            f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB; true mean "
            f"{truth(name, list(result.optimum.x.values())):.5g}, from {truth(name, start(name)):.5g} at the start",
            flush=True,
        )
    began = time.process_time()
    with threadpool_limits(1):
        pybads("SAN-1", FIRST_SEED)
    print(f"SAN-1, PyBADS: {time.process_time() - began:.0f} s")


if __name__ == "__main__":
    {"gaps": gaps, "speed": speed}[sys.argv[1]](*sys.argv[2:])
