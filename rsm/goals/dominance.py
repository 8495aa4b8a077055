"""The geometry of a front. ``losses`` are (points, objectives), and less is better in each."""

from collections.abc import Sequence

import moocore
import numpy as np

from rsm.checks import Array
from rsm.observe.links import normal_improvement

_BEYOND = 0.1  # of the front's extent: how far past its ends a hypervolume is measured, so that they count too
_UNPROVEN, _DEAR = 0.5, 0.03  # standard deviations that a gain must pass, if it costs this share of the front's extent


def undominated(losses: Array) -> np.ndarray:
    """The positions of the points that no other matches in every objective and beats in one; of equals, the first."""
    return np.flatnonzero(moocore.is_nondominated(losses))


def without_spurs(losses: Array, stds: Array) -> np.ndarray:
    """The positions on a front, but for those at its ends that pay dearly for a gain which the model cannot show."""
    extent, kept = np.ptp(losses, axis=0), np.ones(len(losses), bool)
    for row in np.argsort(-(losses / np.maximum(extent, np.finfo(float).tiny)).sum(1)):
        slack = _UNPROVEN * stds[row] * (losses[row] <= losses.min(0) + _UNPROVEN * stds[row])
        as_good = (losses[kept] <= losses[row] + slack).all(1)
        kept[row] = not (as_good & (losses[kept] < losses[row] - _DEAR * extent).any(1)).any()
    return np.flatnonzero(kept)


def scaled(losses: Array) -> Array:
    """From 0 to 1 in each objective."""
    extent = np.ptp(losses, axis=0)
    return (losses - losses.min(0)) / np.where(extent > 0, extent, 1)


def spaced(losses: Array, count: int, first: Sequence[int] = ()) -> list[int]:
    """Up to so many positions along a front: the ``first``, its ends, and then each the farthest from those before."""
    places = scaled(losses)
    chosen = list(dict.fromkeys([*first, *places.argmin(0).tolist()]))[:count]
    distances = np.linalg.norm(places[:, None] - places[chosen], axis=2).min(1)
    while len(chosen) < count and distances.any():
        chosen.append(int(distances.argmax()))
        distances = np.minimum(distances, np.linalg.norm(places - places[chosen[-1]], axis=1))
    return chosen


def knee(losses: Array) -> int:
    """The position of the point whose worst objective, as a share of the front's extent, is least bad."""
    return int(scaled(losses).max(1).argmin())


def landmarks(losses: Array, count: int) -> list[int]:
    """Up to so many positions that show a front, in order: its knee, and others `spaced` from that and its ends."""
    return sorted(spaced(losses, count, [knee(losses)]))


def open_boxes(front: Array, least_extent: Array) -> tuple[Array, Array]:
    """The corners, lower and upper, of disjoint boxes that fill what a front leaves undominated, to past its ends."""
    count = front.shape[1]
    lower = np.full((1, count), -np.inf)
    upper = front.max(0, keepdims=True) + _BEYOND * np.maximum(np.ptp(front, axis=0), least_extent)
    for point in front[np.argsort(front[:, 0])]:
        cut = (upper > point).all(1)
        lowers, uppers, rest = [lower[~cut]], [upper[~cut]], lower[cut]
        for objective in range(count):  # the slab in which this is the first objective that beats the point
            own, has_room = np.arange(count) == objective, rest[:, objective] < point[objective]
            lowers.append(rest[has_room])
            uppers.append(np.where(own, point, upper[cut][has_room]))
            rest = np.where(own, np.maximum(rest, point), rest)
        lower, upper = np.vstack(lowers), np.vstack(uppers)
    return lower, upper


def expected_gain(boxes: tuple[Array, Array], means: Array, stds: Array) -> Array:
    """The volume of the boxes that each point is expected to dominate, if its objectives are independent and normal.

    In one box it is the product over the objectives of EI(upper) − EI(lower) (Yang, Emmerich, Deutz and Bäck 2019).
    With one objective, that is the expected improvement.
    """
    volumes = np.ones((len(boxes[0]), len(means)))
    for lower, upper, mean, std in zip(boxes[0].T, boxes[1].T, means.T, stds.T, strict=True):
        edges, position = np.unique(np.r_[lower, upper], return_inverse=True)
        improvements = np.vstack([np.zeros(len(mean)), normal_improvement(edges[1:, None] - mean, std)])
        volumes *= improvements[position[len(lower) :]] - improvements[position[: len(lower)]]
    return np.maximum(volumes.sum(0), 0)
