"""Choosing one round's runs: greedily, each pick allowing for those before it."""

import numpy as np

from rsm.checks import Array
from rsm.goals.goal import Goal
from rsm.goals.knowledge import Knowledge, Prospects
from rsm.observe.sites import group
from rsm.planning.problem import Problem
from rsm.planning.seeds import Batch
from rsm.planning.survey import Survey
from rsm.space.design import even_parts

_PAIR = 2  # runs on a seed at least, or sharing that the model has not seen yet would never show
_AGAIN = 0.5  # of a point's worth, for each time that this round has it: a neighbour tells of the slope as well
_TIE_BREAK = 1e-9  # keeps the candidates in some order where none is safe


def _prospects(goal: Goal, knowledge: Knowledge, survey: Survey, candidates: Array) -> Prospects:
    """Of the candidates that are no site yet, and then of the sites, with the awaited runs allowed for."""
    site = group(np.vstack([survey.sites, candidates]))[1]
    first = np.sort(np.unique(site, return_index=True)[1])
    untried = candidates[first[first >= len(survey.sites)] - len(survey.sites)]
    points = np.vstack([untried, survey.sites])
    prospects = Prospects(knowledge, points, np.arange(len(points)) >= len(untried), min(goal.references, len(points)))
    for batch in survey.awaited_batches():
        for position, runs in batch.items():
            prospects.expect(len(untried) + position, runs)
        prospects.change_seed()
    return prospects


def _worth(goal: Goal, prospects: Prospects) -> Array:
    """The goal's worth, less the risk of failure. Where the goal sees nothing to gain, runs go where least is known."""
    worth = goal.worth(prospects) * prospects.safety**2
    if not worth.max() > 0:
        worth = prospects.objective.variance() * (prospects.safety + _TIE_BREAK)
    return np.where(prospects.runnable, worth, -np.inf)


def choose(
    problem: Problem, knowledge: Knowledge, survey: Survey, runs: int, new_sites: int, rng: np.random.Generator
) -> tuple[list[Batch], float | None]:
    """Up to ``runs`` settings, at most ``new_sites`` of them new, and the best predicted response so far."""
    goal = problem.goal

    def rank(points: Array) -> Array:
        first_look = _prospects(goal, knowledge, survey, points)
        return first_look.points[np.argsort(-_worth(goal, first_look), kind="stable")]

    designs = goal.designs(knowledge, runs, rng) if 0 < runs <= new_sites else []
    designed = [_settings(design, survey, repeats=not knowledge.deterministic) for design in designs]
    left = runs - sum(map(len, designed))
    candidates = goal.candidates(knowledge, rank, rng) if min(left, new_sites) > 0 else survey.sites[:0]
    prospects = _prospects(goal, knowledge, survey, candidates)
    best = goal.best_so_far(prospects)
    picked = _pick(problem, prospects, left, new_sites - (runs - left), repeats=not knowledge.deterministic)
    batches = designed + [list(map(survey.setting_at, prospects.points[batch])) for batch in picked]
    if not problem.common_seeds:
        return [[setting] for batch in batches for setting in batch], best
    return [batch for batch in batches if batch], best


def _settings(design: Array, survey: Survey, repeats: bool) -> Batch:
    """The distinct ones; without ``repeats``, only those that were never run."""
    return [survey.setting_at(point) for point in group(design)[0] if repeats or survey.site_at(point) is None]


def _pick(problem: Problem, prospects: Prospects, runs: int, new_sites: int, repeats: bool) -> list[list[int]]:
    """Positions among the prospects, by seed.

    A seed is left once a further run on it is worth less than its runs have been on average, which makes the most of
    each run (Charnov 1976). So many runs share a large offset, and few where each seed has a slope of its own.
    """
    goal, size = problem.goal, even_parts(runs, problem.runs_on_a_seed)[0]
    again = 1 if all(problem.space.levels) else _AGAIN  # levels without order have no slope
    picks, batches = np.zeros(len(prospects.points)), []
    while left := runs - int(picks.sum()):
        batch: list[int] = []
        worths: list[float] = []
        while len(batch) < min(size, left):
            allowed = np.where(prospects.tried, repeats, new_sites > 0)
            allowed[batch] = False
            worth = np.where(allowed, _worth(goal, prospects) * again**picks, -np.inf)
            index = int(worth.argmax())
            if worth[index] == -np.inf or (len(batch) >= _PAIR and worth[index] < np.mean(worths)):
                break
            new_sites -= not prospects.tried[index]
            picks[index] += 1
            prospects.expect(index, 1)
            batch.append(index)
            worths.append(worth[index])
        if not batch:
            break
        batches.append(batch)
        prospects.change_seed()
    return batches
