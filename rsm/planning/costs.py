"""What a run costs at each setting, in seconds or in the user's own units."""

import numpy as np
from scipy.special import ndtr

from rsm.checks import Array
from rsm.model.smooth import fit_guide
from rsm.observe.likelihoods.normal import Normal
from rsm.observe.sites import collapse
from rsm.space.levels import Levels

_MOST_MODELLED = 120  # runs: a cost is wanted to a tenth or so, and is fitted anew for every plan
_CHEAPEST = 1e-3  # of the dearest run, so that one which was free does not seem to be worth making for ever
_PRIOR_SCATTER = 0.5  # the standard deviation of a log cost, with the weight of one run
_MULTIPLES = np.geomspace(1, 1000, 400)  # of the median cost, among which a margin is sought


class Costs:
    """The logarithm of a cost is a Gaussian process over the settings, with a scatter that is the same everywhere."""

    def __init__(self, points: Array, amounts: Array, levels: Levels) -> None:
        logs = np.log(np.maximum(amounts, max(_CHEAPEST * amounts.max(), np.finfo(float).tiny)))
        modelled = np.unique(np.linspace(0, len(logs) - 1, _MOST_MODELLED).round().astype(int))
        sites = collapse(points[modelled], logs[modelled], levels=levels)
        self._level = float(logs.mean())
        self._model = fit_guide(sites, Normal()) if np.ptp(sites.mean) else None
        residuals = logs - self._log_median(points)
        self._multiples = np.exp(residuals)
        self._scatter = float(np.sqrt((residuals @ residuals + _PRIOR_SCATTER**2) / (len(logs) + 1)))

    def _log_median(self, points: Array) -> Array:
        return self._model.mean(points) if self._model else np.full(len(points), self._level)

    def mean(self, points: Array) -> Array:
        """The expected cost of a run at each point, by Duan's (1983) smearing."""
        return np.exp(self._log_median(points)) * self._multiples.mean()

    @property
    def variation(self) -> float:
        """A cost's standard deviation over its mean."""
        return float(self._multiples.std() / self._multiples.mean())

    def margin(self, points: Array, workers: int, risk: float) -> float:
        """How long before a deadline the workers must stop starting runs, for only ``risk`` of a run to pass it.

        Runs of duration D start at the rate workers/E[D], so workers × E[(D − margin)⁺]/E[D] of them are late. That
        must hold both for the scatter that was seen, and for a log-normal one, whose tail goes on beyond it.
        """
        seen = np.array([np.maximum(self._multiples - each, 0).mean() for each in _MULTIPLES]) / self._multiples.mean()
        scatter, scores = self._scatter, np.log(_MULTIPLES) / self._scatter
        log_normal = ndtr(scatter - scores) - _MULTIPLES * np.exp(-(scatter**2) / 2) * ndtr(-scores)
        multiple = _MULTIPLES[workers * np.maximum(seen, log_normal) <= risk].min(initial=_MULTIPLES[-1])
        return float(multiple * np.exp(self._log_median(points).max()))
