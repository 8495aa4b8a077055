"""Fresh runs at the recommendation. They come in parts, so that one which proves bad does not take them all."""

import math
from dataclasses import replace

import numpy as np

from rsm.checks import Array
from rsm.goals.knowledge import Knowledge
from rsm.goals.optimise import FEWEST_CONFIRMED
from rsm.goals.trade import Trade
from rsm.observe.sites import group
from rsm.planning.history import History, Round
from rsm.planning.limits import Allowance
from rsm.planning.problem import Problem
from rsm.planning.seeds import Batch, batched
from rsm.planning.survey import Modeller, Survey
from rsm.runs.runs import Run, Runs
from rsm.space.coding import Setting

_PARTS, _SMALLEST_PART = 3, 4


class Confirmation:
    """The fresh runs that are due next. ``free`` is how many workers would take one at once."""

    def __init__(
        self, problem: Problem, history: History, survey: Survey, modeller: Modeller, allowance: Allowance, free: int
    ) -> None:
        self._problem, self._history, self._survey, self._modeller = problem, history, survey, modeller
        self._allowance = allowance
        is_shared = allowance.clock and problem.baseline_size  # then today's settings get a third of the workers
        self._free = math.ceil(2 * free / 3) if is_shared else free

    def at_recommendation(self, planned: Round) -> tuple[Round, list[Batch]] | None:
        """The next round of them, or ``None`` if none are needed.

        They take what is left of the budget, unless a tolerance may have stopped the search to save that.
        """
        problem, history, survey, allowance = self._problem, self._history, self._survey, self._allowance
        rows, standing = history.confirmation()
        if allowance.runs <= 0 or (history.baseline() and not allowance.clock):
            return None
        if standing and standing.settings and not allowance.runs_at(problem.space.locate(standing.settings[0])[None]):
            return None
        knowledge = self._modeller.knowledge(survey, tuned_before=rows[0].round if rows else len(history.rounds))
        if knowledge is None:
            return None

        # The setting: a first recommendation, the standing one, or one to which that gives way.
        judged = Runs(problem.space, _complete_rounds(rows))
        if standing is None:
            point = problem.goal.recommend(knowledge)
        else:
            is_in_time = self._left(standing, len(rows), knowledge)[0] >= FEWEST_CONFIRMED
            point = _instead(problem, knowledge, judged, survey.response) if is_in_time and len(judged) else None
        if point is not None:
            there = knowledge.objective.at(point[None])
            setting = survey.setting_at(point)
            planned = replace(planned, best=float(there.mean[0]), std=float(there.std[0]), settings=[setting])
        elif standing is None or (knowledge.deterministic and any(run.status != "failed" for run in rows)):
            return None
        else:
            planned = replace(planned, best=standing.best, std=standing.std, settings=standing.settings)

        # The number of runs.
        made = len(rows) if point is None else 0
        left, size = self._left(planned, made, knowledge, is_first=standing is None)
        wanted = min(left, 1 if knowledge.deterministic else size - made if problem.tolerance else left)
        part = max(_SMALLEST_PART, size // _PARTS, self._free)
        on_trial = point is not None or knowledge.failures.located or not len(judged)
        count = part if on_trial and wanted >= part + FEWEST_CONFIRMED else wanted
        count = allowance.portion(count, max(self._free, FEWEST_CONFIRMED - made))
        assert planned.settings
        return (planned, [planned.settings] * count) if count > 0 else None

    def _left(self, planned: Round, made: int, knowledge: Knowledge, is_first: bool = False) -> tuple[int, int]:
        """How many more runs a round's setting may have, and how many a confirmation usually has."""
        assert planned.settings
        point = self._problem.space.locate(planned.settings[0])[None]
        affordable = self._allowance.runs_at(point, in_any_case=FEWEST_CONFIRMED if is_first else 0)
        baseline = len(self._history.baseline()) if made else 0
        sized = self._allowance.as_budget(made + baseline + affordable, point)
        left = affordable - max(baseline_runs(sized, knowledge.deterministic) - baseline, 0)
        if is_first:  # confirming the answer comes before measuring its gain
            left = max(left, min(affordable, FEWEST_CONFIRMED if self._allowance.limits else 1))
        return left, sized.goal.confirmation_size(sized.budget)

    def along_front(self) -> tuple[list[Setting], list[Batch]]:
        """A few settings, and what is left of the budget in turn at them. A little more goes to the same ones."""
        problem, survey, allowance, made = self._problem, self._survey, self._allowance, self._history.on_front()
        goal = problem.goal
        assert isinstance(goal, Trade)
        tuned_before = made[0].round if made and survey.is_timely else len(self._history.rounds)
        knowledge = self._modeller.knowledge(survey, tuned_before) if allowance.runs > 0 else None
        if knowledge is None or (made and knowledge.deterministic):
            return [], []
        least = 0 if made else goal.confirmation_size(0)
        if made:
            points = group(Runs(problem.space, made).points)[0]
        else:
            points = goal.showcase(knowledge, max(allowance.runs_at(survey.latest(), least), 1))
        settings, left = list(map(survey.setting_at, points)), allowance.runs_at(points, least)
        count = allowance.portion(left, max(self._free, len(settings)))
        in_turn = [settings[(len(made) + number) % len(settings)] for number in range(count)]
        runs = settings[:left] if knowledge.deterministic else in_turn
        return settings, batched(runs, len(settings) if problem.common_seeds else 1) if runs else []

    def baseline_seeds(self, share: float = 1.0) -> list[int | None]:
        """For each next run at today's settings, the seed that it shares with one at the recommendation, if any.

        They are at most this share of the fresh runs there.
        """
        problem, allowance = self._problem, self._allowance
        fresh, made = self._history.confirmation()[0], len(self._history.baseline())
        if not (problem.start and fresh) or fresh[0].x == problem.start or (made and not allowance.clock):
            return []
        affordable = allowance.runs_at(problem.space.locate(problem.start)[None])
        count = min(min(problem.baseline_size, math.ceil(share * len(fresh))) - made, affordable)
        return [run.seed if problem.common_seeds else None for run in fresh[made : made + max(count, 0)]]


def baseline_runs(problem: Problem, deterministic: bool) -> int:
    """One run is enough where there is no noise."""
    return min(problem.baseline_size, 1) if deterministic else problem.baseline_size


def _complete_rounds(fresh: list[Run]) -> list[Run]:
    """Those of the rounds before the first that still has a run going. Its quick runs might be unlike the rest."""
    going = min((run.round for run in fresh if run.status == "pending"), default=np.inf)
    return [run for run in fresh if run.round < going]


def _instead(problem: Problem, knowledge: Knowledge, fresh: Runs, response: str) -> Array | None:
    """The point to which the recommendation gives way, if its fresh runs fail too often or show it to be bad."""
    if fresh.failed.mean() > knowledge.failures.tolerated:
        return problem.goal.recommend(knowledge)
    values, point = fresh.values(response), fresh.points[0]
    if fresh.failed.all():
        return None
    return problem.goal.give_way(knowledge, point, knowledge.objective.estimate(point, values[np.isfinite(values)]))
