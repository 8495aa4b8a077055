"""Runs without noise, and runs whose site means are about normal."""

from dataclasses import dataclass, replace

import numpy as np

from rsm.checks import Array
from rsm.gp import priors
from rsm.gp.solvers import Values
from rsm.observe.likelihoods.base import (
    TAIL,
    Background,
    Estimate,
    Likelihood,
    Observations,
    guide_structure,
    t_interval,
)
from rsm.observe.likelihoods.binary import Binary
from rsm.observe.links import Identity, Link, Log, Probit, Softplus
from rsm.observe.noise import Noise, smooth
from rsm.observe.sites import Sites, spread_of

_RESOLUTION = 1e-12  # of the values' size: differences below this are rounding
_NARROW = 1.05  # over a smaller ratio of means, a logarithm is as straight as no link
_EXACT_VARIANCE = 1e4  # half degrees of freedom that stand for a variance which the user supplied
_SURE_NOISE = 100  # half degrees of freedom from which the noise level is taken as known
_FAIR_START = 5  # half degrees of freedom in the replicates, from which one pass through the errors is enough
_MOSTLY_REPLICATED = 2 / 3  # the share of sites from which replicates alone give the noise
_FEWEST_FOR_FLOOR = 10  # sites, to see that half of them lie close to one end of the range
_WELL_REPLICATED, _CLEAR = 5, 2.0  # runs at a site, and standard errors between its mean and a link's bound
_MANY_NEIGHBOURS = 50  # sites, among which the loss of a typical one does not show in the fit
_LOPSIDED = 2.5  # times the range of that half
_BELOW_FLOOR = 0.25  # of that half's range: how much better than any site the surface may yet be
_BEYOND_PLATEAU = 0.05  # of the whole range, likewise
_RESAMPLES, _RESAMPLES_AT_ONCE = 4000, 100  # a hundred lie in each tail; all at once would take gigabytes for many runs
_LEAST_SCATTER = 0.01  # of the residuals' spread, for a resample whose runs tie


@dataclass(frozen=True)
class Exact(Likelihood):
    """No noise: the model passes through the site means."""

    name, follows_mean = "exact", False

    def links(self, sites: Sites) -> list[Link]:
        """A curved link is offered only where it would bend the site means."""
        links: list[Link] = [Identity()]
        means, sizes = sites.mean, np.abs(sites.mean)
        low, middle, high = np.quantile(means, [0, 0.5, 1]).tolist()
        if (low > 0 or high < 0) and sizes.max() > _NARROW * sizes.min():
            links.append(Log.over(means, 0.0, float(np.sign(high))))
        if 0 < low < 0.5 < high < 1:
            links.append(Probit())
        if _lopsided(means):
            sign, floor = (1.0, low) if high - middle > middle - low else (-1.0, high)
            near = abs(middle - floor)
            origin = floor - sign * _BELOW_FLOOR * near
            links += [Softplus(origin=origin, sign=sign, width=near), Log.over(means, origin, sign)]
        return [link for link in links if _clear_of_bounds(sites, link)]

    def hedges(self, sites: Sites) -> list[Link]:
        """A floor, a slope and a plateau."""
        margin = _BEYOND_PLATEAU * np.ptp(sites.mean)
        ends = float(sites.mean.min() - margin), float(sites.mean.max() + margin)
        link = Probit(low=ends[0], high=ends[1])
        return [link] if _lopsided(sites.mean) and _clear_of_bounds(sites, link) else []

    def admits(self, sites: Sites, link: Link) -> bool:
        return not sites.std.any() and link.admits(sites.mean)

    def observe(self, sites: Sites, link: Link, like: Observations | None = None) -> Observations:
        link = link if like else _standardised(sites, link)
        return self._given(sites, link, Noise(0.0), np.zeros(len(sites.x)))

    def estimate(self, fresh: Array, background: Background) -> Estimate:
        """Runs that are all 0, or all 1, at every setting may be an event that is rare."""
        if np.ptp(background.runs) or fresh[0] not in (0, 1):
            return t_interval(fresh, background.run_std)
        return Binary().estimate(fresh, background)

    def _given(self, sites: Sites, link: Link, run_noise: Noise, at_sites: Array, spread: float = 0.0) -> Observations:
        z, noise = link.latent(sites.mean), at_sites / sites.count
        correction = -float(link.log_slope(z).sum())
        z = link.debiased(z, noise) if noise.any() else z
        return Observations(sites, self, link, Values(sites.x, z, noise), run_noise, spread, correction)


