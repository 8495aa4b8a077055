"""Canonical and ridge analysis of a Kriging model, repeated over posterior draws of the surface in a region."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from rsm.analysis.canonical import KINDS, Canonical, Form
from rsm.analysis.ridge import ridge_path
from rsm.checks import Array, as_numbers
from rsm.model.assessment import explained
from rsm.model.surrogate import Surrogate
from rsm.model.trend import polynomial
from rsm.space.sampling import sobol_points
from rsm.space.space import Space

_DRAWS = 400  # gives each shape's probability to within 2.5 points
_CHEAP_PAIRS = 1024  # of points: beyond so many, a draw has few more than its quadratic has terms
_TAILS = [0.025, 0.975]


@dataclass(frozen=True)
class PosteriorCanonical(Canonical):
    """`Canonical`, with its uncertainty. Eigenvalues are posterior medians, in units in which ``region`` spans ±1.

    Attributes
    ----------
    factors, region
        The factors' order, and their bounds in natural units.
    eigenvalue_intervals : ndarray, shape (factors, 2)
        95% intervals.
    probabilities
        Of each kind. ``kind`` is the most probable.
    quadratic_r2
        The share of the predicted surface's variation in the region that the quadratic captures.
    on_bound
        The factors whose optimum lies on a bound of their range, where the slope need not vanish.
    """

    factors: list[str]
    region: dict[str, tuple[float, float]]
    eigenvalue_intervals: Array
    probabilities: dict[str, float]
    quadratic_r2: float
    on_bound: list[str]


class LocalQuadratics:
    """The least-squares quadratic of each joint draw of the surface over a box."""

    def __init__(self, surrogate: Surrogate, space: Space, box: Array) -> None:
        self.surrogate, self.space, d = surrogate, space, len(space)
        self.centre, self.half = box.mean(0), (box[1] - box[0]) / 2
        rng = np.random.default_rng(0)
        terms = (d + 1) * (d + 2) // 2
        coded = 2 * sobol_points(max(64, 3 * terms // 2), d, rng)[: max(_CHEAP_PAIRS, 5 * terms // 4)] - 1
        coded = np.vstack([coded, -coded])  # symmetry keeps odd terms out of the curvature
        points, basis = self.centre + self.half * coded, polynomial(coded, 2)
        surfaces = np.vstack([surrogate.mean(points), surrogate.sample(points, _DRAWS, rng)])
        offsets = surfaces.mean(1)
        surfaces -= offsets[:, None]
        coefficients: Array = np.linalg.lstsq(basis, surfaces.T)[0].T.astype(float)
        self.r2 = explained(surfaces[0] - basis @ coefficients[0], surfaces[0])
        coefficients[:, 0] += offsets
        self.mean, self.draws = Form.from_coefficients(coefficients[0], d), Form.from_coefficients(coefficients[1:], d)

    def _natural(self, coded: Array) -> Array:
        with np.errstate(over="ignore"):  # a log factor's stationary point can be very far away
            return self.space.from_unit(self.centre + self.half * coded)

    def canonical(self, on_bound: list[str]) -> PosteriorCanonical:
        """The shape of the surface, and how sure that is."""
        stationary, values = self.mean.stationary_point(), self.draws.axes()[0]
        shares = np.bincount(self.draws.kind(), minlength=len(KINDS)) / _DRAWS
        if not np.ptp(self.surrogate.sites.mean):
            shares = np.array([kind == "ridge" for kind in KINDS], dtype=float)
        bounds = self._natural(2 * self.space.whole - 1).T.tolist()
        return PosteriorCanonical(
            stationary_point=self._natural(stationary),
            response=float(self.mean(stationary[None])[0]),
            eigenvalues=np.median(values, 0),
            eigenvectors=self.mean.axes()[1],
            kind=KINDS[shares.argmax()],
            inside=bool((np.abs(stationary) <= 1).all()),
            factors=self.space.names,
            region={name: (low, high) for name, (low, high) in zip(self.space.names, bounds, strict=True)},
            eigenvalue_intervals=np.quantile(values, _TAILS, axis=0).T,
            probabilities=dict(zip(KINDS, shares.tolist(), strict=True)),
            quadratic_r2=self.r2,
            on_bound=on_bound,
        )

    def ridge(self, radii: Any, goal: str, focus: Mapping[str, float] | None, secondary: int) -> xr.Dataset:
        """The mean surface's path. Its intervals are of the draws' own paths, and of their response along this one."""
        start = (self.space.locate(focus or {}, self.centre) - self.centre) / self.half
        path = ridge_path(self.mean, radii, goal, start, secondary)
        paths = ridge_path(self.draws, radii, goal, start, secondary)
        band = np.nanquantile(np.concatenate([np.nan_to_num(path)[None], paths]), _TAILS, axis=0) + 0 * path
        (x_lower, x_upper), (lower, upper) = self._natural(band), np.quantile(self.draws(path), _TAILS, axis=0)
        unit, over = self.centre + self.half * path, ("radius", "factor")
        return xr.Dataset(
            {
                "x": (over, self._natural(path)),
                "x_lower": (over, x_lower),
                "x_upper": (over, x_upper),
                "response": ("radius", self.mean(path)),
                "response_lower": ("radius", lower),
                "response_upper": ("radius", upper),
                "within_bounds": ("radius", self.space.contains(unit)),
            },
            coords={"radius": as_numbers("radii", radii), "factor": self.space.names},
            attrs={"goal": goal, "quadratic_r2": self.r2},
        )
