"""The models that a goal consults."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtr

from rsm.checks import Array
from rsm.model.failures import Failures
from rsm.model.fidelity import lowest_rung
from rsm.model.surrogate import Bounds, Prediction, Surrogate
from rsm.observe.sites import SAME
from rsm.space.space import Space

CONFIDENT, PROBABLE = 0.95, 0.5
"""The probabilities at which a condition counts as surely met, and as probably met."""

_TAIL_FREEDOM = 3  # a 95% call then needs 2.35 standard deviations, and not 1.64

Constraints = Mapping[str, Bounds]


class Constraint(NamedTuple):
    """A model of another response, and the bounds on its mean."""

    model: Surrogate
    bounds: Bounds

    def chance(self, predicted: Prediction) -> Array:
        """The probability that the bounds hold.

        Long-tailed runs mostly look lower and quieter than they are, and a search ends where they do so most. So the
        model's normal tails give way to Student's.
        """
        chance = predicted.chance(self.bounds)
        if not self.model.main.likelihood.long_tailed:
            return chance
        return stdtr(_TAIL_FREEDOM, ndtri(np.clip(chance, 0, 1)))

    def excess(self, mean: Array) -> Array:
        """How far means lie outside the bounds, in units of the response's spread between its ordinary sites."""
        low, high = self.bounds
        outside = np.abs(mean - np.clip(mean, low, high))
        return outside / self.model.main.sites.spread


class Outlook(NamedTuple):
    """What decides between settings. Each field has a value for each point."""

    mean: Array
    feasibility: Array  # the probability that every constraint holds, taking their models as independent
    excess: Array  # by how much the constraints' means miss their bounds
    trusted: np.ndarray  # whether the setting is allowed, and surely clear of cliffs and of frequent failures
    safety: Array  # the probability that it does not fail often


@dataclass(frozen=True)
class Knowledge:
    """The models of a set of runs.

    ``deterministic`` says whether replicates have been identical in every modelled response. ``further`` has the model
    of each objective after the first.
    """

    space: Space
    objective: Surrogate
    constraints: list[Constraint]
    failures: Failures
    deterministic: bool
    further: Sequence[Surrogate] = ()

    @property
    def objectives(self) -> list[Surrogate]:
        """Each objective's model."""
        return [self.objective, *self.further]

    @property
    def models(self) -> list[Surrogate]:
        """Each objective's, and then each constraint's."""
        return [*self.objectives, *(constraint.model for constraint in self.constraints)]

    @property
    def rungs(self) -> Array:
        """The fidelities that are worth running: those whose runs every model has a use for."""
        space = self.space
        if not space.fidelity:
            return space.rungs
        lowest = max(lowest_rung(model, space.index(space.fidelity)) for model in self.models)
        return space.rungs[space.rungs >= min(lowest, 1) - SAME]

    def outlook(self, points: Array) -> Outlook:
        """What the runs so far say of some points."""
        feasibility, excess, safety = np.ones(len(points)), np.zeros(len(points)), self.failures.safety(points)
        for constraint in self.constraints:
            predicted = constraint.model.at(points)
            feasibility *= constraint.chance(predicted)
            excess += constraint.excess(predicted.mean)
        trusted = self.space.contains(points) & (safety >= CONFIDENT)
        for model in self.objectives:
            trusted &= model.at(points).clear
        return Outlook(self.objective.mean(points), feasibility, excess, trusted, safety)
