"""Runs that share seeds, under any likelihood: generalised estimating equations (Liang and Zeger 1986).

Each run is taken along the link's tangent at its site's mean, with the variance that the likelihood gives it there.
The correlation between runs on one seed is learned beside a process for the surface.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from rsm.checks import Array
from rsm.gp import priors
from rsm.gp.posterior import Posterior
from rsm.gp.process import Process
from rsm.gp.solvers import Values
from rsm.observe.likelihoods.base import Likelihood, Observations, guide_structure
from rsm.observe.links import Link
from rsm.observe.noise import Noise, smooth
from rsm.observe.sharing import Pooling, Sharing
from rsm.observe.sites import Sites
from rsm.space.levels import unfolded

_MOST_RUNS = 300  # from which the sharing is learned
_WORTHWHILE = 2.0  # log density that sharing must gain, or the runs are taken as independent
_NOISE_SPREAD = 2.5  # of the log of the noise's level, which a fit that ignored the seeds may have far wrong
_MOVES, _LONGEST_STEP = 3, 1.0  # how often a tangent is moved, and how far on the link's own scale
_STEP = 1e-5  # for the derivatives of a correlation


def observe(likelihood: Likelihood, sites: Sites, link: Link, like: Observations | None = None) -> Observations:
    """`Likelihood.observe`, allowing for any noise that runs on one seed share."""
    if like and like.sharing and like.guide:
        seen = replace(like, sites=sites)  # the noise is lent whole, since the sharing was fitted to its shape
        return _pooled(seen, Pooling(sites, like.sharing), _touching(seen))[0]
    seen = likelihood.observe(sites, link, like)
    if like or sites.seeds is None or not seen.run_noise.level:
        return seen
    return _learn(seen) or seen


def _touching(seen: Observations) -> Array:
    """Where each site's tangent first touches the link: at its own mean, unless its noise follows the predicted one."""
    if not (seen.likelihood.follows_mean and seen.guide):
        return seen.link.latent(seen.sites.mean)
    fitted = seen.guide.fitted()
    return np.clip(seen.guide.mean(seen.sites.x), fitted.min(), fitted.max())


class _Tangent(NamedTuple):
    """Each run's value on the latent scale, and one run's standard deviation there at each site."""

    runs: Array
    run_std: Array

    @classmethod
    def at(cls, touching: Array, seen: Observations, run_noise: Array) -> "_Tangent":
        sites, link, likelihood = seen.sites, seen.link, seen.likelihood
        if likelihood.follows_mean:
            level, response = touching, link.response(touching)
        else:
            level, response = link.debiased(touching, run_noise / sites.count), sites.mean
        runs = level[sites.site] + (sites.runs - response[sites.site]) / np.exp(link.log_slope(touching))[sites.site]
        return cls(runs, np.sqrt(run_noise * likelihood.run_variance(link, touching)))


class _RunPosterior(Posterior):
    """On single runs. Besides a structure's parameters it has the four of a `Sharing`, named ``sharing``."""

    def __init__(self, seen: Observations, touching: Array) -> None:
        sites, likelihood = seen.sites, seen.likelihood
        assert sites.seeds is not None
        structure = guide_structure(sites.frame, likelihood)
        rows, tangent = sites.sample(_MOST_RUNS), _Tangent.at(touching, seen, seen.run_noise(sites.x))
        x, self._std, seeds = sites.x[sites.site[rows]], tangent.run_std[sites.site[rows]], sites.seeds[rows]
        noise_spread = 0 if likelihood.knows_noise else _NOISE_SPREAD
        super().__init__(structure, Values(x, tangent.runs[rows], self._std**2), noise_spread)
        self.independent = Posterior(structure, self.values, noise_spread)
        self._most = 1 - likelihood.least_unshared
        self._pairs = later, earlier = np.nonzero(np.tril(seeds[:, None] == seeds, -1))
        places = unfolded(x, sites.levels)
        self._distances = np.linalg.norm(places[later] - places[earlier], axis=1)

    def _noise_priors(self) -> dict[str, list[priors.Normal]]:
        odds, length = priors.LOG_ODDS_OF_SHARING, priors.log_length(self.values.x.shape[1])
        return {"sharing": [odds, odds, length, priors.LOGIT_SMOOTHNESS]} | super()._noise_priors()

    def sharing(self, parameters: Array) -> Sharing:
        """The one that some parameters stand for."""
        log_offset, log_varying, log_length, logit_power = parameters[self.layout.slices["sharing"]]
        odds = np.exp([log_offset, log_varying, 0])
        offset, varying, _ = (self._most * odds / odds.sum()).tolist()
        return Sharing(offset, varying, float(np.exp(log_length)), float(2 * expit(logit_power)))

    def _below_diagonal(self, correlations: Array, multiplier: float) -> Array:
        (later, earlier), matrix = self._pairs, np.zeros((len(self._std),) * 2, order="F")
        matrix[later, earlier] = multiplier * self._std[later] * self._std[earlier] * correlations
        return matrix

    def _noisy_values(self, parameters: Array) -> Values:
        (x, z, noise, _), multiplier = self.values, self.multiplier(parameters)
        shared = self._below_diagonal(self.sharing(parameters).correlation(self._distances), multiplier)
        return Values(x, z, multiplier * noise, shared)

    def _noise_derivatives(self, parameters: Array, values: Values) -> Iterator[tuple[int, Array]]:
        yield from super()._noise_derivatives(parameters, values)
        correlations = self.sharing(parameters).correlation(self._distances)
        for position in range(len(parameters))[self.layout.slices["sharing"]]:
            moved = self.sharing(parameters + _STEP * (np.arange(len(parameters)) == position))
            slopes = (moved.correlation(self._distances) - correlations) / _STEP
            yield position, self._below_diagonal(slopes, self.multiplier(parameters))


