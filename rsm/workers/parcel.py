"""A simulator on its way to workers that may share no disk with the driver.

The script's code goes by value, and the user's modules as source. A worker imports those, and then takes the driver's
value of each variable that differs from its own. Both walk the variables in one order and number the objects that they
meet, so that a value which is sent can point into one that is not.
"""

import contextlib
import functools
import importlib
import io
import itertools
import linecache
import marshal
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from rsm.errors import InputError, StudyError
from rsm.workers import threads
from rsm.workers.fingerprint import Fingerprint
from rsm.workers.modules import Homes, is_installed, locate
from rsm.workers.walk import ATOMS, Walk, members

Name = tuple[str, ...]
"""A module, and the attributes that lead from it to a value."""

Variable = tuple[Name, str, bool, bool]
"""Its name, its digest, whether it could be copied, and whether the simulator mentions it."""

_NOT_SENT = "make that inside the function, or in a module beside the script"


class Parcel(NamedTuple):
    """``pickled`` has a pickle of each variable that can be copied, and then of the simulator.

    ``modules`` has the text of the user's modules, ``sources`` that of each file in their packages by its path below
    the import root, and ``lines`` that of the code that goes by value, for tracebacks.
    """

    pickled: bytes
    variables: list[Variable]
    modules: dict[str, bytes]
    sources: dict[str, bytes]
    lines: dict[str, list[str]]
    path: list[str]
    directory: str
    arguments: list[str]
    threads: dict[str, str]


def _find(name: Name) -> Any:
    return functools.reduce(getattr, name[1:], importlib.import_module(name[0]))


def _variables(name: Name, owner: Any) -> Iterator[tuple[Name, Any]]:
    """A module's own, and those of the classes and functions that it defines."""
    for attribute, value in members(owner).items():
        yield (*name, attribute), value
        inner: Name = (*name, attribute)
        if (getattr(value, "__module__", None), getattr(value, "__qualname__", None)) != (
            inner[0],
            ".".join(inner[1:]),
        ):
            continue
        if isinstance(value, type):
            yield from _variables(inner, value)
        elif isinstance(value, FunctionType):
            yield from (
                ((*inner, part), getattr(value, part)) for part in ("__defaults__", "__kwdefaults__", "__dict__")
            )


def _function(code: CodeType, module: str, closure: Any, attributes: dict[str, Any]) -> FunctionType:
    function = FunctionType(code, vars(importlib.import_module(module)), closure=closure)
    for name, value in attributes.items():
        setattr(function, name, value)
    return function


def _cached(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    return functools.lru_cache(**options)(function)


def _compiled_class(plain: type, fields: list[tuple[str, Any]]) -> Any:
    return importlib.import_module("numba.experimental").jitclass(plain, fields)


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, walk: Walk, known: dict[int, tuple[Any, Any]]) -> None:
        super().__init__(file)
        self._walk, self._known, self.lines = walk, known, dict[str, list[str]]()

    def persistent_id(self, value: Any) -> Any:
        if type(value) in ATOMS:
            return None
        return self._known[id(value)][1] if id(value) in self._known else self._walk.name_of(value)

    def reducer_override(self, value: Any) -> Any:
        homes = self._walk.homes
        if isinstance(value, CodeType):  # cloudpickle would drop the file's name
            self.lines[value.co_filename] = linecache.getlines(value.co_filename)
            return marshal.loads, (marshal.dumps(value),)
        if isinstance(value, FunctionType) and homes[home := value.__globals__.get("__name__", "__main__")] == "own":
            kept = ("__module__", "__name__", "__qualname__", "__defaults__", "__kwdefaults__", "__dict__")
            return _function, (value.__code__, home, value.__closure__, {name: getattr(value, name) for name in kept})
        if type(value) is np.ndarray and type(base := value.base) is np.ndarray and base.flags.forc:  # a view stays one
            offset = value.__array_interface__["data"][0] - base.__array_interface__["data"][0]
            if not value.dtype.hasobject:
                return np.ndarray, (value.shape, value.dtype, base, offset, value.strides)
        if isinstance(value, functools._lru_cache_wrapper):
            return _cached, (value.__wrapped__, value.cache_parameters())
        if type(value).__name__ == "JitClassType":
            return _compiled_class, (value.__base__, list(value.class_type.struct.items()))
        return super().reducer_override(value)


