"""Runs reduced to their distinct settings, so that cost follows sites and not runs."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from rsm.checks import Array
from rsm.errors import InputError
from rsm.gp.frame import Frame
from rsm.space.levels import Levels

MAX_SITES = 100_000
SAME = 1e-6  # of each factor's range
MAX_SHARED_SITES = 3000  # the exact solver's limit: inducing points cannot allow for shared noise
LARGEST = 1e290
"""Larger runs count as this, so that their sums and spreads stay finite."""

_FEWEST_TIES, _TIES_BY_CHANCE = 3, 0.01  # ties between replicates, and how unlikely, that show there is no noise
_ROUNDING = 4e-15  # of the runs' size: a sum taken in another order differs by this, which is no noise
_FEWEST_SEEDS = 6  # in a sample, to see how much they differ
MOST_TUNED = 400  # sites: the time to tune parameters grows as their cube, and its gain hardly at all


def root_mean_square(values: Array, weights: Array | None = None) -> Array:
    """Along the first axis, for values whose squares would overflow or vanish."""
    largest = np.abs(values).max(0)
    largest = np.where(largest > 0, largest, 1)
    return largest * np.sqrt(np.average(np.square(values / largest), axis=0, weights=weights))


def spread_of(values: Array) -> float:
    """The standard deviation, likewise."""
    return float(root_mean_square(values - values.mean()))


@dataclass(frozen=True)
class Sites:
    """Distinct settings and their runs.

    Attributes
    ----------
    x, mean, count
        The sites, (n, d), and the mean and number of the runs at each.
    std
        One run's standard deviation at each: from the user's if there are ``errors``, else the sample's (or 0).
    runs, site, errors
        Each run's value, the position of its site, and its standard deviation if the user gave one.
    seeds
        A number for each run's seed, if runs share seeds.
    among_noisy
        Whether these are a part of runs whose replicates differ.
    levels
        See `rsm.space.levels`.
    """

    x: Array
    mean: Array
    std: Array
    count: Array
    runs: Array
    site: np.ndarray
    errors: Array | None
    seeds: np.ndarray | None = None
    among_noisy: bool = False
    levels: Levels = ()

    @classmethod
    def of(
        cls, x: Array, site: np.ndarray, runs: Array, errors: Array | None = None, seeds: np.ndarray | None = None
    ) -> "Sites":
        """Summarise runs, given each one's position in ``x``. Sites without a run are dropped."""
        used, first, site = np.unique(site, return_index=True, return_inverse=True)
        count, base = np.bincount(site).astype(float), runs[first]
        offsets = runs - base[site]  # identical replicates then have exactly no variance
        if errors is None:
            shift, unit = np.bincount(site, offsets) / count, _largest(np.abs(offsets), site)
            squares = np.bincount(site, np.square((offsets - shift[site]) / unit[site]))
            std = unit * np.sqrt(squares / np.maximum(count - 1, 1))
            std *= (std > _ROUNDING * np.maximum(np.abs(base), np.median(np.abs(base)))).any()
            shared = _shared(seeds) if len(used) <= MAX_SHARED_SITES else None
            return cls(x[used], base + shift, std, count, runs, site, None, shared)
        exact, unit = np.bincount(site, errors == 0) > 0, _largest(errors, site)
        weight = np.where(exact[site], errors == 0, np.square(unit[site] / np.where(errors > 0, errors, unit[site])))
        total = np.bincount(site, weight)
        mean = base + np.bincount(site, weight * offsets) / total
        return cls(x[used], mean, np.where(exact, 0, unit * np.sqrt(count / total)), count, runs, site, errors)

    def where(self, chosen: np.ndarray) -> "Sites":
        """With only the runs that a mask picks. If the others' replicates show that there is no noise, that holds."""
        errors = np.zeros(len(self.runs)) if self.deterministic else self.errors
        errors, seeds = (None if column is None else column[chosen] for column in (errors, self.seeds))
        part = Sites.of(self.x, self.site[chosen], self.runs[chosen], errors, seeds)
        return replace(part, among_noisy=self.among_noisy, levels=self.levels)

    def with_runs(self, site: np.ndarray, runs: Array, seeds: np.ndarray | None = None) -> "Sites":
        """Other runs at these settings."""
        return replace(Sites.of(self.x, site, runs, seeds=seeds), levels=self.levels)

    def _around(self, chosen: np.ndarray) -> "Sites":
        """With only the sites that a mask picks, which may have no replicates of their own."""
        return replace(self.where(chosen[self.site]), among_noisy=self.noisy)

    def thinned(self) -> "Sites":
        """These, or where they are too many to tune a model on, a random sample with the extreme ones added."""
        if len(self.x) <= MOST_TUNED:
            return self
        kept = np.isin(np.arange(len(self.x)), self.site[self.sample(MOST_TUNED * len(self.runs) // len(self.x))])
        extremes = self.mean.argmin(), self.mean.argmax(), self.site[self.runs.argmin()], self.site[self.runs.argmax()]
        kept[list(extremes)] = True
        return self._around(kept)

    def sample(self, runs: int) -> np.ndarray:
        """A mask of so many runs at random, which keeps those of a seed together, and those of a site."""
        rng, chosen = np.random.default_rng(0), np.ones(len(self.runs), bool)
        site_rank = rng.permutation(len(self.x))[self.site]
        if self.seeds is not None and runs < len(self.runs):
            seed_rank = rng.permutation(self.seeds.max() + 1)[self.seeds]
            chosen = seed_rank <= max(np.sort(seed_rank)[runs], _FEWEST_SEEDS)
        order = np.argsort(site_rank, kind="stable")
        return np.isin(np.arange(len(self.runs)), order[chosen[order]][:runs])

    @cached_property
    def frame(self) -> Frame:
        """Around these sites."""
        return Frame.around(self.x, self.levels)

    @property
    def known(self) -> bool:
        """Whether the user gave each run's noise."""
        return self.errors is not None

    @property
    def sign(self) -> float:
        """1 if no run is below 0, −1 if none is above it, and else 0."""
        return 1.0 if self.runs.min() >= 0 else -1.0 if self.runs.max() <= 0 else 0.0

    @property
    def noisy(self) -> bool:
        """Whether any runs have shown noise."""
        return self.among_noisy or bool(self.std.any())

    @cached_property
    def spread(self) -> float:
        """A unit for the response: the spread between the sites, if they have any."""
        return spread_of(self.mean) or 1.0

    @cached_property
    def deterministic(self) -> bool:
        """Whether the user says that there is no noise, or replicates tie more than chance explains.

        Counts of a rare event tie too, but then so do different sites: their ties give the chance.
        """
        if self.std.any() or self.known:
            return not self.std.any()
        shares = np.unique(self.mean, return_counts=True)[1] / len(self.mean)
        ties = (self.count - 1).sum()
        return bool(ties >= _FEWEST_TIES and (shares @ shares) ** ties < _TIES_BY_CHANCE)


def _shared(seeds: np.ndarray | None) -> np.ndarray | None:
    """Seeds numbered from 0, if some runs share one. Where all do, nothing shows what it adds to them."""
    if seeds is None:
        return None
    distinct, number = np.unique(np.where(seeds < 0, -1 - np.arange(len(seeds)), seeds), return_inverse=True)
    return number if 1 < len(distinct) < len(seeds) else None


def check_shared_seeds(sites: Sites, seeds: np.ndarray | None) -> None:
    """Refuse runs whose shared noise the model cannot allow for. Taken as independent, they would look too precise."""
    if len(sites.x) > MAX_SHARED_SITES and _shared(seeds) is not None:
        raise InputError(
            f"runs share seeds among {len(sites.x):,} distinct settings, past the limit of {MAX_SHARED_SITES:,}; "
            "fit a subset, or leave the seeds out if they are only labels"
        )


def _largest(sizes: Array, site: np.ndarray) -> Array:
    """The largest size at each site, or 1 where all are 0."""
    largest = np.zeros(site.max() + 1)
    np.maximum.at(largest, site, sizes)
    return np.where(largest > 0, largest, 1)


def enough_sites(d: int) -> int:
    """How many sites give a first fair view of a surface over ``d`` factors."""
    return 5 * d + 3


def are_at(points: Array, point: Array) -> np.ndarray:
    """Whether each of some points counts as the same setting as one."""
    return np.abs(points - point).max(1) < SAME


def group(points: Array) -> tuple[Array, np.ndarray]:
    """The distinct rows in sorted order, and each row's site. Nearly equal rows share one."""
    if not len(points):
        return points, np.empty(0, int)
    _, first, site = np.unique(np.round(points / SAME * 2), axis=0, return_index=True, return_inverse=True)
    pairs = KDTree(points[first]).query_pairs(SAME, p=np.inf, output_type="ndarray")
    _, merged = connected_components(coo_array((np.ones(len(pairs)), pairs.T), shape=(len(first),) * 2), directed=False)
    return points[first[np.unique(merged, return_index=True)[1]]], merged[site.ravel()]


def collapse(
    points: Array, values: Array, errors: Array | None = None, seeds: np.ndarray | None = None, levels: Levels = ()
) -> Sites:
    """Summarise runs by site. The result does not depend on their order, to the last bit. A seed below 0 is unknown."""
    order = np.lexsort([np.zeros(len(values)) if seeds is None else seeds, values, *points.T])
    x, site = group(points[order])
    if len(x) > MAX_SITES:
        raise InputError(
            f"{len(x):,} distinct settings are past the limit of {MAX_SITES:,}; "
            "fit a subset, or round the factors so that close runs become replicates"
        )
    errors, seeds = (None if column is None else column[order] for column in (errors, seeds))
    return replace(Sites.of(x, site, np.clip(values[order], -LARGEST, LARGEST), errors, seeds), levels=levels)
