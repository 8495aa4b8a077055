"""One process under one link, and its view of a round's candidate points."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from rsm.checks import Array
from rsm.gp.process import Process
from rsm.model.surrogate import Belief, Bounds
from rsm.observe.likelihoods.base import Observations

_QUIET = 1e-9  # the least noise, as a share of the process variance, so that a repeated exact run gains nothing
_KNOWN, _ON_THE_BOUND = 1e-7, 1e-3  # a latent variance that counts as none, and how near a bound then counts as on it


@dataclass(frozen=True)
class Component:
    """One candidate at one value of its parameters."""

    seen: Observations
    process: Process

    def below(self, bound: Array | float, mean: Array, variance: Array, slack: Array | float = 0.0) -> Array:
        """The probability that the response is below ``bound``, for a normal latent value."""
        return ndtr((self.seen.link.latent(bound) + slack - mean) / np.sqrt(variance))

    def between(self, bounds: Bounds, mean: Array, variance: Array) -> Array:
        """The probability that the response lies within bounds. One that is known to sit on a bound meets it."""
        low, high = bounds
        slack = _ON_THE_BOUND * (variance < _KNOWN) if not self.seen.run_noise.level else 0.0
        under_high = np.ones(len(mean)) if high is None else self.below(high, mean, variance, slack)
        return under_high if low is None else under_high - self.below(low, mean, variance, -slack)

    def run_variance(self, run_noise: Array, z: Array) -> Array:
        """Of one run on the latent scale, given `Observations.run_noise` at some points and the process there."""
        return self.process.multiplier * run_noise * self.seen.likelihood.run_variance(self.seen.link, z)

    def jump(self, point: Array, others: Array) -> float:
        """The most by which steps alone change the response from one point to any of some others."""
        structure, response = self.process.structure, self.seen.link.response
        if structure.steps is None:
            return 0.0
        sides = structure.steps.basis(structure.frame, np.vstack([point, others]))
        changes = (sides - sides[0]) @ self.process.solver.coefficients[len(structure.trend.terms) :]
        return float(np.abs((heights := response(self.process.mean(point[None]) + changes)) - heights[0]).max())


def run_noises(components: list[Component], points: Array) -> list[Array]:
    """Each component's `Observations.run_noise` at some points, worked out once for each link."""
    by_link = {component.seen.link: component.seen for component in components}
    noises = {link: seen.run_noise(points) for link, seen in by_link.items()}
    return [noises[component.seen.link] for component in components]


