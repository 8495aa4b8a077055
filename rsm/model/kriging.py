"""The public model: natural units in and out."""

import os
import sys
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any, Self

import numpy as np
import xarray as xr
from scipy import differentiate

from rsm.checks import Array, as_numbers, as_runs, by_name, check_choice, check_count
from rsm.errors import InputError
from rsm.gp.kernels import KERNELS
from rsm.gp.threads import one_thread
from rsm.gp.trend import TRENDS
from rsm.model import storage
from rsm.model.assessment import Assessment, explained
from rsm.model.chains import Chains, Diagnostics
from rsm.model.fidelity import assess_within_rungs
from rsm.model.fitting import fit
from rsm.model.forms import Options
from rsm.model.samplers import SAMPLERS
from rsm.model.smooth import Effort
from rsm.model.surrogate import Surrogate
from rsm.observe.sites import Sites, check_shared_seeds, collapse
from rsm.space.coding import Factors
from rsm.space.space import Space

MAX_JOINT_POINTS = 5000
_CHUNK = 20_000  # points at a time, so that memory does not grow with them
_STEP = 1e-3  # of each factor's range
_ROUNDING = 1e-14  # of a column's size
_ONE_PASS: dict[str, Any] = {"initial_step": 2, "order": 4, "maxiter": 1}  # smaller steps would meet rounding error


