"""The compiled loops around every kernel, and under the trend and the steps.

Points come with one row for each coordinate: (coordinates, m). A value for each pair of points is *packed*: the pairs
(0, 1), (0, 2), …, (1, 2), … in one row, as `scipy.spatial.distance.pdist` has them.
"""

import contextlib
import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from rsm.checks import Array


def compiled(function: Callable[..., Any]) -> Any:
    """Compile with numba, so that loops vectorise and threads may share them, and keep the result on disk."""
    compiler = numba.njit(nogil=True, error_model="numpy", fastmath={"contract", "reassoc", "nsz", "arcp"})
    dispatcher: Any = compiler(function)
    with contextlib.suppress(RuntimeError):  # nowhere to write: compile in each process
        dispatcher.enable_caching()
    return dispatcher


@compiled
def _add_squared_distances(a: Array, i: int, b: Array, start: int, out: Array) -> None:
    """Four coordinates at a time, since reading and writing ``out`` costs more than the arithmetic."""
    in_fours = len(a) - len(a) % 4
    for k in range(0, in_fours, 4):
        a0, a1, a2, a3 = a[k, i], a[k + 1, i], a[k + 2, i], a[k + 3, i]
        b0, b1, b2, b3 = b[k, start:], b[k + 1, start:], b[k + 2, start:], b[k + 3, start:]
        for j in range(len(out)):
            out[j] += (a0 - b0[j]) ** 2 + (a1 - b1[j]) ** 2 + (a2 - b2[j]) ** 2 + (a3 - b3[j]) ** 2
    for k in range(in_fours, len(a)):
        here, there = a[k, i], b[k, start:]
        for j in range(len(out)):
            out[j] += (here - there[j]) ** 2


@compiled
def squared_distances(a: Array, b: Array) -> Array:
    """From each point of ``a`` to each of ``b``."""
    out = np.zeros((a.shape[1], b.shape[1]))
    for i in range(len(out)):
        _add_squared_distances(a, i, b, 0, out[i])
    return out


@compiled
def packed_squared_distances(x: Array) -> Array:
    """Between each two points."""
    n, start = x.shape[1], 0
    out = np.zeros(n * (n - 1) // 2)
    for i in range(n - 1):
        _add_squared_distances(x, i, x, i + 1, out[start : start + n - 1 - i])
        start += n - 1 - i
    return out


@compiled
def scale(matrix: Array, rows: Array, columns: Array) -> Array:
    """Multiply each row and each column by its own number, in place."""
    for i in range(len(rows)):
        row = matrix[i]
        for j in range(len(columns)):
            row[j] *= rows[i] * columns[j]
    return matrix


@compiled
def lower_triangle(packed: Array, std: Array, diagonal: Array) -> Array:
    """Packed values times both points' ``std``, below this ``diagonal`` and with zeros above it, in Fortran order."""
    n, start = len(std), 0
    upper = np.zeros((n, n))
    for i in range(n):
        row, values, others = upper[i, i + 1 :], packed[start:], std[i + 1 :]
        for j in range(len(row)):
            row[j] = std[i] * others[j] * values[j]
        upper[i, i] = diagonal[i]
        start += len(row)
    return upper.T


@compiled
def monomials(features: Array, first: np.ndarray, second: np.ndarray) -> Array:
    """Products of two doubled features, (terms, m). Features count from 1, and 0 stands for the number 1."""
    out = np.ones((len(first), features.shape[1]))
    for term in range(len(first)):
        row = out[term]
        for position in (first[term], second[term]):
            if position:
                feature = features[position - 1]
                for j in range(len(row)):
                    row[j] *= 2 * feature[j]
    return out


@compiled
def step_gains(precision: Array, weights: Array, levels: Array, orders: np.ndarray, stiffness: float) -> Array:
    """The log Bayes factor of a trend's term g, as the sites go down from their ``levels`` by 1, in order.

    With Q the sites' ``precision``, Qz their ``weights`` and s the ``stiffness`` of the term's coefficient, that is
    ½ (gᵀQz)² / (gᵀQg + s²) − ½ log(1 + gᵀQg / s²). Each row of ``levels`` and ``orders`` gives n − 1 of them.
    """
    gains, pulls = np.empty((len(orders), len(weights) - 1)), levels @ precision
    for row in range(len(orders)):
        pull = pulls[row]
        signal, information = levels[row] @ weights, levels[row] @ pull
        for cut in range(len(weights) - 1):
            site = orders[row, cut]
            signal -= weights[site]
            information += precision[site, site] - 2 * pull[site]
            for other in range(len(pull)):
                pull[other] -= precision[site, other]
            total = max(information, 0.0) + stiffness**2
            gains[row, cut] = (signal**2 / total - math.log(total / stiffness**2)) / 2
    return gains
