"""Where runs fail."""

import numpy as np
from scipy.spatial import KDTree
from scipy.special import bdtrc, ndtr

from rsm.checks import Array
from rsm.model.posterior import Posterior
from rsm.model.process import Process
from rsm.model.sites import group
from rsm.model.trend import Trend

_MARGIN = 0.1  # a failure rate this much above the safest sites' counts as failing often
_NEIGHBOURS = 12


class Failures:
    """A process through each site's share of failed runs.

    Failures that strike everywhere alike say nothing of the settings, and must not steer the search. They count as
    ``located`` only if neighbours predict them, or if one site fails more often than chance allows.
    """

    def __init__(self, points: Array, failed: np.ndarray) -> None:
        self.located, self.tolerated = False, 1.0
        if not failed.any() or failed.all():
            return
        x, site = group(points)
        if len(x) < 2:
            return
        runs, failures = np.bincount(site), np.bincount(site, failed)
        self._rate = failed.mean()
        self._scale = np.sqrt(self._rate * (1 - self._rate))
        posterior = Posterior(
            "matern32", x, (failures / runs - self._rate) / self._scale, 1 / runs, 1, Trend("constant", x)
        )
        self._process = Process(posterior, posterior.sketch.mode())
        guess = failures / runs - self._scale * self._process.leave_one_out()[0]
        guess = np.clip(guess, self._rate / 10, 1 - (1 - self._rate) / 10)
        gain = failures @ np.log(guess / self._rate) + (runs - failures) @ np.log((1 - guess) / (1 - self._rate))
        self.located = bool(gain > 2 or bdtrc(failures - 1, runs, self._rate).min() < 0.02 / len(x))
        if self.located:
            safest = np.argsort(self._moments(x)[0], kind="stable")[: max(1, len(x) // 5)]
            self.tolerated = float(failures[safest].sum() / runs[safest].sum()) + _MARGIN
            self._tree, self._failed = KDTree(points / self._process.length_scales), failed

    def _moments(self, points: Array) -> tuple[Array, Array]:
        mean, variance = self._process.moments(points)
        return self._rate + self._scale * mean, self._scale * np.sqrt(variance)

    def safety(self, points: Array) -> Array:
        """The probability that a setting does not fail often."""
        if not self.located:
            return np.ones(len(points))
        mean, std = self._moments(points)
        return ndtr((self.tolerated - mean) / std)

    def trusted(self, points: Array) -> np.ndarray:
        """Whether a setting may be recommended. The process blurs sharp edges, so the nearest runs must agree."""
        if not self.located:
            return np.ones(len(points), bool)
        nearest = self._tree.query(points / self._process.length_scales, min(_NEIGHBOURS, len(self._failed)))[1]
        return (self.safety(points) >= 0.75) & (self._failed[nearest].mean(1) <= self.tolerated - _MARGIN / 2)
