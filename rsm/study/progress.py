"""A bar on a terminal, and plain lines elsewhere."""

import sys
import time

import rich.progress

from rsm.planning.history import History
from rsm.planning.problem import Problem
from rsm.runs.runs import EARLIER

_QUIET_SECONDS = 60


class Progress:
    """A context manager that shows runs done, failures and the best predicted response."""

    def __init__(self, problem: Problem, shown: bool) -> None:
        self._problem, self._shown = problem, shown
        self._said: tuple[int, bool] | None = None
        self._said_at = 0.0
        self._bar = rich.progress.Progress(
            rich.progress.BarColumn(24),
            rich.progress.TimeElapsedColumn(),
            rich.progress.TextColumn("{task.description}", markup=False),
            disable=not (shown and sys.stdout.isatty()),
        )
        self._task = self._bar.add_task("", total=problem.budget)

    def __enter__(self) -> "Progress":
        if not self._bar.disable:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def say(self, text: str) -> None:
        """Show a line of news."""
        if self._shown:
            print(text, flush=True)

    def update(self, history: History, starved: bool) -> None:
        """Show the state. Plain lines come at each tenth of the budget, and at least once a minute."""
        if not self._shown:
            return
        statuses = [run.status for run in history.runs if run.round != EARLIER and run.status != "pending"]
        text = f"{len(statuses)}/{self._problem.budget} runs, {statuses.count('failed')} failed"
        best = next(
            (planned.best for planned in reversed(history.rounds[history.first_round() :]) if planned.best is not None),
            None,
        )
        text += "" if best is None else f", predicted best {best:.5g}"
        text += ", waiting for workers" * starved
        self._bar.update(self._task, completed=len(statuses), description=text)
        state = 10 * len(statuses) // self._problem.budget, starved
        if self._bar.disable and (state != self._said or time.monotonic() - self._said_at > _QUIET_SECONDS):
            print(text, flush=True)
            self._said, self._said_at = state, time.monotonic()
