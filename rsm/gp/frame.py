"""The extent of the sites, to which a process's priors refer."""

from typing import NamedTuple

import numpy as np

from rsm.checks import Array
from rsm.space.levels import Levels, indicators, layout

_NO_EXTENT = 1e-6  # of a range: sites closer than this along a factor say nothing of its scale


class Frame(NamedTuple):
    """The centre and width of the sites along each factor, and the factors' unordered levels if they have any."""

    centre: Array
    width: Array
    levels: Levels = ()

    @classmethod
    def around(cls, x: Array, levels: Levels) -> "Frame":
        """The smallest box that holds the sites."""
        low, high, levels = x.min(0), x.max(0), levels if any(levels) else ()
        width = np.where(high - low > _NO_EXTENT, high - low, 1.0)
        return cls((low + high) / 2, np.where(levels, 1.0, width) if levels else width, levels)

    @property
    def owners(self) -> np.ndarray:
        """The factor of each level."""
        return layout(self.levels).owners

    def ordered(self, values: Array) -> Array:
        """Values by factor, with 0 where positions only number some labels."""
        return np.where(self.levels, 0.0, values) if self.levels else values

    def offsets(self, points: Array) -> Array:
        """Positions from −½ to ½."""
        return self.ordered((points - self.centre) / self.width)

    def features(self, points: Array) -> Array:
        """A row for each factor's offset and then for each level, (features, m): all that a process sees of points.

        A level's row is centred on 0, and any two levels are as far apart as the ends of a range.
        """
        offsets = self.offsets(points)
        if self.levels:
            contrasts = (indicators(points, self.levels) - 1 / layout(self.levels).counts) / np.sqrt(2)
            offsets = np.hstack([offsets, contrasts])
        return np.ascontiguousarray(offsets.T)
