"""Limits on a study's time and on the cost of its runs, and how many more runs they allow."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rsm.checks import Array
from rsm.goals.optimise import CONFIRMED_SHARE
from rsm.planning.costs import Costs
from rsm.planning.problem import MAX_BUDGET, Problem
from rsm.planning.survey import Survey
from rsm.runs.runs import Runs

OUT_OF_TIME, OUT_OF_COST = "the time limit was reached", "the limit on its runs' cost was reached"

_RISK = 0.02  # that some fresh run is still going at the time limit, which would leave the answer unconfirmed
_MOST_MARGIN = 0.4  # of the time limit: past that, a surer confirmation would leave little to confirm
_DRIVER_SECONDS = 0.01  # to plan, send and store one run, however quick it is
_SURE = 3.0  # standard deviations by which the runs' total cost is expected to stay within its limit
_STEPS = 12  # plans at least, over which a limit on cost is spent, so that the study learns as it goes
_MOST_FREE = 60  # runs that tell no cost, or 0: as many as a study makes before it gives up on failures
_SHORTEST = 0.02  # of a full run's cost: the least that a short one is taken to cost, where nothing tells


class Clock(NamedTuple):
    """This sitting's time ``limit`` and what is ``left`` of it, in seconds, and how many runs go at once."""

    limit: float
    left: float
    workers: int


class Demand(NamedTuple):
    """A call to plan from whatever has finished, until ``at_least`` runs are pending, and within any ``clock``."""

    at_least: int
    clock: Clock | None = None


def _places(runs: Runs) -> Array:
    """Runs that were made for another question cost as much as ever. One that lacks a factor stands at its middle."""
    return np.where(np.isfinite(runs.points), runs.points, runs.space.middle)


class Limit(ABC):
    """A ``total`` amount, of which each run takes its `Costs`. One plan takes a ``step`` at most."""

    reason: str
    total: float
    step: float = math.inf

    def __init__(self, costs: Costs, survey: Survey) -> None:
        self.costs, self.committed = costs, float(costs.mean(survey.runs.points[~survey.is_finished]).sum())

    @abstractmethod
    def room(self, last: Array) -> float:
        """The amount that may still be planned, if the last runs are at these points and must surely fit."""

    def runs_at(self, points: Array) -> int:
        """How many runs that is, in turn at these points."""
        return max(0, math.floor(self.room(points) / self.costs.mean(points).mean() + 1e-6))


class TimeLimit(Limit):
    """In seconds of one worker."""

    reason = OUT_OF_TIME

    def __init__(self, costs: Costs, survey: Survey, clock: Clock) -> None:
        super().__init__(costs, survey)
        self._clock, self.total = clock, clock.limit * clock.workers
        self._pending = int(np.sum(~survey.is_finished))

    def _margin(self, last: Array) -> tuple[float, float]:
        """How long before the end runs at these points must start to be sure to finish, and how long one takes."""
        typical = float(self.costs.mean(last).max())
        margin = min(self.costs.margin(last, self._clock.workers, _RISK), _MOST_MARGIN * self._clock.limit)
        return max(margin, typical), typical

    def is_too_late(self, last: Array) -> bool:
        """Whether even a free worker could not be sure to finish a run at these points."""
        return self._clock.left <= self._margin(last)[0]

    def room(self, last: Array) -> float:
        return self.room_until(*self._margin(last))

    def runs_at(self, points: Array) -> int:
        """In whole waves, since a run that is queued may wait for as long as one takes."""
        (margin, typical), (_, left, workers) = self._margin(points), self._clock
        waves = math.floor((left - margin) / typical) + 1
        return max(0, workers * waves - max(self._pending, math.ceil(self.committed / typical - 0.5)))

    def room_until(self, margin: float, typical: float) -> float:
        """The work that can start ``margin`` seconds before the end, when each worker takes up one more run."""
        _, left, workers = self._clock
        return workers * (left - margin + typical) - self.committed if left > margin else 0.0


class CostLimit(Limit):
    """In the units of ``run_cost``. A run that has not told its cost counts as expected."""

    reason = OUT_OF_COST

    def __init__(self, costs: Costs, survey: Survey, told: Array, total: float) -> None:
        """``told`` has the cost of each of the survey's `Survey.made` runs, or NaN."""
        super().__init__(costs, survey)
        spent = np.nansum(told) + costs.mean(_places(survey.made)[np.isnan(told)]).sum()
        self.total, self.step, self._left = total, total / _STEPS, total - float(spent)

    def room(self, last: Array) -> float:
        """A sum of n costs of about c has the standard deviation c √n × their variation. What is left is n c."""
        doubt = self.costs.variation * math.sqrt(max(self._left, 0) * self.costs.mean(last).max())
        return self._left - self.committed - _SURE * doubt


