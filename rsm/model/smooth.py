"""From runs to one smooth surface, at a stated effort."""

import math
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rsm.gp.solvers import CHEAP_DIRECT
from rsm.model.candidate import Candidate
from rsm.model.chains import run_chains
from rsm.model.condense import condensed, with_edges
from rsm.model.ensemble import Ensemble
from rsm.model.forms import Options, weigh
from rsm.model.member import Member
from rsm.observe.likelihoods.base import Likelihood, guide_structure
from rsm.observe.links import Link
from rsm.observe.seeds import observe
from rsm.observe.sites import Sites

_LEADING, _LEADING_SHARE = 3, 0.1  # at their modes, up to so many candidates with this share of the best weight
_REFINING_STEPS = 2  # of Newton's, from a sample's parameters to those of all the sites
_EDGES = 8  # draws of a step's edges at a mode


class Effort(NamedTuple):
    """With a ``sampler``, chains integrate over the forms and their parameters.

    Without, the forms with the most evidence stand at their modes, which is quick enough for every round of a search.
    """

    sampler: str | None = None
    seed: int = 0


QUICK, AUTOMATIC = Effort(), Options()


def fit_surface(sites: Sites, likelihood: Likelihood, effort: Effort = QUICK, options: Options = AUTOMATIC) -> Ensemble:
    """Where the sites are many, a sample chooses the forms and their parameters, and then all condition them."""
    sample = sites.thinned()
    tuned = ensemble_of(weigh(sample, likelihood, options, thorough=effort.sampler is not None), effort)
    if sample is sites:
        return tuned
    whole = tuned.conditioned(sites)
    return _at_own_modes(whole) if effort.sampler and len(sites.x) <= CHEAP_DIRECT else whole


def _at_own_modes(ensemble: Ensemble) -> Ensemble:
    """With one member for each smooth form, moved from the sample's parameters to its mode on all the sites.

    With so many sites the parameters are nearly certain, so their mode stands for their posterior.
    """
    members, weights = dict[tuple[Link, int], Member](), defaultdict[tuple[Link, int], float](float)
    for member, weight in zip(ensemble.members, ensemble.weights, strict=True):
        structure = member.process.structure
        form = member.seen.link, id(structure)
        weights[form] += weight
        if form not in members and not structure.steps:
            posterior = member.seen.posterior(structure)
            start = posterior.layout.vector(structure.layout.named(member.process.parameters))
            member = replace(member, process=posterior.process(posterior.climb(start, _REFINING_STEPS).parameters))
        members.setdefault(form, member)
    return Ensemble(list(members.values()), np.array(list(weights.values())), ensemble.chains)


def guide(sites: Sites, likelihood: Likelihood) -> Candidate:
    """The one form that can stand for all, under the likelihood's first link."""
    seen = observe(likelihood, sites, likelihood.links(sites)[0])
    return Candidate.first(seen, guide_structure(sites.frame, likelihood))


def fit_guide(sites: Sites, likelihood: Likelihood, effort: Effort = QUICK) -> Ensemble:
    """`fit_surface` with the `guide` alone."""
    sample = sites.thinned()
    tuned = ensemble_of([guide(sample, likelihood)], effort)
    return tuned if sample is sites else tuned.conditioned(sites)


def ensemble_of(candidates: list[Candidate], effort: Effort) -> Ensemble:
    """Turn weighed candidates, the heaviest first, into members: by chains, or else at their modes."""
    if effort.sampler is not None:
        chains, draws = run_chains(candidates, effort.sampler, effort.seed)
        return Ensemble(*condensed(candidates, draws), chains)
    leading = [c for c in candidates[:_LEADING] if c.weight >= _LEADING_SHARE * candidates[0].weight]
    members, weights, total = list[Member](), list[float](), sum(candidate.weight for candidate in leading)
    for candidate in leading:
        count = math.ceil(_EDGES * candidate.weight / total) if candidate.structure.steps else 1
        members += with_edges(candidate, candidate.mode.parameters[None], count)
        weights += [candidate.weight / count] * count
    return Ensemble(members, np.array(weights))
