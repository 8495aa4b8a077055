"""Runs with two outcomes, by expectation propagation (Minka 2001).

Each site gets the normal value under which its posterior has the mean and variance that its outcomes would give it.
Unlike a tangent at the predicted mean, that holds where one outcome is rare or the change between them is sharp.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import log_ndtr
from scipy.stats import binomtest

from rsm.checks import Array
from rsm.gp import priors
from rsm.gp.posterior import Posterior
from rsm.gp.process import Process
from rsm.gp.solvers import Values
from rsm.gp.structure import Structure
from rsm.observe.likelihoods.base import (
    TAIL,
    Background,
    Estimate,
    Likelihood,
    Observations,
    guide_structure,
    t_interval,
)
from rsm.observe.links import Link, Probit
from rsm.observe.noise import Noise
from rsm.observe.sites import Sites

_GRID = np.linspace(-6, 6, 25)[:, None]  # standard deviations about the last estimate of a site's posterior
_CELL = 0.5 / np.sqrt(2 * np.pi)  # the grid's spacing, times the constant of a normal density
_FINEST = 0.2  # of the grid's unit: a narrower posterior is resolved in the next sweep
_DAMPING = 0.7  # all sites move at once, so a full step could overshoot
_WEAKEST = 1e-3  # of the other sites' precision: a site that tells less is said to tell this much
_MOST_SWEEPS, _SETTLED = 15, 0.02  # and the posterior standard deviations that a site may still move
_TURNS = 3  # between the values and the parameters
_FARTHEST = 6.0  # probits, beyond which a run's variance on the latent scale is as good as infinite


class _Normal(NamedTuple):
    """A belief about the latent process at each site."""

    mean: Array
    variance: Array


def exact_interval(events: np.ndarray) -> tuple[float, float]:
    """Clopper and Pearson's, for the probability of an event, from whether each run had it."""
    low, high = binomtest(int(events.sum()), len(events)).proportion_ci(1 - 2 * TAIL)
    return float(low), float(high)


@dataclass(frozen=True)
class Binary(Likelihood):
    """Each run is ``high`` with a probability Φ(f), and else ``low``."""

    name, level_std = "binary", priors.LEVEL_STD
    knows_noise, may_step = True, False
    least_unshared = 0.25  # two outcomes on one seed agree or differ wholly, which a high correlation would miss
    probits: ClassVar[float] = priors.PROBITS
    low: float = 0.0
    high: float = 1.0

    def links(self, sites: Sites) -> list[Link]:
        return [Probit(low=self.low, high=self.high, scale=self.probits)]

    def admits(self, sites: Sites, link: Link) -> bool:
        return bool(np.isin(sites.runs, [self.low, self.high]).all())

    def run_variance(self, link: Link, z: Array) -> Array:
        """p(1 − p) over the squared slope of p."""
        f = np.clip(self.probits * z, -_FARTHEST, _FARTHEST)
        return 2 * np.pi * np.exp(log_ndtr(f) + log_ndtr(-f) + f**2) / self.probits**2

    def _run_noise(self) -> Noise:
        return Noise(1.0)

    def _tilt(self, share: Array, count: Array, others: _Normal, last: _Normal) -> tuple[Array, _Normal]:
        """The log probability of each site's runs given the other sites, and its posterior, by quadrature."""
        z = last.mean + np.sqrt(last.variance) * _GRID
        heights = count * (share * log_ndtr(self.probits * z) + (1 - share) * log_ndtr(-self.probits * z))
        heights -= (z - others.mean) ** 2 / others.variance / 2
        weights = np.exp(heights - heights.max(0))
        total = weights.sum(0)
        mean = (weights * z).sum(0) / total
        variance = np.maximum((weights * (z - mean) ** 2).sum(0) / total, _FINEST**2 * last.variance)
        return heights.max(0) + np.log(total * _CELL * np.sqrt(last.variance / others.variance)), _Normal(
            mean, variance
        )

    def _propagate(
        self, sites: Sites, structure: Structure, parameters: Array, values: Values
    ) -> tuple[Process, float]:
        """The process on the settled values, and `Observations.correction`."""
        share = (sites.mean - self.low) / (self.high - self.low)
        for _ in range(_MOST_SWEEPS):
            process = Process(structure, parameters, values)
            others, last = _Normal(*process.left_out()), _Normal(*process.at_sites())
            log_probability, new = self._tilt(share, sites.count, others, last)
            moves = (
                np.abs(new.mean - last.mean) / np.sqrt(last.variance) + np.abs(np.log(new.variance / last.variance)) / 2
            )
            if moves.max() < _SETTLED:
                break
            precision = np.maximum(1 / new.variance - 1 / others.variance, _WEAKEST / others.variance)
            pull = new.mean * precision + (new.mean - others.mean) / others.variance
            precision = _DAMPING * precision + (1 - _DAMPING) / values.noise
            pull = _DAMPING * pull + (1 - _DAMPING) * values.z / values.noise
            values = Values(sites.x, pull / precision, 1 / precision)
        total = others.variance + process.values.noise
        normal = -((process.values.z - others.mean) ** 2 / total + np.log(total)) / 2
        return process, float((log_probability - normal).sum())

    def observe(self, sites: Sites, link: Link, like: Observations | None = None) -> Observations:
        """Settled values have the gradient of the true evidence (Seeger 2005), so they can tune the parameters."""
        start = Values(sites.x, 2 * (sites.mean - self.low) / (self.high - self.low) - 1, 1 / sites.count)
        if like and like.guide:
            process, correction = self._propagate(sites, like.guide.structure, like.guide.parameters, start)
        else:
            structure = guide_structure(sites.frame, self)
            process, correction = self._propagate(
                sites, structure, Posterior(structure, start).mode().parameters, start
            )
            for _ in range(_TURNS):
                parameters = Posterior(structure, process.values).climb(process.parameters).parameters
                process, correction = self._propagate(sites, structure, parameters, process.values)
        return Observations(sites, self, link, process.values, self._run_noise(), 0.0, correction, process)

    def estimate(self, fresh: Array, background: Background) -> Estimate:
        lower, upper = (float(self.low + (self.high - self.low) * end) for end in exact_interval(fresh > self.low))
        return t_interval(fresh, background.run_std)._replace(lower=lower, upper=upper)


@dataclass(frozen=True)
class Side(Binary):
    """Which side of a sharp edge each site lies on: the sign of the latent process. There is one run a site."""

    name, probits = "side", 300.0
    guide_degree = 1  # most edges are nearly straight

    def _run_noise(self) -> Noise:
        return Noise(0.0)

    def _tilt(self, share: Array, count: Array, others: _Normal, last: _Normal) -> tuple[Array, _Normal]:
        """In closed form (Rasmussen and Williams 2006, eq. 3.58): no grid could resolve the edge."""
        side, std = 2 * share - 1, np.sqrt(others.variance + self.probits**-2)
        z = side * others.mean / std
        hazard = np.exp(-(z**2) / 2 - log_ndtr(z)) / np.sqrt(2 * np.pi)
        gain = others.variance / std
        return log_ndtr(z), _Normal(
            others.mean + side * gain * hazard, others.variance - gain**2 * hazard * (z + hazard)
        )
