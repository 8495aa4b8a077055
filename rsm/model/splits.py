"""Whether the runs fall into two groups with a wide space between them: ordinary ones, and penalties or disasters."""

from typing import NamedTuple

import numpy as np

from rsm.checks import Array
from rsm.observe.likelihoods.normal import Exact, Normal
from rsm.observe.noise import plain_structure
from rsm.observe.sites import Sites

_FEWEST_SITES = 5  # on one side of a split, for their range to be a yardstick
_MOST_TRIED = 2  # splits, since each costs a few fits
_BEYOND_TAIL, _TAIL_RUNS = 4.0, 6  # times the step that the tail of so many runs suggests; chance gives e⁻⁴
_BEYOND_NOISE, _FEWEST_REPLICATED = 20.0, 3  # times the largest standard deviation, at so many sites at least
_BEYOND_NOISIEST = 4.0  # times the largest standard deviation, within which a run is just one of a noisy part
_UNBRIDGEABLE = 1e9  # times a side's range, beyond which rounding would erase that side's detail
_OBVIOUS = 10.0  # times the range of either side: no one surface could fit that, so none is tried
_DECADES = 4  # over which an unexplained run's distance from the others is taken to be spread
_REPEATED = np.log(1000)  # in log density: a mean that repeats another was foreseen to three digits at least


class Split(NamedTuple):
    """Far runs lie beyond ``threshold``: above it if ``side`` is 1, and below if it is −1."""

    threshold: float
    side: float

    def beyond(self, runs: Array) -> np.ndarray:
        """Whether each run is a far one."""
        return self.side * (runs - self.threshold) > 0

    def far_counts(self, sites: Sites) -> Array:
        """How many runs at each site are far."""
        return np.bincount(sites.site, self.beyond(sites.runs))

    def straddled(self, sites: Sites) -> np.ndarray:
        """Whether each site has given runs on both sides."""
        far = self.far_counts(sites)
        return (far > 0) & (far < sites.count)

    def mixed(self, sites: Sites) -> bool:
        """Whether any has, so that chance plays a part."""
        return bool(self.straddled(sites).any())

    def width(self, sites: Sites) -> float:
        """The distance between the groups."""
        far = self.beyond(sites.runs)
        return float((self.side * sites.runs[far]).min() - (self.side * sites.runs[~far]).max())

    def labels(self, sites: Sites) -> Sites:
        """The runs as 1 where they are far, and else 0."""
        return sites.with_runs(sites.site, self.beyond(sites.runs).astype(float))

    def is_huge(self, sites: Sites) -> bool:
        """Whether one far run outweighs all differences between the others.

        No study could then measure a chance of them that is worth taking, so settings that give any are shunned.
        """
        return bool(self.width(sites) / len(sites.runs) > np.ptp(sites.runs[~self.beyond(sites.runs)]) > 0)

    def is_stray(self, sites: Sites) -> bool:
        """Whether just one run is far, and it is huge or alone at its setting."""
        return bool(self.beyond(sites.runs).sum() == 1) and (self.is_huge(sites) or not self.mixed(sites))


def wide_splits(sites: Sites) -> list[Split]:
    """The few widest spaces between runs that exceed the range on one side, and that no long tail explains.

    The far side is the one that is constant, as a penalty is, or else the one with fewer sites.
    """
    order = np.argsort(sites.runs, kind="stable")
    runs, site = sites.runs[order], sites.site[order]
    widths, below, above = np.diff(runs), runs[:-1] - runs[0], runs[-1] - runs[1:]
    sites_below, sites_above = _distinct_so_far(site)[:-1], _distinct_so_far(site[::-1])[-2::-1]
    lower = np.where((below > 0) & (sites_below >= _FEWEST_SITES), below, np.inf)
    upper = np.where((above > 0) & (sites_above >= _FEWEST_SITES), above, np.inf)
    yardstick = np.minimum(lower, upper)
    splits = []
    for at in sorted(np.flatnonzero(widths > yardstick), key=lambda at: -widths[at]):
        tight = runs[: at + 1] if lower[at] <= upper[at] else -runs[:at:-1]
        step = np.log(widths[at] + yardstick[at]) - np.log(yardstick[at])
        if step > _BEYOND_TAIL * _tail_index(tight) or _dwarfs_noise(sites, runs[at], widths[at]):
            fewer_above = (sites_above[at], len(widths) - at, abs(runs[at])) < (
                sites_below[at],
                at + 1,
                abs(runs[at + 1]),
            )
            far_above = not above[at] or (below[at] > 0 and fewer_above)
            splits.append(Split(float(runs[at] + widths[at] / 2), 1.0 if far_above else -1.0))
    return splits[:_MOST_TRIED]


def real_split(sites: Sites) -> Split | None:
    """The widest split at which two groups account for the runs better than one steep surface does, if there is one."""
    return next((split for split in wide_splits(sites) if _is_real(split, sites.thinned())), None)


def _tail_index(ordered: Array) -> float:
    """By how much, in logs, the highest value of such runs would usually pass the next (Hill 1975)."""
    heights = np.log(np.unique(ordered - ordered[0])[1:][-_TAIL_RUNS:])
    return float(np.mean(heights[1:] - heights[0])) if len(heights) > 1 else 0.0


def _dwarfs_noise(sites: Sites, edge: float, width: float) -> bool:
    """Whether the replicates that lie on one side of a split agree too well for it to be part of their tail."""
    one_sided = (sites.count > 1) & ~Split(edge, 1).straddled(sites)
    return bool(one_sided.sum() >= _FEWEST_REPLICATED and width / _BEYOND_NOISE > sites.std[one_sided].max())


def _distinct_so_far(site: np.ndarray) -> np.ndarray:
    return np.cumsum(np.bincount(np.unique(site, return_index=True)[1], minlength=len(site)))


def _is_real(split: Split, sites: Sites) -> bool:
    far, width = split.beyond(sites.runs), split.width(sites)
    if split.mixed(sites):
        most = sites.where(far if far.mean() > 0.5 else ~far)
        return bool(width > max(np.ptp(most.runs), _BEYOND_NOISIEST * most.std.max()))
    groups = sites.where(far), sites.where(~far)
    if any(len(group.x) >= _FEWEST_SITES and 0 < np.ptp(group.runs) < width / _UNBRIDGEABLE for group in groups):
        return True
    if min(len(group.x) for group in groups) > 1 and width > _OBVIOUS * max(np.ptp(group.runs) for group in groups):
        return True
    counts = np.array([len(group.x) for group in groups])
    labels = counts @ np.log(counts / counts.sum())
    return bool(sum(_evidence(group, split.threshold) for group in groups) + labels > _evidence(sites, split.threshold))


def _evidence(sites: Sites, threshold: float) -> float:
    """Of the site means under a plain process and its best link. Means that show no surface could be anywhere."""
    if len(sites.x) < _FEWEST_SITES or not np.ptp(sites.mean):
        surprise = np.log(_DECADES * np.log(10) * np.abs(sites.mean - threshold))
        return float(-surprise.sum() + (len(sites.x) - len(np.unique(sites.mean))) * _REPEATED)
    observe = Exact().observe if sites.deterministic else Normal().unmeasured
    observed = (observe(sites, link) for link in Normal().links(sites))
    return max(seen.posterior(plain_structure(sites.frame)).mode(1).log_evidence + seen.correction for seen in observed)
