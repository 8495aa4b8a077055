"""The doors through which the event loop calls functions that it was not compiled with.

Each such function is compiled on its own, and the loop is given its address. So the loop stays in the cache, and a new
function costs little to compile. An exception cannot pass a door: it comes back as NaN.
"""

import functools
import inspect
import linecache
import math
import re
import types
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, NamedTuple, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils

from simulator._jit import cached, intrinsic
from simulator.learning.custom import Decision, Feedback

_KEPT = 64  # compiled functions; a study calls the same few again and again


def _array(kind: Any = numba.float64, dimensions: int = 1, layout: Any = "C", *, readonly: bool = False) -> Any:
    return numba.types.Array(kind, dimensions, layout, readonly=readonly)


_FIELDS = {
    **dict.fromkeys(["station", "job_class", "agent", "option", "arc"], numba.int64),
    **dict.fromkeys(["options", "arcs"], _array(numba.int64, readonly=True)),
    **dict.fromkeys(["memory", "notes"], _array()),
    **dict.fromkeys(["next_notes", "parameters"], _array(readonly=True)),
    "jobs": _array(numba.int32, layout="A", readonly=True),
    "servers": _array(layout="A", readonly=True),
    "memories": _array(dimensions=2),
    "served": numba.boolean,
}
_DECISION, _FEEDBACK = (
    numba.types.NamedTuple([_FIELDS.get(name, numba.float64) for name in kind._fields], kind)
    for kind in (Decision, Feedback)
)


class Door(NamedTuple):
    """What a function takes, as numba's types and in words; and what it must do."""

    name: str
    arguments: tuple[Any, ...]
    takes: str
    must: str
    has_result: bool


CHOOSE = Door("choose", (_DECISION,), "decision", "return one of decision.options", True)
LEARN = Door("learn", (_FEEDBACK,), "feedback", "raise no error", False)
REWARD = Door("reward", (_FEEDBACK,), "feedback", "return a finite number", True)
SIGNAL = Door("signal", (_DECISION, numba.int64), "decision, option", "return a finite number", True)
POLICY = Door(
    "policy",
    (_array(readonly=True), _array(), _array(readonly=True)),
    "values, chances, parameters",
    "fill chances with numbers of 0 or more that sum to 1",
    False,
)


def _caller(door: Door) -> Any:
    """Make the compiled loop's side of a door, ``call(address, arguments)``."""
    declared = numba.types.Tuple(door.arguments)

    @intrinsic
    def call(typing: Any, address: Any, arguments: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            lent = _lent(context, builder, values[1], arguments, declared)
            on_stack = cgutils.alloca_once(builder, lent.type)
            builder.store(lent, on_stack)
            function = ir.FunctionType(ir.DoubleType(), [on_stack.type]).as_pointer()
            return builder.call(builder.inttoptr(values[0], function), [on_stack])

        return numba.float64(numba.uint64, arguments), generate

    return call


def _lent(context: Any, builder: Any, value: Any, given: Any, declared: Any) -> Any:
    """Convert a value to its declared type. Arrays lose their owner, so the callee counts no references."""
    if isinstance(declared, numba.types.BaseTuple):
        parts = [
            _lent(context, builder, builder.extract_value(value, position), *kinds)
            for position, kinds in enumerate(zip(given, cast(Any, declared), strict=True))
        ]
        return context.make_tuple(builder, declared, parts)
    value = context.cast(builder, value, given, declared)
    if isinstance(declared, numba.types.Array):
        for owner in (0, 1):  # numba's and Python's
            value = builder.insert_value(value, value.type.elements[owner](None), owner)
    return value


call_choose, call_feedback, call_signal, call_policy = map(
    _caller, (CHOOSE, LEARN, SIGNAL, POLICY)
)  # REWARD is as LEARN


@intrinsic
def _received(typing: Any, pointer: Any) -> Any:
    """Read the arguments that the loop has left on its stack."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(builder.bitcast(values[0], context.get_value_type(pointer.dtype).as_pointer()))

    return pointer.dtype(pointer), generate


def _entry(function: Any, door: Door) -> Any:
    """Make the function's side of a door."""

    def with_result(arguments: Any) -> float:
        try:
            return function(*_received(arguments))
        except Exception:
            return math.nan

    def without_result(arguments: Any) -> float:
        try:
            function(*_received(arguments))
        except Exception:
            return math.nan
        return 0.0

    return with_result if door.has_result else without_result


def _compiler(door: Door) -> Any:
    return functools.partial(numba.cfunc, numba.float64(numba.types.CPointer(numba.types.Tuple(door.arguments))))


@functools.cache
def built_in(function: Callable[..., Any], door: Door) -> Any:
    """Compile one of the package's `inline` functions for a door, and cache it on disk."""
    return cached(_compiler(door), _entry(function, door), door.name)


def compiled(function: Callable[..., Any], door: Door) -> Any:
    """Compile a user's function for a door. Its `address` is good for as long as the result is kept."""
    return _compiled(_Frozen(getattr(function, "py_func", function)), door)


class _Frozen:
    """A function with the values that numba will freeze into it, so that a changed global compiles it anew."""

    def __init__(self, function: Any) -> None:
        self.function = function
        named = [function.__globals__.get(name) for name in sorted(_names(function.__code__))]
        enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
        self.values = [*named, *enclosed, *(function.__defaults__ or ())]  # kept, so that no other gets their ids
        self.key = function.__code__, *map(_key, self.values)

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Frozen) and self.key == other.key


