"""Runs as dask tasks. A lost worker's runs are retried; only a run's own failure is recorded."""

import contextlib
import functools
import hashlib
import socket
import sys
import threading
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from distributed import Client, KilledWorker, WorkerPlugin, as_completed, get_worker

from rsm.errors import StudyError
from rsm.runs.runs import Run
from rsm.workers.lifetime import CutShort, Lifetime
from rsm.workers.outcome import Outcome
from rsm.workers.parcel import Parcel
from rsm.workers.signature import Arguments
from rsm.workers.slots import Slots

_RESUBMISSIONS = 3  # each after dask itself has seen several workers die under the run
_LIFETIMES = 1.5  # of workers, that a run may use up without finishing: two whole ones, less their starts
_COUNT_EVERY = 2.0  # seconds between questions about the workers


class _Simulator(WorkerPlugin):
    """Carries the simulator to every worker once, later ones too, and ends its processes when the study does."""

    def __init__(self, parcel: Parcel, timeout: float | None, token: str) -> None:
        self.parcel, self.timeout, self.token = parcel, timeout, token

    def setup(self, worker: Any) -> None:
        self._worker, self._lifetime = worker, Lifetime(worker) if worker.lifetime else None
        deadline = self._lifetime.end if self._lifetime else None
        self._slots = Slots(self.parcel, self.timeout, worker.memory_manager.memory_limit, deadline)

    def run(self, settings: dict[str, Any], seed: int) -> Outcome | CutShort | None:
        """``client.upload_file`` puts its files in the worker's own folder, and that on the worker's path."""
        uploads = [entry for entry in sys.path if entry.startswith(self._worker.local_directory)]
        self._slots.parcel = self.parcel._replace(path=[*self.parcel.path, *uploads])
        attempt = functools.partial(self._slots.run, settings, seed)
        return self._lifetime.run(attempt) if self._lifetime else attempt()

    def teardown(self, worker: Any) -> None:
        self._slots.close()


def _run(plugin: str, token: str, settings: dict[str, Any], seed: int) -> Outcome | CutShort | None:
    simulator = get_worker().plugins.get(plugin)
    if not isinstance(simulator, _Simulator) or simulator.token != token:
        time.sleep(1)
        return None
    return simulator.run(settings, seed)


class DaskRunner:
    """A context manager. Its collector thread stores results while the driver refits. It never closes ``client``."""

    def __init__(
        self,
        store: Path,
        record: Callable[[list[tuple[Run, Outcome]]], None],
        arguments: Arguments,
        client: Client,
        parcel: Parcel,
        timeout: float | None,
    ) -> None:
        self._record, self._arguments, self._client, self._token = record, arguments, client, uuid.uuid4().hex
        # Named after the directory, so that a resumed study replaces what a killed driver left on the workers.
        self._name = "rsm-" + hashlib.sha256(f"{socket.gethostname()}:{store}".encode()).hexdigest()[:16]
        self._plugin = _Simulator(parcel, timeout, self._token)
        self._completed = as_completed(loop=client.loop, with_results=True, raise_errors=False)
        self._flying: dict[Any, Run] = {}
        self._losses: Counter[int] = Counter()
        self._wasted: defaultdict[int, float] = defaultdict(float)
        self._stop, self._news = threading.Event(), threading.Event()
        self._error: Exception | None = None
        self._workers, self._counted_at = 0, 0.0
        self._collector = threading.Thread(target=self._collect, name="rsm-collector", daemon=True)

    def __enter__(self) -> "DaskRunner":
        try:
            self._client.register_plugin(self._plugin, name=self._name)
        except ImportError as error:
            raise StudyError(f"the cluster cannot run this study ({error}); install rsm-kriging on all of it") from None
        self._collector.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._collector.join()
        if self._client.status == "running":
            with contextlib.suppress(Exception):  # the cluster may be going away; the first error is the one to show
                self._client.cancel(list(self._flying))
                self._client.unregister_worker_plugin(self._name)

    def submit(self, runs: list[Run]) -> None:
        for run in runs:
            self._check_connection()
            key, settings = f"simulate-{uuid.uuid4().hex}", self._arguments(run)
            future = self._client.submit(_run, self._name, self._token, settings, run.seed, key=key, priority=-run.id)
            self._flying[future] = run
            self._completed.add(future)

    def wait(self, seconds: float) -> None:
        self._news.wait(seconds)
        self._news.clear()
        if self._error:
            raise self._error
        self._check_connection()

    def _check_connection(self) -> None:
        if self._client.status != "running":
            raise StudyError("the connection to the dask scheduler was lost; run the study again to resume")

    def workers(self) -> int:
        if not self._workers or time.monotonic() - self._counted_at > _COUNT_EVERY:
            self._check_connection()
            with contextlib.suppress(OSError):
                self._workers, self._counted_at = sum(self._client.nthreads().values()), time.monotonic()
        return self._workers

    def _collect(self) -> None:
        try:
            stopping = False
            while not stopping:
                stopping = self._stop.wait(0.005)
                if batch := self._completed.next_batch(block=False):
                    self._settle(batch, stopping)
                    self._news.set()
        except Exception as error:
            self._error = error
            self._news.set()

    def _settle(self, batch: list[tuple[Any, Any]], stopping: bool) -> None:
        results, again, fatal = [], [], None
        for future, value in batch:
            run = self._flying.pop(future)
            error = value[1] if type(value) is tuple else value
            if isinstance(error, KilledWorker):
                self._losses[run.id] += 1
                value = Outcome(None, "its worker died at every try") if self._losses[run.id] > _RESUBMISSIONS else None
            if isinstance(value, CutShort):
                self._wasted[run.id] += value.seconds / value.lifetime
                message = f"it outlasted its workers, which live for {value.lifetime:.0f} s"
                value = Outcome(None, message, value.seconds) if self._wasted[run.id] > _LIFETIMES else None
            if isinstance(value, Outcome):
                results.append((run, value))
            elif value is None:
                again.append(run)
            else:
                cause = getattr(error, "reason", None) or repr(error)  # as "scheduler-connection-lost"
                lost = StudyError(f"the dask cluster dropped a run ({cause}); run the study again to resume")
                fatal = error if isinstance(error, StudyError) else lost
            future.release()
        if results:
            self._record(results)
        if fatal:
            raise fatal
        if not stopping:
            self.submit(again)
