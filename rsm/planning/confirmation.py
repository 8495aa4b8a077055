"""Fresh runs at the recommendation. They come in parts, so that one which proves bad does not take them all."""

from dataclasses import replace

import numpy as np

from rsm.checks import Array
from rsm.goals.knowledge import Knowledge
from rsm.goals.optimise import FEWEST_CONFIRMED
from rsm.goals.trade import Trade
from rsm.observe.sites import group
from rsm.planning.history import History, Round
from rsm.planning.problem import Problem
from rsm.planning.seeds import Batch, batched
from rsm.planning.survey import Modeller, Survey
from rsm.runs.runs import Runs
from rsm.space.coding import Setting

_PARTS, _SMALLEST_PART = 3, 4


def confirm(
    problem: Problem, history: History, modeller: Modeller, planned: Round
) -> tuple[Round, Setting, int] | None:
    """The next round of fresh runs at a recommendation, its setting and their number; ``None`` if none are needed.

    They take what is left of the budget, unless a tolerance may have stopped the search to save that.
    """
    size, (rows, standing) = problem.goal.confirmation_size(problem.budget), history.confirmation()
    left = problem.budget - history.spent()
    if left <= 0 or history.baseline():
        return None
    survey, fresh = Survey(problem, history, len(history.rounds)), Runs(problem.space, rows)
    knowledge = modeller.knowledge(survey, tuned_before=rows[0].round if rows else len(history.rounds))
    if knowledge is None:
        return None
    left = max(left - baseline_runs(problem, knowledge.deterministic), standing is None)
    if standing is None:
        point = problem.goal.recommend(knowledge)
    else:
        point = _instead(problem, knowledge, fresh, survey.response) if left >= FEWEST_CONFIRMED else None
    if point is not None:
        there = knowledge.objective.at(point[None])
        setting, planned = (
            survey.setting_at(point),
            replace(planned, best=float(there.mean[0]), std=float(there.std[0])),
        )
    elif standing is None or (knowledge.deterministic and not fresh.failed.all()):
        return None
    else:
        setting, planned, size = rows[0].x, replace(planned, best=standing.best, std=standing.std), size - len(rows)
    wanted = min(left, 1 if knowledge.deterministic else size if problem.tolerance else left)
    part = max(_SMALLEST_PART, problem.goal.confirmation_size(problem.budget) // _PARTS)
    on_trial = point is not None or knowledge.failures.located
    count = part if on_trial and wanted >= part + FEWEST_CONFIRMED else wanted
    return (planned, setting, count) if count > 0 else None


def confirm_front(problem: Problem, history: History, modeller: Modeller) -> list[Batch]:
    """What is left of the budget, in turn at a few settings along the front. A little more goes to the same ones."""
    goal, left, made = problem.goal, problem.budget - history.spent(), history.on_front()
    assert isinstance(goal, Trade)
    survey = Survey(problem, history, len(history.rounds))
    knowledge = modeller.knowledge(survey, tuned_before=len(history.rounds)) if left > 0 else None
    if knowledge is None or (made and knowledge.deterministic):
        return []
    points = group(Runs(problem.space, made).points)[0] if made else goal.showcase(knowledge, left)
    settings = list(map(survey.setting_at, points))
    runs = settings if knowledge.deterministic else (settings * left)[:left]
    return batched(runs, len(settings) if problem.common_seeds else 1)


def baseline_runs(problem: Problem, deterministic: bool) -> int:
    """One run is enough where there is no noise."""
    return min(problem.baseline_size, 1) if deterministic else problem.baseline_size


def baseline_seeds(problem: Problem, history: History) -> list[int | None]:
    """For each fresh run at today's settings, the seed that it shares with one at the recommendation, if any."""
    fresh = history.confirmation()[0]
    if not fresh or fresh[0].x == problem.start or history.baseline():
        return []
    count = min(problem.baseline_size, len(fresh), problem.budget - history.spent())
    return [run.seed if problem.common_seeds else None for run in fresh[:count]]


def _instead(problem: Problem, knowledge: Knowledge, fresh: Runs, response: str) -> Array | None:
    """The point to which the recommendation gives way, if its fresh runs fail too often or show it to be bad."""
    if fresh.failed.mean() > knowledge.failures.tolerated:
        return problem.goal.recommend(knowledge)
    values, point = fresh.values(response), fresh.points[0]
    if fresh.failed.all():
        return None
    return problem.goal.give_way(knowledge, point, knowledge.objective.estimate(point, values[np.isfinite(values)]))