def _names(code: types.CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(inner) for inner in code.co_consts if isinstance(inner, types.CodeType)))


def _key(value: object) -> Hashable:
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    return repr(value) if np.isscalar(value) else id(value)


@functools.lru_cache(_KEPT)
def _compiled(frozen: _Frozen, door: Door) -> Any:
    function = frozen.function
    try:
        inspect.signature(function).bind(*door.arguments)
    except TypeError:
        raise ValueError(f"{described(function, door)} must take ({door.takes}){place(function)}") from None
    dispatcher: Any = numba.njit(boundscheck=True)(function)
    omitted = list(inspect.signature(function).parameters.values())[len(door.arguments) :]
    try:
        dispatcher.compile((*door.arguments, *(numba.types.Omitted(each.default) for each in omitted)))
    except Exception as error:  # not all of numba's are NumbaErrors
        raise ValueError(_refusal(function, door, error)) from None
    result = dispatcher.nopython_signatures[0].return_type
    if door.has_result and not isinstance(result, numba.types.Integer | numba.types.Float | numba.types.Boolean):
        raise ValueError(f"{described(function, door)} must always {door.must}, but gives {result}{place(function)}")
    return _compiler(door)()(_entry(dispatcher, door))


def described(function: Any, door: Door) -> str:
    """Name a function for a message."""
    return f"the {door.name} function {function.__name__!r}"


def place(function: Any, line: int | None = None) -> str:
    """Point to a line of a function's file as a traceback does; by default its first."""
    path, line = function.__code__.co_filename, line or function.__code__.co_firstlineno
    return f'\n  File "{path}", line {line}\n    {linecache.getline(path, line).strip()}'.rstrip()


def _refusal(function: Any, door: Door, error: Exception) -> str:
    """Cut numba's message, which can fill several screens, to its cause and the line."""
    text = re.sub(r"\x1b\[\d+m", "", str(error))
    lines = [line.strip() for line in text.splitlines() if line.strip() and not line.startswith("Failed in ")]
    cause = lines[0] if lines else type(error).__name__
    if cause.endswith("found for signature:"):
        cause = f"there is no {lines[1].removeprefix('>>> ')}"
    elif cause.startswith("Unknown attribute") and (kind := re.search("of type (Decision|Feedback)", cause)):
        fields = (Decision if kind[1] == "Decision" else Feedback)._fields
        cause = f"{cause[: kind.end()]}, which has {', '.join(fields)}"
    elif cause.startswith("Untyped global name") and "'function'" in cause:
        cause = f"{cause.split(':')[0]}; put @numba.njit on a function that it calls"
    file = re.escape(Path(function.__code__.co_filename).name)
    found = re.search(rf'{file}(?:", line | \(|:)(\d+)', text)
    return f"numba cannot compile {described(function, door)}: {cause:.300}{place(function, found and int(found[1]))}"
