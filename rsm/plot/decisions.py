"""Plots of what there is to choose among: a front of several objectives, and a ranking of discrete settings."""

import itertools
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rsm.analysis.analyses import Analyses
from rsm.errors import InputError
from rsm.goals.knowledge import CONFIDENT
from rsm.plot import style

_MARGIN = 0.25  # of the front's extent, within which the other settings are shown
_STAR: dict[str, Any] = {"marker": "*", "markersize": 13, "markeredgecolor": "black"}


def _with_intervals(ax: Axes, table: xr.Dataset, x: str, y: str, alpha: float, **marks: Any) -> None:
    ax.hlines(table[y], table[f"{x}_lower"], table[f"{x}_upper"], color=marks["color"], alpha=alpha, linewidth=1)
    ax.vlines(table[x], table[f"{y}_lower"], table[f"{y}_upper"], color=marks["color"], alpha=alpha, linewidth=1)
    ax.plot(table[x], table[y], linestyle="", **marks)


def pareto(result: Analyses, *, figure: Figure | None = None) -> Figure:
    """The front for each pair of objectives with 95% intervals, the settings that were run, and the confirmed ones."""
    if result.trade is None:
        raise InputError("a front needs several objectives; give response= a mapping of names to goals")
    front, confirmed, pairs = (
        result.pareto(),
        result.pareto(confirmed=True),
        list(itertools.combinations(result.objectives, 2)),
    )
    figure, axes = style.panels(figure, len(pairs))
    if len(pairs) == 1:
        figure.set_size_inches(6.4, 4.6)
    sites = result.model.surrogate.sites.x
    tried = {name: result.model_of(name).surrogate.mean(sites) for name in result.objectives}
    feasible = result.knowledge.outlook(sites).feasibility >= 0.5
    today = result.study.start if result.study else None
    for ax, (x, y) in zip(axes, pairs, strict=True):
        _with_intervals(ax, front, x, y, 0.3, color=style.BLUE, marker="o", markersize=4, label="front")
        if confirmed.sizes["setting"]:
            _with_intervals(ax, confirmed, x, y, 1, color=style.ORANGE, label="fresh runs", **_STAR)
        if today:
            means = (float(result.predict(today, name)["mean"]) for name in (x, y))
            ax.plot(*means, "D", color=style.RED, label="today")
        ax.margins(_MARGIN / 2)
        for which, name in (("x", x), ("y", y)):
            style.response_axis(ax, which, name, np.r_[front[f"{name}_lower"], front[f"{name}_upper"]])
        (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
        ax.set(xlim=(left, right), ylim=(bottom, top))
        in_view = (left < tried[x]) & (tried[x] < right) & (bottom < tried[y]) & (tried[y] < top)
        for kind, marker, name in ((feasible, ".", "settings run"), (~feasible, "x", "missing a constraint")):
            if (rows := kind & in_view).any():
                ax.plot(tried[x][rows], tried[y][rows], marker, color=style.GREY, markersize=4, zorder=1, label=name)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    return figure


def ranking(result: Analyses, count: int = 20, *, ax: Axes | None = None) -> Axes:
    """The best settings' means with 95% intervals, and each one's probability of being best. The star is the answer."""
    table, ax, names = result.ranking(count), style.panel(ax), result.space.names
    mean, lower, upper, chance, feasibility = (
        table.get(f"{name}_response", table[name]).values
        for name in ("mean", "lower", "upper", "probability_best", "feasibility")
    )
    rows, settings = np.arange(len(mean)), list(zip(*(table[name].values.tolist() for name in names), strict=True))
    is_sure = feasibility >= CONFIDENT
    ax.hlines(rows, lower, upper, color=style.BLUE)
    ax.plot(mean[is_sure], rows[is_sure], "o", color=style.BLUE)
    if not is_sure.all():
        doubt = f"under {CONFIDENT:.0%} sure to meet the constraints"
        ax.plot(mean[~is_sure], rows[~is_sure], "o", color=style.BLUE, markerfacecolor="white", label=doubt)
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False, fontsize="small")
    is_answer = [setting == tuple(result.optimum.x[name] for name in names) for setting in settings]
    ax.plot(mean[is_answer], rows[is_answer], color=style.ORANGE, linestyle="", **_STAR)
    ax.set_yticks(rows, [style.label(", ".join(map(str, setting))) for setting in settings], fontsize="small")
    ax.set(ylabel=style.label(", ".join(names), 48), ylim=(len(rows) - 0.5, -0.5))
    style.response_axis(ax, "x", result.response, np.r_[lower, upper])
    chances = ax.secondary_yaxis("right")
    chances.set_yticks(rows, [f"{value:.0%}" for value in chance], fontsize="small")
    chances.set_ylabel("probability of being best")
    return ax
