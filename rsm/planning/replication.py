"""Replicating a site until its mean is known to a relative error (Dahlem 2010, eq. 2.29)."""

import numpy as np
from scipy.special import stdtrit

from rsm.checks import Array

MOST_REPLICATES = 50  # the rule alone would never end where the mean is near 0
_FEWEST = 3


def replicates_wanted(values: Array, attempts: int, relative_error: float) -> int:
    """How many more runs one site needs now. ``values`` is (good runs, responses); failures count in ``attempts``.

    The site is done when t·s/√r ≤ γ′|ȳ| for every response, with γ′ = γ/(1 + γ). Until then its runs at most double,
    because a variance from few runs is a poor guide.
    """
    runs = len(values)
    if runs == 0:
        return 0
    wanted = _FEWEST - runs
    if runs >= _FEWEST:
        half_width = stdtrit(runs - 1, 0.975) * values.std(0, ddof=1) / np.sqrt(runs)
        allowed = relative_error / (1 + relative_error) * np.abs(values.mean(0))
        short = half_width > allowed
        excess = half_width[short] / np.maximum(allowed[short], half_width[short] / 2)
        wanted = min(runs, int(np.ceil(runs * (excess.max() ** 2 - 1) / 2))) if short.any() else 0
    return max(0, min(wanted, MOST_REPLICATES - attempts))
