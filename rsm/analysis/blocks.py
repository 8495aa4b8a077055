"""Constant offsets between batches of runs."""

import numpy as np

from rsm.checks import Array
from rsm.model.posterior import Posterior
from rsm.model.process import Process
from rsm.model.sites import collapse


def block_offsets(points: Array, values: Array, block: np.ndarray) -> Array:
    """Each block's offset from block 0, by generalised least squares under a process for the shared surface."""
    parts = [collapse(points[block == number], values[block == number]) for number in range(block.max() + 1)]
    x, mean, variance, count = (
        np.concatenate([getattr(p, name) for p in parts]) for name in ("x", "mean", "variance", "count")
    )
    basis = np.repeat(np.eye(len(parts)), [len(part.x) for part in parts], axis=0)
    scale, freedom = mean.std() or 1.0, (count - 1).sum()
    noise = variance @ (count - 1) / freedom / scale**2 if variance.any() else 0.02
    spread = (2 / freedom) ** 0.5 if variance.any() else 2.5
    posterior = Posterior("matern52", x, (mean - mean.mean()) / scale, noise / count, spread, lambda _: basis)
    levels = Process(posterior, posterior.mode()).solution.coefficients
    return scale * (levels - levels[0])
