"""The study that users write."""

import contextlib
import functools
import itertools
import math
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

from rsm.checks import check_choice, check_count
from rsm.errors import InputError
from rsm.goals.explore import CRITERIA
from rsm.goals.knowledge import Constraints
from rsm.goals.optimise import SIGNS
from rsm.planning.pilot import PILOT_ROUNDS, default_round_size, most_pending, smallest_budget
from rsm.planning.planner import Planner
from rsm.planning.problem import GOALS, MAX_BUDGET, Problem
from rsm.planning.question import checked_constraints, checked_objectives
from rsm.result import Result
from rsm.runs.runs import check_names
from rsm.space.coding import Factors
from rsm.space.space import Space
from rsm.study.desk import Desk
from rsm.study.driver import Driver, Runner, Serial
from rsm.study.earlier import earlier_runs
from rsm.study.lock import locked
from rsm.study.pace import Pace, TimeLimit, seconds_of
from rsm.study.progress import Progress
from rsm.study.results import load
from rsm.study.session import Session
from rsm.study.store import Directory, Store
from rsm.workers import outcome
from rsm.workers.fingerprint import Fingerprint
from rsm.workers.modules import SCRIPT
from rsm.workers.parcel import pack
from rsm.workers.signature import arguments_for, check_signature
from rsm.workers.slots import Slots


