"""Fresh runs at the recommendation. They come in parts, so that one which proves bad does not take them all."""

from dataclasses import replace

import numpy as np

from rsm.checks import Array
from rsm.goals.knowledge import Knowledge
from rsm.planning.history import History, Round
from rsm.planning.problem import Problem
from rsm.planning.survey import Modeller, Survey
from rsm.runs.runs import Runs
from rsm.space.space import Setting

_PARTS, _SMALLEST_PART = 3, 4
_FEWEST_FOR_ANOTHER = 3  # runs left, below which no other setting could be confirmed


def confirm(
    problem: Problem, history: History, modeller: Modeller, planned: Round
) -> tuple[Round, list[Setting]] | None:
    """The next fresh runs, or ``None`` if no more are needed."""
    left, (rows, standing) = problem.budget - history.spent(), history.confirmation()
    survey, fresh = Survey(problem, history, len(history.rounds)), Runs(problem.space, rows)
    knowledge = modeller.knowledge(survey, focused=True, tune=standing is None)
    if knowledge is None:
        return None
    if standing is None:
        point = problem.goal.recommend(knowledge)
    else:
        point = _instead(problem, knowledge, fresh, survey.response) if left >= _FEWEST_FOR_ANOTHER else None
    if point is not None:
        mean, std = knowledge.objective.moments(point[None])
        setting, planned = survey.setting_at(point), replace(planned, best=float(mean[0]), std=float(std[0]))
    elif standing is None or (knowledge.deterministic and not fresh.failed.all()):
        return None
    else:
        setting, planned = rows[0].x, replace(planned, best=standing.best, std=standing.std)
    if knowledge.deterministic:
        return planned, [setting]
    part = max(_SMALLEST_PART, problem.goal.confirmation_size(problem.budget) // _PARTS)
    on_trial = point is not None or knowledge.failures.located
    return planned, [setting] * (part if on_trial and left >= part + _FEWEST_FOR_ANOTHER else left)


def _instead(problem: Problem, knowledge: Knowledge, fresh: Runs, response: str) -> Array | None:
    """The point to which the recommendation gives way, if its fresh runs fail too often or show it to be bad."""
    if fresh.failed.mean() > knowledge.failures.tolerated:
        return problem.goal.recommend(knowledge)
    values, point = fresh.values(response), fresh.points[0]
    if fresh.failed.all():
        return None
    return problem.goal.give_way(knowledge, point, knowledge.objective.estimate(point, values[np.isfinite(values)]))
