"""What a simulator is made of, as far as that shows without running it."""

import argparse
import ast
import hashlib
import itertools
import os
import random
import re
import shutil
import sys
from collections.abc import Callable
from pathlib import Path, PurePath
from types import FunctionType
from typing import Any

import numpy as np
import psutil

from rsm.workers.command import Command
from rsm.workers.modules import Homes, syntax
from rsm.workers.walk import Walk, codes, globals_of, members, order

_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator, np.random.BitGenerator)
_MOST_TEXTS, _LONGEST_TEXT, _MOST_FOLDERS = 2000, 1000, 10  # more are data, and would take seconds to look up
_BETWEEN_PATHS = r"""\w+:///|file:|[\s"'=<>|;&?]+"""


class Fingerprint(Walk):
    """It follows the user's code to the values that it uses, and leaves out what differs between two starts.

    Attributes
    ----------
    digests
        Of each thing that could change, by a name that users would know it by.
    files
        Those of the user's modules that it can reach.
    """

    def __init__(self, simulate: Callable[..., Any]) -> None:
        super().__init__(Homes())
        self._texts = set[str]()
        self._functions, self._budgets = list[FunctionType](), list[Any]()
        folders = {Path(sys.path[0]).resolve(), Path.cwd()}
        if file := getattr(simulate, "__globals__", {}).get("__file__"):
            folders.add(Path(file).absolute().parent)
        self._folders = sorted((str(folder) for folder in folders if len(folder.parts) > 1), key=len, reverse=True)
        scripts = []
        if isinstance(simulate, Command):
            scripts = [path for path in map(Path, simulate.arguments) if path.suffix == ".py" and os.path.isfile(path)]
            self.modules.update(path.stem for path in scripts)
            self.modules.update(name for flag, name in itertools.pairwise(simulate.arguments) if flag == "-m")
        used = globals_of(simulate) if isinstance(simulate, FunctionType) else {}
        self.digests = {name: self.digest(value, name) for name, value in used.items() if not callable(value)}
        self.digests["its arguments" if isinstance(simulate, Command) else "its code"] = self.digest(simulate)
        while unread := self._unread():
            self.digests |= {label: self.digest(value, label) for label, value in unread.items()}
        if self._budgets and self.names & {"budget", "vars", "__dict__"}:
            self.digests["the argument budget"] = self.digest(self._budgets)
        self.files = self.homes.reachable(self.modules)
        for name, path in ({path.stem: path for path in scripts} | self.files).items():
            self.digests[f"module {name}"] = hashlib.sha256(ast.unparse(syntax(path)).encode()).hexdigest()[:32]

    def _unread(self) -> dict[str, Any]:
        """A module can be passed around, so each that was met is searched for every name that any code mentions."""
        loaded = [name for name in self.homes.reachable(self.modules) if name in sys.modules]
        found = {f"{module}.{name}": value for module in loaded for name, value in members(sys.modules[module]).items()}
        return {
            label: found[label]
            for label in found
            if label.rpartition(".")[2] in self.names and label not in self.digests
        }

    def text(self, atom: Any) -> str:
        """Wherever the folder lies."""
        text = str(atom) if isinstance(atom, str | PurePath) else atom
        if isinstance(text, str) and len(text) <= _LONGEST_TEXT and len(self._texts) < _MOST_TEXTS:
            self._texts.add(text)
        for folder in self._folders if isinstance(text, str) else []:
            text = text.replace(folder, "~")
        return repr(text)

    def name_of(self, value: Any) -> tuple[str, ...] | None:
        name = super().name_of(value)
        if name and name[1:] and self.homes[name[0]] == "own":
            self.modules.add(name[0])
            return None
        return name

    def parts(self, value: Any) -> list[Any]:
        if isinstance(value, _GENERATORS):  # their state is no setting
            return []
        if isinstance(value, argparse.Namespace):  # the study's budget often comes with the simulator's arguments
            self._budgets.append(getattr(value, "budget", None))
            return [vars(value) | {"budget": None}]
        if type(value) is dict:  # one made from a set has another order each time. If that counts, a replay shows it
            return sorted(value.items(), key=lambda item: order(item[0]))
        if isinstance(value, FunctionType):
            home = value.__globals__.get("__name__", "__main__")
            if self.homes[home] == "installed":
                return [home, value.__qualname__, value.__closure__]
            self._functions.append(value)
            self.modules.add(home)
        return super().parts(value)

    def named_files(self) -> list[str]:
        """The files and programs that its strings name, whole or as one word of a command or an address.

        Libraries and other programs open files without Python's knowing. A name is also tried in each named folder.
        """
        texts = self._texts
        words = {os.path.expanduser(word) for text in texts for word in [text, *re.split(_BETWEEN_PATHS, text)] if word}
        folders = [*self._folders, *sorted(word for word in words if word.strip("/.") and os.path.isdir(word))]
        below = [word.lstrip("/") for word in words if "." in word or "/" in word]
        paths = {*words, *(os.path.join(folder, word) for folder in folders[:_MOST_FOLDERS] for word in below)}
        programs = {shutil.which(text.split()[0]) or "" for text in texts if text.strip() and "\0" not in text}
        return [os.path.abspath(path) for path in paths | programs if os.path.isfile(path)]

    def stale(self) -> list[Path]:
        """The files whose functions were edited after this process imported them."""
        started, found = psutil.Process().create_time(), []
        for path in (path for path in self.files.values() if path.stat().st_mtime > started - 1):
            fresh = {
                Walk(self.homes).digest(code) for code in codes(compile(syntax(path), path, "exec", dont_inherit=True))
            }
            loaded = [f.__code__ for f in self._functions if Path(f.__code__.co_filename).absolute() == path]
            found += [path] * any(Walk(self.homes).digest(code) not in fresh for code in loaded)
        return found
