"""The search for the settings at which no objective can improve unless another gives way."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from rsm.checks import Array
from rsm.goals import dominance
from rsm.goals.goal import Goal
from rsm.goals.knowledge import CONFIDENT, PROBABLE, Knowledge, Outlook
from rsm.goals.optimise import CONFIRMED_SHARE, FEWEST_CONFIRMED, SIGNS, standing
from rsm.goals.prospects import Agenda, Prospects, Question, conditions
from rsm.model.lookahead import Lookahead
from rsm.space.search import survey_size

MAX_OBJECTIVES = 4  # with more, nearly every setting is on the front
FRONT_SIZE = 50  # settings that stand for a continuous front
_MOST_CONFIRMED, _RUNS_EACH = 5, 4  # settings along the front; more than the fewest only if each gets so many runs
_OFFSPRING = 400  # of a generation in the search for the front
_GENERATIONS, _QUICK_GENERATIONS = 12, 4  # for an answer, and for a round's candidates
_WIDEST, _NARROWEST = 0.3, 0.03  # radii of the first and the last generation
_CORNERS = 120  # of the front against which a run's worth is measured, over the number of objectives
_LEAST_EXTENT = 0.05  # of an objective's spread between sites, which stands in where the front is a single point
_TARGETS, _PARENTS, _MOST_SITES = 64, 16, 100  # of a round; hopeful points that get neighbours; sites to run again
_LEAST_STD = 1e-9  # of an objective's spread, so that an exact prediction divides nothing by 0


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
    safety: Array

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
        stds = np.column_stack([model.at(front.points).std for model in knowledge.objectives])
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

    def _expected_gain(self, knowledge: Knowledge, front: _Judged, points: Array) -> Array:
        """In hypervolume over a front, if the constraints hold. Without a feasible front, the chance that they do."""
        outlook, spreads = knowledge.outlook(points), [model.main.sites.spread for model in knowledge.objectives]
        allowed = outlook.feasibility * outlook.safety
        if front.feasibility.min() < CONFIDENT:
            return allowed
        predicted = [model.at(points) for model in knowledge.objectives]
        losses = self.signs * np.column_stack([each.mean for each in predicted]) / spreads
        stds = np.column_stack([each.parts()[0].prediction.std for each in predicted]) / spreads + _LEAST_STD
        corners = front.losses[dominance.spaced(front.losses, _CORNERS // len(self.signs))] / spreads
        return allowed * dominance.expected_gain(dominance.open_boxes(corners, np.array(_LEAST_EXTENT)), losses, stds)

    def agenda(self, knowledge: Knowledge, runs: int, rng: np.random.Generator) -> Agenda:
        """The targets are points on the front, about it and all over the space, drawn by their expected gain."""
        space, front = knowledge.space, self._bred(knowledge, _QUICK_GENERATIONS, rng)
        near = space.neighbours(front.points, 0.2, _OFFSPRING // len(front.points), rng)
        points = np.vstack([front.points, near, space.sample(survey_size(space), rng)])
        gains = self._expected_gain(knowledge, front, points)
        closer = space.neighbours(points[np.argsort(-gains)[:_PARENTS]], 0.1, _OFFSPRING // _PARENTS // 2, rng)
        points, gains = np.vstack([points, closer]), np.r_[gains, self._expected_gain(knowledge, front, closer)]
        gains = (gains / (gains.max() or 1)) ** 2 + np.finfo(float).eps
        rows, stakes = np.unique(rng.choice(len(points), _TARGETS, p=gains / gains.sum()), return_counts=True)
        sites = rng.permutation(knowledge.objective.sites.x)[:_MOST_SITES]
        return Agenda(
            points[rows], 1.0 * stakes, np.vstack([front.points, points[np.argsort(-gains)[:_OFFSPRING]], sites])
        )

    def prospects(self, knowledge: Knowledge, agenda: Agenda, points: Array, rows: np.ndarray) -> Prospects:
        """A target's stake is shared among the objectives by their variance, in units of the targets' extent."""
        predicted = [model.at(points) for model in knowledge.objectives]
        lookaheads = [
            Lookahead(each.parts(), max(np.ptp(each.mean[rows]), _LEAST_EXTENT * model.main.sites.spread), rows)
            for each, model in zip(predicted, knowledge.objectives, strict=True)
        ]
        variances = np.array([lookahead.target_variance for lookahead in lookaheads]) + np.finfo(float).tiny
        # Whether a target improves the front is about an even bet.
        questions = list(map(Question, lookaheads, 0.5 * variances / variances.sum(0)))
        return Prospects.of(questions + conditions(knowledge, predicted, points, rows), agenda.stakes)

    def confirmation_size(self, budget: int) -> int:
        return max(self.answers * FEWEST_CONFIRMED, budget // CONFIRMED_SHARE)
