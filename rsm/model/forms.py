"""Links, trends, kernels and geometries, weighed by how well they account for the runs."""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from rsm.checks import Array
from rsm.errors import InputError
from rsm.gp import priors
from rsm.gp.frame import Frame
from rsm.gp.kernels import KERNELS, Kernel, Matern32
from rsm.gp.posterior import Posterior
from rsm.gp.steps import one_more, redrawn
from rsm.gp.structure import Covariance, Grouped, Slanted, Structure, Uneven, Warped
from rsm.gp.trend import MOST_TERMS, TRENDS, Trend
from rsm.observe.likelihoods.base import Likelihood, Observations, guide_structure
from rsm.observe.links import Identity, Link, Log
from rsm.observe.seeds import observe
from rsm.observe.sites import Sites
from rsm.space.space import FEW_FACTORS

_HOPELESS = 8.0  # log evidence below the first link's, which no other kernel or trend would make up
_PLAUSIBLE = 3.0  # log evidence below the plainest family's, within which another is heard
_NEGLIGIBLE = 0.02  # of the best weight
_MOST_PLACES = 40  # levels in all, whose places can be learned at a fair cost
_SITES_PER_FACTOR = 4  # from which a geometry's further parameters can be learned
_AFFORDABLE, _AFFORDABLE_LINKS = 4000, 360  # candidates times sites; links that are tried in full, times sites
_WORTHWHILE = 1.0  # log evidence that another geometry must gain: its many parameters are fitted to the same runs
_HINTED = 2.5  # log evidence that a step may cost and still be followed up. A smooth surface pays about 3
_STEPPED_FORMS = 3  # that are kept, since each needs its edges drawn
_FEWEST_FOR_STEPS = 12  # sites, to tell a jump from a slope


Family = tuple[Link, type[Covariance]]


class Options(NamedTuple):
    """What is fixed of a model. One that is ``even`` tries no other geometry, and a ``sturdy`` one only one form.

    ``steps`` are sought only where all else is free too.
    """

    kernel: str = "auto"
    link: str = "auto"
    trend: str = "auto"
    even: bool = False
    sturdy: bool = False
    steps: bool = True


@dataclass(frozen=True)
class Candidate:
    """``mode + spread @ standard normal`` approximates the posterior, and ``evidence`` its log mass."""

    seen: Observations
    posterior: Posterior
    mode: Array
    spread: Array
    evidence: float
    weight: float = 1.0

    @classmethod
    def at(cls, seen: Observations, posterior: Posterior, mode: Array, spread: Array) -> "Candidate":
        """Laplace's approximation."""
        trend, steps = posterior.structure.trend, posterior.structure.steps
        odds = priors.LOG_ODDS_OF_TREND[trend.degree] + (
            priors.LOG_ODDS_OF_STEPS + steps.log_odds.sum() if steps else 0
        )
        evidence = posterior(mode) + np.linalg.slogdet(spread)[1] + seen.correction + odds
        return cls(seen, posterior, mode, spread, evidence)

    @property
    def family(self) -> Family:
        """Its link and geometry."""
        return self.seen.link, self.posterior.structure.geometry

    def varied(self, **change: Any) -> "Candidate":
        """With one part of the structure changed, climbing from this mode on a sketch of the sites."""
        structure = replace(self.posterior.structure, **change)
        posterior = self.seen.posterior(structure)
        added = slice(self.posterior.structure.prior.shape[1], structure.prior.shape[1])
        start = np.insert(self.mode, added.start, posterior.prior_mean[added])
        if "geometry" in change and structure.geometry.mirrored:
            start = posterior.sketch.off_saddle(start, added)
        mode = posterior.sketch.climb(start).parameters
        hopeless = len(mode) == len(self.mode) and posterior(mode) < self.posterior(self.mode) - _HOPELESS
        return Candidate.at(self.seen, posterior, mode, self.spread if hopeless else posterior.sketch.spread_at(mode))

    def stepped(self, repeats: bool) -> "Candidate":
        """With one more step. The parameters change much once it is there, so one that may be real is drawn again."""
        first = self.varied(steps=one_more(self.posterior.process(self.mode), repeats))
        return first.redrawn() if first.evidence > self.evidence - _PLAUSIBLE else first

    def redrawn(self) -> "Candidate":
        """With its steps' edges drawn for its own parameters, which makes its evidence its own too."""
        return self.varied(steps=redrawn(self.posterior.process(self.mode)))

    def refined(self) -> "Candidate":
        """On all the sites, and not a sketch of them."""
        if self.posterior.sketch is self.posterior:
            return self
        mode = self.posterior.climb(self.mode).parameters
        return Candidate.at(self.seen, self.posterior, mode, self.posterior.spread_at(mode))


