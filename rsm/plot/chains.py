"""Diagnostics of the sampler's chains: one panel for each parameter, on its log scale, and one line for each chain."""

from collections.abc import Callable
from typing import Any

import numpy as np
from arviz_stats.base import array_stats
from matplotlib.figure import Figure

from rsm.checks import Array
from rsm.plot import style


def _draw(source: Any, figure: Figure | None, curves: Callable[[Array], Array], x: str, y: str) -> Figure:
    posterior = style.model_of(source).posterior
    chains = {f"length: {style.label(n)}": posterior["length_scales"].sel(factor=n) for n in posterior["factor"].values}
    chains |= {str(name).replace("_", " "): draws for name, draws in posterior.items() if name != "length_scales"}
    figure, axes = style.panels(figure, len(chains))
    for ax, (name, draws) in zip(axes, chains.items(), strict=True):
        ax.set_prop_cycle(color=[style.BLUE, style.ORANGE, style.GREEN, style.RED])
        ax.plot(curves(np.log(draws.values)).T, linewidth=0.7)
        ax.set_title(name, fontsize="medium")
    figure.supxlabel(x, fontsize="medium")
    figure.supylabel(y, fontsize="medium")
    return figure


def _correlations(draws: Array) -> Array:
    """Up to a quarter of the draws, beyond which there are too few pairs."""
    return np.asarray(array_stats.autocorr(draws, axis=1))[:, : max(2, draws.shape[1] // 4)]


def traces(result: Any, *, figure: Figure | None = None) -> Figure:
    """Each draw of each parameter."""
    return _draw(result, figure, lambda draws: draws, "draw", "log of the parameter")


def running_means(result: Any, *, figure: Figure | None = None) -> Figure:
    """Each chain's mean so far."""
    return _draw(
        result,
        figure,
        lambda draws: draws.cumsum(1) / np.arange(1, draws.shape[1] + 1),
        "draw",
        "running mean of the log",
    )


def autocorrelation(result: Any, *, figure: Figure | None = None) -> Figure:
    """Each chain's correlation with itself some draws later."""
    return _draw(result, figure, _correlations, "lag", "autocorrelation")


def autocorrelation_time(result: Any, *, figure: Figure | None = None) -> Figure:
    """τ = 1 + 2 Σ ρ(lag), over all chains, against the window of lags summed. A plateau gives its value."""
    return _draw(
        result, figure, lambda draws: 2 * _correlations(draws).mean(0, keepdims=True).cumsum(1) - 1, "window", "τ"
    )
