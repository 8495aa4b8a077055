"""A study's runs by site, and models of them that are cheap enough for every round."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rsm.checks import Array
from rsm.goals.focus import refocused
from rsm.goals.knowledge import Constraint, Knowledge
from rsm.model.failures import Failures
from rsm.model.fitting import AUTOMATIC, STURDY, Effort, fit
from rsm.model.surrogate import Surrogate
from rsm.observe.sharing import same_seed
from rsm.observe.sites import SAME, Sites, collapse, group
from rsm.planning.history import History
from rsm.planning.pilot import PILOT_ROUNDS
from rsm.planning.problem import Problem
from rsm.runs.runs import Runs
from rsm.space.coding import Setting

_GROWTH = 1.3  # parameters are tuned anew each time the runs grow by this factor
_LOCAL_GROWTH = 1.2  # and sooner where the runs that count keep changing
_NEARBY, _NEARBY_PER_FACTOR = 400, 10  # sites in a local model, whose time grows as their cube
_FEWEST_TUNED_RUNS = 30  # below these each round tunes anew: it is cheap, and changes much


class _Models(NamedTuple):
    """Of all the runs; and of those near the best settings, if that predicts them better."""

    everywhere: Knowledge
    near: Knowledge | None


class Survey:
    """The runs that fit the present factors. Only those of the rounds before ``horizon`` count as finished.

    Attributes
    ----------
    runs, finished
        All of them, and those that count as finished.
    sites, site, settings
        The distinct points; each run's position among them; and each one's setting as it was run.
    awaited
        How many runs at each site no model has seen.
    inherited
        How many finished runs were made for another question.
    """

    def __init__(self, problem: Problem, history: History, horizon: int) -> None:
        everything = Runs(problem.space, history.runs)
        self.response, self.runs = history.response(problem), everything.where(everything.placed)
        self.is_finished = self.runs.rounds < horizon
        self.finished = self.runs.where(self.is_finished)
        changed = history.first_round()
        self.inherited = int(np.sum(self.finished.rounds < changed)) if changed else 0
        self.sites, self.site = group(self.runs.points)
        firsts = [self.runs.rows[row] for row in np.unique(self.site, return_index=True)[1]]
        self.settings = [problem.space.with_fixed(run.x) for run in firsts]
        pending = np.bincount(self.site[~self.is_finished], minlength=len(self.sites))
        successes = np.bincount(self.site, self.is_finished & ~self.runs.failed, len(self.sites))
        # A site whose runs all failed is no longer unexplored, though the model has no value for it.
        self.awaited = np.maximum(pending, successes == 0)

    def awaited_batches(self) -> list[dict[int, int]]:
        """The awaited runs, as counts by site: those of each shared seed, and then the others a site at a time."""
        pending = np.flatnonzero(~self.is_finished)
        shared = [self.site[pending[runs]] for runs in same_seed(self.runs.seeds[pending]) if len(runs) > 1]
        alone = self.awaited - sum(np.bincount(sites, minlength=len(self.sites)) for sites in shared)
        batches = [dict.fromkeys(sites.tolist(), 1) for sites in shared]
        return batches + [{site: alone[site]} for site in np.flatnonzero(alone).tolist()]

    def site_at(self, point: Array) -> int | None:
        """The position of the site that a point is, if it is one."""
        distances = np.abs(self.sites - point).max(1)
        return int(distances.argmin()) if distances.min(initial=SAME) < SAME else None

    def setting_at(self, point: Array) -> Setting:
        """A replicate has exactly the setting that was run before, if that may still be run."""
        space, site = self.runs.space, self.site_at(point)
        return self.settings[site] if site is not None and space.runnable(self.sites[site]) else space.settings(point)


class Modeller:
    """Fits models for the planner. It remembers nothing that it could not work out again from the runs.

    Models are conditioned on the latest runs, with forms and parameters tuned on a leading share that depends on their
    number alone.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._tuned: dict[bool, tuple[int, _Models | None]] = {}

    def knowledge(self, survey: Survey, *, focused: bool, tune: bool = False) -> Knowledge | None:
        """Models of the finished runs, or ``None`` if too few have succeeded.

        ``focused`` allows a model of the runs near the best settings alone, and ``tune`` insists on new parameters.
        """
        runs, local = survey.finished, focused and self._problem.goal.local
        growth = _LOCAL_GROWTH if local else _GROWTH
        size = survey.inherited + int(growth ** int(np.log(max(len(runs) - survey.inherited, 1)) / np.log(growth)))
        tuned = None
        if not tune and size >= _FEWEST_TUNED_RUNS:
            if local not in self._tuned or self._tuned[local][0] != size:
                self._tuned[local] = size, self._fit(runs.where(np.arange(len(runs)) < size), survey.response, local)
            tuned = self._tuned[local][1]
        if tuned is None:
            fitted = self._fit(runs, survey.response, local, focused)
            return (fitted.near or fitted.everywhere) if fitted else None
        return self._update(tuned.near if focused and tuned.near else tuned.everywhere, runs, survey.response, local)

    def thorough(self, quick: Knowledge) -> Knowledge:
        """Of the same runs, with the parameters integrated over, as the findings will have it."""
        objective, *others = (fit(model.sites, Effort("gibbs", self._problem.seed)) for model in quick.models)
        constraints = list(map(Constraint, others, self._problem.constraints.values()))
        return replace(quick, objective=objective.sharpened(), constraints=constraints)

    def _fit(self, runs: Runs, response: str, local: bool, focused: bool = True) -> _Models | None:
        everywhere = self._update(None, runs, response, local)
        if everywhere is None:
            return None
        return _Models(everywhere, refocused(self._problem.goal, everywhere) if focused else None)

    def _update(self, old: Knowledge | None, runs: Runs, response: str, local: bool) -> Knowledge | None:
        """Condition the ``old`` models on these runs where they still suit them, and fit anew where not."""
        constraints, further, focus = self._problem.constraints, self._problem.further, old.focus if old else None
        models: list[Surrogate] = []
        deterministic = True
        for position, name in enumerate([response, *further, *constraints]):
            good = runs.good(name)
            if len(group(runs.points[good])[0]) < 2:
                return None
            named = self._problem.standard_error if position == 0 else None
            errors = runs.where(good).errors(named) if named else None
            sites = collapse(runs.points[good], runs.values(name)[good], errors, runs.seeds[good], runs.space.levels)
            deterministic &= sites.deterministic
            if local:
                sites = _around_latest(sites, runs)
            elif focus is not None and position == 0:
                sites = sites.within(focus)
            conditioned = old.models[position].condition(sites) if old else None
            models.append(conditioned or fit(sites, options=STURDY if local else AUTOMATIC))
        objectives, bounded = (
            models[: 1 + len(further)],
            list(map(Constraint, models[1 + len(further) :], constraints.values())),
        )
        deterministic &= all(model.deterministic for model in models)
        failures = Failures(runs.points, runs.failed, runs.space.levels)
        return Knowledge(runs.space, objectives[0], bounded, failures, deterministic, focus, objectives[1:])


def _around_latest(sites: Sites, runs: Runs) -> Sites:
    """The sites nearest to the middle of the last two rounds. Until the search has begun, the best may be anywhere."""
    if runs.rounds.max() < PILOT_ROUNDS:
        return sites.thinned()
    latest = runs.points[runs.rounds >= runs.rounds.max() - 1]
    return sites.nearest(np.median(latest, axis=0), max(_NEARBY, _NEARBY_PER_FACTOR * len(runs.space)))
