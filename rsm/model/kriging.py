"""The public model: natural units in and out."""

import os
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import xarray as xr

from rsm.checks import Array, as_numbers, as_runs, check_choice, check_count
from rsm.errors import InputError
from rsm.model import storage
from rsm.model.assessment import Assessment, assess
from rsm.model.candidates import Joint, weigh
from rsm.model.diagnostics import Diagnostics, diagnose, run_chains
from rsm.model.kernels import KERNELS
from rsm.model.mixture import Component, Mixture
from rsm.model.observations import LINKS
from rsm.model.process import Process
from rsm.model.quick import one_thread
from rsm.model.samplers import SAMPLERS
from rsm.model.sites import collapse
from rsm.model.trend import TRENDS
from rsm.space.space import Factors, Space

MAX_JOINT_POINTS = 5000
_CHUNK = 20_000
_STEP = 1e-3  # of each factor's range


class Kriging:
    """Bayesian stochastic Kriging of a noisy simulation's mean response.

    Parameters
    ----------
    kernel
        ``"gaussian"``, ``"matern52"``, ``"matern32"`` (radial), ``"matern52_product"``, ``"matern32_product"``, or
        ``"auto"`` to weigh all five by their evidence.
    link
        ``"identity"``, ``"log"`` (the logarithm of the mean response is smooth), or ``"auto"`` to weigh both.
    trend
        ``"constant"``, ``"linear"`` or ``"quadratic"``.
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
        trend: str = "constant",
        sampler: str = "gibbs",
        seed: int = 0,
    ) -> None:
        check_choice("kernel", kernel, ["auto", *KERNELS])
        check_choice("link", link, ["auto", *LINKS])
        check_choice("trend", trend, TRENDS)
        check_choice("sampler", sampler, SAMPLERS)
        self.kernel, self.link, self.trend, self.sampler = kernel, link, trend, sampler
        self.seed = check_count("seed", seed, 0)
        self._state: tuple[storage.Fitted, Mixture] | None = None

    def _options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("kernel", "link", "trend", "sampler", "seed")}

    def __repr__(self) -> str:
        return f"Kriging({', '.join(f'{name}={value!r}' for name, value in self._options().items())})"

    @one_thread
    def fit(self, X: Any, y: Any, *, variance: Any = None, factors: Factors | None = None) -> Self:
        """Fit to runs. Equal rows are replicates.

        Parameters
        ----------
        X : array or DataFrame, shape (runs, factors)
        y : array, shape (runs,)
        variance : number or array of shape (runs,), optional
            The variance of each ``y``, where it is known. 0 declares the simulation deterministic.
        factors
            Each column's range and scale. The default is the range of the data.
        """
        space = Space(factors) if factors is not None else None
        names, points, values = as_runs(_columns(X, space.names) if space else X, y)
        if space is None:
            low, high = points.min(0), points.max(0)
            pad = np.where(high - low > 1e-14 * np.abs(high), 0, np.where(high == 0, 1, np.abs(high)))
            space = Space(dict(zip(names, zip(low - pad, high + pad, strict=True), strict=True)))
        if variance is not None:
            variance = as_numbers("variance", variance)
            if variance.shape not in ((1,), values.shape):
                raise InputError(
                    f"variance must be one number or one for each of {len(values)} rows, got {variance.shape}"
                )
            if (variance < 0).any():
                raise InputError(f"variance, row {np.argmax(variance < 0)}: a variance cannot be negative")
            variance = np.broadcast_to(variance, values.shape)
        candidates = weigh(collapse(_to_unit(space, points), values, variance), self.kernel, self.link, self.trend)
        draws = run_chains(Joint(candidates), self.sampler, self.seed)
        seen = {c.seen.link: c.seen for c in candidates}
        labels = [(c.posterior.kernel, c.seen.link) for c in candidates]
        self._adopt(storage.Fitted(space, hasattr(X, "columns") or factors is not None, seen, labels, *draws))
        return self

    @one_thread
    def _adopt(self, fitted: storage.Fitted) -> None:
        """Keep a few dozen draws to predict from: fewer where a Cholesky factor is large."""
        posteriors = [fitted.seen[link].posterior(kernel) for kernel, link in fitted.candidates]
        chosen, parameters = fitted.chosen.ravel(), fitted.parameters.reshape(fitted.chosen.size, -1)
        count = int(np.clip(16e6 / len(posteriors[0].z) ** 2, 5, 32))
        rows = np.argsort(chosen, kind="stable")[((np.arange(count) + 0.5) / count * len(chosen)).astype(int)]
        components = [
            Component(fitted.seen[fitted.candidates[chosen[row]][1]], Process(posteriors[chosen[row]], parameters[row]))
            for row in rows
        ]
        self._state = fitted, Mixture(components, np.ones(count))

    def _require(self) -> tuple[storage.Fitted, Mixture]:
        if self._state is None:
            raise InputError("the model is not fitted; call fit(X, y) first")
        return self._state

    @property
    def space(self) -> Space:
        """The factors, and their map to the unit cube."""
        return self._require()[0].space

    @property
    def mixture(self) -> Mixture:
        """The same model on the unit cube, on which the analyses work."""
        return self._require()[1]

    def _points(self, X: Any) -> Array:
        points = as_numbers("X", _columns(X, self.space.names) if self._require()[0].named else X)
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
            return self._apply(self.mixture.mean, X)
        mean, variance = self._apply(self.mixture.moments, X)
        return mean, np.sqrt(variance)

    def interval(self, X: Any, level: float = 0.95) -> tuple[Array, Array]:
        """``(lower, upper)``: the equal-tailed interval of the mean response."""
        if not 0 < level < 1:
            raise InputError(f"level must lie between 0 and 1, got {level}; 0.95 gives a 95% interval")
        lower, upper = self._apply(lambda points: self.mixture.interval(points, level), X)
        return lower, upper

    def noise_std(self, X: Any) -> Array:
        """The standard deviation of one run about its mean."""
        return np.sqrt(self._apply(self.mixture.run_variance, X))

    def sample(self, X: Any, draws: int = 100, *, seed: int = 0) -> Array:
        """Joint posterior draws of the mean response, shape (draws, points)."""
        points = self._points(X)
        if len(points) > MAX_JOINT_POINTS:
            raise InputError(
                f"joint draws at {len(points):,} points are past the limit of {MAX_JOINT_POINTS:,}; use fewer"
            )
        return self.mixture.sample(points, check_count("draws", draws, 1), np.random.default_rng(seed))

    def _differences(self, X: Any) -> tuple[Callable[[Array], Array], Array]:
        """The prediction some steps away from ``X``, and the size of a step in natural units, (points, factors)."""
        unit = self._points(X)
        points, steps = self.space.from_unit(unit), self.space.from_unit(unit + _STEP) - self.space.from_unit(unit)
        return lambda moves: self.predict(points + moves * steps), steps

    def gradient(self, X: Any) -> Array:
        """First derivatives of `predict` in natural units, shape (points, factors), by central differences."""
        at, steps = self._differences(X)
        axes = np.eye(len(self.space))
        return np.column_stack([8 * (at(a) - at(-a)) - at(2 * a) + at(-2 * a) for a in axes]) / (12 * steps)

    def hessian(self, X: Any) -> Array:
        """Second derivatives of `predict` in natural units, shape (points, factors, factors), likewise."""
        at, steps = self._differences(X)
        axes = np.eye(len(self.space))
        result = np.empty((len(steps), *axes.shape))
        for i, j in zip(*np.triu_indices(len(axes)), strict=True):
            both, apart = axes[i] + axes[j], axes[i] - axes[j]
            change = at(both) + at(-both) - at(apart) - at(-apart)
            result[:, i, j] = result[:, j, i] = change / (4 * steps[:, i] * steps[:, j])
        return result

    def assess(self) -> Assessment:
        """Leave-one-out PRESS, RMSE, predictive R² with its ceiling, residuals and coverage."""
        return assess(self.mixture)

    @property
    def diagnostics(self) -> Diagnostics:
        """R-hat, effective sample size and autocorrelation time, and whether the chains converged."""
        return diagnose(self._require()[0].parameters)

    @property
    def posterior(self) -> xr.Dataset:
        """The draws, over ``chain`` and ``draw``.

        ``length_scales`` are shares of each factor's range and ``variance`` is in standardised units.
        ``noise_multiplier`` is there when replicates leave the noise level uncertain. ``kernel`` and ``link``, each
        draw's candidate, are coordinates, so that every variable is numeric.
        """
        fitted, d, over = self._require()[0], len(self.space), ("chain", "draw")
        values, labels = np.exp(fitted.parameters), np.array(fitted.candidates)[fitted.chosen]
        data = {"length_scales": ((*over, "factor"), values[..., :d]), "variance": (over, values[..., d])}
        if values.shape[-1] > d + 1:
            data["noise_multiplier"] = over, values[..., d + 1]
        coords = {name: np.arange(size) for name, size in zip(over, fitted.chosen.shape, strict=True)}
        labelled = {"factor": self.space.names, "kernel": (over, labels[..., 0]), "link": (over, labels[..., 1])}
        return xr.Dataset(data, coords={**coords, **labelled})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model as netCDF."""
        storage.save(path, self._options(), self._require()[0])

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Open a model that `save` wrote."""
        options, fitted = storage.load(path)
        model = cls(**options)
        model._adopt(fitted)
        return model


def _columns(X: Any, names: list[str]) -> Any:
    """A DataFrame's columns by name, in the model's order. Anything else goes by position."""
    if not hasattr(X, "columns"):
        return X
    labels = {str(label): label for label in X.columns}
    if missing := [name for name in names if name not in labels]:
        raise InputError(f"X has no column {missing[0]!r}; the model needs {', '.join(names)}")
    return X[[labels[name] for name in names]]


def _to_unit(space: Space, points: Array) -> Array:
    if points.ndim != 2 or points.shape[1] != len(space):
        raise InputError(f"X must have one column for each of {len(space)} factors, got shape {points.shape}")
    unit = space.to_unit(points)
    if len(bad := np.argwhere(np.isnan(unit))):
        row, column = bad[0]
        raise InputError(
            f"X, row {row}: log factor {space.names[column]!r} needs a value > 0, got {points[row, column]}"
        )
    return unit
