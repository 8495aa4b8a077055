"""A model's view of a fixed set of candidate points, as planned runs are added to it."""

import numpy as np
from scipy.special import ndtr

from rsm.checks import Array
from rsm.model.mixture import Component, Mixture, within

Bounds = tuple[float | None, float | None]

_QUIET = 1e-9  # the least noise, as a share of the process variance, so that a repeated exact run gains nothing


class _View:
    """One component's latent mean and variance. A planned run is believed at its mean, so only variances move."""

    def __init__(self, component: Component, points: Array, run_noise: Array, references: int) -> None:
        self.component, process = component, component.process
        self.at = process.project(points)
        self.mean, self.variance = self.at.mean, self.at.variance.copy()
        self.noise = process.multiplier * run_noise / component.seen.scale**2 + _QUIET * process.variance
        self.reference = process.covariance(self.at, slice(references))
        self._updates = np.empty((0, len(points)))

    def expect(self, index: int, runs: int) -> None:
        column = self.component.process.covariance(self.at, slice(index, index + 1))[0]
        column -= self._updates[:, index] @ self._updates
        column /= np.sqrt(self.variance[index] + self.noise[index] / runs)
        self._updates = np.vstack([self._updates, column])
        self.variance = np.maximum(self.variance - column**2, 1e-3 * _QUIET * self.component.process.variance)
        self.reference -= np.outer(column[: len(self.reference)], column)

    def improvement(self, sign: float, threshold: float) -> Array:
        """E[max(0, threshold − sign × response)], for a normal or a log-normal response."""
        seen = self.component.seen
        mean, std = seen.centre + seen.scale * self.mean, seen.scale * np.sqrt(self.variance)
        if seen.link == "identity":
            gap = (threshold - sign * mean) / std
            return std * (gap * ndtr(gap) + np.exp(-(gap**2) / 2) / np.sqrt(2 * np.pi))
        side, std = sign * seen.sign, np.minimum(std, 3)
        strike = max(side * threshold, 1e-300)
        gap = (np.log(strike) - mean) / std
        return side * (
            strike * ndtr(side * gap) - np.exp(np.minimum(mean + std**2 / 2, 340)) * ndtr(side * (gap - std))
        )


class Belief:
    """Every method gives one value for each candidate. The first ``references`` of them stand for the whole space."""

    def __init__(self, model: Mixture, points: Array, references: int = 0) -> None:
        noise = {link: seen.run_noise(points) for link, seen in {c.seen.link: c.seen for c in model.components}.items()}
        self._views = [_View(c, points, noise[c.seen.link], references) for c in model.components]
        self._model, self._weights = model, model.weights
        self.mean = model.average(
            np.array([view.component.moments(view.mean, view.variance)[0] for view in self._views])
        )

    def expect(self, index: int, runs: int) -> None:
        """Allow for runs at one candidate whose results are not in."""
        for view in self._views:
            view.expect(index, runs)

    def variance(self) -> Array:
        """The squared prediction error, within components: the part that planned runs are known to reduce."""
        return self._weights @ [view.component.moments(view.mean, view.variance)[1] for view in self._views]

    def noise_share(self) -> Array:
        """τ² / (τ² + s²): how much of the next run's variance would be noise."""
        return self._weights @ [view.noise / (view.noise + view.variance) for view in self._views]

    def improvement(self, sign: float, threshold: float) -> Array:
        """The expected improvement of ``sign`` × response below ``threshold``."""
        return np.maximum(self._weights @ [view.improvement(sign, threshold) for view in self._views], 0)

    def between(self, bounds: Bounds) -> Array:
        """The probability that the mean response is within bounds."""
        return self._weights @ [within(view.component, view.mean, view.variance, *bounds) for view in self._views]

    def integrated_drop(self, importance: Array) -> Array:
        """How much one run would lower the squared prediction error, averaged over the reference points."""
        drops = []
        for view in self._views:
            seen, count = view.component.seen, len(view.reference)
            slope = seen.scale * (view.component.response(view.mean[:count]) if seen.link == "log" else 1)
            drops.append((importance[:count] * slope**2 / count) @ view.reference**2 / (view.variance + view.noise))
        return self._weights @ drops
