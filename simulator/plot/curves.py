"""Degree distributions, and measures over the time of a run."""

import itertools
from collections.abc import Callable, Mapping

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from scipy import special

from simulator import _checks
from simulator.network import structure
from simulator.network.model import Network
from simulator.plot._canvas import BLUE, COLOURS, VERMILION, axes
from simulator.queueing.run import Run


def degree_distribution(
    network: Network, measure: str = "in_degree", *, fit: bool = True, ax: Axes | None = None
) -> Axes:
    """Plot the share of nodes that reach each degree or strength, on log axes.

    Parameters
    ----------
    network : Network
    measure : {"in_degree", "out_degree", "in_strength", "out_strength"}
    fit : bool
        Draw the power law that best fits the tail, if there are enough nodes to fit one.
    ax : matplotlib.axes.Axes, optional
    """
    _checks.choice("measure", measure, ("in_degree", "out_degree", "in_strength", "out_strength"))
    values = structure.degrees(network)[measure].values
    levels, counts = np.unique(values[values > 0], return_counts=True)
    if not levels.size:
        raise ValueError(f"{measure} is 0 at every node, which log axes cannot show; plot a network with traffic")
    ax = axes(ax)
    ax.loglog(levels, counts[::-1].cumsum()[::-1] / network.nodes, "o", color=BLUE, markersize=4, label="nodes")
    ax.set(xlabel=measure.replace("_", "-"), ylabel="share of nodes with at least this")
    if fit:
        try:
            law = structure.power_law(values)
        except ValueError:
            return ax
        tail = levels[levels >= law.cutoff]
        shape = special.zeta(law.exponent, tail) if np.all(levels % 1 == 0) else (tail / tail[0]) ** (1 - law.exponent)
        label = f"power law, exponent {law.exponent:.2f}"
        ax.plot(tail, law.tail / network.nodes * shape / shape[0], color=VERMILION, label=label)
        ax.legend(frameon=False)
    return ax


def learning_curves(
    runs: Run | Mapping[str, Run],
    measure: str | Callable[[Run], xr.DataArray] = "response_time",
    *,
    ax: Axes | None = None,
) -> Axes:
    """Plot a measure against time for one run or several, averaged over nodes or arcs.

    Parameters
    ----------
    runs : Run, or mapping from label to Run
    measure : str or callable
        A variable of `Run.history`, or a function of a run such as `simulator.dynamics.regret`.
    ax : matplotlib.axes.Axes, optional
        The vertical axis is logarithmic if the values are positive and span more than a factor of 30.
    """
    labelled = {"": runs} if isinstance(runs, Run) else runs
    if not labelled:
        raise ValueError("there are no runs to plot; pass a Run, or a dict from label to Run")
    curves = []
    for run in labelled.values():
        values = (
            measure(run)
            if callable(measure)
            else run.history[_checks.choice("measure", measure, map(str, run.history))]
        )
        curves.append(values.mean([dimension for dimension in values.dims if dimension != "time"]))
    ax = axes(ax)
    styles = zip(itertools.cycle(COLOURS), itertools.cycle(("-", "--", "-.", ":")))
    lines = [
        ax.plot(curve["time"], curve, color=colour, linestyle=dashes)[0]
        for curve, (colour, dashes) in zip(curves, styles, strict=False)
    ]
    heights = np.concatenate(curves)
    heights = heights[np.isfinite(heights)]
    if heights.size and 0 < 30 * heights.min() < heights.max():
        ax.set_yscale("log")
    ax.set_xlabel("time")
    ax.set_ylabel(str(curves[0].name or "").replace("_", " "), parse_math=False)
    if not isinstance(runs, Run):
        for text, label in zip(ax.legend(lines, ["-"] * len(lines), frameon=False).get_texts(), labelled, strict=True):
            text.set(text=str(label), parse_math=False)
    return ax
