"""Designs made for a quadratic, with three levels of each factor (Myers, Montgomery and Anderson-Cook 2009, ch. 7)."""

import itertools

import numpy as np

from rsm.checks import Array
from rsm.errors import InputError
from rsm.space.space import Space

_MOST_FACTORS, _MOST_POINTS = 10, 3000
_CENTRES = 3  # runs, which show the noise and any lack of fit
_HALVED = 5  # factors, from which half the corners still separate every product of two


def central_composite(d: int) -> Array:
    """Corners and the centres of the faces, in units of ±1. No point lies outside the ranges."""
    corners = np.array(list(itertools.product([-1, 1], repeat=d)))
    return np.vstack([corners[(corners.prod(1) > 0) | (d < _HALVED)], -np.eye(d), np.eye(d)])


def box_behnken(d: int) -> Array:
    """Each pair of factors at its four corners, with the others in the middle."""
    pairs, signs = itertools.combinations(np.eye(d), 2), list(itertools.product([-1, 1], repeat=2))
    return np.array([a * first + b * second for first, second in pairs for a, b in signs])


KINDS = {"central-composite": (central_composite, 2), "box-behnken": (box_behnken, 3)}
"""Each with the fewest factors that it takes."""


def classical_design(space: Space, kind: str) -> Array:
    """On the unit cube: the design of the numeric factors, at each combination of the choices' levels."""
    (make, fewest), d = KINDS[kind], int(np.sum(~space.labelled))
    if not fewest <= d <= _MOST_FACTORS:
        raise InputError(f"a {kind} design takes {fewest} to {_MOST_FACTORS} numeric factors, got {d}")
    if narrow := [name for name, axis in space.axes.items() if not axis.labelled and axis.count < 3]:
        raise InputError(f"a {kind} design needs three values of {narrow[0]!r}; widen it, or make it a choice")
    numeric = (np.vstack([make(d), np.zeros((_CENTRES, d))]) + 1) / 2
    levels = [np.linspace(0, 1, int(axis.count)) for axis in space.axes.values() if axis.labelled]
    if (size := len(numeric) * np.prod(list(map(len, levels)), dtype=float)) > _MOST_POINTS:
        raise InputError(f"this {kind} design has {size:,.0f} points, past the limit of {_MOST_POINTS:,}")
    points = np.zeros((int(size), len(space)))
    points[:, ~space.labelled] = np.resize(numeric, (len(points), d))
    points[:, space.labelled] = np.repeat(np.array(list(itertools.product(*levels))), len(numeric), axis=0)
    points = space.rounded(points)
    if not (allowed := space.allows(points)).all():
        raise InputError(
            f"a point of the {kind} design breaks the rule {space.broken(points[allowed.argmin()])[0]!r}; "
            "narrow the ranges, or leave --kind out for a design that fills the allowed region"
        )
    return points
