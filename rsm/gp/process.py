"""A Gaussian process at fixed parameters, conditioned on its sites."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from rsm.checks import Array
from rsm.gp.solvers import JITTER, Direct, Values, solve
from rsm.gp.structure import Placed, Structure

LEAST_VARIANCE = 1e-3 * JITTER  # of the process variance: rounding could otherwise make a variance negative
_FEATURES = 256  # waves in one draw of the surface; each draw has its own, so their errors average out
_CACHED = 200_000  # covariances at a time, which stay in the processor's cache
_FEWEST_AT_ONCE = 256  # points, below which a triangular solve runs slowly


class Projection(NamedTuple):
    """What predictions at some points need. ``explained`` and ``doubt`` are the solver's, a column for each point."""

    placed: Placed
    mean: Array
    variance: Array
    explained: Array
    doubt: Array
    stretch: Array


def _unstretched(points: Array) -> Array:
    return np.ones(len(points))


class Process:
    """The latent surface. Points are (m, d). ``multiplier`` scales the noise of ``values``.

    ``stretch`` gives a factor for the conditional standard deviation at any points. It leaves the mean as it is.
    """

    def __init__(
        self,
        structure: Structure,
        parameters: Array,
        values: Values,
        multiplier: float = 1.0,
        stretch: Callable[[Array], Array] | None = None,
    ) -> None:
        self.structure, self.parameters, self.values, self.multiplier = structure, parameters, values, multiplier
        self.stretch = stretch or _unstretched
        self.prior = structure.covariance(parameters)
        self.solver = solve(structure, self.prior, values.noisier(multiplier))

    def _chunks(self, count: int) -> Iterator[slice]:
        size = max(_FEWEST_AT_ONCE, _CACHED // len(self.solver.weights))
        return (slice(start, start + size) for start in range(0, max(count, 1), size))

    def _interpolate(self, points: Array, weights: Array, coefficients: Array) -> Array:
        placed, anchors = self.prior.place(points), self.solver.anchors
        parts = [self.prior.between(placed.part(rows), anchors) @ weights for rows in self._chunks(len(points))]
        return np.concatenate(parts) + self.structure.basis(points, self.prior) @ coefficients

    def mean(self, points: Array) -> Array:
        """The conditional mean alone, which costs n and not n² a point."""
        return self._interpolate(points, self.solver.weights, self.solver.coefficients)

    def project(self, points: Array) -> Projection:
        """Everything about ``points`` at once, in memory that grows as n × m."""
        solver, placed, basis = self.solver, self.prior.place(points), self.structure.basis(points, self.prior)
        cross = self.prior.between(placed, solver.anchors)
        mean = cross @ solver.weights + basis @ solver.coefficients
        explained, doubt = solver.reduce(cross, basis)
        variance = placed.std**2 - np.einsum("ij,ij->j", explained, explained) + np.einsum("ij,ij->j", doubt, doubt)
        variance, stretch = np.maximum(variance, LEAST_VARIANCE * placed.std**2), self.stretch(points)
        return Projection(placed, mean, variance * stretch**2, explained, doubt, stretch)

    def moments(self, points: Array) -> tuple[Array, Array]:
        """The conditional mean and variance, each (m,)."""
        parts = (self.project(points[rows]) for rows in self._chunks(len(points)))
        mean, variance = np.hstack([(part.mean, part.variance) for part in parts])
        return mean, variance

    def covariance(self, at: Projection, rows: np.ndarray | slice = slice(None)) -> Array:
        """The conditional covariance of some ``rows`` of the points with all of them."""
        prior = self.prior.between(at.placed.part(rows), at.placed)
        conditional = prior - at.explained[:, rows].T @ at.explained + at.doubt[:, rows].T @ at.doubt
        return at.stretch[rows, None] * conditional * at.stretch

    def fitted(self) -> Array:
        """The conditional mean at the sites."""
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

    def sample(self, points: Array, count: int, rng: np.random.Generator) -> Array:
        """Exact joint draws, (count, m). The pivoted factorisation copes with repeated points."""
        at = self.project(points)
        factor, pivots, rank, _ = lapack.dpstrf(self.covariance(at), lower=1, tol=LEAST_VARIANCE * self.prior.variance)
        draws = np.empty((count, len(points)))
        draws[:, pivots - 1] = rng.standard_normal((count, len(points)))[:, :rank] @ np.tril(factor)[:, :rank].T
        return at.mean + draws

    def path(self, rng: np.random.Generator) -> Callable[[Array], Array]:
        """One draw as a function, at a cost linear in the points: random Fourier features, then the data's pull."""
        waves, shares = self.prior.spectrum(len(self.solver.anchors.coordinates), _FEATURES, rng)
        phases = rng.uniform(0, 2 * np.pi, len(shares))
        heights = rng.standard_normal(len(shares)) * np.sqrt(2 * shares)

        def from_prior(placed: Placed) -> Array:
            angles = (placed.coordinates[:, rows].T @ waves + phases for rows in self._chunks(len(placed.std)))
            return placed.std * np.concatenate([np.cos(angle.astype(np.float32)) @ heights for angle in angles])

        solver = self.solver
        weights, coefficients = solver.correct(from_prior, rng)
        both = np.column_stack([solver.weights, weights]), np.column_stack([solver.coefficients, coefficients])

        def draw(points: Array) -> Array:
            mean, pull = self._interpolate(points, *both).T
            return mean + self.stretch(points) * (from_prior(self.prior.place(points)) + pull - mean)

        return draw
