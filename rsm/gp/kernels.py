"""Correlation functions of the distance r, in length scales (Rasmussen and Williams 2006, section 4.2.1).

To add one, subclass `Radial` and list it in `KERNELS`, and in `WEIGHED` if a final fit should try it.
Its methods may be plain numpy.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic
from scipy.special import expit, gammaincinv

from rsm.checks import Array
from rsm.gp import loops, priors

_TAYLOR = tuple(1 / math.factorial(k) for k in range(13, -1, -1))  # exact to rounding within ±½ log 2
_LOG_2 = math.log(2)
_LARGEST_DECAY = 200.0  # smaller results would breed subnormal numbers, which are slow
_TOUCHING = 1e-12  # a distance below which two points count as one
_TAIL_EMPHASIS = 4  # half of the waves then stand for the highest sixteenth of the spectrum


class Kernel(ABC):
    """A correlation function. Points are (coordinates, m), and values for pairs are packed as in `rsm.gp.loops`."""

    name: str

    @property
    def priors(self) -> dict[str, priors.Normal]:
        """The prior of each parameter of its own, by name."""
        return {}

    def at(self, parameters: Mapping[str, Array]) -> "Kernel":
        """The same kernel with these values of its own parameters."""
        return self

    @abstractmethod
    def between(self, first: Array, second: Array) -> Array:
        """The correlation of each of some points with each of others."""

    @abstractmethod
    def among(self, points: Array) -> Array:
        """The correlation of each pair."""

    @abstractmethod
    def slopes(self, points: Array) -> Iterator[tuple[slice, Array]]:
        """Groups of coordinates, each with −2 ∂k/∂r² for each pair, where r is the distance along those coordinates."""

    def derivatives(self, points: Array) -> dict[str, Array]:
        """The derivative of `among` by each parameter of its own."""
        return {}

    @abstractmethod
    def waves(self, coordinates: int, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Random Fourier features: frequencies, (waves, coordinates), and each wave's share of the variance."""


class Isotropic(Kernel):
    """A function of the distance alone."""

    @abstractmethod
    def correlation(self, squared: Array) -> Array:
        """k, for a row of squared distances r²."""

    @abstractmethod
    def slope(self, squared: Array) -> Array:
        """−2 ∂k/∂r², which is −k′(r)/r, for a row of squared distances."""

    def between(self, first: Array, second: Array) -> Array:
        squared = loops.squared_distances(first, second)
        return self.correlation(squared.ravel()).reshape(squared.shape)

    def among(self, points: Array) -> Array:
        return self.correlation(loops.packed_squared_distances(points))

    def slopes(self, points: Array) -> Iterator[tuple[slice, Array]]:
        yield slice(len(points)), self.slope(loops.packed_squared_distances(points))


