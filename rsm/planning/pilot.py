"""How a budget is divided, and the first two rounds."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from rsm.checks import Array
from rsm.observe.sites import MAX_SHARED_SITES, enough_sites
from rsm.planning.problem import Problem
from rsm.space.coding import Setting
from rsm.space.design import design_size, is_exact
from rsm.space.space import Space

PILOT_ROUNDS = 2
SMALLEST_ROUND = 8
_BEYOND = 0.1  # of a range, from which a point is too far out for the known sites to speak for it
PILOT_SHARE, _PILOT_RUNS_PER_FACTOR = 0.3, 20  # of the budget, and at most
_REPLICATED_SHARE = 0.1  # of the pilot: enough to tell noise from signal, while more sites show more valleys and edges
_EXACT_SHARE = 0.9  # an exactly orthogonal design is preferred while it has this share of the sites wanted
_KEPT_FOR_ANSWERS = 20  # sites, for recommendations
_MOST_ROUNDS = 60  # more would cost planning time, and gain little
_MOST_PLANS = 36  # on demand, where a plan has newer results than a round has, and so may be larger
_EARLY_REPLICATES = 3  # in round 0 at least, so that the first model can tell noise from signal


def default_round_size(workers: int, budget: int, d: int) -> int:
    """Enough to keep the workers busy and to hold a design, but small enough for the study to learn between rounds."""
    return max(SMALLEST_ROUND, min(max(3 * workers, design_size(d), budget // _MOST_ROUNDS), budget // 10))


def least_round(problem: Problem, spent: int) -> int:
    """Of a plan whose size the budget does not fix. It grows with the study, so that plans stay few."""
    return max(SMALLEST_ROUND, problem.runs_on_a_seed, min(problem.budget // _MOST_PLANS, spent // 8))


def most_pending(problem: Problem) -> int:
    """Runs that a search has under way, however many workers are free: as many as two of the largest rounds."""
    return PILOT_ROUNDS * max(SMALLEST_ROUND, problem.budget // 10)


def _fewest_sites(space: Space) -> int:
    """Two more than a plane has terms, to show how well it fits; or every combination of some choices."""
    return int(min(space.freedom + 3, space.combinations if space.labelled.all() else math.inf))


def smallest_budget(problem: Problem) -> int:
    """Two runs at each of the fewest sites and at any start, two more to search with, and the fresh runs."""
    search = 2 * (_fewest_sites(problem.space) + (problem.start is not None)) + 2
    return search + problem.goal.confirmation_size(search) + problem.with_budget(search).baseline_size


def site_limit(problem: Problem) -> int:
    """The most sites that a study opens. Beyond it, runs replicate, which costs the model nothing."""
    return int(np.clip(150 * len(problem.space), 400, MAX_SHARED_SITES - _KEPT_FOR_ANSWERS))


def pilot(problem: Problem, known: Array, runs_left: int) -> list[list[Setting]]:
    """The runs of a question's first rounds, beside the ``known`` sites. Each begins with any settings of today."""
    space, today = problem.space, [] if problem.start is None else [problem.start]
    known = known[space.contains(known)]
    if len(known) >= min(enough_sites(len(space)), space.combinations):
        parts = [design[_unvisited(space, known, design)] for design in _design(problem, 0)]
    else:
        parts = list(_design(problem, len(known)))
    rounds = [today + list(map(space.settings, points)) for points in parts]
    if runs_left < problem.budget:  # a changed question leaves half of what it has left to the search
        share = max(runs_left - problem.goal.confirmation_size(problem.budget) - problem.baseline_size, 0) // 2
        return [rounds[0][:share], rounds[1][: max(share - len(rounds[0]), 0)]]
    return rounds


class OpenPilot(NamedTuple):
    """``settings`` that are spread evenly wherever they are cut off, and the ``fewest`` that a search needs."""

    settings: list[Setting]
    fewest: int


