"""A model's predictions on a labelled grid."""

import numpy as np
import xarray as xr

from rsm.checks import Array, check_count
from rsm.errors import InputError
from rsm.model.kriging import Kriging


def surface(model: Kriging, names: list[str], base: Array, box: Array, points: int) -> xr.Dataset:
    """The named factors span ``box`` in so many steps, and the others stay at ``base``."""
    space = model.space
    if len(set(map(space.index, names))) != len(names) or len(names) > 3:
        raise InputError(f"a surface spans one to three different factors, got {', '.join(names)}")
    diagonal = space.nearest(np.linspace(box[0], box[1], check_count("points", points, 2)))
    axes = {name: np.unique(diagonal[:, space.index(name)]) for name in names}
    shape = tuple(map(len, axes.values()))
    grid = np.tile(base, (*shape, 1))
    for name, values in zip(names, np.meshgrid(*axes.values(), indexing="ij"), strict=True):
        grid[..., space.index(name)] = space.factors[name].to_unit(values)
    natural = space.from_unit(grid.reshape(-1, len(base)))
    layers = (*model.predict(natural, return_std=True), *model.interval(natural))
    labels = [f"{label}_response" if label in names else label for label in ("mean", "std", "lower", "upper")]
    data = {label: (names, value.reshape(shape)) for label, value in zip(labels, layers, strict=True)}
    return xr.Dataset(data, coords=axes)
