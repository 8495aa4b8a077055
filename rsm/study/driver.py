"""The loop that plans rounds and waits for runs, and the runner that needs no dask."""

from collections import deque
from collections.abc import Callable
from typing import Protocol

from rsm.runs.runs import Run
from rsm.study.progress import Progress
from rsm.study.session import Session
from rsm.workers.outcome import Outcome
from rsm.workers.signature import Arguments


class Runner(Protocol):
    """Runs simulations and hands their outcomes to `Session.record`."""

    def submit(self, runs: list[Run]) -> None:
        """Queue runs, in order."""

    def wait(self) -> None:
        """Return when some run has been recorded, or after about a second."""

    def starved(self) -> bool:
        """Whether there is no worker."""


class Serial:
    """Runs one simulation at a time, when waited for."""

    def __init__(
        self, session: Session, arguments: Arguments, call: Callable[[dict[str, float], int], Outcome | None]
    ) -> None:
        self._session, self._arguments, self._call, self._queue = session, arguments, call, deque[Run]()

    def submit(self, runs: list[Run]) -> None:
        self._queue.extend(runs)

    def wait(self) -> None:
        run = self._queue[0]
        if outcome := self._call(self._arguments(run), run.seed):
            self._session.record([(self._queue.popleft(), outcome)])

    def starved(self) -> bool:
        return False


def drive(session: Session, runner: Runner, progress: Progress) -> None:
    """Run the study to its end."""
    runner.submit(session.history.pending())
    asked_at: float | None = None
    while not session.finished:
        session.check_early_failures()
        history = session.history
        progress.update(history, runner.starved())
        oldest = min((run.round for run in history.pending()), default=float("inf"))
        if oldest == asked_at:  # the planner can say something new only once a whole round is in
            runner.wait()
        elif (runs := session.advance()) is not None:
            runner.submit(runs)
            asked_at = None
        else:
            asked_at = oldest
    progress.update(session.history, False)
