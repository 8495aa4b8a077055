"""Conditioning a process on noisy values: exactly, or through inducing points where the sites are many.

Both solvers give the conditional mean as k(x, anchors) · weights + F(x) · coefficients, and the conditional covariance
as K − AᵀA + BᵀB: A is what the anchors explain, and B what the coefficients' own errors bring back.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg import blas, cho_solve, cholesky, lapack, solve_triangular

from rsm.checks import Array
from rsm.gp.covariance import Covariance, Placed
from rsm.gp.structure import Structure

JITTER = 1e-10  # of the process variance; keeps Σ positive definite in floating point
FLOOR = 1e-16  # keeps a constant response from driving the variance to 0
MOST_DIRECT = 3000  # sites, whose Cholesky factor takes 72 MB
_MOST_INDUCING, _INDUCING_CHOICE = 1000, 4000  # inducing points, and the sites among which they are picked
CHEAP_DIRECT, _FEW = 1200, 5  # from so many sites, a fifth as many inducing points are much quicker
_RESOLVED = 3e-3  # of a site's noise: inducing points are added until they leave less than this unexplained
_CHUNK = 4000  # sites at a time, so that memory does not grow with them
_LEAST_PRECISION = 1e-12  # of a site's own: what rounding leaves where the trend alone explains it


class Values(NamedTuple):
    """Values ``z`` of the latent process at sites ``x``, seen with normal errors of variance ``noise``.

    Where the errors go together, ``shared`` holds their covariances below its diagonal, and is 0 elsewhere.
    """

    x: Array
    z: Array
    noise: Array
    shared: Array | None = None

    def part(self, rows: np.ndarray | slice) -> "Values":
        """Some of the sites, which must be in their order if errors are shared."""
        shared = None if self.shared is None else np.asfortranarray(self.shared[rows][:, rows])
        return Values(self.x[rows], self.z[rows], self.noise[rows], shared)

    def noisier(self, multiplier: float) -> "Values":
        """With the errors' variances and covariances multiplied."""
        if multiplier == 1:
            return self
        shared = None if self.shared is None else multiplier * self.shared
        return Values(self.x, self.z, multiplier * self.noise, shared)

    def error_covariance(self) -> Array:
        """The whole matrix."""
        return np.diag(self.noise) + (0 if self.shared is None else self.shared + self.shared.T)

    def own_noise(self) -> Array:
        """Each error's variance given all the others, which is less where they go together."""
        if self.shared is None:
            return self.noise
        return 1 / inverse_from_root(cholesky(self.error_covariance(), lower=True)).diagonal()

    def sigma(self, covariance: Covariance, placed: Placed, correlations: Array) -> Array:
        """The lower triangle of Σ, from the kernel's ``correlations`` among the sites."""
        lower = covariance.lower_triangle(placed, correlations, with_jitter(placed, self.noise))
        if self.shared is not None:
            lower += self.shared
        return lower


