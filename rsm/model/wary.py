"""A model that allows for what falls between the runs: small jumps and kinks, and valleys like the one found.

The fitted forms are the best guess at the surface. But a bound on every other setting must hold where they are wrong.
"""

from dataclasses import dataclass, fields, replace

import numpy as np
from scipy.special import logsumexp, softmax
from scipy.stats import maxwell

from rsm.checks import Array
from rsm.gp import loops, priors
from rsm.gp.edges import EDGE_DRAWS
from rsm.gp.kernels import Exponential
from rsm.gp.posterior import Posterior
from rsm.gp.process import Process
from rsm.gp.solvers import Values
from rsm.gp.structure import Covariance, Placed, Structure
from rsm.model.components import Component
from rsm.model.fitting import affordable_draws
from rsm.model.mixture import Mixture
from rsm.model.regimes.base import Regimes
from rsm.model.surrogate import Surrogate
from rsm.space.levels import unfolded

_ROUGH = Exponential()
HEIGHTS = np.geomspace(1e-3, 1, 12)  # of the rough part, in units of the sites' spread
_JUDGES, _JUDGED_SITES = 8, 600  # components and sites that weigh those heights and measure the surprise, in a second
_FAR_SHARE = 1 / 3  # of the sites: about those that a study runs before it knows where to look


class _Roughened(Covariance):
    """A covariance times ``boldness``, plus ``roughness`` times its variance in a rough process on its coordinates."""

    def __init__(self, smooth: Covariance, boldness: float, roughness: float) -> None:
        self._smooth, self._scale = smooth, boldness + roughness
        self.variance, self._share = smooth.variance * self._scale, roughness / self._scale

    def offsets(self, points: Array) -> Array:
        return self._smooth.offsets(points)

    def place(self, points: Array) -> Placed:
        placed = self._smooth.place(points)
        return placed._replace(std=placed.std * self._scale**0.5)

    def between(self, first: Placed, second: Placed) -> Array:
        rough = loops.cross(_ROUGH.form, *first, *second)
        return (1 - self._share) * self._smooth.between(first, second) + self._share * rough

    def lower_triangle(self, placed: Placed, diagonal: Array) -> Array:
        rough = loops.upper_triangle(_ROUGH.form, *placed, diagonal).T
        return (1 - self._share) * self._smooth.lower_triangle(placed, diagonal) + self._share * rough

    def spectrum(self, coordinates: int, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        waves, shares = self._smooth.spectrum(coordinates, count, rng)
        both = np.hstack([waves, _ROUGH.frequencies(coordinates, count, rng)])
        return both, np.outer([1 - self._share, self._share], shares).ravel()


@dataclass(frozen=True)
class RoughStructure(Structure):
    """A structure with the covariance `_Roughened`."""

    boldness: float = 1.0
    roughness: float = 0.0

    @classmethod
    def of(cls, structure: Structure, boldness: float, roughness: float) -> "RoughStructure":
        """Otherwise like a given one."""
        parts = {field.name: getattr(structure, field.name) for field in fields(Structure)}
        return cls(**parts, boldness=boldness, roughness=roughness)

    def covariance(self, parameters: Array) -> Covariance:
        return _Roughened(super().covariance(parameters), self.boldness, self.roughness)


def wary(model: Surrogate, point: Array) -> Surrogate:
    """For the question of how much better than a point any other may be. Of two regimes, it changes the point's own."""
    if isinstance(model, Regimes):
        if model.near(point) is model.far.near(point):
            return replace(model, far=wary(model.far, point))
        return replace(model, ordinary=wary(model.ordinary, point))
    assert isinstance(model, Mixture)
    if len(model.sites.x) < 2:  # a lone setting beyond a cliff
        return model
    rng, count = np.random.default_rng(0), affordable_draws(model.components[0].process, EDGE_DRAWS)
    judges, votes = zip(*model.deal(_JUDGES, rng), strict=True)
    boldness = max(1.0, np.average([surprise(judge.process, point) for judge in judges], weights=votes))
    chances = chances_of_heights(list(judges), np.divide(votes, _JUDGES))
    heights = np.r_[0, HEIGHTS][np.searchsorted(chances.cumsum()[:-1], (rng.permutation(count) + 0.5) / count)]
    components = list[Component]()
    for component, share in model.deal(count, rng):
        roughnesses = heights[len(components) :][:share] ** 2 / _variation(component.process)
        components += [_roughened(component, boldness, roughness) for roughness in roughnesses]
    return Mixture(components, np.ones(count))


def surprise(process: Process, point: Array) -> float:
    """By how many standard deviations the far sites alone would have missed the surface at a point.

    A process learns its variance mostly where the surface is calm. If it would not have believed in this valley, its
    disbelief in others is worth little.
    """
    values, levels = _judged(process), process.structure.frame.levels
    distances = np.linalg.norm(unfolded(values.x, levels) - unfolded(point[None], levels), axis=1)
    far = np.sort(np.argsort(-distances, kind="stable")[: int(np.ceil(_FAR_SHARE * len(distances)))])
    from_afar = Process(process.structure, process.parameters, values.part(far), process.multiplier)
    (mean,), (variance,) = from_afar.moments(point[None])
    return float(abs(mean - process.mean(point[None])[0]) / variance**0.5)


def chances_of_heights(components: list[Component], weights: Array) -> Array:
    """The posterior of no rough part, and of one with each of `HEIGHTS`.

    The components are posterior draws without it, so the mean of their likelihood ratios is its Bayes factor.
    """
    log_ratios = np.array([_log_ratios(component) for component in components])
    prior = HEIGHTS * maxwell.pdf(HEIGHTS, scale=priors.ROUGH_SCALE)  # each stands for a band in proportion to it
    log_odds = np.log(prior / prior.sum()) + logsumexp(log_ratios, axis=0, b=weights[:, None])
    return softmax(np.r_[0, log_odds])


def _log_ratios(component: Component) -> Array:
    process = component.process
    values, roughnesses = _judged(process), np.r_[0, HEIGHTS] ** 2 / _variation(process)
    structures = [RoughStructure.of(process.structure, 1.0, roughness) for roughness in roughnesses]
    smooth, *rough = (Posterior(s, values, component.seen.noise_spread)(process.parameters) for s in structures)
    return np.subtract(rough, smooth)


def _judged(process: Process) -> Values:
    return process.values.part(np.sort(np.random.default_rng(0).permutation(len(process.values.z))[:_JUDGED_SITES]))


def _variation(process: Process) -> float:
    """The variance between the sites that a rough part would have, at the process's own variance."""
    placed = process.prior.place(_judged(process).x)
    covariances = loops.cross(_ROUGH.form, *placed, *placed)
    return float(covariances.diagonal().mean() - covariances.mean())


def _roughened(component: Component, boldness: float, roughness: float) -> Component:
    old = component.process
    structure = RoughStructure.of(old.structure, boldness, roughness)
    return Component(component.seen, Process(structure, old.parameters, old.values, old.multiplier, old.stretch))
