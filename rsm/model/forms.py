"""Links, trends, geometries, kernels and steps, weighed by how well they account for the runs."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.stats import gmean

from rsm.errors import InputError
from rsm.gp.kernels import KERNELS, WEIGHED, WITH_ROUGH_PART, Radial
from rsm.gp.solvers import JITTER
from rsm.gp.structure import Structure
from rsm.gp.threads import in_parallel
from rsm.gp.trend import MOST_TERMS, TRENDS, Trend
from rsm.model.candidate import PLAUSIBLE, Candidate, best_of
from rsm.model.weights import by_evidence, by_family
from rsm.observe.likelihoods.base import Likelihood, Observations, guide_structure
from rsm.observe.links import Identity, Link, Log
from rsm.observe.seeds import observe
from rsm.observe.sites import Sites

_HOPELESS = 8.0  # log evidence below the plainest link's, which no other kernel or trend would make up
_NEGLIGIBLE = 0.02  # of the best weight
_MOST_IN_PRODUCT = 12  # factors, up to which a product kernel is tried: its gradient costs as much again for each
_MOST_PLACES = 40  # levels in all, whose places can be learned at a fair cost
_SITES_PER_FACTOR = 4  # from which a geometry's further parameters can be learned
_FEWEST_FOR_STEPS = 12  # sites, to tell a jump from a slope
_AFFORDABLE_LINKS = 360  # links that are tried with every structure, times sites


class Options(NamedTuple):
    """What the user has fixed of a model. Steps are sought only where all is free.

    ``for_optimum`` says that it is to find the best settings, and not to map the whole surface.
    """

    kernel: str = "auto"
    link: str = "auto"
    trend: str = "auto"
    for_optimum: bool = False


def weigh(sites: Sites, likelihood: Likelihood, options: Options, thorough: bool) -> list[Candidate]:
    """The candidates that the runs leave standing, the heaviest first.

    Each link is tried with the guide's structure, and the leading ones with others. A fit that is not ``thorough``
    follows one link and fewer structures, and its candidates go by their evidence alone.
    """
    guide = guide_structure(sites.frame, likelihood)
    if options.kernel != "auto":
        guide = replace(guide, kernel=KERNELS[options.kernel])
    if options.trend != "auto":
        guide = replace(guide, trend=_trends(sites, likelihood, options.trend)[0], geometry="even", alike=False)
    links = _links(sites, likelihood, options.link, for_map=thorough and not options.for_optimum)

    def first(link: Link) -> Candidate:
        seen = observe(likelihood, sites, link)
        return Candidate.first(seen, _with_detail(guide, seen) if options.for_optimum else guide)

    starts = in_parallel(first, links, len(sites.x))
    followed = _promising(starts) if thorough else [best_of(starts)]
    varied = in_parallel(lambda start: _variations(start, options, thorough), followed, len(sites.x))
    found = [candidate for candidates in varied for candidate in candidates]
    may_step = (
        options.kernel == options.link == options.trend == "auto"
        and likelihood.may_step
        and sites.frame.offsets(sites.x).any()
    )
    if may_step and len(sites.x) >= _FEWEST_FOR_STEPS:
        found += _with_steps(best_of(starts), best_of(found), options, thorough)
    weighed = by_family(found, (starts[0].seen.link, "even"), options.for_optimum) if thorough else by_evidence(found)
    weighed.sort(key=lambda candidate: -candidate.weight)
    return [candidate for candidate in weighed if candidate.weight >= _NEGLIGIBLE * weighed[0].weight]


def _with_detail(structure: Structure, seen: Observations) -> Structure:
    """An optimum turns on differences of about the noise's size, so features of that size need a term of their own."""
    noise = seen.values.own_noise()
    if np.median(noise) <= JITTER or not seen.sites.frame.offsets(seen.sites.x).any():
        return structure
    return replace(structure, detail=float(gmean(noise + JITTER)))


