"""Increasing maps from the latent process to the mean response.

Responses may be as large or as small as floats allow, so spreads are standard deviations and never their squares.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from scipy.special import log_expit, ndtr, ndtri, owens_t

from rsm.checks import Array
from rsm.observe.sites import LARGEST, root_mean_square

_LARGEST_EXPONENT = float(np.log(LARGEST))
_KNEE = 2.0  # times the largest mean
_WIDEST_LOG = 25.0  # a variance of the logarithm, past which a log-normal's moments mean nothing
_STEP = 0.05  # on the latent scale, for a link's curvature
_TINY = np.finfo(float).tiny
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(12)
_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()


def normal_density(z: Array) -> Array:
    """Of the standard normal distribution."""
    return np.exp(-np.square(z) / 2) / np.sqrt(2 * np.pi)


def normal_improvement(lead: Array, std: Array) -> Array:
    """E[max(0, lead − error)] for a normal error."""
    z = lead / std
    return std * (z * ndtr(z) + normal_density(z))


@dataclass(frozen=True, kw_only=True)
class Link(ABC):
    """The response is h(f), where f = ``centre`` + ``scale`` × z and z is the standardised latent process."""

    name: ClassVar[str]
    centre: float = 0.0
    scale: float = 1.0

    @abstractmethod
    def _response(self, f: Array) -> Array:
        """h(f)."""

    @abstractmethod
    def _latent(self, response: Array) -> Array:
        """The inverse of h, extreme but finite where the response is out of its range."""

    @abstractmethod
    def _log_slope(self, f: Array) -> Array:
        """log h′(f)."""

    @property
    def label(self) -> str:
        """The name as users see it."""
        return self.name

    def admits(self, responses: Array) -> bool:
        """Whether all lie within the range of h."""
        return True

    def standardised(self, centre: float, scale: float) -> Self:
        """The same h, with the present z at ``centre`` as its new 0 and ``scale`` as its new unit."""
        return replace(self, centre=self.centre + self.scale * centre, scale=self.scale * scale)

    def response(self, z: Array) -> Array:
        """The response that ``z`` stands for."""
        return self._response(self.centre + self.scale * z)

    def latent(self, response: Array | float) -> Array:
        """Undo `response`."""
        with np.errstate(over="ignore"):
            return np.clip((self._latent(np.asarray(response)) - self.centre) / self.scale, -1e100, 1e100)

    def log_slope(self, z: Array) -> Array:
        """The log of the response's derivative by z."""
        return self._log_slope(self.centre + self.scale * z) + np.log(self.scale)

    def debiased(self, z: Array, noise: Array) -> Array:
        """A curved link biases a noisy mean. The second-order delta method undoes that: ½ noise × h″/h′."""
        return z + noise * self.curvature(z) / 2

    def curvature(self, z: Array) -> Array:
        """The response's second derivative by z, over its first."""
        return (self.log_slope(z + _STEP) - self.log_slope(z - _STEP)) / (2 * _STEP)

    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """The response's mean and standard deviation for a normal z, by Gauss-Hermite quadrature."""
        values = self.response(mean + np.sqrt(variance) * _NODES[:, None])
        expected = _WEIGHTS @ values
        return expected, root_mean_square(values - expected, _WEIGHTS)

    def mean_slope(self, mean: Array, variance: Array) -> Array:
        """The expected slope by a normal z, which turns covariances with z into ones with the response (Stein 1981)."""
        return _WEIGHTS @ np.exp(self.log_slope(mean + np.sqrt(variance) * _NODES[:, None]))


@dataclass(frozen=True, kw_only=True)
class Identity(Link):
    """h(f) = f."""

    name = "identity"

    def _response(self, f: Array) -> Array:
        return f

    def _latent(self, response: Array) -> Array:
        return response

    def _log_slope(self, f: Array) -> Array:
        return np.zeros_like(f)

    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        return self.response(mean), self.scale * np.sqrt(variance)

    def mean_slope(self, mean: Array, variance: Array) -> Array:
        return np.full(len(mean), self.scale)


