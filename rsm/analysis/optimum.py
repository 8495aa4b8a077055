"""A setting of note, and what is known of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from rsm.checks import Array
from rsm.goals.knowledge import PROBABLE
from rsm.observe.sites import Sites
from rsm.space.coding import Setting
from rsm.space.levels import unfolded

_USUAL_SPACING = 0.75  # the quantile of the distances between neighbouring sites that counts as near
_RIDGE = 1e-8  # lets sites that lie in a plane have a leverage


class Recommendation(NamedTuple):
    """An answer, and what the model predicted there before any fresh run.

    ``fresh`` and ``baseline`` are the good runs made once it was fixed, by seed: there, and at today's settings.
    """

    x: Setting
    fresh: dict[int, float]
    baseline: dict[int, float]
    predicted: float
    std: float


@dataclass(frozen=True)
class Comparison:
    """The mean response at ``x`` minus that at the optimum, its 95% interval, and the chance that ``x`` is worse.

    ``runs`` counts the fresh runs at ``x`` that it comes from. With none it is the model's.
    """

    x: Setting
    difference: float
    interval: tuple[float, float]
    probability_worse: float
    runs: int = 0


@dataclass(frozen=True, kw_only=True)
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
        The numeric factors that sit at an end of their range.
    feasibility
        The probability that the constraints hold; 1 if there are none.
    gap
        With 95% probability, no allowed setting is better by more than this. Only the optimum has one.
    gain
        How a study's ``start`` compares with the optimum, if it has one.
    """

    x: Setting
    mean: float
    interval: tuple[float, float]
    standard_error: float
    runs: int
    failures: int
    contradicts_model: bool
    on_bound: list[str]
    feasibility: float
    gap: float | None = None
    gain: Comparison | None = None

    @property
    def confirmed(self) -> bool:
        """Whether the estimate comes from fresh runs."""
        return self.runs > 0

    @property
    def feasible(self) -> bool:
        """False when nothing was found that probably meets the constraints; ``x`` then comes closest."""
        return self.feasibility >= PROBABLE


def support(known: Sites) -> Callable[[Array], np.ndarray]:
    """Whether the sites support a prediction: one is near, and the point has no more leverage than they have."""
    sites = unfolded(known.x, known.levels)
    tree, centre = KDTree(sites), sites.mean(0)
    spacing = np.quantile(tree.query(sites, 2)[0][:, 1], _USUAL_SPACING)
    precision = np.linalg.inv(np.atleast_2d(np.cov(sites.T)) + _RIDGE * np.eye(sites.shape[1]))

    def leverage(points: Array) -> Array:
        return ((points - centre) @ precision * (points - centre)).sum(1)

    reach = leverage(sites).max() * (1 + 1e-9)

    def supported(points: Array) -> np.ndarray:
        points = unfolded(points, known.levels)
        return (tree.query(points)[0] <= spacing) & (leverage(points) <= reach)

    return supported
