"""The predicted surface over one or two factors, the others held at the optimum.

Each plot takes ``response=``, any that the runs have, and ``at=``, other values for the factors that are held.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import BoundaryNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from rsm.analysis.analyses import Analyses
from rsm.checks import Array
from rsm.errors import InputError
from rsm.plot import style
from rsm.plot.cuts import Cut
from rsm.space.coding import MAX_FACTORS

_MOST_FACTORS = 5  # whose ten pairs fill a page
_STEPS, _STEPS_UNDER_RULES = 33, 65  # along each side of a panel; a rule's edge is jagged with few
_BEYOND: dict[str, Any] = {"facecolor": "#DDDDDD", "linewidth": 0}
_HATCHED: dict[str, Any] = {"facecolor": "none", "edgecolor": style.RED, "hatch": "///", "linewidth": 0, "alpha": 0.6}
_LONGEST_KEY = 64  # characters that fit above a panel
_FAINT = 0.15  # the opacity of a surface where it probably misses a constraint

Held = Mapping[str, Any] | None


def _pair(cut: Cut, named: tuple[str, ...], numeric: bool = False) -> list[str]:
    if len(named) > 2:
        raise InputError(f"one panel shows two factors, got {len(named)}; rsm.plot.contours shows more")
    return cut.leading(named, 2, numeric)


def _edges(places: Array, stepped: bool) -> Array:
    """Of the cells around some places. Those of whole numbers and levels reach half a step past the ends."""
    return np.r_[places[0] - stepped / 2, (places[1:] + places[:-1]) / 2, places[-1] + stepped / 2]


def _slice(cut: Cut, name: str, ax: Axes) -> Array:
    ((x,), grid), axis = cut.grid([name], 61), cut.space.axes[name]
    mean, lower, upper = cut.layers(grid, lambda there: (there.mean, *there.interval()))
    edges = _edges(x, axis.labelled)
    for cells, look in ((np.isnan(mean), _BEYOND), (cut.infeasible(grid), _HATCHED)):
        for first, last in np.flatnonzero(np.diff(np.r_[False, cells, False])).reshape(-1, 2):
            ax.axvspan(edges[first], edges[last], **look)
    if axis.labelled:
        ax.vlines(x, lower, upper, color=style.BLUE, alpha=0.4, linewidth=4)
        ax.plot(x, mean, "o", color=style.BLUE, markersize=4)
    else:
        ax.fill_between(x, lower, upper, color=style.BLUE, alpha=0.2, linewidth=0)
        ax.plot(x, mean, color=style.BLUE, marker="." if axis.scale.integer else None)
    if len(cut.space) == 1:
        sites = cut.model.near(cut.base).sites
        ax.plot(cut.space.from_unit(sites.x)[:, 0], sites.mean, ".", color=style.GREY)
    if cut.marked:
        ax.axvline(cut.code(name), color=style.RED, linestyle="--", linewidth=1)
    for bound in cut.result.constraints.get(cut.response, ()):
        if bound is not None:
            ax.axhline(bound, color="black", linestyle=":", linewidth=1)
    style.factor_axis(ax, "x", name, cut.space.factors[name])
    return np.concatenate([mean, lower, upper, cut.model.mean(cut.base[None])])


def _lone_slice(cut: Cut, name: str, ax: Axes) -> Axes:
    style.response_axis(ax, "y", cut.label, _slice(cut, name, ax), cut.goal)
    return ax


def slices(
    result: Analyses, *factors: str, response: str | None = None, at: Held = None, figure: Figure | None = None
) -> Figure:
    """The mean response along each factor, with its 95% band. The dashed line marks the optimum.

    Grey marks what breaks a rule or lies beyond a cliff, and hatching what probably misses a constraint.
    """
    cut = Cut(result, response, at)
    names = cut.leading(factors, MAX_FACTORS)
    figure, axes = style.panels(figure, len(names), sharey=True)
    values = np.concatenate([_slice(cut, name, ax) for name, ax in zip(names, axes, strict=True)])
    style.response_axis(axes[0], "y", "", values, cut.goal)
    figure.supylabel(style.label(cut.label), fontsize="medium")
    return figure


class _Panel(NamedTuple):
    """Two factors, their places, and by row and column the mean and whether it probably misses a constraint."""

    names: list[str]
    places: list[Array]
    mean: Array
    infeasible: np.ndarray

    @classmethod
    def of(cls, cut: Cut, names: list[str]) -> "_Panel":
        places, grid = cut.grid(names, _STEPS_UNDER_RULES if cut.space.regions else _STEPS)
        (mean,) = cut.layers(grid, lambda there: [there.mean])
        return cls(names, places, mean.T, cut.infeasible(grid).T)


def _levels(cut: Cut, panels: list[_Panel]) -> Array:
    """Closest together at the end that is sought, or for a wide response at the small end."""
    values = np.concatenate([cut.model.near(cut.base).mean(cut.base[None]), *(panel.mean.ravel() for panel in panels)])
    values = values[~np.isnan(values)]
    pad = 1e-9 * np.abs(values).max() or 1e-9
    low, high, steps = max(values.min() - pad, min(cut.floor, values.min())), values.max() + pad, np.linspace(0, 1, 15)
    if cut.goal == "maximize":
        return np.asarray(high - (high - low) * steps[::-1] ** 2)
    steps = steps**2 if cut.goal == "minimize" else steps
    return np.asarray(low * (high / low) ** steps if style.is_wide([low, high]) else low + (high - low) * steps)


def _draw(cut: Cut, panel: _Panel, levels: Array, ax: Axes) -> None:
    """Contours; or a cell for each setting, where a factor has levels or few whole numbers."""
    axes = [cut.space.axes[name] for name in panel.names]
    stepped = [axis.labelled or (axis.count <= _STEPS / 2 and not axis.scale.log) for axis in axes]
    edges = list(map(_edges, panel.places, stepped))
    colours: dict[str, Any] = {"cmap": "viridis", "norm": BoundaryNorm(levels, 256)}
    ax.set_facecolor(_BEYOND["facecolor"])
    if any(stepped):
        ax.pcolormesh(*edges, panel.mean, **colours)
    elif np.isfinite(panel.mean).any():
        ax.contourf(*panel.places, panel.mean, levels=levels, **colours)
    if panel.infeasible.any():
        corners = [np.repeat(line, 2)[1:-1] for line in edges]
        cells = ax.contourf(
            *corners, np.kron(panel.infeasible, np.ones((2, 2))), [0.5, 1.5], colors="none", hatches=["///"]
        )
        cells.set(edgecolor="white", linewidth=0)
    runs = cut.result.all_runs
    runs = runs.where(runs.placed & cut.at_levels(runs.points, panel.names))
    places = cut.space.from_unit(runs.points)[:, list(map(cut.space.index, panel.names))]
    sites = np.unique(places[~runs.failed], axis=0)
    size = np.clip(1000 / max(len(sites), 1), 3, 12)
    ax.scatter(sites[:, 0], sites[:, 1], s=size, c="white", edgecolors="black", linewidths=0.3)
    ax.scatter(places[runs.failed, 0], places[runs.failed, 1], s=18, c=style.RED, marker="x", linewidths=1)
    if cut.marked:
        star: dict[str, Any] = {"s": 170, "marker": "*", "edgecolors": "black", "zorder": 5, "clip_on": False}
        ax.scatter(cut.code(panel.names[0]), cut.code(panel.names[1]), c=style.ORANGE, **star)
    for which, name in zip("xy", panel.names, strict=True):
        style.factor_axis(ax, which, name, cut.space.factors[name])
    ax.set(xlim=edges[0][[0, -1]], ylim=edges[1][[0, -1]])


def _colour_bar(cut: Cut, levels: Array, axes: list[Axes], shrink: float = 1) -> None:
    digits = int(np.clip(3 + np.log10(np.abs(levels).max() / np.ptp(levels)), 3, 14))
    plain = FuncFormatter(lambda value, _: style.plain(value, digits))
    colours = ScalarMappable(BoundaryNorm(levels, 256), "viridis")
    scale: dict[str, Any] = {} if style.is_wide(levels) else {"spacing": "proportional", "ticks": MaxNLocator(6)}
    axes[0].figure.colorbar(colours, ax=axes, label=style.label(cut.label), format=plain, shrink=shrink, **scale)


def _key(cut: Cut, panel: _Panel) -> str:
    """What is held, and what the shading means."""
    has_equality = any(len(region.balance.slopes) for region in cut.space.regions)  # then the others are not held
    held = "" if has_equality else cut.held(panel.names)
    grey = ["breaks a rule"] * bool(cut.space.where) + ["beyond a cliff"] * (cut.model.near(cut.base) is not cut.model)
    marks = [f"grey: {' or '.join(grey)}"] * bool(np.isnan(panel.mean).any())
    marks += ["hatched: misses a constraint"] * bool(panel.infeasible.any())
    return "\n".join(filter(None, [held and style.label(f"at {held}", _LONGEST_KEY), "; ".join(marks)]))


def _contour(cut: Cut, names: list[str], ax: Axes) -> Axes:
    if len(names) == 1:
        return _lone_slice(cut, names[0], ax)
    panel = _Panel.of(cut, names)
    _draw(cut, panel, levels := _levels(cut, [panel]), ax)
    _colour_bar(cut, levels, [ax])
    ax.set_title(_key(cut, panel), fontsize="small")
    return ax


def contour(
    result: Analyses, *factors: str, response: str | None = None, at: Held = None, ax: Axes | None = None
) -> Axes:
    """Contours over two factors, by default those that matter most. With one factor, its slice.

    Dots are the settings run at these levels of any choices, crosses those that failed, and the star the optimum.
    For the shading, see `slices`.
    """
    cut = Cut(result, response, at)
    return _contour(cut, _pair(cut, factors), style.panel(ax))


def contours(
    result: Analyses, *factors: str, response: str | None = None, at: Held = None, figure: Figure | None = None
) -> Figure:
    """`contour` for each pair of the factors named, or of the five that matter most, on one colour scale."""
    cut = Cut(result, response, at)
    names, figure = cut.leading(factors, _MOST_FACTORS), figure or style.new_figure()
    if len(names) <= 2:
        figure.set_size_inches(6.4, 4.8)
        _contour(cut, names, figure.add_subplot())
        return figure
    size = len(names) - 1
    figure.set_size_inches(2.3 * size + 1.6, 2.2 * size + 0.5)
    cells = [(row, column) for row in range(size) for column in range(row + 1)]
    panels = [_Panel.of(cut, [names[column], names[row + 1]]) for row, column in cells]
    levels, layout = _levels(cut, panels), figure.add_gridspec(size, size)
    for cell, panel in zip(cells, panels, strict=True):
        _draw(cut, panel, levels, ax := figure.add_subplot(layout[cell]))
        ax.label_outer()
    _colour_bar(cut, levels, list(figure.axes), shrink=0.7)
    return figure


def surface(result: Analyses, *factors: str, response: str | None = None, at: Held = None, ax: Any = None) -> Any:
    """The mean response over two numeric factors in 3-D, coloured by its standard deviation. With one, its slice.

    ``ax`` must have ``projection="3d"``.
    """
    cut = Cut(result, response, at)
    names = _pair(cut, factors, numeric=True)
    if len(names) == 1:
        return _lone_slice(cut, names[0], style.panel(ax))
    if choices := [name for name in names if cut.space.axes[name].labelled]:
        raise InputError(f"the levels of {choices[0]!r} make no surface; rsm.plot.contour shows them")
    ax = ax or style.new_figure().add_subplot(projection="3d")
    if ax.name != "3d":
        raise InputError("a surface needs 3-D axes; make them with figure.add_subplot(projection='3d')")
    places, grid = cut.grid(names, 31)
    mean, std = cut.layers(grid, lambda there: (there.mean, there.std))
    if np.isnan(mean).all():
        raise InputError(f"the rules leave {' and '.join(names)} no area to span; rsm.plot.slices shows each")
    # Log scales are drawn as logarithms with natural tick labels, since 3-D axes do not transform their data.
    logs = [*(cut.space.axes[name].scale.log for name in names), style.is_wide(mean)]
    values = [*np.meshgrid(*places, indexing="ij"), mean]
    colours = ScalarMappable(Normalize(np.nanmin(std), np.nanmax(std)), colormaps["cividis"])
    drawn = [np.log10(value) if log else value for value, log in zip(values, logs, strict=True)]
    faces = colours.to_rgba(std)
    faces[cut.infeasible(grid), 3] = _FAINT
    ax.plot_surface(*drawn, facecolors=faces, rstride=1, cstride=1, shade=False)
    for axis, name, log, value in zip((ax.xaxis, ax.yaxis, ax.zaxis), [*names, cut.label], logs, drawn, strict=True):
        axis.set_label_text(style.label(name))
        axis.set_major_locator(MaxNLocator(4, integer=log and np.nanmax(value) - np.nanmin(value) >= 2))
        if log:
            axis.set_major_formatter(lambda exponent, _: style.plain(10**exponent, 2))
    ax.set_box_aspect(None, zoom=0.88)
    ax.figure.colorbar(colours, ax=ax, shrink=0.6, pad=0.08, label="standard deviation of the mean")
    return ax
