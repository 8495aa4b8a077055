"""Where each posterior draw of the surfaces has its best setting, and by how much that beats a given one."""

from typing import NamedTuple

import numpy as np

from rsm.checks import Array
from rsm.goals.knowledge import PROBABLE, Knowledge
from rsm.observe.sites import SAME, are_at
from rsm.space.search import Lines, survey_size
from rsm.space.space import Space

LEVEL = 0.95
"""Of the gap."""

_NEARBY = 0.25  # of a factor's range, within which two settings count as lying in one valley
_ON_THE_BOUND = 1e-3  # of a constrained response's spread: a draw may miss a known value by this much
_CLOUDS = 0.3, 0.1, 0.03  # radii about the setting
_TRIALS = 3  # points about each draw's best so far, at each radius
_MOST_SITES = 400  # that are tried as they are


class Scrutiny(NamedTuple):
    """So many ``draws``, the ``radii`` at which each is closed in on, and whether they have ``hidden`` detail."""

    draws: int
    radii: tuple[float, ...]
    hidden: bool


FOR_A_ROUND = Scrutiny(48, (0.15, 0.05), hidden=False)  # runs sent after hidden features were found to be wasted
FOR_THE_GAP = Scrutiny(200, (0.2, 0.08, 0.03), hidden=True)  # ten draws lie beyond its level


class Contenders(NamedTuple):
    """For each draw: its best other point, the given point's ``regret``, and whether the given one is ``allowed``."""

    points: Array
    regret: Array
    allowed: np.ndarray

    @property
    def gap(self) -> float:
        """The `LEVEL` quantile of the regret."""
        return float(np.quantile(self.regret, LEVEL))


def close_by_factor(space: Space, points: Array, point: Array) -> np.ndarray:
    """Whether each factor of each point is near enough to one point's to lie in its valley. Levels must match."""
    return np.abs(points - point) < np.where(space.levels, SAME, _NEARBY)


def violations(knowledge: Knowledge, points: Array, constrained: list[Array]) -> Array:
    """By how much each draw breaks the constraints at some points, or fails too often there. It is 0 if neither."""
    total = 1.0 * (knowledge.failures.safety(points) < PROBABLE)
    for constraint, draws in zip(knowledge.constraints, constrained, strict=True):
        total = total + np.maximum(constraint.excess(draws) - _ON_THE_BOUND, 0)
    return total


class _Best:
    """Each draw's best point so far: the least violation, and then the least loss."""

    def __init__(self, point: Array, draws: int) -> None:
        self.points = np.tile(point, (draws, 1))
        self.violation, self.loss = np.full((2, draws), np.inf)

    def consider(self, points: Array, losses: Array, violation: Array) -> None:
        least = violation.min(1)
        losses = np.where(violation == least[:, None], losses, np.inf)
        columns, loss = losses.argmin(1), losses.min(1)
        better = (least < self.violation) | ((least == self.violation) & (loss < self.loss))
        better &= np.isfinite(least)
        self.points[better], self.violation[better], self.loss[better] = (
            points[columns[better]],
            least[better],
            loss[better],
        )


def contenders(
    knowledge: Knowledge, sign: float, point: Array, scrutiny: Scrutiny, rng: np.random.Generator
) -> Contenders:
    """All draws are searched at once: over the space, along each factor, and then ever closer about each one's best.

    Each keeps its best point away from the given one too, so that another valley is followed down even where its
    first points lose.
    """
    space, count = knowledge.space, scrutiny.draws
    objective = knowledge.objective.paths(count, rng, scrutiny.hidden)
    constrained = [constraint.model.paths(count, rng) for constraint in knowledge.constraints]
    anywhere, elsewhere = _Best(point, count), _Best(point, count)

    def judge(points: Array) -> tuple[Array, Array]:
        losses = sign * objective(points)
        violation = violations(knowledge, points, [paths(points) for paths in constrained]) + np.zeros_like(losses)
        is_near = close_by_factor(space, points, point).all(1)
        anywhere.consider(points, losses, np.where(are_at(points, point), np.inf, violation))
        elsewhere.consider(points, losses, np.where(is_near, np.inf, violation))
        return losses, violation

    lines = Lines(space, point)
    losses, violation = judge(lines.points)
    own_loss, allowed = losses[:, 0], violation[:, 0] == 0
    together = lines.combined(np.where(violation > violation[:, :1], np.inf, losses))
    sites = space.snap(rng.permutation(knowledge.objective.sites.x)[:_MOST_SITES])
    clouds = [space.neighbours(point[None], radius, count, rng) for radius in _CLOUDS]
    judge(np.vstack([*together, sites, space.sample(survey_size(space) * count // FOR_THE_GAP.draws, rng), *clouds]))
    for radius in scrutiny.radii:
        judge(space.neighbours(np.vstack([anywhere.points, elsewhere.points]), radius, _TRIALS, rng))
    regret = np.where(anywhere.violation == 0, np.maximum(own_loss - anywhere.loss, 0), 0)
    return Contenders(anywhere.points, regret, allowed)
