"""Colours, labels and layouts that the plots share."""

import io
import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from rsm.model.kriging import Kriging
from rsm.space.factors import Choice, Factor

BLUE, ORANGE, GREEN, RED, GREY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#777777"  # Okabe and Ito's palette
_LONGEST_LEVEL, _MOST_TICKS = 18, 25  # characters and levels that a panel has room for


def label(text: str, longest: int = 32) -> str:
    """A user's name as text, never as mathematics, and short enough to leave room for the plot."""
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    return (text if len(text) <= longest else f"{text[: longest - 1]}…").replace("$", r"\$")


def model_of(source: Any, response: str | None = None) -> Kriging:
    """A result's model, or the model itself."""
    return source if isinstance(source, Kriging) else source.model_of(response)


class _ShownOnce(Figure):
    """Jupyter shows a cell's value, and then each figure that is still open."""

    def _ipython_display_(self) -> None:
        from IPython.display import Image, display
        from matplotlib import pyplot

        self.savefig(image := io.BytesIO(), format="png")
        pyplot.close(self)
        display(Image(image.getvalue()))


def new_figure() -> Figure:
    """A figure that pyplot will show."""
    from matplotlib import pyplot

    return pyplot.figure(layout="constrained", FigureClass=_ShownOnce if "inline" in pyplot.get_backend() else Figure)


def panel(ax: Axes | None) -> Axes:
    """The axes given, or new ones."""
    return ax or new_figure().add_subplot()


def panels(figure: Figure | None, count: int, **sharing: Any) -> tuple[Figure, list[Axes]]:
    """``count`` axes, in rows of at most four."""
    figure, rows = figure or new_figure(), math.ceil(count / 4)
    columns = math.ceil(count / rows)
    figure.set_size_inches(max(2.8 * columns, 5), 2.4 * rows + 0.5)
    axes = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def plain(value: float, digits: int = 6) -> str:
    """A tick's number, with an exponent only where it would be very long without."""
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:,.15g}" if not 1e-7 < abs(rounded) < 1e-4 else np.format_float_positional(rounded)


def log_axis(ax: Axes, which: str, low: float, high: float) -> None:
    """A log scale whose ticks are plain numbers."""
    getattr(ax, f"set_{which}scale")("log")
    axis, ratio = getattr(ax, f"{which}axis"), high / low
    steps = (1, 2, 5) if ratio < 15 else (1, 3) if ratio < 60 else (1,)
    axis.set_major_locator(MaxNLocator(4) if ratio < 7 else LogLocator(subs=steps, numticks=6))
    axis.set_major_formatter(FuncFormatter(lambda value, _: plain(value)))
    axis.set_minor_formatter(NullFormatter())


def factor_axis(ax: Axes, which: str, name: str, factor: Factor | Choice, shown: Any = None) -> None:
    """Name an axis after a factor, on that factor's scale. ``shown`` are its values, if not the whole range.

    A choice's levels stand at 0, 1, 2 and so on.
    """
    getattr(ax, f"set_{which}label")(label(name))
    if isinstance(factor, Choice):
        names = [label(str(value), _LONGEST_LEVEL) for value in factor.values]
        every = math.ceil(len(names) / _MOST_TICKS)
        slanted = which == "x" and sum(map(len, names)) > _LONGEST_LEVEL
        slant = {"rotation": 60, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
        getattr(ax, f"set_{which}ticks")(range(0, len(names), every), names[::every], fontsize="small", **slant)
        getattr(ax, f"set_{which}lim")(-0.5, len(names) - 0.5)
    elif factor.log:
        log_axis(ax, which, *((factor.low, factor.high) if shown is None else (np.nanmin(shown), np.nanmax(shown))))
    else:
        getattr(ax, f"{which}axis").set_major_locator(MaxNLocator(4, integer=factor.integer))


def is_wide(values: Any) -> bool:
    """Whether responses are positive and so unequal that only a log scale shows the small ones."""
    return bool(np.nanmin(values) > 0 and np.nanmax(values) > 15 * np.nanmin(values))


def response_axis(ax: Axes, which: str, name: str, values: Any, goal: str | None = None) -> None:
    """Name an axis after the response, on a log scale if its values need one and the large ones are not the goal."""
    getattr(ax, f"set_{which}label")(label(name))
    if is_wide(values) and goal != "maximize":
        log_axis(ax, which, np.nanmin(values), np.nanmax(values))