def pack(simulate: Callable[..., Any], fingerprint: Fingerprint) -> Parcel:
    """Everything that a worker needs to run ``simulate`` as this process would."""
    walk, known, variables = Walk(fingerprint.homes), dict[int, tuple[Any, Any]](), list[Variable]()
    pickler = _Pickler(stream := io.BytesIO(), walk, known)
    with contextlib.ExitStack() as stack:
        for module in fingerprint.modules & sys.modules.keys() - {"__main__"}:
            if walk.homes[module] == "script" and module not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(sys.modules[module])
                stack.callback(cloudpickle.unregister_pickle_by_value, sys.modules[module])
        for module in (module for module in fingerprint.files if module in sys.modules):
            for name, value in _variables((module,), sys.modules[module]):
                copied = False
                with contextlib.suppress(Exception):  # what cannot be copied, such as a lock, the import must make
                    _Pickler(io.BytesIO(), walk, known).dump(value)
                    pickler.dump(value)
                    copied = True
                variables.append((name, walk.digest(value, len(variables)), copied, name[1] in fingerprint.names))
                known.update(itertools.islice(reversed(walk.met.items()), len(walk.met) - len(known)))
        try:
            pickler.dump(simulate)
        except Exception as error:
            raise InputError(
                f"the simulator uses something that cannot be sent to workers ({error}); {_NOT_SENT}"
            ) from None
    sources: dict[str, bytes] = {}
    for module, path in fingerprint.files.items():
        root = path.parents[module.count(".") + (path.name == "__init__.py")]
        files = {path, *(root / module.partition(".")[0]).rglob("*.py")}
        sources |= {
            key: file.read_bytes() for file in files if (key := file.relative_to(root).as_posix()) not in sources
        }
    modules = {module: path.read_bytes() for module, path in fingerprint.files.items()}
    folders = [str(folder) for folder in (Path(entry).resolve() for entry in sys.path) if not is_installed(folder)]
    return Parcel(
        stream.getvalue(),
        variables,
        modules,
        sources,
        pickler.lines,
        folders,
        os.getcwd(),
        list(sys.argv),
        threads.chosen(),
    )


class _Unpickler(pickle.Unpickler):
    def __init__(self, pickled: bytes) -> None:
        super().__init__(io.BytesIO(pickled))
        self.known: dict[Any, Any] = {}

    def persistent_load(self, address: Any) -> Any:
        return _find(address) if isinstance(address[0], str) else self.known[address]


def unpack(parcel: Parcel, scratch: Path) -> Callable[..., Any]:
    """Set this process up as the driver's was, and return the simulator."""
    if os.path.isdir(parcel.directory):
        os.chdir(parcel.directory)
    sys.argv, sys.path[:0] = parcel.arguments, parcel.path
    # The originals are better where they can be seen: data files and compiled caches lie beside them.
    unseen = {
        name for name, text in parcel.modules.items() if not ((path := locate(name)) and path.read_bytes() == text)
    }
    for relative, text in parcel.sources.items():
        if Path(relative).parts[0].removesuffix(".py") in {name.partition(".")[0] for name in unseen}:
            (scratch / relative).parent.mkdir(parents=True, exist_ok=True)
            (scratch / relative).write_bytes(text)
    sys.path[:0] = [str(scratch)] * bool(unseen)
    linecache.cache.update({file: (0, None, lines, file) for file, lines in parcel.lines.items()})
    stream, walk = _Unpickler(parcel.pickled), Walk(Homes())
    owners = [_find(name[:-1]) for name, *_ in parcel.variables]  # every import comes before any change
    for number, (owner, (name, digest, copied, mentioned)) in enumerate(zip(owners, parcel.variables, strict=True)):
        own = getattr(owner, name[-1]) if isinstance(owner, FunctionType) else vars(owner).get(name[-1], stream)
        theirs, before = stream.load() if copied else own, len(walk.met)
        if own is stream or walk.digest(own, number) != digest:
            if theirs is not own:
                setattr(owner, name[-1], theirs)
                while len(walk.met) > before:
                    walk.met.popitem()
                walk.digest(theirs, number)
            elif mentioned:
                raise StudyError(f"the script changed {'.'.join(name)} in a way that cannot be sent; {_NOT_SENT}")
        new = itertools.islice(reversed(walk.met.values()), len(walk.met) - before)
        stream.known.update((address, value) for value, address in new)
    simulate: Callable[..., Any] = stream.load()
    return simulate
