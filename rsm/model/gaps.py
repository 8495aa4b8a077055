"""Whether the runs fall into two groups with a wide gap between them: ordinary ones, and penalties or disasters."""

from typing import NamedTuple

import numpy as np

from rsm.checks import Array
from rsm.model.candidates import first_candidate
from rsm.model.likelihoods.normal import Exact, Normal
from rsm.model.noise import plain_structure
from rsm.model.sites import Sites

_FEWEST_SITES = 5  # on one side of a gap, for their range to be a yardstick
_WIDE = 1.0  # times that range: a narrower gap is no cliff
_WIDE_IN_REPLICATES = 2.0  # times the range of most runs: a long tail seldom leaves such a gap by chance
_BEYOND_TAIL, _TAIL_RUNS = 4.0, 6  # times the step that the tail of so many runs suggests; chance gives e⁻⁴
_UNBRIDGEABLE = 1e9  # times a side's range, beyond which rounding would erase that side's detail
_DECADES = 4  # over which an unexplained run's distance from the others is taken to be spread
_REPEATED = np.log(1000)  # in log density: a mean that repeats another was foreseen to three digits at least


class Gap(NamedTuple):
    """Far runs lie beyond ``threshold``: above it if ``side`` is 1, and below if it is −1."""

    threshold: float
    side: float

    def beyond(self, runs: Array) -> np.ndarray:
        """Whether each run is a far one."""
        return self.side * (runs - self.threshold) > 0

    def far_counts(self, sites: Sites) -> Array:
        """How many runs at each site are far."""
        return np.bincount(sites.site, self.beyond(sites.runs))

    def mixed(self, sites: Sites) -> bool:
        """Whether one setting has given runs on both sides, so that chance plays a part."""
        far = self.far_counts(sites)
        return bool(((far > 0) & (far < sites.count)).any())

    def width(self, sites: Sites) -> float:
        """The distance between the groups."""
        far = self.beyond(sites.runs)
        return float((self.side * sites.runs[far]).min() - (self.side * sites.runs[~far]).max())


def widest_gap(sites: Sites) -> Gap | None:
    """The gap that is the largest multiple of the range of the runs on one side, if any is wide.

    The far side is the one that is constant, as a penalty is, or else the one farther from 0.
    """
    order = np.argsort(sites.runs, kind="stable")
    runs, site = sites.runs[order], sites.site[order]
    widths, below, above = np.diff(runs), runs[:-1] - runs[0], runs[-1] - runs[1:]
    yardsticks = [
        np.where((ranges > 0) & (sites_there >= _FEWEST_SITES), ranges, np.inf)
        for ranges, sites_there in ((below, _distinct_so_far(site)[:-1]), (above, _distinct_so_far(site[::-1])[-2::-1]))
    ]
    with np.errstate(over="ignore"):
        ratios = widths / np.minimum(*yardsticks)
    if not (ratios > _WIDE).any():
        return None
    at = int(ratios.argmax())
    tight = runs[: at + 1] if yardsticks[0][at] <= yardsticks[1][at] else -runs[:at:-1]
    if np.log1p(ratios[at]) < _BEYOND_TAIL * _tail_index(tight):
        return None
    far_above = not above[at] or (below[at] > 0 and abs(runs[at + 1]) >= abs(runs[at]))
    return Gap(float(runs[at] + widths[at] / 2), 1.0 if far_above else -1.0)


def _tail_index(ordered: Array) -> float:
    """By how much, in logs, the highest value of such runs would usually pass the next (Hill 1975)."""
    heights = np.log(np.unique(ordered - ordered[0])[1:][-_TAIL_RUNS:])
    return float(np.mean(heights[1:] - heights[0])) if len(heights) > 1 else 0.0


def _distinct_so_far(site: np.ndarray) -> np.ndarray:
    return np.cumsum(np.bincount(np.unique(site, return_index=True)[1], minlength=len(site)))


def is_real(gap: Gap, sites: Sites) -> bool:
    """Whether two groups account for the runs better than one steep surface does."""
    far, width = gap.beyond(sites.runs), gap.width(sites)
    if gap.mixed(sites):
        return bool(width > _WIDE_IN_REPLICATES * np.ptp(sites.runs[far if far.mean() > 0.5 else ~far]))
    groups = sites.where(far), sites.where(~far)
    if any(len(group.x) >= _FEWEST_SITES and 0 < np.ptp(group.runs) < width / _UNBRIDGEABLE for group in groups):
        return True
    counts = np.array([len(group.x) for group in groups])
    labels = counts @ np.log(counts / counts.sum())
    return bool(sum(_evidence(group, gap.threshold) for group in groups) + labels > _evidence(sites, gap.threshold))


def _evidence(sites: Sites, threshold: float) -> float:
    """Of the site means under a plain process and its best link. Means that show no surface could be anywhere."""
    if len(sites.x) < _FEWEST_SITES or not np.ptp(sites.mean):
        surprise = np.log(_DECADES * np.log(10) * np.abs(sites.mean - threshold))
        return float(-surprise.sum() + (len(sites.x) - len(np.unique(sites.mean))) * _REPEATED)
    likelihood = Exact() if sites.deterministic else Normal()
    observed = (likelihood.observe(sites, link) for link in likelihood.links(sites))
    return max(first_candidate(seen, plain_structure(sites.x)).evidence for seen in observed)
