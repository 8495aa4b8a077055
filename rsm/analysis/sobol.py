"""Sobol indices of posterior draws of the surface."""

import numpy as np
import xarray as xr
from scipy.stats import sobol_indices

from rsm.checks import Array
from rsm.model.surrogate import Surrogate
from rsm.observe.sites import spread_of
from rsm.space.sampling import sobol_points
from rsm.space.space import Space

_DRAWS = 64  # whose second and second last make a 95% interval
_WAVES, _AFFORDABLE = 256, 4000  # the cost of a draw at a point besides the sites; and of all that a base point needs
_SHARING = 8  # draws to one set of points under rules, where making it is slow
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
        points
        if (box == space.whole).all()
        else np.where(space.labelled, points, box[0] + uniform * np.ptp(box, axis=0))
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


def sobol(surrogate: Surrogate, space: Space, box: Array) -> xr.Dataset:
    """Each draw gets its own points, so the intervals hold the integration error as well as the model's.

    Under rules the factors are not independent. The first order is then the correlation ratio, and the total Jansen's
    estimator, with the moves that `MEANING` describes. A factor that no rule names has its usual indices.
    """
    rng, d = np.random.default_rng(0), len(space)
    count = 1024 if (d + 2) * (len(surrogate.sites.x) + _WAVES) < _AFFORDABLE else 512
    within = space.narrowed(box) if space.regions and (box != space.whole).any() else space
    indices = np.zeros((_DRAWS, 2, d))
    for draw, path in enumerate(surrogate.paths(_DRAWS, rng) if np.ptp(surrogate.sites.mean) else []):
        if not space.regions or draw % _SHARING == 0:
            a, b, mixed = _pairs(within, box if within is space else within.whole, count, rng)
            points = np.vstack([a, b, *mixed])
        values = path(points if within is space else space.to_unit(within.from_unit(points))).reshape(d + 2, 1, count)
        values = (values - values.mean()) / (spread_of(values.ravel()) or 1)
        if d == 1:
            indices[draw] = 1
        else:
            found = sobol_indices(func={"f_A": values[0], "f_B": values[1], "f_AB": values[2:]}, n=count)
            indices[draw] = found.first_order, found.total_order
            for factor in (factor for region in space.regions for factor in region.columns):
                indices[draw, 0, factor] = _explained(
                    points[: 2 * count, factor], space.levels[factor], values[:2].ravel()
                )
    summary = np.clip(np.quantile(indices, [0.5, 0.025, 0.975], axis=0), 0, 1)
    data = {
        name + suffix: ("factor", summary[row, column])
        for column, name in enumerate(("first_order", "total"))
        for row, suffix in enumerate(("", "_lower", "_upper"))
    }
    return xr.Dataset(data, coords={"factor": space.names}, attrs={"meaning": MEANING} if space.regions else {})
