"""The worker's side: simulations run in child processes, which can be stopped and can die without harm."""

import contextlib
import json
import pickle
import secrets
import selectors
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, deliver_challenge
from pathlib import Path
from typing import Any

import psutil

from rsm.errors import StudyError
from rsm.workers import keeper, threads
from rsm.workers.outcome import Outcome, ending, is_from_outside
from rsm.workers.parcel import Parcel

_TICK = 1.0  # seconds between looks at a child
_RETRIES = 3  # of a run whose child is killed. The run may be the cause, by taking all the memory


def _start(module: str, environment: dict[str, str] | None = None) -> subprocess.Popen[bytes]:
    """In a group of its own, so that a terminal's Ctrl-C reaches the driver alone."""
    root = str(Path(__file__).parents[2])
    code = f"import sys; sys.path.append({root!r}); from rsm.workers.{module} import main; main()"
    return subprocess.Popen(
        [sys.executable, "-P", "-c", code],
        bufsize=0,
        stdin=subprocess.PIPE,
        env=environment,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )


def _tell(process: subprocess.Popen[bytes], *message: Any) -> None:
    assert process.stdin
    with contextlib.suppress(OSError, ValueError):  # it has ended, which shows elsewhere
        process.stdin.write(json.dumps(message).encode() + b"\n")


class _Child:
    """``runs`` counts those that it was given. While it works, ``check`` is called at every tick, and may raise."""

    def __init__(self, parcel: Parcel, its_keeper: subprocess.Popen[bytes], check: Callable[["_Child"], None]) -> None:
        try:
            self._scratch = tempfile.mkdtemp(prefix="rsm-")
            self.process, self._keeper = _start("child", threads.environment(parcel.threads)), its_keeper
        except OSError as error:
            raise StudyError(f"a worker cannot start a simulation's process: {error}") from None
        self._connection: Connection | None = None
        self._parcel, self.runs, self._check = parcel, 0, check
        self._watched = psutil.Process(self.process.pid)
        self._started = self._watched.create_time()
        _tell(its_keeper, self.process.pid, [self._scratch, self._started])

    def memory(self) -> int:
        """In bytes, with all that it started."""
        with contextlib.suppress(psutil.Error):
            return sum(each.memory_info().rss for each in [self._watched, *self._watched.children(recursive=True)])
        return 0

    def end(self) -> None:
        """Kill it, and all that it started."""
        keeper.end(self.process.pid, self._started)

    def _await(self, source: Any, timeout: float | None) -> None:
        """A process that the simulator forked may hold the connection open, so the child is polled too.

        Time is counted in ticks, so that a pause of the whole machine is not charged to the run.
        """
        left = timeout or float("inf")
        with selectors.DefaultSelector() as selector:  # Windows has no other way to wait on a listening socket
            selector.register(source, selectors.EVENT_READ)
            while not selector.select(min(_TICK, left)):
                if self.process.poll() is not None:
                    raise EOFError
                if (left := left - _TICK) <= 0:
                    raise TimeoutError
                self._check(self)

    def load(self) -> None:
        """Connect, and hand over the simulator. The port is on loopback, and open until the child proves its key."""
        assert self.process.stdin
        with socket.create_server(("127.0.0.1", 0)) as server:
            _tell(self.process, server.getsockname()[1], key := secrets.token_hex(), self._scratch)
            self.process.stdin.close()
            while self._connection is None:
                self._await(server, None)
                link = server.accept()[0]
                link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                link.setblocking(True)
                with contextlib.suppress(AuthenticationError, AssertionError, EOFError, OSError):
                    deliver_challenge(connection := Connection(link.detach()), key.encode())
                    self._connection = connection
        self._connection.send_bytes(pickle.dumps(self._parcel))
        self._await(self._connection, None)
        if error := self._connection.recv():
            raise StudyError(error)

    def run(self, settings: dict[str, Any], seed: int, timeout: float | None) -> tuple[Outcome, bool]:
        """The outcome, and whether the child is too worn to go on. A reply that is for another run is dropped."""
        assert self._connection
        self.runs += 1
        self._connection.send((self.runs, settings, seed))
        while True:
            self._await(self._connection, timeout)
            ticket, outcome, worn = self._connection.recv()
            if ticket == self.runs:
                return outcome, worn

    def close(self) -> None:
        self.end()
        with self.process:  # closes its input, and waits for it
            pass
        if self._connection:
            self._connection.close()
        shutil.rmtree(self._scratch, ignore_errors=True)
        _tell(self._keeper, self.process.pid, None)


