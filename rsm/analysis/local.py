"""Canonical and ridge analysis of a Kriging model, repeated over posterior draws of the surface in a region."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from scipy.linalg import lstsq, null_space

from rsm.analysis.canonical import KINDS, Canonical, Form
from rsm.analysis.ridge import ridge_path
from rsm.checks import Array, as_numbers
from rsm.errors import InputError
from rsm.goals.optimise import SIGNS
from rsm.gp.trend import polynomial
from rsm.model.assessment import explained
from rsm.model.surrogate import Surrogate
from rsm.observe.sites import SAME
from rsm.space.sampling import inside, sobol_points
from rsm.space.space import Space

_DRAWS = 400  # gives each shape's probability to within 2.5 points
_CHEAP_PAIRS = 1024  # of points: beyond so many, a draw has few more than its quadratic has terms
_IDLE = 0.01  # of the variation in the region
_TAILS = [0.025, 0.975]
_STEP, _ENDS = 1e-6, np.array([[-1], [1]])  # of a box's half-width each way, for the slope of a log scale
_STAND_INS = 4000  # allowed points, among which a path that breaks a rule finds its best

Feasible = Callable[[Array], np.ndarray]
"""Whether each point probably meets the constraints."""

MEANING = "Where the best setting at a distance is not allowed, the path has the best allowed one within it."


@dataclass(frozen=True)
class PosteriorCanonical(Canonical):
    """`Canonical`, with its uncertainty. Eigenvalues are posterior medians, in units in which ``region`` spans ±1.

    Attributes
    ----------
    factors, region
        The numeric factors' order, and their bounds in natural units. Each equality among them leaves one axis fewer.
    levels
        Those at which the choices are held.
    eigenvalue_intervals : ndarray, shape (factors, 2)
        95% intervals.
    probabilities
        Of each kind. ``kind`` is the most probable.
    quadratic_r2
        The share of the predicted surface's variation in the region that the quadratic captures.
    on_bound
        The factors whose optimum lies on a bound of their range, where the slope need not vanish.
    idle
        The factors that hardly matter in the region. ``kind``, ``probabilities`` and ``inside`` leave them out.
    """

    factors: list[str]
    levels: dict[str, Any]
    region: dict[str, tuple[float, float]]
    eigenvalue_intervals: Array
    probabilities: dict[str, float]
    quadratic_r2: float
    on_bound: list[str]
    idle: list[str]


def free_directions(space: Space, centre: Array, half: Array) -> Array:
    """Orthonormal moves, (d, directions), that keep to the levels and the equalities, where a box spans ±1."""
    held, per_unit = (
        [np.eye(len(space))[space.held]],
        np.ptp(space.from_unit(centre + _STEP * _ENDS * half), axis=0),
    )
    for region in space.regions:
        slopes = np.zeros((len(region.balance.slopes), len(space)))
        slopes[:, region.columns] = region.balance.slopes * per_unit[region.columns]
        held.append(slopes / np.linalg.norm(slopes, axis=1, keepdims=True))
    if sum(map(len, held)) == len(held[0]):
        return np.eye(len(space))[:, ~space.held]
    return null_space(np.vstack(held))


class LocalQuadratics:
    """The least-squares quadratic of each joint draw of the surface, over the allowed part of a box.

    Choices and any fidelity stay as at ``anchor``. The quadratic's own coordinates run along `free_directions`.
    """

    def __init__(self, surrogate: Surrogate, space: Space, box: Array, anchor: Array) -> None:
        self.surrogate, self.space, self._box = surrogate, space, box
        self.centre, self.half = np.where(space.held, anchor, box.mean(0)), (box[1] - box[0]) / 2
        self.centre = self._inside(self.centre[None], fallback=anchor)[0]
        self._directions = free_directions(space, self.centre, self.half)
        if not (d := self._directions.shape[1]):
            raise InputError("no numeric factor is free to move, so the surface has no shape; see .ranking()")
        rng = np.random.default_rng(0)
        terms = (d + 1) * (d + 2) // 2
        coded = 2 * sobol_points(max(64, 3 * terms // 2), d, rng)[: max(_CHEAP_PAIRS, 5 * terms // 4)] - 1
        coded = np.vstack([coded, -coded])  # symmetry keeps odd terms out of the curvature
        points = self._inside(self._unit(coded), fallback=self.centre)
        basis = polynomial(self._coded(points) if space.regions else coded, 2)
        surfaces = np.vstack([surrogate.mean(points), surrogate.paths(_DRAWS, rng)(points)])
        offsets = surfaces.mean(1)
        surfaces -= offsets[:, None]
        # The points fill the region, so the normal equations are well conditioned but for what rules tie together.
        coefficients: Array = lstsq(basis.T @ basis, (surfaces @ basis).T, cond=1e-12, lapack_driver="gelsy")[0].T
        self.r2 = explained(surfaces[0] - basis @ coefficients[0], surfaces[0])
        coefficients[:, 0] += offsets
        self.mean, self.draws = Form.from_coefficients(coefficients[0], d), Form.from_coefficients(coefficients[1:], d)
        self._numeric = ~space.held
        self._names = np.compress(self._numeric, space.names).tolist()

    def _inside(self, points: Array, fallback: Array) -> Array:
        """Those that break a rule move inside it, or to the ``fallback`` if that would take another level."""
        space = self.space
        if not space.regions:
            return points
        moved = np.where(space.contains(points)[:, None], points, space.snap(points))
        relabelled = (np.abs(moved - points) > SAME)[:, space.labelled].any(1)
        return np.where(relabelled[:, None], fallback, moved)

    def _unit(self, coded: Array) -> Array:
        return self.centre + self.half * (coded @ self._directions.T)

    def _coded(self, unit: Array) -> Array:
        return (unit - self.centre) / self.half @ self._directions

    def _natural(self, unit: Array) -> Array:
        """Of the numeric factors."""
        with np.errstate(over="ignore"):  # a log factor's stationary point can be very far away
            return self.space.from_unit(unit)[..., self._numeric]

    def _idle(self, free: list[str]) -> np.ndarray:
        """A mask of the factors that are ``free``, or have hardly any share of the quadratic's variation. Never all."""
        slope, curvature = (
            self._directions @ self.mean.slope,
            self._directions @ self.mean.curvature @ self._directions.T,
        )
        size = max(np.abs(slope).max(), np.abs(curvature).max()) or 1
        # Over the cube ±1, x has variance 1/3, x² has 4/45, and a product of two has 1/9.
        alone = (slope / size) ** 2 / 3 + np.diag(curvature / size) ** 2 * 4 / 45
        together = ((2 * curvature / size) ** 2 * (1 - np.eye(len(slope)))).sum(1) / 9
        is_small = alone + together < _IDLE * (alone.sum() + together.sum() / 2)
        moves_alone = np.isclose(np.linalg.norm(self._directions, axis=1), 1)
        idle = moves_alone & (is_small | np.isin(self.space.names, free))
        return idle & (idle.sum() < self._directions.shape[1])

    def canonical(self, on_bound: list[str], free: list[str]) -> PosteriorCanonical:
        """The shape of the surface, and how sure that is. Any value of a ``free`` factor is known to do as well."""
        idle = self._idle(free)
        active = null_space(self._directions[idle]) if idle.any() else np.eye(self._directions.shape[1])
        turning_point = self._unit(active @ self.mean.along(active).stationary_point())
        stationary, values = self.mean.stationary_point(), self.draws.axes()[0]
        shares = np.bincount(self.draws.along(active).kind(), minlength=len(KINDS)) / _DRAWS
        if not np.ptp(self.surrogate.sites.mean):
            shares = np.array([kind == "ridge" for kind in KINDS], dtype=float)
        point, bounds = self._unit(stationary), self._natural(self._box).T.tolist()
        levels = self.space.settings(self.centre)
        return PosteriorCanonical(
            stationary_point=self._natural(point),
            response=float(self.mean(stationary[None])[0]),
            eigenvalues=np.median(values, 0),
            eigenvectors=self._directions[self._numeric] @ self.mean.axes()[1],
            kind=KINDS[shares.argmax()],
            inside=bool(
                inside(self._box[:, self._numeric], turning_point[None, self._numeric])[0]
                and self.space.allows(turning_point)
            ),
            factors=self._names,
            levels={name: levels[name] for name in self.space.names if name not in self._names},
            region={name: (low, high) for name, (low, high) in zip(self._names, bounds, strict=True)},
            eigenvalue_intervals=np.quantile(values, _TAILS, axis=0).T,
            probabilities=dict(zip(KINDS, shares.tolist(), strict=True)),
            quadratic_r2=self.r2,
            on_bound=on_bound,
            idle=np.compress(idle, self.space.names).tolist(),
        )

    def _path(
        self, form: Form, radii: Array, goal: str, start: Array, secondary: int, feasible: Feasible | None
    ) -> Array:
        """On the unit cube. Where it breaks a rule or a constraint, the best allowed point in that radius stands in."""
        path = self._unit(ridge_path(form, radii, goal, start, secondary))
        if not (self.space.regions or feasible):
            return path
        broken = ~self.space.contains(path)[..., None] & bool(self.space.regions)
        if feasible:
            broken |= ~feasible(np.nan_to_num(path).reshape(-1, len(self.space))).reshape(broken.shape)
        if secondary:
            return np.where(broken, np.nan, path)
        rng, focus = np.random.default_rng(0), self._unit(start)
        moves = rng.standard_normal((_STAND_INS, len(start)))
        moves *= radii.max() * np.sqrt(rng.random((_STAND_INS, 1))) / np.linalg.norm(moves, axis=1, keepdims=True)
        allowed = np.vstack([focus, self._inside(self._unit(start + moves), fallback=focus)])
        coded = self._coded(allowed)
        distances, losses = np.linalg.norm(coded - coded[0], axis=1), SIGNS[goal] * form(coded)
        losses = np.where(feasible(allowed), losses, np.inf) if feasible else losses
        best = np.stack([np.where(distances <= radius, losses, np.inf).argmin(-1) for radius in radii], axis=-1)
        return np.where(broken, allowed[best], path)

    def ridge(
        self, radii: Any, goal: str, focus: Mapping[str, float] | None, secondary: int, feasible: Feasible | None
    ) -> xr.Dataset:
        """The mean surface's path. Its intervals are of the draws' own paths. The response is the model's own."""
        if labelled := [name for name in focus or {} if self.space.held[self.space.index(name)]]:
            raise InputError(f"the path keeps {labelled[0]!r} as at the optimum; leave it out of the focus")
        origin, radii = self.space.varied(self.centre, focus or {}), as_numbers("radii", radii)
        if broken := self.space.broken(origin):
            raise InputError(f"the focus breaks the rule {broken[0]!r}; choose one that may be run")
        path, paths = (
            self._path(form, radii, goal, self._coded(origin), secondary, feasible) for form in (self.mean, self.draws)
        )
        band = np.nanquantile(np.concatenate([np.nan_to_num(path)[None], paths]), _TAILS, axis=0) + 0 * path
        (x_lower, x_upper), over, points = self._natural(band), ("radius", "factor"), np.nan_to_num(path)
        there = self.surrogate.at(points)
        mean, lower, upper = np.array([there.mean, *there.interval()]) + 0 * path[:, 0]
        return xr.Dataset(
            {
                "x": (over, self._natural(path)),
                "x_lower": (over, x_lower),
                "x_upper": (over, x_upper),
                "response": ("radius", mean),
                "response_lower": ("radius", lower),
                "response_upper": ("radius", upper),
                "within_bounds": ("radius", self.space.contains(path)),
            },
            coords={"radius": radii, "factor": self._names},
            attrs={"goal": goal, "quadratic_r2": self.r2}
            | ({"meaning": MEANING} if self.space.regions or feasible else {}),
        )
