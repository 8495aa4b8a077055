"""A study's runs by site, and models of them that are cheap enough for every round."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from rsm.checks import Array
from rsm.goals.knowledge import Constraint, Knowledge
from rsm.goals.optimise import Optimise
from rsm.model.failures import Failures
from rsm.model.fidelity import at_least, lowest_rung, most_telling
from rsm.model.fitting import fit
from rsm.model.forms import Options
from rsm.model.smooth import Effort
from rsm.model.surrogate import Surrogate
from rsm.observe.sharing import same_seed
from rsm.observe.sites import MOST_TUNED, SAME, Sites, collapse, group
from rsm.planning.history import History
from rsm.planning.problem import Problem
from rsm.runs.runs import Run, Runs
from rsm.space.coding import Setting

_GROWTH = 1.5  # parameters are tuned anew each time the runs grow by this factor
_GROWTH_OF_MANY = 2.5  # the same in a timely plan, past as many runs as a tuning takes in
_GROWTH_FOR_ANSWER = 1.2  # and before a timely recommendation
_LATEST = 16  # runs


class Survey:
    """The runs that fit the present factors. Only those of the rounds before ``horizon`` can count as finished.

    It ``is_timely`` if the plan need not be the same another time.

    Attributes
    ----------
    everything, runs, finished
        All of the study's runs; those that fit; and those of them that count as finished.
    sites, site, settings
        The distinct points; each run's position among them; and each one's setting as it was run.
    awaited
        How many runs at each site no model has seen.
    inherited
        How many finished runs were made for another question.
    """

    def __init__(self, problem: Problem, history: History, horizon: int, is_timely: bool = False) -> None:
        self._horizon, self.is_timely = horizon, is_timely
        self.everything = everything = Runs(problem.space, history.runs)
        self.response, self.runs = history.response(problem), everything.where(everything.placed)
        self.is_finished = (self.runs.rounds < horizon) & ~self.runs.pending
        self.finished = self.runs.where(self.is_finished)
        self._first_round = changed = history.first_round()
        self.inherited = int(np.sum(self.finished.rounds < changed)) if changed else 0
        self.sites, self.site = group(self.runs.points)
        firsts = [self.runs.rows[row] for row in np.unique(self.site, return_index=True)[1]]
        self.settings = [problem.space.with_fixed(run.x) for run in firsts]
        pending = np.bincount(self.site[~self.is_finished], minlength=len(self.sites))
        successes = np.bincount(self.site, self.is_finished & ~self.runs.failed, len(self.sites))
        # A site whose runs all failed is no longer unexplored, though the model has no value for it.
        self.awaited = np.maximum(pending, successes == 0)

    @cached_property
    def made(self) -> Runs:
        """The runs that the study planned and that count as finished, whether or not they fit the present factors."""
        runs = self.everything
        return runs.where((runs.rounds >= 0) & (runs.rounds < self._horizon) & ~runs.pending)

    def known_before(self) -> Array:
        """The sites that were run before the present question was asked, or not by the study."""
        return self.sites[np.unique(self.site[self.runs.rounds < self._first_round])]

    def latest(self) -> Array:
        """Runnable points like those of the last runs, which stand for where the answer will lie."""
        space = self.runs.space
        return space.snap(self.runs.points[-_LATEST:] if len(self.runs) else space.middle[None])

    def awaited_batches(self) -> tuple[list[np.ndarray], np.ndarray]:
        """The sites of the awaited runs on each shared seed, and each site's number of other awaited runs."""
        pending = np.flatnonzero(~self.is_finished)
        shared = [self.site[pending[runs]] for runs in same_seed(self.runs.seeds[pending]) if len(runs) > 1]
        alone = self.awaited - sum(np.bincount(sites, minlength=len(self.sites)) for sites in shared)
        return shared, alone

    def site_at(self, point: Array) -> int | None:
        """The position of the site that a point is, if it is one."""
        distances = np.abs(self.sites - point).max(1)
        return int(distances.argmin()) if distances.min(initial=SAME) < SAME else None

    def setting_at(self, point: Array) -> Setting:
        """A replicate has exactly the setting that was run before, if that may still be run."""
        space, site = self.runs.space, self.site_at(point)
        return self.settings[site] if site is not None and space.triable(self.sites[site]) else space.trial(point)


