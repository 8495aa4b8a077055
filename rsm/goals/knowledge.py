"""The models that a goal consults, and their view of a round's candidate points."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtr

from rsm.checks import Array
from rsm.model.failures import Failures
from rsm.model.regimes.base import main_surface
from rsm.model.surrogate import Bounds, Surrogate
from rsm.observe.likelihoods.quasi import Skewed
from rsm.space.sampling import inside
from rsm.space.space import Space

_TAIL_FREEDOM = 3  # a 95% call then needs 2.35 standard deviations, and not 1.64

Constraints = Mapping[str, Bounds]


class Constraint(NamedTuple):
    """A model of another response, and the bounds on its mean."""

    model: Surrogate
    bounds: Bounds

    def chance(self, between: Array) -> Array:
        """That the bounds hold, from the model's probability of it.

        Long-tailed runs mostly look lower and quieter than they are, and a search ends where they do so most. So the
        model's normal tails give way to Student's.
        """
        if not isinstance(main_surface(self.model).likelihood, Skewed):
            return between
        return stdtr(_TAIL_FREEDOM, ndtri(np.clip(between, 0, 1)))

    def excess(self, mean: Array) -> Array:
        """How far means lie outside the bounds, in units of the response's spread between sites."""
        low, high = self.bounds
        outside = np.abs(mean - np.clip(mean, low, high))
        return outside / self.model.sites.spread


class Outlook(NamedTuple):
    """What decides between settings. Each field has a value for each point."""

    mean: Array
    feasibility: Array  # the probability that every constraint holds, taking their models as independent
    excess: Array  # by how much the constraints' means miss their bounds
    trusted: np.ndarray  # whether the setting is allowed, and the runs nearby vouch for it


def _outlook(
    mean: Array, trusted: np.ndarray, constraints: list[Constraint], chances: list[Array], means: list[Array]
) -> Outlook:
    excesses = [constraint.excess(other) for constraint, other in zip(constraints, means, strict=True)]
    return Outlook(mean, np.prod([np.ones(len(mean)), *chances], axis=0), sum(excesses, np.zeros(len(mean))), trusted)


@dataclass(frozen=True)
class Knowledge:
    """The models of a set of runs. With a ``focus``, the objective's knows only the runs in that box.

    ``deterministic`` says whether replicates have been identical in every modelled response, in the focus and outside.
    ``further`` has the model of each objective after the first.
    """

    space: Space
    objective: Surrogate
    constraints: list[Constraint]
    failures: Failures
    deterministic: bool
    focus: Array | None = None
    further: Sequence[Surrogate] = ()

    def in_focus(self, points: Array) -> np.ndarray:
        """Whether the models speak for each point."""
        return np.ones(len(points), bool) if self.focus is None else inside(self.focus, points)

    @property
    def objectives(self) -> list[Surrogate]:
        """Each objective's model."""
        return [self.objective, *self.further]

    @property
    def models(self) -> list[Surrogate]:
        """Each objective's, and then each constraint's."""
        return [*self.objectives, *(constraint.model for constraint in self.constraints)]

    def outlook(self, points: Array) -> Outlook:
        """What the runs so far say of some points."""
        chances = [c.chance(c.model.between(points, c.bounds)) for c in self.constraints]
        means = [model.mean(points) for model, _ in self.constraints]
        certain = np.all([model.certain(points) for model in self.objectives], axis=0)
        trusted = self.failures.trusted(points) & certain & self.in_focus(points) & self.space.contains(points)
        return _outlook(self.objective.mean(points), trusted, self.constraints, chances, means)


class Prospects:
    """Candidate points, and what will be known of them once the runs planned so far are in.

    The first ``references`` points stand for the whole space.
    """

    def __init__(self, knowledge: Knowledge, points: Array, tried: np.ndarray, references: int) -> None:
        self.points, self.tried, self._constraints = points, tried.copy(), knowledge.constraints
        self.objectives = [model.belief(points, references) for model in knowledge.objectives]
        self.objective, self.spreads = self.objectives[0], [model.sites.spread for model in knowledge.objectives]
        self.others = [constraint.model.belief(points) for constraint in knowledge.constraints]
        self.runnable = knowledge.space.runnable(points) & knowledge.in_focus(points)
        self.safety, self._trusted = knowledge.failures.safety(points), knowledge.failures.trusted(points)

    def expect(self, index: int, runs: int) -> None:
        """Allow for runs at one point whose results are not in."""
        self.tried[index] = True
        for belief in [*self.objectives, *self.others]:
            belief.expect(index, runs)

    def change_seed(self) -> None:
        """Let the runs from now on have a new seed."""
        for belief in [*self.objectives, *self.others]:
            belief.change_seed()

    def outlook(self) -> Outlook:
        """`Knowledge.outlook`, allowing for the planned runs."""
        chances = [c.chance(belief.between(c.bounds)) for belief, c in zip(self.others, self._constraints, strict=True)]
        means = [belief.mean for belief in self.others]
        certain = np.all([belief.certain() for belief in self.objectives], axis=0)
        return _outlook(self.objective.mean, self._trusted & certain, self._constraints, chances, means)

    def doubt_left(self, confident: float) -> Array:
        """The share of the doubt about the constraints that one more run would leave.

        A constraint that is met with the ``confident`` probability is in doubt only as far as p(1 − p) says.
        """
        left = np.ones(len(self.points))
        for belief, constraint in zip(self.others, self._constraints, strict=True):
            chance = constraint.chance(belief.between(constraint.bounds))
            in_doubt = np.where(chance < confident, 1, 4 * chance * (1 - chance))
            left *= 1 - in_doubt * (1 - np.sqrt(belief.noise_share()))
        return left
