"""What a simulator is made of, so that a changed one is not mixed with stored runs.

The walk follows the user's code to the values that it uses. It leaves out comments, line numbers and where the folder
lies, and takes installed code by its name.
"""

import argparse
import ast
import dis
import enum
import functools
import hashlib
import inspect
import itertools
import os
import random
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import psutil

from rsm.workers.command import Command
from rsm.workers.modules import SCRIPT, OwnModules, imported, is_jitclass, syntax

_UNSTABLE = {"__module__", "__doc__", "__dict__", "__weakref__", "__firstlineno__", "__slotnames__", "_abc_impl"}
_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator, np.random.BitGenerator)
_DEEPEST = 40


def _hash(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _homes(simulate: Callable[..., Any]) -> list[Path]:
    """The script's folder, and the import root of the module that defines the simulator."""
    while isinstance(simulate, functools.partial):
        simulate = simulate.func
    function = inspect.unwrap(simulate)
    scope = getattr(function if inspect.isroutine(function) else type(function).__call__, "__globals__", {})
    home = Path(scope["__file__"]).absolute().parent if scope.get("__file__") else Path.cwd()
    while (home / "__init__.py").exists():
        home = home.parent
    return [Path(sys.path[0]), Path.cwd() if isinstance(simulate, Command) else home]


class Fingerprint:
    """Walks a simulator.

    Attributes
    ----------
    parts
        A digest for each thing that could change, by a name that users would know it by.
    modules
        The files of the user's modules that it can reach.
    values
        What it reads from those modules and their classes, by owner and name.
    """

    def __init__(self, simulate: Callable[..., Any]) -> None:
        self.own = OwnModules(_homes(simulate))
        self.values: dict[tuple[Any, str], Any] = {}
        self._functions: list[FunctionType] = []
        self._deferred: list[Any] = []
        self._budgets: list[Any] = []
        self._depth = 0
        self._names: set[str] = set()
        self._attributes: set[str] = set()
        self._modules: dict[str, ModuleType] = {}
        self._memo: dict[int, tuple[Any, str]] = {}
        if isinstance(simulate, Command):
            self.parts = self._command(simulate)
        elif isinstance(simulate, FunctionType):
            self._memo[id(simulate)] = simulate, "itself"
            self.parts = self._function(simulate)
        else:
            self.parts = {"its code": self._digest(simulate)}
        # A module can be passed around, so each is searched for every attribute that any of the code names.
        while self._deferred or self._unread():
            for name, attribute in self._unread():
                module = self._modules[name]
                self.values[module, attribute] = value = vars(module)[attribute]
                self.parts[f"{name}.{attribute}"] = self._digest(value)
            while self._deferred:
                self.parts["its data"] = _hash(self.parts.get("its data"), self._digest(self._deferred.pop()))
        if self._budgets and self._attributes & {"budget", "vars", "__dict__"}:
            self.parts["the argument budget"] = self._digest(self._budgets)
        self.modules = self.own.reachable(self._names)
        for module in (sys.modules[name] for name in self.modules if name in sys.modules):
            # What the script took with "from module import name" is still the module's.
            self.values |= {(module, name): item for name, item in vars(module).items() if id(item) in self._memo}
        self.parts |= {f"module {name}": _hash(ast.dump(syntax(path))) for name, path in self.modules.items()}

    def _unread(self) -> list[tuple[str, str]]:
        return sorted(
            (name, attribute)
            for name, module in self._modules.items()
            for attribute in self._attributes & vars(module).keys()
            if f"{name}.{attribute}" not in self.parts and not attribute.startswith("__")
        )

    def _meet(self, name: str) -> None:
        """Note a module that the code can reach. If it is loaded, the script may have set values in it."""
        self._names.add(name)
        if module := sys.modules.get(name):
            inside = [f"{name}.{member}" for member in vars(module)] if "__path__" in vars(module) else []
            if any(self.own.file(other) for other in [name, *inside] if other in sys.modules):
                self._modules[name] = module

    def stale(self) -> list[Path]:
        """The files whose functions were edited after this process imported them."""
        started, found = psutil.Process().create_time(), []
        for path in self.modules.values():
            if path.stat().st_mtime > started - 1:
                fresh = _codes(compile(syntax(path), path, "exec", dont_inherit=True))
                digests = {self._code(code) for code in fresh}
                loaded = [f.__code__ for f in self._functions if Path(f.__code__.co_filename).absolute() == path]
                found += [path] * any(self._code(code) not in digests for code in loaded)
        return found

    def _command(self, command: Command) -> dict[str, str]:
        parts, scripts = {"its arguments": self._digest(command.arguments)}, []
        program = shutil.which(command.arguments[0]) or command.arguments[0]
        for position, argument in enumerate([program, *command.arguments[1:]]):
            if os.path.isfile(path := argument.rpartition("=")[2] if argument.startswith("-") else argument):
                with open(path, "rb") as file:
                    digest = hashlib.file_digest(file, "sha256").hexdigest()
                parts[f"the file in argument {position}" if position else "its program"] = digest
                scripts += [Path(path).stem] * path.endswith(".py")
        self._names.update(scripts, (name for flag, name in itertools.pairwise(command.arguments) if flag == "-m"))
        return parts

    def _is_own(self, module: str | None) -> bool:
        return module in ("__main__", SCRIPT) or module not in sys.modules or bool(self.own.file(module or ""))

    def _function(self, function: FunctionType) -> dict[str, str]:
        scope, used = function.__globals__, {}
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            try:
                used[name] = cell.cell_contents
            except ValueError:  # not assigned yet
                continue
        module = scope.get("__name__", "__main__")
        code: Any = (module, function.__qualname__)
        if self._is_own(module):
            self._names.add(module)
            self._functions.append(function)
            code = self._code(function.__code__, function.__doc__)
            for inner in _codes(function.__code__):
                self._attributes.update(inner.co_names)
                steps = [step for step in dis.get_instructions(inner) if step.opname != "EXTENDED_ARG"]
                for index, step in enumerate(steps):
                    if step.opname == "IMPORT_NAME":
                        target = "." * steps[index - 2].argval + step.argval
                        for name in imported(target, steps[index - 1].argval or (), scope.get("__package__") or ""):
                            self._meet(name)
                    elif step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in scope.keys() - {"__name__"}:
                        used[step.argval] = scope[step.argval]
                        if self.own.file(module) and module in sys.modules:
                            self.values[sys.modules[module], step.argval] = scope[step.argval]
        parts = {"its code": _hash(code, self._digest((function.__defaults__, function.__kwdefaults__)))}
        return parts | {name: self._digest(value) for name, value in sorted(used.items())}

    def _code(self, code: CodeType, doc: str | None = None) -> str:
        steps = [
            (step.opname, self._digest(step.argval))
            for step in dis.get_instructions(code)
            if step.opname not in ("NOP", "EXTENDED_ARG") and not (doc and step.argval is doc)
        ]
        return _hash(steps, code.co_varnames)

    def _digest(self, value: Any) -> str:
        if value is None or value is np.ma.masked or type(value) in (bool, int, float, complex, bytes):
            return repr(value)
        if isinstance(value, str | PurePath):
            return repr(functools.reduce(lambda text, home: text.replace(f"{home}", "~"), self._movable, str(value)))
        if id(value) not in self._memo:
            if self._depth == _DEEPEST:  # long chains of objects are taken in stretches
                self._deferred.append(value)
                return "deferred"
            self._memo[id(value)], self._depth = (value, "cycle"), self._depth + 1
            self._memo[id(value)], self._depth = (value, _hash(self._contents(value))), self._depth - 1
        return self._memo[id(value)][1]

    @functools.cached_property
    def _movable(self) -> list[Path]:
        return [home for home in self.own.homes if len(home.parts) > 1]

    def _contents(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value).__name__, [self._digest(item) for item in value]
        if type(value) in (set, frozenset):
            return sorted(map(self._digest, value))
        if type(value) is dict:
            return sorted((self._digest(key), self._digest(item)) for key, item in value.items())
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
        if isinstance(value, ModuleType):
            self._meet(value.__name__)
            return value.__name__
        if isinstance(value, _GENERATORS):  # their state is no setting, and differs in every process
            return type(value).__name__
        if address := self.own.singleton(value):
            return address
        if isinstance(value, argparse.Namespace):  # the study's budget often comes with the simulator's arguments
            self._budgets.append(getattr(value, "budget", None))
            return self._digest(vars(value) | {"budget": None})
        if is_jitclass(value):
            return self._digest((value.__base__, str(list(value.class_type.struct.values()))))
        if isinstance(value, CodeType):
            return self._code(value)
        if isinstance(value, FunctionType):
            return self._function(value) if self._is_own(value.__globals__.get("__name__")) else self._library(value)
        if isinstance(value, MethodType):
            return self._digest((value.__func__, value.__self__))
        if isinstance(value, property):
            return self._digest((value.fget, value.fset))
        if isinstance(value, functools.cached_property):
            return self._digest(value.func)
        if isinstance(value, type):
            if not self._is_own(value.__module__):
                return value.__module__, value.__qualname__
            self._names.add(value.__module__)
            members = {k: v for k, v in vars(value).items() if k not in _UNSTABLE and not k.startswith("__dataclass")}
            if self.own.file(value.__module__) and not isinstance(value, enum.EnumType):
                data = {k: v for k, v in members.items() if not k.startswith("__") and not hasattr(type(v), "__set__")}
                self.values |= {(value, name): member for name, member in data.items()}
            return self._digest((value.__qualname__, value.__bases__, members | {"__annotations__": None}))
        if wrapped := inspect.getattr_static(value, "__wrapped__", None) and value.__wrapped__:  # numba, caches
            return self._digest(wrapped)
        try:
            reduced = value.__reduce_ex__(4)
        except Exception:  # a lock or an open file has no value to compare
            return self._digest(type(value))
        return self._digest([list(part) if isinstance(part, Iterator) else part for part in reduced])

    def _library(self, function: FunctionType) -> Any:
        """An installed function by name, with the user's code that it wraps or the values that it closes over."""
        return self._function(function) if function.__closure__ else (function.__module__, function.__qualname__)


def changes(stored: dict[str, str], present: dict[str, str]) -> list[str]:
    """The parts that differ, and files that are gone. A new part comes with another change, or is an output file."""
    files = ("module ", "its program", "the file ")
    differing = [
        name for name, old in stored.items() if present.get(name, None if name.startswith(files) else old) != old
    ]
    return differing or ([] if stored.keys() & present.keys() else ["its code"])
