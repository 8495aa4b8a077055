"""Which files a run reads through Python, as audit events show them. That covers paths which no string names whole."""

import contextlib
import functools
import os
import sys
from collections.abc import Iterator
from typing import Any

MOST_FILES = 1000
_watchers: list[set[str]] = []


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and _watchers and len(_watchers[-1]) < MOST_FILES:
        with contextlib.suppress(TypeError, ValueError, OSError):  # a descriptor has no name; a hook must never raise
            if not arguments[2] & (os.O_WRONLY | os.O_RDWR):
                _watchers[-1].add(os.path.abspath(os.fsdecode(arguments[0])))


@functools.cache
def _listen() -> None:
    """Once, since a hook cannot be removed."""
    sys.addaudithook(_hear)


@contextlib.contextmanager
def watching() -> Iterator[set[str]]:
    """The paths, which grow until the block ends."""
    _listen()
    _watchers.append(paths := set[str]())
    try:
        yield paths
    finally:
        _watchers.pop()
