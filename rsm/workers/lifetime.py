"""A dask worker that will be closed at a known time, as a batch job is."""

import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import dask
import numpy as np
from dask.utils import parse_timedelta
from distributed.core import Status

from rsm.workers.outcome import Outcome

_NOTICE, _MOST_NOTICE = 0.1, 5.0  # of a lifetime, and seconds: for the last results to reach the driver
_USUAL, _ALLOWANCE = 0.75, 1.1  # a run is expected to take so many times this quantile of the worker's earlier ones


class CutShort(NamedTuple):
    """A run that was still going at its worker's end, after so many ``seconds`` of that worker's ``lifetime``."""

    seconds: float
    lifetime: float


def _birth(worker: Any) -> float:
    """dask does not note it. Its monitor has taken samples ever since, and keeps the latest."""
    times = worker.monitor.quantities["time"]
    interval = parse_timedelta(dask.config.get("distributed.admin.system-monitor.interval"))
    return float(times[0] - (worker.monitor.count - len(times)) * interval)


class Lifetime:
    """Declines the runs that the worker could not finish, and closes it early once it has none under way."""

    def __init__(self, worker: Any) -> None:
        self._worker, self._notice = worker, min(_NOTICE * worker.lifetime, _MOST_NOTICE)
        self.end = _birth(worker) + worker.lifetime - self._notice
        self._durations, self._under_way, self._is_leaving = list[float](), 0, False
        self._lock = threading.Lock()

    def run(self, attempt: Callable[[], Outcome | None]) -> Outcome | CutShort | None:
        """``attempt`` makes the run, or gives ``None`` at the ``end``. A run that is declined gives that too."""
        with self._lock:
            began = time.time()
            needed = _ALLOWANCE * np.quantile(self._durations, _USUAL) if self._durations else 0
            self._is_leaving |= began + needed >= self.end
            is_declined, self._under_way = self._is_leaving, self._under_way + 1
        try:
            if is_declined:
                self._worker.loop.add_callback(self._pause)
                time.sleep(self._notice / 10)  # so that the scheduler hears of that before it sends the run back
                return None
            if outcome := attempt():
                self._durations.append(outcome.seconds)
            return outcome or CutShort(time.time() - began, self._worker.lifetime)
        finally:
            with self._lock:
                self._under_way -= 1
                if self._is_leaving and not self._under_way:
                    self._worker.loop.add_callback(self._worker.loop.call_later, self._notice / 2, self._close)

    def _pause(self) -> None:
        if self._worker.status == Status.running:
            self._worker.status = Status.paused

    async def _close(self) -> None:
        if self._worker.status in (Status.running, Status.paused):
            await self._worker.close_gracefully(reason="worker-lifetime-reached")
