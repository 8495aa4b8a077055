"""Likelihoods that rest on how the variance follows the mean (Wedderburn 1974): counts, waits and shares.

They see the runs through their arithmetic mean alone, so they estimate that mean whatever the runs' distribution. They
take the variance at the predicted mean, so a site whose few runs were lucky and quiet gets no more weight than another.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy.optimize.elementwise import find_root
from scipy.special import exprel, ndtri, xlogy

from rsm.checks import Array
from rsm.gp import priors
from rsm.gp.posterior import Posterior
from rsm.gp.process import Process
from rsm.gp.solvers import Values
from rsm.gp.structure import Structure
from rsm.observe.likelihoods.base import (
    TAIL,
    Background,
    Estimate,
    Likelihood,
    Observations,
    guide_structure,
    t_interval,
)
from rsm.observe.links import Link, Log, Probit, Softplus
from rsm.observe.noise import Noise, smooth
from rsm.observe.sites import Sites, spread_of

_TURNS = 3  # between the dispersion, the parameters and the values
_MOST_STEPS, _SETTLED = 12, 0.02  # of reweighting, and the posterior standard deviations that a site may still move
_LONGEST_STEP = 1.0  # on the link's own scale, beyond which its tangent is a poor guide
_SMALLEST = 1e-9  # of the unit: means are kept this far from a bound, where the variance would vanish
_LARGEST = 1e30  # of the unit: far beyond any mean, and its square is finite
_LEAST_FREEDOM = 1e-6  # where the process passes through a lone run
_LONGEST_TAIL = 3.0  # a variance of the logarithms, beyond which no study could estimate a mean
_PILE = 8  # runs with the largest value, which the tail of a count would not give
_WIDE = 0.35  # a relative spread at which normal runs would soon cross 0
_NORMAL_SQUARES = 2.0  # the variance of a standard normal number's square


class _Settled(NamedTuple):
    """The process once reweighting has settled, and its mean and variance at the sites."""

    process: Process
    mean: Array
    variance: Array


@dataclass(frozen=True)
class Quasi(Likelihood):
    """A run's variance is φ(x) V(μ), where μ = (mean − ``origin``) / ``unit``. A negative unit mirrors the runs.

    The dispersion φ is always estimated. To add a likelihood, write a frozen dataclass with a ``name``, `links` and the
    four abstract methods below, and list it in `QUASI`. Its fields are estimated by `suiting`. Follow `Share` for runs
    between bounds, and `Skewed`, which also sets its latent scale and its long tail, for others.
    """

    origin: float = 0.0
    unit: float = 1.0
    highest: ClassVar[float] = _LARGEST
    """The bound on μ."""

    @classmethod
    @abstractmethod
    def suiting(cls, sites: Sites) -> Self | None:
        """The one for these noisy runs, or ``None`` if they are not of its kind."""

    @abstractmethod
    def _variance(self, mu: Array) -> Array:
        """V(μ)."""

    @abstractmethod
    def _deviance(self, observed: Array, mu: Array) -> Array:
        """2 ∫ (observed − t) / V(t) dt, from μ to the observed value, which is in the units of μ too."""

    @abstractmethod
    def _start(self, sites: Sites) -> Array:
        """The site means in the response's own units, moved off any bound."""

    def _standardised(self, link: Link, start: Array) -> Link:
        """The link under which the latent values of these means spread by about 1. A probit's do already."""
        return link

    def _reduced(self, response: Array | float) -> Array:
        return (np.asarray(response) - self.origin) / self.unit

    def _mu(self, response: Array | float) -> Array:
        return np.clip(self._reduced(response), _SMALLEST, self.highest - _SMALLEST)

    def _slope(self, link: Link, mu: Array) -> Array:
        """∂μ/∂z."""
        return np.exp(link.log_slope(link.latent(self.origin + self.unit * mu))) / self.unit

    def admits(self, sites: Sites, link: Link) -> bool:
        runs = self._reduced(sites.runs)
        return bool(runs.min() >= 0 and runs.max() <= self.highest)

    def run_variance(self, link: Link, z: Array) -> Array:
        mu = self._mu(link.response(z))
        return self._variance(mu) / self._slope(link, mu) ** 2

    def _linearised(self, sites: Sites, link: Link, dispersion: Array, mean: Array, variance: Array) -> Values:
        """The site means along the link's tangent at the predicted mean, with the variance that that mean implies."""
        mu = self._mu(link.moments(mean, variance)[0])
        slope = self._slope(link, mu)
        noise = dispersion * self._variance(mu) / sites.count / slope**2
        return Values(sites.x, mean + (self._reduced(sites.mean) - mu) / slope, noise)

    def _reweigh(
        self, sites: Sites, link: Link, dispersion: Array, structure: Structure, parameters: Array, mean: Array
    ) -> _Settled:
        """Iteratively reweighted least squares (Breslow and Clayton 1993), from a first ``mean`` at the sites."""
        variance = np.zeros(len(mean))
        for _ in range(_MOST_STEPS):
            process = Process(structure, parameters, self._linearised(sites, link, dispersion, mean, variance))
            fitted, variance = process.at_sites()
            step = np.clip(fitted - mean, -_LONGEST_STEP / link.scale, _LONGEST_STEP / link.scale)
            mean = mean + step
            if (np.abs(step) < _SETTLED * np.sqrt(variance)).all():
                break
        return _Settled(process, mean, variance)

    def observe(self, sites: Sites, link: Link, like: Observations | None = None) -> Observations:
        start = self._start(sites)
        if like and like.guide:
            run_noise, guide = like.run_noise, like.guide
            found = self._reweigh(
                sites, link, run_noise(sites.x), guide.structure, guide.parameters, link.latent(start)
            )
        else:
            link = self._standardised(link, start)
            run_noise, found = self._tune(sites, link, start)
        _, z, noise, _ = values = found.process.values
        weight, mu = sites.count / run_noise(sites.x), self._mu(link.response(found.mean))
        quasi = np.log(weight) - weight * self._deviance(self._reduced(sites.mean), mu)
        normal = -np.log(noise) - (z - found.mean) ** 2 / noise
        return Observations(sites, self, link, values, run_noise, 0.0, float((quasi - normal).sum() / 2), found.process)

    def _tune(self, sites: Sites, link: Link, start: Array) -> tuple[Noise, _Settled]:
        """The dispersion is one number until the last turn, lest it take the first fit's errors for noise."""
        structure, mean = guide_structure(sites.frame, self), link.latent(start)
        run_noise = Noise(self._first_dispersion(sites, start))
        values = Values(sites.x, mean, run_noise.level * self.run_variance(link, mean) / sites.count)
        parameters = Posterior(structure, values).mode().parameters
        found = self._reweigh(sites, link, run_noise(sites.x), structure, parameters, mean)
        for turns_left in reversed(range(_TURNS)):
            run_noise = self._dispersion(sites, link, found, constant=turns_left > 0)
            dispersion = run_noise(sites.x)
            values = self._linearised(sites, link, dispersion, found.mean, found.variance)
            parameters = Posterior(structure, values).climb(parameters).parameters
            found = self._reweigh(sites, link, dispersion, structure, parameters, found.mean)
        return run_noise, found

    def _first_dispersion(self, sites: Sites, start: Array) -> float:
        """From the replicates, or without any as if half the spread between the runs were noise."""
        if sites.std.any():
            return float(
                np.average((sites.std / self.unit) ** 2 / self._variance(self._mu(start)), weights=sites.count - 1)
            )
        return float((self._reduced(sites.mean).std() / 2) ** 2 / self._variance(self._mu(sites.mean.mean())))

    def _dispersion(self, sites: Sites, link: Link, found: _Settled, constant: bool) -> Noise:
        """Pearson's estimate at each site, smoothed. Heavy tails make such estimates rough, so they count for less."""
        mu = self._mu(link.moments(found.mean, found.variance)[0])
        squares = (self._reduced(sites.runs) - mu[sites.site]) ** 2 / self._variance(mu)[sites.site]
        freedom = np.maximum(sites.count - found.variance / found.process.values.noise, _LEAST_FREEDOM)
        squares *= self.unseen_tail(sites.runs, self.origin + self.unit * mu[sites.site])
        overall = Noise(float(max(squares.sum() / freedom.sum(), _SMALLEST**2)))
        if constant:
            return overall
        roughness = max(squares.var() / squares.mean() ** 2, _NORMAL_SQUARES)
        estimates = np.bincount(sites.site, squares) / freedom
        noise = smooth(sites.x, sites.levels, estimates, freedom / roughness)
        if noise.process is None:
            return overall
        return replace(noise, level=float(noise.level * np.average(estimates / noise(sites.x), weights=freedom)))

    def estimate(self, fresh: Array, background: Background) -> Estimate:
        """The means whose deviance from the fresh runs is plausible, and at least Student's interval within bounds.

        The dispersion is the model's, so a tail that the fresh runs missed and other runs showed still counts.
        """
        found = t_interval(fresh, background.run_std)
        observed = self._reduced(found.mean)
        dispersion = (background.run_std / self.unit) ** 2 / self._variance(self._mu(background.mean))
        # Where every run is at a bound, exp(−deviance / 2) is the probability of that.
        cut_off = ndtri(TAIL) ** 2 if 0 < observed < self.highest else -2 * np.log(TAIL)

        def excess(log_mu: Array) -> Array:
            return len(fresh) * self._deviance(observed, np.exp(log_mu)) - cut_off * dispersion

        least, inner, most = np.log(np.r_[_SMALLEST, self._mu(found.mean), self.highest - _SMALLEST])
        roots = find_root(excess, (np.array([least, inner]), np.array([inner, most])))
        ends = np.where(roots.success, np.exp(roots.x), [0, self.highest])
        ends = np.minimum(ends, self._reduced(background.runs).max())  # the gamma tail has no end, but runs had
        student = self._reduced(np.array([found.lower, found.upper]))
        ends = np.r_[ends, observed, student[(student > 0) & (student < self.highest)]]
        responses = self.origin + self.unit * ends
        return found._replace(lower=float(responses.min()), upper=float(responses.max()))


