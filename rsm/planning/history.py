"""What a study has done so far, as plain data."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from rsm.planning.problem import Problem
from rsm.runs.runs import Run
from rsm.space.coding import Setting


@dataclass(frozen=True)
class Round:
    """Runs planned together.

    Attributes
    ----------
    kind
        ``"pilot"``, ``"search"``, ``"confirm"``, ``"baseline"`` at today's settings, or ``"front"``, which confirms
        several settings. ``"spare"`` runs use the time in which those finish. ``"change"`` marks where the question
        changed, and ``"stop"`` the end; these have no runs.
    budget, tolerance, cost_limit
        The study's, when the round was planned.
    best, std
        The best predicted response at that time, and for a recommendation that prediction's standard deviation.
    reason
        Why the search ended, if it had.
    next_run
        At a change, the first number that no run has had. Runs that were withdrawn then may still be told.
    settings
        Those that fresh runs are to confirm. A run may be told with others.
    unseen
        Where timing shaped the plan, the runs that had not finished. It saw all the others.
    """

    kind: str
    budget: int
    best: float | None = None
    std: float | None = None
    reason: str | None = None
    tolerance: float | None = None
    next_run: int | None = None
    cost_limit: float | None = None
    settings: list[Setting] | None = None
    unseen: list[int] | None = None

    def is_under(self, problem: Problem) -> bool:
        """Whether the problem asks for no more than it did when this round was planned."""
        return (
            self.budget >= problem.budget
            and (self.tolerance or 0) <= (problem.tolerance or 0)
            and (self.cost_limit is None or self.cost_limit >= (problem.run_cost_limit or float("inf")))
        )


class Glance(NamedTuple):
    """The end of a history: how many ``rounds`` it has, the ``last`` of them, and the ``pending`` runs."""

    rounds: int
    last: Round | None
    pending: list[Run]


@dataclass(frozen=True)
class History:
    """Rounds in order, and runs in the order of their ids."""

    rounds: list[Round]
    runs: list[Run]

    def pending(self) -> list[Run]:
        """The runs that are planned and not finished."""
        return [run for run in self.runs if run.status == "pending"]

    def glance(self) -> Glance:
        """Its end."""
        return Glance(len(self.rounds), self.rounds[-1] if self.rounds else None, self.pending())

    def spent(self) -> int:
        """How much of the budget is planned."""
        return sum(run.planned for run in self.runs)

    def next_run(self) -> int:
        """The first number that no run has had."""
        return max([self.runs[-1].id + 1 if self.runs else 0, *(planned.next_run or 0 for planned in self.rounds)])

    def first_round(self) -> int:
        """The first that was planned for the present question."""
        return max((index + 1 for index, planned in enumerate(self.rounds) if planned.kind == "change"), default=0)

    def is_timed(self) -> bool:
        """Whether timing has shaped any plan, so that the study would not repeat exactly."""
        return any(planned.unseen is not None for planned in self.rounds)

    def best(self) -> float | None:
        """The best predicted response for the present question, as last planned."""
        figures = (planned.best for planned in reversed(self.rounds[self.first_round() :]))
        return next((best for best in figures if best is not None), None)

    def response(self, problem: Problem) -> str:
        """The modelled response: as named, or else the only one that the simulator returns."""
        names = (name for run in self.runs if run.status == "ok" for name in run.responses)
        return problem.response or next(names, "response")

    def _as_planned(self, index: int) -> tuple[list[Setting], list[Run]]:
        """The settings that a round confirms, and its runs at them. In formats 1 and 2 the runs tell the settings."""
        theirs = [run for run in self.runs if run.round == index]
        settings = self.rounds[index].settings or [run.x for run in theirs]
        return settings, [run for run in theirs if run.x in settings]

    def confirmation(self) -> tuple[list[Run], Round | None]:
        """The fresh runs at the standing recommendation, and the round that made it. None during the search."""
        fresh: list[Run] = []
        first = None
        for index, planned in reversed(list(enumerate(self.rounds))):
            if planned.kind in ("stop", "baseline", "spare"):
                continue
            settings, theirs = self._as_planned(index) if planned.kind == "confirm" else ([], [])
            if not settings or (first and settings[:1] != first.settings):
                break
            fresh, first = theirs + fresh, replace(planned, settings=settings[:1])
        return fresh, first

    def on_front(self) -> list[Run]:
        """The fresh runs along the standing front. None during the search."""
        first = len(self.rounds)
        while first and self.rounds[first - 1].kind in ("front", "stop", "spare"):
            first -= 1
        fronts = (index for index in range(first, len(self.rounds)) if self.rounds[index].kind == "front")
        return [run for index in fronts for run in self._as_planned(index)[1]]

    def baseline(self) -> list[Run]:
        """The fresh runs at today's settings that were made to set beside the standing recommendation."""
        fresh = self.confirmation()[0]
        later = (run for run in self.runs if fresh and run.id > fresh[0].id and run.planned)
        return [run for run in later if self.rounds[run.round].kind == "baseline"]
