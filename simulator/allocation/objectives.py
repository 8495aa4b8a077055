"""What a sensor network is judged by (Creech, sections 12.4 to 12.6)."""

import math

import numpy as np

from simulator._jit import inline


@inline
def closeness(distance: float) -> float:
    """Fall from 1 at a demand point to 0 across the unit square (eq. 12.1)."""
    return 1.0 - distance / math.sqrt(2.0)


@inline
def path_cost(length: float, transmit_cost: float, execute_cost: float) -> float:
    """Give the energy for sending a task along a path, measuring, and sending the result back (eq. 12.4)."""
    return 2.0 * transmit_cost * length + execute_cost


@inline
def battery_state(charges: np.ndarray) -> tuple[float, float]:
    """Give the mean of some charges (eq. 12.2) and their evenness, ¼ − variance (eq. 12.3)."""
    total, squares = 0.0, 0.0
    for index in range(len(charges)):
        total += charges[index]
        squares += charges[index] ** 2
    mean = total / len(charges)
    return mean, 0.25 - (squares / len(charges) - mean**2)


def resilience(coverage: np.ndarray, availability: np.ndarray) -> np.ndarray:
    """Divide coverage by the share of sensors that work (eq. 12.8). With none, it is 0."""
    return np.divide(coverage, availability, out=np.zeros_like(coverage), where=availability > 0)


def lifetime(coverage: np.ndarray, min_coverage: float) -> int:
    """Count the episodes with enough coverage: the time to the first shortfall, if coverage only falls.

    That time itself would not do, because a network that is still learning starts below the minimum.
    """
    return int(np.sum(coverage >= min_coverage))
