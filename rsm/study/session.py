"""A study's directory while one driver holds it: plans and results go to the store before anything else sees them."""

import sys
import threading
import time
from collections.abc import Callable

from rsm.errors import InputError, StudyError
from rsm.planning.history import History
from rsm.planning.limits import Demand
from rsm.planning.planner import Plan, Planner
from rsm.runs.runs import Run
from rsm.study.definition import describe, joined_versions, reconcile
from rsm.study.doubts import Doubts
from rsm.study.identity import Identity, Inputs
from rsm.study.judging import ESTABLISHED, judge
from rsm.study.store import Store
from rsm.workers.fingerprint import Fingerprint
from rsm.workers.outcome import Outcome

_EARLY_FAILURES, _EARLY_MISUSES = 12, 4
_FURTHER_FAILURES = 5  # times those of the attempt before: 60 runs all but surely find a tenth of the space


def described(run: Run) -> str:
    """A failed run's call and its message."""
    settings = ", ".join(f"{name}={value!r}" for name, value in {**run.x, "seed": run.seed}.items())
    return f"With {settings}:" + ("\n" if "\n" in run.message else " ") + run.message


class Session:
    """The history, kept in step with the store once `begin` is called. The driver plans while a thread records.

    Attributes
    ----------
    replays
        What runs that had already succeeded gave when they were made again.
    """

    def __init__(
        self,
        store: Store,
        planner: Planner,
        fingerprint: Fingerprint | None,
        earlier: list[Run],
        keep_runs: bool,
        now: Callable[[], float] = time.monotonic,
    ) -> None:
        self.store, self._planner = store, planner
        self.problem = problem = planner.problem
        self._stored, self._definition = store.read(), describe(problem)
        history, self.identity, directory = History([], earlier), Identity(), store.directory
        if self._stored:
            old, history = self._stored
            self.identity = Identity.restore(old["simulator"]) if "simulator" in old else _of_version_1(history)
            changes = None if fingerprint is None else self.identity.changes(fingerprint.digests, directory)
            history = reconcile(old, history, self._definition, changes, problem.space, earlier, keep_runs)
            if not history.rounds or (
                fingerprint and keep_runs and (changes or not planner.finished(history.glance().last))
            ):
                self.identity = Identity(first_run=history.next_run() if history.rounds else 0)
            if history.rounds:
                present = {} if planner.finished(history.glance().last) else self._definition["versions"]
                self._definition["versions"] = joined_versions(old["versions"], present)
        if fingerprint and not self.identity.fingerprints:
            self.identity.fingerprints = [fingerprint.digests]
        self._rounds, self._runs = list(history.rounds), {run.id: run for run in history.runs}
        self._inputs = Inputs(self.identity, directory, fingerprint.named_files() if fingerprint else [])
        self.doubts, self.replays = Doubts((run for run in history.runs if run.planned), now), list[Run]()
        self._successes = [run for run in history.runs if run.status == "ok"][:ESTABLISHED]
        stored_runs = self._stored[1].runs if self._stored and history.rounds else []
        self._failed_before = sum(run.status == "failed" and run.id >= self.identity.first_run for run in stored_runs)
        self.lock, self._misuses, self._begun = threading.RLock(), 0, False

    def begin(self) -> None:
        """Store the present definition, once nothing speaks against it."""
        self._definition["simulator"] = self.identity.describe()
        if self._stored != (self._definition, self.history) or not self.store.definition()[1]:
            self.store.replace(self._definition, self.history)
        self._begun = True

    def _store_identity(self) -> None:
        self._definition["simulator"] = self.identity.describe()
        if self._begun:
            self.store.redefine(self._definition)

    @property
    def history(self) -> History:
        """A snapshot."""
        with self.lock:
            return History(list(self._rounds), list(self._runs.values()))

    @property
    def finished(self) -> bool:
        """Whether the study has ended."""
        return self._planner.finished(self._rounds[-1] if self._rounds else None)

    def witnesses(self) -> list[Run]:
        """The runs in which this simulator has succeeded, as it is called now."""
        own = [run for run in self.history.runs if run.planned and run.id >= self.identity.first_run]
        return [run for run in own if run.status == "ok" and run.x.keys() == self.problem.space.declared.keys()]

    def advance(self, demand: Demand | None = None) -> list[Run] | None:
        """Plan and store what can be planned now. ``None`` if the study has ended or must wait for results."""
        plan = self._planner.plan(self.history, demand)
        return self._adopt(plan) if plan else None

    def _adopt(self, plan: Plan) -> list[Run]:
        rounds, runs = [planned for planned, _ in plan], [run for _, runs in plan for run in runs]
        with self.lock:
            self.store.add(dict(enumerate(rounds, len(self._rounds))), runs)
            self._rounds += rounds
            self._runs |= {run.id: run for run in runs}
        return runs

    def stop_for_time(self) -> None:
        """End the sitting. Runs under way stay pending, for the next. One that never began leaves the store alone."""
        if self._begun:
            self.count_usual_failures()
            self._adopt(self._planner.out_of_time())

    def count_usual_failures(self) -> bool:
        """Store the failures that are held, if they are the usual ones. Returns whether none is left in doubt."""
        with self.lock:
            self.keep(self.doubts.release_if_usual() if self.doubts.held else [])
            return not self.doubts.held

    def keep(self, runs: list[Run]) -> None:
        """Store finished runs."""
        with self.lock:
            if runs:
                self.store.add({}, runs)
            self._runs |= {run.id: run for run in runs}

    def record(self, results: list[tuple[Run, Outcome]]) -> None:
        """Take in what a runner has made: new runs, and replays of those that had succeeded."""
        with self.lock:
            finished, opened = list[Run](), list[str]()
            try:
                for run, outcome in results:
                    finished += self._take_in(run, outcome)
                    opened += outcome.opened if run.status == "pending" else ()
                if any(run.status == "pending" for run, _ in results) and self._inputs.update(opened):
                    self._store_identity()
            finally:
                self.keep(finished)

    def _take_in(self, run: Run, outcome: Outcome) -> list[Run]:
        """The runs that count as finished now."""
        judged, misuse = judge(self.problem, run, outcome, self._successes)
        if run.status == "ok":
            self.replays.append(judged)
        elif judged.status == "failed":
            self.doubts.hold(judged)
            self._misuses += misuse
        if judged.status == "failed":
            return []
        own = [judged] if run.status == "pending" else []
        self._successes = (self._successes + own)[:ESTABLISHED]
        return own + self.doubts.saw_success(judged.seconds)

    def check_early_failures(self, stalled: bool) -> None:
        """Stop if the first runs all failed, and there is no run that worked before to compare them with.

        Once every pending run has failed, the study is ``stalled``. If those are only a few, they count. Each further
        attempt at the study goes on for longer, since the simulator may work in only a small part of its ranges.
        """
        with self.lock:
            if not self.doubts.held or self.witnesses():
                return
            failed = sorted(self.doubts.held, key=lambda run: run.id)
            runs = [run for run in self._runs.values() if run.planned]
            misused = self._misuses == len(failed) >= min(_EARLY_MISUSES, len(runs))
            failures = len(failed) + sum(run.status == "failed" and run.id >= self.identity.first_run for run in runs)
            if self._failed_before:
                tolerated = min(_FURTHER_FAILURES * self._failed_before, self.problem.budget * 3 // 4)
            else:
                tolerated = min(_EARLY_FAILURES, len(runs))
            hopeless = misused or failures >= tolerated
            if (stalled and not hopeless) or (hopeless and not any(run.status == "ok" for run in runs)):
                self.keep(self.doubts.release())
        if misused:
            raise InputError(failed[0].message)
        if hopeless:
            raise StudyError(
                f"the first {failures} runs all failed. Mend the simulator; or if it works for only some settings, "
                f"run the study again, which then tries more of them. {described(failed[0])}"
            )

    def also_accept(self, fingerprint: dict[str, str]) -> None:
        """Runs in this process may fill the simulator's caches and counters. That does not make it another one."""
        first = self.identity.fingerprints[0]
        fingerprint = fingerprint | {part: digest for part, digest in first.items() if part.startswith("module ")}
        if fingerprint not in self.identity.fingerprints:
            self.identity.fingerprints = [first, fingerprint]
            self._store_identity()


def _of_version_1(history: History) -> Identity:
    """Its fingerprint cannot be compared, so its last run is replayed.

    The queueing simulator drew other numbers from a seed then, so a study that may use it is taken on trust.
    """
    last = max((run.id for run in history.runs if run.status == "ok"), default=0)
    return Identity(first_run=history.next_run() if "simulator.queueing" in sys.modules else last)
