"""What lies behind a gap: where better settings might be, and what it would take to know."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from rsm.checks import Array
from rsm.goals.contenders import Contenders, close_by_factor
from rsm.space.coding import Setting
from rsm.space.levels import unfolded
from rsm.space.space import Space

_WORST_SHARE = 0.15  # of the draws: those with the most regret, which make the gap
_AGREED = 0.75  # the share of those that must move a factor the same way for it to be named
_GAP_EXPONENT = 0.7  # a gap falls about as this power of the runs: see docs/benchmarks.md


@dataclass(frozen=True)
class Rivals:
    """Where the draws that make the gap have their best settings.

    Attributes
    ----------
    x
        The most typical of those settings.
    differing
        The factors in which it lies well away from the optimum, and on the same side as most of the others.
    nearby
        Whether most lie close to the optimum in every factor.
    runs_to_halve
        Roughly how many more runs of a search would halve the gap.
    """

    x: Setting
    differing: list[str]
    nearby: bool
    runs_to_halve: int


def rivals(space: Space, contenders: Contenders, optimum: Array, runs: int) -> Rivals:
    """After so many ``runs``."""
    points = contenders.points[np.argsort(-contenders.regret)[: int(_WORST_SHARE * len(contenders.regret))]]
    places = unfolded(points, space.levels)
    typical = points[cdist(places, places).sum(1).argmin()]
    alike = np.where(space.levels, points == typical, (points - optimum) * (typical - optimum) > 0).mean(0) >= _AGREED
    differing = np.compress(alike & ~close_by_factor(space, typical, optimum), space.names).tolist()
    nearby = bool(np.mean(close_by_factor(space, points, optimum).all(1)) > 0.5)
    more = runs * (2 ** (1 / _GAP_EXPONENT) - 1)
    return Rivals(space.settings(typical), differing, nearby, int(float(f"{more:.1g}")))
