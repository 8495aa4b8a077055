"""Going down a second valley. Its slopes look worse than the leader's floor, so no model would go there by itself."""

from collections.abc import Callable

import numpy as np

from rsm.checks import Array
from rsm.observe.sites import Sites
from rsm.space.space import Space

Loss = Callable[[Array], Array]

_SHARE, _USUAL_RUNS = 0.3, 40  # of a round; and runs for each term of a plane
_ON_THE_WAY = np.array([0.25, 0.5, 0.75])
_RIDGE = 0.1  # of the usual loss: a lower one is as likely the model's own error
_CLOSE, _WELL_TRIED = 0.15, 5  # of each range, and sites for each term of a plane within that, of a valley's best
_MOST_VALLEYS = 4


def runs_for_valley(sites: Sites, runs: int, rng: np.random.Generator) -> int:
    """Of a round of so many: none within a usual budget, which one valley needs for itself."""
    has_spare = len(sites.runs) > _USUAL_RUNS * (sites.x.shape[1] + 1)
    return int(runs * _SHARE + rng.random()) if has_spare else 0


def other_valley(space: Space, loss: Loss, ranked_sites: Array) -> Array | None:
    """The best site that a ridge parts from every valley whose floor is well tried, and from the leader's.

    ``loss`` is in usual losses. A ridge shows where the way to a better site leads uphill first (Ursem 1999).
    """
    sites = ranked_sites
    for valley in range(_MOST_VALLEYS):
        best, is_close = sites[0], np.abs(sites - sites[0]).max(1) < _CLOSE
        if valley and is_close.sum() < _WELL_TRIED * (len(space) + 1):
            return best
        sites = sites[~is_close]
        way = sites + _ON_THE_WAY[:, None, None] * (np.where(space.levels, sites, best) - sites)
        heights = loss(np.vstack([sites, *way])).reshape(1 + len(way), -1) if len(sites) else np.zeros((2, 0))
        sites = sites[heights[1:].max(0) > heights[0] + _RIDGE]
        if not len(sites):
            break
    return None
