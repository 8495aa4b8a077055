"""Telling a run's own failure from an outage, in which any run would fail."""

import time

from rsm.runs.runs import Run

_STREAK = 2  # failures with no success between, from which an outage may have come and gone


class Doubts:
    """Failed runs are ``held``, and stay pending in the store, until a run that began after them has succeeded.

    A lone failure is then the run's own. Several get one more try.
    """

    def __init__(self) -> None:
        self.held: dict[int, Run] = {}
        self._failed_at: dict[int, float] = {}
        self._retries: list[Run] = []
        self._retried: set[int] = set()
        self._in_outage: set[int] = set()

    def hold(self, failed: Run) -> None:
        """Keep a failure back."""
        self.held[failed.id], self._failed_at[failed.id] = failed, time.monotonic()

    def saw_outage(self) -> None:
        """A run that once succeeded has failed, so those that are held say nothing of their settings."""
        self._in_outage.update(self.held)

    def saw_success(self, seconds: float) -> list[Run]:
        """A run that took so long has succeeded. Returns the failures that now count."""
        began = time.monotonic() - seconds
        settled = [self.held.pop(number) for number in list(self.held) if self._failed_at[number] <= began]
        doubtful = len(settled) + len(self.held) >= _STREAK
        again = [run for run in settled if run.id in self._in_outage or (doubtful and run.id not in self._retried)]
        self._retries += [Run(run.id, run.round, run.x, run.seed) for run in again]
        self._retried.update(run.id for run in again)
        self._in_outage.difference_update(run.id for run in again)
        return [run for run in settled if run not in again]

    def take_retries(self) -> list[Run]:
        """The runs that are to be made again."""
        retries, self._retries = self._retries, []
        return retries

    def release(self) -> list[Run]:
        """All that are held, which now count."""
        held, self.held = self.held, {}
        return list(held.values())
