"""How planned runs would sharpen a prediction, before their results are in."""

import numpy as np
from scipy.linalg import lapack, solve_triangular

from rsm.checks import Array
from rsm.model.ensemble import EnsemblePrediction
from rsm.model.surrogate import Part

_QUIET = 1e-9  # the least noise, as a share of a point's variance, so that a repeated exact run gains nothing
_TINY = 1e-300


class _Surface:
    """One ensemble as the normal distribution with its moments, so that its members' disagreement counts too.

    Responses are in units of the sites' spread. The part of a response that is not linear in its latent value counts
    as noise. ``targets`` are the positions of the points that are to be known better: on their own, or as differences
    from a ``baseline``. ``misfit`` is a further standard deviation of each run, which its seed does not share.
    """

    def __init__(
        self, prediction: EnsemblePrediction, targets: np.ndarray, baseline: int | None, misfit: Array | float
    ) -> None:
        ensemble, unit = prediction.ensemble, prediction.ensemble.sites.spread
        self._prediction, self._targets, self._baseline, self._weights = prediction, targets, baseline, ensemble.weights
        slopes = np.array([m.seen.link.mean_slope(mean, variance) for m, mean, variance in prediction.latent]) / unit
        self._slopes = slopes * prediction.widenings
        self._departures = (prediction.by_member[:, 0] - prediction.mean) / unit
        latent_variances = np.array([variance for _, _, variance in prediction.latent])
        self.variance = self._weights @ (slopes**2 * latent_variances + self._departures**2)
        self._quiet = _QUIET * self.variance + _TINY
        nonlinear = np.maximum((prediction.std / unit) ** 2 - self.variance, 0)
        self._run_std = prediction.run_std / unit
        self._noise = self._run_std**2 + nonlinear + np.square(misfit / unit) + self._quiet
        self._sharing = ensemble.members[int(self._weights.argmax())].seen.sharing
        self._with_targets, self.target_variance = self._covariance(targets), self.variance[targets]
        if baseline is not None:
            with_baseline = self._covariance(np.array([baseline]))[0]
            self._with_targets -= with_baseline
            difference = self.target_variance + self.variance[baseline] - 2 * with_baseline[targets]
            self.target_variance = np.maximum(difference, self._quiet[targets])
        self._updates, self._columns = np.empty((0, len(self.variance))), dict[int, Array]()
        self._room = self._updates  # which grows by doubling, and of which the updates are the first rows
        self.change_seed()

    def _covariance(self, rows: np.ndarray) -> Array:
        """Of some points with all, before any planned run."""
        total = (self._weights * self._departures[:, rows].T) @ self._departures
        members, projections = self._prediction.ensemble.members, self._prediction.projections
        for member, projection, weight, slope in zip(members, projections, self._weights, self._slopes, strict=True):
            total += (weight * slope[rows])[:, None] * member.process.covariance(projection, rows) * slope
        return total

    def _at_targets(self, values: Array) -> Array:
        at_targets = values[..., self._targets]
        return at_targets if self._baseline is None else at_targets - values[..., [self._baseline]]

    def change_seed(self) -> None:
        """Keep apart what each run on this seed tells of the surface, and of the noise of a further run on it."""
        self._of_surface, self._of_noise = np.empty((2, 0, len(self.variance)))

    def _next_run_variance(self) -> Array:
        foreseen = (self._of_noise * (2 * self._of_surface + self._of_noise)).sum(0)
        return np.maximum(self.variance + self._noise - foreseen, self._quiet)

    def drop(self, importance: Array) -> Array:
        """By how much one more run at each point would lower the targets' variances, in a weighted sum."""
        covariance = self._with_targets
        if len(self._of_noise):
            covariance = covariance - self._at_targets(self._of_surface).T @ self._of_noise
        return importance @ covariance**2 / self._next_run_variance()

    def expect(self, index: int) -> None:
        """Condition on one more value: a rank-one update of the covariance."""
        if index not in self._columns:
            self._columns[index] = self._covariance(np.array([index]))[0]
        covariance = self._columns[index] - self._updates[:, index] @ self._updates
        std = np.sqrt(self._next_run_variance()[index])
        update = (covariance - self._of_noise[:, index] @ self._of_surface) / std
        update = np.clip(update, -np.sqrt(self.variance), np.sqrt(self.variance))  # which rounding could pass
        if self._sharing:
            points, levels = self._prediction.points, self._prediction.ensemble.sites.levels
            shared = self._run_std[index] * self._sharing.between(points[[index]], points, levels)[0] * self._run_std
            foreseen = (self._of_surface[:, index] + self._of_noise[:, index]) @ self._of_noise
            self._of_surface = np.vstack([self._of_surface, update])
            self._of_noise = np.vstack([self._of_noise, (shared - foreseen) / std])
        self._condition(update[None])

    def expect_apart(self, rows: np.ndarray, runs: np.ndarray) -> None:
        """Condition on many means at once. The pivoted factorisation skips any that the others foretell."""
        covariance = self._covariance(rows) - self._updates[:, rows].T @ self._updates
        std = np.sqrt(self.variance[rows] + self._noise[rows] / runs)
        correlations = covariance[:, rows] / std / std[:, None]
        np.fill_diagonal(correlations, 1)
        lower, pivots, rank, _ = lapack.dpstrf(correlations, lower=1, tol=_QUIET)
        scaled = (covariance / std[:, None])[pivots[:rank] - 1]
        updates = solve_triangular(lower[:rank, :rank], scaled, lower=True, check_finite=False)
        explained = np.square(updates).sum(0)
        self._condition(updates * np.sqrt(self.variance / np.maximum(explained, self.variance + _TINY)))  # rounding

    def _condition(self, updates: Array) -> None:
        """Take the outer product of each row off the covariance."""
        used, count = len(self._updates), len(self._updates) + len(updates)
        if count > len(self._room):
            self._room = np.vstack([self._updates, np.empty((2 * count - used, len(self.variance)))])
        self._room[used:count] = updates
        self._updates = self._room[:count]
        self.variance = np.maximum(self.variance - np.square(updates).sum(0), 1e-3 * self._quiet)
        at_targets = self._at_targets(updates)
        self._with_targets -= at_targets.T @ updates
        self.target_variance = np.maximum(self.target_variance - np.square(at_targets).sum(0), 0)


