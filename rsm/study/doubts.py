"""Telling a run's own failure from an outage, in which any run would fail."""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from scipy.stats import betabinom

from rsm.runs.runs import Run, gist

_PRIOR_FAILURES, _PRIOR_OTHERS = 0.1, 2.0  # runs: a kind of failure that was never seen is probably rare
_UNLIKELY_NEW = 0.02  # the chance of so many failures below which they look like an outage: any two in a row do
_UNLIKELY_KNOWN = 1e-4  # the same for a kind that has come before, which a large study tests hundreds of times
_CLEAR_OUTAGE = 8  # failures, from which it probably began sooner, while earlier runs were still succeeding


class _Failure(NamedTuple):
    """Its ``kind`` is its message's gist without numbers. ``successes`` came before it, at ``time``."""

    run: Run
    kind: str
    time: float
    successes: int


def _kind(run: Run) -> str:
    return re.sub(r"\S*\d\S*", "#", gist(run.message))


class Doubts:
    """Failed runs are held, and stay pending in the store, until a run that began after them has succeeded.

    They are then their runs' own. But those that came thicker than their kind has so far get one more try.
    """

    def __init__(self, finished: Iterable[Run] = (), now: Callable[[], float] = time.monotonic) -> None:
        runs = list(finished)
        self._now, self._successes = now, sum(run.status == "ok" for run in runs)
        self._counted = Counter(_kind(run) for run in runs if run.status == "failed")
        self._held: dict[int, _Failure] = {}
        self._suspect, self._retried, self._retries = set[int](), set[int](), list[Run]()
        self._released_at = -1  # successes

    @property
    def held(self) -> list[Run]:
        """The failed runs that do not count yet."""
        return [failure.run for failure in self._held.values()]

    @property
    def ordinary(self) -> int:
        """How many of them there are, or 0 if any looks like an outage."""
        return 0 if self._suspect else len(self._held)

    def hold(self, failed: Run) -> None:
        """Keep a failure back."""
        self._held[failed.id] = _Failure(failed, kind := _kind(failed), self._now(), self._successes)
        alike = [failure for failure in self._held.values() if failure.kind == kind]
        self._suspect |= {failure.run.id for failure in self._like_outage(alike)} - self._retried

    def _like_outage(self, alike: list[_Failure]) -> list[_Failure]:
        """The last few, if they are most of the results since they began, and their kind's rate cannot explain that.

        That rate has a beta posterior, so their number has a beta-binomial law.
        """
        counts = np.arange(len(alike), 0, -1)
        between = self._successes - np.array([failure.successes for failure in alike])
        stretches = np.flatnonzero((counts > 1) & (counts > between))
        if not len(stretches):
            return []
        count, successes, counted = counts[stretches[0]], between[stretches[0]], self._counted[alike[0].kind]
        failures, others = counted + len(alike) - count, self._successes - successes
        chance = betabinom.sf(count - 1, count + successes, failures + _PRIOR_FAILURES, others + _PRIOR_OTHERS)
        if chance >= (_UNLIKELY_KNOWN if failures else _UNLIKELY_NEW):
            return []
        return alike if count >= _CLEAR_OUTAGE else alike[-count:]

    def saw_outage(self) -> None:
        """A run that once succeeded has failed, so those that are held say nothing of their settings."""
        self._suspect.update(self._held)

    def saw_success(self, seconds: float) -> list[Run]:
        """A run that took so long has succeeded. Returns the failures that now count."""
        self._successes += 1
        began = self._now() - seconds
        settled = [failure.run for failure in self._held.values() if failure.time <= began]
        again = {run.id for run in settled} & self._suspect
        self._retries += [Run(run.id, run.round, run.x, run.seed) for run in settled if run.id in again]
        self._retried |= again
        for number in again:
            del self._held[number]
        self._suspect -= again
        return self._count([run for run in settled if run.id not in again])

    def _count(self, runs: list[Run]) -> list[Run]:
        self._counted.update(self._held.pop(run.id).kind for run in runs)
        self._suspect -= {run.id for run in runs}
        return runs

    def take_retries(self) -> list[Run]:
        """The runs that are to be made again."""
        retries, self._retries = self._retries, []
        return retries

    def release(self) -> list[Run]:
        """All that are held, which now count."""
        self._released_at = self._successes
        return self._count(self.held)

    def release_if_usual(self) -> list[Run]:
        """When no run is left to vouch for them: all, if they are of kinds and in numbers that the study often has.

        That happens only once between two successes, so an outage that looks like them is still found.
        """
        is_usual = not self._suspect and all(self._counted[failure.kind] for failure in self._held.values())
        return self.release() if is_usual and self._released_at < self._successes else []
