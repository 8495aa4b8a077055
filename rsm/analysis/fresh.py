"""Runs made elsewhere to confirm what a table showed."""

from dataclasses import replace

import numpy as np

from rsm.analysis.models import Fresh, Models
from rsm.analysis.optimum import Recommendation
from rsm.errors import InputError
from rsm.observe.sites import group
from rsm.runs.runs import Run, Runs

_ROUNDED = 1e-3  # of a range: how far a spreadsheet's rounding may take a setting over a bound or a rule
_TELLING = 3  # different fractional values, from which runs that match earlier ones are copies and no coincidence


def with_fresh(before: Models, rows: list[Run]) -> tuple[Runs, Fresh]:
    """All the runs, and what the fresh ones confirm. Their settings are the answer, since it was fixed before them."""
    earlier, space = before.all_runs, before.space
    fresh = Runs(space, [replace(run, id=len(earlier) + run.id) for run in rows])
    _check(before, fresh)
    runs, good = Runs(space, earlier.rows + fresh.rows), fresh.where(~fresh.failed).rows
    if len(before.objectives) > 1:
        return runs, Fresh(on_front=good)
    if (count := len(group(fresh.points)[0])) > 1:
        raise InputError(f"they are at {count} settings, and one objective has one answer; keep the rows of that one")
    there = before.model.surrogate.at(fresh.points[:1])
    values = {run.id: run.responses[before.modelled] for run in good}
    return runs, Fresh(
        Recommendation(space.with_fixed(rows[0].x), values, {}, float(there.mean[0]), float(there.std[0]))
    )


def _check(before: Models, fresh: Runs) -> None:
    earlier, space = before.all_runs, before.space
    if fresh.failed.all():
        raise InputError(f"none has a value for {' and '.join(map(repr, before.responses))}; fill in that column")
    if not fresh.placed.all() or np.abs(space.admitted(fresh.points.clip(0, 1)) - fresh.points).max() > _ROUNDED:
        raise InputError(
            "a setting lies outside the table's ranges, levels or rules; add such runs to the table itself"
        )
    if np.isin(fresh.seeds[fresh.seeds >= 0], earlier.seeds).any():
        raise InputError("they use seeds of the table, whose luck chose the answer; make them with new seeds")
    values = fresh.values(before.modelled)[~fresh.failed]
    is_there = np.abs(earlier.points - fresh.points[0]).max(1) < _ROUNDED
    is_copied = is_there.any() and np.isin(values, earlier.values(before.modelled)).all()
    if is_copied and len(set(values[values % 1 != 0])) >= _TELLING:
        raise InputError("they are in the table too, and would count twice; take them out of it")
