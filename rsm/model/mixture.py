"""One smooth surface: predictions that integrate over links, trends, kernels and their parameters."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize.elementwise import find_root
from scipy.special import ndtri
from scipy.stats import norm

from rsm.checks import Array
from rsm.gp.process import Process
from rsm.gp.steps import redrawn
from rsm.gp.structure import Structure
from rsm.model.chains import Chains
from rsm.model.components import Component, MixedBelief, average, run_noises
from rsm.model.regimes.gaps import wide_gaps
from rsm.model.stretch import Stretch
from rsm.model.surrogate import Bounds, Path, Surrogate
from rsm.observe.likelihoods.base import Background, Estimate, Observations
from rsm.observe.links import Identity
from rsm.observe.seeds import observe
from rsm.observe.sites import Sites, root_mean_square
from rsm.space.levels import unfolded

_OUTGROWN = 3  # times the range of the site means, or the widest gap, with which the parameters were tuned
_WILD = 0.25  # of the spread between sites, by which a run misses what the other sites predict for it
_UNHEARD = 1e-3  # of the largest weight
_CLEAR_STEP = 0.9  # the probability from which a step is spoken of
_PLANNED_WITH = 8  # of the many components that differ in their edges: a belief is costly
_QUANTILE_ERROR = 1e-6  # in probability


class Form(NamedTuple):
    """A candidate without its parameters."""

    seen: Observations
    structure: Structure
    stretch: Stretch | None = None

    def component(self, parameters: Array, draw: int = 0) -> Component:
        """At these parameters, and that draw of any edges."""
        return Component(self.seen, self.seen.posterior(self.structure.at_draw(draw)).process(parameters, self.stretch))


class Mixture(Surrogate):
    """Weighted components. Where chains drew them, ``chains`` holds all draws and ``forms`` their candidates."""

    def __init__(
        self, components: list[Component], weights: Array, chains: Chains | None = None, forms: Sequence[Form] = ()
    ) -> None:
        self.components, self.weights, self.chains, self.forms = components, weights / weights.sum(), chains, forms
        self.sites, self.likelihood = components[0].seen.sites, components[0].seen.likelihood

    @property
    def deterministic(self) -> bool:
        return self.sites.deterministic and not self.components[0].seen.run_noise.level

    def mean(self, points: Array) -> Array:
        def expected(component: Component) -> Array:
            link, process = component.seen.link, component.process
            if isinstance(link, Identity):  # the variance would cost n times as much
                return link.response(process.mean(points))
            return link.moments(*process.moments(points))[0]

        return average(np.array([expected(component) for component in self.components]), self.weights)

    def pool(self, moments: list[tuple[Array, Array]]) -> tuple[Array, Array]:
        """The mixture's mean and standard deviation: the mean of the variances plus the variance of the means."""
        means, stds = np.swapaxes(moments, 0, 1)
        mean = average(means, self.weights)
        return mean, root_mean_square(np.hypot(stds, means - mean), self.weights)

    def moments(self, points: Array) -> tuple[Array, Array]:
        return self.pool([c.seen.link.moments(*c.process.moments(points)) for c in self.components])

    def between(self, points: Array, bounds: Bounds) -> Array:
        return self.weights @ [c.between(bounds, *c.process.moments(points)) for c in self.components]

    def interval(self, points: Array, level: float) -> tuple[Array, Array]:
        latent = [(c, *c.process.moments(points)) for c in self.components]

        def quantile(probability: float) -> Array:
            """It lies between those of the components."""
            each = np.array([c.seen.link.response(mean + ndtri(probability) * np.sqrt(v)) for c, mean, v in latent])
            low, width = each.min(0), np.ptp(each, axis=0)

            def excess(share: Array, rows: np.ndarray) -> Array:
                bound = low[rows] + share * width[rows]
                return self.weights @ [c.below(bound, mean[rows], v[rows]) for c, mean, v in latent] - probability

            found = find_root(excess, (0.0, 1.0), args=(np.arange(len(low)),), tolerances={"fatol": _QUANTILE_ERROR})
            return low + width * np.where(found.success, found.x, 0.5)  # rounding can close a bracket

        return quantile((1 - level) / 2), quantile((1 + level) / 2)

    def run_std(self, points: Array) -> Array:
        stds = []
        for component, run_noise in zip(self.components, run_noises(self.components, points), strict=True):
            z = component.process.mean(points)
            stds.append(np.sqrt(component.run_variance(run_noise, z)) * np.exp(component.seen.link.log_slope(z)))
        return root_mean_square(np.array(stds), self.weights)

    def deal(self, count: int, rng: np.random.Generator) -> list[tuple[Component, int]]:
        """How many of ``count`` draws fall to each component, by systematic sampling."""
        picks = np.searchsorted(np.cumsum(self.weights)[:-1], (np.arange(count) + rng.random()) / count)
        return [
            (self.components[pick], share) for pick, share in zip(*np.unique(picks, return_counts=True), strict=True)
        ]

    def sample(self, points: Array, count: int, rng: np.random.Generator) -> Array:
        draws = [c.seen.link.response(c.process.sample(points, share, rng)) for c, share in self.deal(count, rng)]
        return rng.permutation(np.vstack(draws))

    def paths(self, count: int, rng: np.random.Generator) -> list[Path]:
        def path(component: Component) -> Path:
            latent = component.process.path(rng)
            return lambda points: component.seen.link.response(latent(points))

        return [path(component) for component, share in self.deal(count, rng) for _ in range(share)]

    def belief(self, points: Array, references: int = 0) -> MixedBelief:
        if not any(component.process.structure.steps for component in self.components):
            return MixedBelief(self.components, self.weights, points, references)
        components, shares = zip(*self.deal(_PLANNED_WITH, np.random.default_rng(0)), strict=True)
        return MixedBelief(list(components), np.divide(shares, _PLANNED_WITH), points, references)

    def estimate(self, point: Array, fresh: Array) -> Estimate:
        (mean,), (run_std,) = self.mean(point[None]), self.run_std(point[None])
        return self.likelihood.estimate(fresh, Background(float(mean), float(run_std), self.sites.runs))

    def condition(self, sites: Sites) -> "Mixture | None":
        if _widest(sites) > _OUTGROWN * _widest(self.sites):
            return None
        before = {component.seen.link: component.seen for component in self.components}
        suits = all(self.likelihood.admits(sites, link) for link in before)
        same_kind = sites.noisy == self.sites.noisy
        if not (suits and same_kind) or np.ptp(sites.mean) > _OUTGROWN * np.ptp(self.sites.mean):
            return None
        after = {link: observe(self.likelihood, sites, link, seen) for link, seen in before.items()}
        components, moved = [], {}
        for component in self.components:
            seen, old = after[component.seen.link], component.process
            structure = old.structure
            if steps := structure.steps:
                if id(steps.edges) not in moved:
                    moved[id(steps.edges)] = redrawn(Process(structure, old.parameters, seen.values, old.multiplier))
                structure = replace(structure, steps=moved[id(steps.edges)]).at_draw(steps.chosen)
            components.append(Component(seen, Process(structure, old.parameters, seen.values, old.multiplier)))
        return Mixture(components, self.weights)

    def jump(self, point: Array, others: Array) -> float:
        """The height of the largest step between a point and any of some others, or 0 unless there clearly is one."""
        heights = np.array([component.jump(point, others) for component in self.components])
        chance = self.weights @ (heights > 0)
        return float(self.weights @ heights / chance) if chance > _CLEAR_STEP else 0.0

    def sharpened(self) -> "Mixture":
        """Families weighed by their leave-one-out density (Geisser and Eddy 1979), which follows the evidence."""
        families = [(c.seen.link, c.process.structure.geometry) for c in self.components]
        family = np.array([families.index(own) for own in families])
        densities = [_left_out_density(component) for component in self.components]
        mass = np.bincount(family, self.weights)[family]
        score = np.bincount(family, self.weights * densities)[family] / mass
        weights = self.weights / mass * np.exp(score - score.max())
        kept = np.flatnonzero(weights > _UNHEARD * weights.max())
        return Mixture([self.components[index] for index in kept], weights[kept])

    def shared_noise(self) -> float | None:
        """The mean correlation of each run's noise with that of the next on its seed, if runs share seeds."""
        if self.sites.seeds is None:
            return None
        order = np.argsort(self.sites.seeds, kind="stable")
        places = unfolded(self.sites.x, self.sites.levels)
        steps = np.diff(places[self.sites.site[order]], axis=0)[np.diff(self.sites.seeds[order]) == 0]
        distances, sharings = np.linalg.norm(steps, axis=1), (c.seen.sharing for c in self.components)
        return float(self.weights @ [sharing.correlation(distances).mean() if sharing else 0 for sharing in sharings])

    def doubtful(self) -> Array:
        if self.sites.noisy or self.components[0].seen.sharing:  # the noise is known of already
            return self.sites.x[:0]
        process = self.components[0].process
        errors = np.abs(process.surprises[0]) * (self.sites.count == 1)
        return self.sites.x[(errors == errors.max()) & (errors > _WILD)]


def _left_out_density(component: Component) -> float:
    error, total = component.process.surprises
    return float(component.seen.correction + norm.logpdf(error, scale=np.sqrt(total)).sum())


def _widest(sites: Sites) -> float:
    return max((gap.width(sites) for gap in wide_gaps(sites)), default=0.0)
