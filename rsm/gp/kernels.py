"""Correlation functions of the distance r, in length scales (Rasmussen and Williams 2006, section 4.2.1)."""

import math

import numpy as np

from rsm.checks import Array


class Kernel:
    """k = (1 + linear × s + square × s²) exp(−s), with s = stretch × r^power.

    With ``by_factor``, r is measured along each factor and the results are multiplied; ``power`` must then be 1.
    ``freedom`` is that of the spectral density, a Student's t.
    """

    name: str
    stretch: float
    freedom: float
    by_factor, power, linear, square = False, 1, 0.0, 0.0

    def __init__(self) -> None:
        self.form = np.array([self.by_factor, self.power, self.stretch, self.linear, self.square], dtype=float)

    def frequencies(self, d: int, count: int, rng: np.random.Generator) -> Array:
        """Draws from the spectral density at unit length scales, (d, count)."""
        normal = rng.standard_normal((d, count))
        if math.isinf(self.freedom):
            return normal
        return normal / np.sqrt(rng.chisquare(self.freedom, (d if self.by_factor else 1, count)) / self.freedom)


class Gaussian(Kernel):
    """exp(−r²/2)."""

    name, freedom = "gaussian", math.inf
    stretch, power = 0.5, 2


class Matern52(Kernel):
    """(1 + √5 r + 5r²/3) exp(−√5 r)."""

    name, freedom = "matern52", 5
    stretch, linear, square = math.sqrt(5), 1, 1 / 3


class Matern32(Kernel):
    """(1 + √3 r) exp(−√3 r)."""

    name, freedom = "matern32", 3
    stretch, linear = math.sqrt(3), 1


class Matern52Product(Matern52):
    """The product of `Matern52` along each factor."""

    name, by_factor = "matern52_product", True


class Matern32Product(Matern32):
    """The product of `Matern32` along each factor."""

    name, by_factor = "matern32_product", True


class Exponential(Kernel):
    """exp(−r): that of many small jumps at random places. No form has it."""

    name, freedom = "exponential", 1
    stretch = 1.0


KERNELS: dict[str, Kernel] = {
    kind.name: kind() for kind in (Matern52, Gaussian, Matern32, Matern52Product, Matern32Product)
}
