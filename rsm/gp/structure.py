"""A Gaussian process before any data: its kernel, its trend and its geometry."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import exprel

from rsm.checks import Array
from rsm.gp import loops, priors
from rsm.gp.edges import Steps
from rsm.gp.frame import Frame
from rsm.gp.kernels import Kernel
from rsm.gp.trend import Trend

_FARTHEST = 0.75  # extents from the centre, beyond which a process grows no more uneven
_STEP = 1e-4  # for the derivative of a bend
_SHARPEST = 30.0  # a bend beyond which rounding would put the logarithm's origin on the frame
_STRAIGHT = 1e-12  # a bend that stands for none, which would divide 0 by 0


class Placed(NamedTuple):
    """Points as the compiled loops take them, (coordinates, m), and the process's standard deviation at each."""

    coordinates: Array
    std: Array

    def part(self, rows: np.ndarray | slice) -> "Placed":
        """Some of the points."""
        return Placed(np.ascontiguousarray(self.coordinates[:, rows]), np.ascontiguousarray(self.std[rows]))


class Slopes(NamedTuple):
    """A log density's derivatives by what `Covariance.place` and `Covariance.offsets` give at the sites."""

    coordinate: Array
    log_std: Array
    offset: Array


class Covariance:
    """σ² k(r) at given parameters: the logs of the d length scales and of σ², and then any that a subclass adds.

    Any two levels without order are one unit apart, so their factor's length scale says how alike they all are.
    """

    name: ClassVar[str] = "even"
    by_factor: ClassVar[tuple[priors.Normal, ...]] = ()
    """Priors that each stand for d more parameters."""
    mirrored: ClassVar[bool] = False
    """Whether the further parameters give the same covariance when their signs are turned."""

    def __init__(self, kernel: Kernel, frame: Frame, parameters: Array) -> None:
        self._kernel, self._frame, d = kernel, frame, len(frame.width)
        self.length_scales, self.variance = np.exp(parameters[:d]), float(np.exp(parameters[d]))
        self._extras = parameters[d + 1 : d + 1 + d * len(self.by_factor)].reshape(-1, d)

    @classmethod
    def extra_priors(cls, frame: Frame) -> list[priors.Normal]:
        """Of each parameter that a subclass adds."""
        return [prior for prior in cls.by_factor for _ in frame.width]

    def offsets(self, points: Array) -> Array:
        """Positions from −½ to ½ within the frame, on the scale that the trend has too."""
        return self._frame.offsets(points)

    def _along_factors(self, points: Array) -> Array:
        return self._frame.ordered(points / self.length_scales)

    def place(self, points: Array) -> Placed:
        """Points (m, d) made ready for the other methods: a coordinate for each factor, and then for each level."""
        coordinates, frame = self._along_factors(points), self._frame
        if frame.levels:
            coordinates = np.hstack([coordinates, frame.contrasts(points) / self.length_scales[frame.owners]])
        return Placed(np.ascontiguousarray(coordinates.T), np.full(len(points), self.variance**0.5))

    def _extra_gradient(self, points: Array, by: Slopes) -> list[Array]:
        """The chain rule, for the parameters that a subclass adds."""
        return []

    def between(self, first: Placed, second: Placed) -> Array:
        """Covariances, (len first, len second)."""
        return loops.cross(self._kernel.form, *first, *second)

    def lower_triangle(self, placed: Placed, diagonal: Array) -> Array:
        """The points' covariances with each other, plus ``diagonal``, in Fortran order."""
        return loops.upper_triangle(self._kernel.form, *placed, diagonal).T

    def spectrum(self, coordinates: int, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Random frequencies, (coordinates, waves), and each wave's share of the variance."""
        return self._kernel.frequencies(coordinates, count, rng), np.full(count, 1 / count)

    def gradient(self, points: Array, placed: Placed, weights: Array, by_offset: Array) -> Array:
        """The derivative of ½ Σᵢⱼ wᵢⱼ log Kᵢⱼ + Σ by_offset × offsets by each parameter, given w's lower triangle."""
        by_coordinate = loops.coordinate_gradient(self._kernel.form, placed.coordinates, weights.T)
        by_log_std = weights.sum(0) + weights.sum(1) - weights.diagonal()
        owners = np.r_[: len(self.length_scales), self._frame.owners]
        by_length = np.bincount(owners, -(by_coordinate * placed.coordinates).sum(1)[: len(owners)])
        extras = self._extra_gradient(points, Slopes(by_coordinate, by_log_std, by_offset))
        return np.concatenate([by_length, [by_log_std.sum() / 2], *extras])


class Slanted(Covariance):
    """Steep across one direction that follows no factor, as where demand meets capacity.

    A weighted sum of the factors is one more coordinate (Rasmussen and Williams 2006, eq. 5.2, at rank one).
    """

    name = "slanted"
    by_factor, mirrored = (priors.SLANT,), True

    def place(self, points: Array) -> Placed:
        even = super().place(points)
        return even._replace(coordinates=np.vstack([even.coordinates, self._frame.offsets(points) @ self._extras[0]]))

    def _extra_gradient(self, points: Array, by: Slopes) -> list[Array]:
        return [by.coordinate[-1] @ self._frame.offsets(points)]


class Grouped(Covariance):
    """Some levels are more alike than others: each has a learned place on one more coordinate for its factor.

    These are the latent variables of Zhang, Tao, Chen and Apley (2020), on top of the distance that all levels keep.
    """

    name, mirrored = "grouped", True

    def __init__(self, kernel: Kernel, frame: Frame, parameters: Array) -> None:
        super().__init__(kernel, frame, parameters)
        first = len(frame.width) + 1
        self._places = parameters[first : first + sum(frame.levels)]
        self._factor = np.unique(frame.owners, return_inverse=True)[1]

    @classmethod
    def extra_priors(cls, frame: Frame) -> list[priors.Normal]:
        return [priors.PLACE] * sum(frame.levels)

    def place(self, points: Array) -> Placed:
        even, places = super().place(points), np.eye(self._factor[-1] + 1)[:, self._factor] * self._places
        return even._replace(coordinates=np.vstack([even.coordinates, places @ self._frame.contrasts(points).T]))

    def _extra_gradient(self, points: Array, by: Slopes) -> list[Array]:
        by_place = by.coordinate[len(self.length_scales) + len(self._places) :]
        return [(by_place[self._factor] * self._frame.contrasts(points).T).sum(1)]


class Warped(Covariance):
    """Quick to change at one end of a factor and slow at the other, as 1/x is.

    Each factor is on the scale of a shifted logarithm, whose length scale is exp(bend) times shorter at the top of the
    frame than at the bottom: input warping (Snoek et al. 2014) with one parameter a factor.
    The trend has that scale too.
    """

    name = "warped"
    by_factor: ClassVar[tuple[priors.Normal, ...]] = (priors.BEND,)

    def _bent(self, points: Array, bends: Array) -> Array:
        """Beyond the frame the scale goes on straight, since the logarithm's origin may be just outside."""
        share, rate = self._frame.offsets(points) + 0.5, np.where(bends == 0, _STRAIGHT, -bends).clip(-_SHARPEST)
        within = np.clip(share, 0, 1)
        ratio = np.expm1(rate) * within
        return self._frame.ordered(np.log1p(ratio) / rate + (share - within) * exprel(rate) / (1 + ratio) - 0.5)

    def offsets(self, points: Array) -> Array:
        return self._bent(points, self._extras[0])

    def _near(self, points: Array) -> Array:
        return np.clip(self._frame.offsets(points), -_FARTHEST, _FARTHEST)

    def _along_factors(self, points: Array) -> Array:
        return self.offsets(points) * self._frame.width / self.length_scales

    def _extra_gradient(self, points: Array, by: Slopes) -> list[Array]:
        bends = self._extras[0]
        moves = (self._bent(points, bends + _STEP) - self._bent(points, bends - _STEP)) / (2 * _STEP)
        by_offset = by.coordinate[: len(bends)].T * self._frame.width / self.length_scales + by.offset
        return [(by_offset * moves).sum(0)]


class Uneven(Warped):
    """Steep in one part and flat in another: warped, and with the standard deviation σ exp(tilts · u)."""

    name = "uneven"
    by_factor = (priors.BEND, priors.TILT)

    def place(self, points: Array) -> Placed:
        warped = super().place(points)
        return warped._replace(std=warped.std * np.exp(self._near(points) @ self._extras[1]))

    def _extra_gradient(self, points: Array, by: Slopes) -> list[Array]:
        return [*super()._extra_gradient(points, by), by.log_std @ self._near(points)]


GEOMETRIES = {kind.name: kind for kind in (Covariance, Slanted, Grouped, Warped, Uneven)}


@dataclass(frozen=True)
class Structure:
    """All of a process but its parameters. One that is ``exact`` shuns inducing points wherever it can.

    With ``alike``, the factors' length scales are expected to be similar, and so are their bends. Many free ones would
    fit the noise.
    """

    kernel: Kernel
    trend: Trend
    frame: Frame
    geometry: type[Covariance] = Covariance
    exact: bool = False
    alike: bool = False
    steps: Steps | None = None

    @cached_property
    def stiffness(self) -> Array:
        """`Trend.stiffness`, and then that of each step's height."""
        return np.r_[self.trend.stiffness, np.full(len(self.steps.log_odds) if self.steps else 0, 1 / priors.STEP_STD)]

    @cached_property
    def prior(self) -> Array:
        """The parameters' means and standard deviations, (2, parameters)."""
        widths, length = self.frame.width, priors.log_length(len(self.frame.width))
        spread = priors.ALIKE_LENGTH_STD if self.alike else length.std
        lengths = [(length.mean + np.log(width), spread) for width in widths]
        variance = priors.LOG_VARIANCE_ABOUT_TREND if self.trend.stiffness.any() else priors.LOG_VARIANCE
        return np.transpose([*lengths, variance, *self.geometry.extra_priors(self.frame)])

    def prior_correlation(self, parameters: int) -> Array:
        """Of so many parameters, which begin with this structure's."""
        d, correlation = len(self.frame.width), np.zeros((parameters, parameters))
        if self.alike:
            bends = slice(d + 1, self.prior.shape[1])
            correlation[:d, :d], correlation[bends, bends] = priors.ALIKE_LENGTHS, priors.ALIKE_BENDS
        np.fill_diagonal(correlation, 1)
        return correlation

    def at_draw(self, draw: int) -> "Structure":
        """With that draw of any steps' edges."""
        return replace(self, steps=self.steps._replace(chosen=draw)) if self.steps else self

    def covariance(self, parameters: Array) -> Covariance:
        """The covariance function at these parameters."""
        return self.geometry(self.kernel, self.frame, parameters)

    def basis(self, points: Array, covariance: Covariance) -> Array:
        """The trend's terms and then any steps, F: (m, terms)."""
        terms = self.trend(self.frame.coded(points, covariance.offsets(points)))
        return np.hstack([terms, self.steps.basis(self.frame, points)]) if self.steps else terms
