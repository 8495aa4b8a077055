"""What a study has done so far, as plain data."""

from dataclasses import dataclass

import numpy as np

from rsm.planning.problem import Problem
from rsm.runs.runs import EARLIER, Run


@dataclass(frozen=True)
class Round:
    """Runs planned together.

    Attributes
    ----------
    kind
        ``"pilot"``, ``"search"``, ``"confirm"``, or ``"stop"``, which has no runs.
    budget
        The study's budget when the round was planned.
    best, std
        The best predicted response at that time, and for a recommendation that prediction's standard deviation.
    reason
        Why the search ended, if it had.
    """

    kind: str
    budget: int
    best: float | None = None
    std: float | None = None
    reason: str | None = None


@dataclass(frozen=True)
class History:
    """Rounds in order, and runs in the order of their ids."""

    rounds: list[Round]
    runs: list[Run]

    def pending(self) -> list[Run]:
        """The runs that are planned and not finished."""
        return [run for run in self.runs if run.status == "pending"]

    def spent(self) -> int:
        """How much of the budget is planned."""
        return sum(run.round != EARLIER for run in self.runs)

    def response(self, problem: Problem) -> str:
        """The modelled response: as named, or else the only one that the simulator returns."""
        names = (name for run in self.runs if run.status == "ok" for name in run.responses)
        return problem.response or next(names, "response")

    def confirmation(self) -> tuple[list[Run], Round | None]:
        """The fresh runs at the standing recommendation, and the round that made it. None during the search."""
        fresh: list[Run] = []
        first = None
        for index, planned in reversed(list(enumerate(self.rounds))):
            if planned.kind == "stop":
                continue
            theirs = [run for run in self.runs if run.round == index]
            if planned.kind != "confirm" or (fresh and theirs[0].x != fresh[0].x):
                break
            fresh, first = theirs + fresh, planned
        return fresh, first


def run_seed(study_seed: int, run: int) -> int:
    """A seed below 2³¹. Every step is a bijection on 31 bits, so no two runs of a study share one."""
    mask = 2**31 - 1
    offset, key = np.random.SeedSequence(study_seed).generate_state(2).tolist()
    value = (run + offset) & mask
    for odd_multiplier in (0x2C1B3C6D, 0x297A2D39):
        value = ((value ^ value >> 15) * odd_multiplier ^ key) & mask
    return value ^ value >> 16
