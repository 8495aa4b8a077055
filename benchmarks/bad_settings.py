"""What a search can tell of the settings that it avoids: the worst one, and the Sobol indices of the whole range.

python benchmarks/bad_settings.py [SEEDS]
"""

import sys

import numpy as np
import problems
from real_cases import Case
from real_output import EVERY_CASE, holds, over_seeds, study
from scipy.stats import qmc
from tables import publish

from rsm.space.space import Space

POINTS = 4096  # for the true indices
SLACK = 0.01  # by which those may be out


def function(name: str, budget: int) -> Case:
    problem = problems.PROBLEMS[name]
    return Case(
        lambda seed, **x: {"y": problems.noisy(name, np.array([[*x.values()]]), 1, np.random.default_rng(seed)).item()},
        {f"x{i}": (0.0, 1.0) for i in range(problem.dim)},
        budget,
        lambda **x: problem.mean(np.array([[*x.values()]])).item(),
        problem.minimum,
        np.nan,
    )


CASES = {name: EVERY_CASE[name] for name in ("branin", "clinic", "success", "skewed", "counts")}
CASES |= {"camel": function("camel", 120), "rosenbrock": function("rosenbrock", 200), "kink": function("kink", 120)}


def true_totals(name: str, space: Space) -> np.ndarray:
    """By Jansen's estimator."""

    def means(points: np.ndarray) -> np.ndarray:
        return np.array([CASES[name].truth(**space.settings(point)) for point in space.spread(points)])

    first, second = np.hsplit(qmc.Sobol(2 * len(space), rng=0).random(POINTS), 2)
    before = means(first)
    changes = [means(np.where(is_moved, second, first)) - before for is_moved in np.eye(len(space), dtype=bool)]
    return np.mean(np.square(changes), axis=1) / 2 / before.var()


def verdicts(name: str, seed: int) -> tuple[float, ...]:
    case = CASES[name]
    result = study(case, seed)
    worst, indices, totals = result.worst, result.sobol(), true_totals(name, result.space)
    is_held = (indices["total_lower"] - SLACK <= totals) & (totals <= indices["total_upper"] + SLACK)
    return holds(worst.interval, case.truth(**worst.x)), float(is_held.mean())


def main(seeds: str = "10") -> None:
    shares = {name: over_seeds(verdicts, name, seeds).mean(1) for name in CASES}
    shares["All"] = np.mean(list(shares.values()), axis=0)
    rows = [[name, *map("{:.0%}".format, held)] for name, held in shares.items()]
    publish(
        "bad settings", ["Case", "The worst setting's interval held", "The total indices' held"], rows, seeds == "10"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
