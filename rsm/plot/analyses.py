"""Plots of the analyses, of the model's assessment and of a study's progress."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import gaussian_kde

from rsm.analysis.analyses import Analyses
from rsm.checks import Array
from rsm.errors import InputError
from rsm.plot import style
from rsm.space.space import Ranges


def ridge(result: Analyses, *, figure: Figure | None = None, **options: Any) -> Figure:
    """The response and each factor along a ridge path, with 95% bands. ``options`` go to `Result.ridge`."""
    path = result.ridge(**options)
    figure, axes = style.panels(figure, path.sizes["factor"] + 1)
    for ax, name in zip(axes, [None, *path["factor"].values.tolist()], strict=True):
        line, key = (path, "response") if name is None else (path.sel(factor=name), "x")
        colour, band = (
            style.RED if name is None else style.BLUE,
            [line[f"{key}_{end}"].values for end in ("lower", "upper")],
        )
        ax.fill_between(path["radius"].values, band[0], band[1], color=colour, alpha=0.2, linewidth=0)
        ax.plot(path["radius"].values, line[key].values, color=colour)
        if name is None or np.isnan(band).all():
            ax.set_ylabel(style.label(name or result.response))
        else:
            style.factor_axis(ax, "y", name, result.space.factors[name], band)
    figure.supxlabel("distance from the focus (the region spans ±1)", fontsize="medium")
    return figure


def eigenvalues(result: Analyses, *, region: Ranges | None = None, ax: Axes | None = None) -> Axes:
    """The curvature along each principal axis with its 95% interval, labelled by the factors that make up the axis."""
    found, ax = result.canonical(region), style.panel(ax)
    rows, labels = np.arange(len(found.eigenvalues)), []
    for vector in found.eigenvectors.T:
        leading = [i for i in np.argsort(-np.abs(vector))[:2] if abs(vector[i]) >= min(0.3, np.abs(vector).max())]
        labels.append(" ".join(f"{vector[i]:+.2f} {style.label(found.factors[i])}" for i in leading))
    ax.hlines(rows, *found.eigenvalue_intervals.T, color=style.BLUE)
    ax.plot(found.eigenvalues, rows, "o", color=style.BLUE)
    ax.axvline(0, color=style.GREY, linewidth=1)
    ax.set_yticks(rows, labels)
    ax.set(xlabel="eigenvalue", ylim=(len(rows) - 0.5, -0.5))
    return ax


def sobol(
    result: Analyses, *, region: Ranges | None = None, response: str | None = None, ax: Axes | None = None
) -> Axes:
    """Each factor's share of the variation, alone and with its interactions, with 95% intervals."""
    indices, ax = result.sobol(region, response=response).sortby("total"), style.panel(ax)
    rows = np.arange(indices.sizes["factor"])
    for key, name, shift, colour in (
        ("total", "with interactions", 0.2, style.BLUE),
        ("first_order", "alone", -0.2, style.ORANGE),
    ):
        ax.barh(rows + shift, indices[key].values, 0.38, color=colour, label=name)
        ax.hlines(
            rows + shift, indices[f"{key}_lower"].values, indices[f"{key}_upper"].values, color="black", linewidth=1
        )
    ax.set_yticks(rows, [style.label(name) for name in indices["factor"].values])
    ax.set(xlabel="share of the variation", xlim=(0, None))
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False)
    return ax


def leave_one_out(result: Any, *, response: str | None = None, ax: Axes | None = None) -> Axes:
    """Each site's mean against its prediction from the other sites, with 95% intervals."""
    found, ax = style.model_of(result, response).assess(), style.panel(ax)
    name, values = (
        response or getattr(result, "response", "response"),
        np.concatenate([found.observed, found.predicted]),
    )
    lower, upper = found.predicted - 1.96 * found.std, found.predicted + 1.96 * found.std
    if found.r2_log is not None and found.predicted.all():
        factor = np.exp(1.96 * np.sqrt(np.log1p((found.std / found.predicted) ** 2)))
        lower, upper = found.predicted / factor, found.predicted * factor
    ax.plot(*[[values.min(), values.max()]] * 2, color=style.GREY, linewidth=1)
    ax.plot(found.observed, found.predicted, "o", color=style.BLUE, markersize=3)
    for which, word in (("x", "observed"), ("y", "predicted")):
        style.response_axis(ax, which, name, values)
        getattr(ax, f"set_{which}label")(f"{word} {style.label(name)}")
    ax.set_ylim(ax.get_ylim())
    ax.vlines(found.observed, lower, upper, color=style.BLUE, alpha=0.25, linewidth=1)
    skill = f"predictive R² {found.r2:.3f}, ceiling {max(found.r2_ceiling, 0):.3f}"
    ax.set_title(skill if found.r2 > 0 else "no better than the mean of the runs", fontsize="medium")
    return ax


