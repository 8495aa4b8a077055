"""The best setting of a fitted surface, and what is known of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.special import stdtrit

from rsm.checks import Array
from rsm.model.mixture import Mixture
from rsm.space.search import minimise
from rsm.space.space import Space

Bounds = tuple[float | None, float | None]
Constraints = Mapping[str, Bounds]
Allowed = Callable[[Array], np.ndarray]

SIGNS = {"minimize": 1.0, "maximize": -1.0}
CONFIDENT = 0.95


class Constraint(NamedTuple):
    """A model of another response, and the bounds on its mean."""

    model: Mixture
    bounds: Bounds


@dataclass(frozen=True)
class Optimum:
    """A setting and its mean response.

    Attributes
    ----------
    x
        The setting, in natural units.
    mean, interval, standard_error
        The estimate of the true mean there, its 95% interval and its standard error.
    runs
        How many fresh runs the estimate comes from. With none it is the model's, which tends to flatter an optimum.
    failures
        How many runs at this setting failed.
    contradicts_model
        Whether the fresh runs fell outside what the model had predicted for them.
    on_bound
        The factors that sit at an end of their range.
    feasibility
        The probability that the constraints hold; 1 if there are none.
    """

    x: dict[str, float]
    mean: float
    interval: tuple[float, float]
    standard_error: float
    runs: int
    failures: int
    contradicts_model: bool
    on_bound: list[str]
    feasibility: float

    @property
    def confirmed(self) -> bool:
        """Whether the estimate comes from fresh runs."""
        return self.runs > 0

    @property
    def feasible(self) -> bool:
        """False when nothing was found that probably meets the constraints; ``x`` then comes closest."""
        return self.feasibility >= 0.5


@dataclass(frozen=True)
class Comparison:
    """The mean response at ``x`` minus that at the optimum, its 95% interval, and the chance that ``x`` is worse."""

    x: dict[str, float]
    difference: float
    interval: tuple[float, float]
    probability_worse: float


def feasibility(constraints: Sequence[Constraint], points: Array) -> Array:
    """The probability that every constraint holds, taking their models as independent."""
    return np.prod([np.ones(len(points))] + [model.between(points, *bounds) for model, bounds in constraints], axis=0)


def best_point(model: Mixture, space: Space, goal: str, constraints: Sequence[Constraint], allowed: Allowed) -> Array:
    """The best posterior mean among settings that surely meet the constraints, else probably, else the nearest miss."""

    def ranked(confidence: float) -> Callable[[Array], Array]:
        return lambda x: np.where(feasibility(constraints, x) >= confidence, SIGNS[goal] * model.mean(x), np.inf)

    def shortfall(points: Array) -> Array:
        total = np.zeros(len(points))
        for other, (low, high) in constraints:
            mean = other.mean(points)
            excess = np.maximum(-np.inf if low is None else low - mean, -np.inf if high is None else mean - high)
            total += np.maximum(excess, 0) / (other.sites.mean.std() or 1)
        return total - feasibility(constraints, points)

    def search(loss: Callable[[Array], Array], admit: Allowed) -> tuple[Array, float]:
        return minimise(lambda x: np.where(admit(x), loss(x), np.inf), space, model.sites.x, np.random.default_rng(0))

    for admit in (allowed, lambda points: np.ones(len(points), bool)):
        for loss in [ranked(CONFIDENT), ranked(0.5), shortfall] if constraints else [ranked(0)]:
            point, value = search(loss, admit)
            if np.isfinite(value):
                return point
    return point


def support(sites: Array) -> Allowed:
    """Whether the sites support a prediction: one is near, and the point has no more leverage than they have."""
    tree, centre = KDTree(sites), sites.mean(0)
    spacing = np.quantile(tree.query(sites, 2)[0][:, 1], 0.75)
    precision = np.linalg.inv(np.atleast_2d(np.cov(sites.T)) + 1e-8 * np.eye(sites.shape[1]))

    def leverage(points: Array) -> Array:
        return ((points - centre) @ precision * (points - centre)).sum(1)

    reach = leverage(sites).max() * (1 + 1e-9)
    return lambda points: (tree.query(points)[0] <= spacing) & (leverage(points) <= reach)


def t_interval(values: Array, fallback_std: Callable[[], float]) -> tuple[float, float, float]:
    """The mean, standard error and 95% half-width. Runs that show no spread take ``fallback_std`` for theirs."""
    if np.ptp(values):
        error = float(values.std(ddof=1) / np.sqrt(len(values)))
        return float(values.mean()), error, error * float(stdtrit(len(values) - 1, 0.975))
    error = fallback_std() / len(values) ** 0.5
    return float(values[0]), error, 1.96 * error
