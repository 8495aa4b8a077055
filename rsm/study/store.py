"""A study's directory: one SQLite file of JSON and numbers.

The rollback journal is used because write-ahead logging does not work on network disks.
"""

import contextlib
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rsm.errors import InputError, StudyError
from rsm.planning.history import Glance, History, Round
from rsm.runs.runs import Run
from rsm.study import rows

Directory = str | os.PathLike[str]

FILE = "study.sqlite"
FORMAT_VERSION = 3

_COPIES = 2  # of the definition, without which no run could be read
_MOST_NAMED = 10  # damaged rows in a message
_SCHEMA = (
    "CREATE TABLE study (definition TEXT NOT NULL, checksum INTEGER NOT NULL)",
    "CREATE TABLE rounds (id INTEGER PRIMARY KEY, kind TEXT NOT NULL, note TEXT NOT NULL, checksum INTEGER NOT NULL)",
    """CREATE TABLE runs (id INTEGER PRIMARY KEY, round INTEGER NOT NULL, x TEXT NOT NULL, seed INTEGER NOT NULL,
        status TEXT NOT NULL, responses TEXT NOT NULL, message TEXT NOT NULL, seconds REAL NOT NULL,
        checksum INTEGER NOT NULL)""",
    "CREATE INDEX pending ON runs (id) WHERE status = 'pending'",
)
_LABELS = {"study": "the definition", "rounds": "round {}", "runs": "run {}"}


