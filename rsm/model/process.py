"""A Gaussian process at fixed parameters, conditioned on its sites."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from rsm.checks import Array
from rsm.model import kernels
from rsm.model.posterior import JITTER, Posterior, Solution

_FEATURES = 256


class Projection(NamedTuple):
    """What predictions at m points need. ``explained`` is L⁻¹k, (n, m); ``unexplained`` is the trend's part, (p, m)."""

    scaled: Array
    mean: Array
    variance: Array
    explained: Array
    unexplained: Array


class Process:
    """Universal Kriging (Dahlem 2010, eq. 2.17, with δᵀ(FᵀΣ⁻¹F)⁻¹δ as the last term)."""

    def __init__(self, posterior: Posterior, parameters: Array) -> None:
        self.posterior, self.parameters = posterior, parameters
        self.length_scales, self.variance, self.multiplier = posterior.unpack(parameters)
        self._x, covariance = posterior.covariance(parameters)
        factors = posterior.factorise(covariance)
        if factors is None:
            raise np.linalg.LinAlgError("the covariance of the sites is not positive definite")
        self.solution = Solution(*factors)

    def _cross(self, points: Array) -> Array:
        return kernels.cross(self.posterior.code, kernels.scaled(points, self.length_scales), self._x, self.variance)

    def _chunks(self, points: Array) -> Iterator[Array]:
        size = max(256, 200_000 // len(self.posterior.z))
        return (points[start : start + size] for start in range(0, max(len(points), 1), size))

    def _interpolate(self, points: Array, coefficients: Array, weights: Array) -> Array:
        parts = [
            self._cross(chunk) @ weights + self.posterior.trend(chunk) @ coefficients for chunk in self._chunks(points)
        ]
        return np.concatenate(parts)

    def mean(self, points: Array) -> Array:
        """The conditional mean alone, which costs n and not n² a point."""
        return self._interpolate(points, self.solution.coefficients, self.solution.weights)

    def project(self, points: Array) -> Projection:
        """Everything about ``points`` at once, in memory that grows as n * m."""
        solution, cross, basis = self.solution, self._cross(points), self.posterior.trend(points)
        mean = cross @ solution.weights + basis @ solution.coefficients
        explained = blas.dtrsm(1.0, solution.lower, cross.T, lower=1, overwrite_b=1)
        unexplained = blas.dtrsm(1.0, solution.root, basis.T - solution.basis.T @ explained, trans_a=1)
        variance = self.variance - np.einsum("ij,ij->j", explained, explained) + np.square(unexplained).sum(0)
        variance = np.maximum(variance, 1e-3 * JITTER * self.variance)
        return Projection(kernels.scaled(points, self.length_scales), mean, variance, explained, unexplained)

    def moments(self, points: Array) -> tuple[Array, Array]:
        """Conditional mean and variance, each (m,)."""
        mean, variance = zip(*(self.project(chunk)[1:3] for chunk in self._chunks(points)), strict=True)
        return np.concatenate(mean), np.concatenate(variance)

    def covariance(self, at: Projection, rows: np.ndarray | slice = slice(None)) -> Array:
        """Conditional covariance of some ``rows`` of the points with all of them."""
        prior = kernels.cross(self.posterior.code, np.ascontiguousarray(at.scaled[:, rows]), at.scaled, self.variance)
        return prior - at.explained[:, rows].T @ at.explained + at.unexplained[:, rows].T @ at.unexplained

    def leave_one_out(self) -> tuple[Array, Array]:
        """Each site's error when the others predict it, α/diag(Q), and its variance, 1/diag(Q), noise included."""
        inverse = lapack.dtrtri(self.solution.lower, lower=1)[0]
        full = np.einsum("ij,ij->j", inverse, inverse)
        precision = np.maximum(full - np.square(self.solution.trend_precision()).sum(1), 1e-12 * full)
        return self.solution.weights / precision, 1 / precision

    def sample(self, points: Array, count: int, rng: np.random.Generator) -> Array:
        """Exact joint draws, (count, m). The pivoted factorisation copes with repeated points."""
        at = self.project(points)
        factor, pivots, rank, _ = lapack.dpstrf(self.covariance(at), lower=1, tol=1e-3 * JITTER * self.variance)
        draws = np.empty((count, len(points)))
        draws[:, pivots - 1] = rng.standard_normal((count, len(points)))[:, :rank] @ np.tril(factor)[:, :rank].T
        return at.mean + draws

    def path(self, rng: np.random.Generator) -> Callable[[Array], Array]:
        """One draw as a function, at a cost linear in the points: random Fourier features, then Matheron's rule."""
        posterior = self.posterior
        waves = kernels.frequencies(posterior.kernel, _FEATURES, posterior.d, rng) / self.length_scales[:, None]
        phases = rng.uniform(0, 2 * np.pi, _FEATURES)
        heights = rng.standard_normal(_FEATURES) * np.sqrt(2 * self.variance / _FEATURES)

        def unconditional(points: Array) -> Array:
            angles = ((chunk @ waves + phases).astype(np.float32) for chunk in self._chunks(points))
            return np.concatenate([np.cos(angle) @ heights for angle in angles])

        noise = np.sqrt(self.multiplier * posterior.noise) * rng.standard_normal(len(posterior.z))
        gap = lapack.dtrtrs(self.solution.lower, posterior.z - unconditional(posterior.x) - noise, lower=1)[0]
        correction = self.solution.solve(gap)
        return lambda points: unconditional(points) + self._interpolate(points, *correction)
