"""Going on from the sound rows of a damaged store."""

import contextlib
import itertools
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from rsm.errors import StudyError
from rsm.planning.history import History, Round
from rsm.study import rows
from rsm.study.lock import locked
from rsm.study.results import stored
from rsm.study.store import Directory, Store


class Repair(NamedTuple):
    """How many runs were ``kept``, the numbers of those ``dropped``, and the damaged file's ``copy``."""

    kept: int
    dropped: list[int]
    copy: Path | None


def _readable(store: Store, table: str) -> Iterator[tuple[int, Any]]:
    """Each row's number and content. A damaged page ends a scan, so the table is scanned from both ends."""
    for direction in ("ASC", "DESC"):
        with contextlib.suppress(sqlite3.Error, UnicodeDecodeError), store.connection() as database:
            database.execute("PRAGMA writable_schema = ON")  # or SQLite refuses a file that is cut short
            for number, *row in database.execute(f"SELECT rowid, * FROM {table} ORDER BY rowid {direction}"):
                yield number, rows.content(table, tuple(row))


def repair(directory: Directory) -> Repair:
    """Drop the damaged rows of a study, so that it opens and goes on. The damaged file is kept beside the new one."""
    store = Store(directory)
    with contextlib.suppress(StudyError):
        return Repair(len(stored(store)[1].runs), [], None)
    with locked(store):
        definitions, rounds, runs = (
            {number: content for number, content in _readable(store, table) if content is not None}
            for table in ("study", "rounds", "runs")
        )
        if not definitions:
            raise StudyError(f"{store.path} has lost its definition, so it cannot be repaired; restore it from a copy")

        # A dropped run may still be told, so its number is never given to another.
        seen = {number for number, _ in _readable(store, "runs")}
        last = max((number for number in seen if number <= max(runs, default=0) + len(seen)), default=-1)
        dropped = sorted(set(range(last + 1)) - runs.keys())
        count = max([*rounds, *(run.round for run in runs.values()), 0]) + 1
        history = History([rounds.get(k, Round("search", 0)) for k in range(count)], [runs[k] for k in sorted(runs)])
        next_run = max(history.next_run(), last + 1)
        history.rounds[-1] = replace(history.rounds[-1], next_run=next_run)

        names = (store.directory / f"damaged-{number}.sqlite" for number in itertools.count(1))
        copy = shutil.copyfile(store.path, next(name for name in names if not name.exists()))
        with tempfile.TemporaryDirectory(dir=store.directory) as scratch:
            (mended := Store(scratch)).replace(next(iter(definitions.values())), history)
            os.replace(mended.path, store.path)
    return Repair(len(runs), dropped, copy)
