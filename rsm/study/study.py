"""The study that users write."""

import contextlib
import functools
import itertools
import math
import os
import sys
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
from rsm.planning.pilot import default_round_size, smallest_budget
from rsm.planning.problem import GOALS, Problem
from rsm.planning.question import checked_constraints, checked_objectives
from rsm.result import Result
from rsm.runs.runs import Run, check_names
from rsm.space.coding import Factors
from rsm.space.space import Space
from rsm.study.driver import Runner, Serial, drive
from rsm.study.earlier import earlier_runs
from rsm.study.progress import Progress
from rsm.study.results import load
from rsm.study.session import Session, locked
from rsm.study.store import Store
from rsm.workers import outcome
from rsm.workers.fingerprint import Fingerprint
from rsm.workers.modules import SCRIPT
from rsm.workers.parcel import pack
from rsm.workers.signature import arguments_for, check_signature
from rsm.workers.slots import Slots

Directory = str | os.PathLike[str]


class Study:
    """A search for a simulation's best settings, or for an accurate map of its response.

    Parameters
    ----------
    simulate
        Called as ``simulate(**factors, seed=int)``; returns a number or a mapping of numbers. May be a `Command`, or
        ``None`` for a study that only uses `ask` and `tell`.
    factors
        For each setting a ``(low, high)`` pair, a `Factor`, a `Choice`, or one value at which it is held.
    where
        Rules between the factors that no run may break, as ``["s < S", "a + b + c == 1"]``.
    response
        The name of the number to model; or up to four objectives, as ``{"cost": "minimize", "served": "maximize"}``.
    goal
        ``"minimize"``, ``"maximize"`` or ``"explore"``.
    budget
        The most runs to make. A retry is the same run.
    seed
        With the round size, it fixes every run.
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
        Runs planned at once. The default follows the number of workers, and is stored with the study.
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
        budget: int,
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
        }
        for name, value in positive.items():
            if value is not None and not (isinstance(value, Real) and 0 < float(value) < math.inf):
                raise InputError(f"{name} must be a positive number, got {value!r}")
        if standard_error is not None and (response is None or standard_error == response or common_seeds):
            raise InputError(
                "standard_error= names another entry than response=, and cannot go with common_seeds=True, "
                "under which the model learns the noise itself"
            )
        bounds = checked_constraints(constraints or {}, response, goal)
        check_names(list(space.declared), [*([] if response is None else [response]), *further, *bounds])
        if simulate is not None:
            check_signature(simulate, list(space.declared), common_seeds)
        self.simulate, self.budget, self.timeout, self.round_size = simulate, budget, timeout, round_size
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
        )
        self._problem(None, 1)
        modelled = [response or "response", *self._fields.also_needed]
        self._earlier = [] if earlier is None else earlier_runs(earlier, space, modelled)

    def _problem(self, store: Store | None, workers: int) -> Problem:
        """The problem under the present ``budget`` and ``round_size``, which the command line may have changed."""
        space, budget = self._fields.space, check_count("budget", self.budget, 1)
        if budget < (least := smallest_budget(self._fields)):
            raise InputError(f"a budget of {budget} is too small for a pilot over these factors; give at least {least}")
        if self.round_size is not None:
            size = check_count("round_size", self.round_size, 1)
        elif store and (stored := store.read()):
            size = stored[0]["problem"]["round_size"]
        else:
            size = default_round_size(workers, budget, space.freedom)
        return replace(self._fields, budget=budget, round_size=size)

    def run(
        self,
        directory: Directory | None = None,
        *,
        client: Any = None,
        workers: int | None = None,
        progress: bool = True,
        keep_runs: bool = False,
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
            starting. 0 runs in this process, for debuggers (in one child process if there is a ``timeout``).
        progress
            Whether to show progress.
        keep_runs
            Go on with the stored runs although the simulator has changed, or which factors it gets.
        """
        if self.simulate is None:
            raise InputError("this study has no simulator to run; give it one, or use ask and tell")
        if SCRIPT in sys.modules:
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
        path, fingerprint = Path(directory or _new_directory()).absolute(), Fingerprint(self.simulate)
        if stale := fingerprint.stale():
            raise InputError(f"{stale[0]} was edited after it was imported; reload it or restart Python")
        if not directory:
            print(f"The study is stored in {os.path.relpath(path)}", flush=True)
        with locked(path) as store:
            problem = self._problem(store, workers or 1)
            session = Session(store, problem, fingerprint.digests, self._earlier, keep_runs)
            if session.finished:
                session.begin()
                if progress:
                    print("Nothing ran: this study had finished. A larger budget extends it.", flush=True)
            else:
                if progress and workers and workers > problem.round_size:
                    print(
                        f"Rounds of {problem.round_size} runs leave some of the {workers} workers idle, so that the "
                        "study can learn between rounds. A larger budget or round size uses more of them."
                    )
                with (
                    self._runner(session, fingerprint, client, workers or 0) as runner,
                    Progress(problem, progress) as shown,
                ):
                    drive(session, runner, shown, workers or 0)
        return load(directory or path)

    @contextlib.contextmanager
    def _runner(self, session: Session, fingerprint: Fingerprint, client: Any, workers: int) -> Iterator[Runner]:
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
        elif self.timeout:
            with contextlib.closing(Slots(pack(self.simulate, fingerprint), self.timeout)) as slots:
                yield Serial(session, arguments, slots.run)
        else:
            try:
                yield Serial(session, arguments, functools.partial(outcome.call, self.simulate))
            finally:
                session.also_accept(Fingerprint(self.simulate).digests)

    @contextlib.contextmanager
    def _session(self, directory: Directory, keep_runs: bool = False) -> Iterator[Session]:
        with locked(Path(directory), in_turn=True) as store:
            session = Session(store, self._problem(store, 1), None, self._earlier, keep_runs)
            session.begin()
            yield session

    def ask(self, directory: Directory, *, keep_runs: bool = False) -> list[dict[str, Any]]:
        """The runs that await a result: each a dict of ``run``, the factors and ``seed``.

        Asking again lists the same runs until they are told. An empty list means that the study has ended.
        """
        with self._session(directory, keep_runs) as session:
            while session.advance() is not None:
                pass
            return [{"run": run.id, **run.x, "seed": run.seed} for run in session.history.pending()]

    def tell(self, directory: Directory, run: int, result: Any) -> None:
        """Store the result of a run from `ask`: a number or a mapping; ``None`` or an exception if it failed."""
        with self._session(directory) as session:
            waiting: dict[int, Run] = {pending.id: pending for pending in session.history.pending()}
            if check_count("run", run, 0) not in waiting:
                raise InputError(f"run {run} does not await a result; ask() lists those that do")
            if result is None or isinstance(result, BaseException):
                told = outcome.Outcome(None, "failed" if result is None else outcome.user_traceback(result))
            else:
                told = outcome.from_value(result)
            judged, misuse = session.judge(waiting[run], told)
            if misuse:
                raise InputError(f"run {run}: {judged.message}")
            session.keep([judged])


def _new_directory() -> Path:
    for number in itertools.count(1):
        with contextlib.suppress(FileExistsError):
            (path := Path("results", f"study-{number}")).mkdir(parents=True)
            break
    return path
