"""The user's own modules, as against installed ones and the script."""

import ast
import contextlib
import sys
import sysconfig
from collections.abc import Iterable
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from pathlib import Path

SCRIPT = "rsm.workers.user_script"
"""The ``__name__`` under which ``rsm run`` executes a script."""

_PACKAGES = [Path(__file__).parents[2] / name for name in ("rsm", "simulator")]
_INSTALLED = [folder.resolve() for folder in (*_PACKAGES, Path(sysconfig.get_path("stdlib")))]


def is_installed(path: Path) -> bool:
    """Whether a resolved path belongs to Python, to an installed package or to this one."""
    return bool({"site-packages", "dist-packages"} & set(path.parts)) or any(map(path.is_relative_to, _INSTALLED))


def locate(name: str) -> Path | None:
    """The file that importing ``name`` afresh would load. It imports nothing."""
    top, *below = name.split(".")
    spec = next(filter(None, (finder.find_spec(top, None) for finder in sys.meta_path)), None)
    for part in below:
        spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or []))
    return Path(spec.origin).absolute() if spec and spec.has_location and spec.origin else None


class Homes(dict[str, str]):
    """By a module's name: ``"own"``; ``"script"`` if no worker could import it; or else ``"installed"``."""

    def __missing__(self, name: str) -> str:
        loaded = getattr(sys.modules.get(name), "__file__", None)
        path = Path(loaded).absolute() if loaded else None if name in sys.modules else locate(name)
        if name in ("__main__", SCRIPT) or not (path or name in sys.modules):
            self[name] = "script"
        elif path is None or path.suffix != ".py" or is_installed(path.resolve()):
            self[name] = "installed"
        else:
            self[name] = "own" if locate(name) == path else "script"
        return self[name]

    def reachable(self, names: Iterable[str]) -> dict[str, Path]:
        """The user's own among these modules, their packages, and all that they import anywhere in their text."""
        found, waiting = {}, set(names)
        while waiting:
            if (name := waiting.pop()) and name not in found:
                waiting.add(name.rpartition(".")[0])
                if self[name] == "own" and (path := locate(name)):
                    found[name] = path
                    waiting.update(_imports(path, name if path.name == "__init__.py" else name.rpartition(".")[0]))
        return dict(sorted(found.items()))


def syntax(path: Path) -> ast.Module:
    """A file's syntax tree. One that does not parse counts as empty: importing it will say what is wrong."""
    try:
        return ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):
        return ast.parse("")


def _imports(path: Path, package: str) -> list[str]:
    names = []
    for node in ast.walk(syntax(path)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            with contextlib.suppress(ImportError):
                module = resolve_name("." * node.level + (node.module or ""), package)
                names += [module, *(f"{module}.{alias.name}" for alias in node.names)]
    return names
