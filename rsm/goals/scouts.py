"""Runs that a search makes whatever its model expects of them, since the model may be wrong where it is surest."""

import numpy as np

from rsm.checks import Array
from rsm.space.space import Space

SETTLED = 0.003
"""The expected regret, as a share of the usual loss, at which a search scouts half as much as it ever does."""

_MOST_SHARE = 0.6  # of a round
_DEPTH = 0.6  # of n settings, scouts are among the best n to this power: the slopes where another valley may begin
_POLLED, _CROSSED = 0.55, 0.15  # shares of a round without noise
_SHORTEST_STRIDE, _LONGEST_STRIDE = 0.002, 0.1  # of a range


def afield(ranked: Array, regret: float, runs: int, rng: np.random.Generator) -> Array:
    """Good settings all over the space, from a sample with the best first; the more, the less ``regret`` is left.

    That is the leader's expected regret as a share of the usual loss. Ranks are drawn evenly on a log scale.
    """
    count = min(int(runs * _MOST_SHARE * SETTLED / (SETTLED + regret) + rng.random()), len(ranked) // 2)
    ranks = np.sort(len(ranked) ** (_DEPTH * rng.random(count))).astype(int) - 1
    return ranked[ranks + np.arange(count)]


def polled(space: Space, best_sites: Array, runs: int, rng: np.random.Generator) -> Array:
    """For a surface without noise, which may be too rough for any model: what a pattern search would try.

    Most move one factor of the best site. A few mix it with other good ones, which joins such moves.
    """
    best, d, count = best_sites[0], len(space), int(_POLLED * runs)
    strides = _SHORTEST_STRIDE * (_LONGEST_STRIDE / _SHORTEST_STRIDE) ** rng.random((count, 1))
    moves = rng.choice([-1, 1], (count, 1)) * strides * np.eye(d)[np.resize(rng.permutation(d), count)]
    others = best_sites[1 : 1 + int(_CROSSED * runs)]
    crossed = np.where(rng.random(others.shape) < 0.5, best, others)
    return space.snap(np.vstack([crossed, space.moved(best, best + moves)]))
