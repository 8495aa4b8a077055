"""A study's runs by site, and models of them that are cheap enough for every round."""

import numpy as np

from rsm.checks import Array
from rsm.goals.knowledge import Constraint, Knowledge
from rsm.model.candidates import Candidate, weigh
from rsm.model.failures import Failures
from rsm.model.mixture import Mixture
from rsm.model.quick import at_modes, still_fits
from rsm.model.sites import collapse, group
from rsm.planning.history import History
from rsm.planning.problem import Problem
from rsm.runs.runs import Runs

_GROWTH = 1.2  # parameters are tuned anew each time the runs grow by this factor
_FEWEST_TUNED_RUNS, _FEWEST_TUNED_SITES = 60, 5  # below these each round tunes anew: it is cheap, and changes much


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
    """

    def __init__(self, problem: Problem, history: History, horizon: int) -> None:
        everything = Runs(problem.space, history.runs)
        self.response, self.runs = history.response(problem), everything.where(everything.placed)
        self.is_finished = self.runs.rounds < horizon
        self.finished = self.runs.where(self.is_finished)
        self.sites, self.site = group(self.runs.points)
        firsts = [self.runs.rows[row] for row in np.unique(self.site, return_index=True)[1]]
        self.settings = [{name: run.x[name] for name in problem.space.names} for run in firsts]
        pending = np.bincount(self.site[~self.is_finished], minlength=len(self.sites))
        successes = np.bincount(self.site, self.is_finished & ~self.runs.failed, len(self.sites))
        # A site whose runs all failed is no longer unexplored, though the model has no value for it.
        self.awaited = np.maximum(pending, successes == 0)


class Modeller:
    """Fits models for the planner. It remembers nothing that it could not work out again from the runs."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._tuned: dict[str, tuple[int, list[Candidate]]] = {}

    def knowledge(self, survey: Survey, *, tune: bool = False) -> Knowledge | None:
        """Models of the finished runs, or ``None`` if too few have succeeded. ``tune`` insists on new parameters."""
        runs, constraints = survey.finished, self._problem.constraints
        models = []
        for name in [survey.response, *constraints]:
            good = runs.good(name)
            points, values = runs.points[good], runs.values(name)[good]
            if len(group(points)[0]) < 2:
                return None
            models.append(self._model(name, points, values, tune))
        bounded = list(map(Constraint, models[1:], constraints.values()))
        return Knowledge(runs.space, models[0], bounded, Failures(runs.points, runs.failed))

    def _model(self, name: str, points: Array, values: Array, tune: bool) -> Mixture:
        """Conditioned on all the runs, with parameters tuned on a leading share that depends on their number alone."""
        sites = collapse(points, values)
        size = int(_GROWTH ** int(np.log(len(values)) / np.log(_GROWTH)))
        if not tune and size >= _FEWEST_TUNED_RUNS and len(group(points[:size])[0]) >= _FEWEST_TUNED_SITES:
            if self._tuned.get(name, (0,))[0] != size:
                self._tuned[name] = size, weigh(collapse(points[:size], values[:size]))
            if still_fits(self._tuned[name][1], sites):
                return at_modes(self._tuned[name][1], sites)
        return at_modes(weigh(sites), sites)
