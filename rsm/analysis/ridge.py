"""Ridge analysis: the stationary points of a quadratic on spheres around a focus (Dahlem 2010, eqs. 2.36-2.40)."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize.elementwise import find_root

from rsm.analysis.canonical import Form
from rsm.checks import Array, as_numbers, check_choice, check_count
from rsm.errors import InputError

_REACH = 200.0  # μ is sought from e⁻²⁰⁰ to e²⁰⁰ away from an eigenvalue
_TILT = 1e-30  # of the surface's size
_SHORT_OF_POLE = 1e-15  # of a gap between eigenvalues: at its far end the point is infinite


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
    pull = np.where(np.abs(pull) < _TILT * size, _TILT, pull / size)
    pole, side = secondary // 2, -1 if secondary % 2 else 1
    gaps = (values[..., pole, None] - values)[..., None, :] / size

    def point(log_distance: Array) -> Array:
        """w where μ lies this far from its nearest eigenvalue, which keeps full precision close to it."""
        return pull / (gaps + side * np.exp(log_distance)[..., None])

    near = np.full((*values.shape[:-1], len(radii)), -_REACH)
    far = -near
    if secondary:  # the two paths in a gap meet where the radius is least
        width = np.maximum(np.abs(gaps[..., pole - side]), np.exp(-_REACH / 2)) * (1 - _SHORT_OF_POLE)
        far = _root(lambda t: np.arctan(side * (point(t) ** 3 / pull).sum(-1)), near, np.log(width) + 0 * near)
    found = point(_root(lambda t: np.arctan(np.linalg.norm(point(t), axis=-1) - radii), near, far))
    if secondary:
        found[np.linalg.norm(found, axis=-1) > radii * (1 + 1e-6)] = np.nan
    else:
        found[..., radii == 0, :] = 0
    return focus + found @ vectors.swapaxes(-1, -2)


def _root(falling: Callable[[Array], Array], low: Array, high: Array) -> Array:
    """Where a function of a whole array falls through 0, for each element; ``high`` where it never does."""

    def for_some(values: Array, positions: np.ndarray) -> Array:
        whole = high.copy()
        whole.flat[positions] = values
        return falling(whole).flat[positions]

    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        found = find_root(for_some, (low.ravel(), high.ravel()), args=(np.arange(low.size),))
    return np.where(found.success, found.x, high.ravel()).reshape(low.shape)
