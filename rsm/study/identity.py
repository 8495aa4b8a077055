"""What a directory records of its simulator, so that the runs of a changed one are not mixed with those it has."""

import hashlib
import os
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rsm.workers.modules import is_installed
from rsm.workers.opened import MOST_FILES

_CODE = (".py", ".pyc", ".nbi", ".nbc")  # modules count by their syntax, and the others are made from them
_OWN = (".sqlite", ".lock", ".html")  # in the study's directory
_SYSTEM = ("/proc", "/sys", "/etc", "/run", "/usr/bin", "/usr/lib", "/usr/share")  # these change without the user


@dataclass
class Identity:
    """As the definition stores it, under ``simulator``.

    Attributes
    ----------
    fingerprints
        Digests that count as the same simulator. There are none for a study that has only been told its runs.
    files
        The digest of each file that it names or that runs have read, by its path from the study's directory.
    first_run
        The first that this simulator made.
    repeatable
        False once it has given two results for one setting and seed.
    """

    fingerprints: list[dict[str, str]] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)
    first_run: int = 0
    repeatable: bool = True

    @classmethod
    def restore(cls, stored: dict[str, Any]) -> "Identity":
        """Undo `describe`."""
        return cls(stored["fingerprints"], stored["files"], stored["first_run"], stored["repeatable"])

    def describe(self) -> dict[str, Any]:
        """Plain data."""
        stored = {"fingerprints": list(self.fingerprints), "files": dict(self.files)}
        return stored | {"first_run": self.first_run, "repeatable": self.repeatable}

    def changes(self, fingerprint: dict[str, str], directory: Path) -> list[str]:
        """The parts that differ. A new part comes with another change, and a file that is gone is no longer read."""
        parts = [[name for name in old if fingerprint.get(name) != old[name]] for old in self.fingerprints]
        files = [path for path in self.files if _digest(directory / path) not in (None, self.files[path])]
        return min(parts, key=len, default=[]) + [f"the file {Path(path).name}" for path in files]


class Inputs:
    """Keeps an identity's ``files`` up to date: those that the simulator has ``named``, and those that its runs open.

    One that changes while the study runs is an output, and no input.
    """

    def __init__(self, identity: Identity, directory: Path, named: Iterable[str]) -> None:
        self._files, self._directory, self._since = identity.files, directory, time.time()
        self._named, self._heard = set(named), set[str]()
        self._states = {path: _state(directory / path) for path in self._files}

    def update(self, opened: Iterable[str]) -> bool:
        """Take in the paths that some runs have read. Returns whether that changes the files."""
        before = set(self._files)
        for key in [key for key in self._files if _state(self._directory / key) != self._states[key]]:
            del self._files[key]
        for path in map(Path, sorted(self._named.union(opened) - self._heard)):
            self._heard.add(str(path))
            key = os.path.relpath(path, self._directory) if path.drive == self._directory.drive else str(path)
            state = _state(path)
            is_new = state and state[0] < self._since and key not in self._files and len(self._files) < MOST_FILES
            is_stored = path.parent == self._directory and path.suffix in _OWN
            if is_new and not is_stored and _is_users(path) and (digest := _digest(path)):
                self._files[key], self._states[key] = digest, state
        return before != set(self._files)


def _is_users(path: Path) -> bool:
    real = path.resolve()
    return path.suffix not in _CODE and not is_installed(real) and not any(map(real.is_relative_to, _SYSTEM))


def _state(path: Path) -> tuple[float, int] | None:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_mtime, found.st_size


def _digest(path: Path) -> str | None:
    """Of a regular file that can be read."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
