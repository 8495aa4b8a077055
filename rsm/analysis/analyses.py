"""Everything that can be worked out from a set of runs. Each part is worked out when first asked for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from rsm.analysis.blocks import block_offsets
from rsm.analysis.gain import gain
from rsm.analysis.grids import surface
from rsm.analysis.local import LocalQuadratics, PosteriorCanonical
from rsm.analysis.optimum import Comparison, Optimum, Recommendation, support
from rsm.analysis.quadratic import Quadratic, block_numbers
from rsm.analysis.sobol import sobol
from rsm.checks import Array, check_choice
from rsm.errors import InputError
from rsm.goals.focus import refocused
from rsm.goals.gap import gap
from rsm.goals.knowledge import Constraint, Constraints, Knowledge
from rsm.goals.optimise import SIGNS, Optimise
from rsm.model.failures import Failures
from rsm.model.kriging import Kriging
from rsm.model.likelihoods.base import Estimate
from rsm.model.regimes.base import beyond_any_gap, main_surface
from rsm.model.sites import LARGEST, SAME, group
from rsm.model.threads import one_thread
from rsm.runs.runs import Runs
from rsm.space.space import Region, Setting

_NEARBY = 0.2  # of each factor's range, on both sides of the optimum
_ONE_QUADRATIC = 0.95  # the R² at which one quadratic describes a table's whole range
_COMPARED_DRAWS = 4000  # gives a probability to within a point


@dataclass(frozen=True)
class StudyRecord:
    """What a study knows besides its runs. An unfinished one has no ``stop_reason``."""

    directory: Path
    budget: int
    start: Setting | None
    common_seeds: bool
    stop_reason: str | None
    recommendation: Recommendation | None
    best_by_round: dict[int, float]
    versions: dict[str, str]


class Analyses:
    """The models and analyses of one response.

    A table has no ``study``, and may have a label of ``blocks`` for each run. ``place`` names a run, given its id.
    """

    def __init__(
        self,
        all_runs: Runs,
        response: str,
        goal: str | None,
        constraints: Constraints,
        *,
        study: StudyRecord | None = None,
        blocks: np.ndarray | None = None,
        notes: Sequence[str] = (),
        place: Callable[[int], str] = "run {}".format,
        seed: int = 0,
    ) -> None:
        self.all_runs, self.space, self.runs = all_runs, all_runs.space, all_runs.dataset(response)
        self.response, self.modelled = all_runs.column_of(response), response
        self.goal, self.constraints = goal, constraints
        self.aim = Optimise(goal) if goal in SIGNS else None
        self.study, self.notes, self.place, self._seed = study, list(notes), place, seed
        self._good = all_runs.good(response)
        self._blocks = None if blocks is None else blocks[self._good]

    @property
    def stop_reason(self) -> str | None:
        """Why the study stopped; ``None`` if it has not, or for a table."""
        return self.study.stop_reason if self.study else None

    @cached_property
    def has_model(self) -> bool:
        """Whether enough runs have succeeded to fit a model."""
        runs = self.all_runs
        return all(len(group(runs.points[runs.good(name)])[0]) >= 2 for name in (self.modelled, *self.constraints))

    @cached_property
    def block_effects(self) -> dict[str, float]:
        """Each block's offset from the first, which the model leaves out."""
        if self._blocks is None:
            return {}
        labels, number = block_numbers(self._blocks, len(self._blocks))
        offsets = block_offsets(self.all_runs.points[self._good], self._values(self.modelled), number)
        return dict(zip(labels, offsets.tolist(), strict=True))

    def _values(self, name: str) -> Array:
        return np.clip(self.all_runs.values(name)[self.all_runs.good(name)], -LARGEST, LARGEST)

    def _fit(self, name: str) -> Kriging:
        if not self.has_model:
            raise InputError("fewer than two distinct settings have a result, so there is no model yet; see .runs")
        values = self._values(name)
        if self._blocks is not None:
            values = values - [self.block_effects[label] for label in self._blocks]
        runs = self.all_runs.where(self.all_runs.good(name))
        return Kriging(seed=self._seed).fit(runs.natural, values, seeds=runs.seeds, factors=self.space.factors)

    @cached_property
    def model(self) -> Kriging:
        """The model of the response, fitted to all good runs. It takes settings in natural units."""
        return self._fit(self.modelled)

    @cached_property
    def constraint_models(self) -> dict[str, Kriging]:
        """The model of each constrained response."""
        return {name: self._fit(name) for name in self.constraints}

    @cached_property
    def knowledge(self) -> Knowledge:
        """All the models, on the unit cube."""
        runs, models = self.all_runs, self.constraint_models
        constraints = [Constraint(models[name].surrogate, bounds) for name, bounds in self.constraints.items()]
        failures = Failures(runs.points[runs.placed], runs.failed[runs.placed])
        deterministic = all(model.surrogate.deterministic for model in [self.model, *models.values()])
        return Knowledge(self.space, self.model.surrogate, constraints, failures, deterministic)

    @cached_property
    def quadratic(self) -> Quadratic | None:
        """The classical fit of a table, in coded units and without penalties, if its runs determine one."""
        if self.study or not self.has_model:
            return None
        values, points = self._values(self.modelled), self.all_runs.points[self._good]
        ordinary = ~beyond_any_gap(self.model.surrogate, values)
        try:
            blocks = None if self._blocks is None else self._blocks[ordinary]
            return Quadratic.fit(2 * points[ordinary] - 1, values[ordinary], blocks=blocks)
        except InputError:
            return None

    def _require_aim(self) -> Optimise:
        if self.aim is None:
            raise InputError("without a goal to minimize or maximize there is no optimum; see .extremes")
        return self.aim

    @one_thread
    def _search(self, aim: Optimise, knowledge: Knowledge) -> Optimum:
        """A study has looked all over its space. A table's answer stays where its runs support it."""
        supported = support(knowledge.objective.sites.x) if self.study is None else knowledge.space.contains
        return self._predicted(self.space.settings(aim.best(knowledge, supported)), knowledge)

    def _predicted(self, x: Setting, knowledge: Knowledge) -> Optimum:
        point = self.space.locate(x)[None]
        (mean,), (std,) = knowledge.objective.moments(point)
        (lower,), (upper,) = knowledge.objective.interval(point, 0.95)
        here = np.abs(self.all_runs.points - point).max(1) < SAME
        return Optimum(
            x=x,
            mean=float(mean),
            interval=(float(lower), float(upper)),
            standard_error=float(std),
            runs=0,
            failures=int(self.all_runs.failed[here].sum()),
            contradicts_model=False,
            on_bound=self.space.on_bound(point[0]),
            feasibility=float(self.knowledge.outlook(point).feasibility[0]),
        )

    @cached_property
    def confirmation(self) -> Optimum | None:
        """The setting that the study recommended, as its fresh runs show it, if it has any."""
        recommendation = self.study.recommendation if self.study else None
        if recommendation is None or not len(recommendation.fresh):
            return None
        x, fresh, _, predicted, std = recommendation
        surrogate, point = self.model.surrogate, self.space.locate(x)
        found = surrogate.estimate(point, np.clip(list(fresh.values()), -LARGEST, LARGEST))
        return replace(
            self._predicted(x, self.knowledge),
            mean=found.mean,
            interval=(found.lower, found.upper),
            standard_error=found.standard_error,
            runs=len(fresh),
            contradicts_model=found.contradicts(predicted, std, main_surface(surrogate).negligible),
        )

    @cached_property
    @one_thread
    def optimum(self) -> Optimum:
        """The recommended setting. After a finished study its mean and interval come from fresh runs alone.

        If those show it to be far worse than another setting that was run, it is that one, unconfirmed.
        """
        best, sign = self._best, self._require_aim().sign
        knowledge = replace(self.knowledge, objective=self.knowledge.objective.sharpened())
        return replace(best, gap=gap(knowledge, sign, self.space.locate(best.x)), gain=self._gain(best, sign))

    def _gain(self, best: Optimum, sign: float) -> Comparison | None:
        if self.study is None or self.study.start is None:
            return None
        start, recommendation = self.study.start, self.study.recommendation
        if best.confirmed and recommendation and recommendation.baseline:
            return gain(self.model.surrogate, self.space, sign, start, recommendation)
        return self.compare(start)

    @cached_property
    @one_thread
    def _best(self) -> Optimum:
        aim, confirmed = self._require_aim(), self.confirmation
        if confirmed:
            fresh = Estimate(confirmed.mean, confirmed.standard_error, *confirmed.interval)
            better = aim.give_way(self.knowledge, self.space.locate(confirmed.x), fresh)
            if better is None:
                return confirmed
            return replace(self._predicted(self.space.settings(better), self.knowledge), contradicts_model=True)
        if self.study and self.study.recommendation:
            return self._predicted(self.study.recommendation.x, self.knowledge)
        return self._search(aim, refocused(aim, self.knowledge) or self.knowledge)

    @cached_property
    def worst(self) -> Optimum:
        """The setting with the worst predicted response, whatever the constraints."""
        return self._search(self._require_aim().opposite, replace(self.knowledge, constraints=[]))

    @cached_property
    def extremes(self) -> dict[str, Optimum]:
        """The ``"minimum"`` and the ``"maximum"``: with a goal, the optimum and the worst setting."""
        if self.aim is None:
            ends = [self._search(Optimise(name), self.knowledge) for name in SIGNS]
        else:
            ends = [self.optimum, self.worst] if self.aim.sign > 0 else [self.worst, self.optimum]
        return dict(zip(("minimum", "maximum"), ends, strict=True))

    @property
    def anchor(self) -> Array:
        """Where slices cross, on the unit cube: the optimum, or without a goal the middle of the ranges."""
        return self.space.locate(self._best.x) if self.aim else self.space.snap(self.space.middle)

    def compare(self, x: Mapping[str, float]) -> Comparison:
        """The mean response at ``x`` minus that at the optimum. Factors that ``x`` leaves out stay at the optimum."""
        settings, sign = self._best.x | dict(x), self._require_aim().sign
        points = np.array([self.space.locate(x, self.anchor), self.anchor])
        draws = self.model.surrogate.sample(points, _COMPARED_DRAWS, np.random.default_rng(0)) @ [1, -1]
        draws *= bool(np.ptp(points, axis=0).any())
        lower, upper = np.quantile(draws, [0.025, 0.975]).tolist()
        difference = float(self.model.surrogate.mean(points) @ [1, -1])
        return Comparison(settings, difference, (lower, upper), float(np.mean(sign * draws > 0)))

    @cached_property
    def _nearby(self) -> LocalQuadratics:
        """Around the optimum; but the whole range without a goal, or for a table that one quadratic describes."""
        if self.aim is None or self.study is None:
            whole = LocalQuadratics(self.model.surrogate.near(self.anchor), self.space, self.space.whole)
            if self.aim is None or whole.r2 >= _ONE_QUADRATIC:
                return whole
        return LocalQuadratics(
            self.model.surrogate.near(self.anchor), self.space, self.space.around(self.anchor, _NEARBY)
        )

    def _local(self, region: Region | None) -> LocalQuadratics:
        box = self.space.box(region)
        return LocalQuadratics(self.model.surrogate.near(box.mean(0)), self.space, box) if region else self._nearby

    def canonical(self, region: Region | None = None) -> PosteriorCanonical:
        """The shape of the surface, with its uncertainty: near the optimum, or in a ``region`` as ``{"a": (0, 2)}``."""
        return self._local(region).canonical(self._best.on_bound if self.aim else [])

    def ridge(
        self,
        radii: Any = None,
        *,
        goal: str | None = None,
        focus: Mapping[str, float] | None = None,
        region: Region | None = None,
        secondary: int = 0,
    ) -> xr.Dataset:
        """The best setting at each distance from ``focus``, by default the region's centre, with 95% intervals.

        Radii are in units in which the region spans ±1, and default to 0 to 1. ``goal`` defaults to the result's, else
        to ``"maximize"``. ``secondary=1, 2, …`` gives the other stationary paths, NaN where none exists.
        """
        goal = goal or (self.aim.name if self.aim else "maximize")
        check_choice("goal", goal, SIGNS)
        return self._local(region).ridge(np.linspace(0, 1, 21) if radii is None else radii, goal, focus, secondary)

    @cached_property
    def _sobol(self) -> xr.Dataset:
        return sobol(self.model.surrogate, self.space, self.space.whole)

    def sobol(self, region: Region | None = None) -> xr.Dataset:
        """Each factor's ``first_order`` and ``total`` share of the mean response's variation, with 95% intervals."""
        return (
            sobol(self.model.surrogate, self.space, self.space.box(region)) if region else self._sobol.copy(deep=True)
        )

    def surface(
        self, *factors: str, at: Mapping[str, float] | None = None, region: Region | None = None, points: int = 41
    ) -> xr.Dataset:
        """``mean``, ``std``, ``lower`` and ``upper`` (95%) on a grid over one to three factors, in natural units.

        The other factors stay at the optimum, or as ``at`` sets them.
        """
        base = self.space.locate(at or {}, self.anchor)
        grid = surface(self.model, list(factors) or self.space.names[:2], base, self.space.box(region), points)
        return grid.assign_attrs(response=self.response)
