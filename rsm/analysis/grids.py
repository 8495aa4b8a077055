"""A model's predictions on a labelled grid."""

import numpy as np
import xarray as xr

from rsm.checks import Array, check_count
from rsm.errors import InputError
from rsm.model.kriging import Kriging
from rsm.space.space import Space


def settings_grid(
    space: Space, names: list[str], base: Array, box: Array, steps: int
) -> tuple[dict[str, Array], Array]:
    """The named factors' values over ``box``, and the points (*values, d) at which the others stay at ``base``."""
    if len(set(map(space.index, names))) != len(names) or len(names) > 3:
        raise InputError(f"a surface spans one to three different factors, got {', '.join(names)}")
    diagonal = space.nearest(np.linspace(box[0], box[1], check_count("points", steps, 2)))
    axes = {name: np.unique(diagonal[:, space.index(name)]) for name in names}
    points = np.tile(base, (*map(len, axes.values()), 1))
    for name, values in zip(names, np.meshgrid(*axes.values(), indexing="ij"), strict=True):
        points[..., space.index(name)] = space.factors[name].to_unit(values)
    return axes, points


def surface(model: Kriging, names: list[str], base: Array, box: Array, steps: int) -> xr.Dataset:
    """The model's mean, standard deviation and 95% interval on `settings_grid`."""
    axes, points = settings_grid(model.space, names, base, box, steps)
    natural, shape = model.space.from_unit(points.reshape(-1, len(base))), points.shape[:-1]
    layers = (*model.predict(natural, return_std=True), *model.interval(natural))
    labels = [f"{label}_response" if label in names else label for label in ("mean", "std", "lower", "upper")]
    data = {label: (names, value.reshape(shape)) for label, value in zip(labels, layers, strict=True)}
    return xr.Dataset(data, coords=axes)
