"""How the noise of runs on one seed goes together, and the site means that make the best use of that."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from rsm.checks import Array
from rsm.gp.solvers import Values, inverse_from_root
from rsm.observe.sites import Sites
from rsm.space.levels import Levels, unfolded


@dataclass(frozen=True)
class Sharing:
    """Noise is an offset for the seed, a function of the setting for the seed, and a rest that no other run has.

    The first two have these shares of the variance (Pearce, Poloczek and Branke 2022). The function's correlation is
    exp(−(distance / ``length``)^``power``): a power of 2 is smooth, and 1 or less a staircase.
    """

    offset: float
    varying: float
    length: float
    power: float

    def correlation(self, distance: Array) -> Array:
        """Of the noise of two runs on one seed, whose settings are so far apart on the unit cube."""
        return self.offset + self.varying * np.exp(-((distance / self.length) ** self.power))

    def between(self, first: Array, second: Array, levels: Levels = ()) -> Array:
        """`correlation`, of each of some points with each of others."""
        return self.correlation(cdist(unfolded(first, levels), unfolded(second, levels)))


def inverse(matrix: Array) -> Array:
    """Of a positive definite matrix."""
    return inverse_from_root(np.linalg.cholesky(matrix))


def same_seed(seeds: np.ndarray) -> list[np.ndarray]:
    """The positions of each seed's runs."""
    order = np.argsort(seeds, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(seeds[order])) + 1)


class Pooling:
    """Generalised least squares from runs to sites, which loses nothing of what the runs say of the surface.

    With E the correlation of the runs' noise and A their sites, the site values are (AᵀE⁻¹A)⁻¹AᵀE⁻¹ times the runs.
    So a site is compared with others on the seeds that they have in common, however many more it has.

    Attributes
    ----------
    covariance
        (AᵀE⁻¹A)⁻¹, in units of one run's variance at each site.
    repeats
        For each run, the sum of its squared correlations: how many runs tell the same of the noise's size.
    """

    def __init__(self, sites: Sites, sharing: Sharing) -> None:
        self._sites, self.repeats = sites, np.empty(len(sites.runs))
        layouts = defaultdict(list)  # seeds that were run at the same sites need one inverse between them
        for runs in same_seed(np.arange(len(sites.runs)) if sites.seeds is None else sites.seeds):
            layouts[sites.site[runs].tobytes()].append(runs)
        self._blocks, precision = [], np.zeros((len(sites.x),) * 2)
        for runs in map(np.array, layouts.values()):
            site = sites.site[runs[0]]
            correlation = sharing.between(sites.x[site], sites.x[site], sites.levels)
            np.fill_diagonal(correlation, 1)
            self.repeats[runs] = np.square(correlation).sum(1)
            self._blocks.append((runs, inverse(correlation)))
            np.add.at(precision, np.ix_(site, site), len(runs) * self._blocks[-1][1])
        self.covariance = inverse(precision)

    def pool(self, runs: Array, run_std: Array) -> Values:
        """From each run's latent value, and one run's standard deviation at each site."""
        site = self._sites.site
        plain = np.bincount(site, runs) / self._sites.count
        contrasts, weighted = (runs - plain[site]) / run_std[site], np.empty(len(runs))
        for positions, precision in self._blocks:
            weighted[positions] = contrasts[positions] @ precision
        z = plain + run_std * (self.covariance @ np.bincount(site, weighted))
        return self.values(z, run_std**2 * self.covariance.diagonal())

    def values(self, z: Array, noise: Array) -> Values:
        """Site values with errors of these variances."""
        scale = np.sqrt(noise / self.covariance.diagonal())
        return Values(self._sites.x, z, noise, np.tril(scale[:, None] * self.covariance * scale, -1).copy(order="F"))