class Lookahead:
    """The variance of a response at some ``targets``, as runs at any of the predicted points are planned.

    A planned run is believed at its mean, so only variances move. They are in units of ``unit`` squared. With a
    ``baseline``, the targets are differences from that point. ``misfit`` is how far a run at each point may depart
    from the model, besides its noise.
    """

    def __init__(
        self,
        parts: list[Part],
        unit: float,
        targets: np.ndarray,
        baseline: int | None = None,
        misfit: Array | float = 0.0,
    ) -> None:
        self._surfaces, self._squared_gains, self._reaches = list[_Surface](), list[Array](), list[Array]()
        for prediction, gain, reach in parts:
            ones = np.ones(len(prediction.points))
            gains = np.abs(gain * ones)
            self._surfaces.append(_Surface(prediction, targets, baseline, misfit / (gains.max() or 1.0)))
            self._squared_gains.append(np.square(gains * (prediction.ensemble.sites.spread / unit)))
            self._reaches.append(reach * ones)
        self._targets = targets

    @property
    def variance(self) -> Array:
        """At every point."""
        return np.sum([g * s.variance for g, s in zip(self._squared_gains, self._surfaces, strict=True)], axis=0)

    @property
    def target_variance(self) -> Array:
        """At the targets."""
        pairs = zip(self._squared_gains, self._surfaces, strict=True)
        return np.sum([gains[self._targets] * surface.target_variance for gains, surface in pairs], axis=0)

    def drop(self, importance: Array) -> Array:
        """By how much one more run at each point would lower the sum of ``importance`` × `target_variance`."""
        each = zip(self._surfaces, self._squared_gains, self._reaches, strict=True)
        return np.sum([reach * s.drop(importance * gains[self._targets]) for s, gains, reach in each], axis=0)

    def expect(self, index: int) -> None:
        """Allow for a run at one point, on the present seed."""
        for surface, reach in zip(self._surfaces, self._reaches, strict=True):
            if reach[index] >= 0.5:
                surface.expect(index)

    def expect_apart(self, rows: np.ndarray, runs: np.ndarray) -> None:
        """Allow for so many runs at each of some points, each with a seed of its own."""
        for surface, reach in zip(self._surfaces, self._reaches, strict=True):
            if (reached := reach[rows] >= 0.5).any():
                surface.expect_apart(rows[reached], runs[reached])

    def change_seed(self) -> None:
        """Let the runs from now on have a new seed."""
        for surface in self._surfaces:
            surface.change_seed()