@dataclass(frozen=True)
class Skewed(Quasi):
    """Runs on one side of an origin, with V(μ) = μ^power (Tweedie 1984).

    A power of 1 suits counts, 2 positive runs with a constant relative spread, and one between, waits that are often 0.
    """

    name, long_tailed = "skewed", True
    power: float = 2.0

    @classmethod
    def suiting(cls, sites: Sites) -> Self | None:
        """Runs of one sign that are often 0, or that spread widely for their size."""
        is_skewed = sites.sign and (np.sum(sites.runs == 0) > 1 or _relative_spread(sites) > _WIDE)
        return cls.beyond(sites, 0.0, sites.sign) if is_skewed else None

    @classmethod
    def beyond(cls, sites: Sites, origin: float, sign: float) -> Self:
        """For runs above an origin, or with a ``sign`` of −1 below it."""
        unit = float(sign * np.abs(sites.runs - origin).mean())
        return cls(float(origin), unit, _power((sites.mean - origin) / unit, sites.std / abs(unit), sites))

    def _variance(self, mu: Array) -> Array:
        return mu**self.power

    def _deviance(self, observed: Array, mu: Array) -> Array:
        """In a form that holds at the powers 1 and 2 as well."""
        observed = np.maximum(observed, _SMALLEST)
        log_ratio = np.log(observed / mu)
        first = observed * mu ** (1 - self.power) * exprel((1 - self.power) * log_ratio)
        second = mu ** (2 - self.power) * exprel((2 - self.power) * log_ratio)
        return 2 * log_ratio * (first - second)

    def unseen_tail(self, runs: Array, means: Array) -> float:
        """Most of a long tail's variance lies in runs too rare to have been seen, so samples mostly understate it.

        The upper half of the runs shows that tail well on a log scale, where a log-normal one with the spread σ has the
        relative variance exp(σ²) − 1. The lower half is no guide: a gamma's logarithms reach far down.
        """
        ratios = self._reduced(runs) / self._mu(means)
        if not ratios.all() or not np.ptp(ratios):
            return 1.0
        above = np.maximum(np.log(ratios / np.median(ratios)), 0)
        log_variance = min(2 * np.mean(above**2), _LONGEST_TAIL)
        return max(1.0, float(np.expm1(log_variance) / np.mean((ratios - 1) ** 2)))

    def links(self, sites: Sites) -> list[Link]:
        """Effects that multiply; or effects that add, wherever the mean is not close to the origin."""
        sign = float(np.sign(self.unit))
        adding = Softplus(origin=self.origin, sign=sign, width=abs(self.unit) / 2)
        return [Log.over(sites.mean, self.origin, sign), adding]

    def _start(self, sites: Sites) -> Array:
        """Runs that are all at the origin count as half the least total seen."""
        mu = self._reduced(sites.mean)
        least_total = (mu * sites.count)[mu > 0].min()
        return self.origin + self.unit * np.where(mu > 0, mu, least_total / 2 / sites.count)

    def _standardised(self, link: Link, start: Array) -> Link:
        z = link.latent(start)
        return link.standardised(float(z.mean()), spread_of(z) or 1.0)


