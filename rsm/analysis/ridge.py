"""Ridge analysis: the stationary points of a quadratic on spheres around a focus (Dahlem 2010, eqs. 2.36-2.40)."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rsm.analysis.canonical import Form
from rsm.checks import Array, as_numbers, check_choice, check_count
from rsm.errors import InputError


def ridge_path(form: Form, radii: Any, goal: str, focus: Array, secondary: int = 0) -> Array:
    """The path's points, (..., radius, d).

    On the principal axes a point is wᵢ = gᵢ / (μ − λᵢ), with g half the slope at the focus. The maximum path has μ
    above every eigenvalue. Each gap between eigenvalues holds two secondary paths, numbered from the top, which exist
    only beyond some radius and are NaN within it. The minimum paths are those of the negated surface.
    """
    check_choice("goal", goal, ("minimize", "maximize"))
    radii = as_numbers("radii", radii)
    if radii.ndim != 1 or (radii < 0).any():
        raise InputError(f"radii must be a list of distances of 0 or more, got {radii}")
    if check_count("secondary", secondary, 0) > 2 * len(focus) - 2:
        raise InputError(f"{len(focus)} factors have {2 * len(focus) - 2} secondary paths, got secondary={secondary}")
    local, sign = form.about(focus), 1 if goal == "maximize" else -1
    values, vectors = Form(local.constant, local.slope, sign * local.curvature).axes()
    pull = sign * np.einsum("...i,...ij->...j", local.slope, vectors)[..., None, :] / 2
    size = np.maximum(np.abs(values).max(-1)[..., None, None], np.abs(pull).max(-1, keepdims=True))
    size = np.where(size > 0, size, 1)
    # Where the slope is orthogonal to an axis, μ meets its eigenvalue. The slightest tilt picks one of the two answers.
    pull = np.where(np.abs(pull) < 1e-30 * size, 1e-30, pull / size)
    pole, side = secondary // 2, -1 if secondary % 2 else 1
    gaps = (values[..., pole, None] - values)[..., None, :] / size

    def point(log_distance: Array) -> Array:
        """w where μ lies this far from its nearest eigenvalue, which keeps full precision close to it."""
        return pull / (gaps + side * np.exp(log_distance)[..., None])

    near = np.full((*values.shape[:-1], len(radii)), -200.0)
    far = -near
    if secondary:
        width = np.maximum(np.abs(gaps[..., pole - side]), 1e-80)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            far = _bisect(lambda t: side * (point(t) ** 3 / pull).sum(-1) > 0, near, np.log(width) + 0 * near)
    found = point(_bisect(lambda t: np.linalg.norm(point(t), axis=-1) > radii, near, far))
    if secondary:
        found[np.linalg.norm(found, axis=-1) > radii * (1 + 1e-6)] = np.nan
    else:
        found[..., radii == 0, :] = 0
    return focus + found @ vectors.swapaxes(-1, -2)


def _bisect(beyond: Callable[[Array], np.ndarray], low: Array, high: Array) -> Array:
    """Where ``beyond`` turns false, for many brackets at once."""
    for _ in range(60):
        middle = (low + high) / 2
        further = beyond(middle)
        low, high = np.where(further, middle, low), np.where(further, high, middle)
    return low
