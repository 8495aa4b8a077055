"""A bar on a terminal, and plain lines elsewhere."""

import contextlib
import math
import sys
import time
from dataclasses import replace
from pathlib import Path

import rich.progress

from rsm.planning.history import History
from rsm.study.status import Heartbeat, Status

_QUIET_SECONDS = 60


class Progress(contextlib.ExitStack):
    """A context manager that shows a study's `Status`, and keeps it in its directory for ``rsm status``."""

    def __init__(self, directory: Path, budget: int, shown: bool) -> None:
        super().__init__()
        self._budget, self._shown, self._heartbeat = budget, shown, Heartbeat(directory)
        self._began, self._done_before = time.monotonic(), -1
        self._said: tuple[int, bool] | None = None
        self._said_at = 0.0
        self._bar = rich.progress.Progress(
            rich.progress.BarColumn(16),
            rich.progress.TimeElapsedColumn(),
            rich.progress.TextColumn("{task.description}", markup=False),
            disable=not (shown and sys.stdout.isatty()),
        )
        self._task = self._bar.add_task("", total=1)

    def __enter__(self) -> "Progress":
        self.enter_context(self._heartbeat)
        if not self._bar.disable:
            self.enter_context(self._bar)
        return self

    def say(self, text: str) -> None:
        """Show a line of news."""
        if self._shown:
            print(text, flush=True)

    def update(self, history: History, busy: int, workers: int | None, allowed: float) -> None:
        """Show the state, with so many seconds ``allowed``. Plain lines come at each tenth, and every minute."""
        state, elapsed = Status.of(history, self._budget), time.monotonic() - self._began
        self._done_before = state.done if self._done_before < 0 else self._done_before
        made, left = state.done - self._done_before, max(allowed, 0)
        if state.budget and made >= max(workers or 0, 1):  # before that, only the quick runs are in
            left = min(left, (state.budget - state.done) * elapsed / made)
        state = replace(state, busy=busy, workers=workers, seconds_left=left if left < math.inf else None)
        self._heartbeat.latest = state
        if not self._shown:
            return
        share = max(state.done / self._budget, elapsed / (elapsed + max(allowed, 0)) if workers else 0)
        self._bar.update(self._task, completed=share, description=state.line())
        stage = int(10 * share) if workers is not None else 10, workers == 0
        if self._bar.disable and (stage != self._said or time.monotonic() - self._said_at > _QUIET_SECONDS):
            print(state.line(), flush=True)
            self._said, self._said_at = stage, time.monotonic()
