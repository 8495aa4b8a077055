"""Policies: from the values of a node's arcs to the chance of taking each.

A policy lives in this file alone: a class that checks its settings, a rule, and a branch in `apply_policy`.
Compiled code cannot be cached if it takes functions as arguments, so the rule is picked by the class's `code`.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from simulator import _checks
from simulator._jit import inline

EPSILON_GREEDY, WEIGHTED_POLICY = range(2)


@dataclass(frozen=True, kw_only=True)
class Policy:
    """Base of the policies. A subclass's fields reach its rule as `parameters`, in order."""

    code: ClassVar[int]


@dataclass(frozen=True, kw_only=True)
class EpsilonGreedy(Policy):
    """Take the arc of highest value, but with chance `epsilon` any arc."""

    code = EPSILON_GREEDY
    epsilon: float = 0.05

    def __post_init__(self) -> None:
        _checks.number("epsilon", self.epsilon, 0, 1)


@dataclass(frozen=True, kw_only=True)
class WPL(Policy):
    """The weighted policy learner (Dahlem 2010, algorithm 5.1): shift chance towards arcs that beat the average.

    Parameters
    ----------
    zeta : float
        Size of a step.
    epsilon : float
        The least chance of any arc. At a node with k arcs it is at most 1/(2k), so that room to learn remains.
    """

    code = WEIGHTED_POLICY
    zeta: float = 0.003
    epsilon: float = 0.05

    def __post_init__(self) -> None:
        _checks.number("zeta", self.zeta, 0, 1)
        _checks.number("epsilon", self.epsilon, 0, 0.5)


@inline
def apply_policy(code: int, parameters: np.ndarray, values: np.ndarray, chances: np.ndarray) -> None:
    """Update `chances` in place from `values`; both have one entry for each arc of the deciding node."""
    if code == EPSILON_GREEDY:
        _epsilon_greedy(values, chances, parameters[0])
    elif code == WEIGHTED_POLICY:
        _weighted_policy(values, chances, parameters[0], parameters[1])


@inline
def _epsilon_greedy(values: np.ndarray, chances: np.ndarray, epsilon: float) -> None:
    best, ties = -np.inf, 0
    for arc in range(len(values)):
        best = max(best, values[arc])
    for arc in range(len(values)):
        ties += values[arc] == best
    for arc in range(len(values)):
        chances[arc] = epsilon / len(values) + (values[arc] == best) * ((1 - epsilon) / ties)


@inline
def _weighted_policy(values: np.ndarray, chances: np.ndarray, zeta: float, epsilon: float) -> None:
    average = 0.0
    for arc in range(len(values)):
        average += chances[arc] * values[arc]
    for arc in range(len(values)):
        advantage = values[arc] - average
        chances[arc] += zeta * (max(advantage, 0.0) - abs(advantage) * chances[arc])  # Δ(1 − π) if Δ > 0, else Δπ
    project(chances, min(epsilon, 0.5 / len(values)))


@inline
def project(point: np.ndarray, floor: float) -> None:
    """Move `point` to the nearest vector that sums to 1 and has no entry below `floor` (Michelot 1986)."""
    spare = 1.0 - floor * len(point)
    shift, free = -np.inf, len(point) + 1
    while True:
        total, count = 0.0, 0
        for arc in range(len(point)):
            above = point[arc] - floor > shift
            total += above * (point[arc] - floor)
            count += above
        if count >= free or count == 0:
            break
        shift, free = (total - spare) / count, count
    for arc in range(len(point)):
        point[arc] = max(point[arc] - shift, floor)
