"""One process under one link."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from rsm.checks import Array
from rsm.gp import priors
from rsm.gp.detail import Detail
from rsm.gp.process import Process
from rsm.model.surrogate import Bounds
from rsm.model.widening import Widening
from rsm.observe.likelihoods.base import Observations
from rsm.observe.links import Identity

_KNOWN, _ON_THE_BOUND = 1e-7, 1e-3  # a latent variance that counts as none, and how near a bound then counts as on it
_UNBIASED = 0.1  # standard deviations by which a link's curvature may move the mean and be ignored
_PROBES = 64
AS_IT_IS = Widening()


def probes(process: Process) -> Array:
    """Points that stand for where a process is asked: half all over its frame, and half halfway between two sites."""
    x, frame, rng = process.values.x, process.structure.frame, np.random.default_rng(0)
    first, second = x[rng.integers(len(x), size=(2, _PROBES))]
    anywhere = frame.centre + frame.width * (rng.random(first.shape) - 0.5)
    is_ordered = frame.ordered(np.ones(x.shape[1])) > 0
    return np.vstack([np.where(is_ordered, points, first) for points in (anywhere, (first + second) / 2)])


@dataclass(frozen=True)
class Member:
    """One form at one value of its parameters. ``seen`` is the runs as its likelihood and link observe them.

    Most methods take the latent mean and variance at some points.
    """

    seen: Observations
    process: Process
    widening: Widening = AS_IT_IS

    @cached_property
    def is_straight(self) -> bool:
        """Whether the link is as good as straight over the process's errors, so that a mean needs no variance."""
        if isinstance(self.seen.link, Identity):
            return True
        mean, variance = self.process.moments(probes(self.process))
        link, std = self.seen.link, np.sqrt(variance)
        return bool(np.abs(link.curvature(mean + std * [[-1], [0], [1]]) * std / 2).max() < _UNBIASED)

    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """The response's mean and standard deviation."""
        link = self.seen.link
        if self.is_straight:
            return link.response(mean), np.exp(link.log_slope(mean)) * np.sqrt(variance)
        return link.moments(mean, variance)

    def mean(self, points: Array) -> Array:
        """The response's, at a cost of n and not n² a point where the link allows."""
        if self.is_straight:
            return self.seen.link.response(self.process.mean(points))
        mean, variance = self.process.moments(points)
        return self.moments(mean, variance * self.widening(points) ** 2)[0]

    def below(self, bound: Array | float, mean: Array, variance: Array, slack: Array | float = 0.0) -> Array:
        """The probability that the response is below ``bound``."""
        return ndtr((self.seen.link.latent(bound) + slack - mean) / np.sqrt(variance))

    def chance(self, bounds: Bounds, mean: Array, variance: Array) -> Array:
        """The probability that the response lies within bounds. One that is known to sit on a bound meets it."""
        low, high = bounds
        slack = _ON_THE_BOUND * (variance < _KNOWN) if not self.seen.run_noise.level else 0.0
        under_high = np.ones(len(mean)) if high is None else self.below(high, mean, variance, slack)
        return under_high if low is None else under_high - self.below(low, mean, variance, -slack)

    def run_std(self, run_noise: Array, mean: Array) -> Array:
        """One run's standard deviation, given `Observations.run_noise` at the points."""
        link, likelihood = self.seen.link, self.seen.likelihood
        latent = self.process.multiplier * run_noise * likelihood.run_variance(link, mean)
        return np.sqrt(latent) * np.exp(link.log_slope(mean))

    def hidden(self) -> Detail:
        """The local features that the sites cannot rule out.

        A site's leave-one-out variance is less than its noise where the other runs on its seed reveal some of that.
        """
        process, (sites, d) = self.process, self.process.values.x.shape
        noise = np.median(np.minimum(process.multiplier * process.values.noise, process.surprises[1]))
        sparseness = min(1.0, priors.HIDDEN_SITES * d / sites) ** 0.5
        room = np.clip(d / priors.HIDDEN_FACTORS, 1, 2)
        return Detail(float(room * noise * sparseness), priors.HIDDEN_LENGTH)

    def jump(self, point: Array, others: Array) -> float:
        """The most by which steps alone change the response from one point to any of some others."""
        structure, response = self.process.structure, self.seen.link.response
        if structure.steps is None:
            return 0.0
        sides = structure.steps.basis(structure.frame.offsets(np.vstack([point, others])))
        changes = (sides - sides[0]) @ self.process.solver.coefficients[len(structure.trend.terms) :]
        return float(np.abs((heights := response(self.process.mean(point[None]) + changes)) - heights[0]).max())
