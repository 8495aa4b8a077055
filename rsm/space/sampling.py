"""Points on the unit cube, whatever the factors."""

import numpy as np
from scipy.stats import qmc

from rsm.checks import Array

_MOVED_SHARE = 0.3, 1.5  # each point draws the share of factors that it moves; past 1, it moves them all


def sobol_points(least: int, d: int, rng: np.random.Generator) -> Array:
    """At least so many scrambled Sobol points: the next power of 2."""
    return qmc.Sobol(d, rng=rng).random_base2((least - 1).bit_length())


def cloud(centres: Array, radius: Array | float, count: int, rng: np.random.Generator) -> Array:
    """``count`` points about each centre, (centres, count, d). Each moves some factors, by 0.1 to 1 of the radius."""
    shape = (len(centres), count, centres.shape[1])
    chance = rng.random(shape)
    moved = chance < rng.uniform(*_MOVED_SHARE, (*shape[:2], 1))
    moved |= chance == chance.min(-1, keepdims=True)
    stride = radius * 10 ** rng.uniform(-1, 0, (*shape[:2], 1))
    return centres[:, None] + stride * moved * rng.standard_normal(shape)


def inside(box: Array, points: Array) -> np.ndarray:
    """Whether each point lies between a box's two corners."""
    return np.maximum(box[0] - points, points - box[1]).max(1) <= 0


def apart(points: Array, order: np.ndarray, count: int, distance: float) -> list[int]:
    """The first ``count`` of ``order`` that keep ``distance`` from those before them in some factor."""
    chosen: list[int] = []
    while len(order) and len(chosen) < count:
        chosen.append(order[0])
        order = order[np.abs(points[order] - points[order[0]]).max(1) > distance]
    return chosen
