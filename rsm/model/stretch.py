"""Wider intervals where a model has been missing its sites by more than it expected to."""

from dataclasses import dataclass

import numpy as np

from rsm.checks import Array
from rsm.gp.process import Process
from rsm.observe.noise import Noise, smooth

_LEAST_FREEDOM = 5  # half degrees of freedom in all, below which the errors are noise and say nothing of the model
_LEAST_SQUARE = 1e-3  # an error smaller than this is luck, and its logarithm would mislead
_MOST = 25.0  # times the variance: a few errors cannot justify more


@dataclass(frozen=True)
class Stretch:
    """A smooth surface through the squared leave-one-out errors, each over its expected variance.

    One process cannot be rough on a ridge and calm beside it, so its intervals are too narrow on the ridge. They are
    never made narrower, since the parameters were fitted to those same errors.
    """

    squares: Noise

    @classmethod
    def of(cls, process: Process) -> "Stretch | None":
        """Each error counts as far as the model, and not noise, explains it."""
        error, total = process.surprises
        half_freedom = np.square(np.maximum(1 - process.multiplier * process.values.noise / total, 0)) / 2
        if half_freedom.sum() < _LEAST_FREEDOM:
            return None
        return cls(
            smooth(process.values.x, process.structure.frame.levels, error**2 / total + _LEAST_SQUARE, half_freedom)
        )

    def __call__(self, points: Array) -> Array:
        level, process = self.squares.level, self.squares.process
        return np.sqrt(np.clip(level * np.exp(process.mean(points) if process else np.zeros(len(points))), 1, _MOST))
