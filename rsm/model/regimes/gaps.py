"""Whether the runs fall into two groups with a wide gap between them: ordinary ones, and penalties or disasters."""

from typing import NamedTuple

import numpy as np

from rsm.checks import Array
from rsm.model.failures import Failures
from rsm.model.forms import first_candidate
from rsm.observe.likelihoods.normal import Exact, Normal
from rsm.observe.noise import plain_structure
from rsm.observe.sites import Sites

_FEWEST_SITES = 5  # on one side of a gap, for their range to be a yardstick
_FEWEST_DISASTERS = 3  # lone runs, to tell that they strike anywhere
_MOST_TRIED = 2  # gaps, since each costs a few fits
_BEYOND_TAIL, _TAIL_RUNS = 4.0, 6  # times the step that the tail of so many runs suggests; chance gives e⁻⁴
_BEYOND_NOISE, _FEWEST_REPLICATED = 20.0, 3  # times the largest standard deviation, at so many sites at least
_BEYOND_NOISIEST = 4.0  # times the largest standard deviation, within which a run is just one of a noisy part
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


def wide_gaps(sites: Sites) -> list[Gap]:
    """The few widest of the gaps that exceed the range of the runs on one side, and that no long tail explains.

    The far side is the one that is constant, as a penalty is, or else the one farther from 0.
    """
    order = np.argsort(sites.runs, kind="stable")
    runs, site = sites.runs[order], sites.site[order]
    widths, below, above = np.diff(runs), runs[:-1] - runs[0], runs[-1] - runs[1:]
    lower = np.where((below > 0) & (_distinct_so_far(site)[:-1] >= _FEWEST_SITES), below, np.inf)
    upper = np.where((above > 0) & (_distinct_so_far(site[::-1])[-2::-1] >= _FEWEST_SITES), above, np.inf)
    yardstick = np.minimum(lower, upper)
    gaps = []
    for at in sorted(np.flatnonzero(widths > yardstick), key=lambda at: -widths[at]):
        tight = runs[: at + 1] if lower[at] <= upper[at] else -runs[:at:-1]
        step = np.log(widths[at] + yardstick[at]) - np.log(yardstick[at])
        if step > _BEYOND_TAIL * _tail_index(tight) or _dwarfs_noise(sites, runs[at], widths[at]):
            far_above = not above[at] or (below[at] > 0 and abs(runs[at + 1]) >= abs(runs[at]))
            gaps.append(Gap(float(runs[at] + widths[at] / 2), 1.0 if far_above else -1.0))
    return gaps[:_MOST_TRIED]


def real_gap(sites: Sites) -> Gap | None:
    """The widest gap at which two groups account for the runs better than one steep surface does, if there is one."""
    return next((gap for gap in wide_gaps(sites) if _is_real(gap, sites.thinned())), None)


def _tail_index(ordered: Array) -> float:
    """By how much, in logs, the highest value of such runs would usually pass the next (Hill 1975)."""
    heights = np.log(np.unique(ordered - ordered[0])[1:][-_TAIL_RUNS:])
    return float(np.mean(heights[1:] - heights[0])) if len(heights) > 1 else 0.0


def _dwarfs_noise(sites: Sites, edge: float, width: float) -> bool:
    """Whether the replicates that lie on one side of a gap agree too well for it to be part of their tail."""
    one_sided = (sites.count > 1) & ~Gap(edge, 1).straddled(sites)
    return bool(one_sided.sum() >= _FEWEST_REPLICATED and width / _BEYOND_NOISE > sites.std[one_sided].max())


def _distinct_so_far(site: np.ndarray) -> np.ndarray:
    return np.cumsum(np.bincount(np.unique(site, return_index=True)[1], minlength=len(site)))


def _is_real(gap: Gap, sites: Sites) -> bool:
    far, width = gap.beyond(sites.runs), gap.width(sites)
    if gap.mixed(sites):
        most = sites.where(far if far.mean() > 0.5 else ~far)
        return bool(width > max(np.ptp(most.runs), _BEYOND_NOISIEST * most.std.max()))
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
    return max(first_candidate(seen, plain_structure(sites.frame)).evidence for seen in observed)


def kind_of(sites: Sites, gap: Gap) -> str:
    """What the far runs are, as the name of the model that suits them.

    They are ``huge`` if a single one outweighs all differences between the others. No study could then measure a chance
    of them that is worth taking, so a region where they occur is a cliff, even if they do not always occur there.
    """
    beyond, mixed = gap.beyond(sites.runs), gap.mixed(sites)
    huge = gap.width(sites) / len(beyond) > np.ptp(sites.runs[~beyond]) > 0
    if beyond.sum() == 1 and (huge or not mixed):
        return "stray"
    if not mixed and (beyond.sum() < _FEWEST_DISASTERS or (gap.far_counts(sites) > 1).any()):
        return "cliff"
    if mixed and not huge:
        return "hazard"
    where = Failures(sites.x[sites.site], beyond, sites.levels)
    return "cliff" if where.avoidable else "steady hazard" if huge and not where.located else "hazard"
