"""A stored study as a `Result`."""

import os
from pathlib import Path

from rsm.analysis.models import Fresh, StudyRecord
from rsm.analysis.optimum import Recommendation
from rsm.errors import InputError
from rsm.result import Result
from rsm.runs.runs import Run, Runs
from rsm.study.definition import restore
from rsm.study.store import FILE, Store


def load(directory: str | os.PathLike[str]) -> Result:
    """What the study in ``directory`` has found. It needs no simulator, and the study may be unfinished or running."""
    if (stored := Store(Path(directory)).read()) is None:
        raise InputError(f"{directory} holds no study; give the directory that contains {FILE}")
    definition, history = stored
    problem = restore(definition)
    response = history.response(problem)
    fresh, standing = history.confirmation()

    def good(rows: list[Run]) -> dict[int, float]:
        return {run.seed: run.responses[response] for run in rows if run.status == "ok"}

    recommendation = None
    if standing:
        assert standing.best is not None and standing.std is not None
        baseline = [run for run in history.baseline() if run.x == problem.start]
        recommendation = Recommendation(fresh[0].x, good(fresh), good(baseline), standing.best, standing.std)
    stopped = history.rounds and history.rounds[-1].kind == "stop"
    asked = list(enumerate(history.rounds))[history.first_round() :]
    record = StudyRecord(
        directory=Path(directory),
        budget=problem.budget,
        start=problem.start,
        common_seeds=problem.common_seeds,
        stop_reason=history.rounds[-1].reason if stopped else None,
        best_by_round={index: planned.best for index, planned in asked if planned.best is not None},
        versions=definition["versions"],
        first_round=history.first_round(),
        tolerance=problem.tolerance,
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
        fresh=Fresh(recommendation, [run for run in history.on_front() if run.status == "ok"]),
        seed=problem.seed,
    )