def open_pilot(problem: Problem, known: Array, least: int) -> OpenPilot:
    """For a study that cannot tell beforehand how many runs it affords: Sobol points, some of which are run again.

    With a fidelity, new settings get short runs, and those that are run again get each longer one in turn, which
    shows the bias. The sequence is long enough for ``least`` workers where that is more than the usual pilot.
    """
    space, today = problem.space, [] if problem.start is None else [problem.start]
    saved = 2 * int(space.contains(known).sum())
    fewest = max(2 * _fewest_sites(space) - saved, 0) + len(today)
    usual = min(_PILOT_RUNS_PER_FACTOR * space.freedom, 2 * space.combinations)
    length = int(max(usual - saved, fewest, least))
    fresh, runs = iter(space.sample(length, np.random.default_rng(problem.seed))), list[Array]()
    rungs = itertools.cycle(space.rungs[::-1])
    for number in range(length):
        repeats = _EARLY_REPLICATES if number < SMALLEST_ROUND or space.fidelity else 1
        new = SMALLEST_ROUND - repeats  # in each stretch of the smallest round's length
        if number % SMALLEST_ROUND < new:
            runs.append(space.at_fidelity(next(fresh), space.rungs[0]))
        else:
            runs.append(space.at_fidelity(runs[number - new], next(rungs)))
    return OpenPilot(today + list(map(space.trial, runs)), fewest)


def _unvisited(space: Space, known: Array, points: Array) -> np.ndarray:
    """Whether each point has a level that no known site has, or lies well beyond them all in some factor."""
    beyond = np.abs(points - np.clip(points, known.min(0), known.max(0))) > _BEYOND
    unseen = np.column_stack([~np.isin(column, theirs) for column, theirs in zip(points.T, known.T, strict=True)])
    return np.where(space.labelled, unseen, beyond).max(1)


def _design(problem: Problem, known_sites: int) -> tuple[Array, Array]:
    """The two rounds, on the unit cube. The third is planned from the first alone, so that is the larger."""
    space, budget, fewest = problem.space, problem.budget, _fewest_sites(problem.space)
    usual = min(PILOT_SHARE * budget, _PILOT_RUNS_PER_FACTOR * space.freedom)
    if space.labelled.all() and space.combinations <= usual / 2:  # two runs of each; the search replicates better
        usual = 2 * space.combinations
    runs = int(max(usual, min(PILOT_ROUNDS * problem.round_size, budget / 2)) - 2 * known_sites)
    most = int(min(site_limit(problem) // 2, space.combinations if space.labelled.all() else math.inf))
    if space.labelled.all() or problem.relative_error or runs <= 2 * fewest:
        sites = _preferring_exact(space, max(min(runs // 2, most), fewest))
        points = np.tile(space.design(sites, problem.seed), (max(2, runs // sites), 1))
        first = min(len(points) // 2 + _EARLY_REPLICATES, len(points) - 1)
        return points[:first], points[first:]
    later = min(problem.round_size, runs // 2)
    replicates = max(_EARLY_REPLICATES, int(_REPLICATED_SHARE * runs))
    sites = _preferring_exact(space, max(min(runs - later - replicates, most // 2), fewest))
    first_round = np.resize(
        space.design(sites, problem.seed), (max(runs - later, sites + _EARLY_REPLICATES), len(space))
    )
    second_round = space.sample(later, np.random.default_rng(problem.seed))[: min(later, most // 2)]
    return first_round, np.resize(second_round, (runs - len(first_round), len(space)))


def _preferring_exact(space: Space, sites: int) -> int:
    """The largest size of Ye's construction that fits, if it is nearly as many."""
    exact = 2 ** ((sites - 1).bit_length() - 1) + 1
    suits = max(_fewest_sites(space), _EXACT_SHARE * sites) <= exact and is_exact(exact, len(space))
    return exact if suits and not space.labelled.all() else sites