@dataclass(frozen=True, kw_only=True)
class Bounded(Link):
    """A response that stays above ``origin``, or with a ``sign`` of −1 below it."""

    origin: float = 0.0
    sign: float = 1.0

    def _distance(self, response: Array) -> Array:
        return np.maximum(self.sign * (response - self.origin), _TINY)

    def admits(self, responses: Array) -> bool:
        return bool((self.sign * (responses - self.origin) > 0).all())


@dataclass(frozen=True, kw_only=True)
class Log(Bounded):
    """h(f) = origin + exp(f): the surface is the steeper, the farther it is from the origin.

    Past ``exp(knee)`` it goes on as a straight line, or mere doubt about f would give means far beyond any run.
    """

    name = "log"
    knee: float = _LARGEST_EXPONENT

    @classmethod
    def over(cls, means: Array, origin: float, sign: float) -> "Log":
        """With its knee well beyond these means."""
        return cls(origin=origin, sign=sign, knee=float(np.log(_KNEE * np.abs(means - origin).max())))

    @property
    def label(self) -> str:
        return "shifted log" if self.origin else "log"

    def _response(self, f: Array) -> Array:
        return self.origin + self.sign * np.exp(self._log_slope(f)) * (1 + np.maximum(self.sign * f - self.knee, 0))

    def _latent(self, response: Array) -> Array:
        log_distance = np.log(self._distance(response))
        beyond = np.maximum(log_distance - self.knee, 0)
        return self.sign * (log_distance - beyond + np.expm1(beyond))

    def _log_slope(self, f: Array) -> Array:
        return np.minimum(self.sign * f, self.knee)

    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """Without a knee, those of a log-normal distribution."""
        if self.knee < _LARGEST_EXPONENT:
            return super().moments(mean, variance)
        log_variance = np.minimum(self.scale**2 * variance, _WIDEST_LOG)
        distance = np.exp(self._log_slope(self.centre + self.scale * mean + self.sign * log_variance / 2))
        return self.origin + self.sign * distance, distance * np.sqrt(np.expm1(log_variance))


@dataclass(frozen=True, kw_only=True)
class Softplus(Bounded):
    """h(f) = origin + width × log(1 + exp(f)): a floor and then a slope, as a queue's wait has at overload."""

    name = "softplus"
    width: float

    def _response(self, f: Array) -> Array:
        return self.origin + self.sign * self.width * np.logaddexp(0, self.sign * f)

    def _latent(self, response: Array) -> Array:
        distance = np.maximum(self._distance(response) / self.width, _TINY)
        return self.sign * (distance + np.log(-np.expm1(-distance)))

    def _log_slope(self, f: Array) -> Array:
        return np.log(self.width) + log_expit(self.sign * f)


@dataclass(frozen=True, kw_only=True)
class Probit(Link):
    """h(f) = low + (high − low) Φ(f)."""

    name = "probit"
    low: float = 0.0
    high: float = 1.0

    def _response(self, f: Array) -> Array:
        return self.low + (self.high - self.low) * ndtr(f)

    def _latent(self, response: Array) -> Array:
        return ndtri(np.clip((response - self.low) / (self.high - self.low), 0, 1))

    def _log_slope(self, f: Array) -> Array:
        return np.log(self.high - self.low) - (f**2 + np.log(2 * np.pi)) / 2

    def admits(self, responses: Array) -> bool:
        return bool(((self.low < responses) & (responses < self.high)).all())

    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """In closed form (Owen 1980)."""
        variance = self.scale**2 * variance
        f = (self.centre + self.scale * mean) / np.sqrt(1 + variance)
        spread = ndtr(f) * ndtr(-f) - 2 * owens_t(f, 1 / np.sqrt(1 + 2 * variance))
        return self._response(f), (self.high - self.low) * np.sqrt(np.maximum(spread, 0))

    def mean_slope(self, mean: Array, variance: Array) -> Array:
        widening = np.sqrt(1 + self.scale**2 * variance)
        return (
            (self.high - self.low)
            * self.scale
            * normal_density((self.centre + self.scale * mean) / widening)
            / widening
        )


LINKS: dict[str, type[Link]] = {kind.name: kind for kind in (Identity, Log, Softplus, Probit)}
