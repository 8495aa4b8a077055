"""Four simulations whose mean is steep in one part and flat in another, on the unit cube.

Two come from the SimOpt testbed (Eckman, Henderson and Shashaani 2023), through simoptlib.
"""

import os
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from real_cases import line_losses, weekly_cases
from scipy.stats import qmc

TEST_POINTS = 256


class Surface(NamedTuple):
    simulate: Callable[[np.ndarray, int, int], np.ndarray]  # a setting, a seed and how many runs
    low: list[float]
    high: list[float]
    sites: int
    replicates: int
    scoring_runs: int


def simopt_runs(name: str, x: np.ndarray, seed: int, runs: int) -> np.ndarray:
    os.environ.setdefault("MRG32K3A_BACKEND", "rust")
    from mrg32k3a.mrg32k3a import MRG32k3a
    from simopt.base import Solution
    from simopt.directory import problem_directory

    problem = problem_directory[name]()
    solution = Solution(tuple(x.tolist()), problem)
    solution.attach_rngs([MRG32k3a(s_ss_sss_index=[seed, i, 0]) for i in range(problem.model.n_rngs)], copy=False)
    problem.simulate(solution, runs)
    return -problem.minmax[0] * solution.objectives[:runs, 0]


SURFACES = {
    "line": Surface(lambda x, *more: line_losses(*x, *more), [5, 0.6, 0.6], [30, 3, 3], 80, 3, 1000),
    "peak_week": Surface(lambda x, *more: weekly_cases(*x, *more).argmax(1), [0.1, 0.03], [0.8, 0.4], 40, 3, 2000),
    "SSCONT-1": Surface(partial(simopt_runs, "SSCONT-1"), [0] * 2, [2000] * 2, 40, 4, 400),
    "IRONORECONT-1": Surface(partial(simopt_runs, "IRONORECONT-1"), [0] * 3, [200] * 3, 90, 3, 150),
}


def runs_at(name: str, unit: np.ndarray, runs: int, first_seed: int) -> np.ndarray:
    surface = SURFACES[name]
    settings = qmc.scale(unit, surface.low, surface.high)
    return np.array([surface.simulate(x, seed, runs) for seed, x in enumerate(settings, first_seed)], dtype=float)


@cache
def truth(name: str) -> tuple[np.ndarray, np.ndarray]:
    test = qmc.Sobol(len(SURFACES[name].low), rng=0).random(TEST_POINTS)
    return test, runs_at(name, test, SURFACES[name].scoring_runs, 0).mean(1)


def make(name: str, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Sites from a random Latin hypercube, their runs (sites, replicates), test points and their true means."""
    surface = SURFACES[name]
    x = qmc.LatinHypercube(len(surface.low), rng=seed).random(surface.sites)
    return x, runs_at(name, x, surface.replicates, 1000 * (seed + 1)), *truth(name)
