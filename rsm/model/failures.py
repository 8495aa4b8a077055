"""Where runs fail."""

import numpy as np
from scipy.spatial import KDTree
from scipy.special import bdtrc, ndtr

from rsm.checks import Array
from rsm.gp.frame import Frame
from rsm.gp.posterior import Posterior
from rsm.gp.solvers import Values
from rsm.observe.noise import plain_structure
from rsm.observe.sites import group
from rsm.space.levels import Levels

_MARGIN = 0.1  # a failure rate this much above the safest sites' counts as failing often
_SAFEST = 5  # the safest one in so many sites give that rate
_PREDICTABLE = 2.0  # the gain in log probability at which neighbours predict failures
_BY_CHANCE = 0.02  # that any site would fail as often as the worst one did
_MOST_ODDS = 10  # times less likely than on average that a site is predicted to fail, or to succeed
_NEIGHBOURS, _TRUSTED = 12, 0.75  # the nearest runs that vouch for a setting, and the safety that it needs besides


class Failures:
    """A process through each site's share of failed runs.

    Failures that strike everywhere alike say nothing of the settings, and must not steer the search. They count as
    ``located`` only if neighbours predict them, or if one site fails more often than chance allows. They are
    ``avoidable`` if, besides, the safest sites have none.
    """

    def __init__(self, points: Array, failed: np.ndarray, levels: Levels = ()) -> None:
        self.located, self.avoidable, self.tolerated = False, False, 1.0
        if not failed.any() or failed.all():
            return
        x, site = group(points)
        if len(x) < 2:
            return
        runs, failures, rate = np.bincount(site), np.bincount(site, failed), failed.mean()
        self._rate, self._scale = rate, np.sqrt(rate * (1 - rate))
        values = Values(x, (failures / runs - rate) / self._scale, 1 / runs)
        posterior = Posterior(plain_structure(Frame.around(x, levels), "matern32"), values, noise_spread=1)
        self._process = posterior.process(posterior.sketch.mode().parameters)
        guess = failures / runs - self._scale * self._process.solver.leave_one_out()[0]
        guess = np.clip(guess, rate / _MOST_ODDS, 1 - (1 - rate) / _MOST_ODDS)
        gain = failures @ np.log(guess / rate) + (runs - failures) @ np.log((1 - guess) / (1 - rate))
        self.located = bool(gain > _PREDICTABLE or bdtrc(failures - 1, runs, rate).min() < _BY_CHANCE / len(x))
        if self.located:
            safest = np.argsort(self._process.fitted(), kind="stable")[: max(1, len(x) // _SAFEST)]
            self.avoidable = not failures[safest].any()
            self.tolerated = float(failures[safest].sum() / runs[safest].sum()) + _MARGIN
            self._tree, self._failed = KDTree(self._scaled(points)), failed

    def _scaled(self, points: Array) -> Array:
        return self._process.prior.place(points).coordinates.T

    def safety(self, points: Array) -> Array:
        """The probability that a setting does not fail often."""
        if not self.located:
            return np.ones(len(points))
        mean, variance = self._process.moments(points)
        return ndtr(((self.tolerated - self._rate) / self._scale - mean) / np.sqrt(variance))

    def trusted(self, points: Array) -> np.ndarray:
        """Whether a setting may be recommended. The process blurs sharp edges, so the nearest runs must agree."""
        if not self.located:
            return np.ones(len(points), bool)
        nearest = self._tree.query(self._scaled(points), min(_NEIGHBOURS, len(self._failed)))[1]
        return (self.safety(points) >= _TRUSTED) & (self._failed[nearest].mean(1) <= self.tolerated - _MARGIN / 2)
