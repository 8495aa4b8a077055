"""The worker's side: simulations run in child processes, which can be stopped and can die without harm."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

from rsm.errors import StudyError
from rsm.workers.outcome import Outcome
from rsm.workers.parcel import Parcel

_START = f"import sys; sys.path.append({str(Path(__file__).parents[2])!r}); from rsm.workers.child import main; main()"
_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_FROM_OUTSIDE = (-signal.SIGTERM, -signal.SIGKILL, -signal.SIGINT, -signal.SIGHUP)


class _Child:
    def __init__(self) -> None:
        self.connection, theirs = Pipe()
        watched, self._lifeline = os.pipe()
        self._scratch, self.loaded = tempfile.mkdtemp(prefix="rsm-"), False
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, str(theirs.fileno()), str(watched), self._scratch],
            stdin=subprocess.DEVNULL,
            pass_fds=(theirs.fileno(), watched),
            start_new_session=True,
            env=dict.fromkeys(_THREADS, "1") | dict(os.environ),
        )
        theirs.close()
        os.close(watched)

    def ask(self, message: Any, timeout: float | None) -> Any:
        """The reply. A process that the simulator forked may hold the connection open, so the child is polled too."""
        self.connection.send(message)
        deadline = time.monotonic() + (timeout or float("inf"))
        while not self.connection.poll(min(1, max(0, deadline - time.monotonic()))):
            if self.process.poll() is not None:
                raise EOFError
            if time.monotonic() >= deadline:
                raise TimeoutError
        return self.connection.recv()

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        self.process.wait()
        self.connection.close()
        os.close(self._lifeline)
        shutil.rmtree(self._scratch, ignore_errors=True)


class Slots:
    """One child for each thread that is running a simulation. A child that is done waits for the next run."""

    def __init__(self, parcel: Parcel, timeout: float | None) -> None:
        self.parcel, self.timeout = parcel, timeout
        self._idle: list[_Child] = []
        self._busy: set[_Child] = set()
        self._lock, self._closed = threading.Lock(), threading.Event()

    def run(self, settings: dict[str, float], seed: int) -> Outcome | None:
        """The run's outcome, or ``None`` if the slots were closed under it and it must run elsewhere."""
        outcome, status = self._attempt(settings, seed)
        # A batch system ends a job by signalling all its processes, which is no fault of the run. If this worker
        # outlives the pause, the run gets one more try.
        if status in _FROM_OUTSIDE and not self._closed.wait(1):
            outcome, status = self._attempt(settings, seed)
        return None if status is not None and self._closed.is_set() else outcome

    def _attempt(self, settings: dict[str, float], seed: int) -> tuple[Outcome | None, int | None]:
        """The outcome, and the child's exit status if it died."""
        with self._lock:
            if self._closed.is_set():
                return None, None
            child = self._idle.pop() if self._idle else _Child()
            self._busy.add(child)
        start, healthy = time.perf_counter(), False
        try:
            if not child.loaded and (error := child.ask(self.parcel, None)):
                raise StudyError(f"a worker could not load the simulator; install what it needs there\n{error}")
            child.loaded, start = True, time.perf_counter()
            outcome = child.ask((settings, seed), self.timeout)
            healthy = True
            return outcome, None
        except TimeoutError:
            return Outcome(None, f"timed out after {self.timeout:g} s", time.perf_counter() - start), None
        except (EOFError, OSError):
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.process.wait(5)
            status = child.process.returncode or 0
            how = (
                f"was ended by a signal: {signal.strsignal(-status)}" if status < 0 else f"exited with status {status}"
            )
            return Outcome(None, f"the simulation's process {how}", time.perf_counter() - start), status
        finally:
            with self._lock:
                self._busy.remove(child)
                if healthy and not self._closed.is_set():
                    self._idle.append(child)
                else:
                    child.close()

    def close(self) -> None:
        """Stop every simulation, and all that it started."""
        with self._lock:
            self._closed.set()
            for child in self._busy:
                child.kill()
            while self._idle:
                self._idle.pop().close()