class Allowance:
    """What a study may still spend, as the runs that count as finished show it."""

    def __init__(self, problem: Problem, survey: Survey, demand: Demand | None) -> None:
        self._problem, self._survey, self._demand = problem, survey, demand
        self.clock = demand.clock if demand else None
        self.spent = int(np.sum(survey.everything.rounds >= 0))
        self.runs = 0 if problem.run_cost_limit and self.is_unbounded else problem.budget - self.spent

    @cached_property
    def _seconds(self) -> Costs | None:
        """Each worker's first run may have spent its time compiling, so those are left out once there are others."""
        runs, workers = self._survey.finished, self.clock.workers if self.clock else 1
        seconds = np.array([run.seconds * run.planned for run in runs.rows])
        timed = np.flatnonzero(seconds)
        timed = timed[workers:] if len(timed) >= 3 * workers else timed
        amounts = np.maximum(seconds[timed], _DRIVER_SECONDS * workers)
        return Costs(runs.points[timed], amounts, runs.space.levels) if len(timed) else None

    @cached_property
    def _told_costs(self) -> Array:
        """Of the study's own finished runs, also failed ones; NaN where a run told none."""
        told = np.array([run.responses.get(self._problem.run_cost or "", np.nan) for run in self._survey.made.rows])
        return np.where(np.isfinite(told) & (told >= 0), told, np.nan)

    @cached_property
    def _told(self) -> Costs | None:
        made, told = self._survey.made, self._told_costs
        is_known = ~np.isnan(told)
        return Costs(_places(made)[is_known], told[is_known], made.space.levels) if (told > 0).any() else None

    @property
    def is_unbounded(self) -> bool:
        """Whether only a limit on cost could end the study, and so many runs have told none that it never will."""
        is_alone = self._problem.budget >= MAX_BUDGET and not self.clock
        return is_alone and self._told is None and len(self._survey.made) >= _MOST_FREE

    @cached_property
    def time(self) -> TimeLimit | None:
        """Once some run has shown how long it takes."""
        return TimeLimit(self._seconds, self._survey, self.clock) if self.clock and self._seconds else None

    @cached_property
    def limits(self) -> list[Limit]:
        """Those besides the budget, as far as some run has shown its cost."""
        total = self._problem.run_cost_limit
        cost = CostLimit(self._told, self._survey, self._told_costs, total) if total and self._told else None
        return [limit for limit in (cost, self.time) if limit]

    @cached_property
    def price(self) -> Callable[[Array], Array] | None:
        """What runs at some points cost, where that should steer the search.

        Wall time does so only in a study that timing shapes anyway. Otherwise a run costs as much as its fidelity.
        """
        space = self._problem.space
        if self._problem.run_cost:
            return self._told.mean if self._told else None
        if (self.clock or (self._demand and space.fidelity)) and self._seconds:
            return self._seconds.mean
        return (lambda points: np.maximum(space.share_of_full(points), _SHORTEST)) if space.fidelity else None

    @property
    def fresh_share(self) -> float:
        """Of each limit, kept back for fresh runs: as of a budget, a tenth, and half as much again for a start."""
        problem = self._problem
        return (1.5 if problem.baseline_size else 1) / CONFIRMED_SHARE if problem.goal.confirmation_size(0) else 0.0

    def for_search(self, limit: Limit, answer: Array) -> float:
        """The amount that a limit leaves to the search, if fresh runs are to confirm an answer like these points."""
        problem = self._problem
        fewest = problem.goal.confirmation_size(0) + problem.with_budget(0).baseline_size
        each, room = float(limit.costs.mean(answer).mean()), limit.room(answer)
        surely = min(room, limit.runs_at(answer) * each) if limit is self.time else room
        return min(room - self.fresh_share * limit.total, surely - fewest * each)

    def runs_at(self, points: Array, in_any_case: int = 0) -> int:
        """How many runs may go in turn to some points. With no time for any, so many are tried ``in_any_case``."""
        counts = (limit.runs_at(points) or (in_any_case if limit is self.time else 0) for limit in self.limits)
        return min(self.runs, *counts) if self.limits else self.runs

    def as_budget(self, fresh: int, point: Array) -> Problem:
        """The problem with the budget that its limits amount to, if they allow so many ``fresh`` runs at a point."""
        whole = (limit.total / limit.costs.mean(point)[0] for limit in self.limits)
        budget = min(fresh / self.fresh_share, *whole) if self.limits else math.inf
        return self._problem.with_budget(round(min(budget, self._problem.budget)))

    def portion(self, wanted: int, free: int) -> int:
        """Under a time limit fresh runs go out a few at a time, so that the last are planned knowing the time."""
        return min(wanted, max(free, min(wanted // 3, self.spent // 8), 1)) if self.clock else wanted
