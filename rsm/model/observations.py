"""Site means seen through a link, with their noise."""

from dataclasses import dataclass, field, replace

import numpy as np

from rsm.checks import Array
from rsm.model.noise import Noise, smooth
from rsm.model.posterior import Posterior
from rsm.model.priors import UNMEASURED_NOISE
from rsm.model.process import Process
from rsm.model.sites import Sites
from rsm.model.trend import Trend

LINKS = ("identity", "log")
_EXACT_VARIANCE = 1e4  # half degrees of freedom that stand for a variance which the user supplied
_NOISELESS_ODDS = 1.0  # the log Bayes factor at which unreplicated data counts as deterministic


@dataclass(frozen=True)
class Observations:
    """The response is ``centre + scale * z``, or under the log link ``sign * exp(centre + scale * z)``.

    ``run_noise`` is one run's variance, under the log link relative to the squared mean; ``noise`` is that of ``z``.
    ``noise_spread`` is the prior spread of a log multiplier on both, 0 where they are taken as known.
    """

    sites: Sites
    trend: Trend
    link: str
    centre: float
    scale: float
    z: Array
    noise: Array
    noise_spread: float
    run_noise: Noise
    residual_parameters: Array = field(default_factory=lambda: np.empty(0))

    @property
    def sign(self) -> float:
        """−1 where the log link models an all-negative response."""
        return float(np.sign(self.sites.mean[0])) if self.link == "log" else 1.0

    @property
    def log_jacobian(self) -> float:
        """Turns a density of ``z`` into one of the site means, so that links can be compared."""
        stretch = np.log(np.abs(self.sites.mean)).sum() if self.link == "log" else 0.0
        return float(-len(self.z) * np.log(self.scale) - stretch)

    def posterior(self, kernel: str) -> Posterior:
        """The posterior of one kernel's parameters."""
        return Posterior(kernel, self.sites.x, self.z, self.noise, self.noise_spread, self.trend)


def one_sign(sites: Sites) -> bool:
    """Whether the log link is defined."""
    return bool((sites.mean > 0).all() or (sites.mean < 0).all())


def observe(sites: Sites, trend: Trend, link: str, like: Observations | None = None) -> Observations:
    """Standardise the site means and settle their noise. ``like``, from fewer runs, lends its parameters."""
    values, variance = sites.mean, sites.variance
    if link == "log":
        values, variance = np.log(np.abs(values)), variance / values**2
    spread = max(values.std(), np.sqrt(np.median(variance / sites.count)), 1e-12 * np.abs(values).max()) or 1e-12
    centre, scale = (like.centre, like.scale) if like else (float(values.mean()), float(spread))

    def given(run_noise: Noise, noise_spread: float, at_sites: Array | None = None) -> Observations:
        of_mean = (run_noise(sites.x) if at_sites is None else at_sites) / sites.count
        unbiased = values + np.log1p(of_mean) / 2 if link == "log" else values
        z = (unbiased - centre) / scale
        return Observations(sites, trend, link, centre, scale, z, of_mean / scale**2, noise_spread, run_noise)

    if sites.deterministic or (like and not like.run_noise.level):
        return given(Noise(0.0), 0)
    if sites.known:
        return given(smooth(sites.x, variance, np.full(len(values), _EXACT_VARIANCE)), 0, variance)

    half, lent = (sites.count - 1) / 2, like.run_noise if like else None
    if variance.any():
        noise_spread = like.noise_spread if like else float(half.sum() ** -0.5) * (half.sum() < 100)
        seen = given(smooth(sites.x, variance, half, lent), noise_spread)
        if np.mean(half > 0) >= 2 / 3:
            return seen
    else:
        seen = given(Noise(UNMEASURED_NOISE[0] * scale**2), UNMEASURED_NOISE[1])
        if not like and _evidence(given(Noise(0.0), 0)) > _evidence(seen) + _NOISELESS_ODDS:
            return given(Noise(0.0), 0)

    # Many sites have one run. Their leave-one-out errors stand in for replicates, as far as noise and not the model
    # explains each. A replicated site's error is left out: it would let the model's misfit pass for noise.
    parameters = like.residual_parameters if like else np.empty(0)
    for _ in range(2):
        posterior = seen.posterior("matern52")
        if not len(parameters):
            parameters = posterior.mode()
        elif not (like and len(like.residual_parameters)):
            parameters = posterior.climb(parameters)[0]
        process = Process(posterior, parameters)
        error, total = process.leave_one_out()
        share = np.minimum(process.multiplier * seen.noise / total, 1)
        extra, estimate = share**2 / 2 * (half == 0), share * (scale * error) ** 2
        if (half + extra).sum() < 1:
            break
        seen = given(smooth(sites.x, np.where(half > 0, variance, estimate), half + extra, lent), seen.noise_spread)
        if seen.noise_spread:
            parameters = np.append(parameters[:-1], 0.0)
    return replace(seen, residual_parameters=parameters)


def _evidence(seen: Observations) -> float:
    """Laplace's log evidence under the better of a smooth and a rough kernel."""
    found = []
    for kernel in ("gaussian", "matern52"):
        posterior = seen.posterior(kernel).sketch
        mode = posterior.mode()
        volume = np.linalg.slogdet(np.sqrt(2 * np.pi) * posterior.spread_at(mode))[1]
        found.append(posterior(mode) + volume)
    return max(found)