def _density(values: Array, line: Array) -> Array:
    """Up to a constant. It is worked out in units of the line's length, which may be of any size."""
    steps = np.linspace(0, 1, len(line))
    return gaussian_kde((values - line[0]) / np.ptp(line), 0.3)(steps) if np.ptp(line) else steps


def densities(result: Analyses, baseline: float | Mapping[str, Any] | None = None, *, ax: Axes | None = None) -> Axes:
    """Posterior densities of the mean response at the best and worst settings, each scaled to a height of 1.

    ``baseline`` is a response to compare with, or a setting. One that lies beyond a cliff is left out.
    """
    ax, words = style.panel(ax), {"minimize": ["best", "worst"], "maximize": ["worst", "best"]}
    names = words.get(result.goal or "", list(result.extremes))
    points = [result.space.locate(extreme.x) for extreme in result.extremes.values()]
    if isinstance(baseline, Mapping):
        names, points = [*names, "baseline"], [*points, result.space.varied(result.anchor, baseline)]
    elif baseline is not None:
        ax.axvline(baseline, color="black", linestyle="--", label="baseline")
    surrogate = result.model.surrogate
    this_side = np.flatnonzero(surrogate.alongside(result.anchor, np.array(points)))
    draws = surrogate.near(result.anchor).at(np.array(points)[this_side]).sample(4000, np.random.default_rng(0)).T
    wide = style.is_wide(draws)
    for position, values in zip(this_side, np.log(draws) if wide else draws, strict=True):
        name, colour = names[position], (style.BLUE, style.RED, style.GREY)[position]
        line = np.linspace(np.quantile(values, 0.0005), np.quantile(values, 0.9995), 200)
        height = _density(values, line)
        ax.fill_between(np.exp(line) if wide else line, height / height.max(), color=colour, alpha=0.5, label=name)
    style.response_axis(ax, "x", result.response, draws)
    ax.set(ylabel="relative density", ylim=(0, None))
    ax.legend()
    return ax


def progress(result: Analyses, *, ax: Axes | None = None) -> Axes:
    """Every run's response over the budget, the best that the model expected at the time, and the confirmed optimum."""
    if not result.runs.sizes["run"]:
        raise InputError("the study has no finished run to plot yet")
    ax, rounds = style.panel(ax), result.runs["round"].values
    failed, order = result.runs["status"].values == "failed", np.arange(1, len(rounds) + 1)
    values = result.runs[result.response].values
    shown = ~failed
    if result.has_model:  # a penalty would flatten the rest
        near = result.model.surrogate.near(result.anchor).main.sites.runs
        shown &= (near.min() <= values) & (values <= near.max())
    ax.plot(order[shown], values[shown], ".", color=style.GREY, markersize=3, label="runs")
    for rows, marker, colour, label in (
        (failed, "x", style.RED, "failed"),
        (~failed & ~shown, "d", "black", "off the scale"),
    ):
        if rows.any():
            along_top: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "markersize": 4, "label": label}
            ax.plot(order[rows], np.full(rows.sum(), 0.98), marker, color=colour, **along_top)
    best = result.study.best_by_round if result.study else {}
    if best:
        planned_at = np.searchsorted(rounds, list(best))
        ax.step(
            [*planned_at, len(rounds)],
            [*best.values(), list(best.values())[-1]],
            where="post",
            color=style.BLUE,
            label="best expected",
        )
    if result.fresh.recommendation and result.optimum.confirmed:
        ax.plot(
            len(rounds),
            result.optimum.mean,
            "*",
            color=style.ORANGE,
            markeredgecolor="black",
            markersize=13,
            label="confirmed",
        )
    style.response_axis(ax, "y", result.response, [*values[shown], *best.values()] or [0])
    ax.set_xlabel("run")
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False)
    return ax
