"""Predictions on the unit cube that integrate over kernels, links and parameters."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from rsm.checks import Array
from rsm.model.observations import Observations
from rsm.model.process import Process

_LARGEST_EXPONENT = 340.0


@dataclass(frozen=True)
class Component:
    """One process, and the way back from its ``z`` to the response."""

    seen: Observations
    process: Process

    def response(self, z: Array) -> Array:
        """The response that ``z`` stands for."""
        value = self.seen.centre + self.seen.scale * z
        return self.seen.sign * np.exp(np.minimum(value, _LARGEST_EXPONENT)) if self.seen.link == "log" else value

    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """The response's mean and variance, from those of a normal ``z``."""
        scale = self.seen.scale
        if self.seen.link == "identity":
            return self.response(mean), scale**2 * variance
        variance = np.minimum(scale**2 * variance, 25)
        expected = self.response(mean + variance / scale / 2)
        return expected, expected**2 * np.expm1(variance)

    def below(self, bound: Array | float, mean: Array, variance: Array) -> Array:
        """The probability that the response is below ``bound``, for a normal ``z``."""
        seen = self.seen
        value = np.log(np.maximum(seen.sign * bound, 1e-300)) if seen.link == "log" else bound
        return ndtr(seen.sign * ((value - seen.centre) / seen.scale - mean) / np.sqrt(variance))


class Mixture:
    """Weighted components. Points are (m, d), and results (m,) unless stated."""

    def __init__(self, components: list[Component], weights: Array) -> None:
        self.components, self.weights = components, weights / weights.sum()
        self.sites = components[0].seen.sites

    def mean(self, points: Array) -> Array:
        """The posterior mean of the mean response."""
        means = [
            c.moments(*c.process.moments(points))[0] if c.seen.link == "log" else c.response(c.process.mean(points))
            for c in self.components
        ]
        return self.average(np.array(means))

    def average(self, values: Array) -> Array:
        """The weighted mean over components, without rounding error where the values share a large offset."""
        return values[0] + self.weights @ (values - values[0])

    def pool(self, moments: list[tuple[Array, Array]]) -> tuple[Array, Array]:
        """Mean and variance of the mixture: the mean of the variances plus the variance of the means."""
        means, variances = np.swapaxes(moments, 0, 1)
        mean = self.average(means)
        return mean, self.weights @ (variances + (means - mean) ** 2)

    def moments(self, points: Array) -> tuple[Array, Array]:
        """The posterior mean and variance of the mean response."""
        return self.pool([c.moments(*c.process.moments(points)) for c in self.components])

    def between(self, points: Array, low: float | None, high: float | None) -> Array:
        """The probability that the mean response lies within the bounds; ``None`` leaves a side open."""
        total = np.zeros(len(points))
        for weight, component in zip(self.weights, self.components, strict=True):
            total += weight * within(component, *component.process.moments(points), low, high)
        return total

    def interval(self, points: Array, level: float) -> tuple[Array, Array]:
        """Equal-tailed quantiles of the mixture, by bisection between those of its components."""
        latent = [(c, *c.process.moments(points)) for c in self.components]
        ends = []
        for tail in ((1 - level) / 2, (1 + level) / 2):
            each = np.array([c.response(m + c.seen.sign * ndtri(tail) * np.sqrt(v)) for c, m, v in latent])
            low, high = each.min(0), each.max(0)
            for _ in range(18):
                middle = (low + high) / 2
                short = self.weights @ np.array([c.below(middle, m, v) for c, m, v in latent]) < tail
                low, high = np.where(short, middle, low), np.where(short, high, middle)
            ends.append((low + high) / 2)
        return ends[0], ends[1]

    def run_variance(self, points: Array) -> Array:
        """The variance of one run about its mean."""
        shapes: dict[str, Array] = {}
        total = np.zeros(len(points))
        for weight, component in zip(self.weights, self.components, strict=True):
            seen, process = component.seen, component.process
            if seen.link not in shapes:
                shapes[seen.link] = seen.run_noise(points)
            size = component.response(process.mean(points)) ** 2 if seen.link == "log" else 1.0
            total += weight * process.multiplier * shapes[seen.link] * size
        return total

    def _deal(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """How many of ``count`` draws fall to each component, by systematic sampling."""
        picks = np.searchsorted(np.cumsum(self.weights)[:-1], (np.arange(count) + rng.random()) / count)
        return np.bincount(picks, minlength=len(self.weights))

    def sample(self, points: Array, count: int, rng: np.random.Generator) -> Array:
        """Joint draws of the mean response, (count, m)."""
        shares = zip(self.components, self._deal(count, rng), strict=True)
        return rng.permutation(np.vstack([c.response(c.process.sample(points, n, rng)) for c, n in shares if n]))

    def paths(self, count: int, rng: np.random.Generator) -> list[Callable[[Array], Array]]:
        """Draws of the whole surface, as functions."""

        def path(component: Component) -> Callable[[Array], Array]:
            latent = component.process.path(rng)
            return lambda points: component.response(latent(points))

        return [path(c) for c, share in zip(self.components, self._deal(count, rng), strict=True) for _ in range(share)]


def within(component: Component, mean: Array, variance: Array, low: float | None, high: float | None) -> Array:
    """The probability that a component's response lies within bounds. One that is known to sit on a bound meets it."""
    slack = 1e-3 * component.seen.scale if not component.seen.run_noise.level else 0.0

    def eased(bound: float, side: int) -> Array:
        margin = slack * (abs(bound) if component.seen.link == "log" else 1) * (variance < 1e-7)
        return component.below(bound + side * margin, mean, variance)

    return (np.ones(len(mean)) if high is None else eased(high, 1)) - (0 if low is None else eased(low, -1))