class Study:
    """A search for a simulation's best settings, or for an accurate map of its response.

    Parameters
    ----------
    simulate
        Called as ``simulate(**factors, seed=int)``; returns a number or a mapping of numbers. May be a `Command`, or
        ``None`` for a study that only uses `ask` and `tell`.
    factors
        For each setting a ``(low, high)`` pair, a `Factor`, a `Choice`, a `Fidelity`, or one value to hold it at.
    where
        Rules between the factors that no run may break, as ``["s < S", "a + b + c == 1"]``.
    response
        The name of the number to model; or up to four objectives, as ``{"cost": "minimize", "served": "maximize"}``.
    goal
        ``"minimize"``, ``"maximize"`` or ``"explore"``.
    budget
        The most runs to make. A retry is the same run. With another limit it may be left out.
    time_limit
        Seconds, a `timedelta` or text such as ``"8h"``. Each `run` ends within it, with its answer confirmed.
    run_cost, run_cost_limit
        The response that holds what a run cost, where that is not its wall time, and the most that all may cost.
    seed
        With a ``round_size``, or where runs are quick, it fixes every run.
    constraints
        Bounds on the means of other responses, as ``{"wait": (None, 20)}``.
    start
        Today's settings, one for each factor. They are run early, and beside the answer to measure its gain.
    tolerance
        Stop searching once no setting is likely to beat the best one by more than this, in the response's units.
    common_seeds
        Run different settings on the same seeds, which sharpens their differences. A simulator that names files by
        its seed should then take ``run``, which is different for every run.
    standard_error
        The name under which the simulator returns each run's own standard error of the (first) response.
    timeout
        Seconds after which a run is stopped and counts as failed.
    round_size
        Plan in rounds of so many runs, which wait for each other. Without it, no worker waits long for a slow run.
    earlier
        Runs to start from: a table, a `Result` or a study's directory. They do not count against the budget.
    criterion
        What ``"explore"`` goes for: the largest drop in ``"integrated"`` error, or the largest prediction ``"error"``.
    target_r2
        ``"explore"`` stops when predictive R² reaches this share of what the noise allows.
    relative_error, relative_error_of
        Replicate each site until its mean is known to this relative error, for the ``"response"`` or for ``"all"``.
    """

    def __init__(
        self,
        simulate: Callable[..., Any] | None,
        factors: Factors,
        *,
        where: str | Sequence[str] | None = None,
        response: str | Mapping[str, str] | None = None,
        goal: str = "minimize",
        budget: int | None = None,
        time_limit: TimeLimit | None = None,
        run_cost: str | None = None,
        run_cost_limit: float | None = None,
        seed: int = 0,
        constraints: Constraints | None = None,
        start: Mapping[str, Any] | None = None,
        tolerance: float | None = None,
        common_seeds: bool = False,
        standard_error: str | None = None,
        timeout: float | None = None,
        round_size: int | None = None,
        earlier: Any = None,
        criterion: str = "integrated",
        target_r2: float = 0.95,
        relative_error: float | None = None,
        relative_error_of: str = "response",
    ) -> None:
        space, further = Space(factors, where or ()), dict[str, str]()
        if isinstance(response, Mapping):
            response, goal, further = checked_objectives(response, goal != "minimize")
        if further and tolerance is not None:
            raise InputError("tolerance= is in the units of one objective; drop it, or make the others constraints")
        check_choice("goal", goal, GOALS)
        check_choice("criterion", criterion, CRITERIA)
        check_choice("relative_error_of", relative_error_of, ("response", "all"))
        check_choice("common_seeds", common_seeds, (False, True))
        if goal not in SIGNS and (start is not None or tolerance is not None):
            raise InputError("start= and tolerance= need a response to minimize or maximize; drop them or change goal=")
        positive = {
            "timeout": timeout,
            "tolerance": tolerance,
            "target_r2": target_r2,
            "relative_error": relative_error,
            "run_cost_limit": run_cost_limit,
        }
        for name, value in positive.items():
            if value is not None and not (isinstance(value, Real) and 0 < float(value) < math.inf):
                raise InputError(f"{name} must be a positive number, got {value!r}")
        if standard_error is not None and (response is None or standard_error == response or common_seeds):
            raise InputError(
                "standard_error= names another entry than response=, and cannot go with common_seeds=True, "
                "under which the model learns the noise itself"
            )
        if budget is None and time_limit is None and run_cost_limit is None:
            raise InputError("a study needs a limit; give budget=, time_limit= or run_cost_limit=")
        if run_cost_limit is not None and run_cost is None:
            raise InputError(
                "run_cost_limit= needs run_cost=, the response that holds a run's cost; or use time_limit="
            )
        if run_cost is not None and (response is None or not isinstance(run_cost, str)):
            raise InputError(
                "run_cost= names an entry of what the simulator returns; name the one to model with response="
            )
        bounds = checked_constraints(constraints or {}, response, goal)
        check_names(list(space.declared), [*([] if response is None else [response]), *further, *bounds])
        if simulate is not None:
            check_signature(simulate, list(space.declared), common_seeds)
        self.simulate, self.budget, self.timeout, self.round_size = simulate, budget, timeout, round_size
        self.time_limit = time_limit if time_limit is None else seconds_of(time_limit)
        self._last_desk: Desk | None = None
        self._fields = Problem(
            space,
            response,
            goal,
            bounds,
            budget=0,
            seed=check_count("seed", seed, 0),
            round_size=0,
            criterion=criterion,
            target_r2=float(target_r2),
            relative_error=relative_error and float(relative_error),
            relative_error_of=relative_error_of,
            common_seeds=bool(common_seeds),
            start=None if start is None else space.checked("start", start),
            tolerance=tolerance and float(tolerance),
            further=further,
            standard_error=standard_error,
            run_cost=run_cost,
            run_cost_limit=run_cost_limit and float(run_cost_limit),
        )
        self._problem(None, 1)
        modelled = [
            response or "response",
            *(name for name in self._fields.also_needed if name != run_cost or name in bounds),
        ]
        self._earlier = [] if earlier is None else earlier_runs(earlier, space, modelled)

    def _problem(self, stored: dict[str, Any] | None, workers: int) -> Problem:
        """The problem under the present ``budget`` and ``round_size``, which the command line may have changed."""
        budget = MAX_BUDGET if self.budget is None else check_count("budget", self.budget, 1)
        if budget > MAX_BUDGET:
            raise InputError(
                f"a budget of {budget:,} is past the limit of {MAX_BUDGET:,}; or give a time_limit= instead"
            )
        if budget < (least := smallest_budget(self._fields)):
            raise InputError(f"a budget of {budget} is too small for a pilot over these factors; give at least {least}")
        if self.round_size is not None:
            size = check_count("round_size", self.round_size, 1)
        elif stored:
            size = stored["problem"]["round_size"]
        else:  # where the number of runs is not known, rounds start small, and grow with the study
            is_open = self.budget is None or self._fields.run_cost_limit
            size = default_round_size(workers, 0 if is_open else budget, self._fields.space.freedom)
        return replace(self._fields, budget=budget, round_size=size)

    def run(
        self,
        directory: Directory | None = None,
        *,
        client: Any = None,
        workers: int | None = None,
        progress: bool = True,
        keep_runs: bool = False,
        time_limit: TimeLimit | None = None,
    ) -> Result:
        """Run the study, or resume what ``directory`` holds. Every finished run is stored at once.

        Parameters
        ----------
        directory
            With none, a new one is made under ``results/``.
        client
            A dask client, which is left open. The default is the current one, or else a local cluster.
        workers
            How many runs go at once: the size of the local cluster, or what to expect of a cluster that is still
            starting. 0 runs in this process, for debuggers (in one child process if there is a limit on time).
        progress
            Whether to show progress.
        keep_runs
            Go on with the stored runs although the simulator has changed, or which factors it gets.
        time_limit
            For this call, in place of the study's.
        """
        limit = self.time_limit if time_limit is None else seconds_of(time_limit)
        pace = Pace(limit, fixed=self.round_size is not None)
        if self.simulate is None:
            raise InputError("this study has no simulator to run; give it one, or use ask and tell")
        if getattr(sys.modules.get(SCRIPT), "__spec__", True) is None:  # as runpy leaves it while the script runs
            raise InputError(
                'the script calls study.run() itself; remove the call or put it under if __name__ == "__main__":'
            )
        if workers is not None and check_count("workers", workers, 0) == 0 and client is not None:
            raise InputError("workers=0 runs in this process, so it cannot use a client; drop one of the two")
        if workers != 0:
            from dask.system import CPU_COUNT

            from rsm.workers import clusters

            client = client or clusters.current()
            if client and getattr(client, "status", None) != "running":
                raise InputError(f"client must be an open distributed.Client, got {client!r}")
            workers = workers or (max(1, sum(client.nthreads().values())) if client else CPU_COUNT)
        store, fingerprint = Store(directory or _new_directory()), Fingerprint(self.simulate)
        if stale := fingerprint.stale():
            raise InputError(f"{stale[0]} was edited after it was imported; reload it or restart Python")
        if not directory:
            print(f"The study is stored in {os.path.relpath(store.directory)}", flush=True)
        with locked(store):
            problem = self._problem(store.definition()[0], workers or 1)
            session = Session(store, Planner(problem), fingerprint, self._earlier, keep_runs)
            if session.finished:
                session.begin()
                if progress:
                    print("Nothing ran: this study had finished. A larger budget extends it.", flush=True)
            else:
                most = PILOT_ROUNDS * problem.round_size if self.round_size and not limit else most_pending(problem)
                if progress and workers and workers > most:
                    print(
                        f"At most {most} runs go at once, which leaves some of the {workers} workers idle, so that the "
                        "study can learn as it goes. A larger budget or round size uses more of them."
                    )
                with (
                    self._runner(session, fingerprint, client, workers or 0, pace) as runner,
                    Progress(store.directory, problem.budget, progress) as shown,
                ):
                    Driver(session, runner, shown, pace, workers or 1).drive()
        return load(directory or store.directory)

    @contextlib.contextmanager
    def _runner(
        self, session: Session, fingerprint: Fingerprint, client: Any, workers: int, pace: Pace
    ) -> Iterator[Runner]:
        assert self.simulate is not None
        arguments = arguments_for(self.simulate, session.problem.common_seeds)
        if workers:
            from rsm.workers import clusters
            from rsm.workers.dask_runner import DaskRunner

            parcel = pack(self.simulate, fingerprint)
            with (
                contextlib.nullcontext(client) if client else clusters.local(workers) as client,
                DaskRunner(session.store.path, session.record, arguments, client, parcel, self.timeout) as runner,
            ):
                yield runner
        elif self.timeout or pace.seconds_left < math.inf:
            slots = Slots(pack(self.simulate, fingerprint), self.timeout, deadline=time.time() + pace.seconds_left)
            with contextlib.closing(slots):
                yield Serial(session, arguments, slots.run)
        else:
            try:
                yield Serial(session, arguments, functools.partial(outcome.call, self.simulate))
            finally:
                session.also_accept(Fingerprint(self.simulate).digests)

    def _desk(self, directory: Directory) -> Desk:
        if self.budget is None and self._fields.run_cost_limit is None:
            raise InputError("a time limit is for run(); ask and tell need a budget= or a run_cost_limit=")
        store = Store(directory)
        if self._last_desk is None or self._last_desk.store.path != store.path:
            self._last_desk = Desk(store, self._problem, self._earlier)
        return self._last_desk

    def ask(
        self, directory: Directory, *, at_least: int | None = None, keep_runs: bool = False
    ) -> list[dict[str, Any]]:
        """The runs that await a result: each a dict of ``run``, the factors and ``seed``.

        Asking again lists the same runs until they are told. An empty list means that the study has ended.

        Parameters
        ----------
        at_least
            Plan from whatever has been told until so many await a result, or fewer if the study is near its end or
            must learn first. A study with a ``round_size`` keeps to its rounds.
        keep_runs
            Go on with the stored runs although the study has changed.
        """
        wanted = None if at_least is None else check_count("at_least", at_least, 1)
        pending = self._desk(directory).ask(None if self.round_size else wanted, keep_runs)
        return [{"run": run.id, **run.x, "seed": run.seed} for run in pending]

    def tell(
        self,
        directory: Directory,
        run: int | None,
        result: Any,
        settings: Mapping[str, Any] | None = None,
        correct: bool = False,
    ) -> None:
        """Store the result of a run from `ask`: a number or a mapping; ``None`` or an exception if it failed.

        Parameters
        ----------
        settings
            Those that were really used, where they differ. With ``run=None`` they add a run of your own, which does
            not count against the budget.
        correct
            Replace a result that was told before.
        """
        self._desk(directory).tell(run, result, settings, correct)


def _new_directory() -> Path:
    for number in itertools.count(1):
        with contextlib.suppress(FileExistsError):
            (path := Path("results", f"study-{number}")).mkdir(parents=True)
            break
    return path
