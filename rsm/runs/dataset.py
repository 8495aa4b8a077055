"""Finished runs as a Dataset."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from rsm.errors import InputError
from rsm.planning.history import Run
from rsm.space.space import Space

_RECORD = {"seed": "seed", "status": "status", "message": "message", "round": "round", "wall_seconds": "seconds"}
RESERVED = ("run", *_RECORD)


def check_names(factors: list[str], responses: list[str]) -> None:
    """Refuse names that would collide in the table of runs."""
    for name in factors + responses:
        if not isinstance(name, str) or not name:
            raise InputError(f"factors and responses are named by text, got {name!r}")
        if name in RESERVED:
            raise InputError(f"the name {name!r} is taken by the table of runs; rename that factor or response")
    if both := set(factors) & set(responses):
        raise InputError(f"{both.pop()!r} names both a factor and a response; rename the response")


def column_of(response: str, space: Space) -> str:
    """A response's variable: its name, with ``_response`` added if a factor or the record of the run has that name."""
    return f"{response}_response" if response in RESERVED or response in space.factors else response


def runs_dataset(space: Space, response: str, runs: Sequence[Run]) -> xr.Dataset:
    """Each factor, each response and the record of each run. ``attrs["factors"]`` keeps the ranges and scales."""
    columns: dict[str, Any] = {name: np.array([run.x.get(name, np.nan) for run in runs], float) for name in space.names}
    for name, factor in space.factors.items():
        if factor.integer and (np.round(columns[name]) == columns[name]).all():
            columns[name] = columns[name].astype(int)
    for name in dict.fromkeys([response, *(name for run in runs for name in run.responses)]):
        columns[column_of(name, space)] = np.array([run.responses.get(name, np.nan) for run in runs], float)
    columns |= {name: [getattr(run, field) for run in runs] for name, field in _RECORD.items()}
    columns["message"] = np.array(columns["message"], object)
    return xr.Dataset(
        {name: ("run", values) for name, values in columns.items()},
        coords={"run": [run.id for run in runs]},
        attrs={"factors": json.dumps(space.describe())},
    )
