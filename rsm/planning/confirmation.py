"""Fresh runs at the recommendation."""

from dataclasses import replace

import numpy as np

from rsm.goals.knowledge import Knowledge
from rsm.planning.history import History, Round
from rsm.planning.problem import Problem
from rsm.planning.survey import Survey
from rsm.space.space import Setting

_PARTS, _SMALLEST_PART = 3, 4  # fresh runs come in parts, so that a bad recommendation does not take them all
_FEWEST_FOR_ANOTHER = 3  # runs left, below which no other setting could be confirmed
_SAME_POINT = 1e-12  # of a range: a site, but for rounding


def confirm(
    problem: Problem, history: History, survey: Survey, knowledge: Knowledge, planned: Round
) -> tuple[Round, list[Setting]] | None:
    """The next fresh runs, or ``None`` if no more are needed. A recommendation that fails too often gives way."""
    left = problem.budget - history.spent()
    fresh, standing = history.confirmation()
    failures = sum(run.status == "failed" for run in fresh)
    if standing and (failures <= knowledge.failures.tolerated * len(fresh) or left < _FEWEST_FOR_ANOTHER):
        if knowledge.deterministic and failures < len(fresh):
            return None
        setting, planned = fresh[0].x, replace(planned, best=standing.best, std=standing.std)
    else:
        point = problem.goal.recommend(knowledge)
        if point is None:
            return None
        mean, variance = knowledge.objective.moments(point[None])
        planned = replace(planned, best=float(mean[0]), std=float(np.sqrt(variance[0])))
        gaps = np.abs(survey.sites - point).max(1)
        setting = survey.settings[gaps.argmin()] if gaps.min() < _SAME_POINT else problem.space.settings(point)
    if knowledge.deterministic:
        return planned, [setting]
    part = max(_SMALLEST_PART, problem.goal.confirmation_size(problem.budget) // _PARTS)
    in_parts = knowledge.failures.located and left >= part + _FEWEST_FOR_ANOTHER
    return planned, [setting] * (part if in_parts else left)