class View:
    """One component's latent mean and variance at fixed points."""

    def __init__(self, component: Component, points: Array, run_noise: Array, references: int) -> None:
        self.component, self.link, process = component, component.seen.link, component.process
        self._at = process.project(points)
        self._quiet = _QUIET * self._at.placed.std**2
        self.mean, self.variance = self._at.mean, self._at.variance
        self.noise = component.run_variance(run_noise, self.mean) + self._quiet
        self._reference = process.covariance(self._at, slice(references))
        self._points, self._updates = points, np.empty((0, len(points)))
        self._columns: dict[int, Array] = {}
        self.change_seed()

    def change_seed(self) -> None:
        """Keep apart what each run on this seed tells of the process, and of the noise of a further run on it."""
        self._of_process, self._of_noise = np.empty((2, 0, len(self._points)))

    def _covariance(self, index: int) -> Array:
        """Of one point with all, given the planned runs."""
        if index not in self._columns:
            self._columns[index] = self.component.process.covariance(self._at, slice(index, index + 1))[0]
        return self._columns[index] - self._updates[:, index] @ self._updates

    def contrast(self, index: int | None) -> Array:
        """The variance of each point's difference from one of them, or with ``None`` its own."""
        if index is None:
            return self.variance
        return np.maximum(self.variance + self.variance[index] - 2 * self._covariance(index), 1e-3 * self._quiet)

    def next_run_variance(self) -> Array:
        """Of one more run at each point, on the present seed."""
        foreseen = (self._of_noise * (2 * self._of_process + self._of_noise)).sum(0)
        return np.maximum(self.variance + self.noise - foreseen, self._quiet)

    def with_references(self) -> Array:
        """The covariance of the points that stand for the space with one more run at each point."""
        return self._reference - self._of_process[:, : len(self._reference)].T @ self._of_noise

    def noise_share(self, index: int | None) -> Array:
        """1 − the squared correlation of one more run at each point with that point's `contrast`."""
        covariance = self.variance - (self._of_noise * self._of_process).sum(0)
        if index is not None:
            covariance = covariance - self._covariance(index) + self._of_process[:, index] @ self._of_noise
        return np.clip(1 - covariance**2 / (self.next_run_variance() * self.contrast(index)), 0, 1)

    def expect(self, index: int, runs: int) -> None:
        """Condition on one more value: a rank-one update of the covariance."""
        std = np.sqrt(self.next_run_variance()[index] - self.noise[index] * (1 - 1 / runs))
        column = (self._covariance(index) - self._of_noise[:, index] @ self._of_process) / std
        column = np.clip(column, -np.sqrt(self.variance), np.sqrt(self.variance))  # which rounding could pass
        if sharing := self.component.seen.sharing:
            correlation = sharing.between(self._points[[index]], self._points, self.component.seen.sites.levels)[0]
            foreseen = (self._of_process[:, index] + self._of_noise[:, index]) @ self._of_noise
            of_noise = (np.sqrt(self.noise[index]) * correlation * np.sqrt(self.noise) - foreseen) / std
            self._of_process = np.vstack([self._of_process, column])
            self._of_noise = np.vstack([self._of_noise, of_noise])
        self._updates = np.vstack([self._updates, column])
        self.variance = np.maximum(self.variance - column**2, 1e-3 * self._quiet)
        self._reference -= np.outer(column[: len(self._reference)], column)


class MixedBelief(Belief):
    """The weighted average of components' views."""

    def __init__(self, components: list[Component], weights: Array, points: Array, references: int) -> None:
        noises = run_noises(components, points)
        self.views = [View(c, points, noise, references) for c, noise in zip(components, noises, strict=True)]
        self._weights, self._unit = weights, components[0].seen.sites.spread
        self._rival: int | None = None
        self.mean = average(np.array([view.link.moments(view.mean, view.variance)[0] for view in self.views]), weights)

    def expect(self, index: int, runs: int) -> None:
        for view in self.views:
            view.expect(index, runs)

    def change_seed(self) -> None:
        for view in self.views:
            view.change_seed()

    def measure_from(self, index: int | None) -> None:
        self._rival = index

    def variance(self) -> Array:
        stds = [view.link.moments(view.mean, view.contrast(self._rival))[1] for view in self.views]
        return self._weights @ np.square(np.divide(stds, self._unit))

    def noise_share(self) -> Array:
        return np.minimum(self._weights @ [view.noise_share(self._rival) for view in self.views], 1)

    def improvement(self, sign: float, threshold: float) -> Array:
        gains = []
        for view in self.views:
            rival = threshold if self._rival is None else view.link.response(view.mean[self._rival])
            gains.append(view.link.improvement(sign, rival, view.mean, view.contrast(self._rival)))
        return np.maximum(self._weights @ gains, 0)

    def between(self, bounds: Bounds) -> Array:
        return self._weights @ [view.component.between(bounds, view.mean, view.variance) for view in self.views]

    def integrated_drop(self, importance: Array) -> Array:
        drops = []
        for view in self.views:
            covariance = view.with_references()
            count = len(covariance)
            slope = np.exp(view.link.log_slope(view.mean[:count])) / self._unit
            drops.append((importance[:count] * slope**2 / count) @ covariance**2 / view.next_run_variance())
        return self._weights @ drops


def average(values: Array, weights: Array) -> Array:
    """The weighted mean along the first axis, without rounding error where the values share a large offset."""
    return values[0] + weights @ (values - values[0])
