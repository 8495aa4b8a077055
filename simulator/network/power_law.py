"""Power-law tails by the method of Clauset, Shalizi and Newman (2009)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special

_SMALLEST_TAIL = 10
_MOST_CUTOFFS = 500


class PowerLaw(NamedTuple):
    """p(x) ∝ x^−exponent for x ≥ cutoff, fitted to `tail` values, at this Kolmogorov-Smirnov `distance` from them."""

    exponent: float
    cutoff: float
    distance: float
    tail: int


def power_law(values: ArrayLike) -> PowerLaw:
    """Fit the exponent by maximum likelihood, above the cutoff at which the fit lies closest to the data.

    Zeros are left out. Whole numbers, such as degrees, get the discrete law. Any data give some exponent: the fit does
    not show that they follow a power law.
    """
    data = np.sort(np.asarray(values, dtype=float), axis=None)
    if (bad := data[~(np.isfinite(data) & (data >= 0))]).size:
        raise ValueError(f"a power law needs finite values of 0 or more, got {bad[0]}; leave those out")
    data = data[data > 0]
    cutoffs = np.unique(data[: max(len(data) - _SMALLEST_TAIL + 1, 0)])
    cutoffs = cutoffs[cutoffs < data.max(initial=0)]
    if not cutoffs.size:
        raise ValueError(
            f"a power law needs {_SMALLEST_TAIL} values above 0, not all equal, got {len(data)} with "
            f"{len(np.unique(data))} different; use a larger network"
        )
    if len(cutoffs) > _MOST_CUTOFFS:
        cutoffs = cutoffs[np.linspace(0, len(cutoffs) - 1, _MOST_CUTOFFS).astype(int)]
    discrete = bool(np.all(data == np.floor(data)))
    return min((_fit(data[data >= cutoff], discrete) for cutoff in cutoffs), key=lambda fit: fit.distance)


def _fit(tail: np.ndarray, discrete: bool) -> PowerLaw:
    cutoff, mean_log = tail[0], np.log(tail).mean()
    levels, counts = np.unique(tail, return_counts=True)
    beyond = 1 - np.cumsum(counts) / len(tail)  # the share of the data above each level
    if discrete:
        exponent = optimize.minimize_scalar(
            lambda power: power * mean_log + np.log(special.zeta(power, cutoff)), bounds=(1.001, 15), method="bounded"
        ).x
        fitted_from, fitted_beyond = special.zeta(exponent, [levels, levels + 1]) / special.zeta(exponent, cutoff)
    else:
        exponent = 1 + 1 / np.log(tail / cutoff).mean()
        fitted_from = fitted_beyond = (levels / cutoff) ** (1 - exponent)
    distance = max(np.abs(fitted_beyond - beyond).max(), np.abs(fitted_from - beyond - counts / len(tail)).max())
    return PowerLaw(float(exponent), float(cutoff), float(distance), len(tail))
