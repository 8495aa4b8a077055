"""What every likelihood answers, and the normal values in which it sums up the runs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from rsm.checks import Array
from rsm.gp.frame import Frame
from rsm.gp.kernels import KERNELS
from rsm.gp.posterior import Posterior
from rsm.gp.process import Process
from rsm.gp.solvers import Values
from rsm.gp.structure import Structure
from rsm.gp.trend import Trend
from rsm.observe.links import Link
from rsm.observe.noise import Noise
from rsm.observe.sharing import Sharing
from rsm.observe.sites import Sites, spread_of
from rsm.space.space import FEW_FACTORS

TAIL = 0.025
"""On each side of a confirmed interval."""

_SURPRISE = 2.5  # standard errors between fresh runs and a prediction


class Estimate(NamedTuple):
    """The mean of fresh runs, its standard error, and the 95% interval for the true mean."""

    mean: float
    standard_error: float
    lower: float
    upper: float

    def contradicts(self, predicted: float, std: float, negligible: float) -> bool:
        """Whether the true mean clearly differs from a prediction, and by more than is ``negligible``."""
        reach = self.mean - self.lower if self.mean > predicted else self.upper - self.mean
        return bool(abs(self.mean - predicted) > max(_SURPRISE * np.hypot(reach / ndtri(1 - TAIL), std), negligible))


class Background(NamedTuple):
    """What a study's other runs say of fresh ones.

    It has the predicted ``mean`` and one run's spread there, and all the ``runs`` with their ``residuals``.
    """

    mean: float
    run_std: float
    runs: Array
    residuals: Array


def t_interval(fresh: Array, run_std: float) -> Estimate:
    """Student's interval. Runs that show no spread take the model's ``run_std`` as known."""
    if np.ptp(fresh):
        mean, error, freedom = float(fresh.mean()), spread_of(fresh) / (len(fresh) - 1) ** 0.5, len(fresh) - 1.0
    else:
        mean, error, freedom = float(fresh[0]), run_std / len(fresh) ** 0.5, np.inf
    half = error * float(stdtrit(freedom, 1 - TAIL))
    return Estimate(mean, error, mean - half, mean + half)


def guide_structure(frame: Frame, likelihood: "Likelihood") -> Structure:
    """One broad enough to stand for every form while the runs are summed up.

    With many factors it is a bowl or a slope along each, on a scale that is learned, and a process for the rest.
    """
    many = len(frame.width) > FEW_FACTORS and likelihood.guide_degree == 2
    trend = Trend.weighed(likelihood.guide_degree, frame, likelihood.level_std, separable=many)
    return Structure(KERNELS["matern52"], trend, frame, "warped" if many else "even", alike=many)


@dataclass(frozen=True)
class Observations:
    """The runs as normal values of the latent process, under one likelihood and one link.

    Attributes
    ----------
    run_noise
        The part of one run's variance that depends on the setting: see `Likelihood.run_variance`.
    noise_spread
        The prior spread of a log multiplier on all noise; 0 where its level is taken as known.
    correction
        Turns a log density of the values into one of the site means, so that links can be compared.
    guide
        The process whose fit to the sites went into the values, if any did.
    sharing
        How the noise of runs on one seed goes together, if it does.
    """

    sites: Sites
    likelihood: "Likelihood"
    link: Link
    values: Values
    run_noise: Noise
    noise_spread: float = 0.0
    correction: float = 0.0
    guide: Process | None = None
    sharing: Sharing | None = None

    def posterior(self, structure: Structure) -> Posterior:
        """The posterior of one structure's parameters."""
        return Posterior(structure, self.values, self.noise_spread)

    def site_means(self, process: Process, predicted: Array) -> Array:
        """To set beside what the other sites predict. What those tell of a site's noise is taken out of its mean."""
        if self.sharing is None:
            return self.sites.mean
        return predicted + process.surprises[0] * np.exp(self.link.log_slope(process.at_sites()[0]))


@dataclass(frozen=True)
class Likelihood(ABC):
    """A kind of runs. Its fields are stored with a model."""

    name: ClassVar[str]
    follows_mean: ClassVar[bool] = True
    """Whether a run's variance is tied to the predicted mean."""
    level_std: ClassVar[float] = np.inf
    """Of the prior on the trend's constant."""
    long_tailed: ClassVar[bool] = False
    """Whether a few runs mostly look lower and quieter than they are."""
    guide_degree: ClassVar[int] = 2
    """Of the trend in `guide_structure`."""
    may_step: ClassVar[bool] = True
    """Whether the runs say enough to tell a jump from a slope."""
    knows_noise: ClassVar[bool] = False
    """Whether the mean alone fixes a run's variance."""
    least_unshared: ClassVar[float] = 1e-5
    """The share of a run's noise that counts as its own, whatever its seed. This much keeps Σ well conditioned."""

    @abstractmethod
    def links(self, sites: Sites) -> list[Link]:
        """Those among which the evidence chooses."""

    def hedges(self, sites: Sites) -> list[Link]:
        """Further links for a map of the surface. They would keep a search from expecting much beyond the sites."""
        return []

    @abstractmethod
    def admits(self, sites: Sites, link: Link) -> bool:
        """Whether a choice made on fewer runs still suits these."""

    @abstractmethod
    def observe(self, sites: Sites, link: Link, like: Observations | None = None) -> Observations:
        """Sum up the runs. ``like``, from fewer runs under the same link, lends its parameters."""

    def run_variance(self, link: Link, z: Array) -> Array | float:
        """One run's variance on the latent scale where the process is ``z``, as a multiple of ``run_noise``."""
        return 1.0

    def unseen_tail(self, runs: Array, means: Array) -> float:
        """How many times their sample variance the runs probably have, given each one's predicted mean."""
        return 1.0

    def estimate(self, fresh: Array, background: Background) -> Estimate:
        """The true mean at a setting, from fresh runs there."""
        return t_interval(fresh, background.run_std)
