"""What every model of a mean response answers, on the unit cube. Points are (m, d), and results (m,) unless stated."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rsm.checks import Array
from rsm.observe.likelihoods.base import Estimate
from rsm.observe.sites import Sites

if TYPE_CHECKING:
    from rsm.model.ensemble import Ensemble, EnsemblePrediction

_NEGLIGIBLE = 1e-3  # of the spread between sites

Bounds = tuple[float | None, float | None]
Paths = Callable[[Array], Array]
"""Draws of a whole surface, as one function from points to (draws, m)."""


class Part(NamedTuple):
    """One smooth surface within a prediction.

    ``gain`` is the response's derivative by that surface at each point, and ``reach`` the chance that a run there
    tells of it.
    """

    prediction: "EnsemblePrediction"
    gain: Array | float = 1.0
    reach: Array | float = 1.0


class Prediction(ABC):
    """The posterior of the mean response at some points. Whatever is asked of it comes from one solve."""

    @property
    @abstractmethod
    def mean(self) -> Array:
        """The predicted mean response."""

    @property
    @abstractmethod
    def std(self) -> Array:
        """The prediction's standard deviation."""

    @property
    @abstractmethod
    def run_std(self) -> Array:
        """The standard deviation of one run about its mean."""

    @abstractmethod
    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """The ends of the equal-tailed interval of the mean response."""

    @abstractmethod
    def chance(self, bounds: Bounds) -> Array:
        """The probability that the mean response lies within the bounds; ``None`` leaves a side open."""

    @abstractmethod
    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Joint draws of the mean response, (count, m)."""

    @abstractmethod
    def parts(self, like: int | None = None) -> list[Part]:
        """Its surfaces. Beside a cliff each point has its likelier side, or that of the point ``like``."""

    @property
    def edges(self) -> Sequence["EnsemblePrediction"]:
        """For each cliff, whether a point lies beyond it, as a response of 0 or 1."""
        return ()

    @property
    def clear(self) -> np.ndarray | bool:
        """Whether each point is clear of any cliff's edge, and of any run that was set aside."""
        return True


class Surrogate(ABC):
    """A posterior over the mean response."""

    sites: Sites

    @property
    @abstractmethod
    def main(self) -> "Ensemble":
        """The smooth surface of the ordinary runs."""

    @property
    @abstractmethod
    def deterministic(self) -> bool:
        """Whether replicates show that there is no noise."""

    @abstractmethod
    def at(self, points: Array) -> Prediction:
        """What it says of some points."""

    @abstractmethod
    def mean(self, points: Array) -> Array:
        """`Prediction.mean` alone, which is often much cheaper."""

    @abstractmethod
    def paths(self, count: int, rng: np.random.Generator, hidden: bool = False) -> Paths:
        """Draws of the whole surface. With ``hidden`` they also have what detail the noise could be hiding."""

    @abstractmethod
    def estimate(self, point: Array, fresh: Array) -> Estimate:
        """The true mean at one point, from fresh runs there. The other runs only tell how such runs scatter."""

    @abstractmethod
    def updated(self, sites: Sites) -> "Surrogate | None":
        """The same forms and parameters on other runs, or ``None`` if they call for a new fit."""

    @abstractmethod
    def suspects(self) -> Array:
        """The sites, (k, d), whose lone run is so unlike its neighbours that it may be a rare event."""

    @property
    def negligible(self) -> float:
        """A difference in the response that does not matter, even where there is no noise."""
        return _NEGLIGIBLE * self.sites.spread

    def alongside(self, point: Array, points: Array) -> np.ndarray:
        """Whether no cliff separates each of ``points`` from one point."""
        return np.ones(len(points), bool)

    def near(self, point: Array) -> "Surrogate":
        """The model of the smooth surface on which a point lies, without the cliffs around it."""
        return self
