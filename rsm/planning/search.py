"""The next runs of the search, or the reason why it is over."""

import math
from typing import NamedTuple

import numpy as np

from rsm.checks import Array
from rsm.goals.knowledge import Knowledge
from rsm.observe.sites import MAX_SITES, collapse
from rsm.planning.acquisition import choose
from rsm.planning.confirmation import baseline_runs
from rsm.planning.limits import Allowance
from rsm.planning.pilot import PILOT_SHARE, open_pilot, site_limit
from rsm.planning.problem import Problem
from rsm.planning.replication import replicates, second_looks
from rsm.planning.seeds import Batch, batched
from rsm.planning.survey import Modeller, Survey
from rsm.space.coding import Setting


class Step(NamedTuple):
    """The settings to run next and the best predicted response, or the reason why there are none.

    With neither, the search waits for results. So does a reason that is not ``at_once``, before any answer is given.
    """

    batches: list[Batch]
    best: float | None = None
    reason: str | None = None
    at_once: bool = True
    kind: str = "search"


_SPENT = Step([], reason="the budget is spent")


class Search:
    """One step, as the runs that the ``survey`` counts as finished call for it."""

    def __init__(self, problem: Problem, survey: Survey, modeller: Modeller, allowance: Allowance, index: int) -> None:
        self._problem, self._survey, self._modeller, self._allowance = problem, survey, modeller, allowance
        self._rng = np.random.default_rng([problem.seed, index])

    def _batched(self, settings: list[Setting]) -> list[Batch]:
        return batched(settings, self._problem.runs_on_a_seed)

    def more_pilot(self, size: int, made: int) -> Step | None:
        """After so many runs of an open pilot: the next, or ``None`` once it has had its share of any limit."""
        problem, allowance, latest = self._problem, self._allowance, self._survey.latest()
        sequence = open_pilot(problem, self._survey.known_before(), 0)
        settings = sequence.settings[made : made + size]
        is_needed = made < sequence.fewest
        share = 1 - allowance.fresh_share if is_needed else PILOT_SHARE
        amounts = [limit.room(latest) - (1 - share) * limit.total for limit in allowance.limits]
        most = max(sequence.fewest - made, int(PILOT_SHARE * problem.budget) - made, 0)
        batches = self._within(self._batched(settings[: max(min(most, allowance.runs // 2), 0)]), amounts)
        return Step(batches, kind="pilot") if batches else None

    def step(self, size: int) -> Step:
        """Up to so many runs, within what the budget and the limits leave to the search."""
        problem, goal, allowance = self._problem, self._problem.goal, self._allowance
        left, fresh = allowance.runs, goal.confirmation_size(problem.budget)
        reserve = fresh + problem.baseline_size
        least_reserve = min(fresh, goal.answers) + baseline_runs(problem, deterministic=True)
        if left <= least_reserve or (left <= reserve and not _replicates_agree(self._survey)):
            return _SPENT
        knowledge = self._modeller.knowledge(self._survey)
        size = min(size, left - (least_reserve if knowledge and knowledge.deterministic else reserve))
        if size <= 0:
            return _SPENT
        if not allowance.limits:
            return self._chosen(knowledge, size, left - reserve)

        answer = goal.recommend(knowledge) if knowledge else None
        last = self._survey.latest() if answer is None else answer[None]
        amounts = [allowance.for_search(limit, last) for limit in allowance.limits]
        recent = self._survey.runs.points[-size:] if len(self._survey.runs) else last
        counts = [amount / lim.costs.mean(recent).mean() for amount, lim in zip(amounts, allowance.limits, strict=True)]
        exhausted = Step([], reason=allowance.limits[int(np.argmin(counts))].reason)
        if min(counts) <= 0:
            return exhausted
        step = self._chosen(knowledge, size, min(left - reserve, math.ceil(min(counts))))
        batches = self._within(step.batches, amounts)
        return exhausted if step.batches and not batches else step._replace(batches=batches)

    def spare(self, size: int) -> Step:
        """Runs for the time in which the last fresh ones finish. They serve the gap, and any next sitting."""
        allowance, size = self._allowance, min(size, self._allowance.runs)
        time, latest = allowance.time, self._survey.latest()
        assert time
        typical = float(time.costs.mean(latest).mean())
        amounts = [time.room_until(typical, typical) if lim is time else lim.room(latest) for lim in allowance.limits]
        if size <= 0 or min(amounts) <= 0:
            return Step([])
        step = self._chosen(self._modeller.knowledge(self._survey), size, size)
        return Step(self._within(step.batches, amounts), kind="spare")

    def _within(self, batches: list[Batch], amounts: list[float]) -> list[Batch]:
        """The leading runs that each limit's amount pays for. Past the first, they also keep to its step."""
        space, settings = self._problem.space, [setting for batch in batches for setting in batch]
        points: Array = space.to_unit(space.codes(settings))
        count = len(settings)
        for limit, amount in zip(self._allowance.limits, amounts, strict=True):
            totals = np.cumsum(limit.costs.mean(points))
            count = min(count, int(np.sum(totals <= amount)), max(int(np.sum(totals <= limit.step)), 1))
        starts = np.cumsum([0, *map(len, batches)]).tolist()
        return [batch[: count - start] for batch, start in zip(batches, starts, strict=False) if start < count]

    def _chosen(self, knowledge: Knowledge | None, size: int, to_come: int) -> Step:
        """``to_come`` is about how many runs the search has left, these among them."""
        problem, survey, space = self._problem, self._survey, self._problem.space
        if knowledge is None:
            return Step(self._batched(list(map(space.settings, space.spread(self._rng.random((size, len(space))))))))
        settings, unsettled = ([], False) if knowledge.deterministic else replicates(problem, survey)
        settings = (second_looks(knowledge, survey) + settings)[:size]
        if reason := self._reached(knowledge):
            return Step(self._batched(settings), reason=None if settings or unsettled else reason)
        own_sites = len(set(survey.site[survey.runs.rounds >= 0]))
        room = min(site_limit(problem) - own_sites, MAX_SITES - 1 - len(survey.sites))
        # A round may take twice its share of the sites left, since later rounds replicate more.
        share = room if knowledge.deterministic else int(np.ceil(2 * room * size / max(to_come, 2 * size)))
        chosen, best = choose(problem, knowledge, survey, size - len(settings), share, self._rng, self._allowance.price)
        if settings or chosen:
            return Step(self._batched(settings) + chosen, best)
        reason = "every setting has been run" if room > 0 else "the limit on distinct settings is reached"
        return Step([], reason=reason, at_once=False)

    def _reached(self, knowledge: Knowledge) -> str | None:
        """The quick models are surer than those of the findings will be, so a tolerance is checked with those too."""
        goal = self._problem.goal
        reason = goal.reached(knowledge) if goal.may_stop else None
        return goal.reached(self._modeller.thorough(knowledge)) if reason and self._problem.tolerance else reason


def _replicates_agree(survey: Survey) -> bool:
    """Whether the simulator may be deterministic, without fitting a model."""
    good = survey.is_finished & survey.runs.good(survey.response)
    return not good.any() or not collapse(survey.runs.points[good], survey.runs.values(survey.response)[good]).noisy