def _learn(seen: Observations) -> Observations | None:
    """Fit the sharing, then the noise's shape in its light, and the sharing again. ``None`` if there is none."""
    sites, likelihood, touching = seen.sites, seen.likelihood, _touching(seen)
    posterior = _RunPosterior(seen, touching)
    guided = seen.guide.structure.layout.named(seen.guide.parameters) if seen.guide else {"log_variance": 0.0}
    parameters, density, _ = posterior.climb(posterior.layout.vector(guided))
    without = posterior.independent.climb(posterior.independent.layout.vector(guided)).density
    if density < without + _WORTHWHILE:
        return None
    seen, pooling, touching = _adopt(seen, posterior, parameters, touching)
    if not likelihood.knows_noise:
        seen, parameters[-1] = replace(seen, run_noise=_noise(seen, pooling, touching)), 0
    posterior = _RunPosterior(seen, touching)
    seen, _, touching = _adopt(seen, posterior, posterior.climb(parameters).parameters, touching)
    tail = likelihood.unseen_tail(sites.runs, seen.link.response(touching)[sites.site])
    return replace(seen, values=seen.values.noisier(tail), run_noise=seen.run_noise.times(tail))


def _adopt(
    seen: Observations, posterior: _RunPosterior, parameters: Array, touching: Array
) -> tuple[Observations, Pooling, Array]:
    """The observations under these parameters, their pooling, and where their tangents touch."""
    sharing = posterior.sharing(parameters)
    run_noise = seen.run_noise.times(posterior.multiplier(parameters))
    seen = replace(seen, sharing=sharing, run_noise=run_noise, noise_spread=0.0)
    pooling = Pooling(seen.sites, sharing)
    values = pooling.pool(*_Tangent.at(touching, seen, run_noise(seen.sites.x)))
    guide = Process(posterior.structure, parameters[: len(posterior.structure.layout)], values)
    seen, touching = _pooled(replace(seen, guide=guide), pooling, touching)
    return seen, pooling, touching


def _pooled(seen: Observations, pooling: Pooling, touching: Array) -> tuple[Observations, Array]:
    """With its values, and where their tangents touch. Noise that follows the mean moves those to the guide's fit."""
    link, guide, run_noise = seen.link, seen.guide, seen.run_noise(seen.sites.x)
    assert guide
    values = pooling.pool(*_Tangent.at(touching, seen, run_noise))
    for _ in range(_MOVES * seen.likelihood.follows_mean):
        step = Process(guide.structure, guide.parameters, values).fitted() - touching
        touching = touching + np.clip(step, -_LONGEST_STEP / link.scale, _LONGEST_STEP / link.scale)
        values = pooling.pool(*_Tangent.at(touching, seen, run_noise))
    return replace(seen, values=values, correction=-float(link.log_slope(touching).sum())), touching


def _noise(seen: Observations, pooling: Pooling, touching: Array) -> Noise:
    """From the runs' expected squared distance to the surface. Each counts as far as it tells something new."""
    assert seen.guide
    sites, run_noise = seen.sites, seen.run_noise(seen.sites.x)
    (runs, run_std), (mean, variance) = _Tangent.at(touching, seen, run_noise), seen.guide.at_sites()
    squares = np.bincount(sites.site, np.square(runs - mean[sites.site])) / sites.count + variance
    telling = np.square(np.maximum(1 - variance / run_std**2, 0))
    half_freedom = telling * np.bincount(sites.site, 1 / pooling.repeats) / 2
    noise = smooth(sites.x, sites.levels, run_noise * squares / run_std**2, half_freedom)
    return noise if noise.level else seen.run_noise
