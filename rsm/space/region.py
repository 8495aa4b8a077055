"""The settings that some rules allow: an even sample of them, and the way back from any other."""

from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from rsm.checks import Array
from rsm.errors import InputError
from rsm.space.balance import Balance
from rsm.space.coding import Coding
from rsm.space.filling import fill
from rsm.space.levels import unfolded
from rsm.space.rules import Rule

_ANCHORS, _HALVINGS = 512, 14  # the points that others retreat towards; they stop within 2⁻¹⁴ of the way from the edge


class Region:
    """Of a group of factors that rules tie together. ``columns`` says where they stand among all the factors.

    Its points have those factors alone.
    """

    def __init__(self, coding: Coding, rules: list[Rule], columns: list[int]) -> None:
        self.coding, self.rules, self.columns = coding, rules, columns
        self.balance = Balance(coding, rules)

    def shortfalls(self, unit: Array) -> Array:
        """Of each rule at the nearest setting to each point, (rules, points)."""
        values = self.coding.columns(unit)
        return np.array([rule.shortfall(values) for rule in self.rules])

    def allows(self, unit: Array) -> np.ndarray:
        """Whether the nearest setting to each point breaks no rule."""
        return np.count_nonzero(self.shortfalls(unit), axis=0) == 0

    def admitted(self, unit: Array) -> Array:
        """Rounded points, of which each that breaks a rule has retreated towards the nearest of `even`."""
        unit, broken = unit.copy(), ~self.allows(unit)
        if broken.any():
            targets, anchors = self.balance.restored(unit[broken]), self.even[:_ANCHORS]
            nearest = cdist(*(unfolded(points, self.coding.levels) for points in (targets, anchors))).argmin(1)
            unit[broken] = self.towards(anchors[nearest], targets)
        return unit

    def towards(self, anchors: Array, targets: Array) -> Array:
        """From allowed anchors, as far to their targets as bisection finds allowed. A level changes half-way."""
        reached, rows = targets.copy(), ~self.allows(targets)
        if not rows.any():
            return reached
        start, end, unordered = anchors[rows], targets[rows], np.greater(self.coding.levels, 0)
        best, share = start, np.zeros((len(start), 1))
        for stride in 0.5 ** np.arange(1, _HALVINGS + 1):
            way = np.where(unordered, share + stride > 0.5, share + stride)
            trial = self.balance.restored(start + way * (end - start), held=start == end)
            allowed = self.allows(trial)[:, None]
            best, share = np.where(allowed, trial, best), share + stride * allowed
        reached[rows] = best
        return reached

    @cached_property
    def even(self) -> Array:
        """Points spread evenly over the region, in random order: all of them, if they can be listed."""
        grid = self.coding.grid()
        points = fill(self.coding, self.rules) if grid is None else grid
        if not len(points := points[self.allows(points)]):
            rules = " and ".join(repr(rule.text) for rule in self.rules)
            raise InputError(f"no setting was found that meets {rules}; loosen that, or widen the factors' ranges")
        return np.random.default_rng(0).permutation(points)
