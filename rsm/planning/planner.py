"""The next round of a study, from its history alone.

Round k is planned from the results of rounds up to k − 2, with round k − 1 taken as pending even if it has finished.
Workers stay busy while the model refits, and the plan never depends on who finished first. Only the decisions to
stop and to recommend wait for every result.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rsm.analysis.failures import Failures
from rsm.analysis.optimum import Constraint, best_point
from rsm.checks import Array
from rsm.model.assessment import assess
from rsm.model.candidates import Candidate, weigh
from rsm.model.mixture import Mixture
from rsm.model.quick import at_modes, one_thread, still_fits
from rsm.model.sites import MAX_SITES, collapse, group
from rsm.planning.acquisition import Knowledge, choose
from rsm.planning.history import History, Problem, Round, Run, run_seed, unit_points, values_of
from rsm.planning.pilot import confirmation_size, pilot, site_limit
from rsm.planning.replication import replicates_wanted

_GROWTH = 1.2  # parameters are tuned anew each time the runs grow by this factor

Plan = list[tuple[Round, list[Run]]]
Setting = dict[str, float]


class _Survey(NamedTuple):
    """The runs that fit the present factors, each one's site, and each site's setting as it was run."""

    runs: list[Run]
    site: np.ndarray
    settings: list[Setting]
    known: Knowledge | None


class Planner:
    """Plans rounds. It remembers nothing that it could not work out again, so a resumed study plans the same runs."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._tuned: dict[str, tuple[int, list[Candidate]]] = {}

    def finished(self, history: History) -> bool:
        """Whether the study has ended, under the present budget."""
        last = history.rounds[-1] if history.rounds else None
        return bool(last and last.kind == "stop" and last.note["budget"] >= self.problem.budget)

    @one_thread
    def plan(self, history: History) -> Plan:
        """The rounds to add now: none if the study has ended or must wait for results."""
        problem, index, pending = self.problem, len(history.rounds), history.pending()
        if self.finished(history) or any(run.round <= index - 2 for run in pending):
            return []
        if not history.rounds:
            rounds = pilot(problem, len(self._survey(history, 0, model=False).settings))
            return self._rounds(history, *(("pilot", list(map(problem.space.settings, x)), {}) for x in rounds))
        last, left = history.rounds[-1], problem.budget - history.spent()
        reason = last.note.get("reason") if last.note["budget"] == problem.budget else None
        if reason is None:
            # The second look, at every result, happens only if the first finds nothing more to do.
            for horizon in (index - 1, index):
                settings, note = self._search(history, horizon, left)
                if settings:
                    return self._rounds(history, ("search", settings, note))
                if pending:
                    return []
            reason = note["reason"]
        if pending:
            return []
        settings, note = self._confirm(history, left) if problem.goal != "explore" and left > 0 else ([], {})
        return self._rounds(history, ("confirm" if settings else "stop", settings, note | {"reason": reason}))

    def _rounds(self, history: History, *planned: tuple[str, list[Setting], dict[str, Any]]) -> Plan:
        plan, first = [], history.runs[-1].id + 1 if history.runs else 0
        for index, (kind, settings, note) in enumerate(planned, len(history.rounds)):
            runs = [
                Run(number, index, x, run_seed(self.problem.seed, number)) for number, x in enumerate(settings, first)
            ]
            plan.append((Round(kind, note | {"budget": self.problem.budget}), runs))
            first += len(runs)
        return plan

    def _model(self, name: str, runs: Sequence[Run], points: Array, tune: bool) -> Mixture | None:
        """Conditioned on all ``runs``, with parameters tuned on a leading share that depends on their number alone."""
        values = values_of(name, runs)
        points, values = points[np.isfinite(values)], values[np.isfinite(values)]
        if len(values) < 2 or len(group(points)[0]) < 2:
            return None
        sites = collapse(points, values)
        size = int(_GROWTH ** int(np.log(len(values)) / np.log(_GROWTH)))
        if not tune and size >= 60 and len(group(points[:size])[0]) >= 5:
            if self._tuned.get(name, (0,))[0] != size:
                self._tuned[name] = size, weigh(collapse(points[:size], values[:size]))
            if still_fits(self._tuned[name][1], sites):
                return at_modes(self._tuned[name][1], sites)
        return at_modes(weigh(sites), sites)

    def _survey(self, history: History, horizon: int, *, model: bool = True, tune: bool = False) -> _Survey:
        """What is known from the rounds before ``horizon``."""
        points = unit_points(self.problem.space, history.runs)
        usable = np.flatnonzero(np.isfinite(points).all(1))
        runs, points = [history.runs[row] for row in usable], points[usable]
        if not runs:
            return _Survey([], np.empty(0, int), [], None)
        sites, site = group(points)
        names = self.problem.space.names
        settings = [{name: runs[row].x[name] for name in names} for row in np.unique(site, return_index=True)[1]]
        count = sum(run.round < horizon for run in runs)
        modelled = [history.response(self.problem), *self.problem.constraints] if model else []
        fitted = [self._model(name, runs[:count], points[:count], tune) for name in modelled]
        models = [mixture for mixture in fitted if mixture]
        if not model or len(models) < len(fitted):
            return _Survey(runs, site, settings, None)
        failed = np.array([run.status == "failed" for run in runs[:count]])
        constraints = list(map(Constraint, models[1:], self.problem.constraints.values()))
        # A site whose runs all failed is no longer unexplored, though the model has no value for it.
        dead = np.bincount(site[:count], ~failed, len(sites)) == 0
        unseen = np.maximum(np.bincount(site[count:], minlength=len(sites)), dead)
        return _Survey(
            runs, site, settings, Knowledge(models[0], constraints, Failures(points[:count], failed), sites, unseen)
        )

    def _search(self, history: History, horizon: int, left: int) -> tuple[list[Setting], dict[str, Any]]:
        """The settings to run next, or the reason why there are none."""
        problem, d = self.problem, len(self.problem.space)
        reserve = confirmation_size(problem.goal, problem.budget)
        spent: tuple[list[Setting], dict[str, Any]] = [], {"reason": "the budget is spent"}
        if left <= min(reserve, 1) or (left <= reserve and not self._replicates_agree(history, horizon)):
            return spent
        survey, rng = self._survey(history, horizon), np.random.default_rng([problem.seed, len(history.rounds)])
        known = survey.known
        size = min(problem.round_size, left - (min(reserve, 1) if known and known.deterministic else reserve))
        if size <= 0:
            return spent
        if known is None:
            return list(map(problem.space.settings, problem.space.spread(rng.random((size, d))))), {}
        settings, unsettled = self._replicates(history, survey, horizon) if not known.deterministic else ([], False)
        settings = settings[:size]
        if problem.goal == "explore" and len(known.objective.sites.x) >= 5 * d + 3:
            found = assess(known.objective)
            if found.r2_ceiling >= 0.5 and found.r2 >= problem.target_r2 * found.r2_ceiling:
                if settings or not unsettled:
                    return settings, {} if settings else {"reason": "predictive R² reached its target"}
                return [], {}  # pending replicates will decide
        own = len({site for site, run in zip(survey.site, survey.runs, strict=True) if run.round >= 0})
        room = min(site_limit(d) - own, MAX_SITES - 1 - len(known.sites))
        share = room if known.deterministic else int(np.ceil(2 * room * size / max(left - reserve, 2 * size)))
        picks, best = choose(problem, known, size - len(settings), share, rng)
        settings += [survey.settings[pick] if isinstance(pick, int) else problem.space.settings(pick) for pick in picks]
        if settings:
            return settings, {} if best is None else {"best": best}
        return [], {"reason": "every setting has been run" if room > 0 else "the limit on distinct settings is reached"}

    def _replicates_agree(self, history: History, horizon: int) -> bool:
        """Whether the simulator may be deterministic, without fitting a model."""
        first: dict[tuple[float, ...], float | None] = {}
        name, runs = history.response(self.problem), [r for r in history.runs if r.round < horizon and r.status == "ok"]
        return all(first.setdefault(tuple(r.x.values()), r.responses.get(name)) == r.responses.get(name) for r in runs)

    def _replicates(self, history: History, survey: _Survey, horizon: int) -> tuple[list[Setting], bool]:
        """The replicates that the relative-error rule asks for, and whether any site still awaits results."""
        problem = self.problem
        if problem.relative_error is None or survey.known is None:
            return [], False
        by_site: dict[int, list[Run]] = {}
        for site, run in zip(survey.site.tolist(), survey.runs, strict=True):
            by_site.setdefault(site, []).append(run)
        settings, waiting = [], False
        for site, runs in by_site.items():
            good = [run for run in runs if run.status == "ok"]
            if runs[-1].round >= horizon:
                waiting = True
            elif good and runs[-1].round >= 0 and (np.abs(survey.known.sites[site] - 0.5) <= 0.5).all():
                names = list(good[0].responses) if problem.relative_error_of == "all" else [history.response(problem)]
                values = np.column_stack([values_of(name, good) for name in names])
                values = values[:, np.isfinite(values).all(0)]
                settings += [survey.settings[site]] * replicates_wanted(values, len(runs), problem.relative_error)
        return settings, waiting

    def _confirm(self, history: History, left: int) -> tuple[list[Setting], dict[str, Any]]:
        """Fresh runs at the recommendation. Where failures depend on the setting they come in parts, and a
        recommendation that fails too often gives way to another."""
        problem, (done, note) = self.problem, history.confirmation()
        survey = self._survey(history, len(history.rounds), tune=True)
        if (known := survey.known) is None:
            return [], {}
        failures = sum(run.status == "failed" for run in done)
        if done and (failures <= known.failures.tolerated * len(done) or left < 3):
            if known.deterministic and failures < len(done):
                return [], {}
            setting = done[0].x
        else:
            point = best_point(known.objective, problem.space, problem.goal, known.constraints, known.failures.trusted)
            mean, variance = known.objective.moments(point[None])
            note = {"best": float(mean[0]), "std": float(np.sqrt(variance[0]))}
            gaps = np.abs(known.sites - point).max(1)
            setting = survey.settings[gaps.argmin()] if gaps.min() < 1e-12 else problem.space.settings(point)
        part = max(4, confirmation_size(problem.goal, problem.budget) // 3)
        count = 1 if known.deterministic else part if known.failures.located and left >= part + 3 else left
        return [setting] * count, note
