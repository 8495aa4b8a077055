"""A study's runs by site, and models of them that are cheap enough for every round."""

from dataclasses import replace

import numpy as np

from rsm.checks import Array
from rsm.goals.knowledge import Constraint, Knowledge
from rsm.goals.optimise import Optimise
from rsm.model.failures import Failures
from rsm.model.fitting import fit
from rsm.model.forms import Options
from rsm.model.smooth import Effort
from rsm.model.surrogate import Surrogate
from rsm.observe.sharing import same_seed
from rsm.observe.sites import SAME, collapse, group
from rsm.planning.history import History
from rsm.planning.problem import Problem
from rsm.runs.runs import Runs
from rsm.space.coding import Setting

_GROWTH = 1.5  # parameters are tuned anew each time the runs grow by this factor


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


def _tuning_size(survey: Survey) -> int:
    """The finished runs up to the last round that brought `_GROWTH` times as many as at the tuning before."""
    size = 0
    for end in np.cumsum(np.unique(survey.finished.rounds, return_counts=True)[1]).tolist():
        size = end if end - survey.inherited >= _GROWTH * (size - survey.inherited) else size
    return size


class Modeller:
    """Fits models for the planner. It remembers nothing that it could not work out again from the runs.

    Models are conditioned on the latest runs, with forms and parameters tuned on a leading share that depends on their
    number alone.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem, self._options = problem, Options(for_optimum=isinstance(problem.goal, Optimise))
        self._tuned: tuple[int, Knowledge | None] | None = None

    def knowledge(self, survey: Survey, tuned_before: int | None = None) -> Knowledge | None:
        """Models of the finished runs, or ``None`` if too few have succeeded.

        They are tuned on the rounds before ``tuned_before``, and by default up to where the runs last grew enough.
        """
        runs = survey.finished
        size = _tuning_size(survey) if tuned_before is None else int(np.sum(runs.rounds < tuned_before))
        if self._tuned is None or self._tuned[0] != size:
            self._tuned = size, self._update(None, runs.where(np.arange(len(runs)) < size), survey.response)
        return self._tuned[1] if size == len(runs) else self._update(self._tuned[1], runs, survey.response)

    def thorough(self, quick: Knowledge) -> Knowledge:
        """Of the same runs, with the parameters integrated over, as the findings will have it."""
        effort = Effort("gibbs", self._problem.seed)
        objective, *others = (fit(model.sites, effort, self._options) for model in quick.models)
        constraints = list(map(Constraint, others, self._problem.constraints.values()))
        return replace(quick, objective=objective, constraints=constraints)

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
            models.append((old.models[position].updated(sites) if old else None) or fit(sites, options=self._options))
        objective, *others = models[: 1 + len(further)]
        bounded = list(map(Constraint, models[1 + len(further) :], constraints.values()))
        failures = Failures.of(runs.points, runs.failed, runs.space.levels, like=old.failures if old else None)
        return Knowledge(runs.space, objective, bounded, failures, all(m.deterministic for m in models), others)