@dataclass(frozen=True)
class Share(Quasi):
    """Runs between two bounds that they often reach, such as a share served in time, with V(μ) = μ(1 − μ)."""

    name = "share"
    highest, level_std = 1.0, priors.LEVEL_STD

    @classmethod
    def suiting(cls, sites: Sites) -> Self | None:
        """Runs of one sign that pile up at their largest size, which is then the bound."""
        if not (sites.sign and _reach_a_ceiling(np.abs(sites.runs))):
            return None
        return cls(min(float(sites.runs.min()), 0.0), float(np.abs(sites.runs).max()))

    def _variance(self, mu: Array) -> Array:
        return mu * (1 - mu)

    def _deviance(self, observed: Array, mu: Array) -> Array:
        return 2 * (xlogy(observed, observed / mu) + xlogy(1 - observed, (1 - observed) / (1 - mu)))

    def links(self, sites: Sites) -> list[Link]:
        return [Probit(low=self.origin, high=self.origin + self.unit, scale=priors.PROBITS)]

    def _start(self, sites: Sites) -> Array:
        """Means at a bound count as half as far from it as the nearest run that is not."""
        runs = self._reduced(sites.runs)
        margin = np.minimum(runs, 1 - runs)[(runs > 0) & (runs < 1)].min(initial=0.5) / 2
        return self.origin + self.unit * np.clip(self._reduced(sites.mean), margin, 1 - margin)


