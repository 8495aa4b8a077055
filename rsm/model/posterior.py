"""The posterior density of one kernel's parameters, its gradient, its mode and its curvature there."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize

from rsm.checks import Array
from rsm.model import kernels
from rsm.model.priors import prior

JITTER = 1e-10  # of the process variance; keeps Σ positive definite in floating point
_FLOOR = 1e-16  # keeps a constant response from driving the variance to 0
_REACH = 40.0
_SKETCH_SITES = 350


class Posterior:
    """log p(z, parameters) = −½ (log|Σ| + log|FᵀΣ⁻¹F| + zᵀQz) + log prior, up to a constant that depends on n and p.

    Q = Σ⁻¹ − Σ⁻¹F (FᵀΣ⁻¹F)⁻¹ FᵀΣ⁻¹ is what integrating out the trend leaves of the precision.
    """

    def __init__(
        self, kernel: str, x: Array, z: Array, noise: Array, noise_spread: float, trend: Callable[[Array], Array]
    ) -> None:
        self.kernel, self.code = kernel, kernels.KERNELS.index(kernel)
        self.x, self.z, self.noise, self.noise_spread, self.trend = x, z, noise, noise_spread, trend
        self.d = x.shape[1]
        self.prior_mean, self.prior_std = prior(self.d, noise_spread)
        self._constant = -np.log(self.prior_std).sum() - len(self.prior_std) / 2 * math.log(2 * math.pi)
        self._by_factor = np.ascontiguousarray(x.T)
        self._columns = np.asfortranarray(np.column_stack([trend(x), z]))

    def unpack(self, parameters: Array) -> tuple[Array, float, float]:
        """Length scales, process variance and noise multiplier."""
        values = np.exp(parameters)
        return values[: self.d], float(values[self.d]), float(values[-1]) if self.noise_spread else 1.0

    def covariance(self, parameters: Array) -> tuple[Array, Array]:
        """The scaled sites, and the lower triangle of Σ in Fortran order."""
        length_scales, variance, multiplier = self.unpack(parameters)
        x = self._by_factor / length_scales[:, None]
        return x, kernels.covariance(self.code, x, variance, multiplier * self.noise + (JITTER * variance + _FLOOR)).T

    def factorise(self, covariance: Array) -> tuple[Array, Array, Array] | None:
        """L, which overwrites ``covariance``; W = L⁻¹[F z]; and the QR factorisation of W, R in its upper triangle."""
        lower, failed = lapack.dpotrf(covariance, lower=1, clean=0, overwrite_a=1)
        if failed:
            return None
        whitened = lapack.dtrtrs(lower, self._columns, lower=1)[0]
        return lower, whitened, lapack.dgeqrf(whitened)[0]

    def _density(self, parameters: Array, lower: Array, triangle: Array) -> float:
        *trend, misfit = triangle.diagonal().tolist()
        standard = (parameters - self.prior_mean) / self.prior_std
        determinants = np.log(lower.diagonal()).sum() + sum(math.log(abs(value)) for value in trend)
        return float(self._constant - determinants - (misfit**2 + standard @ standard) / 2)

    def __call__(self, parameters: Array) -> float:
        if parameters @ parameters > _REACH**2 * len(parameters):
            return -math.inf
        factors = self.factorise(self.covariance(parameters)[1])
        return self._density(parameters, factors[0], factors[2]) if factors else -math.inf

    def with_gradient(self, parameters: Array) -> tuple[float, Array]:
        """The density and its gradient, ½ tr((ααᵀ − Q) ∂Σ) with α = Qz."""
        x, covariance = self.covariance(parameters)
        factors = self.factorise(covariance.copy(order="F"))
        if factors is None:
            return -1e20, np.zeros_like(parameters)
        density, solved = self._density(parameters, factors[0], factors[2]), Solution(*factors)
        columns = np.column_stack([solved.weights, solved.trend_precision()])
        weighted = (columns @ columns.T).T
        weighted -= lapack.dpotri(factors[0], lower=1, overwrite_c=1)[0]
        by_noise = weighted.diagonal() @ self.noise * self.unpack(parameters)[2] / 2
        by_floor = weighted.trace() * _FLOOR / 2
        weighted *= covariance
        by_variance = weighted.sum() - weighted.trace() / 2 - by_noise - by_floor
        gradient = np.append(kernels.length_gradient(self.code, x, weighted.T), [by_variance, by_noise])
        return density, gradient[: len(parameters)] - (parameters - self.prior_mean) / self.prior_std**2

    @cached_property
    def sketch(self) -> "Posterior":
        """The same posterior on a few hundred sites at most, to find a start cheaply."""
        if len(self.z) <= 1.5 * _SKETCH_SITES:
            return self
        rows = np.random.default_rng(0).permutation(len(self.z))[:_SKETCH_SITES]
        if np.linalg.matrix_rank(self._columns[rows]) < self._columns.shape[1]:
            return self
        return Posterior(self.kernel, self.x[rows], self.z[rows], self.noise[rows], self.noise_spread, self.trend)

    def climb(self, start: Array) -> tuple[Array, float]:
        """The local mode above ``start``, and the density there."""
        stretch = np.minimum(self.prior_std, 1)

        def descent(steps: Array) -> tuple[float, Array]:
            density, gradient = self.with_gradient(start + stretch * steps)
            return -density, -stretch * gradient

        def within_reach(steps: Array) -> tuple[float, Array]:
            return descent(steps) if np.abs(start + stretch * steps).max() < _REACH else (1e20, steps)

        options = {"gtol": 0.03, "ftol": 1e-7, "maxfun": 100, "maxcor": 20}
        found = minimize(within_reach, np.zeros_like(start), jac=True, method="L-BFGS-B", options=options)
        return start + stretch * found.x, -float(found.fun)

    def mode(self) -> Array:
        """The higher of the modes reached from long and from short length scales."""
        short = self.prior_mean - 1.5 * (np.arange(len(self.prior_mean)) < self.d)
        best = max((self.sketch.climb(start) for start in (self.prior_mean, short)), key=lambda found: found[1])[0]
        return best if self.sketch is self else self.climb(best)[0]

    def spread_at(self, mode: Array) -> Array:
        """A square root of the Laplace approximation's covariance, no wider than the prior allows."""
        step, slope = 0.01, self.with_gradient(mode)[1]
        curvature = np.array([slope - self.with_gradient(mode + step * axis)[1] for axis in np.eye(len(mode))]) / step
        values, vectors = np.linalg.eigh((curvature + curvature.T) / 2 * np.outer(self.prior_std, self.prior_std))
        return self.prior_std[:, None] * (vectors / np.sqrt(np.maximum(values, 0.7))) @ vectors.T


class Solution:
    """Generalised least squares from `Posterior.factorise`: the trend's coefficients, and α = Qz."""

    def __init__(self, lower: Array, whitened: Array, triangle: Array) -> None:
        terms = whitened.shape[1] - 1
        self.lower, self.basis, self.root = lower, whitened[:, :terms], np.triu(triangle[:terms, :terms])
        self.coefficients, self.weights = self.solve(whitened[:, terms])

    def solve(self, whitened: Array) -> tuple[Array, Array]:
        """The coefficients and α for other data, given as L⁻¹z."""
        coefficients = lapack.dpotrs(self.root, self.basis.T @ whitened)[0]
        return coefficients, lapack.dtrtrs(self.lower, whitened - self.basis @ coefficients, lower=1, trans=1)[0]

    def trend_precision(self) -> Array:
        """G, (n, p), such that Q = Σ⁻¹ − GGᵀ."""
        orthonormal = lapack.dtrtrs(self.root, self.basis.T, trans=1)[0].T
        return lapack.dtrtrs(self.lower, orthonormal, lower=1, trans=1)[0]