class Solver(Protocol):
    """A process's dependence on its data."""

    anchors: Placed
    weights: Array
    coefficients: Array

    def reduce(self, cross: Array, basis: Array) -> tuple[Array, Array]:
        """A and B, from points' covariances with the anchors, which it overwrites, and their F."""

    def leave_one_out(self) -> tuple[Array, Array]:
        """Each site's error when the others predict it, and that error's variance, noise included."""

    def correct(self, prior_draws: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """The weights and coefficients that turn draws from the prior, (anchors, draws), into posterior ones."""


def with_jitter(placed: Placed, noise: Array) -> Array:
    """What is added to the diagonal of the sites' covariance."""
    return noise + JITTER * placed.std**2 + FLOOR


def inverse_from_root(lower: Array) -> Array:
    """Of the matrix with this Cholesky factor."""
    half = lapack.dpotri(lower, lower=1)[0]
    return half + np.tril(half, -1).T


class Factors(NamedTuple):
    """L with LLᵀ = Σ; W = L⁻¹[F z] above a row for each coefficient's prior; and R of W's QR factorisation."""

    lower: Array
    whitened: Array
    triangle: Array

    @classmethod
    def of(cls, covariance: Array, columns: Array, stiffness: Array) -> "Factors":
        """Overwrites ``covariance``, the lower triangle of Σ. ``columns`` is [F z]."""
        lower, failed = lapack.dpotrf(covariance, lower=1, clean=0, overwrite_a=1)
        if failed:
            raise np.linalg.LinAlgError("the covariance of the sites is not positive definite")
        sites, terms = len(columns), len(stiffness)
        whitened = np.zeros((sites + terms, terms + 1), order="F")
        whitened[:sites] = lapack.dtrtrs(lower, columns, lower=1)[0]
        np.fill_diagonal(whitened[sites:], stiffness)
        return cls(lower, whitened, lapack.dgeqrf(whitened)[0])

    def log_density(self) -> float:
        """−½ (log|Σ| + log|FᵀΣ⁻¹F + P| + zᵀQz)."""
        diagonal = self.triangle.diagonal()
        return -np.log(self.lower.diagonal()).sum() - np.log(np.abs(diagonal[:-1])).sum() - diagonal[-1] ** 2 / 2


class Direct:
    """Universal Kriging by a Cholesky factor (Dahlem 2010, eq. 2.17), in time n³ and memory n².

    With the trend integrated out, the sites have the precision Q = Σ⁻¹ − GGᵀ, and the weights are Qz.
    """

    def __init__(self, anchors: Placed, values: Values, factors: Factors) -> None:
        self.anchors, self._values, self.lower = anchors, values, factors.lower
        terms = factors.whitened.shape[1] - 1
        self._stacked_basis, self._root = factors.whitened[:, :terms], np.triu(factors.triangle[:terms, :terms])
        self._basis = self._stacked_basis[: len(values.z)]
        self.weights, self.coefficients = self._solve(factors.whitened[:, terms])

    @classmethod
    def of(cls, structure: Structure, covariance: Covariance, values: Values) -> "Direct":
        """Factorise and solve."""
        features = structure.frame.features(values.x)
        placed = covariance.place(features)
        sigma = values.sigma(covariance, placed, covariance.kernel.among(placed.coordinates))
        columns = np.column_stack([structure.basis(features, placed), values.z])
        return cls(placed, values, Factors.of(sigma, columns, structure.stiffness))

    def _solve(self, stacked: Array) -> tuple[Array, Array]:
        coefficients = lapack.dpotrs(self._root, self._stacked_basis.T @ stacked)[0]
        residuals = stacked[: len(self._basis)] - self._basis @ coefficients
        return lapack.dtrtrs(self.lower, residuals, lower=1, trans=1)[0], coefficients

    def trend_precision(self) -> Array:
        """G, (n, terms)."""
        orthonormal = lapack.dtrtrs(self._root, self._basis.T, trans=1)[0].T
        return lapack.dtrtrs(self.lower, orthonormal, lower=1, trans=1)[0]

    def reduce(self, cross: Array, basis: Array) -> tuple[Array, Array]:
        explained = blas.dtrsm(1.0, self.lower, cross.T, lower=1, overwrite_b=1)
        return explained, blas.dtrsm(1.0, self._root, basis.T - self._basis.T @ explained, trans_a=1)

    def leave_one_out(self) -> tuple[Array, Array]:
        """(Qz)ᵢ/Qᵢᵢ and 1/Qᵢᵢ (Dubrule 1983)."""
        inverse = lapack.dtrtri(self.lower, lower=1)[0]
        own = np.einsum("ij,ij->j", inverse, inverse)
        precision = np.maximum(own - np.square(self.trend_precision()).sum(1), _LEAST_PRECISION * own)
        return self.weights / precision, 1 / precision

    def by_basis(self, trend_precision: Array) -> Array:
        """The derivative of the log density by each entry of F: αβᵀ − Σ⁻¹F(FᵀΣ⁻¹F + P)⁻¹."""
        return np.outer(self.weights, self.coefficients) - lapack.dtrtrs(self._root, trend_precision.T)[0].T

    def precision(self) -> Array:
        """Q."""
        trend = self.trend_precision()
        return inverse_from_root(self.lower) - trend @ trend.T

    @cached_property
    def _error_root(self) -> Array:
        return cholesky(self._values.error_covariance(), lower=True)

    def correct(self, prior_draws: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Matheron's rule: condition on the data less the draw, with noise and the coefficients drawn too."""
        _, z, noise, shared = self._values
        normal = rng.standard_normal(prior_draws.shape)
        errors = np.sqrt(noise)[:, None] * normal if shared is None else self._error_root @ normal
        whitened = lapack.dtrtrs(self.lower, z[:, None] - prior_draws - errors, lower=1)[0]
        return self._solve(np.vstack([whitened, rng.standard_normal((len(self._root), normal.shape[1]))]))


class Inducing:
    """The sites' values are independent given the process at m of them (FITC; Snelson and Ghahramani 2006).

    The process is then a regression on m features φ = L⁻¹k with standard normal coefficients, in time nm² and memory
    m². What the features leave of a site's variance joins its noise, and stays in the predictions' variance.
    """

    def __init__(
        self, structure: Structure, covariance: Covariance, values: Values, anchors: Placed, lower: Array
    ) -> None:
        self._structure, self._covariance, self._values = structure, covariance, values
        self.anchors, self._lower = anchors, lower
        precision = np.diag(np.r_[np.ones(len(self._lower)), structure.stiffness**2]).T
        shift = np.zeros(len(precision))
        for features, z, noise in self._chunks():
            precision = blas.dsyrk(1.0, features / np.sqrt(noise), beta=1.0, c=precision, lower=1, overwrite_c=1)
            shift += features @ (z / noise)
        self._root = cholesky(precision, lower=True, check_finite=False)
        self._mean = cho_solve((self._root, True), shift)
        self.weights, self.coefficients = self._unwhiten(self._mean)

    def _chunks(self) -> Iterator[tuple[Array, Array, Array]]:
        """The features with the trend's terms below them, the values and their noise, for some sites at a time."""
        for start in range(0, len(self._values.z), _CHUNK):
            x, z, noise, _ = self._values.part(slice(start, start + _CHUNK))
            located = self._structure.frame.features(x)
            placed = self._covariance.place(located)
            features = self._features(self._covariance.between(placed, self.anchors))
            rest = np.maximum(self._covariance.variances(placed) - np.einsum("ij,ij->j", features, features), 0)
            yield (
                np.vstack([features, self._structure.basis(located, placed).T]),
                z,
                with_jitter(placed, noise + rest),
            )

    def _features(self, cross: Array) -> Array:
        return blas.dtrsm(1.0, self._lower, cross.T, lower=1, overwrite_b=1)

    def _unwhiten(self, solution: Array) -> tuple[Array, Array]:
        features, coefficients = np.split(solution, [len(self._lower)])
        return solve_triangular(self._lower, features, lower=True, trans="T"), coefficients

    def reduce(self, cross: Array, basis: Array) -> tuple[Array, Array]:
        explained = self._features(cross)
        return explained, blas.dtrsm(1.0, self._root, np.vstack([explained, basis.T]), lower=1)

    def leave_one_out(self) -> tuple[Array, Array]:
        """A regression's residuals and noise, each over 1 − leverage."""
        errors, variances = [], []
        for features, z, noise in self._chunks():
            whitened = blas.dtrsm(1.0, self._root, features, lower=1)
            room = np.maximum(1 - np.einsum("ij,ij->j", whitened, whitened) / noise, _LEAST_PRECISION)
            errors.append((z - self._mean @ features) / room)
            variances.append(noise / room)
        return np.concatenate(errors), np.concatenate(variances)

    def correct(self, prior_draws: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draw the regression's coefficients, and move the prior draw onto them (Wilson et al. 2020)."""
        normal = rng.standard_normal((len(self._mean), prior_draws.shape[1]))
        errors = solve_triangular(self._root, normal, lower=True, trans="T")
        weights, coefficients = self._unwhiten(self._mean[:, None] + errors)
        return weights - cho_solve((self._lower, True), prior_draws), coefficients


def _inducing_points(covariance: Covariance, values: Values, most: int) -> tuple[Placed, Array]:
    """Each in turn the site of which those before it explain least (Burt et al. 2020), and their Cholesky factor."""
    choice = np.random.default_rng(0).permutation(len(values.z))[:_INDUCING_CHOICE]
    placed = covariance.place(covariance.frame.features(values.x[choice]))
    enough = max(_RESOLVED * float(np.median(values.noise)), JITTER * placed.std.max() ** 2)
    rest, columns, chosen = covariance.variances(placed), np.empty((most, len(choice))), list[int]()
    while len(chosen) < most and (not chosen or rest.max() > enough):
        site, done = int(rest.argmax()), columns[: len(chosen)]
        column = covariance.between(placed.part(slice(site, site + 1)), placed)[0] - done[:, site] @ done
        columns[len(chosen)] = column / np.sqrt(rest[site])
        rest = rest - columns[len(chosen)] ** 2
        chosen.append(site)
    return placed.part(np.array(chosen)), np.asfortranarray(np.tril(columns[: len(chosen), chosen].T))


def solve(structure: Structure, covariance: Covariance, values: Values) -> Solver:
    """Exactly where that is cheap, or where it is affordable and a few inducing points would not do as well."""
    sites = len(values.z)
    if values.shared is not None:
        return Direct.of(structure, covariance, values)
    if sites > MOST_DIRECT:
        return Inducing(structure, covariance, values, *_inducing_points(covariance, values, _MOST_INDUCING))
    if sites > CHEAP_DIRECT and not structure.exact:
        anchors, lower = _inducing_points(covariance, values, sites // _FEW)
        if len(lower) < sites // _FEW:
            return Inducing(structure, covariance, values, anchors, lower)
    return Direct.of(structure, covariance, values)
