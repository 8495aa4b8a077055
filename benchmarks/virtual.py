"""A cluster in virtual time, under the real driver. Its CPU time passes too, and the workers go on meanwhile."""

import heapq
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import rsm
from rsm.planning.planner import Planner
from rsm.runs.runs import Run
from rsm.study.driver import Driver
from rsm.study.pace import Pace
from rsm.study.progress import Progress
from rsm.study.session import Session
from rsm.study.store import Store
from rsm.workers.outcome import Outcome

Simulate = Callable[[Run, float], tuple[Any, float]]
"""From a run and the time at which it starts: its value, or a failure's message as text; and its seconds."""


class Sitting(NamedTuple):
    """Its virtual ``seconds``, the driver's CPU seconds, and each call's run and duration in the order of starting."""

    seconds: float
    driver: float
    calls: list[tuple[int, float]]


class Cluster:
    """A `Runner`. Without ``counts_cpu`` the driver takes no time, so that a sitting repeats exactly."""

    def __init__(self, simulate: Simulate, workers: int, counts_cpu: bool) -> None:
        self._simulate, self._workers, self._cpu = simulate, workers, time.process_time if counts_cpu else lambda: 0.0
        self._offset, self._event, self._last_event = -self._cpu(), None, 0.0
        self._queue, self._flying, self.calls = [], [], []
        self.record: Callable[[list[tuple[Run, Outcome]]], None]

    def now(self) -> float:
        return self._offset + self._cpu() if self._event is None else self._event

    def workers(self) -> int:
        return self._workers

    def _start(self, moment: float) -> None:
        while self._queue and len(self._flying) < self._workers:
            run = heapq.heappop(self._queue)[-1]
            value, seconds = self._simulate(run, moment)
            outcome = Outcome(None, value, seconds) if isinstance(value, str) else Outcome(value, seconds=seconds)
            self.calls.append((run.id, seconds))
            heapq.heappush(self._flying, (moment + seconds, len(self.calls), run, outcome))

    def _catch_up(self) -> None:
        """Results that came in while the driver worked are stored together, as the real collector would."""
        now, results = self.now(), []
        while self._flying and self._flying[0][0] <= now:
            self._event, _, run, outcome = heapq.heappop(self._flying)
            results.append((run, outcome))
            self._start(self._event)
        if results:
            self.record(results)
            self._last_event = now
        self._event = None

    def submit(self, runs: list[Run]) -> None:
        self._catch_up()
        for run in runs:
            heapq.heappush(self._queue, (run.id, id(run), run))
        self._start(self.now())

    def wait(self, seconds: float) -> None:
        """The driver's looks at the clock take real time, so the steps between them grow while nothing happens."""
        due = self._flying[0][0] - self.now() if self._flying else seconds
        step = max(seconds, min((self.now() - self._last_event) / 2, self.pace.seconds_left))
        self.sleep(min(due, step) + 1e-9)

    def sleep(self, seconds: float) -> None:
        self._offset += max(seconds, 0)
        self._catch_up()


def sit(study: rsm.Study, directory: Path, simulate: Simulate, workers: int, counts_cpu: bool = True) -> Sitting:
    """What `Study.run` does, on a virtual cluster."""
    cluster, store, began = Cluster(simulate, workers, counts_cpu), Store(directory), time.process_time()
    directory.mkdir(exist_ok=True)
    cluster.pace = Pace(study.time_limit, study.round_size is not None, cluster.now, cluster.sleep)
    problem = study._problem(store.definition()[0], workers)
    session = Session(store, Planner(problem), None, [], False, cluster.now)
    cluster.record = session.record
    with Progress(store.directory, problem.budget, False) as progress:
        Driver(session, cluster, progress, cluster.pace, workers).drive()
    return Sitting(cluster.now(), time.process_time() - began, cluster.calls)


def at_once(durations: list[float], workers: int) -> float:
    """The time that runs take if all are queued at the start, which no planner can beat."""
    free = [0.0] * workers
    for duration in durations:
        heapq.heapreplace(free, free[0] + duration)
    return max(free)
