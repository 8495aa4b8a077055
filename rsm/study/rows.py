"""A definition, a round or a run as a row of the store, whose last column is a checksum of the others."""

import json
import zlib
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from rsm.planning.history import Round
from rsm.runs.runs import Run

Row = tuple[Any, ...]

_NEW_IN_2: dict[str, Any] = {
    "common_seeds": False,
    "start": None,
    "tolerance": None,
    "where": [],
    "further": {},
    "standard_error": None,
}
_NEW_IN_3: dict[str, Any] = {"run_cost": None, "run_cost_limit": None}
"""As every study of an earlier version had them."""


def _checksum(values: Row) -> int:
    """CRC-32 shows any one flipped bit. `ascii` writes the same text in every version of Python."""
    return zlib.crc32(ascii(values).encode())


def _sealed(*values: Any) -> Row:
    return *values, _checksum(values)


def of_definition(definition: dict[str, Any]) -> Row:
    """For the table ``study``."""
    return _sealed(json.dumps(definition))


def of_round(index: int, planned: Round) -> Row:
    """For the table ``rounds``. What is not known is left out."""
    note = {name: value for name, value in asdict(planned).items() if value is not None and name != "kind"}
    return _sealed(index, planned.kind, json.dumps(note))


def of_run(run: Run) -> Row:
    """For the table ``runs``."""
    x, responses = json.dumps(run.x), json.dumps(run.responses)
    return _sealed(int(run.id), run.round, x, int(run.seed), run.status, responses, run.message, float(run.seconds))


def _definition(text: str) -> dict[str, Any]:
    definition = dict(json.loads(text))
    return definition | {"problem": _NEW_IN_2 | _NEW_IN_3 | definition["problem"]}


def _round(index: int, kind: str, note: str) -> Round:
    return Round(kind, **json.loads(note))


def _run(number: int, batch: int, x: str, seed: int, status: str, responses: str, message: str, seconds: float) -> Run:
    return Run(number, batch, json.loads(x), seed, status, json.loads(responses), message, seconds)


_READERS: dict[str, tuple[Callable[..., Any], int]] = {
    "study": (_definition, 1),
    "rounds": (_round, 3),
    "runs": (_run, 8),
}
"""For each table: what reads a row, and its columns without the checksum, which formats 1 and 2 lack."""


def content(table: str, row: Row) -> Any:
    """What a row holds, or ``None`` if it is damaged."""
    reader, columns = _READERS[table]
    if len(row) > columns and row[columns] != _checksum(row[:columns]):
        return None
    try:
        return reader(*row[:columns])
    except (ValueError, TypeError, KeyError):
        return None
