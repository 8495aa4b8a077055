"""From runs to a model."""

from rsm.model.forms import Options
from rsm.model.gate import Gate
from rsm.model.groups import TwoGroups
from rsm.model.smooth import AUTOMATIC, QUICK, Effort, fit_guide, fit_surface
from rsm.model.splits import real_split
from rsm.model.surrogate import Surrogate
from rsm.observe.likelihoods.choice import choose, choose_plain
from rsm.observe.sites import Sites, enough_sites

_MOST_SPLITS = 2  # a penalty and a cliff, say, or penalties of both signs


def fit(sites: Sites, effort: Effort = QUICK, options: Options = AUTOMATIC, splits: int = _MOST_SPLITS) -> Surrogate:
    """One smooth surface, or two groups with a gate. A link that the user has fixed stands for one surface."""
    if options.link != "auto":
        return fit_surface(sites, choose_plain(sites.thinned()), effort, options)
    split = real_split(sites) if splits else None
    if split is None:
        return fit_surface(sites, choose(sites.thinned()), effort, options)
    beyond, labels, stray = split.beyond(sites.runs), split.labels(sites), split.is_stray(sites)
    gate = (
        Gate.sharp_one(labels)
        if stray or sites.deterministic
        else Gate.fit(labels, effort, shunned=split.is_huge(sites))
    )
    ordinary = fit(sites.where(~beyond), effort, options, splits - 1)
    return TwoGroups(sites, split, ordinary, _fit_far(sites.where(beyond), effort, splits - 1), gate, stray)


def _fit_far(sites: Sites, effort: Effort, splits: int) -> Surrogate:
    """Sites that are few or all alike, or that only serve a search, get the one form that can stand for all."""
    is_plain = len(sites.x) < enough_sites(sites.x.shape[1]) or sites.mean.min() == sites.mean.max() or effort == QUICK
    if is_plain and not (splits and real_split(sites)):
        return fit_guide(sites, choose(sites.thinned()), effort)
    return fit(sites, effort, AUTOMATIC, splits)