class Store:
    """Each call is one transaction on a connection of its own, so any thread may make it.

    `read` and `replace` take the whole file. The time of the others does not grow with it.
    """

    def __init__(self, directory: Directory) -> None:
        self.directory = Path(directory).expanduser().absolute()
        self.path = self.directory / FILE
        self._parsed: dict[str, dict[int, tuple[rows.Row, Any]]] = {"rounds": {}, "runs": {}}

    @contextlib.contextmanager
    def connection(self) -> Iterator[sqlite3.Connection]:
        """On which text that is no longer UTF-8 can be read, so that its row can be named."""
        with contextlib.closing(sqlite3.connect(self.path, timeout=60, isolation_level=None)) as database:
            database.text_factory = lambda text: text.decode(errors="replace")
            yield database

    @contextlib.contextmanager
    def _transaction(self, verb: str, create: bool = False) -> Iterator[sqlite3.Connection]:
        try:
            if not (create or self.path.exists()):
                raise sqlite3.OperationalError("it is gone")
            with self.connection() as database:
                database.execute("BEGIN" if verb == "read" else "BEGIN IMMEDIATE")
                yield database
                database.execute("COMMIT")
        except (sqlite3.Error, UnicodeDecodeError) as error:
            advice = (
                f"restore it from a copy, or keep what is sound with: rsm repair {self.directory}"
                if verb == "read"
                else "check its disk, then run the study again to resume"
            )
            raise StudyError(f"cannot {verb} {self.path}: {error}; {advice}") from None

    def _select(self, database: sqlite3.Connection, table: str, clause: str, *values: float) -> list[Any]:
        """The contents of some rows, all of which must be sound. A row that was read before is not parsed again."""
        found, known = database.execute(f"SELECT * FROM {table} {clause}", values).fetchall(), self._parsed[table]
        known.update({row[0]: (row, rows.content(table, row)) for row in found if known.get(row[0], (None,))[0] != row})
        if damaged := [_LABELS[table].format(row[0]) for row in found if known[row[0]][1] is None]:
            more = f" and {len(damaged) - _MOST_NAMED:,} more" if len(damaged) > _MOST_NAMED else ""
            raise sqlite3.DatabaseError(f"there is damage in {', '.join(damaged[:_MOST_NAMED])}{more}")
        return [known[row[0]][1] for row in found]

    def _version(self, database: sqlite3.Connection) -> int:
        if (version := int(database.execute("PRAGMA user_version").fetchone()[0])) > FORMAT_VERSION:
            raise InputError(
                f"{self.path} has format version {version} and this rsm reads up to {FORMAT_VERSION}; upgrade rsm"
            )
        return version

    def read(self) -> tuple[dict[str, Any], History] | None:
        """The definition and history, or ``None`` if no study was ever stored."""
        if not self.path.exists():
            return None
        with self._transaction("read") as database:
            pages, size = (database.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "page_size"))
            if self.path.stat().st_size < pages * size:
                raise sqlite3.DatabaseError("it is cut short")
            if not database.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
                return None
            self._version(database)
            history = History(
                self._select(database, "rounds", "ORDER BY id"), self._select(database, "runs", "ORDER BY id")
            )
            if database.execute("PRAGMA integrity_check").fetchone()[0] != "ok":
                raise sqlite3.DatabaseError("it is damaged")
            return _definition(database), history

    def definition(self) -> tuple[dict[str, Any] | None, bool]:
        """The definition if there is one, and whether the file has the present format."""
        if not self.path.exists():
            return None, False
        with self._transaction("read") as database:
            version = self._version(database)
            return _definition(database) if version else None, version == FORMAT_VERSION

    def glance(self) -> Glance:
        """The end of the history."""
        with self._transaction("read") as database:
            count = database.execute("SELECT coalesce(max(id) + 1, 0) FROM rounds").fetchone()[0]
            last = self._select(database, "rounds", "WHERE id = ?", count - 1)
            return Glance(count, last[0] if last else None, self._select(database, "runs", "WHERE status = 'pending'"))

    def run(self, number: int) -> Run | None:
        """One run, if there is one of that number."""
        with self._transaction("read") as database:
            return next(iter(self._select(database, "runs", "WHERE id = ?", float(number))), None)

    def first_successes(self, count: int) -> list[Run]:
        """Up to so many runs that have succeeded."""
        with self._transaction("read") as database:
            return self._select(database, "runs", "WHERE status = 'ok' ORDER BY id LIMIT ?", count)

    def next_run(self) -> int:
        """`History.next_run`."""
        with self._transaction("read") as database:
            rounds = self._select(database, "rounds", "WHERE note LIKE '%next_run%'")
            return History(rounds, self._select(database, "runs", "ORDER BY id DESC LIMIT 1")).next_run()

    def replace(self, definition: dict[str, Any], history: History) -> None:
        """Make the file hold exactly this, in the present format, or leave it as it was."""
        with self._transaction("write", create=True) as database:
            for statement in (*(f"DROP TABLE IF EXISTS {table}" for table in _LABELS), *_SCHEMA):
                database.execute(statement)
            database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            _define(database, definition)
            _insert(database, dict(enumerate(history.rounds)), history.runs)

    def redefine(self, definition: dict[str, Any]) -> None:
        """Store another definition for the same history."""
        with self._transaction("write") as database:
            _define(database, definition)

    def add(self, rounds: dict[int, Round], runs: list[Run]) -> None:
        """Store new rounds, and runs that are new or have finished."""
        with self._transaction("write") as database:
            _insert(database, rounds, runs)


def _definition(database: sqlite3.Connection) -> dict[str, Any]:
    """The first copy that is sound."""
    for row in database.execute("SELECT * FROM study").fetchall():
        if definition := rows.content("study", row):
            return dict(definition)
    raise sqlite3.DatabaseError(f"there is damage in {_LABELS['study']}")


def _define(database: sqlite3.Connection, definition: dict[str, Any]) -> None:
    database.execute("DELETE FROM study")
    database.executemany("INSERT INTO study VALUES (?, ?)", [rows.of_definition(definition)] * _COPIES)


def _insert(database: sqlite3.Connection, rounds: dict[int, Round], runs: list[Run]) -> None:
    database.executemany("INSERT INTO rounds VALUES (?, ?, ?, ?)", map(rows.of_round, rounds, rounds.values()))
    database.executemany("INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", map(rows.of_run, runs))
