"""Policies: from the values of a node's arcs to the chance of taking each.

A policy is a function ``(values, chances, parameters)`` that updates `chances` in place. The built-in ones are settings
that hold such a `rule`, and their fields are its parameters, in order.
"""

from dataclasses import dataclass

import numpy as np

from simulator import _checks
from simulator._jit import inline


@inline
def epsilon_greedy(values: np.ndarray, chances: np.ndarray, parameters: np.ndarray) -> None:
    """The rule of `EpsilonGreedy`. Arcs of equal value share the greedy choice."""
    epsilon, best, ties = parameters[0], -np.inf, 0
    for arc in range(len(values)):
        best = max(best, values[arc])
    for arc in range(len(values)):
        ties += values[arc] == best
    for arc in range(len(values)):
        chances[arc] = epsilon / len(values) + (values[arc] == best) * ((1 - epsilon) / ties)


@inline
def weighted_policy(values: np.ndarray, chances: np.ndarray, parameters: np.ndarray) -> None:
    """The rule of `WPL`."""
    zeta, epsilon, average = parameters[0], parameters[1], 0.0
    for arc in range(len(values)):
        average += chances[arc] * values[arc]
    for arc in range(len(values)):
        advantage = values[arc] - average
        chances[arc] += zeta * (max(advantage, 0.0) - abs(advantage) * chances[arc])  # Δ(1 − π) if Δ > 0, else Δπ
    project(chances, min(epsilon, 0.5 / len(values)))


@inline
def project(point: np.ndarray, floor: float) -> None:
    """Move `point` to the nearest vector that sums to 1 and has no entry below `floor`.

    Newton's method finds the shift (Michelot 1986). A policy moves little, so a first step from 0 is mostly the last.
    """
    spare = 1.0 - floor * len(point)
    excess, count = _above(point, floor, 0.0)
    if count == 0:
        excess, count = _above(point, floor, -np.inf)
    for _ in range(len(point) + 1):
        shift, free = (excess - spare) / count, count
        excess, count = _above(point, floor, shift)
        if count == free or count == 0:
            break
    for arc in range(len(point)):
        point[arc] = max(point[arc] - shift, floor)


@inline
def _above(point: np.ndarray, floor: float, shift: float) -> tuple[float, float]:
    """Return the excess over `floor` of the entries that `shift` leaves above it, and their number."""
    excess, count = 0.0, 0.0
    for arc in range(len(point)):
        is_free = point[arc] - floor > shift
        excess += point[arc] - floor if is_free else 0.0
        count += 1.0 if is_free else 0.0
    return excess, count


@dataclass(frozen=True, kw_only=True)
class EpsilonGreedy:
    """Take the arc of highest value, but with chance `epsilon` any arc."""

    rule = staticmethod(epsilon_greedy)
    epsilon: float = 0.05

    def __post_init__(self) -> None:
        _checks.number("epsilon", self.epsilon, 0, 1)


@dataclass(frozen=True, kw_only=True)
class WPL:
    """The weighted policy learner (Dahlem 2010, algorithm 5.1): shift chance towards arcs that beat the average.

    Parameters
    ----------
    zeta : float
        Size of a step.
    epsilon : float
        The least chance of any arc. At a node with k arcs it is at most 1/(2k), so that room to learn remains.
    """

    rule = staticmethod(weighted_policy)
    zeta: float = 0.003
    epsilon: float = 0.05

    def __post_init__(self) -> None:
        _checks.number("zeta", self.zeta, 0, 1)
        _checks.number("epsilon", self.epsilon, 0, 0.5)
