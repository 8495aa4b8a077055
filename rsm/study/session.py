"""A study's directory while one driver holds it: plans and results go to the store before anything else sees them."""

import contextlib
import math
import sys
import threading
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from rsm.errors import InputError, StudyError
from rsm.planning.history import History
from rsm.planning.planner import Planner
from rsm.planning.problem import Problem
from rsm.runs.runs import EARLIER, Run
from rsm.study.definition import describe, joined_versions, reconcile
from rsm.study.doubts import Doubts
from rsm.study.identity import Identity, Inputs
from rsm.study.store import Store
from rsm.workers.outcome import Outcome

_EARLY_FAILURES, _EARLY_MISUSES = 12, 4


@contextlib.contextmanager
def locked(directory: Path, in_turn: bool = False) -> Iterator[Store]:
    """The directory's store, for this caller alone. The system drops the lock however the process ends.

    Calls that are ``in_turn`` are brief, and wait for each other. None waits for a study that is running.
    """
    with contextlib.ExitStack() as stack:
        path = directory
        try:
            directory.mkdir(parents=True, exist_ok=True)
            if in_turn:
                stack.enter_context(FileLock(path := directory / "turn.lock"))
            stack.enter_context(FileLock(path := directory / "driver.lock", timeout=0))
        except Timeout:
            raise StudyError(
                f"another process is running the study in {directory}; wait for it or stop it. "
                f"If none is, delete {path}"
            ) from None
        except OSError as error:
            raise StudyError(f"cannot write to {path}: {error.strerror}; choose another directory") from None
        yield Store(directory)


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
        self, store: Store, problem: Problem, fingerprint: dict[str, str] | None, earlier: list[Run], keep_runs: bool
    ) -> None:
        self.store, self.problem, self._planner = store, problem, Planner(problem)
        self._stored, self._definition = store.read(), describe(problem)
        history, self.identity, directory = History([], earlier), Identity(), store.path.parent
        if self._stored:
            old, history = self._stored
            self.identity = Identity.restore(old["simulator"]) if "simulator" in old else _of_version_1(history)
            changes = None if fingerprint is None else self.identity.changes(fingerprint, directory)
            history = reconcile(old, history, self._definition, changes, problem.space, earlier, keep_runs)
            if not history.rounds or (fingerprint and keep_runs and (changes or not self._planner.finished(history))):
                self.identity = Identity(first_run=history.next_run() if history.rounds else 0)
            if history.rounds:
                now = {} if self._planner.finished(history) else self._definition["versions"]
                self._definition["versions"] = joined_versions(old["versions"], now)
        if fingerprint and not self.identity.fingerprints:
            self.identity.fingerprints = [fingerprint]
        self._rounds, self._runs = list(history.rounds), {run.id: run for run in history.runs}
        self._inputs, self.doubts, self.replays = Inputs(self.identity, directory), Doubts(), list[Run]()
        self.lock, self._misuses, self._begun = threading.RLock(), 0, False

    def begin(self) -> None:
        """Store the present definition, once nothing speaks against it."""
        self._definition["simulator"] = self.identity.describe()
        if self._stored != (self._definition, self.history):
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
        return self._planner.finished(self.history)

    def witnesses(self) -> list[Run]:
        """The runs in which this simulator has succeeded, as it is called now."""
        own = [run for run in self.history.runs if run.round != EARLIER and run.id >= self.identity.first_run]
        return [run for run in own if run.status == "ok" and run.x.keys() == self.problem.space.declared.keys()]

    def advance(self) -> list[Run] | None:
        """Plan and store what can be planned now. ``None`` if the study has ended or must wait for results."""
        if not (plan := self._planner.plan(self.history)):
            return None
        rounds, runs = [planned for planned, _ in plan], [run for _, runs in plan for run in runs]
        with self.lock:
            self.store.add(dict(enumerate(rounds, len(self._rounds))), runs)
            self._rounds += rounds
            self._runs |= {run.id: run for run in runs}
        return runs

    def keep(self, runs: list[Run]) -> None:
        """Store finished runs."""
        with self.lock:
            if runs:
                self.store.add({}, runs)
            self._runs |= {run.id: run for run in runs}

    def record(self, results: list[tuple[Run, Outcome]]) -> None:
        """Take in what a runner has made: new runs, and replays of those that had succeeded."""
        with self.lock:
            finished, opened = [], list[str]()
            for run, outcome in results:
                judged, misuse = self.judge(run, outcome)
                if run.status == "ok":
                    self.replays.append(judged)
                elif judged.status == "ok":
                    finished.append(judged)
                    opened += outcome.opened
                else:
                    self.doubts.hold(judged)
                    self._misuses += misuse
                if judged.status == "ok":
                    finished += self.doubts.saw_success(judged.seconds)
            if any(run.status == "pending" for run, _ in results) and self._inputs.update(opened):
                self._store_identity()
            self.keep(finished)

    def judge(self, run: Run, outcome: Outcome) -> tuple[Run, bool]:
        """The finished run, and whether it failed because the simulator returns something else than the study needs."""
        responses, message, misuse = {}, outcome.message, outcome.misuse
        if outcome.value is not None:
            value, response = outcome.value, self.problem.response
            responses = value if isinstance(value, dict) else {response or "response": value}
            given = ", ".join(responses) or "no numbers"
            needed = [*([response] if response else responses), *self.problem.also_needed]
            if not response and len(responses) != 1:
                message, misuse = f"the simulator returns {given}; name the one to model with response=", True
            elif missing := [name for name in needed if name not in responses]:
                message, misuse = f"the simulator does not return {missing[0]!r}; it returns {given}", True
            elif bad := [name for name in needed if not math.isfinite(responses[name])]:
                message = f"{bad[0]} was {responses[bad[0]]}"
            elif (name := self.problem.standard_error) and responses[name] < 0:
                message = f"{name} was {responses[name]}, and a standard error cannot be negative"
        message = message.encode(errors="replace").decode()
        status = "failed" if message else "ok"
        return replace(run, status=status, responses=responses, message=message, seconds=outcome.seconds), misuse

    def check_early_failures(self, stalled: bool) -> None:
        """Stop if the first runs all failed, and there is no run that worked before to compare them with.

        Once every pending run has failed, the study is ``stalled``. If those are only a few, they count.
        """
        with self.lock:
            if not self.doubts.held or self.witnesses():
                return
            failed = sorted(self.doubts.held.values(), key=lambda run: run.id)
            runs = [run for run in self._runs.values() if run.round != EARLIER]
            misused = self._misuses == len(failed) >= min(_EARLY_MISUSES, len(runs))
            failures = len(failed) + sum(run.status == "failed" and run.id >= self.identity.first_run for run in runs)
            hopeless = misused or failures >= min(_EARLY_FAILURES, len(runs))
            if (stalled and not hopeless) or (hopeless and not any(run.status == "ok" for run in runs)):
                self.keep(self.doubts.release())
        if misused:
            raise InputError(failed[0].message)
        if hopeless:
            raise StudyError(f"the first {failures} runs all failed. {described(failed[0])}")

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
