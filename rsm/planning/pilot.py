"""How a budget is divided, and the first two rounds."""

import numpy as np

from rsm.checks import Array
from rsm.planning.history import Problem
from rsm.space.design import is_exact, orthogonal_lhs


def default_round_size(workers: int, budget: int) -> int:
    """Enough to keep the workers busy, but small enough for the study to learn between rounds."""
    return max(8, min(3 * workers, budget // 10))


def confirmation_size(goal: str, budget: int) -> int:
    """The runs kept back for the recommendation."""
    return 0 if goal == "explore" else max(3, budget // 10)


def smallest_budget(d: int, goal: str) -> int:
    """Two runs at each of d + 3 sites, two more to search with, and the confirmation."""
    return 2 * (d + 3) + 2 + confirmation_size(goal, 2 * (d + 3) + 2)


def site_limit(d: int) -> int:
    """The most sites that a study opens. Beyond it, runs replicate, which costs the model nothing."""
    return int(np.clip(150 * d, 400, 1200))


def pilot(problem: Problem, earlier_sites: int) -> tuple[Array, Array]:
    """The runs of rounds 0 and 1, on the unit cube. Round 0 visits every site, since round 2 sees it alone."""
    d, budget = len(problem.space), problem.budget
    if earlier_sites >= 5 * d + 3:
        return np.empty((0, d)), np.empty((0, d))
    runs = max(min(0.3 * budget, 34 * d), min(2 * problem.round_size, budget / 2)) - 2 * earlier_sites
    sites = int(np.clip(runs // 2, d + 3, site_limit(d) // 2))
    exact = 2 ** ((sites - 1).bit_length() - 1) + 1
    if exact >= max(d + 3, 0.55 * sites) and is_exact(exact, d):
        sites = exact
    points = problem.space.spread(orthogonal_lhs(sites, d, seed=problem.seed))
    replicates = max(2, int(runs // sites))
    first = sites * max(1, replicates // 2) + (sites // 2 if replicates % 2 else min(3, sites // 2))
    points = np.tile(points, (replicates, 1))
    return points[:first], points[first:]
