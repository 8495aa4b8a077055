"""What the report's sliders show: the slices at every combination of their stops, worked out beforehand."""

import itertools
import math
from typing import Any

import numpy as np

from rsm.analysis.analyses import Analyses
from rsm.checks import Array
from rsm.findings.findings import Findings
from rsm.findings.phrases import shown
from rsm.goals.knowledge import PROBABLE
from rsm.plot.cuts import Cut
from rsm.plot.style import is_wide
from rsm.space.factors import MAX_LEVELS

_MOST_SLIDERS = 4  # the combinations of more would make the page slow to write and to open
_STOPS, _MOST_POINTS = (21, 11, 7, 5, 3), 9000  # a slider has the most stops that keep all slices within so many points
_STEPS = 17  # along a slice
_FEW_LEVELS = 6  # a choice with no more has a stop for each


def _places(cut: Cut, name: str, count: int) -> Array:
    """So many on the unit cube, or one for each value that a factor can take; the answer's own is among them."""
    column, axis = cut.space.index(name), cut.space.axes[name]
    places = np.linspace(0, 1, int(min(count, axis.count)))
    places[np.abs(places - cut.base[column]).argmin()] = cut.base[column]
    places = places if axis.labelled else np.r_[places, [0, 1] * (count >= _STEPS)]
    return np.unique(
        cut.space.rounded(np.where(np.arange(len(cut.space)) == column, places[:, None], cut.base))[:, column]
    )


def _stops(cut: Cut, names: list[str], lines: list[Array]) -> list[Array]:
    for count in _STOPS:
        stops = [_places(cut, n, max(count, _FEW_LEVELS * cut.space.axes[n].labelled)) for n in names]
        total = math.prod(map(len, stops))
        if sum(total // len(own) * len(line) for own, line in zip(stops, lines, strict=True)) <= _MOST_POINTS:
            break
    return stops


def explorer(result: Analyses, found: Findings) -> dict[str, Any]:
    """Plain data. A panel's layers run over the other sliders' stops, the last fastest, and then along its own line."""
    cuts, space = [Cut(result, response, None) for response in result.responses], result.space
    names, base = cuts[0].leading((), _MOST_SLIDERS), cuts[0].base
    columns = list(map(space.index, names))
    lines = [_places(cuts[0], name, MAX_LEVELS if space.axes[name].labelled else _STEPS) for name in names]
    stops = _stops(cuts[0], names, lines)

    def labels(name: str, places: Array) -> list[str]:
        points = np.where(np.arange(len(space)) == space.index(name), places[:, None], base)
        return [shown(found, name, space.settings(point)[name]) for point in points]

    grids = []
    for own, (name, line) in enumerate(zip(names, lines, strict=True)):
        order = [*columns[:own], *columns[own + 1 :], columns[own]]
        values = np.array(list(itertools.product(*stops[:own], *stops[own + 1 :], line)))
        points = np.tile(base, (len(values), 1))
        points[:, order] = values
        grids.append(space.balanced(points, [name]))
    misses: list[list[int]] = [
        (result.knowledge.outlook(points).feasibility < PROBABLE).astype(int).tolist() if result.constraints else []
        for points in grids
    ]
    return {
        "factors": [
            {
                "name": name,
                "isChoice": bool(space.axes[name].labelled),
                "line": line.round(4).tolist(),
                "ticks": labels(name, line),
                "stops": own.round(4).tolist(),
                "labels": labels(name, own),
                "start": int(np.abs(own - base[column]).argmin()),
                "misses": missed,
            }
            for name, column, line, own, missed in zip(names, columns, lines, stops, misses, strict=True)
        ],
        "responses": [_response(cut, grids) for cut in cuts],
    }


def _response(cut: Cut, grids: list[Array]) -> dict[str, Any]:
    """Each layer is null where a rule is broken, or beyond a cliff."""
    surface, panels = cut.model.near(cut.base), []
    for points in grids:
        is_shown = cut.model.alongside(cut.base, points) & cut.space.allows(points)
        panels.append(np.full((3, len(points)), np.nan))
        if is_shown.any():
            there = surface.at(points[is_shown])
            panels[-1][:, is_shown] = there.mean, *there.interval()
    panels = [np.maximum(panel, cut.floor) for panel in panels]
    everything = np.concatenate([*map(np.ravel, panels), surface.mean(cut.base[None])])
    size, extent = np.nanmax(np.abs(everything)), np.nanmax(everything) - np.nanmin(everything)
    digits = int(np.clip(5 + np.log10(size / extent) if extent else 5, 5, 15))
    return {
        "name": cut.label,
        "isLog": is_wide(everything),
        "bounds": [bound for bound in cut.result.constraints.get(cut.response, ()) if bound is not None],
        "panels": [
            [
                [float(f"{value:.{digits}g}") if math.isfinite(value) else None for value in layer]
                for layer in panel.tolist()
            ]
            for panel in panels
        ],
    }
