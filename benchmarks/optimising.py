"""How good a study's recommendation is, beside Optuna's at equal runs.

python benchmarks/optimising.py regret [others] | gaps
"""

import functools
import sys
import tempfile
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from typing import Any

import numpy as np
import problems
from tables import publish
from threadpoolctl import threadpool_limits

import rsm

FIRST_SEED = 1000  # the defaults were chosen on lower ones
BUDGETS = {
    "headline": {"branin": 200, "hartmann6": 500},
    "others": {"kink": 120, "camel": 120, "rosenbrock": 240, "ackley": 240, "friedman": 300},
}


def simulate(name: str, seed: int, **x: float) -> float:
    return problems.noisy(name, np.array([list(x.values())]), 1, np.random.default_rng(seed)).item()


def truth(name: str, x: dict[str, float]) -> float:
    return problems.PROBLEMS[name].mean(np.array([list(x.values())])).item()


def study(name: str, budget: int, seed: int) -> rsm.Result:
    factors = {f"x{i}": (0, 1) for i in range(problems.PROBLEMS[name].dim)}
    with tempfile.TemporaryDirectory() as directory:
        made = rsm.Study(functools.partial(simulate, name), factors, budget=budget, seed=seed)
        return made.run(directory, workers=0, progress=False)


def over_seeds(function: Callable[[str, int, int], Any], name: str, budget: int, seeds: int) -> list[Any]:
    with ProcessPoolExecutor() as pool:
        return list(pool.map(functools.partial(function, name, budget), range(FIRST_SEED, FIRST_SEED + seeds)))


def ours(name: str, budget: int, seed: int) -> tuple[dict[str, float], float]:
    """The setting that the study confirmed, and the mean of its fresh runs."""
    recommendation = study(name, budget, seed).fresh.recommendation
    return recommendation.x, float(np.mean(list(recommendation.fresh.values())))


def optuna(sampler: str, replicates: int, name: str, budget: int, seed: int) -> tuple[dict[str, float], float]:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    rng, search = np.random.default_rng(seed), optuna.create_study(sampler=getattr(optuna.samplers, sampler)(seed=seed))

    def objective(trial: optuna.Trial) -> float:
        x = [trial.suggest_float(f"x{i}", 0, 1) for i in range(problems.PROBLEMS[name].dim)]
        return problems.noisy(name, np.array([x]), replicates, rng).mean()

    search.optimize(objective, n_trials=budget // replicates)
    return search.best_params, search.best_value


METHODS = {
    "rsm": ours,
    "Optuna TPE, 4 runs a trial": functools.partial(optuna, "TPESampler", 4),
    "Optuna TPE, 1 run a trial": functools.partial(optuna, "TPESampler", 1),
} | ({"Optuna GP, 4 runs a trial": functools.partial(optuna, "GPSampler", 4)} if find_spec("torch") else {})


def regret(which: str = "headline") -> None:
    """The true regret of the recommended point, and by how much its reported value flatters it; medians of 24 seeds."""
    for name, budget in BUDGETS[which].items():
        for label, method in METHODS.items():
            true, said = np.transpose([(truth(name, x), value) for x, value in over_seeds(method, name, budget, 24)])
            print(
                f"{name}, {budget} runs, {label}: regret {np.median(true) - problems.PROBLEMS[name].minimum:.3f}, "
                f"flattered by {np.median(true - said):.3f}",
                flush=True,
            )


def regret_and_gap(name: str, budget: int, seed: int) -> tuple[float, float]:
    best = study(name, budget, seed).optimum
    return truth(name, best.x) - problems.PROBLEMS[name].minimum, best.gap


def gaps() -> None:
    """The true regret, and how often it is within the study's gap, of 10 seeds."""
    rows = []
    for name, budget in [*(BUDGETS["headline"] | BUDGETS["others"]).items(), ("hartmann6", 2000)]:
        regrets, bounds = np.transpose(over_seeds(regret_and_gap, name, budget, 10))
        rows.append(
            [f"{name}, {budget:,}", f"{np.median(regrets):.2g}", np.sum(regrets <= bounds), f"{np.median(bounds):.2g}"]
        )
    publish("smooth", ["Problem, runs", "Median regret", "Regret within `gap`", "Median `gap`"], rows)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", message=".*experimental")
    with threadpool_limits(1):
        {"regret": regret, "gaps": gaps}[sys.argv[1]](*sys.argv[2:])
