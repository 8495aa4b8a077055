"""The search for the settings at which no objective can improve unless another gives way."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from rsm.checks import Array
from rsm.goals import dominance
from rsm.goals.goal import Goal, Rank
from rsm.goals.knowledge import Knowledge, Outlook, Prospects
from rsm.goals.optimise import CONFIDENT, CONFIRMED_SHARE, FEWEST_CONFIRMED, PROBABLE, SIGNS, homing_in, standing
from rsm.space.search import survey_size

MAX_OBJECTIVES = 4  # with more, nearly every setting is on the front
FRONT_SIZE = 50  # settings that stand for a continuous front
_MOST_CONFIRMED, _RUNS_EACH = 5, 4  # settings along the front; more than the fewest only if each gets so many runs
_OFFSPRING = 400  # of a generation in the search for the front
_GENERATIONS, _QUICK_GENERATIONS = 12, 4  # for an answer, and for a round's candidates
_WIDEST, _NARROWEST = 0.3, 0.03  # radii of the first and the last generation
_CORNERS = 120  # of the front against which a run's worth is measured, over the number of objectives
_LEAST_EXTENT = 0.05  # of an objective's spread between sites, which stands in where the front is a single point
_LEAST_STD = 1e-9  # likewise


def _leading(outlook: Outlook, losses: Array) -> np.ndarray:
    """The positions on the front of the best class. If that misses the constraints, the nearest miss."""
    classes = standing(outlook)
    rows = np.flatnonzero(classes == classes.min())
    if outlook.feasibility[rows[0]] < PROBABLE:
        return rows[[np.argmin((outlook.excess - outlook.feasibility)[rows])]]
    return rows[dominance.undominated(losses[rows])]


class _Judged(NamedTuple):
    """Points, their losses, and the fields of their `Outlook`."""

    points: Array
    losses: Array
    mean: Array
    feasibility: Array
    excess: Array
    trusted: np.ndarray

    @property
    def outlook(self) -> Outlook:
        return Outlook(*self[2:])

    def part(self, rows: Sequence[int] | np.ndarray) -> "_Judged":
        return _Judged(*(field[rows] for field in self))

    def joined(self, others: "_Judged") -> "_Judged":
        return _Judged(*map(np.concatenate, zip(self, others, strict=True)))

    def leading(self) -> "_Judged":
        return self.part(_leading(self.outlook, self.losses))


class Trade(Goal):
    """Seeks the front of several objectives' posterior means. ``goals`` says which way each is better.

    A point that is not ``supported`` is not trusted.
    """

    name, answers = "trade", 3

    def __init__(self, goals: Sequence[str], supported: Callable[[Array], np.ndarray] | None = None) -> None:
        self.signs, self._supported = np.array([SIGNS[goal] for goal in goals]), supported

    @property
    def may_stop(self) -> bool:
        return False

    def losses(self, knowledge: Knowledge, points: Array) -> Array:
        """The predictions, (points, objectives), signed so that less is better."""
        return self.signs * np.column_stack([model.mean(points) for model in knowledge.objectives])

    def _judged(self, knowledge: Knowledge, points: Array) -> _Judged:
        outlook = knowledge.outlook(points)
        trusted = outlook.trusted & self._supported(points) if self._supported else outlook.trusted
        return _Judged(points, self.losses(knowledge, points), *outlook._replace(trusted=trusted))

    def _bred(self, knowledge: Knowledge, generations: int, rng: np.random.Generator) -> _Judged:
        """The front of the sites, of points all over the space, and of ever closer neighbours of those on it."""
        space = knowledge.space
        first = np.vstack([space.snap(knowledge.objective.sites.x), space.sample(survey_size(space), rng)])
        front = self._judged(knowledge, first).leading()
        for radius in np.geomspace(_WIDEST, _NARROWEST, generations):
            parents = front.points[dominance.spaced(front.losses, FRONT_SIZE)]
            offspring = space.neighbours(parents, radius, _OFFSPRING // len(parents), rng)
            front = front.joined(self._judged(knowledge, offspring)).leading()
        front = front.part(dominance.spaced(front.losses, 4 * FRONT_SIZE))
        stds = np.column_stack([model.moments(front.points)[1] for model in knowledge.objectives])
        front = front.part(dominance.without_spurs(front.losses, stds))
        return front.part(dominance.spaced(front.losses, FRONT_SIZE))

    def front(self, knowledge: Knowledge) -> Array:
        """Runnable points along the front, from the best in the first objective on.

        Among many points few dominate each other, so once they are picked, each gives way to neighbours that do.
        """
        rng = np.random.default_rng(0)
        front = self._bred(knowledge, _GENERATIONS, rng)
        for radius in np.geomspace(_WIDEST, _NARROWEST, _GENERATIONS):
            count, each = len(front.points), _OFFSPRING // len(front.points)
            near = self._judged(knowledge, knowledge.space.neighbours(front.points, radius, each, rng))
            gains = (np.repeat(front.losses, each, axis=0) - near.losses) / [
                m.sites.spread for m in knowledge.objectives
            ]
            beats = (gains >= 0).all(1) & (standing(near.outlook) <= standing(front.outlook).min())
            gain = np.where(beats & (near.feasibility >= PROBABLE), gains.sum(1), 0).reshape(count, each)
            heirs = np.where(gain.any(1), count + each * np.arange(count) + gain.argmax(1), np.arange(count))
            front = front.joined(near).part(heirs)
        front = front.leading()
        return front.points[np.argsort(front.losses[:, 0], kind="stable")]

    def showcase(self, knowledge: Knowledge, runs: int) -> Array:
        """The points for so many fresh runs to confirm."""
        points = self.front(knowledge)
        losses = self.losses(knowledge, points)
        count = int(np.clip(runs // _RUNS_EACH, min(self.answers, runs), _MOST_CONFIRMED))
        return points[dominance.landmarks(losses, count)]

    def candidates(self, knowledge: Knowledge, rank: Rank, rng: np.random.Generator) -> Array:
        """The front, points about it, and others over the whole space."""
        front = self._bred(knowledge, _QUICK_GENERATIONS, rng).points
        near = knowledge.space.neighbours(front, 0.2, _OFFSPRING // len(front), rng)
        return np.vstack([front, homing_in(knowledge.space, np.vstack([front, near]), rank, rng)])

    def worth(self, prospects: Prospects) -> Array:
        """`Optimise.worth`, with the expected gain in hypervolume for the expected improvement.

        The gain is over the front of all candidates' posterior means, tried or not, which is what is reported.
        """
        outlook, left_in_constraints = prospects.outlook(), prospects.doubt_left(CONFIDENT)
        outlook = outlook._replace(trusted=outlook.trusted & prospects.runnable)
        losses = self.signs * np.column_stack([belief.mean for belief in prospects.objectives]) / prospects.spreads
        stds = np.sqrt(np.column_stack([belief.variance() for belief in prospects.objectives])) + _LEAST_STD
        rows = _leading(outlook, losses)
        if outlook.feasibility[rows[0]] < CONFIDENT:
            return outlook.feasibility * (1 - left_in_constraints)
        rows = rows[dominance.spaced(losses[rows], _CORNERS // len(self.signs))]
        front = losses[rows[dominance.without_spurs(losses[rows], stds[rows])]]
        gain = dominance.expected_gain(dominance.open_boxes(front, np.array(_LEAST_EXTENT)), losses, stds)
        doubts = np.square(stds / np.maximum(np.ptp(front, axis=0), _LEAST_EXTENT))
        noise_shares = np.column_stack([belief.noise_share() for belief in prospects.objectives])
        left = np.sqrt(np.average(noise_shares, axis=1, weights=doubts)) * left_in_constraints
        return gain * outlook.feasibility * np.maximum(1 - left, 0)

    def confirmation_size(self, budget: int) -> int:
        return max(self.answers * FEWEST_CONFIRMED, budget // CONFIRMED_SHARE)