class Kriging:
    """Bayesian stochastic Kriging of a noisy simulation's mean response.

    Parameters
    ----------
    kernel
        ``"gaussian"``, ``"matern52"``, ``"matern32"`` (radial), ``"matern52_product"``, ``"matern32_product"``,
        ``"matern52+exponential"`` (with a rough part), or ``"auto"`` to weigh them by their evidence.
    link
        ``"identity"``, or ``"log"`` if the logarithm of the mean response is smooth: either stands for one surface with
        normal noise. With ``"auto"`` the runs choose the likelihood and the link, and may show a cliff.
    trend
        ``"constant"``, ``"linear"``, ``"quadratic"``, or ``"auto"`` to weigh all three.
    sampler
        ``"gibbs"`` (adaptive Metropolis-within-Gibbs) or ``"emcee"``. Both sample the same posterior.
    seed
        The same seed and runs give the same model.
    """

    def __init__(
        self,
        *,
        kernel: str = "auto",
        link: str = "auto",
        trend: str = "auto",
        sampler: str = "gibbs",
        seed: int = 0,
    ) -> None:
        check_choice("kernel", kernel, ["auto", *KERNELS])
        check_choice("link", link, ["auto", "identity", "log"])
        check_choice("trend", trend, ["auto", *TRENDS])
        check_choice("sampler", sampler, SAMPLERS)
        self.kernel, self.link, self.trend, self.sampler = kernel, link, trend, sampler
        self.seed = check_count("seed", seed, 0)
        self._fitted: storage.Fitted | None = None

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments, as scikit-learn asks for them."""
        return {name: getattr(self, name) for name in ("kernel", "link", "trend", "sampler", "seed")}

    def set_params(self, **options: Any) -> Self:
        """Replace some of them, for the next `fit`."""
        for name in options:
            check_choice("option", name, list(self.get_params()))
        vars(self).update(type(self)(**self.get_params() | options).get_params())
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None

    def __sklearn_tags__(self) -> Any:
        tags = sys.modules["sklearn.utils"]  # only scikit-learn calls this
        return tags.Tags("regressor", tags.TargetTags(required=True), regressor_tags=tags.RegressorTags())

    def __repr__(self) -> str:
        return f"Kriging({', '.join(f'{name}={value!r}' for name, value in self.get_params().items())})"

    def fit(self, X: Any, y: Any, *, variance: Any = None, seeds: Any = None, factors: Factors | None = None) -> Self:
        """Fit to runs. Equal rows are replicates.

        Parameters
        ----------
        X : array or DataFrame, shape (runs, factors)
        y : array, shape (runs,)
        variance : number or array of shape (runs,), optional
            The variance of each ``y``, where it is known. 0 declares the simulation deterministic.
        seeds : array of shape (runs,), optional
            Each run's seed, where runs at different settings share them. The model learns how much noise they share.
        factors
            Each column's range and scale, or its `Choice` of levels. The default is the range of the data.
        """
        space = Space(factors) if factors is not None else None
        names, points, values = as_runs(_coded(by_name(X, space.names), space) if space else X, y)
        if space is None:
            space = _spanning(names, points)
        if variance is not None:
            variance = as_numbers("variance", variance)
            if variance.shape not in ((1,), values.shape):
                raise InputError(
                    f"variance must be one number or one for each of {len(values)} rows, got {variance.shape}"
                )
            if (variance < 0).any():
                raise InputError(f"variance, row {np.argmax(variance < 0)}: a variance cannot be negative")
            variance = np.broadcast_to(variance, values.shape)
        if seeds is not None and variance is not None:
            raise InputError("the model learns the noise along with what seeds share of it; drop seeds= or variance=")
        errors = None if variance is None else np.sqrt(variance)
        seeds = None if seeds is None else _seeds(seeds, len(values))
        sites = collapse(_to_unit(space, points), values, errors, seeds, space.levels)
        check_shared_seeds(sites, seeds)
        return self.fit_sites(space, sites, named=hasattr(X, "columns") or factors is not None)

    @one_thread
    def fit_sites(self, space: Space, sites: Sites, named: bool = True, for_optimum: bool = False) -> Self:
        """`fit`, for runs that the package has already put on the unit cube."""
        if len(sites.x) < 2:
            raise InputError("a model needs two distinct settings at least, got 1; add runs at other settings")
        surrogate = fit(
            sites, Effort(self.sampler, self.seed), Options(self.kernel, self.link, self.trend, for_optimum)
        )
        self._fitted = storage.Fitted(space, named, surrogate, self.get_params())
        return self

    def _require(self) -> storage.Fitted:
        if self._fitted is None:
            raise InputError("the model is not fitted; call fit(X, y) first")
        return self._fitted

    @property
    def space(self) -> Space:
        """The factors, and their map to the unit cube."""
        return self._require().space

    @property
    def surrogate(self) -> Surrogate:
        """The same model on the unit cube, on which the analyses work."""
        return self._require().surrogate

    def _points(self, X: Any) -> Array:
        points = as_numbers("X", _coded(by_name(X, self.space.names), self.space) if self._require().named else X)
        if points.ndim == 1:
            points = points[:, None] if len(self.space) == 1 else points[None]
        return _to_unit(self.space, points)

    def _apply(self, function: Callable[[Array], Any], X: Any) -> Array:
        points = self._points(X)
        parts = [np.asarray(function(points[i : i + _CHUNK])) for i in range(0, max(len(points), 1), _CHUNK)]
        return np.concatenate(parts, axis=-1)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The posterior mean of the mean response, shape (points,), and on request its standard deviation."""
        if not return_std:
            return self._apply(self.surrogate.mean, X)
        mean, std = self._apply(lambda points: attrgetter("mean", "std")(self.surrogate.at(points)), X)
        return mean, std

    def score(self, X: Any, y: Any) -> float:
        """R² of the predictions for these runs."""
        values, predicted = as_numbers("y", y).ravel(), self.predict(X)
        if len(values) != len(predicted):
            raise InputError(f"y must have one value for each of {len(predicted)} rows of X, got {len(values)}")
        return explained(values - predicted, values)

    def interval(self, X: Any, level: float = 0.95) -> tuple[Array, Array]:
        """``(lower, upper)``: the equal-tailed interval of the mean response."""
        if not 0 < level < 1:
            raise InputError(f"level must lie between 0 and 1, got {level}; 0.95 gives a 95% interval")
        lower, upper = self._apply(lambda points: self.surrogate.at(points).interval(level), X)
        return lower, upper

    def noise_std(self, X: Any) -> Array:
        """The standard deviation of one run about its mean."""
        return self._apply(lambda points: self.surrogate.at(points).run_std, X)

    def sample(self, X: Any, draws: int = 100, *, seed: int = 0) -> Array:
        """Joint posterior draws of the mean response, shape (draws, points)."""
        points = self._points(X)
        if len(points) > MAX_JOINT_POINTS:
            raise InputError(
                f"joint draws at {len(points):,} points are past the limit of {MAX_JOINT_POINTS:,}; use fewer"
            )
        return self.surrogate.at(points).sample(check_count("draws", draws, 1), np.random.default_rng(seed))

    def _differentiate(self, derivative: Callable[..., Any], X: Any) -> tuple[list[Any], Array]:
        """One of `scipy.differentiate`'s results at each row, in steps of each factor; and those steps."""
        unit = self._points(X)
        points = self.space.from_unit(unit)
        steps = np.where(self.space.labelled, 0, self.space.from_unit(unit + _STEP) - points)

        def predicted(point: Array, step: Array, moves: Array) -> Array:
            settings = point + step * moves.reshape(len(point), -1).T
            return self.surrogate.mean(self.space.to_unit(settings)).reshape(moves.shape[1:])

        origin = np.zeros(len(self.space))
        found = [derivative(partial(predicted, *row), origin, **_ONE_PASS) for row in zip(points, steps, strict=True)]
        return found, np.where(steps, steps, np.nan)

    def gradient(self, X: Any) -> Array:
        """First derivatives of `predict` in natural units, shape (points, factors); NaN for a choice."""
        found, steps = self._differentiate(differentiate.jacobian, X)
        return np.reshape([row.df for row in found], steps.shape) / steps

    def hessian(self, X: Any) -> Array:
        """Second derivatives of `predict` in natural units, shape (points, factors, factors), likewise."""
        found, steps = self._differentiate(differentiate.hessian, X)
        areas = steps[:, :, None] * steps[:, None, :]
        return np.reshape([row.ddf for row in found], areas.shape) / areas

    def assess(self) -> Assessment:
        """Leave-one-out PRESS, RMSE, predictive R² with its ceiling, residuals and coverage."""
        return assess_within_rungs(self.surrogate, self.space.is_fidelity)

    @property
    def diagnostics(self) -> Diagnostics:
        """R-hat, effective sample size and autocorrelation time, and whether the chains converged."""
        return self._chains().diagnostics

    def _chains(self) -> Chains:
        chains = self.surrogate.main.chains
        assert chains
        return chains

    @property
    def posterior(self) -> xr.Dataset:
        """The draws, over ``chain`` and ``draw``. Where the runs fall into two groups, they are the ordinary surface's.

        ``length_scales`` are shares of each factor's range and ``variance`` is in standardised units.
        ``noise_multiplier`` is there when replicates leave the noise level uncertain. Each draw's ``kernel``, ``link``,
        ``trend`` and ``geometry`` are coordinates, so that every variable is numeric.
        """
        surface, chains, d, over = self.surrogate.main, self._chains(), len(self.space), ("chain", "draw")
        values = np.exp(chains.shared)
        data = {"length_scales": ((*over, "factor"), values[..., :d]), "variance": (over, values[..., d])}
        if values.shape[-1] > d + 1:
            data["noise_multiplier"] = over, values[..., d + 1]
        coords: dict[str, Any] = {name: np.arange(size) for name, size in zip(over, chains.chosen.shape, strict=True)}
        for name, labels in zip(("kernel", "link", "trend", "geometry"), np.transpose(chains.forms), strict=True):
            coords[name] = over, labels[chains.chosen]
        return xr.Dataset(data, coords | {"factor": self.space.names}, attrs={"likelihood": surface.likelihood.name})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model as netCDF."""
        storage.save(path, self._require())

    @classmethod
    @one_thread
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Open a model that `save` wrote."""
        fitted = storage.load(path)
        model = cls(**fitted.options)
        model._fitted = fitted
        return model


