"""One run's variance as a smooth function of the setting."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.special import digamma, polygamma

from rsm.checks import Array
from rsm.gp.frame import Frame
from rsm.gp.kernels import KERNELS
from rsm.gp.posterior import Posterior
from rsm.gp.process import Process
from rsm.gp.solvers import Values
from rsm.gp.structure import Structure
from rsm.gp.trend import Trend
from rsm.space.levels import Levels, unfolded

_NEWTON_STEPS = 3
_POOLS = 200  # more sites than this are pooled into so many
_NO_FREEDOM = 1e-3  # an estimate with less says nothing
_ROUNDING = 1e-20  # of the largest variance: smaller ones are ties
_QUIETEST = 0.05  # of the median variance. Ties on a plateau would else be all that a surface is fitted to
_HEAVY_TAILS = 0.3  # the prior spread of a log multiplier, which lets s² scatter more than that of normal runs
_WIDEST = 1.0  # the most variance of the log that raises a prediction, far from any site


@dataclass(frozen=True)
class Noise:
    """``level`` times the exponential of a second process, if there is one."""

    level: float
    process: Process | None = None

    def times(self, multiplier: float) -> "Noise":
        """At another level."""
        return Noise(multiplier * self.level, self.process)

    def __call__(self, points: Array) -> Array:
        if self.process is None:
            return np.full(len(points), self.level)
        mean, variance = self.process.moments(points)
        return self.level * np.exp(mean + np.minimum(variance, _WIDEST) / 2)


def plain_structure(frame: Frame, kernel: str = "matern52") -> Structure:
    """An even process about a constant, for a surface that only serves another."""
    return Structure(KERNELS[kernel], Trend.weighed(0, frame), frame)


def _pooled(x: Array, levels: Levels, variance: Array, half: Array) -> tuple[Array, Array, Array]:
    """Neighbouring sites as one. Noise varies slowly, and its estimates are rough, so little is lost."""
    hubs = x[np.random.default_rng(0).permutation(len(x))[:_POOLS]]
    cell = KDTree(unfolded(hubs, levels)).query(unfolded(x, levels))[1]
    total = np.bincount(cell, half)
    centres = np.column_stack([np.bincount(cell, half * column) for column in x.T]) / total[:, None]
    return np.where(levels or 0, hubs[: len(centres)], centres), np.bincount(cell, half * variance) / total, total


def smooth(x: Array, levels: Levels, variance: Array, half_freedom: Array, like: Noise | None = None) -> Noise:
    """Smooth variance estimates s² that each have 2h degrees of freedom. Sites with h = 0 only borrow.

    log s² − ψ(h) + log h is unbiased for the log variance and has variance ψ′(h). That normal approximation sets the
    parameters, unless ``like`` gives them. Newton's method then moves to the mode under the exact gamma likelihood,
    which uses few replicates better and does not need normal runs to find their variance.
    """
    used = half_freedom > _NO_FREEDOM
    x, variance, half = x[used], variance[used], half_freedom[used]
    if not variance.any():
        return Noise(0.0)
    if len(x) > _POOLS:
        x, variance, half = _pooled(x, levels, variance, half)
    if len(x) < 3 or (like and not like.process):
        return Noise(float(np.average(variance, weights=half)))
    variance = np.maximum(variance, _QUIETEST * np.median(variance[variance > _ROUNDING * variance.max()]))
    level, shape = float(np.exp(np.log(variance).mean())), np.maximum(half, 0.5)
    values = Values(x, np.log(variance / level) - digamma(shape) + np.log(shape), polygamma(1, shape) * shape / half)
    if like and like.process:
        structure, parameters = like.process.structure, like.process.parameters
    else:
        structure = plain_structure(Frame.around(x, levels))
        posterior = Posterior(structure, values, _HEAVY_TAILS)
        parameters = posterior.mode(starts=1).parameters[:-1]
    process = Process(structure, parameters, values)
    for _ in range(_NEWTON_STEPS):
        fitted = process.fitted()
        ratio = variance / level * np.exp(-fitted)
        curvature = np.maximum(ratio, 1)
        process = Process(structure, parameters, Values(x, fitted + (ratio - 1) / curvature, 1 / (half * curvature)))
    return Noise(level, process)
