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
_RACE = 6  # steps of all those searches
_LINE_STEPS, _POLISH = 6, 12  # further steps of the leading one: along lines, and then by clouds
_MOST_CLOUD_FACTORS = 12  # a cloud grows with the factors up to so many; beyond, lines find the way
_WIDEST, _FINE = 0.3, 0.02  # a cloud's largest radius, and that with which the last steps begin
_GROW, _SHRINK = 3, 0.6  # the next radius is this many of the last stride, and at least this share of the last radius
_STRIDES = 0.4 ** np.arange(1, 7)  # along a line: from two fifths of a range to a 250th
_SHARES = np.array([1, 0.55, 0.25])  # of moves made together, since each was the best on its own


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
        """For each row of losses at ``points``, points on the way to every factor's best move: (shares, rows, d)."""
        factors = np.arange(len(self.centre))
        along = losses[:, 1 : len(self.points)].reshape(len(losses), *self._lines.shape[:2])
        ends = np.where(along.min(2) < losses[:, :1], self._lines[factors, along.argmin(2), factors], self.centre)
        partly = self.centre + _SHARES[:, None, None] * (ends - self.centre)
        return self._space.snap(np.where(self._space.levels, ends, partly))


def survey_size(space: Space) -> int:
    """How many points give a first look at the whole space. More factors call for more, as far as is affordable."""
    return 256 * min(len(space), 4)


def _cloud_size(space: Space) -> int:
    return 24 + 6 * min(len(space), _MOST_CLOUD_FACTORS)


def _first_in_clouds(
    order: Order, space: Space, centres: Array, radius: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The best of each centre and a cloud about it, and the radius for its next cloud."""
    count, d = _cloud_size(space), len(space)
    trials = space.neighbours(centres, radius[:, None, None], count, rng).reshape(len(centres), count, d)
    trials = np.concatenate([centres[:, None], trials], axis=1)
    places = np.argsort(order(trials.reshape(-1, d))).reshape(len(centres), -1)
    winners = trials[np.arange(len(centres)), places.argmin(1)]
    return winners, np.clip(_GROW * np.abs(winners - centres).max(1), _SHRINK * radius, _WIDEST)


def improve(order: Order, space: Space, point: Array, steps: int, rng: np.random.Generator) -> Array:
    """A point that comes no later in ``order``, from so many steps.

    Each tries every factor's line, their best moves together, and a cloud, which can follow an edge that no line does.
    """
    radius = np.full(1, _WIDEST / _GROW)
    for _ in range(steps):
        lines = Lines(space, point)
        ranked = order(lines.points)
        together = lines.combined(np.argsort(ranked)[None])[:, 0]
        cloud = space.neighbours(point[None], radius, _cloud_size(space), rng)
        trials = np.vstack([lines.points[ranked[0]], together, cloud])
        winner = trials[order(trials)[0]]
        point, radius = winner, np.clip(_GROW * np.abs(winner - point).max(), _SHRINK**2 * radius, _WIDEST)
    return point


def search(order: Order, space: Space, sites: Array, rng: np.random.Generator) -> Array:
    """The runnable point that comes first in ``order``."""
    if space.every is not None and len(space.every) <= _MOST_LISTED:
        return space.every[order(space.every)[0]]
    points = np.vstack([space.snap(sites), space.sample(survey_size(space), rng)])
    centres = points[apart(unfolded(points, space.levels), order(points), _STARTS, _START_DISTANCE)]
    radius = np.full(len(centres), _WIDEST)
    for _ in range(_RACE):
        centres, radius = _first_in_clouds(order, space, centres, radius, rng)
    leader, radius = improve(order, space, centres[order(centres)[0]], _LINE_STEPS, rng)[None], np.full(1, _FINE)
    for _ in range(_POLISH):
        leader, radius = _first_in_clouds(order, space, leader, radius, rng)
    return leader[0]
