"""How the package compiles its kernels, and how it keeps the machine code.

numba's cache looks only at the file that defines a function, so it goes stale when a callee in another file changes.
It also numbers the signatures of one function, and processes that compile at once can mix the numbers up. So what numba
caches here is a copy of the function for each signature, named by a digest of all the source that it can reach.
"""

import ast
import contextlib
import functools
import hashlib
import pickle
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import binding
from numba import extending

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parent
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}


def jit(function: Function) -> Function:
    """Compile a function that other compiled code calls. It divides as numpy does."""
    return cast(Function, numba.njit(**_OPTIONS)(function))


def inline(function: Function) -> Function:
    """Mark a step of a hot loop: compiled into its callers, and plain Python anywhere else.

    It has no reference counts to keep, so it must not allocate or return an array.
    """
    return cast(Function, extending.register_jitable(forceinline=True, error_model="numpy", _nrt=False)(function))


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Define a function by the LLVM code that it stands for, as `numba.extending.intrinsic` does."""
    return cast(Callable[..., Any], extending.intrinsic(definition))


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, on its first call, and cache it on disk. It releases the GIL.

    Signatures are told apart by the classes of the arguments, which is quick, and enough for the package's kernels.
    """
    variants: dict[tuple[type, ...], Any] = {}

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        classes = tuple(map(type, arguments))
        if classes not in variants:
            signature = tuple(map(numba.typeof, arguments))
            variants[classes] = cached(functools.partial(numba.njit, signature, **_OPTIONS), function, signature)
            variants[classes].disable_compile(False)
        return variants[classes](*arguments)

    return cast(Function, call)


def cached(decorator: Callable[..., Any], function: Any, variant: object) -> Any:
    """Compile one `variant` of a function with ``decorator(cache=...)``, and delete those made from older source.

    It may be a closure over functions, whose source then counts too.
    """
    parts = [function, *(cell.cell_contents for cell in function.__closure__ or ())]
    machine = binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten(), numba.__version__
    # With nowhere to write, a full disk, or no source file to digest, the process compiles for itself.
    with contextlib.suppress(RuntimeError, OSError):
        name = f"{parts[-1].__name__}_from_"
        current = name + _source_digest([Path(part.__code__.co_filename) for part in parts])
        copy = types.FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
        copy.__qualname__ = f"{current}_{hashlib.sha256(repr((variant, machine)).encode()).hexdigest()[:12]}"
        folder = Path(str(numba.njit(cache=True)(copy).stats.cache_path))
        for path in folder.glob(f"{Path(function.__code__.co_filename).stem}.{name}*.nb[ci]"):
            if current not in path.name:
                path.unlink(missing_ok=True)
        try:
            return decorator(cache=True)(copy)
        except (EOFError, pickle.UnpicklingError):  # a crash has cut a file short
            for path in folder.glob(f"*.{copy.__qualname__}-*"):
                path.unlink(missing_ok=True)
    return decorator(cache=False)(function)


def _source_digest(paths: list[Path]) -> str:
    """Digest `paths` and every file of this package that they import, directly or not."""
    reached, pending = set(), list(paths)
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
