"""A walk through all that a value is made of. Equal values give equal digests, in any process."""

import contextlib
import dis
import functools
import hashlib
import inspect
import sys
from collections.abc import Iterator
from pathlib import PurePath
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from rsm.workers.modules import Homes

ATOMS = (type(None), bool, int, float, complex, str, bytes)
_SAYS_NOTHING = ("__doc__", "__firstlineno__", "__module__", "__qualname__")
_PADDING = ("NOP", "EXTENDED_ARG")


class Walk:
    """It goes into the script's functions and classes, and takes those of modules by name.

    Attributes
    ----------
    met
        By its id, each object that has an identity, and the number that it got. The object is kept, so ids stay apart.
    names, modules
        Those that the code met so far mentions.
    """

    def __init__(self, homes: Homes) -> None:
        self.homes, self.met = homes, dict[int, tuple[Any, Any]]()
        self.names, self.modules = set[str](), set[str]()

    def digest(self, value: Any, label: Any = None) -> str:
        """New objects are numbered under the ``label``. One that was met before counts by its number alone."""
        total, waiting, first = hashlib.sha256(), [value], len(self.met)
        while waiting:
            value = waiting.pop()
            if type(value) in ATOMS or isinstance(value, PurePath):
                total.update(self.text(value).encode(errors="backslashreplace"))
            elif id(value) in self.met:
                total.update(repr(self.met[id(value)][1]).encode())
            elif name := self.name_of(value):
                self.modules.add(name[0])
                total.update(repr(name).encode())
            else:
                if type(value) not in (tuple, frozenset, CodeType):
                    self.met[id(value)] = value, (label, len(self.met) - first)
                parts = self.parts(value)
                total.update(f"{type(value).__name__}{len(parts)}".encode())
                waiting += reversed(parts)
        return total.hexdigest()[:32]

    def text(self, atom: Any) -> str:
        """Of a value without parts."""
        return repr(atom)

    def name_of(self, value: Any) -> tuple[str, ...] | None:
        """The module and attributes under which any process finds a value, if it has such a name."""
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
            return None if self.homes[value.__name__] == "script" else (value.__name__,)
        if callable(value) and isinstance(name := getattr(value, "__qualname__", None), str):
            module, path = str(getattr(value, "__module__", None)), name.split(".")
            wrapper = isinstance(value, FunctionType) and value.__code__.co_qualname != name
            by_name = self.homes[module] == "installed" or (self.homes[module] == "own" and not wrapper)
            if (
                by_name
                and functools.reduce(lambda o, part: getattr(o, part, None), path, sys.modules.get(module)) is value
            ):
                return module, *path
        module = str(type(value).__module__)  # a module may keep one instance beside its class, as `scipy.stats.norm`
        return _instances(module).get(id(value)) if self.homes[module] == "installed" else None

    def parts(self, value: Any) -> list[Any]:
        """What an object is made of."""
        if type(value) in (list, tuple):
            return list(value)
        if type(value) is dict:
            return [*value, *value.values()]
        if type(value) in (set, frozenset):
            return sorted(value, key=order)
        if type(value) is np.ndarray:
            content = value.tolist() if value.dtype.hasobject else hashlib.sha256(value.tobytes()).digest()
            return [str(value.dtype), value.shape, content]
        if isinstance(value, CodeType):
            return self._steps(value)
        if isinstance(value, FunctionType):
            script = self.homes[value.__globals__.get("__name__", "__main__")] == "script"
            own = [value.__code__, value.__defaults__, value.__kwdefaults__, value.__closure__, value.__dict__]
            return [*own, *globals_of(value).items()] if script else own
        if isinstance(value, type):
            return [value.__name__, value.__bases__, *members(value).items()]
        if isinstance(value, property | functools.cached_property):
            return [getattr(value, name, None) for name in ("fget", "fset", "func")]
        with contextlib.suppress(Exception):  # an empty cell, a lock or an open file has no value to compare
            if isinstance(value, CellType):
                return [value.cell_contents]
            if isinstance(value, staticmethod | classmethod) or inspect.getattr_static(value, "__wrapped__", None):
                return [value.__wrapped__]  # of a cache or of compiled code too
            return [list(part) if isinstance(part, Iterator) else part for part in value.__reduce_ex__(4)]
        return []

    def _steps(self, code: CodeType) -> list[Any]:
        """Instructions have no comments. Line numbers and docstrings that a class stores are left out too."""
        steps = [(step.opname, step.argval) for step in dis.get_instructions(code) if step.opname not in _PADDING]
        self.names.update(code.co_names)
        for module in (name for action, name in steps if action == "IMPORT_NAME" and name):
            self.modules.update([module, *(f"{module}.{name}" for name in code.co_names)])
        stored = [action == "STORE_NAME" and name in _SAYS_NOTHING for action, name in [*steps, ("", "")]]
        return [code.co_varnames, *(step for at, step in enumerate(steps) if not (stored[at] or stored[at + 1]))]


@functools.cache
def _instances(module: str) -> dict[int, tuple[str, ...]]:
    """Those that an installed module keeps of its own classes."""
    kept = sorted(vars(sys.modules[module]).items(), reverse=True) if module != "builtins" else []
    return {id(value): (module, name) for name, value in kept if type(value).__module__ == module}


def order(value: Any) -> str:
    """A key that sorts unordered things alike in every process."""
    if type(value) in (*ATOMS, tuple):
        return repr(value)
    return repr([item for item in getattr(value, "__dict__", {}).items() if type(item[1]) in ATOMS] or type(value))


def members(owner: type | ModuleType) -> dict[str, Any]:
    """Its functions and data, without what Python and numba keep there for themselves."""
    return {
        name: value
        for name, value in sorted(vars(owner).items())
        if (not name.startswith("__") or (isinstance(value, FunctionType) and not name.startswith("__annotate")))
        and name not in ("_abc_impl", "class_type", "_ctor")
    }


def codes(code: CodeType) -> Iterator[CodeType]:
    """With all that is defined inside it."""
    yield code
    for inner in (constant for constant in code.co_consts if isinstance(constant, CodeType)):
        yield from codes(inner)


def globals_of(function: FunctionType) -> dict[str, Any]:
    """Those that it reads."""
    steps = (step for code in codes(function.__code__) for step in dis.get_instructions(code))
    names = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")} - {"__name__"}
    return {name: function.__globals__[name] for name in sorted(names) if name in function.__globals__}
