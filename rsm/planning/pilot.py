"""How a budget is divided, and the first two rounds."""

import numpy as np

from rsm.checks import Array
from rsm.goals.goal import Goal
from rsm.model.sites import enough_sites
from rsm.planning.problem import Problem
from rsm.space.design import is_exact

_PILOT_SHARE, _PILOT_RUNS_PER_FACTOR = 0.3, 34  # of the budget, up to two runs at 17 sites for each factor
_EXACT_SHARE = 0.9  # an exactly orthogonal design is preferred while it has this share of the sites wanted
_EARLY_REPLICATES = 3  # in round 0 at least, so that the first model can tell noise from signal


def default_round_size(workers: int, budget: int) -> int:
    """Enough to keep the workers busy, but small enough for the study to learn between rounds."""
    return max(8, min(3 * workers, budget // 10))


def _fewest_sites(d: int) -> int:
    """A plane has d + 1 terms, and two more sites show how well it fits."""
    return d + 3


def smallest_budget(d: int, goal: Goal) -> int:
    """Two runs at each of the fewest sites, two more to search with, and the confirmation."""
    search = 2 * _fewest_sites(d) + 2
    return search + goal.confirmation_size(search)


def site_limit(d: int) -> int:
    """The most sites that a study opens. Beyond it, runs replicate, which costs the model nothing."""
    return int(np.clip(150 * d, 400, 1200))


def pilot(problem: Problem, earlier_sites: int) -> tuple[Array, Array]:
    """The runs of rounds 0 and 1, on the unit cube. Round 0 visits every site, since round 2 sees it alone."""
    d, budget = len(problem.space), problem.budget
    if earlier_sites >= enough_sites(d):
        return np.empty((0, d)), np.empty((0, d))
    usual = min(_PILOT_SHARE * budget, _PILOT_RUNS_PER_FACTOR * d)
    two_rounds = min(2 * problem.round_size, budget / 2)
    runs = max(usual, two_rounds) - 2 * earlier_sites
    sites = int(np.clip(runs // 2, _fewest_sites(d), site_limit(d) // 2))
    exact = 2 ** ((sites - 1).bit_length() - 1) + 1  # the largest size of Ye's construction that fits
    if max(_fewest_sites(d), _EXACT_SHARE * sites) <= exact and is_exact(exact, d):
        sites = exact
    replicates = max(2, int(runs // sites))
    extra = sites // 2 if replicates % 2 else min(_EARLY_REPLICATES, sites // 2)
    first = sites * (replicates // 2) + extra
    points = np.tile(problem.space.design(sites, problem.seed), (replicates, 1))
    return points[:first], points[first:]