def _reach_a_ceiling(sizes: Array) -> bool:
    """Whether runs pile up at their largest size: two will do at a whole or 100%, and elsewhere it must be the mode."""
    values, counts = np.unique(sizes[sizes > 0], return_counts=True)
    return bool(counts[-1] > 1 if values[-1] in (1, 100) else counts[-1] >= max(_PILE, counts.max()))


def _relative_spread(sites: Sites) -> float:
    """One run's standard deviation over its mean, pooled over the replicated sites."""
    used = (sites.count > 1) & (sites.mean != 0)
    if not used.any():
        return 0.0
    return float(np.sqrt(np.average(np.square(sites.std[used] / sites.mean[used]), weights=sites.count[used] - 1)))


def _power(mean: Array, std: Array, sites: Sites) -> float:
    """The power from 1 to 2 under which the replicates' variances are likeliest. A gamma run is never 0."""
    powers = np.linspace(1, 2 if sites.runs.all() else 1.75, 5)
    used = (sites.count > 1) & (mean > 0)
    if not std[used].any():
        return 2.0 if sites.runs.all() else 1.0
    weights, log_mean = sites.count[used] - 1, np.log(mean[used])
    dispersions = [np.average(std[used] ** 2 / np.exp(power * log_mean), weights=weights) for power in powers]
    return float(powers[np.argmin(np.log(dispersions) + powers * np.average(log_mean, weights=weights))])


QUASI: tuple[type[Quasi], ...] = Share, Skewed
"""In the order in which they are offered the runs: the most particular first."""
