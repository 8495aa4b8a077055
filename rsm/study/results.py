"""A stored study as a `Result`."""

import os
from pathlib import Path

import numpy as np

from rsm.errors import InputError
from rsm.planning.history import EARLIER, values_of
from rsm.result import Origin, Result
from rsm.runs.dataset import runs_dataset
from rsm.study.definition import restore
from rsm.study.store import FILE, Store


def load(directory: str | os.PathLike[str]) -> Result:
    """What the study in ``directory`` has found. It needs no simulator, and the study may be unfinished or running."""
    if (stored := Store(Path(directory)).read()) is None:
        raise InputError(f"{directory} holds no study; give the directory that contains {FILE}")
    (definition, history), problem = stored, restore(stored[0])
    response, (fresh, note) = history.response(problem), history.confirmation()
    finished = [run for run in history.runs if run.status != "pending"]
    values = values_of(response, fresh)
    stopped = history.rounds and history.rounds[-1].kind == "stop"
    origin = Origin(
        directory=Path(directory),
        budget=problem.budget,
        earlier=sum(run.round == EARLIER for run in finished),
        stop_reason=history.rounds[-1].note["reason"] if stopped else None,
        recommended=fresh[0].x if fresh else None,
        fresh=values[np.isfinite(values)],
        predicted=(note["best"], note["std"]) if fresh else None,
        best_by_round={
            index: planned.note["best"] for index, planned in enumerate(history.rounds) if "best" in planned.note
        },
        versions=definition["versions"],
    )
    runs = runs_dataset(problem.space, response, finished)
    return Result(runs, problem.space, response, problem.goal, problem.constraints, origin, problem.seed)
