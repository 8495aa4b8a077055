"""Where runs fail."""

from dataclasses import dataclass

import numpy as np

from rsm.checks import Array
from rsm.model.ensemble import Ensemble
from rsm.model.gate import Gate
from rsm.observe.sites import collapse
from rsm.space.levels import Levels

_MARGIN = 0.1  # a failure rate this much above the safest sites' counts as failing often


@dataclass(frozen=True)
class Failures:
    """The ``gate`` of failed runs, if some have failed and some have not. Up to the ``tolerated`` rate may fail.

    Failures that strike everywhere alike say nothing of the settings, and do not steer the search.
    """

    gate: Gate | None = None
    tolerated: float = 1.0

    @classmethod
    def of(cls, points: Array, failed: np.ndarray, levels: Levels = (), like: "Failures | None" = None) -> "Failures":
        """``like``, from fewer runs, lends its parameters."""
        if not failed.any() or failed.all():
            return cls()
        labels = collapse(points, failed.astype(float), levels=levels)
        gate = (like.gate.updated(labels) if like and like.gate else None) or Gate.fit(labels)
        return cls(gate) if gate.kind == "steady" else cls(gate, gate.least_rate() + _MARGIN)

    @property
    def located(self) -> Ensemble | None:
        """The chance of failing, if some settings fail more often than others."""
        return self.gate.ensemble if self.gate and self.gate.kind != "steady" else None

    def safety(self, points: Array) -> Array:
        """The probability that a setting does not fail often."""
        if self.located is None:
            return np.ones(len(points))
        return self.located.at(points).chance((None, self.tolerated))
