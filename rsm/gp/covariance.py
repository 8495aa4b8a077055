"""A covariance function at given parameters: where it places points, and how that moves with each parameter."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import exprel

from rsm.checks import Array
from rsm.gp import loops
from rsm.gp.detail import Detail
from rsm.gp.frame import Frame
from rsm.gp.kernels import Kernel

GEOMETRIES = {
    "even": (),
    "slanted": ("slant",),
    "grouped": ("places",),
    "warped": ("bends",),
    "uneven": ("bends", "tilts"),
}
"""The parameters that each adds to a stationary covariance. `Covariance` says what they do."""

_FARTHEST = 0.75  # extents from the centre, beyond which a tilt raises the standard deviation no more
_STEP = 1e-4  # for the derivative of a bend
_SHARPEST = 30.0  # a bend beyond which rounding would put the logarithm's origin on the frame
_STRAIGHT = 1e-12  # a bend that stands for none, which would divide 0 by 0


class Placed(NamedTuple):
    """Some points, each in a column.

    It has their ``coordinates`` as the kernel takes them, the kernel's ``std`` there, their ``warped`` features for
    the trend, and their plain ``offsets`` for any detail.
    """

    coordinates: Array
    std: Array
    warped: Array
    offsets: Array

    def part(self, rows: np.ndarray | slice) -> "Placed":
        """Some of the points."""
        return Placed(*(np.ascontiguousarray(field[..., rows]) for field in self))


class Shifts(NamedTuple):
    """Derivatives of some ``rows`` of `Placed.coordinates`, each by one ``entry`` of the parameter ``name``."""

    name: str
    entry: np.ndarray
    rows: np.ndarray
    derivatives: Array


class Covariance:
    """σ(x) σ(x′) k(r), plus any `Detail`. Of a geometry's parameters, each but ``places`` has an entry a factor.

    ``log_length_scales``, ``log_variance``
        Any two levels without order are one unit apart, so their factor's length scale says how alike they all are.
    ``slant``
        The weights of a sum of the factors that is one more coordinate (Rasmussen and Williams 2006, eq. 5.2, at rank
        one): for a surface that is steep across one direction, as where demand meets capacity.
    ``places``
        Each level's position on one more coordinate for its factor (Zhang, Tao, Chen and Apley 2020): for levels of
        which some are more alike than others.
    ``bends``
        Each factor is on the scale of a shifted logarithm, whose length scale is exp(bend) times shorter at the top of
        the frame than at the bottom (after Snoek et al. 2014): for a surface like 1/x. The trend has that scale too.
    ``tilts``
        σ(x) = σ exp(tilts · offsets): for a surface that is steep in one part and flat in another.
    """

    def __init__(self, kernel: Kernel, frame: Frame, parameters: Mapping[str, Array]) -> None:
        self.kernel, self.frame, self._parameters = kernel.at(parameters), frame, parameters
        self.length_scales = np.exp(parameters["log_length_scales"])
        self.variance = float(np.exp(parameters["log_variance"][0]))
        self.detail = Detail.of(parameters)
        self._d, scales = len(frame.width), frame.width / self.length_scales
        self._scales = (np.concatenate([scales, scales[frame.owners]]) if frame.levels else scales)[:, None]

    def _bent(self, features: Array, bends: Array) -> Array:
        """Beyond the frame the scale goes on straight, since the logarithm's origin may be just outside."""
        rate = np.maximum(np.where(bends == 0, _STRAIGHT, -bends), -_SHARPEST)[:, None]
        share = features[: self._d] + 0.5
        within = np.minimum(np.maximum(share, 0), 1)
        ratio = np.expm1(rate) * within
        bent = np.log1p(ratio) / rate + (share - within) * exprel(rate) / (1 + ratio) - 0.5
        return np.vstack([self.frame.ordered(bent.T).T, features[self._d :]]) if self.frame.levels else bent

    def _tilted_offsets(self, features: Array) -> Array:
        return np.minimum(np.maximum(features[: self._d], -_FARTHEST), _FARTHEST)

    def _choice_of_level(self) -> np.ndarray:
        return np.unique(self.frame.owners, return_inverse=True)[1]

    def place(self, features: Array) -> Placed:
        """From `Frame.features`."""
        parameters, d = self._parameters, self._d
        warped = self._bent(features, parameters["bends"]) if "bends" in parameters else features
        coordinates, std = warped * self._scales, np.full(features.shape[1], self.variance**0.5)
        if "slant" in parameters:
            coordinates = np.vstack([coordinates, parameters["slant"] @ features[:d]])
        if "places" in parameters:
            choice = self._choice_of_level()
            places = np.eye(choice[-1] + 1)[:, choice] * parameters["places"]
            coordinates = np.vstack([coordinates, places @ features[d:]])
        if "tilts" in parameters:
            std *= np.exp(parameters["tilts"] @ self._tilted_offsets(features))
        return Placed(np.ascontiguousarray(coordinates), std, np.ascontiguousarray(warped), features[:d])

    def between(self, first: Placed, second: Placed) -> Array:
        """Covariances, (len first, len second)."""
        covariances = loops.scale(self.kernel.between(first.coordinates, second.coordinates), first.std, second.std)
        if self.detail:
            covariances += self.detail.between(first.offsets, second.offsets)
        return covariances

    def variances(self, placed: Placed) -> Array:
        """Each point's covariance with itself."""
        return placed.std**2 + (self.detail.variance if self.detail else 0.0)

    def lower_triangle(self, placed: Placed, correlations: Array, diagonal: Array) -> Array:
        """The points' covariances with each other, plus ``diagonal``, in Fortran order, from `Kernel.among` them."""
        lower = loops.lower_triangle(correlations, placed.std, placed.std**2 + diagonal)
        if self.detail:
            lower += self.detail.lower_triangle(placed.offsets)
        return lower

    def warp_derivatives(self, features: Array) -> Array:
        """The derivative of each factor's warped offset by its bend, (d, m)."""
        above, below = (self._bent(features, self._parameters["bends"] + step) for step in (_STEP, -_STEP))
        return (above - below)[: self._d] / (2 * _STEP)

    def coordinate_derivatives(self, features: Array, placed: Placed) -> Iterator[Shifts]:
        """How the parameters move the coordinates."""
        d, count, factors = self._d, len(features), np.arange(self._d)
        owners = np.concatenate([factors, self.frame.owners])
        yield Shifts("log_length_scales", owners, np.arange(count), -placed.coordinates[:count])
        if "bends" in self._parameters:
            yield Shifts("bends", factors, factors, self.warp_derivatives(features) * self._scales[:d])
        if "slant" in self._parameters:
            yield Shifts("slant", factors, np.full(d, count), features[:d])
        if "places" in self._parameters:
            rows = count + ("slant" in self._parameters) + self._choice_of_level()
            yield Shifts("places", np.arange(count - d), rows, features[d:])

    def log_std_derivatives(self, features: Array) -> dict[str, Array]:
        """How the parameters move the log of the standard deviation: (entries, m) for each."""
        derivatives = {"log_variance": np.full((1, features.shape[1]), 0.5)}
        if "tilts" in self._parameters:
            derivatives["tilts"] = self._tilted_offsets(features)
        return derivatives