def first_candidate(seen: Observations, structure: Structure) -> Candidate:
    """One whose mode is sought afresh, on a sketch of the sites."""
    posterior = seen.posterior(structure)
    mode = posterior.sketch.mode().parameters
    return Candidate.at(seen, posterior, mode, posterior.sketch.spread_at(mode))


def weigh(sites: Sites, likelihood: Likelihood, options: Options, hedge: bool) -> list[Candidate]:
    """The candidates that the data leave standing, the heaviest first: by their evidence, or else as `_hedged` has it.

    Trying every combination would cost too much. Each link gets its best trend, and then that trend its best kernel.
    """
    frame, (n, d) = sites.frame, sites.x.shape
    kernels = list(KERNELS.values()) if options.kernel == "auto" else [KERNELS[options.kernel]]
    trends = _trends(sites, likelihood, frame, options.trend)
    plain = Structure(kernels[0], trends[0], frame)
    links = _links(sites, likelihood, options.link)
    hedges = likelihood.hedges(sites) if hedge and options.link == "auto" else []
    observed = [observe(likelihood, sites, link) for link in links + hedges]
    starts = [first_candidate(seen, plain) for seen in observed]
    bar = (starts[0] if hedge else _best(starts)).evidence - _HOPELESS
    starts = _promising(starts, bar)
    even, others = [], []
    for start in starts:
        even += _trends_and_kernels(start, trends, kernels)
        if n >= _SITES_PER_FACTOR * (d + 1) and not options.even and start.evidence > bar:
            others += _other_geometries(start, kernels)
            if d > FEW_FACTORS and options.kernel == options.trend == "auto":
                others.append(first_candidate(start.seen, guide_structure(frame, likelihood.level_std)))
    margin = -_PLAUSIBLE if hedge else _WORTHWHILE
    found = even + [candidate for candidate in others if candidate.evidence > _best(even).evidence + margin]
    if options == Options() and n >= _FEWEST_FOR_STEPS and frame.offsets(sites.x).any():
        found += _with_steps(found, observed[: len(links)], trends, kernels)
    found = sorted(found, key=lambda candidate: -candidate.evidence)[: max(2, _AFFORDABLE // n)]
    plainest = _best([candidate for candidate in even if candidate.family == starts[0].family])
    heard = {candidate.family for candidate in found if candidate.evidence >= plainest.evidence - _PLAUSIBLE}
    found = [candidate.refined() for candidate in found if candidate.family in heard]
    weighed = sorted(_hedged(found) if hedge else _by_evidence(found), key=lambda candidate: -candidate.weight)
    return [candidate for candidate in weighed if candidate.weight >= _NEGLIGIBLE * weighed[0].weight]


def _best(candidates: list[Candidate]) -> Candidate:
    return max(candidates, key=lambda candidate: candidate.evidence)


def _trends_and_kernels(start: Candidate, trends: list[Trend], kernels: list[Kernel]) -> list[Candidate]:
    """The start with each trend, and the best of those with each further kernel."""
    own = start.posterior.structure.trend.terms
    by_trend = [start, *(start.varied(trend=trend) for trend in trends if trend.terms != own)]
    return by_trend + [_best(by_trend).varied(kernel=kernel) for kernel in kernels[1:]]


def _promising(starts: list[Candidate], bar: float) -> list[Candidate]:
    """The leading links above a bar; and where it is cheap the first, which may lag only for want of its kernel."""
    affordable = _AFFORDABLE_LINKS // len(starts[0].seen.sites.x)
    leading = sorted((start.evidence for start in starts), reverse=True)[: max(2, affordable)]
    kept = [start for start in starts if start.evidence > bar and start.evidence in leading]
    return kept if affordable < 2 or kept[0] is starts[0] else [starts[0], *kept]


def _other_geometries(even: Candidate, kernels: list[Kernel]) -> list[Candidate]:
    """Each that suits the link, and with a rougher kernel too where it helps.

    A spread that grows exponentially would run away beyond the sites, where the link or the noise scales already.
    """
    scales_already = isinstance(even.seen.link, Log) or even.seen.likelihood.follows_mean
    d, levels = even.seen.sites.x.shape[1], even.seen.sites.frame.levels
    ordered = d - np.count_nonzero(levels)
    suits = {
        Slanted: ordered > 1,
        Grouped: d > 1 and max(levels, default=0) > 2 and sum(levels) <= _MOST_PLACES,
        Warped if scales_already else Uneven: ordered > 0,
    }
    geometries = [geometry for geometry, it_does in suits.items() if it_does]
    found = [even.varied(geometry=geometry) for geometry in geometries]
    rough = [kernel for kernel in kernels[1:] if type(kernel) is Matern32]
    return found + [c.varied(kernel=kernel) for c in found if c.evidence > even.evidence for kernel in rough]


def _with_steps(
    smooth: list[Candidate], by_link: list[Observations], trends: list[Trend], kernels: list[Kernel]
) -> list[Candidate]:
    """The few with steps that may rival the best without. A jump misleads every choice, so all are made again.

    There are two steps at most. More would mostly serve to patch up a wall that is steep but continuous.
    """
    best = _best([candidate for candidate in smooth if any(candidate.seen is seen for seen in by_link)])
    seen = best.seen
    guide = first_candidate(seen, guide_structure(seen.sites.frame, seen.likelihood.level_std))
    found = _best([guide.stepped(repeats=False), guide.stepped(repeats=True)])
    if found.evidence < max(guide.evidence - _HINTED, best.evidence - _HOPELESS):
        return []
    structure = found.posterior.structure
    forms = [found, *(first_candidate(other, structure) for other in by_link if other is not seen)]
    if structure.geometry is Covariance:
        starts = [start for start in forms if start.evidence > _best(forms).evidence - _PLAUSIBLE]
        forms = [form for start in starts for form in _trends_and_kernels(start, trends, kernels)]
        bar = _best(forms).evidence + _WORTHWHILE
        forms += [form for form in _other_geometries(_best(starts), kernels) if form.evidence > bar]
    leading = [form.redrawn() for form in sorted(forms, key=lambda form: -form.evidence)[:_STEPPED_FORMS]]
    second = _best(leading).stepped(repeats=False)
    return [*leading, second] if second.evidence > _best(leading).evidence + _WORTHWHILE else leading


def _by_evidence(candidates: list[Candidate], total: float = 1.0) -> list[Candidate]:
    weights = total * softmax([candidate.evidence for candidate in candidates])
    return [replace(candidate, weight=weight) for candidate, weight in zip(candidates, weights, strict=True)]


def _hedged(candidates: list[Candidate]) -> list[Candidate]:
    """By evidence within a family of one link and geometry, and between families by leave-one-out error.

    Evidence rewards the family that is surest of the flat parts, however it does in the steep ones, and where no family
    is right it backs one alone. That suits a search for the best setting, but not a map of the surface. So a family's
    weight falls by e with each standard error by which its squared errors exceed the least, and with the square of
    their ratio, which one gross error raises without being significant.
    """
    families = defaultdict(list)
    for candidate in candidates:
        families[candidate.family].append(candidate)
    if len(families) == 1:
        return _by_evidence(candidates)
    errors = np.array([_squared_errors(_best(family)) for family in families.values()]) + np.finfo(float).tiny
    excess = errors - errors[errors.sum(1).argmin()]
    standard_error = excess.std(1) / np.sqrt(excess.shape[1]) + np.finfo(float).tiny
    shares = softmax(-excess.mean(1) / standard_error - 2 * np.log(errors.mean(1)))
    return [c for share, family in zip(shares, families.values(), strict=True) for c in _by_evidence(family, share)]


def _squared_errors(candidate: Candidate) -> Array:
    """Of each site's runs' mean when the other sites predict it, once for each run."""
    seen, process = candidate.seen, candidate.posterior.process(candidate.mode)
    predicted = seen.link.moments(*process.left_out())[0]
    return seen.sites.count * np.square((predicted - seen.site_means(process, predicted)) / seen.sites.spread)


def _links(sites: Sites, likelihood: Likelihood, name: str) -> list[Link]:
    if name == "auto":
        return likelihood.links(sites)
    if name == "identity":
        return [Identity()]
    link = Log.over(sites.mean, 0.0, float(np.sign(sites.mean[0])))
    if not link.admits(sites.mean):
        raise InputError(
            f"the log link needs mean responses of one sign, got {sites.mean.min():g} to {sites.mean.max():g}; "
            "use link='auto'"
        )
    return [link]


def _trends(sites: Sites, likelihood: Likelihood, frame: Frame, name: str) -> list[Trend]:
    n, d = sites.x.shape
    if name in ("auto", "constant"):
        weighed = [
            Trend.weighed(degree, frame, likelihood.level_std) for degree in range(len(TRENDS) if name == "auto" else 1)
        ]
        richer = [trend for before, trend in pairwise(weighed) if trend.terms != before.terms]
        affordable = [trend for trend in richer if len(trend.terms) <= min(n, MOST_TERMS)]
        if name == "auto" and (d > FEW_FACTORS or frame.levels) and n > 2 * d:
            affordable.append(Trend.weighed(2, frame, likelihood.level_std, separable=True))
        return weighed[:1] + affordable
    trend = Trend.fixed(TRENDS.index(name), frame.coded(sites.x, frame.offsets(sites.x)))
    if n <= len(trend.terms):
        raise InputError(
            f"a {name} trend needs more than {len(trend.terms)} distinct settings, got {n}; "
            "add runs at other settings or choose a simpler trend"
        )
    return [trend]
