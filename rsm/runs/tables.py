"""Tables of runs made elsewhere."""

import itertools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rsm.errors import InputError
from rsm.runs import columns, csv_files, roles, workbooks
from rsm.runs.runs import EARLIER, Run
from rsm.space.factors import MAX_LEVELS, Choice, Factor
from rsm.space.space import Space

MAX_RUNS = 200_000

Columns = dict[str, np.ndarray]


def runs_in(
    table: Any, space: Space, responses: list[str], decimal: str | None = None, encoding: str = "utf-8-sig"
) -> list[Run]:
    """A table's rows as runs in a space that is already known."""
    frame = as_frame(table, responses[0], encoding)
    present = [name for name in frame.columns if csv_files.name_key(name) in map(csv_files.name_key, space.declared)]
    taken = [columns.find(frame, name) for name in responses]
    roles.check_rows_are_runs(frame, present, False, taken)
    failures = roles.failures(frame, roles.statuses(frame, [*present, *taken], None))
    return as_rows(frame, space, *read(frame, space.declared, responses, decimal, failures), failures)


def _record(frame: pd.DataFrame, name: str) -> str | None:
    """The column that keeps this record of the runs, if there is one."""
    return columns.find(frame, name) if name in map(csv_files.name_key, frame.columns) else None


def listed(names: Any) -> list[str]:
    """Names, of which users may give one without a list."""
    return [names] if isinstance(names, str) else list(names)


def as_frame(table: Any, response: str, encoding: str) -> pd.DataFrame:
    """Any kind of table, with text for column names."""
    suffix = Path(table).suffix.lower() if isinstance(table, str | os.PathLike) else None
    if suffix in workbooks.WORKBOOKS:
        frame = workbooks.read_workbook(table, response)
    elif suffix is not None and suffix not in workbooks.PARQUET:
        frame = csv_files.read(table, response, encoding)
    else:
        table = table if suffix is None else workbooks.read_parquet(table)
        try:
            frame = (table.to_dataframe() if isinstance(table, xr.Dataset) else pd.DataFrame(table)).rename(columns=str)
        except ValueError as error:
            raise InputError(f"the table must have named columns of one length: {error}") from None
        frame = frame.set_axis(pd.RangeIndex(len(frame), name="row"))
    if not 0 < len(frame) <= MAX_RUNS:
        raise InputError(f"the table has {len(frame):,} runs; it needs at least one, and the limit is {MAX_RUNS:,}")
    return frame


def read(
    frame: pd.DataFrame, factors: Mapping[str, Any], responses: list[str], decimal: str | None, failures: np.ndarray
) -> tuple[Columns, Columns]:
    """Each factor's values, none missing; and each response's, NaN where a run failed.

    A factor that is declared as ``None`` holds whatever its column does. A fixed one needs no column.
    """
    present = set(map(csv_files.name_key, frame.columns))
    absent = [name for name in factors if csv_files.name_key(name) not in present]
    factors = {n: f for n, f in factors.items() if n not in absent or isinstance(f, Factor | Choice)}
    column = {name: columns.find(frame, name) for name in [*factors, *responses]}
    numeric = [
        name
        for name, declared in factors.items()
        if isinstance(declared, Factor) or (declared is None and not columns.is_text(frame, column[name]))
    ]
    decimal = decimal or columns.decimal_mark(frame, [column[name] for name in numeric + responses])
    settings: Columns = {}
    for name, declared in factors.items():
        if name in numeric:
            settings[name] = columns.numbers(frame, column[name], decimal)
            if len(bad := np.flatnonzero(~np.isfinite(settings[name]))):
                raise InputError(
                    f"{columns.place(frame, bad[0])}, column {column[name]!r}: no value; fill in or remove that row"
                )
        else:
            levels = declared.values if isinstance(declared, Choice) else [declared] * (declared is not None)
            settings[name] = np.array(columns.labels(frame, column[name], levels, decimal), dtype=object)
    values = {name: np.full(len(frame), np.nan) for name in responses}
    for name, column_values in values.items():
        column_values[failures == ""] = columns.numbers(frame[failures == ""], column[name], decimal)
    return settings, values


def spanning(frame: pd.DataFrame, name: str, values: np.ndarray, log: bool, integer: bool) -> Factor | Choice:
    """The factor that spans a column's values."""
    if values.dtype == object:
        levels = list(dict.fromkeys(values.tolist()))
        if log or integer:
            raise InputError(
                f"column {name!r} holds text, so it is a choice; "
                "drop it from --log and --integer (in Python, log= and integer=)"
            )
        for first, second in itertools.combinations(levels[:MAX_LEVELS], 2):
            if csv_files.name_key(first) == csv_files.name_key(second):
                row = columns.place(frame, values.tolist().index(second))
                raise InputError(f"{row}, column {name!r}: is {second!r} the same as {first!r}? Spell them alike")
        if len(levels) > MAX_LEVELS:
            raise InputError(f"column {name!r} has {len(levels):,} different texts, past the limit of {MAX_LEVELS}")
        return Choice(sorted(levels, key=str))
    bad = (values <= 0) & log | (values != np.round(values)) & integer
    if bad.any():
        rule = "a log scale needs values > 0" if log and values[bad][0] <= 0 else "integers must be whole"
        raise InputError(f"{columns.place(frame, int(bad.argmax()))}, column {name!r}: {rule}, got {values[bad][0]:g}")
    return Factor(values.min(), values.max(), log=log, integer=integer)


def as_rows(
    frame: pd.DataFrame, space: Space, settings: Columns, responses: Columns, failures: np.ndarray
) -> list[Run]:
    """A run for each row. One that lacks a response has failed."""
    seeds = (
        pd.to_numeric(frame[seed], errors="coerce") if (seed := _record(frame, "seed")) else pd.Series(-1, frame.index)
    )
    given = {name: settings[name].tolist() for name in space.declared if name in settings}
    for name in np.compress(~space.labelled, space.names).tolist():
        given[name] = list(map(space.axes[name].argument, given[name]))
    values = np.column_stack(list(responses.values()))
    rows = zip(
        zip(*given.values(), strict=True),
        values.tolist(),
        seeds.where(seeds.abs() < 2**62, -1).astype(int).tolist(),
        np.isfinite(values).all(1),
        strict=True,
    )
    return [
        Run(
            number,
            EARLIER,
            dict(zip(given, x, strict=True)),
            its_seed,
            "ok" if good else "failed",
            dict(zip(responses, y, strict=True)),
            "" if good else failures[number] or "no response in the table",
        )
        for number, (x, y, its_seed, good) in enumerate(rows)
    ]
