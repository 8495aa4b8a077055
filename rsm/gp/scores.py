"""The gradient of a process's log likelihood by its parameters, and their average information.

With α = Qz and a parameter's ∂Σ, the gradient is ½ (αᵀ ∂Σ α − tr(Q ∂Σ)). The average of the observed and the expected
information is ½ VᵀQV, where V has a column ∂Σ α for each parameter (Gilmour, Thompson and Cullis 1995). So both come
from one Cholesky factor. Symmetric matrices are held as their lower triangles.
"""

import numpy as np
from scipy.linalg import blas, lapack

from rsm.checks import Array
from rsm.gp import loops
from rsm.gp.covariance import Covariance, Placed
from rsm.gp.solvers import JITTER, Direct
from rsm.gp.structure import Layout
from rsm.gp.trend import Trend


def _times(rows: Array, symmetric: Array) -> Array:
    return blas.dsymm(1.0, symmetric, rows.T, lower=1).T


class Scores:
    """Sums the parts of ∂Σ that are added to it. ``solved`` is the process on its sites, which are ``placed``."""

    def __init__(self, layout: Layout, solved: Direct, placed: Placed) -> None:
        self._slices, self._solved, self._placed = layout.slices, solved, placed
        self._alpha, self._trend_precision = solved.weights, solved.trend_precision()
        inverse = lapack.dpotri(solved.lower, lower=1)[0]
        self._precision = blas.dsyrk(-1.0, self._trend_precision, beta=1.0, c=inverse, lower=1, overwrite_c=1)
        self._columns, self._traces = np.zeros((len(layout), len(self._alpha))), np.zeros(len(layout))
        self._of_trend: tuple[slice, Array, Array] | None = None

    def add_matrix(self, position: int, derivative: Array) -> None:
        """Add ∂Σ by one entry of the parameters. A row stands for a diagonal matrix."""
        if derivative.ndim == 1:
            self._columns[position] += derivative * self._alpha
            self._traces[position] += derivative @ self._precision.diagonal()
        else:
            self._columns[position] += blas.dsymv(1.0, derivative, self._alpha, lower=1)
            below_and_on = np.vdot(derivative.T, self._precision.T)
            self._traces[position] += 2 * below_and_on - derivative.diagonal() @ self._precision.diagonal()

    def add_covariance(self, covariance: Covariance, features: Array, correlations: Array) -> None:
        """Add what moves the process's own covariance. ``correlations`` are those of the sites, packed."""
        coordinates, std = self._placed.coordinates, self._placed.std
        self._add_stds(
            covariance.log_std_derivatives(features), loops.lower_triangle(correlations, std, std**2 * (1 + JITTER))
        )
        for name, packed in covariance.kernel.derivatives(coordinates).items():
            self.add_matrix(self._slices[name].start, loops.lower_triangle(packed, std, 0 * std))
        if covariance.detail:
            for entry, derivative in enumerate(covariance.detail.derivatives(self._placed.offsets)):
                self.add_matrix(self._slices["log_detail"].start + entry, derivative)
        shifts = list(covariance.coordinate_derivatives(features, self._placed))
        positions = np.concatenate([self._slices[shift.name].start + shift.entry for shift in shifts])
        rows, moves = np.concatenate([s.rows for s in shifts]), np.vstack([s.derivatives for s in shifts])
        for group, packed in covariance.kernel.slopes(coordinates):
            own = (rows >= (group.start or 0)) & (rows < group.stop)
            self._add_moves(
                positions[own], coordinates[rows[own]], moves[own], loops.lower_triangle(packed, std, 0 * std)
            )

    def _add_stds(self, derivatives: dict[str, Array], covariances: Array) -> None:
        """If log σᵢ moves by ηᵢ, then ∂Kᵢⱼ = Kᵢⱼ (ηᵢ + ηⱼ)."""
        alpha = self._alpha
        fitted = blas.dsymv(1.0, covariances, alpha, lower=1)
        row_sums = blas.dsymv(1.0, covariances * self._precision, np.ones(len(alpha)), lower=1)
        for name, moves in derivatives.items():
            self._columns[self._slices[name]] += moves * fitted + _times(moves * alpha, covariances)
            self._traces[self._slices[name]] += 2 * moves @ row_sums

    def _add_moves(self, positions: np.ndarray, x: Array, moves: Array, slopes: Array) -> None:
        """If a coordinate xᵢ moves by δᵢ, then ∂Kᵢⱼ = −Gᵢⱼ (xᵢ − xⱼ)(δᵢ − δⱼ), where G holds the kernel's slopes."""
        alpha, count = self._alpha, len(x)
        sums = _times(np.vstack([alpha * x, alpha * moves, alpha * x * moves, alpha]), slopes)
        of_x, of_moves, of_both = sums[:-1].reshape(3, count, -1)
        np.add.at(self._columns, positions, x * of_moves + moves * of_x - x * moves * sums[-1] - of_both)
        sums = _times(np.vstack([x, np.ones(len(alpha))]), slopes * self._precision)
        np.add.at(self._traces, positions, 2 * (moves * (sums[:-1] - x * sums[-1])).sum(1))

    def add_warped_trend(self, trend: Trend, derivatives: Array) -> None:
        """Add the bends' effect on the trend, from `Covariance.warp_derivatives`. Its information is Gauss-Newton's."""
        warped, d, terms = self._placed.warped, len(derivatives), len(trend.terms)
        by_feature = trend.chain(warped, self._solved.by_basis(self._trend_precision)[:, :terms])
        shifts = trend.slopes(warped, self._solved.coefficients[:terms])[:d] * derivatives
        gradient = (by_feature[:d] * derivatives).sum(1)
        self._of_trend = self._slices["bends"], gradient, _times(shifts, self._precision) @ shifts.T

    def totals(self) -> tuple[Array, Array]:
        """The gradient and the average information."""
        gradient = (self._columns @ self._alpha - self._traces) / 2
        information = _times(self._columns, self._precision) @ self._columns.T / 2
        if self._of_trend:
            bends, of_bends, information_of_bends = self._of_trend
            gradient[bends] += of_bends
            information[bends, bends] += information_of_bends
        return gradient, information

    def best_new_coordinate(self, covariance: Covariance, features: Array) -> Array:
        """The unit weights of the sum of some features that would gain most as one more coordinate, if it were short.

        The gradient by such weights is 0 at 0, so this is the direction in which the likelihood curves up most.
        """
        coordinates, std = self._placed.coordinates, self._placed.std
        _, packed = next(covariance.kernel.slopes(coordinates))
        pairs = loops.lower_triangle(packed, std, 0 * std) * (np.outer(self._alpha, self._alpha) - self._precision)
        sums = _times(np.vstack([features, np.ones(len(std))]), np.asfortranarray(pairs))
        return np.linalg.eigh(features @ (features * sums[-1] - sums[:-1]).T)[1][:, 0]
