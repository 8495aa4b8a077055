"""Correlation functions. All of the package's compiled code is in this file, so its cache cannot go stale.

Compiled functions take coordinates already divided by the length scales, one row per factor: (d, n).
"""

import contextlib
import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from rsm.checks import Array

KERNELS = ("matern52", "gaussian", "matern32", "matern52_product", "matern32_product")
_RADIAL_52, _GAUSSIAN, _RADIAL_32, _PRODUCT_52, _PRODUCT_32 = range(5)
_ROOT_3, _ROOT_5 = math.sqrt(3), math.sqrt(5)
_TAYLOR = tuple(1 / math.factorial(k) for k in range(13, -1, -1))


def _jit(function: Callable[..., Any]) -> Any:
    compiled: Any = numba.njit(nogil=True, error_model="numpy", fastmath={"contract", "reassoc", "nsz", "arcp"})(
        function
    )
    with contextlib.suppress(RuntimeError):  # nowhere to write: compile in each process
        compiled.enable_caching()
    return compiled


def scaled(points: Array, length_scales: Array) -> Array:
    """Points (m, d) in the form that the compiled functions take."""
    return np.ascontiguousarray((points / length_scales).T)


@_jit
def _decay(exponent: Array, out: Array) -> None:
    """``out *= exp(-exponent)``, in a form that vectorises, as the C library's does not. Overwrites ``exponent``."""
    bits = exponent.view(np.int64)
    for j in range(len(out)):
        value = min(exponent[j], 200.0)  # smaller results would breed subnormal numbers, which are slow
        halvings = np.int32(value * 1.4426950408889634 + 0.5)
        rest, series = halvings * 0.6931471805599453 - value, 0.0
        for coefficient in numba.literal_unroll(_TAYLOR):
            series = series * rest + coefficient
        out[j] *= series
        exponent[j] = halvings
    for j in range(len(out)):
        bits[j] = (1023 - np.int64(np.int32(exponent[j]))) << 52
    for j in range(len(out)):
        out[j] *= exponent[j]


@_jit
def _row(code: int, a: Array, i: int, b: Array, start: int, variance: float, out: Array, work: Array) -> None:
    """Covariances of point ``i`` of ``a`` with the points of ``b`` from ``start`` on."""
    size = len(out)
    for j in range(size):
        out[j], work[j] = variance, 0.0
    for k in range(len(a)):
        here, there = a[k, i], b[k, start:]
        if code == _PRODUCT_52:
            for j in range(size):
                s = _ROOT_5 * abs(here - there[j])
                work[j] += s
                out[j] *= 1 + s + s * s / 3
        elif code == _PRODUCT_32:
            for j in range(size):
                s = _ROOT_3 * abs(here - there[j])
                work[j] += s
                out[j] *= 1 + s
        else:
            for j in range(size):
                work[j] += 0.5 * (here - there[j]) ** 2
    if code in (_RADIAL_52, _RADIAL_32):
        stretch, square = (10.0, 1 / 3) if code == _RADIAL_52 else (6.0, 0.0)
        for j in range(size):
            s = math.sqrt(stretch * work[j])
            work[j] = s
            out[j] *= 1 + s + square * s * s
    _decay(work, out)


@_jit
def cross(code: int, a: Array, b: Array, variance: float) -> Array:
    """Covariances between two sets of points, (len a, len b)."""
    out, work = np.empty((a.shape[1], b.shape[1])), np.empty(b.shape[1])
    for i in range(a.shape[1]):
        _row(code, a, i, b, 0, variance, out[i], work)
    return out


@_jit
def covariance(code: int, x: Array, variance: float, diagonal: Array) -> Array:
    """The upper triangle of Σ, with zeros below."""
    n = x.shape[1]
    out, work = np.zeros((n, n)), np.empty(n)
    for i in range(n):
        _row(code, x, i, x, i, variance, out[i, i:], work[i:])
        out[i, i] += diagonal[i]
    return out


@_jit
def length_gradient(code: int, x: Array, weighted: Array) -> Array:
    """Sum over i < j of ``weighted[i, j]`` times the derivative of log k(i, j) by each log length scale."""
    d, n = x.shape
    gradient, work = np.zeros(d), np.empty(n)
    for i in range(n - 1):
        weight, size = weighted[i, i + 1 :], n - i - 1
        if code in (_RADIAL_52, _RADIAL_32):
            for j in range(size):
                work[j] = 0.0
            for k in range(d):
                here, there = x[k, i], x[k, i + 1 :]
                for j in range(size):
                    work[j] += (here - there[j]) ** 2
            for j in range(size):
                s = math.sqrt((5.0 if code == _RADIAL_52 else 3.0) * work[j])
                work[j] = weight[j] * (5 * (1 + s) / (3 + 3 * s + s * s) if code == _RADIAL_52 else 3 / (1 + s))
            weight = work[:size]
        for k in range(d):
            here, there, total = x[k, i], x[k, i + 1 :], 0.0
            if code == _PRODUCT_52:
                for j in range(size):
                    s = _ROOT_5 * abs(here - there[j])
                    total += weight[j] * s * s * (1 + s) / (3 + 3 * s + s * s)
            elif code == _PRODUCT_32:
                for j in range(size):
                    s = _ROOT_3 * abs(here - there[j])
                    total += weight[j] * s * s / (1 + s)
            else:
                for j in range(size):
                    total += weight[j] * (here - there[j]) ** 2
            gradient[k] += total
    return gradient


def frequencies(kernel: str, count: int, d: int, rng: np.random.Generator) -> Array:
    """Draws from the kernel's spectral density at unit length scales, (d, count): normal, or Student's t."""
    normal = rng.standard_normal((d, count))
    if kernel == "gaussian":
        return normal
    freedom = 5 if "52" in kernel else 3
    return normal / np.sqrt(rng.chisquare(freedom, (d if "product" in kernel else 1, count)) / freedom)
