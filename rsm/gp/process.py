"""A Gaussian process at fixed parameters, conditioned on its sites."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from rsm.checks import Array
from rsm.gp import detail
from rsm.gp.covariance import Placed
from rsm.gp.detail import Detail
from rsm.gp.kernels import Kernel
from rsm.gp.solvers import JITTER, Direct, Values, solve, with_jitter
from rsm.gp.structure import Structure

LEAST_VARIANCE = 1e-3 * JITTER  # of the process variance: rounding could otherwise make a variance negative
_WAVES = 256  # that a process's draws share: their variance is then within about a tenth of the exact one
_CACHED = 40_000  # covariances at a time, which stay in the processor's cache
_FEWEST_AT_ONCE = 256  # points, below which a triangular solve runs slowly


class Projection(NamedTuple):
    """What predictions at some points need. Each of the last two has a column for each point.

    The conditional covariance is the prior's − explainedᵀ explained + trend_errorᵀ trend_error.
    """

    placed: Placed
    mean: Array
    variance: Array
    explained: Array
    trend_error: Array


def _squared_norms(columns: Array) -> Array:
    return np.einsum("ij,ij->j", columns, columns)


class Process:
    """The latent surface. Points are (m, d). ``multiplier`` scales the noise of ``values``."""

    def __init__(self, structure: Structure, parameters: Array, values: Values, multiplier: float = 1.0) -> None:
        self.structure, self.parameters, self.values, self.multiplier = structure, parameters, values, multiplier
        self.prior = structure.covariance(parameters)
        self.solver = solve(structure, self.prior, values.noisier(multiplier))

    def _chunks(self, points: Array) -> Iterator[Array]:
        size = max(_FEWEST_AT_ONCE, _CACHED // len(self.solver.weights))
        return (points[start : start + size] for start in range(0, max(len(points), 1), size))

    def _terms(self, points: Array) -> tuple[Placed, Array, Array]:
        """The points as placed, their covariances with the solver's anchors, and their F."""
        features = self.structure.frame.features(points)
        placed = self.prior.place(features)
        return placed, self.prior.between(placed, self.solver.anchors), self.structure.basis(features, placed)

    def mean(self, points: Array) -> Array:
        """The conditional mean alone, which costs n and not n² a point."""
        terms, solver = map(self._terms, self._chunks(points)), self.solver
        return np.concatenate([cross @ solver.weights + basis @ solver.coefficients for _, cross, basis in terms])

    def project(self, points: Array) -> Projection:
        """Everything about ``points`` at once, in memory that grows as n × m."""
        solver, (placed, cross, basis) = self.solver, self._terms(points)
        mean = cross @ solver.weights + basis @ solver.coefficients
        explained, trend_error = solver.reduce(cross, basis)
        variance = self.prior.variances(placed) - _squared_norms(explained) + _squared_norms(trend_error)
        return Projection(placed, mean, np.maximum(variance, LEAST_VARIANCE * placed.std**2), explained, trend_error)

    def moments(self, points: Array) -> tuple[Array, Array]:
        """The conditional mean and variance, each (m,)."""
        mean, variance = np.hstack([(part.mean, part.variance) for part in map(self.project, self._chunks(points))])
        return mean, variance

    def covariance(self, at: Projection, rows: np.ndarray | slice = slice(None)) -> Array:
        """The conditional covariance of some ``rows`` of the points with all of them."""
        prior = self.prior.between(at.placed.part(rows), at.placed)
        return prior - at.explained[:, rows].T @ at.explained + at.trend_error[:, rows].T @ at.trend_error

    def fitted(self) -> Array:
        """The conditional mean at the sites."""
        if isinstance(self.solver, Direct) and self.values.shared is None:  # z − NQz, which needs no kernel
            noise = with_jitter(self.solver.anchors, self.multiplier * self.values.noise)
            return self.values.z - noise * self.solver.weights
        return self.mean(self.values.x)

    @cached_property
    def surprises(self) -> tuple[Array, Array]:
        """Each value's error when the other sites predict it, and that error's variance."""
        return self.solver.leave_one_out()

    @cached_property
    def _at_sites(self) -> tuple[Array, Array, Array]:
        """The mean and variance at each site given all, and how far that mean follows the site's own value.

        With N the errors' covariance, those are z − NQz and the diagonals of N − NQN and of I − NQ.
        """
        error, total = self.surprises
        if self.values.shared is None:
            noise = self.multiplier * self.values.noise
            following = np.maximum(total - noise, LEAST_VARIANCE * total) / total
            return self.values.z - error * (1 - following), noise * following, following
        assert isinstance(self.solver, Direct)
        errors = self.multiplier * self.values.error_covariance()
        pull = errors @ self.solver.precision()
        variance = np.maximum(errors.diagonal() - (pull * errors).sum(1), LEAST_VARIANCE * total)
        return self.values.z - errors @ self.solver.weights, variance, 1 - pull.diagonal()

    def at_sites(self) -> tuple[Array, Array]:
        """The mean and variance at each site, given all the sites."""
        return self._at_sites[:2]

    def left_out(self) -> tuple[Array, Array]:
        """The mean and variance at each site, given the other sites."""
        (mean, variance, following), (error, total) = self._at_sites, self.surprises
        return mean - following * error, variance + following**2 * total

    def deviations(self, at: Projection, count: int, rng: np.random.Generator) -> Array:
        """Exact joint draws less the mean, (count, m). The pivoted factorisation copes with repeated points."""
        factor, pivots, rank, _ = lapack.dpstrf(self.covariance(at), lower=1, tol=LEAST_VARIANCE * self.prior.variance)
        draws = np.empty((count, len(at.mean)))
        draws[:, pivots - 1] = rng.standard_normal((count, len(at.mean)))[:, :rank] @ np.tril(factor)[:, :rank].T
        return draws

    def paths(self, count: int, rng: np.random.Generator, hidden: Detail | None = None) -> Callable[[Array], Array]:
        """One function that gives the mean and then each draw, (1 + count, m), at a cost linear in the points.

        A draw is a sum of random Fourier features, moved onto the data (Wilson et al. 2020). The draws share their
        features, so many cost little more than one. With ``hidden`` they show this process's errors where the true
        surface also has that detail.
        """
        solver, d = self.solver, len(self.structure.frame.width)
        smooth = _waves(self.prior.kernel, len(solver.anchors.coordinates), count, rng)
        details = [(each, _waves(detail.KERNEL, d, count, rng)) for each in (self.prior.detail, hidden) if each]

        def from_prior(placed: Placed) -> Array:
            draws = placed.std[:, None] * smooth(placed.coordinates)
            for (variance, length), local in details:
                draws += variance**0.5 * local(placed.offsets / length)
            return draws

        weights, coefficients = solver.correct(from_prior(solver.anchors), rng)
        weights = np.column_stack([solver.weights, weights])
        coefficients = np.column_stack([solver.coefficients, coefficients])

        def drawn(points: Array) -> Array:
            placed, cross, basis = self._terms(points)
            values = cross @ weights + basis @ coefficients
            values[:, 1:] += from_prior(placed)
            return values

        return lambda points: np.vstack(list(map(drawn, self._chunks(points)))).T


def _waves(kernel: Kernel, coordinates: int, count: int, rng: np.random.Generator) -> Callable[[Array], Array]:
    """Draws of a process with a variance of 1, as a function from (coordinates, m) to (m, count)."""
    frequencies, shares = kernel.waves(coordinates, _WAVES, rng)
    phases = rng.uniform(0, 2 * np.pi, len(shares))
    heights = rng.standard_normal((len(shares), count)) * np.sqrt(2 * shares)[:, None]

    def drawn(points: Array) -> Array:
        angles = points.T @ frequencies.T
        angles += phases
        return np.cos(angles, dtype=np.float32).astype(float) @ heights  # single precision is many times quicker

    return drawn
