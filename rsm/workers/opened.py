"""Which files a run reads, and which programs it starts, as Python's audit events show them."""

import contextlib
import functools
import os
import shutil
import sys
from collections.abc import Iterator
from typing import Any

MOST_FILES = 1000
_watchers: list[set[str]] = []


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if not _watchers or event not in ("open", "subprocess.Popen") or len(_watchers[-1]) >= MOST_FILES:
        return
    with contextlib.suppress(TypeError, ValueError, OSError):  # a descriptor has no name; a hook must never raise
        if event == "open":
            paths = [os.fsdecode(arguments[0])] * (not arguments[2] & (os.O_WRONLY | os.O_RDWR))
        else:
            paths = [shutil.which(os.fsdecode(arguments[0])) or ""]
        _watchers[-1].update(map(os.path.abspath, paths))


@functools.cache
def _listen() -> None:
    """Once, since a hook cannot be removed."""
    sys.addaudithook(_hear)


def note(path: str) -> None:
    """Count a file that something other than Python will read."""
    for paths in _watchers:
        paths.add(os.path.abspath(path))


@contextlib.contextmanager
def watching() -> Iterator[set[str]]:
    """The paths, which grow until the block ends."""
    _listen()
    _watchers.append(paths := set[str]())
    try:
        yield paths
    finally:
        _watchers.pop()
