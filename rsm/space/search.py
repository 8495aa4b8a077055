"""Search by shrinking clouds of points: batches suit the model, and integer factors and barriers need no care."""

from collections.abc import Callable

import numpy as np

from rsm.checks import Array
from rsm.space.levels import unfolded
from rsm.space.sampling import apart
from rsm.space.space import Space

Order = Callable[[Array], np.ndarray]
"""Gives the positions of some points, the best first. Of equals, the earlier comes first."""

_STARTS, _START_DISTANCE = 4, 0.15  # searches that begin this far apart, in case there are several optima
_MOST_LISTED = 4000  # settings: to try them all costs no more than to search
_RACE = 8  # steps after which only the leading search goes on
_WIDEST = 0.3  # a cloud's first and largest radius
_GROW, _SHRINK = 3, 0.6  # the next radius is this many of the last stride, and at least this share of the last radius
_STRIDES = 0.4 ** np.arange(1, 7)  # along a line: from two fifths of a range to a 250th
_SHARES = np.array([1, 0.7, 0.45, 0.25, 0.12])  # of moves made together, since each was the best on its own


class Lines:
    """A ``centre``, and after it the runnable ``points`` along each factor: at several distances, or at every level."""

    def __init__(self, space: Space, centre: Array) -> None:
        self._space, self.centre = space, centre
        strides = np.resize(np.r_[_STRIDES, -_STRIDES], max(2 * len(_STRIDES), *space.levels))
        moves = np.eye(len(space))[:, None] * strides[:, None]
        lines = np.where(moves != 0, space.moved(centre, centre + moves), centre)
        for factor in np.flatnonzero(space.levels):
            lines[factor, :, factor] = np.resize(np.linspace(0, 1, space.levels[factor]), len(strides))
        self._lines = space.admitted(lines)
        self.points = np.vstack([centre, *self._lines])

    def by_factor(self, values: Array) -> Array:
        """Values that start with one for each of ``points``, as (factors, points on a line)."""
        return values[1 : len(self.points)].reshape(self._lines.shape[:2])

    def combined(self, losses: Array) -> Array:
        """Points on the way to making every factor's best move at once."""
        along, factors = self.by_factor(losses), np.arange(len(self.centre))
        ends = np.where(along.min(1) < losses[0], self._lines[factors, along.argmin(1), factors], self.centre)
        return self._space.snap(
            np.where(self._space.levels, ends, self.centre + _SHARES[:, None] * (ends - self.centre))
        )


def survey_size(space: Space) -> int:
    """How many points give a first look at the whole space. More factors call for more, as far as is affordable."""
    return 256 * min(len(space), 4)


def search(order: Order, space: Space, sites: Array, rng: np.random.Generator) -> Array:
    """The runnable point that comes first in ``order``."""
    if space.every is not None and len(space.every) <= _MOST_LISTED:
        return space.every[order(space.every)[0]]
    d = len(space)
    points = np.vstack([space.snap(sites), space.sample(survey_size(space), rng)])
    centres = points[apart(unfolded(points, space.levels), order(points), _STARTS, _START_DISTANCE)]
    radius, count = np.full(len(centres), _WIDEST), 24 + 6 * d
    for step in range(24 + 2 * d):
        if step == _RACE:
            leader = order(centres)[:1]
            centres, radius = centres[leader], radius[leader]
        trials = space.neighbours(centres, radius[:, None, None], count, rng).reshape(len(centres), count, d)
        trials = np.concatenate([centres[:, None], trials], axis=1)
        places = np.argsort(order(trials.reshape(-1, d))).reshape(len(centres), -1)
        winners = trials[np.arange(len(centres)), places.argmin(1)]
        stride = np.abs(winners - centres).max(1)
        centres, radius = winners, np.clip(_GROW * stride, _SHRINK * radius, _WIDEST)
    return centres[0]
