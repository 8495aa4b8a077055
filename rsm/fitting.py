"""Runs made elsewhere."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rsm.analysis.blocks import block_offsets
from rsm.analysis.quadratic import Quadratic, block_numbers
from rsm.checks import Array, check_choice
from rsm.errors import InputError
from rsm.model.sites import collapse
from rsm.planning.history import EARLIER, Run
from rsm.result import Origin, Result
from rsm.runs import columns, csv_files
from rsm.runs.dataset import RESERVED, check_names, runs_dataset
from rsm.space.space import Factor, Factors, Space

MAX_RUNS = 200_000
_FAILED = r"\s*(fail(ed|ure)?|error|crash(ed)?|time(d)?[ _-]?out)\s*"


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
    check_choice("goal", goal, (None, "minimize", "maximize", "explore"))
    check_choice("decimal", decimal, (None, ".", ","))
    if factors is None and "factors" in getattr(table, "attrs", {}):
        factors = Space.restore(json.loads(table.attrs["factors"])).factors
    frame = _frame(table, response, encoding)
    target, block = columns.find(frame, response), block and columns.find(frame, block)
    chosen = _other_columns(frame, [target, block]) if factors is None else _listed(factors)
    names = [columns.find(frame, name) for name in chosen]
    if len(set(names)) < len(names):
        raise InputError(f"a factor is named twice in {', '.join(chosen)}; name each once")
    check_names(names, [target])
    points, values = _numbers(frame, names, [target], decimal)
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
        space = _ranges(frame, names, points, *({columns.find(frame, n) for n in _listed(of)} for of in (log, integer)))
    unit = space.to_unit(points)
    if len(bad := np.argwhere(np.isnan(unit))):
        raise InputError(f"{columns.place(frame, bad[0, 0])}: log factor {names[bad[0, 1]]!r} needs a value > 0")
    collapse(unit[good], values[good, 0])  # refuses too many sites before any slow work
    offsets, labels = np.zeros(len(points)), None
    if block:
        if len(empty := np.flatnonzero(frame[block].isna() | (frame[block] == ""))):
            raise InputError(
                f"{columns.place(frame, empty[0])}, column {block!r}: the block is empty; give every run one"
            )
        labels = frame[block].astype(str).to_numpy(str)[good]
        order, number = block_numbers(labels, len(labels))
        effects = block_offsets(unit[good], values[good, 0], number)
        offsets[good] = effects[number]
        shifts = ", ".join(f"{label} by {effect:+.4g}" for label, effect in zip(order[1:], effects[1:], strict=True))
        notes.append(f"Results are for block {order[0]}" + (f"; the others differ: {shifts}." if shifts else "."))
    try:
        quadratic = Quadratic.fit(2 * unit[good] - 1, values[good, 0], blocks=labels)
    except InputError:  # too few settings for one
        quadratic = None
    runs = runs_dataset(space, target, _runs(frame, names, points, [target], values))
    return Result(runs, space, target, goal, {}, Origin(offsets=offsets, quadratic=quadratic, notes=tuple(notes)))


def earlier_runs(table: Any, space: Space, responses: list[str]) -> list[Run]:
    """A table's rows as the start of a study's history."""
    frame = _frame(table, responses[0], "utf-8-sig")
    inputs, outputs = ([columns.find(frame, name) for name in names] for names in (space.names, responses))
    points, values = _numbers(frame, inputs, outputs, None)
    runs = _runs(frame, space.names, points, responses, values)
    for run in runs:
        run.x.update({n: int(v) for n, v in run.x.items() if space.factors[n].integer and v.is_integer()})
    return runs


def _record(frame: pd.DataFrame, name: str) -> str | None:
    """The column that keeps this record of the runs, if there is one."""
    return columns.find(frame, name) if name in map(csv_files.name_key, frame.columns) else None


def _listed(names: Any) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _frame(table: Any, response: str, encoding: str) -> pd.DataFrame:
    if isinstance(table, str | os.PathLike):
        frame = csv_files.read(table, response, encoding)
    else:
        try:
            frame = (table.to_dataframe() if isinstance(table, xr.Dataset) else pd.DataFrame(table)).rename(columns=str)
        except ValueError as error:
            raise InputError(f"the table must have named columns of one length: {error}") from None
    if not 0 < len(frame) <= MAX_RUNS:
        raise InputError(f"the table has {len(frame):,} runs; it needs at least one, and the limit is {MAX_RUNS:,}")
    return frame


def _other_columns(frame: pd.DataFrame, taken: list[str | None]) -> list[str]:
    names = [columns.find(frame, name) for name in frame.columns if name not in taken]
    doubts = {name: "a label" if name in RESERVED[2:] else columns.suspicion(frame, name) for name in names}
    for name, doubt in doubts.items():
        if doubt:
            likely = ",".join(name for name in names if not doubts[name]) or "NAME,NAME"
            batch = f" (and --block {name} if it labels batches)" * (csv_files.name_key(name) in ("block", "batch"))
            raise InputError(
                f"column {name!r} looks like {doubt}, not a factor; name the factors, as --factors {likely}{batch}"
            )
    if not names:
        raise InputError("the table has no column besides the response; add one for each factor")
    return names


def _numbers(frame: pd.DataFrame, factors: list[str], responses: list[str], decimal: str | None) -> tuple[Array, Array]:
    """The factors, all finite, and the responses, NaN where a run failed."""
    decimal = decimal or columns.decimal_mark(frame, factors + responses)
    points, values = (
        np.column_stack([columns.numbers(frame, name, decimal) for name in of]) for of in (factors, responses)
    )
    if len(bad := np.argwhere(~np.isfinite(points))):
        raise InputError(
            f"{columns.place(frame, bad[0, 0])}, column {factors[bad[0, 1]]!r}: no value; fill in or remove that row"
        )
    if status := _record(frame, "status"):
        values[frame[status].astype(str).str.fullmatch(_FAILED, case=False, na=False).to_numpy(bool)] = np.nan
    return points, values


def _ranges(frame: pd.DataFrame, names: list[str], points: Array, log: set[str], integer: set[str]) -> Space:
    factors = {}
    for name, values in zip(names, points.T, strict=True):
        bad = (values <= 0) & (name in log) | (values != np.round(values)) & (name in integer)
        if bad.any():
            rule = "a log scale needs values > 0" if name in log and values[bad][0] <= 0 else "integers must be whole"
            raise InputError(
                f"{columns.place(frame, int(bad.argmax()))}, column {name!r}: {rule}, got {values[bad][0]:g}"
            )
        factors[name] = Factor(values.min(), values.max(), log=name in log, integer=name in integer)
    return Space(factors)


def _runs(frame: pd.DataFrame, names: list[str], points: Array, responses: list[str], values: Array) -> list[Run]:
    seeds = (
        pd.to_numeric(frame[seed], errors="coerce") if (seed := _record(frame, "seed")) else pd.Series(-1, frame.index)
    )
    rows = zip(points.tolist(), values.tolist(), seeds.where(seeds.abs() < 2**62, -1).astype(int).tolist(), strict=True)
    good = np.isfinite(values.sum(1))
    return [
        Run(
            number,
            EARLIER,
            dict(zip(names, x, strict=True)),
            its_seed,
            "ok" if good[number] else "failed",
            dict(zip(responses, y, strict=True)),
            "" if good[number] else "no response in the table",
        )
        for number, (x, y, its_seed) in enumerate(rows)
    ]
