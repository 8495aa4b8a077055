"""An even sample of the settings that rules allow, however small a share of the box they are.

It is subset simulation (Au and Beck 2001). Walkers fill the box, or the plane on which the equalities hold. Those that
miss the rules by least are copied, and all then wander under a flat density, never missing by more than those did.
"""

import numpy as np

from rsm.checks import Array
from rsm.space.balance import Balance
from rsm.space.coding import Coding
from rsm.space.factors import Factor
from rsm.space.rules import Rule

_WALKERS, _SURVIVING = 2048, 0.25
_MOST_STAGES = 200  # enough for a mixture of all the factors
_STUCK, _PATIENCE = 0.999, 3  # of the last stage's miss, in so many stages running: nothing will meet the rules
_VANISHED = 1e-12  # a miss that may be rounding, where the region has no volume
_STEPS, _LAST_STEPS = 6, 40  # in a stage and at the end, besides one for each factor


class _Walkers:
    """Their positions are on the unit cube, and not rounded. A factor in an equality has a linear scale."""

    def __init__(self, coding: Coding, rules: list[Rule]) -> None:
        self._balanced = Balance(coding, rules).slopes.any(0)
        scales = {name: coding.axes[name].scale for name in np.compress(self._balanced, coding.names).tolist()}
        linear = {name: Factor(scale.low, scale.high, integer=scale.integer) for name, scale in scales.items()}
        self.coding, self._rng = Coding(coding.declared | linear), np.random.default_rng(0)
        self.balance = Balance(self.coding, rules)
        self._clauses = [(r, clause) for r in rules for clause in r.clauses if not self.balance.keeps(clause)]
        self._box = np.transpose([axis.stretch(np.array([0.0, 1.0])) for axis in self.coding.axes.values()])
        uniform = self._rng.random((_WALKERS, len(coding)))
        self.points = self.balance.flattened(self._box[0] + uniform * np.ptp(self._box, axis=0))
        self._units = [np.median(row[row > 0]) if row.any() else 1.0 for row in self._shortfalls(self.points)]
        self.misses = self._misses(self.points)

    def _shortfalls(self, points: Array) -> Array:
        columns = self.coding.columns(points) if self._clauses else {}
        each = [np.broadcast_to(rule.shortfall(columns, clause), len(points)) for rule, clause in self._clauses]
        return np.reshape(each, (-1, len(points)))

    def _misses(self, points: Array) -> Array:
        """Each clause counts in units of its usual shortfall. Only an equality can lead outside the box."""
        outside = np.abs(points - np.clip(points, *self._box))
        misses = np.reciprocal(self._units) @ self._shortfalls(points) + outside.sum(1)
        return np.where(outside[:, ~self._balanced].any(1), np.inf, misses)

    def keep(self, bar: float) -> None:
        """Replace those that miss by more than a bar with copies of the others."""
        rows = np.resize(np.flatnonzero(self.misses <= bar), _WALKERS)
        self.points, self.misses = self.points[rows], self.misses[rows]

    def wander(self, bar: float, steps: int) -> None:
        """Metropolis steps along the differences between walkers (ter Braak 2006), in all factors or in a few."""
        rng, (count, d) = self._rng, self.points.shape
        for step in range(steps):
            moves = self.points[rng.permutation(count)] - self.points[rng.permutation(count)]
            moves *= 10 ** rng.uniform(-1, 0, (count, 1))
            moves *= min(1, 2 / d**0.5) if step % 2 else rng.random((count, d)) < 1.5 / d
            trials = self.balance.flattened(self.points + moves)
            misses = self._misses(trials)
            accepted = misses <= bar
            self.points[accepted], self.misses[accepted] = trials[accepted], misses[accepted]


def fill(coding: Coding, rules: list[Rule]) -> Array:
    """Rounded points, of which those that break no rule are the sample."""
    walkers, bar, stuck = _Walkers(coding, rules), np.inf, 0
    for _ in range(_MOST_STAGES):
        lower = walkers.misses[walkers.misses < bar]
        last, bar = bar, float(min(np.quantile(walkers.misses, _SURVIVING), lower.max())) if len(lower) else bar
        stuck = stuck + 1 if bar > _STUCK * last else 0
        walkers.keep(bar)
        walkers.wander(bar, len(coding) + (_STEPS if bar else _LAST_STEPS))
        if bar < _VANISHED or stuck == _PATIENCE:
            break
    return coding.to_unit(walkers.coding.nearest(walkers.balance.restored(walkers.points)))
