"""The predicted surface over one or two factors, the others held at the optimum."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import BoundaryNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rsm.analysis.analyses import Analyses
from rsm.analysis.grids import settings_grid
from rsm.checks import Array
from rsm.errors import InputError
from rsm.model.kriging import Kriging
from rsm.model.surrogate import Surrogate
from rsm.plot import style
from rsm.space.space import MAX_FACTORS

_MOST_FACTORS = 5  # whose ten pairs fill a page
_BEYOND: dict[str, Any] = {"facecolor": "#DDDDDD", "linewidth": 0}


def _leading(result: Analyses, named: tuple[str, ...], count: int) -> list[str]:
    """The factors named, or else the ``count`` that matter most, in the study's order."""
    if isinstance(result, Kriging):
        raise InputError("surfaces are drawn from a Result; rsm.fit(table, response) gives one for your runs")
    names = result.space.names
    if named or len(names) <= count:
        if len({result.space.index(name) for name in named}) < len(named):
            raise InputError(f"name each factor once, got {', '.join(named)}")
        return list(named or names)
    return [names[i] for i in sorted(np.argsort(-result.sobol()["total"].values)[:count])]


def _pair(result: Analyses, named: tuple[str, ...]) -> list[str]:
    if len(named) > 2:
        raise InputError(f"one panel shows two factors, got {len(named)}; rsm.plot.contours shows more")
    return _leading(result, named, 2)


def _this_side(result: Analyses, points: Array, layers: Callable[[Surrogate, Array], Any]) -> Array:
    """Some layers of the surface on which the optimum lies, over a grid of points. They are NaN beyond a cliff."""
    surrogate, flat = result.model.surrogate, points.reshape(-1, len(result.space))
    values = np.where(surrogate.alongside(result.anchor, flat), layers(surrogate.near(result.anchor), flat), np.nan)
    return values.reshape(-1, *points.shape[:-1])


def _slice(result: Analyses, name: str, ax: Axes) -> Array:
    axes, points = settings_grid(result.space, [name], result.anchor, result.space.whole, 61)
    mean, lower, upper = _this_side(result, points, lambda surface, x: (surface.mean(x), *surface.interval(x, 0.95)))
    x, beyond = axes[name], np.isnan(mean)
    if beyond.any():
        ax.fill_between(x, 0, 1, where=beyond, transform=ax.get_xaxis_transform(), **_BEYOND)
    ax.fill_between(x, lower, upper, color=style.BLUE, alpha=0.2, linewidth=0)
    ax.plot(x, mean, color=style.BLUE, marker="." if result.space.factors[name].integer else None)
    if len(result.space) == 1:
        sites = result.model.surrogate.near(result.anchor).sites
        ax.plot(result.space.from_unit(sites.x)[:, 0], sites.mean, ".", color=style.GREY)
    if result.aim:
        ax.axvline(result.optimum.x[name], color=style.RED, linestyle="--", linewidth=1)
    style.factor_axis(ax, "x", name, result.space.factors[name])
    return np.concatenate([mean, lower, upper])


def _lone_slice(result: Analyses, name: str, ax: Axes) -> Axes:
    style.response_axis(ax, "y", result.response, _slice(result, name, ax))
    return ax


def slices(result: Analyses, *factors: str, figure: Figure | None = None) -> Figure:
    """The mean response along each factor, with its 95% band. The dashed line marks the optimum.

    Grey marks what lies beyond a cliff.
    """
    names = _leading(result, factors, MAX_FACTORS)
    figure, axes = style.panels(figure, len(names), sharey=True)
    values = np.concatenate([_slice(result, name, ax) for name, ax in zip(names, axes, strict=True)])
    style.response_axis(axes[0], "y", "", values)
    figure.supylabel(style.label(result.response), fontsize="medium")
    return figure


def _means(result: Analyses, x: str, y: str) -> tuple[Array, Array, Array]:
    """The mean alone on a grid, which is far cheaper than `Result.surface`. It is NaN beyond a cliff."""
    space, line = result.space, np.linspace(0, 1, 33)
    grid = np.tile(result.anchor, (len(line), len(line), 1))
    grid[..., space.index(x)], grid[..., space.index(y)] = np.meshgrid(line, line)
    (mean,) = _this_side(result, grid, lambda surface, flat: [surface.mean(flat)])
    return space.factors[x].from_unit(line), space.factors[y].from_unit(line), mean


def _levels(result: Analyses, values: Array) -> Array:
    """Closest together at the end that is sought, or for a wide response at the small end."""
    values = values[~np.isnan(values)]
    pad = 1e-9 * np.abs(values).max() or 1e-9
    low, high, steps = values.min() - pad, values.max() + pad, np.linspace(0, 1, 15)
    if result.goal == "maximize":
        return np.asarray(high - (high - low) * steps[::-1] ** 2)
    steps = steps**2 if result.goal == "minimize" else steps
    return np.asarray(low * (high / low) ** steps if style.is_wide([low, high]) else low + (high - low) * steps)


