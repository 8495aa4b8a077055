"""How far each factor may move from the optimum, one at a time, and do as well."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rsm.checks import Array
from rsm.goals.knowledge import CONFIDENT, Knowledge
from rsm.space.space import Space

_DRAWS, _SURE = 400, 0.9  # of the surface; and the share of them in which a value may not lose much
_SURE_BY_JUMP = 0.99  # edges tend to lie at round numbers, as the values tried here do, and the model cannot know that
_EVEN = np.linspace(0, 1, 21)
_CLOSE = 0.05 * 0.5 ** np.arange(1, 6)  # of a range, on each side of the optimum
_SMALLEST, _LARGEST = 0.001, 0.1  # of the usual loss: the differences that may be called none
_AS_FEASIBLE = 0.05  # the fall in the chance of meeting the constraints that is no real change


@dataclass(frozen=True)
class Leeway:
    """What does as well as a factor's value at the optimum.

    Attributes
    ----------
    values
        The ends of a range about that value; or of a choice, the levels.
    whole
        Whether that is all that may be run.
    pressed
        Whether the factor lies at an end of its range, and the middle is clearly worse.
    """

    values: list[Any]
    whole: bool
    pressed: bool


def margin_of(doubt: float, usual: float) -> float:
    """The difference that counts as none: the answer's own doubt, while that is small beside the usual loss."""
    return float(np.clip(doubt, _SMALLEST * usual, _LARGEST * usual))


def _line(space: Space, point: Array, column: int) -> Array:
    """Points along one factor in its order, the given one among them. The others give way where an equality asks it."""
    axis = space.axes[space.names[column]]
    near = point[column] + np.r_[0, _CLOSE, -_CLOSE]
    places = np.linspace(0, 1, int(axis.count)) if axis.labelled else np.r_[_EVEN, near].clip(0, 1)
    is_moved = np.arange(len(space)) == column
    places = np.unique(space.rounded(np.where(is_moved, places[:, None], point))[:, column])
    return space.balanced(np.where(is_moved, places[:, None], point), [space.names[column]])


def leeways(knowledge: Knowledge, sign: float, point: Array, margin: float, usual: float) -> dict[str, Leeway]:
    """A value does as well if it is expected to lose no more than the margin, cannot lose much, and is as feasible."""
    space, rng, found = knowledge.space, np.random.default_rng(0), {}
    here, at_worst = knowledge.outlook(point[None]), max(margin, _LARGEST * usual)
    surface = knowledge.objective.near(point)
    for name in space.decisions:
        column, axis = space.index(name), space.axes[name]
        line = _line(space, point, column)
        places = line[:, column]
        own = int(np.abs(places - point[column]).argmin())
        draws = surface.at(line).sample(_DRAWS, rng)
        losses, outlook = sign * (draws - draws[:, [own]]), knowledge.outlook(line)
        is_sound = knowledge.objective.alongside(point, line) & (outlook.trusted >= here.trusted[0])
        is_sound &= outlook.feasibility >= min(here.feasibility[0] - _AS_FEASIBLE, CONFIDENT)
        means = sign * (outlook.mean - outlook.mean[own])  # these count disasters too
        sure = _SURE_BY_JUMP if surface.main.jump(point, line) else _SURE
        as_good = space.allows(line) & is_sound & (np.quantile(losses, sure, axis=0) <= at_worst) & (means <= margin)
        as_good[own] = True

        if axis.labelled:
            kept = np.flatnonzero(as_good)
        else:
            worse = np.r_[-1, np.flatnonzero(~as_good), len(places)]
            kept = np.array([worse[worse < own].max() + 1, worse[worse > own].min() - 1])
        middle = int(np.argmin(np.abs(places - 0.5) + (np.arange(len(places)) == own)))
        is_worse = means[middle] > margin and np.quantile(losses[:, middle], 1 - _SURE) > 0
        is_none = axis.scale.integer and point[column] == axis.scale.low == 0  # a count can go no lower
        found[name] = Leeway(
            values=[space.settings(line[row])[name] for row in kept],
            whole=bool(as_good.all()),
            pressed=name in space.on_bound(point) and not is_none and bool(is_worse or not is_sound[middle]),
        )
    return found
