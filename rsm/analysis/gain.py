"""How much better a recommendation is than today's settings, from fresh runs at both."""

import numpy as np
from scipy.special import ndtr, ndtri

from rsm.analysis.optimum import Comparison, Recommendation
from rsm.model.surrogate import Surrogate
from rsm.observe.likelihoods.base import TAIL
from rsm.observe.sites import LARGEST, spread_of
from rsm.space.coding import Setting
from rsm.space.space import Space

_FEWEST_PAIRS = 3  # two would always be perfectly correlated


def gain(model: Surrogate, space: Space, sign: float, start: Setting, recommendation: Recommendation) -> Comparison:
    """Each mean has the interval that suits its runs, and the two combine on each side (Zou and Donner 2008).

    Runs on the same seeds are taken in pairs. For normal runs that gives the paired t-interval.
    """
    by_seed = recommendation.baseline, recommendation.fresh
    shared = [seed for seed in recommendation.baseline if seed in recommendation.fresh]
    paired = len(shared) >= _FEWEST_PAIRS
    runs = [np.clip([given[seed] for seed in (shared if paired else given)], -LARGEST, LARGEST) for given in by_seed]
    today = model.estimate(space.locate(start), runs[0])
    answer = model.estimate(space.locate(recommendation.x), runs[1])
    correlation, unrelated = 0.0, 1.0
    if paired and all(map(np.ptp, runs)):
        first, second = ((values - values.mean()) / spread_of(values) for values in runs)
        correlation = float(np.mean(first * second))
        unrelated = float(np.std(first - correlation * second))  # √(1 − correlation²), which would round badly near 1

    def reach(one: float, other: float) -> float:
        """√(one² + other² − 2 × correlation × one × other), without the squares."""
        return float(np.hypot(one - correlation * other, unrelated * other))

    difference = today.mean - answer.mean
    down = reach(today.mean - today.lower, answer.upper - answer.mean)
    up = reach(today.upper - today.mean, answer.mean - answer.lower)
    towards_none = down if difference > 0 else up
    worse = ndtr(sign * difference / towards_none * ndtri(1 - TAIL)) if towards_none else sign * difference > 0
    return Comparison(start, difference, (difference - down, difference + up), float(worse), len(runs[0]))
