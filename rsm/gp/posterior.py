"""The posterior density of one structure's parameters, and Laplace's approximation at its mode."""

import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rsm.checks import Array
from rsm.gp import priors
from rsm.gp.covariance import GEOMETRIES, Covariance, Placed
from rsm.gp.process import Process
from rsm.gp.scores import Scores
from rsm.gp.solvers import Direct, Factors, Values
from rsm.gp.structure import Layout, Structure

_REACH = 40.0  # no parameter passes this, beyond which exponentials overflow
_SHORT = 1.5  # a second start has log length scales this far below the prior's mean
_SETTLED = 0.1  # in log density: a climb stops when a further step promises less, well within the posterior's spread
_LONGEST_STEP = 1.5  # in any log scale, beyond which the curvature at its start is no guide
_MOST_STEPS, _MOST_HALVINGS = 40, 5


class Mode(NamedTuple):
    """A peak of the density. ``parameters + spread @ standard normal`` approximates the posterior around it."""

    parameters: Array
    density: float
    spread: Array

    @property
    def log_evidence(self) -> float:
        """The posterior's mass, by Laplace's approximation."""
        return self.density + float(np.linalg.slogdet(self.spread)[1])


class _Evaluation(NamedTuple):
    """The density at some parameters, and what its gradient can reuse."""

    parameters: Array
    density: float
    covariance: Covariance
    placed: Placed
    correlations: Array
    values: Values
    factors: Factors


