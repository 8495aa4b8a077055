"""From runs to a model, at a stated effort."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rsm.gp.edges import EDGE_DRAWS
from rsm.gp.process import Process
from rsm.model.chains import Chains, Joint, run_chains, slots
from rsm.model.components import Component
from rsm.model.forms import Candidate, Family, Options, weigh
from rsm.model.mixture import Form, Mixture
from rsm.model.regimes.base import Regimes
from rsm.model.regimes.cliff import Cliff, Stray
from rsm.model.regimes.gaps import kind_of, real_gap
from rsm.model.regimes.hazard import Hazard, SteadyHazard
from rsm.model.stretch import Stretch
from rsm.model.surrogate import Surrogate
from rsm.observe.likelihoods.base import Likelihood, guide_structure
from rsm.observe.likelihoods.choice import choose, choose_plain
from rsm.observe.seeds import observe
from rsm.observe.sites import Sites

REGIMES: dict[str, type[Regimes]] = {kind.name: kind for kind in (Cliff, Stray, Hazard, SteadyHazard)}

_MOST_SPLITS = 2  # a penalty and a cliff, say, or penalties of both signs
_LEADING, _LEADING_SHARE = 3, 0.1  # at their modes, up to so many candidates with this share of the best weight
_FEWEST_DRAWS, _MOST_DRAWS = 5, 32  # that predictions mix
_AFFORDABLE = 16e6  # sites times anchors, over all the draws: 128 MB of Cholesky factors


class Effort(NamedTuple):
    """With a ``sampler``, chains integrate over the parameters, and the model hedges between families of candidates.

    Without, those with the most evidence stand at their modes, which is quick enough for every round of a search.
    """

    sampler: str | None = None
    seed: int = 0


QUICK, AUTOMATIC, STURDY = Effort(), Options(), Options(sturdy=True)
_SIMPLE = Options(kernel="matern52", even=True)  # enough for what lies beyond a gap, and for where it lies


def fit(sites: Sites, effort: Effort = QUICK, options: Options = AUTOMATIC, splits: int = _MOST_SPLITS) -> Surrogate:
    """One smooth surface, or two with a gap between them. A link that the user has fixed stands for one surface."""
    if options.link != "auto":
        return _smooth(sites, effort, options, choose_plain(sites.thinned()))
    gap = real_gap(sites) if splits else None
    if gap is None:
        return _smooth(sites, effort, options, choose(sites.thinned()))
    beyond, kind = gap.beyond(sites.runs), REGIMES[kind_of(sites, gap)]
    ordinary = fit(sites.where(~beyond), effort, options, splits - 1)
    far = fit(sites.where(beyond), effort, _SIMPLE, splits - 1)
    switch = _smooth(kind.labels(sites, gap), effort, _SIMPLE, kind.switch_likelihood)
    return kind(sites, gap, ordinary, far, switch)


def _guided(sites: Sites, likelihood: Likelihood) -> Mixture:
    """The likelihood's first link, with the one structure that can stand for all."""
    seen = observe(likelihood, sites, likelihood.links(sites)[0])
    structure = guide_structure(sites.frame, likelihood.level_std)
    posterior = seen.posterior(structure)
    start, own = posterior.first_guess(), structure.prior.shape[1]
    if seen.guide:
        start[:own] = seen.guide.parameters[:own]
    return Mixture([Form(seen, structure).component(posterior.climb(start).parameters)], np.ones(1))


def _smooth(sites: Sites, effort: Effort, options: Options, likelihood: Likelihood) -> Mixture:
    """Where the sites are many, a sample of them chooses the form and its parameters, and then all condition it."""
    if options.sturdy:
        return _guided(sites, likelihood)
    sample = sites.thinned()
    options = options if sample is sites else options._replace(steps=False)
    candidates = weigh(sample, likelihood, options, hedge=effort.sampler is not None)
    if effort.sampler is None:
        candidates = [c for c in candidates[:_LEADING] if c.weight >= _LEADING_SHARE * candidates[0].weight]
    observed = {candidate.seen.link: candidate.seen for candidate in candidates}
    if sample is not sites:
        observed = {link: observe(likelihood, sites, link, seen) for link, seen in observed.items()}
    forms = [Form(observed[candidate.seen.link], candidate.posterior.structure) for candidate in candidates]
    if effort.sampler is None:
        return _at_modes(forms, candidates)
    if sample is sites:
        stretches = _stretches(candidates)
        forms = [form._replace(stretch=stretches[c.family]) for form, c in zip(forms, candidates, strict=True)]
    return from_chains(forms, run_chains(Joint(candidates), effort.sampler, effort.seed))


def _at_modes(forms: list[Form], candidates: list[Candidate]) -> Mixture:
    """One component for each, or for one with steps many, which differ in where the edges lie."""
    components, weights = list[Component](), list[float]()
    edges = np.clip(_AFFORDABLE / len(forms[0].seen.sites.x) ** 2, _FEWEST_DRAWS, EDGE_DRAWS)
    for form, candidate in zip(forms, candidates, strict=True):
        share = candidate.weight / sum(other.weight for other in candidates)
        count = math.ceil(edges * share) if form.structure.steps else 1
        components += [form.component(candidate.mode, (len(components) + draw) % EDGE_DRAWS) for draw in range(count)]
        weights += [candidate.weight / count] * count
    return Mixture(components, np.array(weights))


def _stretches(candidates: list[Candidate]) -> dict[Family, Stretch | None]:
    """One for each family, from its heaviest candidate."""
    heaviest = {candidate.family: candidate for candidate in reversed(candidates)}
    return {family: Stretch.of(c.posterior.process(c.mode)) for family, c in heaviest.items()}


def affordable_draws(process: Process, most: int) -> int:
    """How many processes like this one a mixture may hold."""
    return int(np.clip(_AFFORDABLE / (len(process.values.z) * len(process.solver.weights)), _FEWEST_DRAWS, most))


def from_chains(forms: Sequence[Form], chains: Chains) -> Mixture:
    """Keep a few dozen draws to predict from, evenly over the candidates: fewer where each costs much."""
    chosen, parameters = chains.chosen.ravel(), chains.parameters.reshape(chains.chosen.size, -1)
    places = [slots(form.seen.posterior(form.structure)) for form in forms]

    def component(row: int, draw: int = 0) -> Component:
        return forms[chosen[row]].component(parameters[row][places[chosen[row]]], draw)

    count = affordable_draws(component(0).process, _MOST_DRAWS)
    rows = np.argsort(chosen, kind="stable")[((np.arange(count) + 0.5) / count * len(chosen)).astype(int)]
    return Mixture([component(row, draw) for draw, row in enumerate(rows)], np.ones(count), chains, forms)