def _promising(starts: list[Candidate]) -> list[Candidate]:
    """The leading links; and where it is cheap the first, which may lag only for want of its kernel or geometry."""
    affordable = max(2, _AFFORDABLE_LINKS // len(starts[0].seen.sites.x))
    leading = sorted(starts, key=lambda start: -start.evidence)[:affordable]
    kept = [start for start in leading if start.evidence > starts[0].evidence - _HOPELESS]
    return kept if affordable == 2 or any(start is starts[0] for start in kept) else [*kept, starts[0]]


def _variations(start: Candidate, options: Options, thorough: bool) -> list[Candidate]:
    """Every combination would cost too much. So each trend is tried, and the best with each geometry and each kernel.

    A search keeps a quadratic trend. Without one, a factor that seems straight is run only at its ends, and stays so.
    """
    seen, (n, d), own = start.seen, start.seen.sites.x.shape, start.structure
    found = [start, start.varied(alike=False, geometry="even")] if own.alike else [start]
    trends = [trend for trend in _trends(seen.sites, seen.likelihood, options.trend) if trend.terms != own.trend.terms]
    plainest = best_of(found)
    trends = [trend for trend in trends if thorough or trend.degree == 2]
    found += in_parallel(lambda trend: plainest.varied(trend=trend), trends, n)
    leader = best_of(found)
    if n >= _SITES_PER_FACTOR * (d + 1):
        geometries = [name for name in _geometries(seen, options) if name != leader.structure.geometry]
        found += in_parallel(lambda name: leader.varied(geometry=name), geometries, n)
    if options.kernel == "auto":
        reshaped = best_of(found)
        tries_kernels = thorough or not options.for_optimum  # they gained nothing in the rounds towards one optimum
        tries_product = thorough and d <= _MOST_IN_PRODUCT
        names = [name for name in WEIGHED if tries_kernels and (tries_product or isinstance(KERNELS[name], Radial))]
        names += [] if seen.run_noise.level else [WITH_ROUGH_PART]
        found += in_parallel(lambda name: leader.varied(kernel=KERNELS[name]), names, n)
        found += [] if reshaped is leader or not tries_kernels else [reshaped.varied(kernel=KERNELS["matern32"])]
    return found


def _geometries(seen: Observations, options: Options) -> list[str]:
    """Those that suit the factors and the link.

    A spread that grows exponentially would run away beyond the sites, where the link or the noise scales already.
    It is as wide below a wall as above it, so a model for an optimum would see the walls as promising.
    """
    scales_already = isinstance(seen.link, Log) or seen.likelihood.follows_mean
    d, levels = seen.sites.x.shape[1], seen.sites.frame.levels
    ordered = d - np.count_nonzero(levels)
    suits = {
        "slanted": ordered > 1,
        "grouped": d > 1 and max(levels, default=0) > 2 and sum(levels) <= _MOST_PLACES,
        "warped" if scales_already or options.for_optimum else "uneven": ordered > 0,
    }
    return [geometry for geometry, it_does in suits.items() if it_does]


def _with_steps(guide: Candidate, best: Candidate, options: Options, thorough: bool) -> list[Candidate]:
    """The few with steps that may rival the best without. A jump misleads every choice, so they are made again.

    There are two steps at most. More would mostly serve to patch up a wall that is steep but continuous.
    """
    first = best_of(in_parallel(guide.stepped, [False, True], len(guide.seen.sites.x)))
    if first.evidence < max(guide.evidence - PLAUSIBLE, best.evidence - _HOPELESS):
        return []
    leader = best_of(_variations(first, options, thorough)) if first.evidence > guide.evidence else first
    leader = leader if leader is first else leader.redrawn()
    return [leader, leader.stepped(repeats=False)] if leader.evidence > best.evidence else [leader]


def _links(sites: Sites, likelihood: Likelihood, name: str, for_map: bool) -> list[Link]:
    if name == "auto":
        return likelihood.links(sites) + (likelihood.hedges(sites) if for_map else [])
    if name == "identity":
        return [Identity()]
    link = Log.over(sites.mean, 0.0, float(np.sign(sites.mean[0])))
    if not link.admits(sites.mean):
        raise InputError(
            f"the log link needs mean responses of one sign, got {sites.mean.min():g} to {sites.mean.max():g}; "
            "use link='auto'"
        )
    return [link]


def _trends(sites: Sites, likelihood: Likelihood, name: str) -> list[Trend]:
    frame, (n, d) = sites.frame, sites.x.shape
    if name in ("auto", "constant"):
        degrees = range(len(TRENDS) if name == "auto" else 1)
        weighed = [Trend.weighed(degree, frame, likelihood.level_std) for degree in degrees]
        affordable = [
            trend
            for before, trend in pairwise(weighed)
            if before.terms != trend.terms and len(trend.terms) <= min(n, MOST_TERMS)
        ]
        if name == "auto" and (d > 2 or frame.levels) and n > 2 * d:
            affordable.append(Trend.weighed(2, frame, likelihood.level_std, separable=True))
        return weighed[:1] + affordable
    trend = Trend.fixed(TRENDS.index(name), 2 * frame.features(sites.x).T)
    if n <= len(trend.terms):
        raise InputError(
            f"a {name} trend needs more than {len(trend.terms)} distinct settings, got {n}; "
            "add runs at other settings or choose a simpler trend"
        )
    return [trend]
