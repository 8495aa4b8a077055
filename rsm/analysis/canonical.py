"""Canonical analysis of y = c + bᵀx + xᵀBx (Dahlem 2010, eqs. 2.30-2.35)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rsm.checks import Array

KINDS = ("minimum", "maximum", "saddle", "ridge")
_FLAT, _WEAK, _FAR = 0.05, 0.25, 2.0  # see Form.kind


class Form(NamedTuple):
    """The constant c, slope b and symmetric curvature B. Leading axes, if any, run over posterior draws."""

    constant: Array
    slope: Array
    curvature: Array

    @classmethod
    def from_coefficients(cls, coefficients: Array, d: int) -> "Form":
        """From coefficients in the order of `rsm.kriging.trend.polynomial`."""
        upper = np.zeros((*coefficients.shape[:-1], d, d))
        rows, columns = np.triu_indices(d)
        upper[..., rows, columns] = coefficients[..., d + 1 :]
        return cls(coefficients[..., 0], coefficients[..., 1 : d + 1], (upper + upper.swapaxes(-1, -2)) / 2)

    def __call__(self, x: Array) -> Array:
        """The values at points (..., m, d), as (..., m)."""
        return np.asarray(self.constant)[..., None] + ((x @ self.curvature + self.slope[..., None, :]) * x).sum(-1)

    def about(self, focus: Array) -> "Form":
        """The same surface as a function of x − focus."""
        return Form(self(focus[None])[..., 0], self.slope + 2 * self.curvature @ focus, self.curvature)

    def along(self, directions: Array) -> "Form":
        """The same surface over some orthonormal directions, (d, fewer), through the origin."""
        return Form(self.constant, self.slope @ directions, directions.T @ self.curvature @ directions)

    def axes(self) -> tuple[Array, Array]:
        """Eigenvalues in descending order, and eigenvectors as columns, each with its largest entry positive."""
        values, vectors = np.linalg.eigh(self.curvature)
        largest = np.take_along_axis(vectors, np.abs(vectors).argmax(-2)[..., None, :], -2)
        return values[..., ::-1], (vectors * np.sign(largest))[..., ::-1]

    def stationary_point(self) -> Array:
        """−½B⁻¹b. Along an exactly flat axis, the point nearest the origin."""
        return -np.linalg.lstsq(self.curvature, self.slope, rcond=1e-10)[0] / 2

    def kind(self) -> np.ndarray:
        """The position in `KINDS`, for a form in units in which the region spans −1 to 1.

        An axis is flat if its curvature is under 5% of the largest curvature or slope, or under 25% with its stationary
        point more than 2 units away. Curved axes of both signs make a saddle; otherwise a flat axis makes a ridge.
        """
        values, vectors = self.axes()
        size, slopes = np.abs(values), np.abs(np.einsum("...i,...ij->...j", self.slope, vectors))
        largest = size.max(-1, keepdims=True)
        flat = size <= _FLAT * np.maximum(largest, slopes.max(-1, keepdims=True) / 2)
        flat |= (size < _WEAK * largest) & (slopes > 2 * _FAR * size)
        up, down = ((values > 0) & ~flat).any(-1), ((values < 0) & ~flat).any(-1)
        return np.select([up & down, flat.any(-1), up], [2, 3, 0], 1)


@dataclass(frozen=True)
class Canonical:
    """The shape of a quadratic surface.

    Attributes
    ----------
    stationary_point : ndarray, shape (factors,)
        Where the slope vanishes. It means little unless ``inside``.
    response
        The quadratic's value there.
    eigenvalues : ndarray, shape (factors,)
        The curvature along each principal axis, in descending order.
    eigenvectors : ndarray, shape (factors, factors)
        The axes, as columns.
    kind
        ``"minimum"``, ``"maximum"``, ``"saddle"`` or ``"ridge"``.
    inside
        Whether the stationary point lies within the region analysed.
    """

    stationary_point: Array
    response: float
    eigenvalues: Array
    eigenvectors: Array
    kind: str
    inside: bool
