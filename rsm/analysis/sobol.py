"""Sobol indices of posterior draws of the surface."""

from functools import partial

import numpy as np
import xarray as xr

from rsm.checks import Array
from rsm.gp.threads import in_parallel, one_thread
from rsm.model.surrogate import Surrogate
from rsm.space.sampling import sobol_points
from rsm.space.space import Space

_DRAWS, _POINT_SETS = 96, 6  # of the surface, and of points, which each serve as many of them
_WAVES, _AFFORDABLE = 256, 4000  # the cost of a draw at a point besides the sites; and of all that a base point needs
_MANY_FACTORS = 20  # with more, each has a small share, which few points measure to within a point
_BINS = 16  # of a factor's values, within which its own effect is taken as constant

MEANING = (
    "Shares of the variation over the allowed settings. A factor's total is what changes when it is set anew, and "
    "those tied to it by a rule give way as far as they must. Its first order is what knowing it alone would tell."
)


def _pairs(space: Space, box: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Two samples, and for each factor the first with that factor taken from the second: Saltelli's A, B and AB."""
    d = len(space)
    uniform = sobol_points(count, 2 * d, rng).reshape(count, 2, d).swapaxes(0, 1)
    points = space.spread(uniform)
    a, b = (
        points if (box == space.whole).all() else np.where(space.held, points, box[0] + uniform * np.ptp(box, axis=0))
    )
    mixed = np.where(np.eye(d, dtype=bool)[:, None, :], b, a)
    for region in space.regions:
        tied = region.columns
        for position, factor in enumerate(tied):
            targets = region.balance.restored(mixed[factor][:, tied], held=np.arange(len(tied)) == position)
            mixed[factor][:, tied] = region.towards(b[:, tied], targets)
    return a, b, mixed


def _explained(positions: Array, levels: int, values: Array) -> float:
    """The share of the variance between bins of one factor, less what chance would give: Kelley's ε²."""
    edges = np.quantile(positions, np.arange(1, _BINS) / _BINS)
    bins = np.unique(positions if levels else np.searchsorted(edges, positions), return_inverse=True)[1]
    rest = values - (np.bincount(bins, values) / np.bincount(bins))[bins]
    return float(1 - rest.var(ddof=bins.max() + 1) / (values.var(ddof=1) or np.inf)) if values.any() else 0.0


def _saltelli(values: Array) -> Array:
    """First-order and total indices, (draws, 2, d), from each draw at A, B and each AB: (draws, d + 2, count).

    The estimators are those of Saltelli et al. (2010, table 2, b and f).
    """
    at_a, at_b, changes = values[:, :1], values[:, 1:2], values[:, 2:] - values[:, :1]
    variance = np.concatenate([at_a, at_b], axis=2).var(axis=2)
    parts = np.stack([(at_b * changes).mean(2), np.square(changes).mean(2) / 2], axis=1)
    return parts / np.where(variance > 0, variance, np.inf)[:, None]


def _indices(surrogate: Surrogate, space: Space, box: Array, rng: np.random.Generator) -> Array:
    """On one set of points: first those of some draws' median surface, and then of each draw, (1 + draws, 2, d)."""
    d, paths = len(space), surrogate.paths(_DRAWS // _POINT_SETS, rng)
    count = 1024 if (d + 2) * (len(surrogate.sites.x) + _WAVES) < _AFFORDABLE else 512 if d <= _MANY_FACTORS else 128
    within = space.narrowed(box) if space.regions and (box != space.whole).any() else space
    a, b, mixed = _pairs(within, box if within is space else within.whole, count, rng)
    points = np.vstack([a, b, *mixed])
    values = paths(points if within is space else space.to_unit(within.from_unit(points)))
    values = np.vstack([np.median(values, axis=0), values])
    values -= values.mean(1, keepdims=True)
    values /= np.maximum(np.abs(values).max(1, keepdims=True), np.finfo(float).tiny)  # or squares may overflow
    indices = _saltelli(values.reshape(len(values), d + 2, count))
    for factor in (factor for region in space.regions for factor in region.columns):
        positions, levels = points[: 2 * count, factor], space.levels[factor]
        indices[:, 0, factor] = [_explained(positions, levels, draw[: 2 * count]) for draw in values]
    return indices


@one_thread
def sobol(surrogate: Surrogate, space: Space, box: Array) -> xr.Dataset:
    """The draws use several sets of points, so the intervals hold the integration error as well as the model's.

    Each draw's own errors pass for interactions, and raise its totals. So the estimate is that of the median surface,
    and an interval holds both the draws' indices and their scatter about the estimate.

    Under rules the factors are not independent. The first order is then the correlation ratio, and the total Jansen's
    estimator, with the moves that `MEANING` describes. A factor that no rule names has its usual indices.
    """
    varies = bool(np.ptp(surrogate.sites.mean))
    indices = np.full((1, 2, 2, len(space)), float(varies))
    if varies and len(space.decisions) > 1:
        generators = np.random.default_rng(0).spawn(_POINT_SETS)
        indices = np.array(in_parallel(partial(_indices, surrogate, space, box), generators, len(surrogate.sites.x)))
    estimate = np.median(indices[:, 0], axis=0)
    middle, lower, upper = np.quantile(indices[:, 1:], [0.5, 0.025, 0.975], axis=(0, 1), method="weibull")
    shift = estimate - middle
    summary = np.clip([estimate, lower + np.minimum(shift, 0), upper + np.maximum(shift, 0)], 0, 1)
    data = {
        name + suffix: ("factor", summary[row, column])
        for column, name in enumerate(("first_order", "total"))
        for row, suffix in enumerate(("", "_lower", "_upper"))
    }
    found = xr.Dataset(data, coords={"factor": space.names}, attrs={"meaning": MEANING} if space.regions else {})
    return found.sel(factor=space.decisions)
