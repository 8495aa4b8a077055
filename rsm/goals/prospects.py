"""What a run is worth: the share that it explains of the uncertainty on which a goal's stakes depend."""

from typing import NamedTuple

import numpy as np

from rsm.checks import Array
from rsm.goals.knowledge import Knowledge
from rsm.model.lookahead import Lookahead
from rsm.model.surrogate import Part, Prediction

_TINY = 1e-200


class Agenda(NamedTuple):
    """The ``targets`` that a goal wants to know better, what is at stake at each, and ``candidates`` to run besides.

    If there is a ``leader``, the targets matter as its rivals, and ``best`` is its predicted response. Any
    ``scouts`` are run whatever the model expects to learn from them.
    """

    targets: Array
    stakes: Array
    candidates: Array
    leader: Array | None = None
    best: float | None = None
    scouts: Array | None = None


class Question(NamedTuple):
    """One thing that must hold of a target for its stake to be won, and the ``doubt`` of it at each target."""

    lookahead: Lookahead
    doubt: Array


class Prospects:
    """The worth of one more run at each of some points, as runs are planned.

    It is the sum of each lookahead's drop in variance at the targets, times their importance.
    """

    def __init__(self, lookaheads: list[Lookahead], importances: list[Array]) -> None:
        self._lookaheads, self._importances = lookaheads, importances

    @classmethod
    def of(cls, questions: list[Question], stakes: Array) -> "Prospects":
        """A target's stake is shared among the questions by their doubt, and is won as their variance is explained."""
        total = np.sum([question.doubt for question in questions], axis=0) + _TINY
        importances = [stakes * doubt / total / (lookahead.target_variance + _TINY) for lookahead, doubt in questions]
        return cls([question.lookahead for question in questions], importances)

    def worth(self) -> Array:
        """At each point, given the runs planned so far."""
        pairs = zip(self._lookaheads, self._importances, strict=True)
        return np.sum([lookahead.drop(importance) for lookahead, importance in pairs], axis=0)

    def expect(self, index: int) -> None:
        """Allow for a run at one point, on the present seed, whose result is not in."""
        for lookahead in self._lookaheads:
            lookahead.expect(index)

    def expect_apart(self, rows: np.ndarray, runs: np.ndarray) -> None:
        """Allow for so many runs at each of some points, each with a seed of its own."""
        for lookahead in self._lookaheads:
            lookahead.expect_apart(rows, runs)

    def change_seed(self) -> None:
        """Let the runs from now on have a new seed."""
        for lookahead in self._lookaheads:
            lookahead.change_seed()


def conditions(
    knowledge: Knowledge, objectives: list[Prediction], points: Array, targets: np.ndarray
) -> list[Question]:
    """Whether each target meets each constraint, lies on the ordinary side of each cliff, and seldom fails."""
    questions, gates = [], [edge for predicted in objectives for edge in predicted.edges]
    for constraint in knowledge.constraints:
        predicted = constraint.model.at(points)
        lookahead = Lookahead(predicted.parts(), constraint.model.main.sites.spread, targets)
        questions.append(Question(lookahead, 1 - constraint.chance(predicted)[targets]))
        gates += predicted.edges
    for gate in gates:
        chance = gate.mean[targets]
        questions.append(Question(Lookahead([Part(gate)], 1.0, targets), 2 * np.minimum(chance, 1 - chance)))
    if knowledge.failures.located:
        failing = knowledge.failures.located.at(points)
        doubt = failing.chance((knowledge.failures.tolerated, None))[targets]
        questions.append(Question(Lookahead([Part(failing)], 1.0, targets), doubt))
    return questions