@dataclass(frozen=True)
class Normal(Exact):
    """Normal noise on the link's scale, where its variance is smooth. So under a curved link it follows the mean.

    ``skewness`` is that of the runs about their means, if they clearly have any. It widens the confirmed interval.
    """

    name = "normal"
    skewness: float = 0.0

    def admits(self, sites: Sites, link: Link) -> bool:
        return not sites.deterministic and link.admits(sites.mean) and _clear_of_bounds(sites, link)

    def observe(self, sites: Sites, link: Link, like: Observations | None = None) -> Observations:
        link, lent = (link, like.run_noise) if like else (_standardised(sites, link), None)
        variance, half = np.square(_latent_std(sites, link)), (sites.count - 1) / 2
        if sites.known:
            return self._given(
                sites,
                link,
                smooth(sites.x, sites.levels, variance, np.full(len(half), _EXACT_VARIANCE), lent),
                variance,
            )
        if variance.any():
            run_noise = smooth(sites.x, sites.levels, variance, half, lent)
            spread = float(half.sum() ** -0.5) if half.sum() < _SURE_NOISE else 0.0
        elif lent:
            run_noise, spread = lent, 0.0
        else:
            run_noise, spread = Noise(np.exp(priors.LOG_UNMEASURED_NOISE.mean)), priors.LOG_UNMEASURED_NOISE.std
        seen = self._given(sites, link, run_noise, run_noise(sites.x), like.noise_spread if like else spread)
        if variance.any() and np.mean(half > 0) >= _MOSTLY_REPLICATED:
            return seen
        return self._with_residuals(seen, variance, half, like)

    def unmeasured(self, sites: Sites, link: Link) -> Observations:
        """The site means with one level of noise, of which nothing is known."""
        prior = priors.LOG_UNMEASURED_NOISE
        run_noise = Noise(np.exp(prior.mean))
        return self._given(sites, _standardised(sites, link), run_noise, run_noise(sites.x), prior.std)

    def _with_residuals(
        self, seen: Observations, variance: Array, half: Array, like: Observations | None
    ) -> Observations:
        """Where many sites have one run, their leave-one-out errors stand in for replicates.

        Each counts as far as noise and not the model explains it. A replicated site's error is left out: it would let
        the model's misfit pass for noise.
        """
        sites, lent = seen.sites, like.guide if like else None
        structure = lent.structure if lent else guide_structure(sites.frame, self)
        parameters = lent.parameters if lent else None
        if parameters is not None and seen.noise_spread and not variance.any():
            parameters = np.append(parameters[:-1], 0.0)
        for _ in range(1 if like or half.sum() >= _FAIR_START else 2):
            posterior = seen.posterior(structure)
            if parameters is None:
                parameters = posterior.mode(starts=1).parameters
            elif lent is None:
                parameters = posterior.climb(parameters).parameters
            guide = posterior.process(parameters)
            error, total = guide.solver.leave_one_out()
            share = np.minimum(guide.multiplier * seen.values.noise / total, 1)
            freedom = np.where(half > 0, half, share**2 / 2)
            if freedom.sum() < 1:
                break
            estimates = np.where(half > 0, variance, share * error**2)
            run_noise = smooth(sites.x, sites.levels, estimates, freedom, like.run_noise if like else None)
            if not run_noise.level:  # ties alone, and too few to be sure that there is no noise
                break
            seen = self._given(sites, seen.link, run_noise, run_noise(sites.x), seen.noise_spread)
            if seen.noise_spread:
                parameters = np.append(parameters[:-1], 0.0)
        return replace(seen, guide=guide)

    def estimate(self, fresh: Array, background: Background) -> Estimate:
        """Student's interval. If the runs are skewed, it reaches at least as far as the bootstrap-t interval does.

        That resamples the other runs' residuals, so a tail that they showed and the fresh runs missed still counts.
        """
        found = t_interval(fresh, background.run_std)
        if not self.skewness or not np.ptp(fresh):
            return found
        lower, upper = found.mean - found.standard_error * _t_quantiles(background.residuals, len(fresh))[::-1]
        return found._replace(lower=min(found.lower, float(lower)), upper=max(found.upper, float(upper)))


def _t_quantiles(residuals: Array, runs: int) -> Array:
    """Of Student's statistic in samples of so many runs, at both tails (Efron and Tibshirani 1993)."""
    errors = (residuals - residuals.mean()) / (spread_of(residuals) or 1.0)
    rng, statistics = np.random.default_rng(0), []
    for _ in range(_RESAMPLES // _RESAMPLES_AT_ONCE):
        samples = rng.choice(errors, (_RESAMPLES_AT_ONCE, runs))
        statistics.append(samples.mean(1) / np.maximum(samples.std(1, ddof=1), _LEAST_SCATTER) * runs**0.5)
    return np.quantile(statistics, [TAIL, 1 - TAIL])


def _clear_of_bounds(sites: Sites, link: Link) -> bool:
    """Whether no site's mean is within its own error of a bound of the link, where the tangent is a poor guide.

    Such a site would seem too noisy to count. Its neighbours make up for that if it has few runs, or if they are many
    and have as many runs as it has. Labels have no neighbours.
    """
    checked = sites.count >= (2 if sites.levels and all(sites.levels) else _WELL_REPLICATED)
    if len(sites.x) >= _MANY_NEIGHBOURS and not any(sites.levels):
        checked &= sites.count > np.median(sites.count)
    mean, reach = sites.mean[checked], _CLEAR * (sites.std / np.sqrt(sites.count))[checked]
    return link.admits(np.r_[mean - reach, mean + reach])


def _lopsided(means: Array) -> bool:
    """Whether half of the site means lie close to one end of their range, as on a floor below a slope."""
    low, middle, high = np.quantile(means, [0, 0.5, 1])
    return len(means) >= _FEWEST_FOR_FLOOR and bool(high - low > _LOPSIDED * min(middle - low, high - middle) > 0)


def _latent_std(sites: Sites, link: Link) -> Array:
    """One run's standard deviation on the link's scale, by the delta method."""
    return sites.std / np.exp(link.log_slope(link.latent(sites.mean)))


def _standardised(sites: Sites, link: Link) -> Link:
    """The link under which the site means have mean 0 and, unless their noise is larger, variance 1."""
    link = link.standardised(0, np.abs(sites.mean).max() or 1.0) if isinstance(link, Identity) else link
    z = link.latent(sites.mean)
    noise = np.median(_latent_std(sites, link) / np.sqrt(sites.count))
    return link.standardised(
        float(z.mean()), float(max(spread_of(z), noise, _RESOLUTION * np.abs(z).max()) or _RESOLUTION)
    )
