"""What every model of a mean response answers, on the unit cube."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from rsm.checks import Array
from rsm.observe.likelihoods.base import Estimate
from rsm.observe.sites import Sites

_NEGLIGIBLE = 1e-3  # of the spread between sites

Bounds = tuple[float | None, float | None]
Path = Callable[[Array], Array]


class Belief(ABC):
    """A model's view of a fixed set of points, as planned runs are added to it. Each answer has a value a point.

    A planned run is believed at its mean, so only variances move. The first few points may stand for the whole space.
    """

    mean: Array

    @abstractmethod
    def expect(self, index: int, runs: int) -> None:
        """Allow for runs at one point whose results are not in. They are on the present seed."""

    @abstractmethod
    def change_seed(self) -> None:
        """Let the runs from now on have a new seed."""

    @abstractmethod
    def measure_from(self, index: int | None) -> None:
        """Make `variance`, `noise_share` and `improvement` those of the difference from one point, or from none."""

    @abstractmethod
    def variance(self) -> Array:
        """The squared prediction error that planned runs are known to reduce, in units of the sites' spread."""

    @abstractmethod
    def noise_share(self) -> Array:
        """The share of `variance` that one more run at the point would leave: τ² / (τ² + s²) for a run on its own."""

    @abstractmethod
    def improvement(self, sign: float, threshold: float) -> Array:
        """E[max(0, sign × (rival − mean response))]. The rival is the point measured from, or else ``threshold``."""

    @abstractmethod
    def between(self, bounds: Bounds) -> Array:
        """The probability that the mean response is within bounds."""

    @abstractmethod
    def integrated_drop(self, importance: Array) -> Array:
        """How much one run would lower `variance`, averaged over the points that stand for the space."""

    def certain(self) -> np.ndarray:
        """`Surrogate.certain`."""
        return np.ones(len(self.mean), bool)


class Surrogate(ABC):
    """A posterior over the mean response. Points are (m, d), and results (m,) unless stated."""

    sites: Sites

    @property
    @abstractmethod
    def deterministic(self) -> bool:
        """Whether replicates show that there is no noise."""

    @abstractmethod
    def mean(self, points: Array) -> Array:
        """The predicted mean response."""

    @abstractmethod
    def moments(self, points: Array) -> tuple[Array, Array]:
        """The prediction and its standard deviation."""

    @abstractmethod
    def between(self, points: Array, bounds: Bounds) -> Array:
        """The probability that the mean response lies within the bounds; ``None`` leaves a side open."""

    @abstractmethod
    def interval(self, points: Array, level: float) -> tuple[Array, Array]:
        """The ends of the equal-tailed interval of the mean response."""

    @abstractmethod
    def run_std(self, points: Array) -> Array:
        """The standard deviation of one run about its mean."""

    @abstractmethod
    def sample(self, points: Array, count: int, rng: np.random.Generator) -> Array:
        """Joint draws of the mean response, (count, m)."""

    @abstractmethod
    def paths(self, count: int, rng: np.random.Generator) -> list[Path]:
        """Draws of the whole surface, as functions."""

    @abstractmethod
    def belief(self, points: Array, references: int = 0) -> Belief:
        """The view of some points for planning. The first ``references`` of them stand for the whole space."""

    @abstractmethod
    def estimate(self, point: Array, fresh: Array) -> Estimate:
        """The true mean at one point, from fresh runs there. The other runs only tell how such runs scatter."""

    @abstractmethod
    def condition(self, sites: Sites) -> "Surrogate | None":
        """The same form and parameters on other runs, or ``None`` if they call for a new fit."""

    @abstractmethod
    def doubtful(self) -> Array:
        """The sites, (k, d), whose lone run is so unlike its neighbours that it may be a rare event."""

    @property
    def negligible(self) -> float:
        """A difference in the response that does not matter, even where there is no noise."""
        return _NEGLIGIBLE * self.sites.spread

    @abstractmethod
    def sharpened(self) -> "Surrogate":
        """Without the hedges that suit a map of the whole surface, and blur the small differences near an optimum."""

    def alongside(self, point: Array, points: Array) -> np.ndarray:
        """Whether no cliff separates each of ``points`` from one point."""
        return np.ones(len(points), bool)

    def certain(self, points: Array) -> np.ndarray:
        """Whether each point is clear of any cliff's edge."""
        return np.ones(len(points), bool)

    def near(self, point: Array) -> "Surrogate":
        """The model of the smooth surface on which a point lies, without the cliffs around it."""
        return self
