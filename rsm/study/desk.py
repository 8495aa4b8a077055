"""Asking for runs and telling their results. Only a call that plans reads the whole store."""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from rsm.checks import check_count
from rsm.errors import InputError
from rsm.planning.limits import Demand
from rsm.planning.planner import Planner
from rsm.planning.problem import Problem
from rsm.runs.runs import ADDED, Run
from rsm.space.coding import Setting
from rsm.space.space import Space
from rsm.study.definition import describe, is_unchanged
from rsm.study.judging import ESTABLISHED, judge
from rsm.study.lock import locked
from rsm.study.session import Session
from rsm.study.store import Store
from rsm.workers import outcome

_ECHO = 1e-5  # how far a setting that comes back with its result may differ, as when a file keeps six digits


class Desk:
    """For one directory. ``pose`` gives the problem, from any stored definition and the number of workers."""

    def __init__(self, store: Store, pose: Callable[[dict[str, Any] | None, int], Problem], earlier: list[Run]) -> None:
        self.store, self._pose, self._earlier = store, pose, earlier
        self._planner: Planner | None = None  # it keeps its tuned models from one call to the next

    @contextlib.contextmanager
    def _open(self, workers: int = 1, keep_runs: bool = False) -> Iterator[Planner]:
        """Hold the store, once it has the present definition."""
        with locked(self.store, in_turn=True):
            stored, is_current = self.store.definition()
            problem = self._pose(stored, workers)
            is_known = self._planner is not None and self._planner.problem == problem
            is_checked = is_known or not self._earlier  # the definition does not hold the earlier runs
            if not (stored and is_current and is_checked and is_unchanged(stored, describe(problem))):
                Session(self.store, Planner(problem), None, self._earlier, keep_runs).begin()
                is_known = False
            self._planner = self._planner if self._planner and is_known else Planner(problem)
            yield self._planner

    def ask(self, at_least: int | None, keep_runs: bool) -> list[Run]:
        """The pending runs, after planning what is due."""
        demand = None if at_least is None else Demand(at_least)
        with self._open(at_least or 1, keep_runs) as planner:
            if not planner.is_due(glance := self.store.glance(), demand):
                return glance.pending
            session = Session(self.store, planner, None, self._earlier, keep_runs)
            session.begin()
            while session.advance(demand) is not None:
                pass
            return session.history.pending()

    def tell(self, number: int | None, result: Any, settings: Any, correct: bool) -> None:
        """Store one result. See `Study.tell`."""
        with self._open() as planner:
            space = planner.problem.space
            run = self._added(settings, correct) if number is None else self._asked(number, correct)
            if settings is not None:
                run = _as_made(space, run, settings)
            if result is None or isinstance(result, BaseException):
                told = outcome.Outcome(None, "failed" if result is None else outcome.user_traceback(result))
            else:
                _check_echo(run, result)
                told = outcome.from_value(result)
            successes = [] if planner.problem.response else self.store.first_successes(ESTABLISHED)
            judged, misuse = judge(planner.problem, run, told, [each for each in successes if each.id != run.id])
            if misuse:
                raise InputError(f"run {run.id}: {judged.message}")
            self.store.add({}, [judged])

    def _added(self, settings: Any, correct: bool) -> Run:
        if settings is None or correct:
            raise InputError("run=None adds a run of your own; give its settings=, and no correct=True")
        return Run(self.store.next_run(), ADDED, {}, -1)

    def _asked(self, number: int, correct: bool) -> Run:
        run = self.store.run(check_count("run", number, 0))
        if run is None:
            raise InputError(f"run {number} does not await a result; ask() lists those that do")
        if run.status != "pending" and not correct:
            raise InputError(f"run {number} does not await a result; to replace the one told, pass correct=True")
        return run


def _as_made(space: Space, run: Run, settings: Any) -> Run:
    """The run with the settings that were really used. They may be an asked run's whole dict, with changes."""
    if not isinstance(settings, Mapping):
        raise InputError(f"settings must map factors to values, as {{{space.names[0]!r}: 1}}; got {settings!r}")
    if unknown := [name for name in settings if name not in (*space.declared, "run", "seed")]:
        raise InputError(f"settings names {unknown[0]!r}, which is no factor; choose from {', '.join(space.names)}")
    given = {name: settings.get(name, run.x.get(name, space.fixed.get(name))) for name in space.declared}
    if lacking := [name for name in space.names if given[name] is None]:
        raise InputError(f"settings needs a value of {lacking[0]!r}")
    space.locate(given)  # which refuses a value that is not on its factor's scale
    x: Setting = space.with_fixed({name: axis.argument(axis.code(given[name])) for name, axis in space.axes.items()})
    seed = check_count("the seed in settings", settings["seed"], 0) if "seed" in settings else run.seed
    if seed >= np.iinfo(np.int64).max:
        raise InputError(f"the seed in settings must be below 2⁶³, got {seed}")
    return replace(run, x=x, seed=seed)


def _check_echo(run: Run, result: Any) -> None:
    """Refuse a result that shows another value of some factor than its run has."""
    for name, value in result.items() if hasattr(result, "items") else ():
        if name not in run.x:
            continue
        asked = run.x[name]
        if isinstance(value, Real) and isinstance(asked, Real):
            is_same = math.isclose(float(value), float(asked), rel_tol=_ECHO)
        else:
            is_same = str(value) == str(asked)
        if not is_same:
            raise InputError(
                f"run {run.id} has {name}={asked!r}, but its result has {value!r}; if the run really used that, "
                f"pass settings={{{name!r}: {value!r}}}, and if it is a response, give it another name"
            )
