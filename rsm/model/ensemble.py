"""One smooth surface: predictions that average over links, trends, kernels and their parameters."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.optimize.elementwise import find_root
from scipy.special import ndtri

from rsm.checks import Array
from rsm.gp.process import Process, Projection
from rsm.gp.steps import redrawn
from rsm.model.chains import Chains
from rsm.model.member import Member
from rsm.model.splits import wide_splits
from rsm.model.surrogate import Bounds, Part, Paths, Prediction, Surrogate
from rsm.observe.likelihoods.base import Background, Estimate
from rsm.observe.seeds import observe
from rsm.observe.sites import Sites, root_mean_square
from rsm.space.levels import unfolded

_OUTGROWN = 3  # times the range of the site means, or the widest split, with which the parameters were tuned
_WILD = 0.25  # of the spread between sites, by which a run misses what the other sites predict for it
_CLEAR_STEP = 0.9  # the probability from which a step is spoken of
_QUANTILE_ERROR = 1e-6  # in probability
_MOST_KEPT = 1500  # points whose whole solve is kept for covariances; more would not stay in the processor's cache


def average(values: Array, weights: Array) -> Array:
    """The weighted mean along the first axis, without rounding error where the values share a large offset."""
    return values[0] + weights @ (values - values[0])


def pooled(moments: Array, weights: Array) -> tuple[Array, Array]:
    """A mixture's mean and standard deviation, from those of its parts: (parts, 2, m)."""
    means, stds = np.swapaxes(moments, 0, 1)
    mean = average(means, weights)
    return mean, root_mean_square(np.hypot(stds, means - mean), weights)


class Ensemble(Surrogate):
    """Weighted members. Where they stand for the draws of ``chains``, those are kept too."""

    def __init__(self, members: list[Member], weights: Array, chains: Chains | None = None) -> None:
        self.members, self.chains = members, chains
        # Dividing again would change the last bits of a saved model's weights.
        self.weights = weights if np.isclose(weights.sum(), 1, 0, 1e-14) else weights / weights.sum()
        self.sites, self.likelihood = members[0].seen.sites, members[0].seen.likelihood

    @property
    def main(self) -> "Ensemble":
        return self

    @property
    def deterministic(self) -> bool:
        return self.sites.deterministic and not self.members[0].seen.run_noise.level

    def at(self, points: Array) -> "EnsemblePrediction":
        return EnsemblePrediction(self, points)

    def mean(self, points: Array) -> Array:
        return average(np.array([member.mean(points) for member in self.members]), self.weights)

    def widenings(self, points: Array) -> list[Array]:
        """Each member's at some points. Members of one family share theirs."""
        distinct = {member.widening: None for member in self.members}
        factors = {widening: widening(points) for widening in distinct}
        return [factors[member.widening] for member in self.members]

    def deal(self, count: int, rng: np.random.Generator) -> dict[int, int]:
        """How many of ``count`` draws fall to the member at each position, by systematic sampling."""
        picks = np.searchsorted(np.cumsum(self.weights)[:-1], (np.arange(count) + rng.random()) / count)
        return dict(zip(*(column.tolist() for column in np.unique(picks, return_counts=True)), strict=True))

    def paths(self, count: int, rng: np.random.Generator, hidden: bool = False) -> Paths:
        latent = {
            k: self.members[k].process.paths(share, rng, self.members[k].hidden() if hidden else None)
            for k, share in self.deal(count, rng).items()
        }
        order = rng.permutation(count)  # so that draws of several models pair up at random

        def drawn(points: Array) -> Array:
            widenings, draws = self.widenings(points), []
            for k, paths in latent.items():
                values = paths(points)
                draws.append(self.members[k].seen.link.response(values[0] + widenings[k] * (values[1:] - values[0])))
            return np.vstack(draws)[order]

        return drawn

    def estimate(self, point: Array, fresh: Array) -> Estimate:
        there, runs = self.at(point[None]), self.sites.runs
        residuals = runs - self.mean(self.sites.x)[self.sites.site]
        background = Background(float(there.mean[0]), float(there.run_std[0]), runs, residuals)
        return self.likelihood.estimate(fresh, background)

    def _still_suits(self, sites: Sites) -> bool:
        return (
            _widest_split(sites) <= _OUTGROWN * _widest_split(self.sites)
            and np.ptp(sites.mean) <= _OUTGROWN * np.ptp(self.sites.mean)
            and sites.noisy == self.sites.noisy
            and all(self.likelihood.admits(sites, member.seen.link) for member in self.members)
        )

    def updated(self, sites: Sites) -> "Ensemble | None":
        return self.conditioned(sites) if self._still_suits(sites) else None

    def conditioned(self, sites: Sites) -> "Ensemble":
        """The same forms and parameters on other runs. Any steps' edges are drawn anew."""
        before = {member.seen.link: member.seen for member in self.members}
        after = {link: observe(self.likelihood, sites, link, seen) for link, seen in before.items()}
        members, moved = [], {}
        for member in self.members:
            seen, old = after[member.seen.link], member.process
            structure = old.structure
            if steps := structure.steps:
                if id(steps.edges) not in moved:
                    moved[id(steps.edges)] = redrawn(Process(structure, old.parameters, seen.values, old.multiplier))
                structure = replace(structure, steps=moved[id(steps.edges)]).at_draw(steps.chosen)
            process = Process(structure, old.parameters, seen.values, old.multiplier)
            members.append(Member(seen, process, member.widening))
        return Ensemble(members, self.weights, self.chains)

    def jump(self, point: Array, others: Array) -> float:
        """The height of the largest step between a point and any of some others, or 0 unless there clearly is one."""
        heights = np.array([member.jump(point, others) for member in self.members])
        chance = self.weights @ (heights > 0)
        return float(self.weights @ heights / chance) if chance > _CLEAR_STEP else 0.0

    def shared_noise(self) -> float | None:
        """The mean correlation of each run's noise with that of the next on its seed, if runs share seeds."""
        if self.sites.seeds is None:
            return None
        order = np.argsort(self.sites.seeds, kind="stable")
        places = unfolded(self.sites.x, self.sites.levels)
        steps = np.diff(places[self.sites.site[order]], axis=0)[np.diff(self.sites.seeds[order]) == 0]
        distances, sharings = np.linalg.norm(steps, axis=1), (member.seen.sharing for member in self.members)
        return float(self.weights @ [sharing.correlation(distances).mean() if sharing else 0 for sharing in sharings])

    def suspects(self) -> Array:
        if self.sites.noisy or self.members[0].seen.sharing:  # the noise is known of already
            return self.sites.x[:0]
        errors = np.abs(self.members[0].process.surprises[0]) * (self.sites.count == 1)
        return self.sites.x[(errors == errors.max()) & (errors > _WILD)]


