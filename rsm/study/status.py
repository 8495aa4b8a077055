"""How far a study has come, without fitting a model: for its own progress line, and for another terminal."""

import contextlib
import json
import threading
import time
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path

from rsm.planning.history import History
from rsm.planning.problem import MAX_BUDGET
from rsm.study.results import stored
from rsm.study.store import Directory, Store

_FILE = "driver.json"
_BEAT, _STALE = 2.0, 30.0  # seconds between a driver's notes, and after which one is taken for a dead driver's


@dataclass(frozen=True)
class Status:
    """The runs ``done``, ``failed`` and ``pending``, and the ``best`` predicted response as last planned.

    Only a study that is ``running`` tells its ``workers``, how many are ``busy``, and its ``seconds_left``.
    """

    done: int
    failed: int
    pending: int
    budget: int | None
    best: float | None
    stop_reason: str | None
    running: bool = False
    busy: int | None = None
    workers: int | None = None
    seconds_left: float | None = None

    @classmethod
    def of(cls, history: History, budget: int) -> "Status":
        """What the history tells."""
        statuses = [run.status for run in history.runs if run.planned]
        pending, last = statuses.count("pending"), history.rounds[-1:]
        reason = next((planned.reason for planned in last if planned.kind == "stop"), None)
        shown = budget if budget < MAX_BUDGET else None
        return cls(len(statuses) - pending, statuses.count("failed"), pending, shown, history.best(), reason)

    def line(self) -> str:
        """In a few words."""
        parts = [f"{self.done}/{self.budget} runs" if self.budget else f"{self.done} runs", f"{self.failed} failed"]
        if self.best is not None:
            parts.append(f"predicted best {self.best:.5g}")
        if self.workers is not None:
            parts.append(f"{self.busy}/{self.workers} workers busy" if self.workers else "waiting for workers")
        if self.seconds_left:
            parts.append(f"about {timedelta(seconds=round(self.seconds_left))} left")
        return ", ".join(parts)


def status(directory: Directory) -> Status:
    """Of the study in a directory, which may be running in another process."""
    definition, history = stored(store := Store(directory))
    found = Status.of(history, definition["problem"]["budget"])
    with contextlib.suppress(OSError, ValueError):
        note = json.loads((store.directory / _FILE).read_text())
        if time.time() - note.pop("time") < _STALE:
            return replace(found, running=True, stop_reason=None, **note)
    return found


class Heartbeat:
    """A context manager that keeps a note of the ``latest`` status in a study's directory, also during a long plan."""

    def __init__(self, directory: Path) -> None:
        self._path, self._stop = directory / _FILE, threading.Event()
        self._thread = threading.Thread(target=self._beat, name="rsm-heartbeat", daemon=True)
        self.latest: Status | None = None

    def __enter__(self) -> "Heartbeat":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()
        with contextlib.suppress(OSError):
            self._path.unlink()

    def _beat(self) -> None:
        while True:
            note = {name: getattr(self.latest, name, None) for name in ("busy", "workers", "seconds_left")}
            with contextlib.suppress(OSError):  # a full disk shows where the store is written
                (partial := self._path.with_suffix(".partial")).write_text(json.dumps(note | {"time": time.time()}))
                partial.replace(self._path)
            if self._stop.wait(_BEAT):
                return
