"""The user's own modules: those beside the script, as against installed ones."""

import ast
import contextlib
import sys
from collections.abc import Iterable
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

SCRIPT = "__rsm_study__"
"""The ``__name__`` under which ``rsm run`` executes a script."""

_INSTALLED = tuple(Path(prefix, "lib").resolve() for prefix in {sys.prefix, sys.base_prefix})
_RSM = Path(__file__).parents[1].resolve()


def is_installed(path: Path) -> bool:
    """Whether a resolved path belongs to Python, to an installed package or to rsm."""
    return bool({"site-packages", "dist-packages"} & set(path.parts)) or any(
        map(path.is_relative_to, (*_INSTALLED, _RSM))
    )


def is_jitclass(value: Any) -> bool:
    """Whether numba compiled this class from its one base."""
    return type(value).__name__ == "JitClassType"


class OwnModules:
    """Finds modules below the folders ``homes``, without importing them."""

    def __init__(self, homes: Iterable[Path]) -> None:
        self.homes = sorted({home.resolve() for home in homes}, key=lambda home: -len(home.parts))
        self._files: dict[str, Path | None] = {}
        self._singletons: dict[str, dict[int, tuple[str, str]]] = {}

    def file(self, name: str) -> Path | None:
        """The source file of one of the user's modules; ``None`` for any other name."""
        if name not in self._files:
            self._files[name] = None
            origin = getattr(sys.modules.get(name), "__file__", None) or locate(name)
            if origin and origin.endswith(".py") and name not in ("__main__", SCRIPT):
                path = Path(origin).absolute()
                if not is_installed(path.resolve()) and any(map(path.parent.resolve().is_relative_to, self.homes)):
                    self._files[name] = path
        return self._files[name]

    def singleton(self, value: Any) -> tuple[str, str] | None:
        """The module and name of an instance that an installed module keeps beside its class, as `scipy.stats.norm`."""
        name = type(value).__module__
        if name not in self._singletons:
            theirs = name not in ("builtins", "__main__", SCRIPT) and name in sys.modules and not self.file(name)
            members = sorted(vars(sys.modules[name]).items(), reverse=True) if theirs else []
            self._singletons[name] = {id(member): (name, key) for key, member in members}
        return self._singletons[name].get(id(value))

    def reachable(self, names: Iterable[str]) -> dict[str, Path]:
        """The user's own among these modules, their packages, and all that they import anywhere in their text."""
        found, waiting, seen = {}, list(names), set()
        while waiting:
            if (name := waiting.pop()) and name not in seen:
                seen.add(name)
                waiting.append(name.rpartition(".")[0])
                if (path := self.file(name)) and path.is_file():
                    found[name] = path
                    waiting += _imports(path, name if path.name == "__init__.py" else name.rpartition(".")[0])
        return found


def locate(name: str) -> str | None:
    """The file that importing ``name`` would load."""
    locations, origin = sys.path, None
    for part in name.split("."):
        if (spec := PathFinder.find_spec(part, locations)) is None:
            return None
        locations, origin = list(spec.submodule_search_locations or []), spec.origin
    return origin


def syntax(path: Path) -> ast.Module:
    """A file's syntax tree. One that does not parse counts as empty: importing it will say what is wrong."""
    try:
        return ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):
        return ast.parse("")


def imported(module: str, names: Iterable[str], package: str) -> list[str]:
    """The modules that ``from module import names`` may load; ``module`` may start with dots."""
    with contextlib.suppress(ImportError):
        module = resolve_name(module, package)
        return [module, *(f"{module}.{name}" for name in names)]
    return []


def _imports(path: Path, package: str) -> list[str]:
    names = []
    for node in ast.walk(syntax(path)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += imported("." * node.level + (node.module or ""), [alias.name for alias in node.names], package)
    return names
