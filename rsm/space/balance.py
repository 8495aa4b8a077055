"""Linear equalities between factors, such as a mixture that adds to 1, and the nearest points that meet them."""

import ast
import math

import numpy as np

from rsm.checks import Array
from rsm.errors import InputError
from rsm.space.coding import Coding
from rsm.space.rules import Columns, Rule

_DEPENDENT = 1e-14  # of the largest eigenvalue: equalities that pinned factors leave alike
_PROBES, _STRAIGHT = 32, 1e-9  # points at which an equality is tried, and how closely it must then be linear


class Balance:
    """The linear equalities among some rules. ``slopes`` is (equalities, factors), by code, and 0 for a choice."""

    def __init__(self, coding: Coding, rules: list[Rule]) -> None:
        self._coding, self._equalities, slopes = coding, list[tuple[Rule, ast.AST]](), []
        self._low, self._high = coding.from_unit(coding.whole)
        self._whole = np.array([axis.count < math.inf for axis in coding.axes.values()])
        for rule in rules:
            for equality in rule.equalities:
                found = self._slopes(rule, equality) if equality in rule.clauses else None
                if found is None:
                    self._require_discrete(rule, equality)
                elif found.any():
                    self._equalities.append((rule, equality))
                    slopes.append(found)
        self.slopes = np.reshape(slopes, (-1, len(coding)))
        self._sizes = np.abs(self.slopes * (self._high - self._low)).max(1)
        self._normals = self.slopes * (self._high - self._low) / self._sizes[:, None]
        self._inverse = np.linalg.pinv(self._normals)

    def keeps(self, clause: ast.AST) -> bool:
        """Whether a clause is one of these equalities."""
        return any(clause is equality for _, equality in self._equalities)

    def keeps_all(self, rule: Rule) -> bool:
        """Whether a rule has nothing but such clauses."""
        return all(map(self.keeps, rule.clauses))

    def _require_discrete(self, rule: Rule, equality: ast.AST) -> None:
        """Among whole numbers and levels, trying settings will find those that meet any equality."""
        axes = self._coding.axes
        if real := [name for name in rule.names_in(equality) if name in axes and axes[name].count == math.inf]:
            raise InputError(
                f"the rule {rule.text!r}: an equality in the real factor {real[0]!r} must be linear, and always apply; "
                "allow a narrow range instead, or work that factor out in the simulator"
            )

    def _columns(self, codes: Array) -> Columns:
        return {name: axis.values(codes[:, i]) for i, (name, axis) in enumerate(self._coding.axes.items())}

    def _residual(self, rule: Rule, equality: ast.AST, codes: Array) -> Array:
        return np.broadcast_to(rule.residual(equality, self._columns(codes)), len(codes))

    def _residuals(self, codes: Array) -> Array:
        """(points, equalities), each in units of its largest term's range."""
        return np.column_stack([self._residual(*equality, codes) for equality in self._equalities]) / self._sizes

    def _slopes(self, rule: Rule, equality: ast.AST) -> Array | None:
        """``None`` unless they are the same everywhere."""
        starts = self._coding.from_unit(np.random.default_rng(0).random((_PROBES, len(self._coding))))
        here, slopes = self._residual(rule, equality, starts), np.zeros(starts.shape)
        for i in np.flatnonzero(~self._coding.labelled):
            ends = np.where(np.arange(len(self._coding)) == i, self._high + (self._high - self._low), starts)
            with np.errstate(invalid="ignore"):
                slopes[:, i] = (self._residual(rule, equality, ends) - here) / (ends - starts)[:, i]
        effects = slopes * (self._high - self._low)
        straight = np.isfinite(effects).all() and np.ptp(effects, axis=0).max() <= _STRAIGHT * np.abs(effects).max()
        return slopes[0] if straight else None

    def restored(self, unit: Array, held: np.ndarray | bool = False) -> Array:
        """Rounded points, moved onto the equalities as far as the factors that are not ``held`` can do that.

        Each pass projects onto them by least squares, and then pins the factors that passed a bound (Michelot 1986),
        or else rounds and pins one integer factor.
        """
        if not self._equalities:
            return self._coding.rounded(unit)
        codes = self._coding.nearest(unit)
        free = np.broadcast_to(self.slopes.any(0) & ~np.asarray(held), codes.shape).copy()
        rows = np.arange(len(codes))
        while len(rows):
            target = codes[rows] - self._correction(codes[rows], free[rows])
            within = np.clip(target, self._low, self._high)
            pinned, integers = within != target, free[rows] & self._whole
            pinned |= ~pinned.any(1, keepdims=True) & integers & (integers.cumsum(1) == 1)
            codes[rows] = np.where(pinned & self._whole, np.round(within), within)
            free[rows] &= ~pinned
            rows = rows[pinned.any(1)]
        return self._coding.to_unit(codes)

    def _correction(self, codes: Array, free: np.ndarray) -> Array:
        """The least move of the free factors, each measured by its range, that accounts for the residuals."""
        normals = self._normals * free[:, None]
        pulls = (
            np.linalg.pinv(normals @ normals.swapaxes(1, 2), _DEPENDENT, hermitian=True)
            @ self._residuals(codes)[..., None]
        )
        return (self._high - self._low) * (normals * pulls).sum(1)

    def flattened(self, unit: Array) -> Array:
        """Points projected onto the equalities, where scales are linear, without rounding and whatever the bounds."""
        if not self._equalities:
            return unit
        codes = self._coding.from_unit(np.where(self._coding.labelled, np.clip(unit, 0, 1), unit))
        return unit - self._residuals(codes) @ self._inverse.T
