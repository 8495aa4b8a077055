"""Local features beside a process: a kink, a pit or a narrow valley that its own length scales would smooth away."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from rsm.checks import Array
from rsm.gp import loops
from rsm.gp.kernels import Matern32

KERNEL = Matern32()


class Detail(NamedTuple):
    """A second process, with one ``length`` scale for all ordered factors, in units of the sites' extent.

    Steep walls set the first process's length scales, and a factor that hardly moves those walls gets an endless one.
    It may still decide what happens on the floor between them, and this term can follow that.

    Points are their `Frame.offsets`, as (factors, m).
    """

    variance: float
    length: float

    @classmethod
    def of(cls, parameters: Mapping[str, Array]) -> "Detail | None":
        """From the parameter ``log_detail``, if there is one: the logarithms of the variance and the length."""
        return cls(*np.exp(parameters["log_detail"]).tolist()) if "log_detail" in parameters else None

    def between(self, first: Array, second: Array) -> Array:
        """Covariances, (len first, len second)."""
        covariances = KERNEL.between(first / self.length, second / self.length)
        covariances *= self.variance
        return covariances

    def lower_triangle(self, offsets: Array) -> Array:
        """The points' covariances with each other, in Fortran order."""
        std = np.full(offsets.shape[1], self.variance**0.5)
        return loops.lower_triangle(KERNEL.among(offsets / self.length), std, std**2)

    def derivatives(self, offsets: Array) -> tuple[Array, Array]:
        """Of `lower_triangle`, by the logarithms of the variance and of the length."""
        squared = loops.packed_squared_distances(offsets / self.length)
        std = np.full(offsets.shape[1], self.variance**0.5)
        return self.lower_triangle(offsets), loops.lower_triangle(KERNEL.slope(squared) * squared, std, 0 * std)