def _seeds(seeds: Any, runs: int) -> np.ndarray:
    """Whole numbers as they are, which floats would round."""
    seeds = np.asarray(seeds)
    if seeds.shape != (runs,) or seeds.dtype.kind not in "iu":
        raise InputError(
            f"seeds must be a whole number for each of {runs} rows, got {seeds.dtype} of shape {seeds.shape}"
        )
    return seeds


def _spanning(names: list[str], points: Array) -> Space:
    """The range of the data. A column that is constant gets a range around its value."""
    low, high = points.min(0), points.max(0)
    pad = np.where(high - low > _ROUNDING * np.abs(high), 0, np.where(high == 0, 1, np.abs(high)))
    return Space(dict(zip(names, zip(low - pad, high + pad, strict=True), strict=True)))


def _coded(X: Any, space: Space) -> Any:
    """A table with each level replaced by its code."""
    if not space.labelled.any():
        return X
    table = np.array(X, dtype=object)
    table = table.reshape(-1, 1) if len(space) == 1 and table.ndim < 2 else np.atleast_2d(table)
    for column in np.flatnonzero(space.labelled) if table.shape[1:] == (len(space),) else []:
        name = space.names[column]
        codes = list(map(space.axes[name].code, table[:, column]))
        if len(bad := np.flatnonzero(np.isnan(codes))):
            value = table[bad[0], column]
            raise InputError(f"X, row {bad[0]}: {name!r} needs a value {space.axes[name].extent}, got {value!r}")
        table[:, column] = codes
    return table


def _to_unit(space: Space, points: Array) -> Array:
    if points.ndim != 2 or points.shape[1] != len(space):
        raise InputError(f"X must have one column for each of {len(space)} factors, got shape {points.shape}")
    unit = space.to_unit(points)
    bad = np.argwhere(np.isnan(unit))
    if len(bad):
        row, column = bad[0]
        raise InputError(
            f"X, row {row}: log factor {space.names[column]!r} needs a value > 0, got {points[row, column]}"
        )
    return unit
