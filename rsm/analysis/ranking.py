"""The best settings of a discrete space, and each one's probability of being best."""

import math
from collections.abc import Callable

import numpy as np
import xarray as xr

from rsm.analysis.grids import by_setting
from rsm.checks import Array
from rsm.errors import InputError
from rsm.goals.contenders import violations
from rsm.goals.knowledge import Knowledge
from rsm.goals.optimise import Optimise
from rsm.observe.sites import are_at, group
from rsm.space.search import Lines

_DRAWS = 4000  # gives a probability to within a point
_MOST_COMPARED = 400  # settings, beyond which only the likely ones enter the draws
_MOST_SCREENED = 20_000  # settings, whose predictions take a second or two


def _contenders(knowledge: Knowledge, aim: Optimise, best: Array, rivals: Callable[[], Array], count: int) -> Array:
    space = knowledge.space
    if space.every is not None and len(space.every) <= _MOST_COMPARED:
        return space.every
    others = (
        space.every if space.every is not None and len(space.every) <= _MOST_SCREENED else Lines(space, best).points
    )
    leading = others[aim.order(knowledge.outlook(others))[: min(count, _MOST_COMPARED)]]
    return group(np.vstack([best, rivals(), leading]))[0]


def ranking(knowledge: Knowledge, aim: Optimise, best: Array, rivals: Callable[[], Array], count: int) -> xr.Dataset:
    """The leader, the answer and the likeliest to be best, in the goal's order.

    That chance is from joint draws. Among many settings, only the leading ones and the answer's ``rivals`` enter them.
    """
    space, model, rng = knowledge.space, knowledge.objective, np.random.default_rng(0)
    if real := [name for name, axis in space.axes.items() if axis.count == math.inf]:
        raise InputError(
            f"the real factor {real[0]!r} has no end of settings to rank; see .compare, or make it a Choice"
        )
    points = _contenders(knowledge, aim, best, rivals, count)
    objective, *constrained = (each.at(points).sample(_DRAWS, rng) for each in knowledge.models)
    losses = np.where(violations(knowledge, points, constrained) > 0, np.inf, aim.sign * objective)
    winners = np.isfinite(losses) & (losses == losses.min(1, keepdims=True))
    chances = (winners / np.maximum(winners.sum(1, keepdims=True), 1)).mean(0)
    outlook = knowledge.outlook(points)
    order = aim.order(outlook)
    is_answer = are_at(points[order], best)
    kept = np.r_[0, 1 + np.lexsort([-chances[order[1:]], ~is_answer[1:]])][:count]
    rows = order[np.sort(kept)]
    lower, upper = model.at(points[rows]).interval()
    runs = [model.sites.count[are_at(model.sites.x, point)].sum() for point in points[rows]]
    figures = {"mean": outlook.mean[rows], "lower": lower, "upper": upper, "probability_best": chances[rows]}
    figures |= {"feasibility": outlook.feasibility[rows], "runs": np.array(runs, int)}
    return by_setting(space, points[rows], figures)