def _widest_split(sites: Sites) -> float:
    return max((split.width(sites) for split in wide_splits(sites)), default=0.0)


class EnsemblePrediction(Prediction):
    """A mixture, in which each member's latent value is normal."""

    def __init__(self, ensemble: Ensemble, points: Array) -> None:
        self.ensemble, self.points, self._members, self._weights = ensemble, points, ensemble.members, ensemble.weights

    @cached_property
    def projections(self) -> list[Projection]:
        """Each member's solve."""
        return [member.process.project(self.points) for member in self._members]

    @cached_property
    def widenings(self) -> list[Array]:
        """`Ensemble.widenings`."""
        return self.ensemble.widenings(self.points)

    @cached_property
    def latent(self) -> list[tuple[Member, Array, Array]]:
        """Each member, with its latent mean and its widened variance."""
        if len(self.points) <= _MOST_KEPT:
            moments = [(projection.mean, projection.variance) for projection in self.projections]
        else:
            moments = [member.process.moments(self.points) for member in self._members]
        return [
            (member, mean, variance * widening**2)
            for member, (mean, variance), widening in zip(self._members, moments, self.widenings, strict=True)
        ]

    @cached_property
    def by_member(self) -> Array:
        """Each member's mean and standard deviation of the response, (members, 2, m)."""
        return np.array([member.moments(mean, variance) for member, mean, variance in self.latent])

    @cached_property
    def mean(self) -> Array:
        return average(self.by_member[:, 0], self._weights)

    @cached_property
    def std(self) -> Array:
        return pooled(self.by_member, self._weights)[1]

    @cached_property
    def run_std(self) -> Array:
        by_link = {member.seen.link: member.seen for member in self._members}
        noises = {link: seen.run_noise(self.points) for link, seen in by_link.items()}
        stds = [member.run_std(noises[member.seen.link], mean) for member, mean, _ in self.latent]
        return root_mean_square(np.array(stds), self._weights)

    def chance(self, bounds: Bounds) -> Array:
        return self._weights @ [member.chance(bounds, mean, variance) for member, mean, variance in self.latent]

    def _quantile(self, probability: float) -> Array:
        """It lies between those of the members."""
        each = np.array([m.seen.link.response(mean + ndtri(probability) * np.sqrt(v)) for m, mean, v in self.latent])
        low, width = each.min(0), np.ptp(each, axis=0)
        if not width.any():
            return low

        def excess(share: Array, rows: np.ndarray) -> Array:
            bound = low[rows] + share * width[rows]
            return self._weights @ [m.below(bound, mean[rows], v[rows]) for m, mean, v in self.latent] - probability

        found = find_root(excess, (0.0, 1.0), args=(np.arange(len(low)),), tolerances={"fatol": _QUANTILE_ERROR})
        return low + width * np.where(found.success, found.x, 0.5)  # rounding can close a bracket

    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        return self._quantile((1 - level) / 2), self._quantile((1 + level) / 2)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        draws = []
        for k, share in self.ensemble.deal(count, rng).items():
            member, projection = self._members[k], self.projections[k]
            deviations = self.widenings[k] * member.process.deviations(projection, share, rng)
            draws.append(member.seen.link.response(projection.mean + deviations))
        return rng.permutation(np.vstack(draws))

    def parts(self, like: int | None = None) -> list[Part]:
        return [Part(self)]