class Slots:
    """One child for each thread that is running a simulation. A child that is done waits for the next run.

    They share ``memory`` bytes, if that is limited. Runs are given up at any ``deadline``, as `time.time` has it.
    """

    def __init__(
        self, parcel: Parcel, timeout: float | None, memory: int | None = None, deadline: float | None = None
    ) -> None:
        self.parcel, self.timeout, self._memory, self._keeper = parcel, timeout, memory, _start("keeper")
        self._idle: list[_Child] = []
        self._busy: set[_Child] = set()
        self._lock, self._closed = threading.Lock(), threading.Event()
        if deadline:
            threading.Thread(target=self._close_at, args=[deadline], name="rsm-deadline", daemon=True).start()

    def _close_at(self, deadline: float) -> None:
        if not self._closed.wait(min(deadline - time.time(), threading.TIMEOUT_MAX)):
            self.close()

    def _check_memory(self, child: _Child) -> None:
        """dask watches only its own process. Past its limit, the run that takes most is stopped."""
        if self._memory:
            sizes = {each: each.memory() for each in {child, *self._busy.copy()}}
            if sum(sizes.values()) > self._memory and sizes[child] == max(sizes.values()):
                raise MemoryError(
                    f"took {sizes[child] / 1e9:.3g} GB, and its worker's runs may take {self._memory / 1e9:.3g}"
                )

    def run(self, settings: dict[str, Any], seed: int) -> Outcome | None:
        """The run's outcome, or ``None`` if the slots were closed under it and it must run elsewhere."""
        outcome = self._attempt(settings, seed)
        # A batch system ends a job by signalling all its processes, which is no fault of the run. If this worker
        # outlives the pause, the run is tried again.
        for _ in range(_RETRIES):
            if outcome and outcome.blameless and not self._closed.wait(1):
                outcome = self._attempt(settings, seed, fresh=True)
        return None if self._closed.is_set() and (not outcome or outcome.value is None) else outcome

    def _attempt(self, settings: dict[str, Any], seed: int, fresh: bool = False) -> Outcome | None:
        with self._lock:
            if self._closed.is_set():
                return None
            child = (
                self._idle.pop() if self._idle and not fresh else _Child(self.parcel, self._keeper, self._check_memory)
            )
            self._busy.add(child)
        start, worn = time.perf_counter(), True
        try:
            if not child.runs:
                child.load()
            start = time.perf_counter()
            outcome, worn = child.run(settings, seed, self.timeout)
            return outcome._replace(blameless=True) if worn and child.runs > 1 and outcome.message else outcome
        except TimeoutError:
            return Outcome(None, f"timed out after {self.timeout:g} s", time.perf_counter() - start)
        except MemoryError as error:
            return Outcome(None, f"the simulation {error}", time.perf_counter() - start)
        except (EOFError, OSError):
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.process.wait(5)
            status, seconds = child.process.returncode or 0, time.perf_counter() - start
            blameless = is_from_outside(status) or not child.runs  # or it died before it had the run
            return Outcome(None, f"the simulation's process {ending(status)}", seconds, blameless=blameless)
        finally:
            with self._lock:
                self._busy.remove(child)
                if worn or self._closed.is_set():
                    child.close()
                else:
                    self._idle.append(child)

    def close(self) -> None:
        """Stop every simulation, and all that it started."""
        with self._lock:
            self._closed.set()
            while self._idle:
                self._idle.pop().close()
            for child in self._busy:
                child.end()
            assert self._keeper.stdin
            self._keeper.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):  # a fork of this process may hold its pipe open
            self._keeper.wait(5)
