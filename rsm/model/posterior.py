"""The posterior density of one structure's parameters, its gradient, its mode and its curvature there."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize

from rsm.checks import Array
from rsm.model.process import Process
from rsm.model.solvers import FLOOR, Direct, Factors, Values, with_jitter
from rsm.model.structure import Structure

_REACH = 40.0  # no parameter passes this, beyond which exponentials overflow
_IMPOSSIBLE = -1e20  # L-BFGS-B steps back from a finite density, but not from an infinite one
_SKETCH_SITES = 250  # enough to place a mode roughly, at a few milliseconds a step
_SHORT = 1.5  # a second start has log length scales this far below the prior's mean
_CLIMB = {"gtol": 0.08, "ftol": 1e-6, "maxfun": 100, "maxcor": 20}  # stops well within the posterior's spread
_STEP = 0.01  # for the curvature
_FLATTEST = 0.7  # of the prior's curvature: a mode found roughly may show less, or none


class Mode(NamedTuple):
    """Parameters at a peak of the density, and its height."""

    parameters: Array
    density: float


class Posterior:
    """log p(z, parameters) = −½ (log|Σ| + log|FᵀΣ⁻¹F + P| + zᵀQz) + ½ log|P| + log prior, without powers of 2π.

    P is the prior precision of the trend's coefficients, and log|P| leaves out those with a flat prior. If
    ``noise_spread`` is not 0, one more parameter is the log of a multiplier on the noise, with that prior spread.
    """

    def __init__(self, structure: Structure, values: Values, noise_spread: float = 0.0) -> None:
        self.structure, self.values, self.noise_spread = structure, values, noise_spread
        prior = np.column_stack([structure.prior, [0, noise_spread]]) if noise_spread else structure.prior
        self.prior_mean, self.prior_std = prior
        self._stiffness = structure.trend.stiffness
        self._constant = np.log(self._stiffness[self._stiffness > 0]).sum() - np.log(self.prior_std).sum()
        self._columns = np.asfortranarray(np.column_stack([structure.basis(values.x), values.z]))

    def _multiplier(self, parameters: Array) -> float:
        return math.exp(parameters[-1]) if self.noise_spread else 1.0

    def process(self, parameters: Array, stretch: Callable[[Array], Array] | None = None) -> Process:
        """The process at these parameters."""
        return Process(self.structure, parameters, self.values, self._multiplier(parameters), stretch)

    def _density(self, parameters: Array, factors: Factors) -> float:
        diagonal = factors.triangle.diagonal()
        standard = (parameters - self.prior_mean) / self.prior_std
        determinants = np.log(factors.lower.diagonal()).sum() + np.log(np.abs(diagonal[:-1])).sum()
        return float(self._constant - determinants - (diagonal[-1] ** 2 + standard @ standard) / 2)

    def __call__(self, parameters: Array) -> float:
        if np.abs(parameters).max() > _REACH:
            return -math.inf
        covariance = self.structure.covariance(parameters)
        placed = covariance.place(self.values.x)
        sigma = covariance.lower_triangle(placed, with_jitter(placed, self._multiplier(parameters) * self.values.noise))
        try:
            return self._density(parameters, Factors.of(sigma, self._columns, self._stiffness))
        except np.linalg.LinAlgError:
            return -math.inf

    def with_gradient(self, parameters: Array) -> tuple[float, Array]:
        """The density and its gradient, ½ tr((ααᵀ − Q) ∂Σ) with α = Qz."""
        if np.abs(parameters).max() > _REACH:
            return _IMPOSSIBLE, -parameters
        covariance, noise = self.structure.covariance(parameters), self._multiplier(parameters) * self.values.noise
        placed = covariance.place(self.values.x)
        sigma = covariance.lower_triangle(placed, with_jitter(placed, noise))
        try:
            factors = Factors.of(sigma.copy(order="F"), self._columns, self._stiffness)
        except np.linalg.LinAlgError:
            return _IMPOSSIBLE, np.zeros_like(parameters)
        density, solved = self._density(parameters, factors), Direct(placed, self.values, factors)
        columns = np.column_stack([solved.weights, solved.trend_precision()])
        weights = (columns @ columns.T).T
        weights -= lapack.dpotri(factors.lower, lower=1, overwrite_c=1)[0]
        by_noise = weights.diagonal() @ noise / 2
        np.fill_diagonal(sigma, sigma.diagonal() - noise - FLOOR)
        weights *= sigma
        gradient = np.append(covariance.gradient(self.values.x, placed, weights), by_noise)[: len(parameters)]
        return density, gradient - (parameters - self.prior_mean) / self.prior_std**2

    @cached_property
    def sketch(self) -> "Posterior":
        """The same posterior on a few hundred sites at most, to find a start cheaply."""
        if len(self.values.z) <= 1.5 * _SKETCH_SITES:
            return self
        rows = np.random.default_rng(0).permutation(len(self.values.z))[:_SKETCH_SITES]
        if np.linalg.matrix_rank(self._columns[rows]) < np.linalg.matrix_rank(self._columns):
            return self
        return Posterior(self.structure, self.values.part(rows), self.noise_spread)

    def climb(self, start: Array) -> Mode:
        """The local mode above ``start``."""
        stretch = np.minimum(self.prior_std, 1)

        def descent(steps: Array) -> tuple[float, Array]:
            density, gradient = self.with_gradient(start + stretch * steps)
            return -density, -stretch * gradient

        found = minimize(descent, np.zeros_like(start), jac=True, method="L-BFGS-B", options=_CLIMB)
        return Mode(start + stretch * found.x, -float(found.fun))

    def mode(self, starts: int = 2) -> Mode:
        """The highest of the modes reached from the prior's length scales, and from ever shorter ones."""
        shorter = _SHORT * (np.arange(len(self.prior_mean)) < self.values.x.shape[1])
        first = self.prior_mean.copy()
        first[self.values.x.shape[1]] = 0  # a process that starts with little variance may never find the signal
        modes = [self.sketch.climb(first - start * shorter) for start in range(starts)]
        best = max(modes, key=lambda mode: mode.density)
        return best if self.sketch is self else self.climb(best.parameters)

    def _curvature(self, at: Array, which: slice = slice(None)) -> Array:
        """Minus the second derivatives by some of the parameters."""
        slope, steps = self.with_gradient(at)[1], _STEP * np.eye(len(at))[which]
        differences = np.array([(slope - self.with_gradient(at + step)[1])[which] for step in steps]) / _STEP
        return (differences + differences.T) / 2

    def off_saddle(self, at: Array, which: slice) -> Array:
        """Where symmetry gives some parameters no slope: a prior spread along the direction that curves up most."""
        moved = at.copy()
        moved[which] += self.prior_std[which] * np.linalg.eigh(self._curvature(at, which))[1][:, 0]
        return moved

    def spread_at(self, mode: Array) -> Array:
        """A square root of the Laplace approximation's covariance, no wider than the prior allows."""
        values, vectors = np.linalg.eigh(self._curvature(mode) * np.outer(self.prior_std, self.prior_std))
        return self.prior_std[:, None] * (vectors / np.sqrt(np.maximum(values, _FLATTEST))) @ vectors.T
