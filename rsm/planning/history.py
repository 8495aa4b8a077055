"""What a study asks, and what it has done so far, as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rsm.analysis.optimum import Constraints
from rsm.checks import Array
from rsm.space.space import Space


@dataclass(frozen=True)
class Problem:
    """The arguments of `rsm.Study` that steer the search."""

    space: Space
    response: str | None
    goal: str
    constraints: Constraints
    budget: int
    seed: int
    round_size: int
    criterion: str = "integrated"
    target_r2: float = 0.95
    relative_error: float | None = None
    relative_error_of: str = "response"


@dataclass(frozen=True)
class Run:
    """One call of the simulator. ``status`` is ``"pending"``, ``"ok"`` or ``"failed"``; ``seed`` is −1 if unknown."""

    id: int
    round: int
    x: dict[str, float]
    seed: int
    status: str = "pending"
    responses: dict[str, float] = field(default_factory=dict)
    message: str = ""
    seconds: float = 0.0


@dataclass(frozen=True)
class Round:
    """Runs planned together. ``kind`` is ``"pilot"``, ``"search"``, ``"confirm"`` or ``"stop"``, which has no runs.

    ``note`` holds the ``budget`` at the time and, where known, the ``best`` predicted response, the ``std`` of that
    prediction, and the ``reason`` why the search ended.
    """

    kind: str
    note: dict[str, Any]


EARLIER = -1
"""The round of runs that were made before the study and do not count against its budget."""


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

    def confirmation(self) -> tuple[list[Run], dict[str, Any]]:
        """The fresh runs at the standing recommendation, and the note made before them. None during the search."""
        runs: list[Run] = []
        note: dict[str, Any] = {}
        for index, planned in reversed(list(enumerate(self.rounds))):
            if planned.kind != "stop":
                theirs = [run for run in self.runs if run.round == index]
                if planned.kind != "confirm" or (runs and theirs[0].x != runs[0].x):
                    break
                runs, note = theirs + runs, planned.note
        return runs, note


def unit_points(space: Space, runs: Sequence[Run]) -> Array:
    """The runs' settings on the unit cube. A run from before a factor was added has NaN there."""
    natural = np.array([[run.x.get(name, np.nan) for name in space.names] for run in runs], dtype=float)
    return space.to_unit(natural.reshape(len(runs), len(space)))


def values_of(name: str, runs: Sequence[Run]) -> Array:
    """One response of each run; NaN where the run failed or did not give it."""
    return np.array([run.responses.get(name, np.nan) if run.status == "ok" else np.nan for run in runs], dtype=float)


def run_seed(study_seed: int, run: int) -> int:
    """A seed below 2³¹. Every step is a bijection on 31 bits, so no two runs of a study share one."""
    mask, (offset, key) = 2**31 - 1, np.random.SeedSequence(study_seed).generate_state(2).tolist()
    value = (run + offset) & mask
    for multiplier in (0x2C1B3C6D, 0x297A2D39):
        value = ((value ^ value >> 15) * multiplier ^ key) & mask
    return value ^ value >> 16