class Radial(Isotropic):
    """One with a known spectrum. Two of them add to a weighted mean, whose weight is a parameter."""

    @abstractmethod
    def frequency_scale(self, tail: Array) -> Array:
        """The inverse survival function of s, where k is the mean of exp(−s²r²/2) over a random s (Schoenberg 1938).

        For the Gaussian kernel s is 1, and for a Matérn kernel 1/s² is gamma. Only random paths use it.
        """

    def waves(self, coordinates: int, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Stratified towards high frequencies, which hold most of the variance that is left among close sites."""
        bands = np.linspace(0, 1, count + 1) ** _TAIL_EMPHASIS
        scales = self.frequency_scale(rng.uniform(bands[:-1], bands[1:]))
        return scales[:, None] * rng.standard_normal((count, coordinates)), np.diff(bands)

    def __add__(self, other: "Radial") -> "Sum":
        return Sum(self, other)


@intrinsic
def _from_bits(_: Any, bits: Any) -> Any:
    """The float that has the bits of an integer."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(numba.float64))

    return numba.float64(numba.int64), generate


@numba.njit(inline="always")
def _decay(exponent: float) -> float:
    """exp(−exponent), in a form that vectorises, as the C library's does not."""
    exponent = min(exponent, _LARGEST_DECAY)
    halvings = np.int32(exponent / _LOG_2 + 0.5)
    rest, series = halvings * _LOG_2 - exponent, 0.0
    for coefficient in _TAYLOR:
        series = series * rest + coefficient
    return series * _from_bits((1023 - np.int64(halvings)) << 52)  # type: ignore[call-arg]


@loops.compiled
def _gaussian(squared: Array) -> Array:
    out = np.empty(len(squared))
    for i in range(len(out)):
        out[i] = _decay(squared[i] / 2)
    return out


@loops.compiled
def _damped(squared: Array, rate: float, constant: float, linear: float, quadratic: float) -> Array:
    """(constant + linear × s + quadratic × s²) exp(−s), where s = rate × r."""
    out = np.empty(len(squared))
    for i in range(len(out)):
        s = rate * math.sqrt(squared[i])
        out[i] = (constant + s * (linear + s * quadratic)) * _decay(s)
    return out


class Gaussian(Radial):
    """exp(−r²/2)."""

    name = "gaussian"

    def correlation(self, squared: Array) -> Array:
        return _gaussian(squared)

    def slope(self, squared: Array) -> Array:
        return _gaussian(squared)

    def frequency_scale(self, tail: Array) -> Array:
        return np.ones(len(tail))


class Matern(Radial):
    """Of the ``smoothness`` ν. Its spectral density is Student's t with 2ν degrees of freedom."""

    smoothness: float

    def frequency_scale(self, tail: Array) -> Array:
        return np.sqrt(self.smoothness / gammaincinv(self.smoothness, tail))


class Matern52(Matern):
    """(1 + s + s²/3) exp(−s), where s = √5 r."""

    name, smoothness = "matern52", 5 / 2

    def correlation(self, squared: Array) -> Array:
        return _damped(squared, math.sqrt(5), 1.0, 1.0, 1 / 3)

    def slope(self, squared: Array) -> Array:
        return _damped(squared, math.sqrt(5), 5 / 3, 5 / 3, 0.0)


class Matern32(Matern):
    """(1 + s) exp(−s), where s = √3 r."""

    name, smoothness = "matern32", 3 / 2

    def correlation(self, squared: Array) -> Array:
        return _damped(squared, math.sqrt(3), 1.0, 1.0, 0.0)

    def slope(self, squared: Array) -> Array:
        return _damped(squared, math.sqrt(3), 3.0, 0.0, 0.0)


class Exponential(Matern):
    """exp(−r): that of many small jumps at random places."""

    name, smoothness = "exponential", 1 / 2

    def correlation(self, squared: Array) -> Array:
        return _damped(squared, 1.0, 1.0, 0.0, 0.0)

    def slope(self, squared: Array) -> Array:
        return self.correlation(squared) / np.maximum(np.sqrt(squared), _TOUCHING)


@dataclass(frozen=True)
class Sum(Isotropic):
    """(1 − w) × ``first`` + w × ``second``. The parameter ``log_odds_of_second`` is the logit of w."""

    first: Radial
    second: Radial
    weight: float = 0.5

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"{self.first.name}+{self.second.name}"

    @property
    def priors(self) -> dict[str, priors.Normal]:
        return {"log_odds_of_second": priors.LOG_ODDS_OF_SECOND_KERNEL}

    def at(self, parameters: Mapping[str, Array]) -> "Sum":
        return replace(self, weight=float(expit(parameters["log_odds_of_second"][0])))

    def _mix(self, first: Array, second: Array) -> Array:
        second -= first
        second *= self.weight
        second += first
        return second

    def correlation(self, squared: Array) -> Array:
        return self._mix(self.first.correlation(squared), self.second.correlation(squared))

    def slope(self, squared: Array) -> Array:
        return self._mix(self.first.slope(squared), self.second.slope(squared))

    def derivatives(self, points: Array) -> dict[str, Array]:
        difference = self.second.among(points) - self.first.among(points)
        return {"log_odds_of_second": self.weight * (1 - self.weight) * difference}

    def waves(self, coordinates: int, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        frequencies, shares = zip(*(k.waves(coordinates, count, rng) for k in (self.first, self.second)), strict=True)
        return np.vstack(frequencies), np.r_[(1 - self.weight) * shares[0], self.weight * shares[1]]


@loops.compiled
def _product_row(a: Array, i: int, b: Array, start: int, rate: float, quadratic: float, out: Array) -> None:
    """Π (1 + s + quadratic × s²) exp(−s) over the coordinates, from one point of ``a`` to some of ``b``."""
    exponent = np.zeros(len(out))
    out[:] = 1.0
    for k in range(len(a)):
        here, there = a[k, i], b[k, start:]
        for j in range(len(out)):
            s = rate * abs(here - there[j])
            exponent[j] += s
            out[j] *= 1 + s * (1 + quadratic * s)
    for j in range(len(out)):
        out[j] *= _decay(exponent[j])


@loops.compiled
def _product_between(a: Array, b: Array, rate: float, quadratic: float) -> Array:
    out = np.empty((a.shape[1], b.shape[1]))
    for i in range(len(out)):
        _product_row(a, i, b, 0, rate, quadratic, out[i])
    return out


@loops.compiled
def _product_among(x: Array, rate: float, quadratic: float) -> Array:
    n, start = x.shape[1], 0
    out = np.empty(n * (n - 1) // 2)
    for i in range(n - 1):
        _product_row(x, i, x, i + 1, rate, quadratic, out[start : start + n - 1 - i])
        start += n - 1 - i
    return out


@loops.compiled
def _product_slope(squared: Array, whole: Array, rate: float, quadratic: float) -> Array:
    """The ``whole`` product, times one factor's slope over its correlation."""
    out = np.empty(len(squared))
    for i in range(len(out)):
        s = rate * math.sqrt(squared[i])
        out[i] = whole[i] * rate**2 * (1 - 2 * quadratic + quadratic * s) / (1 + s * (1 + quadratic * s))
    return out


class Product(Kernel):
    """The product of `Matern52` or `Matern32` along each coordinate, which needs only one exponential a pair."""

    def __init__(self, each: Matern52 | Matern32) -> None:
        self._each, self.name = each, f"{each.name}_product"
        self._shape = math.sqrt(2 * each.smoothness), 1 / 3 if isinstance(each, Matern52) else 0.0

    def between(self, first: Array, second: Array) -> Array:
        return _product_between(first, second, *self._shape)

    def among(self, points: Array) -> Array:
        return _product_among(points, *self._shape)

    def slopes(self, points: Array) -> Iterator[tuple[slice, Array]]:
        whole = self.among(points)
        for position, row in enumerate(points):
            squared = loops.packed_squared_distances(row[None])
            yield slice(position, position + 1), _product_slope(squared, whole, *self._shape)

    def waves(self, coordinates: int, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Each is stratified along one coordinate, and weighed by the balance heuristic (Veach and Guibas 1995)."""
        tails, rows = 1 - rng.random((count, coordinates)), np.arange(count)
        tails[rows, rows % coordinates] = ((rows + 1 - rng.random(count)) / count) ** _TAIL_EMPHASIS
        weights = 1 / np.mean(tails ** (1 / _TAIL_EMPHASIS - 1), axis=1)
        scales = self._each.frequency_scale(tails.ravel()).reshape(tails.shape)
        return scales * rng.standard_normal(scales.shape), weights / weights.sum()


KERNELS: dict[str, Kernel] = {
    kernel.name: kernel
    for kernel in (
        Matern52(),
        Gaussian(),
        Matern32(),
        Matern52() + Exponential(),
        Product(Matern52()),
        Product(Matern32()),
    )
}
"""Those that a user may name. Every form starts with the first."""

WEIGHED = "gaussian", "matern32", "matern52_product"
"""The others that ``kernel="auto"`` tries."""

WITH_ROUGH_PART = "matern52+exponential"
"""Tried too where runs have no noise, which would otherwise take up what is rough in a surface."""
