"""The compiled loops under every kernel. All of the package's compiled code is here, so its cache cannot go stale.

Points come divided by the length scales, one row for each factor: (d, n). ``form`` holds a kernel's coefficients, as
`rsm.gp.kernels.Kernel` describes them.
"""

import contextlib
import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from rsm.checks import Array

_TAYLOR = tuple(1 / math.factorial(k) for k in range(13, -1, -1))  # exact to rounding within ±½ log 2
_LOG_2 = math.log(2)
_LARGEST_DECAY = 200.0  # smaller results would breed subnormal numbers, which are slow
_TOUCHING = 1e-12  # a distance below which two points count as one


def _jit(function: Callable[..., Any]) -> Any:
    compiler = numba.njit(nogil=True, error_model="numpy", fastmath={"contract", "reassoc", "nsz", "arcp"})
    compiled: Any = compiler(function)
    with contextlib.suppress(RuntimeError):  # nowhere to write: compile in each process
        compiled.enable_caching()
    return compiled


@_jit
def _decay(exponent: Array, out: Array) -> None:
    """``out *= exp(-exponent)``, in a form that vectorises, as the C library's does not. Overwrites ``exponent``."""
    bits = exponent.view(np.int64)
    for j in range(len(out)):
        value = min(exponent[j], _LARGEST_DECAY)
        halvings = np.int32(value / _LOG_2 + 0.5)
        rest, series = halvings * _LOG_2 - value, 0.0
        for coefficient in numba.literal_unroll(_TAYLOR):
            series = series * rest + coefficient
        out[j] *= series
        exponent[j] = halvings
    for j in range(len(out)):  # 2 to the power of minus the halvings, written as its bits
        bits[j] = (1023 - np.int64(np.int32(exponent[j]))) << 52
    for j in range(len(out)):
        out[j] *= exponent[j]


@_jit
def _squared_distances(a: Array, i: int, b: Array, start: int, out: Array) -> None:
    for j in range(len(out)):
        out[j] = 0.0
    for k in range(len(a)):
        here, there = a[k, i], b[k, start:]
        for j in range(len(out)):
            out[j] += (here - there[j]) ** 2


@_jit
def _row(form: Array, a: Array, i: int, b: Array, start: int, out: Array, work: Array) -> None:
    """Multiply ``out`` by the correlations of point ``i`` of ``a`` with the points of ``b`` from ``start`` on."""
    by_factor, power, stretch, linear, square = form[0], form[1], form[2], form[3], form[4]
    if by_factor:
        for j in range(len(out)):
            work[j] = 0.0
        for k in range(len(a)):
            here, there = a[k, i], b[k, start:]
            for j in range(len(out)):
                s = stretch * abs(here - there[j])
                work[j] += s
                out[j] *= 1 + s * (linear + square * s)
    else:
        _squared_distances(a, i, b, start, work)
        if power == 1:
            for j in range(len(out)):
                work[j] = math.sqrt(work[j])
        for j in range(len(out)):
            s = stretch * work[j]
            work[j] = s
            out[j] *= 1 + s * (linear + square * s)
    _decay(work, out)


@_jit
def cross(form: Array, a: Array, a_std: Array, b: Array, b_std: Array) -> Array:
    """Covariances between two sets of points with these standard deviations, (len a, len b)."""
    out, work = np.empty((len(a_std), len(b_std))), np.empty(len(b_std))
    for i in range(len(a_std)):
        row = out[i]
        for j in range(len(row)):
            row[j] = a_std[i] * b_std[j]
        _row(form, a, i, b, 0, row, work)
    return out


@_jit
def upper_triangle(form: Array, x: Array, std: Array, diagonal: Array) -> Array:
    """The covariances of points with each other, with ``diagonal`` added, and zeros below it."""
    n = len(std)
    out, work = np.zeros((n, n)), np.empty(n)
    for i in range(n):
        row, others = out[i, i:], std[i:]
        for j in range(len(row)):
            row[j] = std[i] * others[j]
        _row(form, x, i, x, i, row, work[i:])
        out[i, i] += diagonal[i]
    return out


@_jit
def _fall(s: float, linear: float, square: float) -> float:
    """−∂ log k / ∂s."""
    return 1 - (linear + 2 * square * s) / (1 + s * (linear + square * s))


@_jit
def coordinate_gradient(form: Array, x: Array, weights: Array) -> Array:
    """The derivative of Σ weights[i, j] log k(i, j), over i < j, by each coordinate of each point: (d, n)."""
    by_factor, power, stretch, linear, square = form[0], form[1], form[2], form[3], form[4]
    d, n = x.shape
    gradient, buffer = np.zeros((d, n)), np.empty(n)
    for i in range(n - 1):
        weight, pull = weights[i, i + 1 :], buffer[i + 1 :]
        if not by_factor:
            _squared_distances(x, i, x, i + 1, pull)
            if power == 1:
                for j in range(len(pull)):
                    distance = max(math.sqrt(pull[j]), _TOUCHING)
                    pull[j] = weight[j] * _fall(stretch * distance, linear, square) * stretch / distance
            else:
                for j in range(len(pull)):
                    pull[j] = weight[j] * _fall(stretch * pull[j], linear, square) * 2 * stretch
        for k in range(d):
            here, there, theirs, total = x[k, i], x[k, i + 1 :], gradient[k, i + 1 :], 0.0
            if by_factor:
                for j in range(len(pull)):
                    gap = here - there[j]
                    force = weight[j] * math.copysign(stretch, gap) * _fall(stretch * abs(gap), linear, square)
                    theirs[j] += force
                    total += force
            else:
                for j in range(len(pull)):
                    force = pull[j] * (here - there[j])
                    theirs[j] += force
                    total += force
            gradient[k, i] -= total
    return gradient


@_jit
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
