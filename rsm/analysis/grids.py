"""A model's predictions on a labelled grid, or at settings that users list."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from rsm.checks import Array, check_count
from rsm.errors import InputError
from rsm.model.surrogate import Surrogate
from rsm.space.factors import as_column
from rsm.space.space import Space

_CHUNK = 20_000  # points at a time, so that memory does not grow with them


class Grid(NamedTuple):
    """Some factors' values; the points, (*values, d); and whether each of those keeps to the rules."""

    axes: dict[str, np.ndarray]
    points: Array
    allowed: np.ndarray

    @classmethod
    def over(
        cls, space: Space, names: list[str], base: Array, box: Array, steps: int, held: Sequence[str] = ()
    ) -> "Grid":
        """The named factors span ``box``, a choice with all its levels. The others stay at ``base``.

        Where an equality asks it, those that are not ``held`` give way.
        """
        if len(set(map(space.index, names))) != len(names) or len(names) > 3:
            raise InputError(f"a surface spans one to three different factors, got {', '.join(names)}")
        line = np.linspace(box[0], box[1], check_count("points", steps, 2))
        diagonal = np.where(space.is_fidelity, space.from_unit(line), space.nearest(line))
        axes = {name: space.axes[name] for name in names}
        codes = {
            name: np.arange(axis.count, dtype=float) if axis.labelled else np.unique(diagonal[:, space.index(name)])
            for name, axis in axes.items()
        }
        points = np.tile(base, (*map(len, codes.values()), 1))
        for name, values in zip(names, np.meshgrid(*codes.values(), indexing="ij"), strict=True):
            points[..., space.index(name)] = axes[name].scale.to_unit(values)
        points = space.balanced(points, [*names, *held])
        return cls({name: axes[name].values(codes[name]) for name in names}, points, space.allows(points))

    @property
    def flat(self) -> Array:
        """The points as rows."""
        return self.points.reshape(-1, self.points.shape[-1])


def labelled(figures: Mapping[str, Any], taken: Mapping[str, Any]) -> dict[str, Any]:
    """Figures by name, with ``_response`` added where a factor or a response has that name already."""
    return {f"{name}_response" if name in taken else name: value for name, value in figures.items()}


def by_setting(space: Space, points: Array, figures: Mapping[str, Any]) -> xr.Dataset:
    """Each factor's value at some points, and figures about them."""
    columns = space.with_fixed(space.columns(points))
    columns |= {name: as_column([value] * len(points)) for name, value in space.fixed.items()}
    columns |= labelled(figures, columns)
    return xr.Dataset({name: ("setting", values) for name, values in columns.items()})


def _layers(model: Surrogate, points: Array) -> dict[str, Array]:
    parts = [points[start : start + _CHUNK] for start in range(0, len(points), _CHUNK)]
    layers = np.hstack([[there.mean, there.std, *there.interval()] for there in map(model.at, parts)])
    return dict(zip(("mean", "std", "lower", "upper"), layers, strict=True))


def surface(model: Surrogate, grid: Grid) -> xr.Dataset:
    """The model's mean, standard deviation and 95% interval; NaN where a rule is broken."""
    layers = labelled(_layers(model, grid.flat), grid.axes)
    shaped = {name: np.where(grid.allowed, layer.reshape(grid.allowed.shape), np.nan) for name, layer in layers.items()}
    return xr.Dataset({name: (list(grid.axes), layer) for name, layer in shaped.items()}, coords=grid.axes)


def predictions(model: Surrogate, space: Space, base: Array, settings: Any) -> xr.Dataset:
    """At one setting, or over ``setting`` at a table of them. A study's own tables may have further columns."""
    if isinstance(settings, Mapping) and not any(map(np.ndim, settings.values())):
        return predictions(model, space, base, [settings]).isel(setting=0)
    if isinstance(settings, xr.Dataset):
        settings = settings[[name for name in space.names if name in settings]].to_dataframe()
    try:
        rows = settings if isinstance(settings, list) else pd.DataFrame(settings).to_dict("records")
    except ValueError as error:
        raise InputError(f"settings must be a mapping, or a table with columns of one length: {error}") from None
    if not rows or not all(isinstance(row, Mapping) for row in rows):
        raise InputError(f"give at least one setting, each with its factors' names, as {{{space.names[0]!r}: 1}}")
    layers = _layers(model, np.array([space.varied(base, row) for row in rows]))
    return xr.Dataset({name: ("setting", layers[name]) for name in ("mean", "lower", "upper")})
