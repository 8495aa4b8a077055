"""Distances between points of which some factors are labels without an order."""

from functools import cache
from typing import NamedTuple

import numpy as np

from rsm.checks import Array

Levels = tuple[int, ...]
"""For each factor, how many unordered levels it has; 0 for any other. It may be empty if there are none at all."""


class Layout(NamedTuple):
    """For each level of each such factor: the factor's position, its number of levels, and the level's code."""

    owners: np.ndarray
    counts: np.ndarray
    codes: np.ndarray


@cache
def layout(levels: Levels) -> Layout:
    """Models ask for it at every step of a fit."""
    counts = np.array(levels, int)
    owners = np.repeat(np.arange(len(counts)), counts)
    return Layout(owners, counts[owners], np.arange(len(owners)) - (counts.cumsum() - counts)[owners])


def indicators(points: Array, levels: Levels) -> Array:
    """A column for each level: 1 where a point has that level, and else 0."""
    owners, counts, codes = layout(levels)
    return 1.0 * (np.rint(points[:, owners] * (counts - 1)) == codes)


def unfolded(points: Array, levels: Levels) -> Array:
    """Coordinates in which any two levels are as far apart as the ends of a range."""
    if not any(levels):
        return points
    return np.hstack([points[:, np.equal(levels, 0)], indicators(points, levels) / np.sqrt(2)])
