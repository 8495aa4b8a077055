"""A study's directory: one SQLite file of JSON and numbers.

The rollback journal is used because write-ahead logging does not work on network disks.
"""

import contextlib
import json
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rsm.errors import InputError, StudyError
from rsm.planning.history import History, Round
from rsm.runs.runs import Run

FILE = "study.sqlite"
FORMAT_VERSION = 2
_NEW_IN_2: dict[str, Any] = {
    "common_seeds": False,
    "start": None,
    "tolerance": None,
    "where": [],
    "further": {},
    "standard_error": None,
}
"""As every study of version 1 had them."""

_HEADER = ("user_version", "page_count", "page_size")
_SCHEMA = (
    "CREATE TABLE study (definition TEXT NOT NULL)",
    "CREATE TABLE rounds (id INTEGER PRIMARY KEY, kind TEXT NOT NULL, note TEXT NOT NULL)",
    """CREATE TABLE runs (id INTEGER PRIMARY KEY, round INTEGER NOT NULL, x TEXT NOT NULL, seed INTEGER NOT NULL,
        status TEXT NOT NULL, responses TEXT NOT NULL, message TEXT NOT NULL, seconds REAL NOT NULL)""",
)


class Store:
    """Each call is one transaction on a connection of its own, so any thread may make it."""

    def __init__(self, directory: Path) -> None:
        self.path = directory.absolute() / FILE

    @contextlib.contextmanager
    def _transaction(self, verb: str, create: bool = False) -> Iterator[sqlite3.Connection]:
        try:
            address = f"{self.path.as_uri()}?mode={'rwc' if create else 'rw'}"
            with contextlib.closing(sqlite3.connect(address, uri=True, timeout=60, isolation_level=None)) as database:
                database.execute("BEGIN" if verb == "read" else "BEGIN IMMEDIATE")
                yield database
                database.execute("COMMIT")
        except sqlite3.Error as error:
            advice = (
                "restore it from a copy" if verb == "read" else "check its disk, then run the study again to resume"
            )
            raise StudyError(f"cannot {verb} {self.path}: {error}; {advice}") from None

    def read(self) -> tuple[dict[str, Any], History] | None:
        """The definition and history, or ``None`` if no study was ever stored."""
        if not self.path.exists():
            return None
        with self._transaction("read") as database:
            version, pages, size = (database.execute(f"PRAGMA {name}").fetchone()[0] for name in _HEADER)
            if self.path.stat().st_size < pages * size or database.execute("PRAGMA quick_check").fetchone()[0] != "ok":
                raise sqlite3.DatabaseError("it is cut short or damaged")
            if not database.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
                return None
            if version > FORMAT_VERSION:
                raise InputError(
                    f"{self.path} has format version {version} and this rsm reads up to {FORMAT_VERSION}; upgrade rsm"
                )
            definition = json.loads(database.execute("SELECT definition FROM study").fetchone()[0])
            rounds = database.execute("SELECT kind, note FROM rounds ORDER BY id").fetchall()
            runs = database.execute("SELECT * FROM runs ORDER BY id").fetchall()
        definition["problem"] = _NEW_IN_2 | definition["problem"]
        return definition, History(
            [_round(kind, json.loads(note)) for kind, note in rounds],
            [
                Run(number, batch, json.loads(x), seed, status, json.loads(y), *rest)
                for number, batch, x, seed, status, y, *rest in runs
            ],
        )

    def replace(self, definition: dict[str, Any], history: History) -> None:
        """Make the file hold exactly this, or leave it as it was."""
        with self._transaction("write", create=True) as database:
            if not database.execute("PRAGMA user_version").fetchone()[0]:
                for statement in _SCHEMA:
                    database.execute(statement)
            database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            for table in ("study", "rounds", "runs"):
                database.execute(f"DELETE FROM {table}")
            database.execute("INSERT INTO study VALUES (?)", [json.dumps(definition)])
            _insert(database, dict(enumerate(history.rounds)), history.runs)

    def redefine(self, definition: dict[str, Any]) -> None:
        """Store another definition for the same history."""
        with self._transaction("write") as database:
            database.execute("UPDATE study SET definition = ?", [json.dumps(definition)])

    def add(self, rounds: dict[int, Round], runs: list[Run]) -> None:
        """Store new rounds, and runs that are new or have finished."""
        with self._transaction("write") as database:
            _insert(database, rounds, runs)


def _note(planned: Round) -> dict[str, Any]:
    """What is stored of a round besides its kind. What is not known is left out."""
    note = {name: getattr(planned, name) for name in ("best", "std", "reason", "budget", "tolerance", "next_run")}
    return {name: value for name, value in note.items() if value is not None}


def _round(kind: str, note: dict[str, Any]) -> Round:
    known = {name: note.get(name) for name in ("best", "std", "reason", "tolerance", "next_run")}
    return Round(kind, note["budget"], **known)


def _insert(database: sqlite3.Connection, rounds: dict[int, Round], runs: list[Run]) -> None:
    database.executemany(
        "INSERT INTO rounds VALUES (?, ?, ?)", [(index, r.kind, json.dumps(_note(r))) for index, r in rounds.items()]
    )
    database.executemany(
        "INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        [
            (r.id, r.round, json.dumps(r.x), r.seed, r.status, json.dumps(r.responses), r.message, r.seconds)
            for r in runs
        ],
    )
