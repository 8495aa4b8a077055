"""The runs of a study or of a table."""

import copy
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr

from rsm.checks import Array
from rsm.errors import InputError
from rsm.space.coding import Setting
from rsm.space.factors import as_column
from rsm.space.space import Space

EARLIER, ADDED = -1, -2
"""The rounds of runs that the study did not plan: those that it began with, and those that its user told later."""

_RECORD = {"seed": "seed", "status": "status", "message": "message", "round": "round", "wall_seconds": "seconds"}
RESERVED = ("run", *_RECORD)


@dataclass(frozen=True)
class Run:
    """One call of the simulator. ``status`` is ``"pending"``, ``"ok"`` or ``"failed"``; ``seed`` is −1 if unknown."""

    id: int
    round: int
    x: Setting
    seed: int
    status: str = "pending"
    responses: dict[str, float] = field(default_factory=dict)
    message: str = ""
    seconds: float = 0.0

    @property
    def planned(self) -> bool:
        """Whether the study chose it. Only such runs count against the budget."""
        return self.round >= 0


def gist(message: str) -> str:
    """The one line of a failed run's message that says what went wrong."""
    lines = message.splitlines() or [""]
    return lines[-1] if message.startswith("Traceback") else lines[0]


class Runs:
    """Runs in order, as arrays over the factors of a space.

    A run that lacks a factor, or has a level or a fixed value that the space lacks, stays on record but is not
    ``placed``. One outside the bounds or the rules is as true as any, and is placed.
    """

    def __init__(self, space: Space, rows: Sequence[Run]) -> None:
        self.space, self.rows = space, list(rows)
        self.points = space.to_unit(space.codes([run.x for run in rows]))
        self.placed = np.isfinite(self.points.sum(1))
        self.failed = np.array([run.status == "failed" for run in rows], dtype=bool)
        self.pending = np.array([run.status == "pending" for run in rows], dtype=bool)
        self.seeds = np.array([run.seed for run in rows], dtype=np.int64)
        self.rounds = np.array([run.round for run in rows], dtype=int)

    def __len__(self) -> int:
        return len(self.rows)

    def where(self, chosen: np.ndarray) -> "Runs":
        """The runs that a mask picks."""
        part = copy.copy(self)
        part.rows = [self.rows[row] for row in np.flatnonzero(chosen).tolist()]
        for name in ("points", "placed", "failed", "pending", "seeds", "rounds"):
            setattr(part, name, getattr(self, name)[chosen])
        return part

    def values(self, response: str) -> Array:
        """One response of each run; NaN where the run failed or did not give it."""
        given = [run.responses.get(response, np.nan) if run.status == "ok" else np.nan for run in self.rows]
        return np.array(given, dtype=float)

    def errors(self, standard_error: str | None) -> Array | None:
        """The response that holds each run's own standard error, if one is named and every run has it."""
        errors = self.values(standard_error) if standard_error else None
        return errors if errors is not None and (errors >= 0).all() else None

    def good(self, response: str) -> np.ndarray:
        """Whether each run can enter a model of the response."""
        return self.placed & np.isfinite(self.values(response))

    def column_of(self, response: str) -> str:
        """A response's variable: its name, with ``_response`` added if a factor or the record has that name."""
        return f"{response}_response" if response in RESERVED or response in self.space.declared else response

    def dataset(self, response: str) -> xr.Dataset:
        """Each factor, each response and the record of each run. ``attrs`` keeps the factors and the rules."""
        unknown = self.space.with_fixed(dict.fromkeys(self.space.names, np.nan))
        columns: dict[str, Any] = {
            name: as_column([run.x.get(name, value) for run in self.rows]) for name, value in unknown.items()
        }
        for name in dict.fromkeys([response, *(name for run in self.rows for name in run.responses)]):
            columns[self.column_of(name)] = np.array([run.responses.get(name, np.nan) for run in self.rows], float)
        columns |= {name: [getattr(run, field) for run in self.rows] for name, field in _RECORD.items()}
        columns["message"] = np.array(columns["message"], object)
        return xr.Dataset(
            {name: ("run", values) for name, values in columns.items()},
            coords={"run": [run.id for run in self.rows]},
            attrs={"factors": json.dumps(self.space.describe()), "where": json.dumps(self.space.where)},
        )


def check_names(factors: list[str], responses: list[str]) -> None:
    """Refuse names that would collide in the table of runs."""
    for name in factors + responses:
        if not isinstance(name, str) or not name:
            raise InputError(f"factors and responses are named by text, got {name!r}")
        if name in RESERVED:
            raise InputError(f"the name {name!r} is taken by the table of runs; rename that factor or response")
    if both := set(factors) & set(responses):
        raise InputError(f"{both.pop()!r} names both a factor and a response; rename the response")