class Posterior:
    """log p(z, parameters) = −½ (log|Σ| + log|FᵀΣ⁻¹F + P| + zᵀQz) + ½ log|P| + log prior, without powers of 2π.

    P is the prior precision of the trend's coefficients, and log|P| leaves out those with a flat prior. If
    ``noise_spread`` is not 0, the last parameter is the log of a multiplier on the noise, with that prior spread.
    """

    def __init__(self, structure: Structure, values: Values, noise_spread: float = 0.0) -> None:
        self.structure, self.values, self.noise_spread = structure, values, noise_spread

    def _noise_priors(self) -> dict[str, list[priors.Normal]]:
        return {"log_noise": [priors.Normal(0, self.noise_spread)]} if self.noise_spread else {}

    def _noisy_values(self, parameters: Array) -> Values:
        return self.values.noisier(self.multiplier(parameters))

    def _noise_derivatives(self, parameters: Array, values: Values) -> Iterator[tuple[int, Array]]:
        """Positions among the parameters, each with a part of ∂Σ as `Scores.add_matrix` takes it."""
        if self.noise_spread:
            yield -1, values.noise
            if values.shared is not None:
                yield -1, values.shared

    @cached_property
    def layout(self) -> Layout:
        """The structure's parameters, and then those of the noise."""
        return Layout(self.structure.layout.priors | self._noise_priors())

    @cached_property
    def _prior_root(self) -> Array:
        """Turns standard normal numbers into a draw of the parameters about their prior mean."""
        return self.layout.std[:, None] * np.linalg.cholesky(self.structure.prior_correlation(self.layout))

    @cached_property
    def _prior_whitener(self) -> Array:
        return np.linalg.inv(self._prior_root)

    @cached_property
    def _constant(self) -> float:
        stiffness = self.structure.stiffness
        return np.log(stiffness[stiffness > 0]).sum() - np.log(self._prior_root.diagonal()).sum()

    @cached_property
    def _features(self) -> Array:
        return self.structure.frame.features(self.values.x)

    @cached_property
    def _trend_is_warped(self) -> bool:
        return self.structure.trend.degree > 0 and "bends" in GEOMETRIES[self.structure.geometry]

    @cached_property
    def _unwarped_columns(self) -> Array:
        return self._columns(self.structure.covariance(self.layout.mean).place(self._features))

    def _columns(self, placed: Placed) -> Array:
        """[F z]."""
        return np.vstack([self.structure.basis(self._features, placed).T, self.values.z]).T

    def multiplier(self, parameters: Array) -> float:
        """The factor on the noise."""
        return math.exp(parameters[-1]) if self.noise_spread else 1.0

    def process(self, parameters: Array) -> Process:
        """The process at these parameters."""
        return Process(self.structure, parameters, self.values, self.multiplier(parameters))

    def _evaluate(self, parameters: Array) -> _Evaluation | None:
        """``None`` where the density is 0, or too small for floating point to tell."""
        if not np.abs(parameters).max() < _REACH:
            return None
        covariance, values = self.structure.covariance(parameters), self._noisy_values(parameters)
        placed = covariance.place(self._features)
        correlations = covariance.kernel.among(placed.coordinates)
        sigma = values.sigma(covariance, placed, correlations)
        columns = self._columns(placed) if self._trend_is_warped else self._unwarped_columns
        try:
            factors = Factors.of(sigma, columns, self.structure.stiffness)
        except np.linalg.LinAlgError:
            return None
        scores = self._prior_whitener @ (parameters - self.layout.mean)
        density = self._constant + factors.log_density() - scores @ scores / 2
        return _Evaluation(parameters, float(density), covariance, placed, correlations, values, factors)

    def __call__(self, parameters: Array) -> float:
        found = self._evaluate(parameters)
        return found.density if found else -math.inf

    def _scores(self, at: _Evaluation) -> Scores:
        return Scores(self.layout, Direct(at.placed, at.values, at.factors), at.placed)

    def _derivatives(self, at: _Evaluation) -> tuple[Array, Array]:
        """The log likelihood's gradient, and its average information."""
        scores = self._scores(at)
        scores.add_covariance(at.covariance, self._features, at.correlations)
        for position, derivative in self._noise_derivatives(at.parameters, at.values):
            scores.add_matrix(position, derivative)
        if self._trend_is_warped:
            scores.add_warped_trend(self.structure.trend, at.covariance.warp_derivatives(self._features))
        return scores.totals()

    def gradient(self, parameters: Array) -> Array:
        """Of the log density."""
        at, whitener = self._evaluate(parameters), self._prior_whitener
        assert at
        return self._derivatives(at)[0] - whitener.T @ whitener @ (parameters - self.layout.mean)

    def _scoring_step(self, at: _Evaluation) -> tuple[Array, float, Array]:
        """Newton's step, the gain that it promises, and a square root of the inverse curvature.

        It is worked out where the prior is standard normal, so that the curvature is at least 1 in every direction.
        """
        gradient, information = self._derivatives(at)
        root = self._prior_root
        gradient = gradient @ root - self._prior_whitener @ (at.parameters - self.layout.mean)
        values, vectors = np.linalg.eigh(root.T @ information @ root)
        inverse_root = vectors / np.sqrt(1 + np.maximum(values, 0)) @ vectors.T
        spread, whitened = root @ inverse_root, inverse_root @ gradient
        return spread @ whitened, float(whitened @ whitened) / 2, spread

    def _uphill(self, here: _Evaluation, step: Array) -> _Evaluation | None:
        """The first higher point as a step is halved."""
        step = step / max(1, np.abs(step).max() / _LONGEST_STEP)
        for halvings in range(_MOST_HALVINGS):
            there = self._evaluate(here.parameters + step / 2**halvings)
            if there and there.density > here.density:
                return there
        return None

    def climb(self, start: Array, most_steps: int = _MOST_STEPS) -> Mode:
        """The local mode above ``start``, by Fisher scoring on the average information."""
        here = self._evaluate(start) or self._evaluate(self.first_guess())
        if here is None:
            return Mode(start, -math.inf, self._prior_root)
        for _ in range(most_steps):
            step, promised, spread = self._scoring_step(here)
            there = self._uphill(here, step) if promised > _SETTLED else None
            if there is None:
                break
            here = there
        return Mode(here.parameters, here.density, spread)

    def first_guess(self) -> Array:
        """The prior's means, but a variance of 1: a process that starts with little may never find the signal."""
        return self.layout.vector({"log_variance": 0.0})

    def mode(self, starts: int = 2) -> Mode:
        """The highest of the modes reached from the prior's length scales, and from ever shorter ones."""
        shorter = np.zeros(len(self.layout))
        shorter[self.layout.slices["log_length_scales"]] = _SHORT
        modes = [self.climb(self.first_guess() - start * shorter) for start in range(starts)]
        return max(modes, key=lambda mode: mode.density)

    def start_like(self, named: Mapping[str, Array]) -> Array:
        """From another structure's parameters. A new coordinate starts a prior spread along its best direction."""
        start, d = self.layout.vector(named), len(self.structure.frame.width)
        for name, rows in (("slant", slice(d)), ("places", slice(d, None))):
            if name in self.layout.slices and name not in named and (at := self._evaluate(start)):
                direction = self._scores(at).best_new_coordinate(at.covariance, self._features[rows])
                start[self.layout.slices[name]] = priors.GEOMETRY[name].std * direction
        return start