def _tuning_size(survey: Survey) -> int:
    """The finished runs up to the last round that brought `_GROWTH` times as many as at the tuning before."""
    size = 0
    for end in np.cumsum(np.unique(survey.finished.rounds, return_counts=True)[1]).tolist():
        size = end if end - survey.inherited >= _GROWTH * (size - survey.inherited) else size
    return size


class Modeller:
    """Fits models for the planner. Models are conditioned on the latest runs, with forms and parameters tuned on fewer.

    Those are a leading share that depends on the runs' number alone, so that a new modeller would give the same models.
    For a timely plan they are whichever the last tuning had, while that is recent enough.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem, self._options = problem, Options(for_optimum=isinstance(problem.goal, Optimise))
        self._tuned: tuple[list[Run], Knowledge | None] | None = None

    def knowledge(self, survey: Survey, tuned_before: int | None = None) -> Knowledge | None:
        """Models of the finished runs, or ``None`` if too few have succeeded.

        They are tuned on the rounds before ``tuned_before``, and by default up to where the runs last grew enough.
        """
        runs = survey.finished
        if survey.is_timely:
            tuning = runs
            is_current = self._is_recent(survey, tuned_before)
        else:
            size = _tuning_size(survey) if tuned_before is None else int(np.sum(runs.rounds < tuned_before))
            tuning = runs.where(np.arange(len(runs)) < size)
            is_current = self._tuned is not None and self._tuned[0] == tuning.rows
        if self._tuned is None or not is_current:
            self._tuned = tuning.rows, self._update(None, tuning, survey.response)
        rows, tuned = self._tuned
        return tuned if len(rows) == len(runs) else self._update(tuned, runs, survey.response)

    def _is_recent(self, survey: Survey, tuned_before: int | None) -> bool:
        """Whether the last tuning's runs still stand, and are most of those that a new one would have."""
        if self._tuned is None or self._tuned[1] is None:
            return False
        tuned, now = self._tuned[0], {run.id: run for run in survey.finished.rows}
        if tuned_before is None:
            count, growth = len(now), _GROWTH_OF_MANY if len(tuned) >= MOST_TUNED else _GROWTH
        else:
            count, growth = int(np.sum(survey.finished.rounds < tuned_before)), _GROWTH_FOR_ANSWER
        has_grown = count - survey.inherited >= growth * (len(tuned) - survey.inherited) and count > len(tuned)
        return not has_grown and all(now.get(run.id) == run for run in tuned)

    def thorough(self, quick: Knowledge) -> Knowledge:
        """Of the same runs, with the parameters integrated over, as the findings will have it."""
        effort = Effort("gibbs", self._problem.seed)
        objective, *others = (fit(model.sites, effort, self._options) for model in quick.models)
        constraints = list(map(Constraint, others, self._problem.constraints.values()))
        return replace(quick, objective=objective, constraints=constraints)

    def _model(self, old: Surrogate | None, sites: Sites) -> Surrogate:
        space, quick = self._problem.space, partial(fit, options=self._options)
        if not space.fidelity:
            return (old.updated(sites) if old else None) or quick(sites)
        column = space.index(space.fidelity)
        updated = old.updated(at_least(sites, column, lowest_rung(old, column))) if old else None
        return updated or most_telling(sites, column, space.rungs, quick)

    def _update(self, old: Knowledge | None, runs: Runs, response: str) -> Knowledge | None:
        """Condition the ``old`` models on these runs where they still suit them, and fit anew where not."""
        constraints, further = self._problem.constraints, self._problem.further
        models: list[Surrogate] = []
        for position, name in enumerate([response, *further, *constraints]):
            good = runs.good(name)
            if not good.any():
                return None
            named = self._problem.standard_error if position == 0 else None
            errors = runs.where(good).errors(named) if named else None
            sites = collapse(runs.points[good], runs.values(name)[good], errors, runs.seeds[good], runs.space.levels)
            if len(sites.x) < 2:
                return None
            models.append(self._model(old.models[position] if old else None, sites))
        objective, *others = models[: 1 + len(further)]
        bounded = list(map(Constraint, models[1 + len(further) :], constraints.values()))
        failures = Failures.of(runs.points, runs.failed, runs.space.levels, like=old.failures if old else None)
        return Knowledge(runs.space, objective, bounded, failures, all(m.deterministic for m in models), others)
