"""A study's directory while one driver holds it: plans and results go to the store before anything else sees them."""

import contextlib
import math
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
from rsm.study.definition import describe, reconcile
from rsm.study.store import Store
from rsm.workers.fingerprint import changes
from rsm.workers.outcome import Outcome

_EARLY_FAILURES, _EARLY_MISUSES = 12, 4


@contextlib.contextmanager
def locked(directory: Path) -> Iterator[Store]:
    """The directory's store, for this driver alone. The system drops the lock however the process ends."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        lock = FileLock(directory / "driver.lock").acquire(timeout=0)
    except Timeout:
        raise StudyError(f"another process is running the study in {directory}; wait for it or stop it") from None
    except OSError as error:
        raise StudyError(f"cannot write to {directory}: {error.strerror}; choose another directory") from None
    with lock:
        yield Store(directory)


class Session:
    """The history, kept in step with the store. The driver plans while a collector thread records."""

    def __init__(
        self, store: Store, problem: Problem, fingerprint: dict[str, str] | None, earlier: list[Run], keep_runs: bool
    ) -> None:
        self.store, self.problem, self._planner = store, problem, Planner(problem)
        self._definition, history = describe(problem, fingerprint), History([], earlier)
        if stored := store.read():
            history = reconcile(*stored, self._definition, problem.space, earlier, keep_runs)
            known = stored[0]["simulators"]
            if history.rounds and (not fingerprint or any(not changes(old, fingerprint) for old in known)):
                self._definition["simulators"] = known[:1] + known[1:][-1:]  # the first, and the latest of also_accept
        if stored != (self._definition, history):
            store.replace(self._definition, history)
        self._rounds, self._runs = list(history.rounds), {run.id: run for run in history.runs}
        self._lock, self._misuses = threading.Lock(), 0
        self._sitting: list[Run] = []
        self._stopped_early = False

    @property
    def history(self) -> History:
        """A snapshot."""
        with self._lock:
            return History(list(self._rounds), list(self._runs.values()))

    @property
    def finished(self) -> bool:
        """Whether the study has ended."""
        return self._planner.finished(self.history)

    def advance(self) -> list[Run] | None:
        """Plan and store what can be planned now. ``None`` if the study has ended or must wait for results."""
        if not (plan := self._planner.plan(self.history)):
            return None
        rounds, runs = [planned for planned, _ in plan], [run for _, runs in plan for run in runs]
        with self._lock:
            self.store.add(dict(enumerate(rounds, len(self._rounds))), runs)
            self._rounds += rounds
            self._runs |= {run.id: run for run in runs}
        return runs

    def record(self, results: list[tuple[Run, Outcome]]) -> None:
        """Store finished runs."""
        judged = [self.judge(run, outcome) for run, outcome in results]
        with self._lock:
            self.store.add({}, [run for run, _ in judged])
            self._sitting += [run for run, _ in judged if run.status == "ok" or not self._runs[run.id].message]
            self._runs |= {run.id: run for run, _ in judged}
            self._misuses += sum(misuse for _, misuse in judged)

    def judge(self, run: Run, outcome: Outcome) -> tuple[Run, bool]:
        """The finished run, and whether it failed because the simulator returns something else than the study needs."""
        responses, message, misuse = {}, outcome.message, outcome.misuse
        if outcome.value is not None:
            value, response = outcome.value, self.problem.response
            responses = value if isinstance(value, dict) else {response or "response": value}
            given = ", ".join(responses) or "no numbers"
            needed = [*([response] if response else responses), *self.problem.further, *self.problem.constraints]
            if not response and len(responses) != 1:
                message, misuse = f"the simulator returns {given}; name the one to model with response=", True
            elif missing := [name for name in needed if name not in responses]:
                message, misuse = f"the simulator does not return {missing[0]!r}; it returns {given}", True
            elif bad := [name for name in needed if not math.isfinite(responses[name])]:
                message = f"{bad[0]} was {responses[bad[0]]}"
        message = message.encode(errors="replace").decode()
        status = "failed" if message else "ok"
        return replace(run, status=status, responses=responses, message=message, seconds=outcome.seconds), misuse

    def check_early_failures(self) -> None:
        """Stop if the first runs since the driver started all failed.

        On a resumed study that points to its surroundings, so those runs become pending again. They keep their
        message, which marks them: if they fail once more, that counts as their own failure.
        """
        failed = list(self._sitting)  # the collector may add to it meanwhile
        if not failed or any(run.status == "ok" for run in failed):
            return
        failed.sort(key=lambda run: run.id)
        runs = [run for run in self.history.runs if run.round != EARLIER]
        worked = any(run.status == "ok" for run in runs)
        if not worked and self._misuses == len(failed) >= min(_EARLY_MISUSES, len(runs)):
            raise InputError(failed[0].message)
        if len(failed) >= min(_EARLY_FAILURES, len(runs)):
            settings = ", ".join(f"{name}={value!r}" for name, value in {**failed[0].x, "seed": failed[0].seed}.items())
            gap = "\n" if "\n" in failed[0].message else " "
            self._stopped_early = worked
            raise StudyError(f"the first {len(failed)} runs all failed. With {settings}:{gap}{failed[0].message}")

    def close(self) -> None:
        """Call when no more results can come."""
        if self._stopped_early:
            self.store.add({}, [replace(run, status="pending") for run in self._sitting if run.status == "failed"])

    def also_accept(self, fingerprint: dict[str, str]) -> None:
        """Runs in this process may fill the simulator's caches and counters. That does not make it another one."""
        first = self._definition["simulators"][0]
        fingerprint = fingerprint | {part: digest for part, digest in first.items() if part.startswith("module ")}
        if fingerprint not in self._definition["simulators"]:
            self._definition["simulators"].append(fingerprint)
            self.store.replace(self._definition, self.history)
