"""`rsm.fit`: the findings of runs made elsewhere."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from rsm.checks import check_choice
from rsm.errors import InputError
from rsm.model.sites import collapse
from rsm.planning.problem import GOALS
from rsm.result import Result
from rsm.runs import columns, tables
from rsm.runs.runs import Runs, check_names
from rsm.space.space import Factors, Space


def fit(
    table: Any,
    response: str,
    *,
    factors: Sequence[str] | Factors | None = None,
    goal: str | None = None,
    log: Sequence[str] = (),
    integer: Sequence[str] = (),
    block: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
) -> Result:
    """Analyse runs made elsewhere, or another response of `Result.runs`.

    Parameters
    ----------
    table
        A DataFrame, a Dataset, a mapping of columns, or the path of a CSV file. One row is one run.
    response
        The column to model. A run whose response is empty counts as failed.
    factors
        Column names, or a mapping of names to ranges. The default is a study's own factors, or else every other column.
    goal
        ``"minimize"``, ``"maximize"``, or ``None`` for both extremes.
    log, integer
        The factors that have a log scale, and those that take whole numbers.
    block
        A column that labels batches of runs which may differ by a constant. Results are for the first label in order.
    decimal, encoding
        For a CSV file: its decimal mark, where the numbers leave that open, and its encoding.
    """
    check_choice("goal", goal, (None, *GOALS))
    check_choice("decimal", decimal, (None, ".", ","))
    if factors is None and "factors" in getattr(table, "attrs", {}):
        factors = Space.restore(json.loads(table.attrs["factors"])).factors
    frame = tables.as_frame(table, response, encoding)
    target, block = columns.find(frame, response), block and columns.find(frame, block)
    chosen = tables.other_columns(frame, [target, block]) if factors is None else tables.listed(factors)
    names = [columns.find(frame, name) for name in chosen]
    if len(set(names)) < len(names):
        raise InputError(f"a factor is named twice in {', '.join(chosen)}; name each once")
    check_names(names, [target])
    points, values = tables.read_numbers(frame, names, [target], decimal)
    good = np.isfinite(values[:, 0])
    if not good.any():
        raise InputError(f"no run has a value for {target!r}; fill in that column")
    notes = []
    if isinstance(factors, Mapping):
        if log or integer:
            raise InputError("these factors come with their scales; drop log= and integer=, or list factors by name")
        space = Space(dict(zip(names, factors.values(), strict=True)))
    else:
        varies = np.ptp(points[good], axis=0) > 0
        notes = [
            f"{name} never varies, so it is left out." for name, keep in zip(names, varies, strict=True) if not keep
        ]
        if not varies.any():
            raise InputError("no factor varies between the runs that have a result; add runs at other settings")
        points, names = points[:, varies], [name for name, keep in zip(names, varies, strict=True) if keep]
        logged = {columns.find(frame, name) for name in tables.listed(log)}
        whole = {columns.find(frame, name) for name in tables.listed(integer)}
        space = tables.ranges(frame, names, points, logged, whole)
    unit = space.to_unit(points)
    bad = np.argwhere(np.isnan(unit))
    if len(bad):
        raise InputError(f"{columns.place(frame, bad[0, 0])}: log factor {names[bad[0, 1]]!r} needs a value > 0")
    collapse(unit[good], values[good, 0])  # refuses too many sites before any slow work
    runs = Runs(space, tables.as_rows(frame, names, points, [target], values))
    return Result(
        runs,
        target,
        goal,
        {},
        blocks=_blocks(frame, block) if block else None,
        notes=notes,
        place=partial(columns.place, frame),
    )


def _blocks(frame: pd.DataFrame, column: str) -> np.ndarray:
    empty = np.flatnonzero(frame[column].isna() | (frame[column] == ""))
    if len(empty):
        raise InputError(f"{columns.place(frame, empty[0])}, column {column!r}: the block is empty; give every run one")
    return frame[column].astype(str).to_numpy(str)