def _draw(result: Analyses, x: str, y: str, grid: tuple[Array, Array, Array], levels: Array, ax: Axes) -> Any:
    ax.set_facecolor(_BEYOND["facecolor"])
    filled = ax.contourf(*grid, levels=levels, cmap="viridis", norm=BoundaryNorm(levels, 256))
    runs = np.column_stack([result.runs[x].values, result.runs[y].values])
    failed = result.runs["status"].values == "failed"
    sites = np.unique(runs[~failed], axis=0)
    ax.scatter(
        sites[:, 0], sites[:, 1], s=np.clip(1000 / len(sites), 3, 12), c="white", edgecolors="black", linewidths=0.3
    )
    ax.scatter(runs[failed, 0], runs[failed, 1], s=18, c=style.RED, marker="x", linewidths=1)
    if result.aim:
        best = result.optimum.x
        ax.scatter(best[x], best[y], s=170, c=style.ORANGE, marker="*", edgecolors="black", zorder=5, clip_on=False)
    for which, name in (("x", x), ("y", y)):
        style.factor_axis(ax, which, name, result.space.factors[name])
    ax.set(xlim=grid[0][[0, -1]], ylim=grid[1][[0, -1]])
    return filled


def _colour_bar(result: Analyses, filled: Any, ax: Any, shrink: float = 1) -> None:
    digits = int(np.clip(3 + np.log10(np.abs(filled.levels).max() / np.ptp(filled.levels)), 3, 14))
    filled.axes.figure.colorbar(filled, ax=ax, label=style.label(result.response), format=f"%.{digits}g", shrink=shrink)


def contour(result: Analyses, *factors: str, ax: Axes | None = None) -> Axes:
    """Contours over two factors, by default those that matter most. With one factor, its slice.

    Dots are the settings run, crosses those that failed, and the star the optimum. Grey lies beyond a cliff.
    """
    names, ax = _pair(result, factors), style.panel(ax)
    if len(names) == 1:
        return _lone_slice(result, names[0], ax)
    grid = _means(result, *names)
    _colour_bar(result, _draw(result, names[0], names[1], grid, _levels(result, grid[2]), ax), ax)
    return ax


def contours(result: Analyses, *factors: str, figure: Figure | None = None) -> Figure:
    """`contour` for each pair of the factors named, or of the five that matter most, on one colour scale."""
    names, figure = _leading(result, factors, _MOST_FACTORS), figure or style.new_figure()
    if len(names) <= 2:
        figure.set_size_inches(6.4, 4.8)
        contour(result, *names, ax=figure.add_subplot())
        return figure
    size = len(names) - 1
    figure.set_size_inches(2.3 * size + 1.6, 2.2 * size + 0.5)
    grids = {
        (row, column): _means(result, names[column], names[row + 1]) for row in range(size) for column in range(row + 1)
    }
    levels, layout = _levels(result, np.array([grid[2] for grid in grids.values()])), figure.add_gridspec(size, size)
    for (row, column), grid in grids.items():
        ax = figure.add_subplot(layout[row, column])
        filled = _draw(result, names[column], names[row + 1], grid, levels, ax)
        ax.label_outer()
    _colour_bar(result, filled, list(figure.axes), shrink=0.7)
    return figure


def surface(result: Analyses, *factors: str, ax: Any = None) -> Any:
    """The mean response over two factors in 3-D, coloured by its standard deviation. With one factor, its slice.

    ``ax`` must have ``projection="3d"``.
    """
    names = _pair(result, factors)
    if len(names) == 1:
        return _lone_slice(result, names[0], style.panel(ax))
    ax = ax or style.new_figure().add_subplot(projection="3d")
    if ax.name != "3d":
        raise InputError("a surface needs 3-D axes; make them with figure.add_subplot(projection='3d')")
    axes, points = settings_grid(result.space, names, result.anchor, result.space.whole, 31)
    mean, std = _this_side(result, points, lambda surface, flat: surface.moments(flat))
    # Log scales are drawn as logarithms with natural tick labels, since 3-D axes do not transform their data.
    logs = [*(result.space.factors[name].log for name in names), style.is_wide(mean)]
    values = [*np.meshgrid(*axes.values(), indexing="ij"), mean]
    colours = ScalarMappable(Normalize(np.nanmin(std), np.nanmax(std)), colormaps["cividis"])
    drawn = [np.log10(value) if log else value for value, log in zip(values, logs, strict=True)]
    ax.plot_surface(*drawn, facecolors=colours.to_rgba(std), rstride=1, cstride=1, shade=False)
    for axis, name, log, value in zip(
        (ax.xaxis, ax.yaxis, ax.zaxis), [*names, result.response], logs, drawn, strict=True
    ):
        axis.set_label_text(style.label(name))
        axis.set_major_locator(MaxNLocator(4, integer=log and np.nanmax(value) - np.nanmin(value) >= 2))
        if log:
            axis.set_major_formatter(lambda exponent, _: f"{float(f'{10**exponent:.2g}'):g}")
    ax.set_box_aspect(None, zoom=0.88)
    ax.figure.colorbar(colours, ax=ax, shrink=0.6, pad=0.08, label="standard deviation of the mean")
    return ax
