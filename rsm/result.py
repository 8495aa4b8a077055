"""The findings of a study or of a table of runs. Models and analyses are worked out when first asked for."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from rsm.analysis.failures import Failures
from rsm.analysis.local import LocalQuadratics, PosteriorCanonical, Region, around, corners
from rsm.analysis.optimum import (
    SIGNS,
    Comparison,
    Constraint,
    Constraints,
    Optimum,
    best_point,
    feasibility,
    support,
    t_interval,
)
from rsm.analysis.quadratic import Quadratic
from rsm.analysis.sobol import sobol
from rsm.checks import Array, check_choice, check_count
from rsm.errors import InputError
from rsm.findings.findings import findings
from rsm.findings.wording import as_text
from rsm.model.kriging import Kriging
from rsm.model.quick import one_thread
from rsm.model.sites import group
from rsm.runs.dataset import column_of
from rsm.space.space import Space

_SURPRISE = 2.5  # standard errors between the fresh runs and the model


@dataclass(frozen=True)
class Origin:
    """Where the runs come from. A table has no ``budget``; an unfinished study has no ``stop_reason``.

    ``fresh`` holds the good runs made at ``recommended`` after it was fixed, and ``predicted`` the model's mean and
    standard deviation there before them. ``offsets`` are each run's block effect, which the model leaves out.
    """

    directory: Path | None = None
    budget: int | None = None
    earlier: int = 0
    stop_reason: str | None = None
    recommended: dict[str, float] | None = None
    fresh: Array = field(default_factory=lambda: np.empty(0))
    predicted: tuple[float, float] | None = None
    best_by_round: dict[int, float] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    offsets: Array | float = 0.0
    quadratic: Quadratic | None = None
    notes: tuple[str, ...] = ()


class Result:
    """What `Study.run`, `load` and `fit` return. ``print(result)`` gives the summary.

    Attributes
    ----------
    runs : xarray.Dataset
        Over ``run``: each factor, each response, ``seed``, ``status``, ``message``, ``round`` and ``wall_seconds``.
    response, goal, constraints
        As in the study. ``goal`` is ``None`` or ``"explore"`` where nothing is optimised.
    """

    def __init__(
        self,
        runs: xr.Dataset,
        space: Space,
        response: str,
        goal: str | None,
        constraints: Constraints,
        origin: Origin,
        seed: int = 0,
    ) -> None:
        self.runs, self.space, self.response, self.goal = runs, space, column_of(response, space), goal
        self.constraints, self.origin, self._seed = constraints, origin, seed
        self._natural = np.column_stack([runs[name].values for name in space.names]).astype(float)
        self._points = space.to_unit(self._natural)
        self._usable = np.isfinite(self._points).all(1)
        self._failed = np.array([status == "failed" for status in runs["status"].values], bool)

    def __repr__(self) -> str:
        return f"<Result: {self.response!r} over {', '.join(self.space.names)}, {self.runs.sizes['run']} runs>"

    def __str__(self) -> str:
        return as_text(self.summary())

    def _repr_html_(self) -> str:
        from rsm.findings.page import fragment

        return fragment(self.summary())

    @property
    def stop_reason(self) -> str | None:
        """Why the study stopped; ``None`` if it has not, or for a table."""
        return self.origin.stop_reason

    def _good(self, name: str) -> np.ndarray:
        values = self.runs[name].values if name in self.runs else np.nan
        return self._usable & ~self._failed & np.isfinite(values)

    @property
    def has_model(self) -> bool:
        """Whether enough runs have succeeded to fit a model."""
        rows = [self._good(name) for name in (self.response, *self.constraints)]
        return all(good.any() and len(group(self._points[good])[0]) >= 2 for good in rows)

    def _fit(self, name: str) -> Kriging:
        if not self.has_model:
            raise InputError("fewer than two distinct settings have a result, so there is no model yet; see .runs")
        good, values = self._good(name), self.runs[name].values - self.origin.offsets
        return Kriging(seed=self._seed).fit(self._natural[good], values[good], factors=self.space.factors)

    @cached_property
    def model(self) -> Kriging:
        """The model of the response, fitted to all good runs. It takes settings in natural units."""
        return self._fit(self.response)

    @cached_property
    def constraint_models(self) -> dict[str, Kriging]:
        """The model of each constrained response."""
        return {name: self.model if name == self.response else self._fit(name) for name in self.constraints}

    def _constraints(self) -> list[Constraint]:
        return [Constraint(model.mixture, self.constraints[name]) for name, model in self.constraint_models.items()]

    def _goal(self) -> str:
        if self.goal not in SIGNS:
            raise InputError("without a goal to minimize or maximize there is no optimum; see .extremes")
        return self.goal

    @cached_property
    def failures(self) -> Failures:
        """The model of where runs fail."""
        return Failures(self._points[self._usable], self._failed[self._usable])

    @one_thread
    def _search(self, goal: str, constraints: list[Constraint]) -> Optimum:
        mixture = self.model.mixture
        supported = support(mixture.sites.x) if self.origin.budget is None else lambda points: True
        point = best_point(mixture, self.space, goal, constraints, lambda x: self.failures.trusted(x) & supported(x))
        return self._estimate(self.space.settings(point), np.empty(0))

    def locate(self, settings: Mapping[str, float]) -> Array:
        """A setting on the unit cube."""
        return self.space.locate(settings, np.full(len(self.space), 0.5))

    def _estimate(self, x: dict[str, float], fresh: Array) -> Optimum:
        point, surprise = self.locate(x)[None], False
        if len(fresh):
            mean, error, half = t_interval(fresh, lambda: float(np.sqrt(self.model.mixture.run_variance(point)[0])))
            interval = mean - half, mean + half
            predicted, std = self.origin.predicted or (mean, 0)
            scale = np.ptp(self.runs[self.response].values[self._good(self.response)])
            surprise = abs(mean - predicted) > max(_SURPRISE * np.hypot(half / 1.96, std), 1e-4 * scale * (half == 0))
        else:
            (mean,), (variance,) = self.model.mixture.moments(point)
            (lower,), (upper,) = self.model.mixture.interval(point, 0.95)
            error, interval = np.sqrt(variance), (float(lower), float(upper))
        return Optimum(
            x=x,
            mean=float(mean),
            interval=interval,
            standard_error=float(error),
            runs=len(fresh),
            failures=int(self._failed[np.abs(self._points - point).max(1) < 1e-6].sum()),
            contradicts_model=bool(surprise),
            on_bound=[name for name, unit in zip(self.space.names, point[0], strict=True) if abs(unit - 0.5) > 0.498],
            feasibility=float(feasibility(self._constraints(), point)[0]),
        )

    @cached_property
    def optimum(self) -> Optimum:
        """The recommended setting. After a finished study its mean and interval come from fresh runs alone."""
        goal = self._goal()
        if self.origin.recommended is None:
            return self._search(goal, self._constraints())
        return self._estimate(self.origin.recommended, self.origin.fresh)

    @cached_property
    def worst(self) -> Optimum:
        """The setting with the worst predicted response, whatever the constraints."""
        return self._search("maximize" if self._goal() == "minimize" else "minimize", [])

    @cached_property
    def extremes(self) -> dict[str, Optimum]:
        """The ``"minimum"`` and the ``"maximum"``: with a goal, the optimum and the worst setting."""
        if self.goal not in SIGNS:
            return {"minimum": self._search("minimize", []), "maximum": self._search("maximize", [])}
        ends = [self.optimum, self.worst]
        return dict(zip(("minimum", "maximum"), ends if self.goal == "minimize" else ends[::-1], strict=True))

    @property
    def anchor(self) -> Array:
        """Where slices cross, on the unit cube: the optimum, or without a goal the middle of the ranges."""
        return self.locate(self.optimum.x) if self.goal in SIGNS else self.space.snap(self.locate({}))

    def compare(self, x: Mapping[str, float]) -> Comparison:
        """The mean response at ``x`` minus that at the optimum. Factors that ``x`` leaves out stay at the optimum."""
        settings, sign = self.optimum.x | dict(x), SIGNS[self._goal()]
        points = np.array([self.space.locate(x, self.anchor), self.anchor])
        draws = self.model.mixture.sample(points, 4000, np.random.default_rng(0)) @ [1, -1]
        draws *= bool(np.ptp(points, axis=0).any())
        lower, upper = np.quantile(draws, [0.025, 0.975]).tolist()
        difference = float(self.model.mixture.mean(points) @ [1, -1])
        return Comparison(settings, difference, (lower, upper), float(np.mean(sign * draws > 0)))

    @cached_property
    def _nearby(self) -> LocalQuadratics:
        """Around the optimum; but the whole range without a goal, or for a table that one quadratic describes."""
        if self.goal not in SIGNS or self.origin.budget is None:
            whole = LocalQuadratics(self.model.mixture, self.space, corners(self.space, None))
            if self.goal not in SIGNS or whole.r2 >= 0.95:
                return whole
        return LocalQuadratics(self.model.mixture, self.space, around(self.space, self.anchor))

    def _local(self, region: Region | None) -> LocalQuadratics:
        return LocalQuadratics(self.model.mixture, self.space, corners(self.space, region)) if region else self._nearby

    def canonical(self, region: Region | None = None) -> PosteriorCanonical:
        """The shape of the surface, with its uncertainty: near the optimum, or in a ``region`` as ``{"a": (0, 2)}``."""
        return self._local(region).canonical(self.optimum.on_bound if self.goal in SIGNS else [])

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
        goal = goal or (self.goal if self.goal in SIGNS else "maximize")
        check_choice("goal", goal, SIGNS)
        return self._local(region).ridge(np.linspace(0, 1, 21) if radii is None else radii, goal, focus, secondary)

    @cached_property
    def _sobol(self) -> xr.Dataset:
        return sobol(self.model.mixture, self.space, corners(self.space, None))

    def sobol(self, region: Region | None = None) -> xr.Dataset:
        """Each factor's ``first_order`` and ``total`` share of the mean response's variation, with 95% intervals."""
        return (
            sobol(self.model.mixture, self.space, corners(self.space, region))
            if region
            else self._sobol.copy(deep=True)
        )

    def surface(
        self, *factors: str, at: Mapping[str, float] | None = None, region: Region | None = None, points: int = 41
    ) -> xr.Dataset:
        """``mean``, ``std``, ``lower`` and ``upper`` (95%) on a grid over one to three factors, in natural units.

        The other factors stay at the optimum, or as ``at`` sets them.
        """
        names = list(factors) or self.space.names[:2]
        if len(set(map(self.space.index, names))) != len(names) or len(names) > 3:
            raise InputError(f"a surface spans one to three different factors, got {', '.join(names)}")
        base, box = self.space.locate(at or {}, self.anchor), corners(self.space, region)
        line = np.linspace(box[0], box[1], check_count("points", points, 2))
        axes = {name: np.unique(self.space.nearest(line)[:, self.space.index(name)]) for name in names}
        shape = tuple(map(len, axes.values()))
        grid = np.tile(base, (*shape, 1))
        for name, values in zip(names, np.meshgrid(*axes.values(), indexing="ij"), strict=True):
            grid[..., self.space.index(name)] = self.space.factors[name].to_unit(values)
        natural = self.space.from_unit(grid.reshape(-1, len(base)))
        layers = (*self.model.predict(natural, return_std=True), *self.model.interval(natural))
        labels = [f"{label}_response" if label in names else label for label in ("mean", "std", "lower", "upper")]
        data = {label: (names, value.reshape(shape)) for label, value in zip(labels, layers, strict=True)}
        return xr.Dataset(data, coords=axes, attrs={"response": self.response})

    def summary(self) -> dict[str, Any]:
        """The findings as plain data, as ``--json`` prints them."""
        return findings(self)

    def report(self, path: str | os.PathLike[str] | None = None) -> Path:
        """Write the HTML report, by default to ``report.html`` in the study's directory, and return its path."""
        from rsm.findings.page import page

        path = Path(path or (self.origin.directory or Path()) / "report.html")
        path.write_text(page(self), encoding="utf-8")
        return path
