"""The posterior density of one structure's parameters, its gradient, its mode and its curvature there."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize
from scipy.sparse.csgraph import connected_components

from rsm.checks import Array
from rsm.gp.process import Process
from rsm.gp.solvers import FLOOR, Direct, Factors, Values
from rsm.gp.structure import Covariance, Structure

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
        self._stiffness = structure.stiffness

    @cached_property
    def _constant(self) -> float:
        return np.log(self._stiffness[self._stiffness > 0]).sum() - np.log(self._prior_root.diagonal()).sum()

    @cached_property
    def _prior_root(self) -> Array:
        """Turns standard normal numbers into a draw of the parameters about their prior mean."""
        return self.prior_std[:, None] * np.linalg.cholesky(self.structure.prior_correlation(len(self.prior_std)))

    @cached_property
    def _prior_precision(self) -> Array:
        return np.linalg.inv(self._prior_root @ self._prior_root.T)

    def _columns(self, covariance: Covariance) -> Array:
        """[F z]."""
        return np.column_stack([self.structure.basis(self.values.x, covariance), self.values.z])

    def multiplier(self, parameters: Array) -> float:
        """On the noise."""
        return math.exp(parameters[-1]) if self.noise_spread else 1.0

    def process(self, parameters: Array, stretch: Callable[[Array], Array] | None = None) -> Process:
        """The process at these parameters."""
        return Process(self.structure, parameters, self.values, self.multiplier(parameters), stretch)

    def _density(self, parameters: Array, factors: Factors) -> float:
        diagonal = factors.triangle.diagonal()
        surprise = (parameters - self.prior_mean) @ self._prior_precision @ (parameters - self.prior_mean)
        determinants = np.log(factors.lower.diagonal()).sum() + np.log(np.abs(diagonal[:-1])).sum()
        return float(self._constant - determinants - (diagonal[-1] ** 2 + surprise) / 2)

    def __call__(self, parameters: Array) -> float:
        if np.abs(parameters).max() > _REACH:
            return -math.inf
        covariance = self.structure.covariance(parameters)
        placed = covariance.place(self.values.x)
        sigma = self.values.noisier(self.multiplier(parameters)).sigma(covariance, placed)
        try:
            return self._density(parameters, Factors.of(sigma, self._columns(covariance), self._stiffness))
        except np.linalg.LinAlgError:
            return -math.inf

    def with_gradient(self, parameters: Array) -> tuple[float, Array]:
        """The density and its gradient."""
        return self._evaluate(parameters, self.values)[:2]

    def _evaluate(self, parameters: Array, values: Values) -> tuple[float, Array, Array | None]:
        """The density; its gradient, ½ tr((ααᵀ − Q) ∂Σ) with α = Qz; and that by the log of each shared covariance."""
        if np.abs(parameters).max() > _REACH:
            return _IMPOSSIBLE, -parameters, None
        covariance, values = self.structure.covariance(parameters), values.noisier(self.multiplier(parameters))
        placed = covariance.place(values.x)
        sigma = values.sigma(covariance, placed)
        try:
            factors = Factors.of(sigma.copy(order="F"), self._columns(covariance), self._stiffness)
        except np.linalg.LinAlgError:
            return _IMPOSSIBLE, np.zeros_like(parameters), None
        density, solved = self._density(parameters, factors), Direct(placed, values, factors)
        columns = np.column_stack([solved.weights, solved.trend_precision()])
        weights = (columns @ columns.T).T
        weights -= lapack.dpotri(factors.lower, lower=1, overwrite_c=1)[0]
        by_noise, by_shared = weights.diagonal() @ values.noise / 2, None
        if values.shared is not None:
            by_shared = weights * values.shared
            by_noise += by_shared.sum()
            sigma -= values.shared
        np.fill_diagonal(sigma, sigma.diagonal() - values.noise - FLOOR)
        weights *= sigma
        by_offset = np.zeros_like(values.x)
        if covariance.by_factor and self.structure.trend.degree:
            coded = self.structure.frame.coded(values.x, covariance.offsets(values.x))
            by_term = solved.by_basis(columns[:, 1:])[:, : len(self.structure.trend.terms)]
            by_coded = self.structure.trend.chain(coded, by_term)
            by_offset = 2 * by_coded[:, : values.x.shape[1]]
        by_process = covariance.gradient(values.x, placed, weights, by_offset)
        gradient = np.zeros_like(parameters)
        gradient[: len(by_process)] = by_process
        gradient[-1] += by_noise * bool(self.noise_spread)
        return density, gradient - self._prior_precision @ (parameters - self.prior_mean), by_shared

    @cached_property
    def sketch(self) -> "Posterior":
        """The same posterior on a few hundred sites at most, to find a start cheaply."""
        if len(self.values.z) <= 1.5 * _SKETCH_SITES:
            return self
        rows = self._sample(_SKETCH_SITES)
        columns = self._columns(self.structure.covariance(self.prior_mean))
        if np.linalg.matrix_rank(columns[rows]) < np.linalg.matrix_rank(columns):
            return self
        return Posterior(self.structure, self.values.part(rows), self.noise_spread)

    def _sample(self, count: int) -> np.ndarray:
        """Sites at random. Those whose errors go together tell most together, so they are kept so."""
        shuffled = np.random.default_rng(0).permutation(len(self.values.z))
        if self.values.shared is None:
            return shuffled[:count]
        group = connected_components(self.values.shared != 0, directed=False)[1]
        return np.sort(shuffled[np.argsort(shuffled[group[shuffled]], kind="stable")[:count]])

    def climb(self, start: Array) -> Mode:
        """The local mode above ``start``."""
        stretch = self._prior_root / np.maximum(self.prior_std, 1)[:, None]

        def descent(steps: Array) -> tuple[float, Array]:
            density, gradient = self.with_gradient(start + stretch @ steps)
            return -density, -gradient @ stretch

        found = minimize(descent, np.zeros_like(start), jac=True, method="L-BFGS-B", options=_CLIMB)
        return Mode(start + stretch @ found.x, -float(found.fun))

    def first_guess(self) -> Array:
        """The prior's means, but a variance of 1: a process that starts with little may never find the signal."""
        return np.where(np.arange(len(self.prior_mean)) == self.values.x.shape[1], 0, self.prior_mean)

    def mode(self, starts: int = 2) -> Mode:
        """The highest of the modes reached from the prior's length scales, and from ever shorter ones."""
        shorter = _SHORT * (np.arange(len(self.prior_mean)) < self.values.x.shape[1])
        modes = [self.sketch.climb(self.first_guess() - start * shorter) for start in range(starts)]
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
        values, vectors = np.linalg.eigh(self._prior_root.T @ self._curvature(mode) @ self._prior_root)
        return self._prior_root @ (vectors / np.sqrt(np.maximum(values, _FLATTEST))) @ vectors.T
