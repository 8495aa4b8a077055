"""The loop that plans rounds and waits for runs, and the runner that needs no dask."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from rsm.runs.runs import Run
from rsm.study.progress import Progress
from rsm.study.replay import await_service, verify
from rsm.study.session import Session
from rsm.workers.outcome import Outcome
from rsm.workers.signature import Arguments


class Runner(Protocol):
    """Runs simulations and hands their outcomes to `Session.record`."""

    def submit(self, runs: list[Run]) -> None:
        """Queue runs. The lowest number goes first."""

    def wait(self) -> None:
        """Return when some run has been recorded, or after about a second."""

    def starved(self) -> bool:
        """Whether there is no worker."""


class Serial:
    """Runs one simulation at a time, when waited for."""

    def __init__(
        self, session: Session, arguments: Arguments, call: Callable[[dict[str, Any], int], Outcome | None]
    ) -> None:
        self._session, self._arguments, self._call, self._queue = session, arguments, call, list[Run]()

    def submit(self, runs: list[Run]) -> None:
        self._queue = sorted([*self._queue, *runs], key=lambda run: run.id)

    def wait(self) -> None:
        run = self._queue[0]
        if outcome := self._call(self._arguments(run), run.seed):
            self._session.record([(self._queue.pop(0), outcome)])

    def starved(self) -> bool:
        return False


def _replay(session: Session, runner: Runner, progress: Progress, runs: list[Run]) -> list[Run]:
    session.replays.clear()
    runner.submit(runs)
    while len(session.replays) < len(runs):
        progress.update(session.history, runner.starved())
        runner.wait()
    by_id = {run.id: run for run in session.replays}
    return [by_id[run.id] for run in runs]


def drive(session: Session, runner: Runner, progress: Progress, workers: int) -> None:
    """Run the study to its end."""
    replay = partial(_replay, session, runner, progress)
    verify(session, replay, workers, progress.say)
    session.begin()
    runner.submit(session.history.pending())
    asked_at: float | None = None
    while not session.finished:
        with session.lock:
            history, retries = session.history, session.doubts.take_retries()
            all_failed = all(run.id in session.doubts.held for run in history.pending())
        runner.submit(retries)
        progress.update(history, runner.starved())
        oldest = min((run.round for run in history.pending()), default=float("inf"))
        waiting = oldest == asked_at  # the planner can say something new only once a whole round is in
        session.check_early_failures(stalled=waiting and all_failed)
        if not waiting:
            runs = session.advance()
            runner.submit(runs or [])
            asked_at = oldest if runs is None else None
        elif not all_failed:
            runner.wait()
        elif session.doubts.held:
            await_service(session, replay, progress.say)
    progress.update(session.history, False)
