"""Wider intervals where a model has been missing its sites by more than it expected to."""

from dataclasses import dataclass

import numpy as np

from rsm.checks import Array
from rsm.gp.covariance import GEOMETRIES
from rsm.gp.process import Process
from rsm.observe.noise import Noise, smooth

_LEAST_FREEDOM = 5  # half degrees of freedom in all, below which the errors are noise and say nothing of the model
_LEAST_SQUARE = 1e-3  # an error smaller than this is luck, and its logarithm would mislead
_MOST = 25.0  # times the variance: a few errors cannot justify more


@dataclass(frozen=True, eq=False)
class Widening:
    """A factor on a process's conditional standard deviation: ``overall``, times the root of any ``squares``.

    Those are a smooth surface through the squared leave-one-out errors, each over its expected variance. One process
    cannot be rough on a ridge and calm beside it, so its intervals are too narrow on the ridge. They are never made
    narrower, since the parameters were fitted to those same errors.
    """

    squares: Noise | None = None
    overall: float = 1.0

    @classmethod
    def of(cls, process: Process) -> "Widening":
        """Each error counts as far as the model, and not noise, explains it.

        A geometry's p parameters stay at their mode, which flatters a fit of n sites by (n + p)/(n − p) (Akaike 1970).
        """
        (error, total), layout = process.surprises, process.structure.layout
        fitted = min(sum(len(layout.priors[name]) for name in GEOMETRIES[process.structure.geometry]) / len(error), 0.5)
        overall = ((1 + fitted) / (1 - fitted)) ** 0.5
        half_freedom = np.square(np.maximum(1 - process.multiplier * process.values.noise / total, 0)) / 2
        if half_freedom.sum() < _LEAST_FREEDOM:
            return cls(None, overall)
        levels = process.structure.frame.levels
        return cls(smooth(process.values.x, levels, error**2 / total + _LEAST_SQUARE, half_freedom), overall)

    def __call__(self, points: Array) -> Array:
        squares = np.full(len(points), self.squares.level if self.squares else 1.0)
        if self.squares and self.squares.process:
            squares *= np.exp(self.squares.process.mean(points))
        return self.overall * np.sqrt(np.clip(squares, 1, _MOST))
