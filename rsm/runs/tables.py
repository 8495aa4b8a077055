"""Tables of runs made elsewhere."""

import os
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rsm.checks import Array
from rsm.errors import InputError
from rsm.runs import columns, csv_files
from rsm.runs.runs import EARLIER, RESERVED, Run
from rsm.space.factors import Factor
from rsm.space.space import Space

MAX_RUNS = 200_000
_FAILED = r"\s*(fail(ed|ure)?|error|crash(ed)?|time(d)?[ _-]?out)\s*"


def earlier_runs(table: Any, space: Space, responses: list[str]) -> list[Run]:
    """A table's rows as the start of a study's history."""
    frame = as_frame(table, responses[0], "utf-8-sig")
    inputs, outputs = ([columns.find(frame, name) for name in names] for names in (space.names, responses))
    points, values = read_numbers(frame, inputs, outputs, None)
    runs = as_rows(frame, space.names, points, responses, values)
    for run in runs:
        run.x.update({name: space.axes[name].argument(value) for name, value in run.x.items()})
    return runs


def _record(frame: pd.DataFrame, name: str) -> str | None:
    """The column that keeps this record of the runs, if there is one."""
    return columns.find(frame, name) if name in map(csv_files.name_key, frame.columns) else None


def listed(names: Any) -> list[str]:
    """Names, of which users may give one without a list."""
    return [names] if isinstance(names, str) else list(names)


def as_frame(table: Any, response: str, encoding: str) -> pd.DataFrame:
    """Any kind of table, with text for column names."""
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


def other_columns(frame: pd.DataFrame, taken: list[str | None]) -> list[str]:
    """The columns not taken, but for the seeds, if they all look like factors."""
    names = [columns.find(frame, name) for name in frame.columns if name not in [*taken, _record(frame, "seed")]]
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


def read_numbers(
    frame: pd.DataFrame, factors: list[str], responses: list[str], decimal: str | None
) -> tuple[Array, Array]:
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


def ranges(frame: pd.DataFrame, names: list[str], points: Array, log: set[str], integer: set[str]) -> Space:
    """Factors that span the values in the table."""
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


def as_rows(frame: pd.DataFrame, names: list[str], points: Array, responses: list[str], values: Array) -> list[Run]:
    """A run for each row. One that lacks a response has failed."""
    seeds = (
        pd.to_numeric(frame[seed], errors="coerce") if (seed := _record(frame, "seed")) else pd.Series(-1, frame.index)
    )
    rows = zip(points.tolist(), values.tolist(), seeds.where(seeds.abs() < 2**62, -1).astype(int).tolist(), strict=True)
    good = np.isfinite(values).sum(1) == len(responses)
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
