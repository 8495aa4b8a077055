"""How the package compiles its kernels, and where it keeps the machine code.

numba's own cache looks only at the file that defines a function, so it goes stale when a callee in another file
changes, and its numbered data files can be mixed up by processes that compile at once. Here each compiled signature
is one file, written atomically and named by a digest of all the source that the function can reach.
"""

import ast
import contextlib
import functools
import hashlib
import pickle
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parent


def jit(function: Function) -> Function:
    """Compile `function` on its first call and cache it on disk. It releases the GIL and divides as numpy does."""
    dispatcher: Any = numba.njit(nogil=True, error_model="numpy")(function)
    # With nowhere to write, or no source file to digest, every process compiles for itself.
    with contextlib.suppress(RuntimeError, OSError):
        cache: Any = FunctionCache(function)
        name = f"{function.__module__}.{function.__name__}"
        cache._cache_file = _Store(Path(cache.cache_path), name, _source_digest(Path(function.__code__.co_filename)))
        dispatcher._cache = cache
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """Mark a step of a hot loop: compiled into its `jit` callers, and plain Python anywhere else.

    It has no reference counts to keep, so it must not allocate or return an array.
    """
    return cast(Function, register_jitable(forceinline=True, error_model="numpy", _nrt=False)(function))


class _Store:
    """The compiled signatures of one version of one function."""

    def __init__(self, directory: Path, name: str, digest: str) -> None:
        self.directory, self.name, self.digest = directory, name, digest

    def load(self, key: object) -> object:
        try:
            return pickle.loads(self._path(key).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            return None

    def save(self, key: object, compiled: object) -> None:
        draft = self.directory / f"{uuid.uuid4().hex}.tmp"
        with contextlib.suppress(OSError):  # a full disk costs a later compile, not this run
            try:
                draft.write_bytes(dumps(compiled))
                draft.replace(self._path(key))
            finally:
                draft.unlink(missing_ok=True)
            self.flush(keep=self.digest)

    def flush(self, keep: str = "") -> None:
        for path in self.directory.glob(f"{self.name}-*.nbc"):
            if path.name.split("-")[-2] != keep:
                path.unlink(missing_ok=True)

    def _path(self, key: object) -> Path:
        variant = hashlib.sha256(repr((key, sys.version, numba.__version__)).encode()).hexdigest()[:16]
        return self.directory / f"{self.name}-{self.digest}-{variant}.nbc"


def _source_digest(path: Path) -> str:
    """Digest `path` and every file of this package that it imports, directly or not."""
    reached, pending = set(), [path]
    while pending:
        if (file := pending.pop()) not in reached:
            reached.add(file)
            pending.extend(_imports(file))
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in sorted(reached))).hexdigest()[:16]


@functools.cache
def _imports(path: Path) -> list[Path]:
    """List the package's files that `path` imports at its top level, the only imports that compiled code can see."""
    modules = []
    for statement in ast.parse(path.read_bytes()).body:
        if isinstance(statement, ast.Import):
            modules += [_PACKAGE.parent.joinpath(*alias.name.split(".")) for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom):
            root = path.parents[statement.level - 1] if statement.level else _PACKAGE.parent
            module = root.joinpath(*(statement.module or "").split("."))
            modules += [module, *(module / alias.name for alias in statement.names)]
    files = [file for module in modules for file in (module.with_suffix(".py"), module / "__init__.py")]
    return [file for file in files if file.is_relative_to(_PACKAGE) and file.is_file()]
