"""How a budget is divided, and the first two rounds."""

from dataclasses import replace

import numpy as np

from rsm.checks import Array
from rsm.model.sites import MAX_SHARED_SITES, enough_sites
from rsm.planning.problem import Problem
from rsm.space.design import design_size, is_exact
from rsm.space.space import Setting

_PILOT_SHARE, _PILOT_RUNS_PER_FACTOR = 0.3, 34  # of the budget, up to two runs at 17 sites for each factor
_EXACT_SHARE = 0.9  # an exactly orthogonal design is preferred while it has this share of the sites wanted
_LOCAL_RUNS_PER_FACTOR = 12  # a local search needs only a place to begin, and learns more from its own runs
_KEPT_FOR_ANSWERS = 20  # sites, for recommendations
_MOST_ROUNDS = 60  # more would cost planning time, and gain little
_EARLY_REPLICATES = 3  # in round 0 at least, so that the first model can tell noise from signal


def default_round_size(workers: int, budget: int, d: int) -> int:
    """Enough to keep the workers busy and to hold a design, but small enough for the study to learn between rounds."""
    return max(8, min(max(3 * workers, design_size(d), budget // _MOST_ROUNDS), budget // 10))


def _fewest_sites(d: int) -> int:
    """A plane has d + 1 terms, and two more sites show how well it fits."""
    return d + 3


def smallest_budget(problem: Problem) -> int:
    """Two runs at each of the fewest sites and at any start, two more to search with, and the fresh runs."""
    search = 2 * (_fewest_sites(len(problem.space)) + (problem.start is not None)) + 2
    return search + problem.goal.confirmation_size(search) + replace(problem, budget=search).baseline_size


def site_limit(problem: Problem) -> int:
    """The most sites that a study opens. Beyond it, runs replicate, which costs the model nothing."""
    if problem.goal.local:
        return MAX_SHARED_SITES - _KEPT_FOR_ANSWERS
    return int(np.clip(150 * len(problem.space), 400, 1200))


def pilot(problem: Problem, earlier_sites: int) -> list[list[Setting]]:
    """The runs of rounds 0 and 1. Each begins with today's settings, if there are any."""
    today = [] if problem.start is None else [problem.start]
    return [today + list(map(problem.space.settings, points)) for points in _design(problem, earlier_sites)]


def _design(problem: Problem, earlier_sites: int) -> tuple[Array, Array]:
    """On the unit cube. Round 0 visits every site, since round 2 sees it alone."""
    d, budget = len(problem.space), problem.budget
    if earlier_sites >= enough_sites(d):
        return np.empty((0, d)), np.empty((0, d))
    usual = min(_PILOT_SHARE * budget, (_LOCAL_RUNS_PER_FACTOR if problem.goal.local else _PILOT_RUNS_PER_FACTOR) * d)
    two_rounds = min(2 * problem.round_size, budget / 2)
    runs = max(usual, two_rounds) - 2 * earlier_sites
    sites = int(np.clip(runs // 2, _fewest_sites(d), site_limit(problem) // 2))
    exact = 2 ** ((sites - 1).bit_length() - 1) + 1  # the largest size of Ye's construction that fits
    if max(_fewest_sites(d), _EXACT_SHARE * sites) <= exact and is_exact(exact, d):
        sites = exact
    replicates = max(2, int(runs // sites))
    extra = sites // 2 if replicates % 2 else min(_EARLY_REPLICATES, sites // 2)
    first = sites * (replicates // 2) + extra
    points = np.tile(problem.space.design(sites, problem.seed), (replicates, 1))
    return points[:first], points[first:]
