"""A stored study as a `Result`."""

from pathlib import Path
from typing import Any

from rsm.analysis.models import Fresh, StudyRecord
from rsm.analysis.optimum import Recommendation
from rsm.errors import InputError
from rsm.planning.history import History
from rsm.planning.problem import MAX_BUDGET
from rsm.result import Result
from rsm.runs.runs import Run, Runs
from rsm.study.definition import restore
from rsm.study.store import FILE, Directory, Store


def stored(store: Store) -> tuple[dict[str, Any], History]:
    """The definition and history of a study that must be there."""
    if (found := store.read()) is None:
        raise InputError(f"{store.directory} holds no study; give the directory that contains {FILE}")
    return found


def _if_complete(fresh: list[Run]) -> list[Run]:
    """The good ones of some fresh runs, or none while any is pending: quick runs finish first, and may be unlike."""
    return [] if any(run.status == "pending" for run in fresh) else [run for run in fresh if run.status == "ok"]


def load(directory: Directory) -> Result:
    """What the study in ``directory`` has found. It needs no simulator, and the study may be unfinished or running."""
    definition, history = stored(Store(directory))
    problem = restore(definition)
    response = history.response(problem)
    fresh, standing = history.confirmation()

    def good(rows: list[Run]) -> dict[int, float]:
        return {run.seed: run.responses[response] for run in _if_complete(rows)}

    recommendation = None
    if standing:
        assert standing.best is not None and standing.std is not None and standing.settings
        baseline = [run for run in history.baseline() if run.x == problem.start]
        recommendation = Recommendation(standing.settings[0], good(fresh), good(baseline), standing.best, standing.std)
    stopped = history.rounds and history.rounds[-1].kind == "stop"
    asked = list(enumerate(history.rounds))[history.first_round() :]
    record = StudyRecord(
        directory=Path(directory).expanduser(),
        budget=problem.budget if problem.budget < MAX_BUDGET else None,
        start=problem.start,
        common_seeds=problem.common_seeds,
        stop_reason=history.rounds[-1].reason if stopped else None,
        best_by_round={index: planned.best for index, planned in asked if planned.best is not None},
        versions=definition["versions"],
        first_round=history.first_round(),
        tolerance=problem.tolerance,
        timed=history.is_timed(),
    )
    runs = Runs(problem.space, [run for run in history.runs if run.status != "pending"])
    return Result(
        runs,
        response,
        problem.goal_name,
        problem.constraints,
        further=problem.further,
        standard_error=problem.standard_error,
        study=record,
        fresh=Fresh(recommendation, _if_complete(history.on_front())),
        seed=problem.seed,
    )
