"""Sobol indices of posterior draws of the surface."""

import numpy as np
import xarray as xr
from scipy.stats import sobol_indices

from rsm.checks import Array
from rsm.model.sites import spread_of
from rsm.model.surrogate import Surrogate
from rsm.space.sampling import sobol_points
from rsm.space.space import Space

_DRAWS = 64  # whose second and second last make a 95% interval
_WAVES, _AFFORDABLE = 256, 4000  # the cost of a draw at a point besides the sites; and of all that a base point needs


def sobol(surrogate: Surrogate, space: Space, box: Array) -> xr.Dataset:
    """Each draw gets its own Sobol points, so the intervals hold the integration error as well as the model's."""
    rng, d = np.random.default_rng(0), len(space)
    count = 1024 if (d + 2) * (len(surrogate.sites.x) + _WAVES) < _AFFORDABLE else 512
    whole = bool((box == space.whole).all())
    indices = np.zeros((_DRAWS, 2, d))
    for draw, path in enumerate(surrogate.paths(_DRAWS, rng) if np.ptp(surrogate.sites.mean) else []):
        uniform = sobol_points(count, 2 * d, rng).reshape(count, 2, d).swapaxes(0, 1)
        a, b = space.spread(uniform) if whole else box[0] + uniform * (box[1] - box[0])
        mixed = np.where(np.eye(d, dtype=bool)[:, None, :], b, a)
        values = path(np.vstack([a, b, *mixed])).reshape(d + 2, 1, count)
        values = (values - values.mean()) / (spread_of(values.ravel()) or 1)
        if d == 1:
            indices[draw] = 1
        else:
            found = sobol_indices(func={"f_A": values[0], "f_B": values[1], "f_AB": values[2:]}, n=count)
            indices[draw] = found.first_order, found.total_order
    summary = np.clip(np.quantile(indices, [0.5, 0.025, 0.975], axis=0), 0, 1)
    data = {
        name + suffix: ("factor", summary[row, column])
        for column, name in enumerate(("first_order", "total"))
        for row, suffix in enumerate(("", "_lower", "_upper"))
    }
    return xr.Dataset(data, coords={"factor": space.names})
