"""Normal priors on the log parameters, for unit-cube inputs and standardised outputs."""

import numpy as np

from rsm.checks import Array

UNMEASURED_NOISE = 0.02, 2.5
"""Where no replicate measures the noise: the median of its variance, and the standard deviation of the log."""


def prior(d: int, noise_spread: float) -> tuple[Array, Array]:
    """Means and standard deviations. ``noise_spread`` is that of the noise's log multiplier; 0 leaves it out."""
    size = d + 1 + (noise_spread > 0)
    return np.r_[np.full(d, np.log(0.5 * np.sqrt(d))), 0, 0][:size], np.r_[np.full(d, 1.25), 2, noise_spread][:size]
