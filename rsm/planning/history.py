"""What a study has done so far, as plain data."""

from dataclasses import dataclass

from rsm.planning.problem import Problem
from rsm.runs.runs import EARLIER, Run


@dataclass(frozen=True)
class Round:
    """Runs planned together.

    Attributes
    ----------
    kind
        ``"pilot"``, ``"search"``, ``"confirm"``, ``"baseline"`` at today's settings, or ``"front"``, which confirms
        several settings. ``"change"`` marks where the question changed, and ``"stop"`` the end; these have no runs.
    budget, tolerance
        The study's, when the round was planned.
    best, std
        The best predicted response at that time, and for a recommendation that prediction's standard deviation.
    reason
        Why the search ended, if it had.
    next_run
        At a change, the first number that no run has had. Runs that were withdrawn then may still be told.
    """

    kind: str
    budget: int
    best: float | None = None
    std: float | None = None
    reason: str | None = None
    tolerance: float | None = None
    next_run: int | None = None

    def is_under(self, problem: Problem) -> bool:
        """Whether the problem asks for no more than it did when this round was planned."""
        return self.budget >= problem.budget and (self.tolerance or 0) <= (problem.tolerance or 0)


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

    def next_run(self) -> int:
        """The first number that no run has had."""
        return max([self.runs[-1].id + 1 if self.runs else 0, *(planned.next_run or 0 for planned in self.rounds)])

    def first_round(self) -> int:
        """The first that was planned for the present question."""
        return max((index + 1 for index, planned in enumerate(self.rounds) if planned.kind == "change"), default=0)

    def response(self, problem: Problem) -> str:
        """The modelled response: as named, or else the only one that the simulator returns."""
        names = (name for run in self.runs if run.status == "ok" for name in run.responses)
        return problem.response or next(names, "response")

    def confirmation(self) -> tuple[list[Run], Round | None]:
        """The fresh runs at the standing recommendation, and the round that made it. None during the search."""
        fresh: list[Run] = []
        first = None
        for index, planned in reversed(list(enumerate(self.rounds))):
            if planned.kind in ("stop", "baseline"):
                continue
            theirs = [run for run in self.runs if run.round == index]
            if planned.kind != "confirm" or (fresh and theirs[0].x != fresh[0].x):
                break
            fresh, first = theirs + fresh, planned
        return fresh, first

    def on_front(self) -> list[Run]:
        """The fresh runs along the standing front. None during the search."""
        first = len(self.rounds)
        while first and self.rounds[first - 1].kind in ("front", "stop"):
            first -= 1
        return [run for run in self.runs if run.round >= first]

    def baseline(self) -> list[Run]:
        """The fresh runs at today's settings that were made to set beside the standing recommendation."""
        fresh = self.confirmation()[0]
        later = (run for run in self.runs if fresh and run.id > fresh[0].id)
        return [run for run in later if self.rounds[run.round].kind == "baseline"]
