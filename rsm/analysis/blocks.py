"""Constant offsets between batches of runs."""

from dataclasses import dataclass

import numpy as np

from rsm.checks import Array
from rsm.gp import priors
from rsm.gp.covariance import Placed
from rsm.gp.frame import Frame
from rsm.gp.posterior import Posterior
from rsm.gp.solvers import Values
from rsm.gp.structure import Structure
from rsm.gp.trend import Trend
from rsm.model.splits import real_split
from rsm.observe.noise import plain_structure
from rsm.observe.sites import collapse, spread_of
from rsm.space.levels import Levels

_MOST_SITES = 1200  # over all blocks: offsets are few, and so many sites give them closely


@dataclass(frozen=True, kw_only=True)
class _Blocked(Structure):
    """A trend that is a level for each block, at the one set of sites that it was made for."""

    levels: Array

    def basis(self, features: Array, placed: Placed) -> Array:
        return self.levels


def block_offsets(points: Array, labels: Levels, values: Array, block: np.ndarray) -> Array:
    """Each block's offset from block 0, by generalised least squares under a process for the shared surface."""
    blocks = block.max() + 1
    usable = _ordinary(points, labels, values, block)
    parts = [collapse(points[usable & (block == k)], values[usable & (block == k)]) for k in range(blocks)]
    each = max(_MOST_SITES // blocks, 1)
    parts = [part.where(np.random.default_rng(0).permutation(len(part.x))[part.site] < each) for part in parts]
    x, mean, std, count = (np.concatenate([getattr(p, name) for p in parts]) for name in ("x", "mean", "std", "count"))
    scale, freedom = spread_of(mean) or 1.0, (count - 1).sum()
    if std.any():
        noise, spread = np.square(std / scale) @ (count - 1) / freedom, (2 / freedom) ** 0.5
    else:
        noise, spread = np.exp(priors.LOG_UNMEASURED_NOISE.mean), priors.LOG_UNMEASURED_NOISE.std
    plain, levels = (
        plain_structure(Frame.around(x, labels)),
        np.repeat(np.eye(blocks), [len(part.x) for part in parts], axis=0),
    )
    structure = _Blocked(plain.kernel, Trend(0, list(range(blocks)), np.zeros(blocks)), plain.frame, levels=levels)
    posterior = Posterior(structure, Values(x, (mean - mean.mean()) / scale, noise / count), spread)
    found = posterior.process(posterior.climb(posterior.layout.mean).parameters).solver.coefficients
    return scale * (found - found[0])


def _ordinary(points: Array, labels: Levels, values: Array, block: np.ndarray) -> np.ndarray:
    """Whether each run is no penalty. A split that leaves some block no run is that block's offset."""
    split = real_split(collapse(points, values, levels=labels))
    if split is None or set(block[~split.beyond(values)]) != set(block):
        return np.ones(len(values), bool)
    return ~split.beyond(values)
