"""Choosing one round's runs: greedily, each pick allowing for those before it."""

import numpy as np

from rsm.checks import Array
from rsm.goals.goal import Goal
from rsm.goals.knowledge import Knowledge, Prospects
from rsm.model.sites import group
from rsm.planning.survey import Survey
from rsm.space.space import Setting

_REPLICATE = 0.9  # a replicate wins at this share of the best new site's worth: it also measures the noise
_PAIR = 0.3  # the noise share above which a new site gets two runs, for the same reason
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
    best, first_site = goal.best_so_far(prospects), len(prospects.points) - len(survey.sites)
    noisy = not knowledge.deterministic
    settings: list[Setting] = []
    while len(settings) < runs:
        worth = _worth(goal, prospects)
        again = np.where(prospects.tried & noisy, worth, -np.inf)
        new = np.where(~prospects.tried & (new_sites > 0), worth, -np.inf)
        if again.max() == new.max() == -np.inf:
            break
        if again.max() >= _REPLICATE * new.max():
            index, count = int(again.argmax()), 1
        else:
            index, new_sites = int(new.argmax()), new_sites - 1
            paired = noisy and prospects.noise_share()[index] > _PAIR
            count = min(2 if paired else 1, runs - len(settings))
        if index < first_site:
            settings += [knowledge.space.settings(prospects.points[index])] * count
        else:
            settings += [survey.settings[index - first_site]] * count
        prospects.expect(index, count)
    return settings, best
