"""Rules between factors. They are stored with a study, so their text is parsed and walked, and never executed."""

import ast
import functools
import itertools
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from rsm.checks import Array
from rsm.errors import InputError
from rsm.space.factors import Choice, Factor

MAX_LENGTH, _SHOWN = 2000, 200  # characters
_DEEPEST = 150  # levels of a syntax tree: a sum of all factors fits, and Python's own limit is far off
_ROUNDING = 1e-12  # of the terms' size, so that 0.1 + 0.2 <= 0.3 holds
_UNDEFINED = 1e100  # the shortfall where a side is no number, as after a division by 0
_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|`([^`]*)`""")

_ARITHMETIC: dict[type, Callable[..., Array]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
}
_FUNCTIONS: dict[str, Callable[..., Array]] = {"abs": np.abs, "sqrt": np.sqrt, "log": np.log, "exp": np.exp}
_EXTREMES = {"min": np.minimum, "max": np.maximum}
_OPPOSITES: dict[type, type] = {ast.Lt: ast.GtE, ast.LtE: ast.Gt, ast.Eq: ast.NotEq}
_OPPOSITES |= {second: first for first, second in _OPPOSITES.items()}

Columns = Mapping[str, np.ndarray]
"""Each factor's values at some settings. Fixed ones have none."""


class _Refused(Exception):
    """Says what is wrong with a rule."""


class Rule:
    """One rule over ``declared`` factors and fixed values.

    Attributes
    ----------
    names
        The factors and fixed values that it names.
    clauses
        The parts that ``and`` joins, each of which must hold.
    equalities
        All its comparisons of numbers by ``==``, be they clauses or not.
    """

    def __init__(self, text: Any, declared: Mapping[str, Any]) -> None:
        self.text, self._declared = text, declared
        if not isinstance(text, str):
            raise InputError(f"a rule is text, as 'a + b <= 1', since it is stored with the study; got {text!r}")
        if len(text) > MAX_LENGTH:
            raise InputError(f"a rule of {len(text):,} characters is past the limit of {MAX_LENGTH:,}; split it")
        try:
            self._tree = self._condition(_parse(text), negated=False)
        except _Refused as cause:
            raise InputError(f"the rule {text[:_SHOWN]!r} {cause}") from None
        self.names = self.names_in(self._tree)
        if not self.names:
            raise InputError(f"the rule {text!r} names no factor; use some of {', '.join(declared)}")
        self.clauses = list(_conjuncts(self._tree))
        self.equalities = [node for node in ast.walk(self._tree) if self._is_equality(node)]

    def names_in(self, tree: ast.AST) -> list[str]:
        """In the order declared."""
        functions = [node.func for node in ast.walk(tree) if isinstance(node, ast.Call)]
        named = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and node not in functions}
        return [name for name in self._declared if name in named]

    # Checking. What comes out has no `not`, no `in` and no chains of comparisons.

    def _condition(self, node: ast.expr, negated: bool) -> ast.expr:
        match node:
            case ast.UnaryOp(ast.Not(), operand):
                return self._condition(operand, not negated)
            case ast.BoolOp(joint, parts):
                needs_all = isinstance(joint, ast.And) != negated
                return ast.BoolOp(ast.And() if needs_all else ast.Or(), [self._condition(p, negated) for p in parts])
            case ast.Compare(left, [ast.In() | ast.NotIn() as test], [ast.Tuple(items) | ast.List(items)]) if items:
                any_of = ast.BoolOp(ast.Or(), [ast.Compare(left, [ast.Eq()], [item]) for item in items])
                return self._condition(any_of, negated != isinstance(test, ast.NotIn))
            case ast.Compare(left, [test], [right]) if type(test) in _OPPOSITES:
                test = _OPPOSITES[type(test)]() if negated else test
                if self._is_text(left) or self._is_text(right):
                    self._check_labels(left, test, right)
                    return ast.Compare(left, [test], [right])
                return ast.Compare(self._arithmetic(left), [test], [self._arithmetic(right)])
            case ast.Compare(left, tests, others) if len(tests) > 1:
                sides = itertools.pairwise([left, *others])
                links: list[ast.expr] = [ast.Compare(a, [test], [b]) for test, (a, b) in zip(tests, sides, strict=True)]
                return self._condition(ast.BoolOp(ast.And(), links), negated)
            case ast.Name(name) if all(isinstance(value, bool) for value in self._values(name)):
                return self._condition(ast.Compare(node, [ast.NotEq()], [ast.Constant(0)]), negated)
        self._arithmetic(node)
        raise _Refused(f"is no comparison at {ast.unparse(node)!r}; write one such as 'a + b <= 1'")

    def _arithmetic(self, node: ast.expr) -> ast.expr:
        match node:
            case ast.Name() | ast.Constant(str()) if self._is_text(node):
                raise _Refused(f"does arithmetic on the text {ast.unparse(node)}; compare text with == or != alone")
            case ast.Name():
                return node
            case ast.Constant(int() | float() as number) if abs(number) < np.finfo(float).max.item():
                return node
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
                change = ast.Sub() if isinstance(sign, ast.USub) else ast.Add()
                return ast.BinOp(ast.Constant(0), change, self._arithmetic(operand))
            case ast.BinOp(left, operator, right) if type(operator) in _ARITHMETIC:
                return ast.BinOp(self._arithmetic(left), operator, self._arithmetic(right))
            case ast.Call(ast.Name(name), parts, []) if parts and name in (_EXTREMES if parts[1:] else _FUNCTIONS):
                return ast.Call(ast.Name(name), list(map(self._arithmetic, parts)), [])
            case ast.Compare(_, tests, _) if all(type(test) in _OPPOSITES for test in tests):
                return self._condition(node, negated=False)  # counts as 1 where it holds
        raise _Refused(
            f"is not arithmetic at {ast.unparse(node)!r}; use numbers, factors, + - * / // % **, "
            f"{', '.join([*_FUNCTIONS, *_EXTREMES])}, comparisons, and, or and not"
        )

    def _values(self, name: str) -> tuple[Any, ...]:
        """Those that a name can stand for; of a range, its ends."""
        if name not in self._declared:
            raise _Refused(
                f"names {name!r}, which is no factor; choose from {', '.join(self._declared)}. Put a level in quotes "
                "and an odd name in backticks, and bound a response with constraints="
            )
        declared = self._declared[name]
        if isinstance(declared, Factor):
            return declared.low, declared.high
        return declared.values if isinstance(declared, Choice) else (declared,)

    def _is_text(self, node: ast.expr) -> bool:
        if isinstance(node, ast.Name):
            return not all(isinstance(value, int | float) for value in self._values(node.id))
        return isinstance(node, ast.Constant) and isinstance(node.value, str)

    def _check_labels(self, left: ast.expr, test: ast.cmpop, right: ast.expr) -> None:
        simple = all(isinstance(side, ast.Name | ast.Constant) for side in (left, right))
        if not simple or not isinstance(test, ast.Eq | ast.NotEq):
            raise _Refused("does arithmetic on text; compare a choice with its levels by ==, != or in")
        for name, level in ((left, right), (right, left)):
            if isinstance(name, ast.Name):
                values = self._values(name.id)
                varies = isinstance(self._declared[name.id], Factor | Choice)
                if varies and isinstance(level, ast.Constant) and level.value not in values:
                    raise _Refused(f"compares {name.id} with {level.value!r}, which is not one of its levels")

    def _is_equality(self, node: ast.AST) -> bool:
        if not isinstance(node, ast.Compare) or not isinstance(node.ops[0], ast.Eq):
            return False
        return not self._is_text(node.left) and not self._is_text(node.comparators[0])

    # Evaluating.

    def shortfall(self, columns: Columns, clause: ast.expr | None = None) -> Array:
        """0 where the rule holds, or one of its clauses. Elsewhere it grows with the distance from that."""
        with np.errstate(all="ignore"):
            return self._shortfall(clause or self._tree, columns)

    def residual(self, equality: ast.AST, columns: Columns) -> Array:
        """The left side less the right."""
        with np.errstate(all="ignore"):
            return self._value(_difference(equality), columns)

    def _value(self, node: ast.expr, columns: Columns) -> Array:
        match node:
            case ast.Name(name) if name not in columns:
                return self._value(ast.Constant(self._declared[name]), columns)
            case ast.Name(name):
                return columns[name] if self._is_text(node) else columns[name].astype(float)
            case ast.Constant(constant):
                return np.array(constant, dtype=float if isinstance(constant, int | float) else object)
            case ast.BinOp(left, operator, right):
                return _ARITHMETIC[type(operator)](self._value(left, columns), self._value(right, columns))
            case ast.Call(ast.Name(name), parts):
                values = [self._value(part, columns) for part in parts]
                return functools.reduce(_EXTREMES[name], values) if name in _EXTREMES else _FUNCTIONS[name](*values)
        return 1.0 * (self._shortfall(node, columns) == 0)

    def _size(self, node: ast.expr, columns: Columns) -> Array:
        """The value if no terms cancelled, to which its rounding error is in proportion."""
        match node:
            case ast.Name(name) if isinstance(factor := self._declared[name], Factor):
                return np.abs(columns[name]) + abs(factor.low)
            case ast.BinOp(left, ast.Add() | ast.Sub(), right):
                return self._size(left, columns) + self._size(right, columns)
            case ast.BinOp(left, ast.Mult(), right):
                return self._size(left, columns) * self._size(right, columns)
            case ast.BinOp(left, ast.Div(), right):
                return self._size(left, columns) / np.abs(self._value(right, columns))
        return np.abs(self._value(node, columns))

    def _shortfall(self, node: ast.expr, columns: Columns) -> Array:
        if isinstance(node, ast.BoolOp):
            joint = np.add if isinstance(node.op, ast.And) else np.minimum
            return functools.reduce(joint, [self._shortfall(part, columns) for part in node.values])
        assert isinstance(node, ast.Compare)
        left, test, right = node.left, type(node.ops[0]), node.comparators[0]
        if self._is_text(left) or self._is_text(right):
            return 1.0 * ((self._value(left, columns) == self._value(right, columns)) != (test is ast.Eq))
        excess = self._value(_difference(node), columns) * (-1 if test in (ast.Gt, ast.GtE) else 1)
        rounding = _ROUNDING * self._size(_difference(node), columns)
        equal = np.abs(excess) <= rounding
        if test in (ast.Eq, ast.NotEq):
            holds = equal == (test is ast.Eq)
        else:
            holds = np.where(equal, test in (ast.LtE, ast.GtE), excess < 0)
        missed = np.where(equal, rounding + np.finfo(float).tiny, np.abs(excess))
        return np.where(np.isfinite(excess), np.where(holds, 0, missed), _UNDEFINED)


def _parse(text: str) -> ast.expr:
    """A name in backticks goes through the parser as a plain one, and is then put back."""
    odd: dict[str, str] = {}

    def plain(found: re.Match[str]) -> str:
        if found[1] is None:
            return found[0]
        odd[stand_in := f"_quoted_{len(odd)}_"] = found[1]
        return stand_in

    try:
        tree = ast.parse(f"({_QUOTED.sub(plain, text)}\n)", mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise _Refused(
            "cannot be read; write it as 'a + b <= 1', with == for equal and odd names in backticks"
        ) from None
    level: list[ast.AST] = [tree]
    for _ in range(_DEEPEST):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise _Refused(f"is nested past the limit of {_DEEPEST} levels; split it")
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = odd.get(node.id, node.id)
    return tree


def _conjuncts(node: ast.expr) -> Iterator[ast.expr]:
    if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And):
        for part in node.values:
            yield from _conjuncts(part)
    else:
        yield node


def _difference(comparison: Any) -> ast.expr:
    return ast.BinOp(comparison.left, ast.Sub(), comparison.comparators[0])
