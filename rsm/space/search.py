"""Minimisation by shrinking clouds of points: batches suit the model, and integer factors and barriers need no care."""

from collections.abc import Callable

import numpy as np
from scipy.stats import qmc

from rsm.checks import Array
from rsm.space.space import Space

Loss = Callable[[Array], Array]

_STARTS = 4


def sobol_points(least: int, d: int, rng: np.random.Generator) -> Array:
    """At least so many scrambled Sobol points: the next power of 2."""
    return qmc.Sobol(d, rng=rng).random_base2((least - 1).bit_length())


def cloud(centres: Array, radius: Array | float, count: int, rng: np.random.Generator) -> Array:
    """``count`` points about each centre, (centres, count, d). Each moves some of the factors, by its own amount."""
    shape = (len(centres), count, centres.shape[1])
    chance = rng.random(shape)
    moved = (chance < rng.uniform(0.3, 1.5, (*shape[:2], 1))) | (chance == chance.min(-1, keepdims=True))
    return centres[:, None] + radius * 10 ** rng.uniform(-1, 0, (*shape[:2], 1)) * moved * rng.standard_normal(shape)


def apart(points: Array, order: np.ndarray, count: int, distance: float) -> list[int]:
    """The first ``count`` of ``order`` that keep ``distance`` from those before them in some factor."""
    chosen: list[int] = []
    while len(order) and len(chosen) < count:
        chosen.append(order[0])
        order = order[np.abs(points[order] - points[order[0]]).max(1) > distance]
    return chosen


def minimise(loss: Loss, space: Space, sites: Array, rng: np.random.Generator) -> tuple[Array, float]:
    """The runnable point of the unit cube with the least loss, and that loss. Infinite loss bars a point."""
    d = len(space)
    points = np.vstack([space.snap(sites), space.spread(sobol_points(256 * min(d, 4), d, rng))])
    values = loss(points)
    starts = apart(points, np.argsort(values, kind="stable"), _STARTS, 0.15)
    points, values, radius = points[starts], values[starts], np.full(len(starts), 0.3)
    for step in range(24 + 2 * d):
        if step == 8:
            best = [values.argmin()]
            points, values, radius = points[best], values[best], radius[best]
        trials = space.snap(cloud(points, radius[:, None, None], 24 + 6 * d, rng))
        found = loss(trials.reshape(-1, d)).reshape(len(points), -1)
        for k, pick in enumerate(found.argmin(1)):
            stride = 0.0
            if found[k, pick] < values[k]:
                stride = np.abs(trials[k, pick] - points[k]).max()
                points[k], values[k] = trials[k, pick], found[k, pick]
            radius[k] = np.clip(3 * stride, 0.6 * radius[k], 0.3)
    return points[0], float(values[0])
