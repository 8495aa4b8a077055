"""Runs reduced to their distinct settings, so that cost follows sites and not runs."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from rsm.checks import Array
from rsm.errors import InputError

MAX_SITES = 3000
SAME = 1e-6  # of each factor's range


@dataclass(frozen=True)
class Sites:
    """``x`` is (n, d), the rest (n,). ``variance`` is one run's: the user's if ``known``, else the sample's (or 0)."""

    x: Array
    mean: Array
    variance: Array
    count: Array
    known: bool = False

    @property
    def deterministic(self) -> bool:
        """Whether the user says that there is no noise, or replicates tie more than chance explains.

        Counts of a rare event tie too, but then so do different sites: their ties give the chance.
        """
        if self.variance.any() or self.known:
            return not self.variance.any()
        shares, ties = np.unique(self.mean, return_counts=True)[1] / len(self.mean), (self.count - 1).sum()
        return bool(ties >= 3 and (shares @ shares) ** ties < 0.01)


def enough_sites(d: int) -> int:
    """How many sites give a first fair view of a surface over ``d`` factors."""
    return 5 * d + 3


def group(points: Array) -> tuple[Array, np.ndarray]:
    """The distinct rows in sorted order, and each row's site. Nearly equal rows share one."""
    if not len(points):
        return points, np.empty(0, int)
    _, first, site = np.unique(np.round(points / SAME * 2), axis=0, return_index=True, return_inverse=True)
    pairs = KDTree(points[first]).query_pairs(SAME, p=np.inf, output_type="ndarray")
    _, merged = connected_components(coo_array((np.ones(len(pairs)), pairs.T), shape=(len(first),) * 2), directed=False)
    return points[first[np.unique(merged, return_index=True)[1]]], merged[site.ravel()]


def collapse(points: Array, values: Array, variance: Array | None = None) -> Sites:
    """Summarise runs by site. The result does not depend on their order, to the last bit."""
    order = np.lexsort([values, *points.T])
    points, values = points[order], values[order]
    x, site = group(points)
    if len(x) > MAX_SITES:
        raise InputError(
            f"{len(x):,} distinct settings are past the limit of {MAX_SITES:,}; "
            "fit a subset, or round the factors so that close runs become replicates"
        )
    count, base = np.bincount(site).astype(float), values[np.unique(site, return_index=True)[1]]
    offsets = values - base[site]  # identical replicates then have exactly no variance
    if variance is None:
        shift = np.bincount(site, offsets) / count
        return Sites(x, base + shift, np.bincount(site, (offsets - shift[site]) ** 2) / np.maximum(count - 1, 1), count)
    variance = variance[order]
    exact = np.bincount(site, variance == 0) > 0
    weight = np.where(exact[site], variance == 0, 1 / np.where(variance > 0, variance, 1))
    total = np.bincount(site, weight)
    return Sites(x, base + np.bincount(site, weight * offsets) / total, np.where(exact, 0, count / total), count, True)
