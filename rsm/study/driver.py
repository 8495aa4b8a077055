"""The loop that plans rounds and waits for runs, and the runner that needs no dask."""

from collections.abc import Callable
from typing import Any, Protocol

from rsm.runs.runs import Run
from rsm.study.pace import Pace
from rsm.study.progress import Progress
from rsm.study.replay import await_service, verify
from rsm.study.session import Session
from rsm.workers.outcome import Outcome
from rsm.workers.signature import Arguments

_TICK = 0.5  # seconds between looks at the clock, while no result comes


class Runner(Protocol):
    """Runs simulations and hands their outcomes to `Session.record`."""

    def submit(self, runs: list[Run]) -> None:
        """Queue runs. The lowest number goes first."""

    def wait(self, seconds: float) -> None:
        """Return when some run has been recorded, or after about so long."""

    def workers(self) -> int:
        """How many runs can go at once now."""


class Serial:
    """Runs one simulation at a time, when waited for. ``call`` gives ``None`` for a run that was given up."""

    def __init__(
        self, session: Session, arguments: Arguments, call: Callable[[dict[str, Any], int], Outcome | None]
    ) -> None:
        self._session, self._arguments, self._call, self._queue = session, arguments, call, list[Run]()

    def submit(self, runs: list[Run]) -> None:
        self._queue = sorted([*self._queue, *runs], key=lambda run: run.id)

    def wait(self, seconds: float) -> None:
        if self._queue and (outcome := self._call(self._arguments(self._queue[0]), self._queue[0].seed)):
            self._session.record([(self._queue.pop(0), outcome)])

    def workers(self) -> int:
        return 1


class _OutOfTime(Exception):
    """Ends a sitting from wherever it waits."""


class Driver:
    """Runs a study to its end, or to its time limit. ``expected`` is the number of workers, once all have started."""

    def __init__(self, session: Session, runner: Runner, progress: Progress, pace: Pace, expected: int) -> None:
        self._session, self._runner, self._progress, self._pace = session, runner, progress, pace
        self._expected = expected

    def drive(self) -> None:
        """Check that the simulator is the same as before, and go on."""
        session = self._session
        try:
            verify(session, self._replay, self._pause, self._expected)
            session.begin()
            self._runner.submit(session.history.pending())
            while not session.finished:
                self._turn()
        except _OutOfTime:
            session.stop_for_time()
        self._progress.update(session.history, 0, None, 0)

    def _turn(self) -> None:
        """Plan if that is due. Else wait for a run; or if all that are pending have failed, find out why."""
        session, runner, pace = self._session, self._runner, self._pace
        with session.lock:
            history, retries = session.history, session.doubts.take_retries()
            held, excused = len(session.doubts.held), session.doubts.ordinary
        runner.submit(retries)
        workers, under_way = runner.workers(), len(history.pending()) - held
        self._progress.update(history, min(under_way, workers), workers, pace.seconds_left)
        self._check_time()
        session.check_early_failures(stalled=not under_way)

        began = pace.now()
        if (runs := session.advance(pace.demand(history, workers or self._expected, excused))) is not None:
            runner.submit(runs)
            pace.planned(pace.now() - began)
        elif under_way:
            pace.waits(history, workers - under_way)
            runner.wait(min(_TICK, pace.seconds_left))
        elif not session.count_usual_failures():
            await_service(session, self._replay, self._pause)

    def _check_time(self) -> None:
        if self._pace.seconds_left <= 0:
            raise _OutOfTime

    def _pause(self, seconds: float, news: str) -> None:
        self._progress.say(news)
        self._pace.sleep(seconds)
        self._check_time()

    def _replay(self, runs: list[Run]) -> list[Run]:
        session, runner = self._session, self._runner
        session.replays.clear()
        runner.submit(runs)
        while len(session.replays) < len(runs):
            workers = runner.workers()
            self._progress.update(session.history, min(len(runs), workers), workers, self._pace.seconds_left)
            self._check_time()
            runner.wait(min(_TICK, self._pace.seconds_left))
        by_id = {run.id: run for run in session.replays}
        return [by_id[run.id] for run in runs]
