"""A simulator on its way to a worker, and how the worker's child process unpacks it."""

import importlib
import io
import linecache
import os
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple


class Parcel(NamedTuple):
    """A simulator with what it needs from the driver's machine.

    ``pickled`` holds two pickles: what the simulator reads from the user's modules and classes, as (owner, name,
    value); then the simulator. ``sources`` maps each of those modules' files to its path below the import root and its
    content. ``lines`` is the text of the code that travels by value, for tracebacks.
    """

    pickled: bytes
    sources: dict[str, tuple[str, bytes]]
    lines: dict[str, list[str]]
    path: list[str]
    directory: str
    arguments: list[str]


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, address: tuple[str, str]) -> Any:
        return getattr(importlib.import_module(address[0]), address[1])


def unpack(parcel: Parcel, scratch: Path) -> Callable[..., Any]:
    """Set this process up as the driver's was, and return the simulator."""
    if os.path.isdir(parcel.directory):
        os.chdir(parcel.directory)
    sys.argv, sys.path[:0] = parcel.arguments, parcel.path
    # The originals are better where they can be seen: data files and compiled caches lie beside them.
    if not all(os.path.isfile(file) and Path(file).read_bytes() == text for file, (_, text) in parcel.sources.items()):
        for relative, text in parcel.sources.values():
            (scratch / relative).parent.mkdir(parents=True, exist_ok=True)
            (scratch / relative).write_bytes(text)
        sys.path.insert(0, str(scratch))
    linecache.cache.update({file: (0, None, lines, file) for file, lines in parcel.lines.items()})
    stream, merge = _Unpickler(io.BytesIO(parcel.pickled)), _Merge()
    for owner, name, value in stream.load():
        old = vars(owner).get(name)
        if (new := merge(old, value)) is not old or name not in vars(owner):
            setattr(owner, name, new)
    simulate: Callable[..., Any] = stream.load()
    return simulate


class _Merge:
    """Gives what a fresh import made the driver's values. It works in place, so that the module's aliases survive."""

    def __init__(self) -> None:
        self._merged: dict[int, tuple[Any, Any]] = {}
        self._claimed: set[int] = set()

    def __call__(self, old: Any, new: Any) -> Any:
        if id(new) in self._merged:
            return self._merged[id(new)][1]
        if old is new or type(old) is not type(new) or id(old) in self._claimed:
            return new
        if type(new) is object:  # a sentinel has nothing but its identity
            return old
        same_code = isinstance(new, FunctionType) and old.__code__ == new.__code__
        plain = hasattr(new, "__dict__") and type(new).__new__ is object.__new__ and not hasattr(new, "__slots__")
        if not (type(new) in (dict, list) or same_code or plain):
            return new
        self._merged[id(new)] = new, old
        self._claimed.add(id(old))
        if same_code:
            old.__defaults__ = new.__defaults__ and tuple(self(list(old.__defaults__ or ()), list(new.__defaults__)))
            for ours, theirs in zip(old.__closure__ or (), new.__closure__ or (), strict=True):
                ours.cell_contents = self(ours.cell_contents, theirs.cell_contents)
        elif type(new) is list:
            old[:] = [self(old[i], item) if i < len(old) else self(None, item) for i, item in enumerate(new)]
        else:
            target, source = (old, new) if type(new) is dict else (vars(old), vars(new))
            items = {key: self(target.get(key), item) for key, item in source.items()}
            target.clear()
            target.update(items)
        return old
