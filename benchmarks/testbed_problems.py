"""Problems of the SimOpt testbed (Eckman, Henderson and Shashaani 2023) as seeded functions to minimise.

Every solver gets the same box and the same number of runs. An answer is scored by `truth`: fresh runs, on the same
random numbers for every answer.
"""

import os
from functools import cache
from typing import Any, NamedTuple

import numpy as np

os.environ.setdefault("MRG32K3A_BACKEND", "rust")


class Box(NamedTuple):
    low: float
    high: float
    budget: int
    scoring_runs: int
    best: float = np.inf  # the lowest `truth` known from other work


HEADLINE = {
    "CNTNEWS-1": Box(0, 1, 300, 20000, -0.46567),
    "MM1-1": Box(0.5, 10, 300, 300, 1.5519),
    "SSCONT-1": Box(0, 2000, 1000, 2000, 517.56),
    "IRONORECONT-1": Box(0, 200, 1000, 1000, -249_762),
    "DYNAMNEWS-1": Box(0, 20, 1000, 1000, -165.19),
    "SAN-1": Box(0.01, 10, 1000, 4000, 18.297),
}
OTHERS = {
    "PARAMESTI-1": Box(0.1, 10, 300, 10000),
    "AMBULANCE-1": Box(0, 20, 400, 500),
}
"""These played no part in choosing the defaults."""

BOXES = HEADLINE | OTHERS | {"HOTEL-1": Box(0, 100, 2000, 300)}


@cache
def problem(name: str) -> Any:
    from simopt.directory import problem_directory

    kind, box = problem_directory[name], BOXES[name]
    bounds = {
        "lower_bounds": property(lambda self: (box.low,) * self.dim),
        "upper_bounds": property(lambda self: (box.high,) * self.dim),
    }
    return type(kind.__name__, (kind,), bounds)(fixed_factors={"budget": box.budget})


def runs(name: str, x: Any, stream: int, first: int, count: int) -> np.ndarray:
    """Runs on consecutive seeds. Equal seeds give common random numbers."""
    from mrg32k3a.mrg32k3a import MRG32k3a
    from simopt.base import Solution

    simulated = problem(name)
    solution = Solution(tuple(np.asarray(x).tolist()), simulated)
    generators = [MRG32k3a(s_ss_sss_index=[stream, source, first]) for source in range(simulated.model.n_rngs)]
    solution.attach_rngs(generators, copy=False)
    simulated.simulate(solution, count)
    return -simulated.minmax[0] * solution.objectives[:count, 0]


def run(name: str, x: Any, seed: int) -> float:
    return float(runs(name, x, 1000, seed, 1)[0])


def truth(name: str, x: Any) -> float:
    return float(runs(name, x, 0, 0, BOXES[name].scoring_runs).mean())


def start(name: str) -> np.ndarray:
    return np.array(problem(name).factors["initial_solution"], float)
