"""Choosing one round's runs: greedily, each pick allowing for those before it."""

import numpy as np

from rsm.checks import Array
from rsm.goals.goal import Goal
from rsm.goals.knowledge import Knowledge, Prospects
from rsm.model.sites import group
from rsm.planning.survey import Survey
from rsm.space.space import Setting

_AGAIN = 0.5  # of a point's worth, for each time that this round has it: a neighbour tells of the slope as well
_TIE_BREAK = 1e-9  # keeps the candidates in some order where none is safe


def _prospects(goal: Goal, knowledge: Knowledge, survey: Survey, candidates: Array) -> Prospects:
    """Of the candidates that are no site yet, and then of the sites, with the awaited runs allowed for."""
    site = group(np.vstack([survey.sites, candidates]))[1]
    first = np.sort(np.unique(site, return_index=True)[1])
    untried = candidates[first[first >= len(survey.sites)] - len(survey.sites)]
    points = np.vstack([untried, survey.sites])
    prospects = Prospects(knowledge, points, np.arange(len(points)) >= len(untried), min(goal.references, len(points)))
    for position in np.flatnonzero(survey.awaited).tolist():
        prospects.expect(len(untried) + position, survey.awaited[position])
    return prospects


def _worth(goal: Goal, prospects: Prospects) -> Array:
    """The goal's worth, less the risk of failure. Where the goal sees nothing to gain, runs go where least is known."""
    worth = goal.worth(prospects) * prospects.safety**2
    if not worth.max() > 0:
        worth = prospects.objective.variance() * (prospects.safety + _TIE_BREAK)
    return np.where(prospects.runnable, worth, -np.inf)


def choose(
    goal: Goal, knowledge: Knowledge, survey: Survey, runs: int, new_sites: int, rng: np.random.Generator
) -> tuple[list[Setting], float | None]:
    """Up to ``runs`` settings, at most ``new_sites`` of them new, and the best predicted response so far."""

    def rank(points: Array) -> Array:
        first_look = _prospects(goal, knowledge, survey, points)
        return first_look.points[np.argsort(-_worth(goal, first_look), kind="stable")]

    candidates = goal.candidates(knowledge, rank, rng) if new_sites > 0 else survey.sites[:0]
    prospects = _prospects(goal, knowledge, survey, candidates)
    best, points = goal.best_so_far(prospects), prospects.points
    picks = np.zeros(len(points))
    settings: list[Setting] = []
    while len(settings) < runs:
        allowed = np.where(prospects.tried, not knowledge.deterministic, new_sites > 0)
        worth = np.where(allowed, _worth(goal, prospects) * _AGAIN**picks, -np.inf)
        index = int(worth.argmax())
        if worth[index] == -np.inf:
            break
        new_sites -= not prospects.tried[index]
        picks[index] += 1
        prospects.expect(index, 1)
        settings.append(survey.setting_at(points[index]))
    return settings, best
