"""The classical second-order response surface."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from scipy.special import fdtrc

from rsm.analysis.canonical import KINDS, Canonical, Form
from rsm.analysis.ridge import ridge_path
from rsm.checks import Array, as_numbers, as_runs, by_name
from rsm.errors import InputError
from rsm.gp.trend import independent_terms, polynomial
from rsm.model.assessment import explained, sum_of_squares

_NO_ROOM = 1e-10  # 1 − leverage at which a run alone decides a term, and cannot be left out
_ROUNDING = 1e-20  # of the sum of squares: replicates that scatter less are identical


class LackOfFit(NamedTuple):
    """The F test of the model's misfit against the scatter of replicates. A small ``p_value`` rejects the quadratic."""

    f: float
    p_value: float
    freedom: int
    pure_error_freedom: int


@dataclass(frozen=True)
class Quadratic:
    """A full quadratic fitted by least squares, in the units of the ``X`` that `fit` was given.

    Attributes
    ----------
    form
        ``constant``, ``slope`` and ``curvature`` of y = c + bᵀx + xᵀBx, for the first block.
    block_effects
        Each block's offset from the first.
    r2, press
        R², and the sum of squared leave-one-run-out errors.
    lack_of_fit
        ``None`` without replicates, or without more settings than terms.
    """

    factors: list[str]
    form: Form
    block_effects: dict[Any, float]
    r2: float
    press: float
    lack_of_fit: LackOfFit | None
    _coded: Form = field(repr=False)
    _centre: Array = field(repr=False)
    _half: Array = field(repr=False)
    _is_named: bool = field(repr=False)

    @classmethod
    def fit(cls, X: Any, y: Any, *, blocks: Any = None) -> "Quadratic":
        """Fit to ``X`` (runs, factors) and ``y``. ``blocks`` labels batches of runs that may differ by a constant."""
        names, points, values = as_runs(X, y)
        labels, block = block_numbers(blocks, len(values))
        centre, half = (points.max(0) + points.min(0)) / 2, np.ptp(points, axis=0) / 2
        terms = polynomial((points - centre) / np.where(half > 0, half, 1), 2)
        basis = np.hstack([terms, block[:, None] == np.arange(1, len(labels))])
        if (rank := len(independent_terms(basis))) < basis.shape[1]:
            raise InputError(
                f"these runs determine only {rank} of the quadratic's {basis.shape[1]} terms; "
                "give each factor at least three levels, and vary the factors independently"
            )
        orthonormal, triangle = np.linalg.qr(basis)
        centred = values - values.mean()
        coefficients = np.linalg.solve(triangle, orthonormal.T @ centred)
        residuals, room = centred - basis @ coefficients, 1 - np.square(orthonormal).sum(1)
        coefficients[0] += values.mean()
        coded = Form.from_coefficients(coefficients[: terms.shape[1]], len(names))
        form = Form(coded.constant, coded.slope / half, coded.curvature / np.outer(half, half)).about(-centre)
        return cls(
            names,
            form,
            dict(zip(labels, [0.0, *coefficients[terms.shape[1] :].tolist()], strict=True))
            if blocks is not None
            else {},
            explained(residuals, values),
            sum_of_squares(residuals / room) if room.min() > _NO_ROOM else np.inf,
            _lack_of_fit(np.column_stack([points, block]), residuals / (np.abs(residuals).max() or 1), rank),
            coded,
            centre,
            half,
            hasattr(X, "columns"),
        )

    def predict(self, X: Any) -> Array:
        """The fitted response for the first block, shape (points,)."""
        points = as_numbers("X", by_name(X, self.factors) if self._is_named else X)
        if points.ndim == 1 and len(self.factors) == 1:
            points = points[:, None]
        if points.shape[-1] != len(self.factors):
            raise InputError(
                f"X must have one column for each of {len(self.factors)} factors, got shape {points.shape}"
            )
        return self._coded((np.atleast_2d(points) - self._centre) / self._half)

    def canonical(self) -> Canonical:
        """The stationary point and the principal axes. ``kind`` is judged with the data's range coded to ±1."""
        coded = self._coded.stationary_point()
        return Canonical(
            self._centre + self._half * coded,
            float(self._coded(coded[None])[0]),
            *self.form.axes(),
            KINDS[int(self._coded.kind())],
            bool((np.abs(coded) <= 1).all()),
        )

    def ridge(self, radii: Any, *, goal: str, focus: Any = None, secondary: int = 0) -> xr.Dataset:
        """The best point at each distance from ``focus``: ``x`` (radius × factor) and ``response``.

        ``focus`` defaults to the origin for coded data, which surrounds it, and else to the middle of the data.
        ``secondary=1, 2, …`` gives the other stationary paths, counted from the best; NaN where none exists.
        """
        if focus is None:
            focus = 0 * self._centre if (np.abs(self._centre) < self._half / 2).all() else self._centre
        focus = as_numbers("focus", focus)
        if focus.shape != self._centre.shape:
            raise InputError(f"focus needs one value for each of {len(self.factors)} factors, got {focus}")
        path = ridge_path(self.form, radii, goal, focus, secondary)
        return xr.Dataset(
            {
                "x": (("radius", "factor"), path),
                "response": ("radius", self._coded((path - self._centre) / self._half)),
            },
            coords={"radius": as_numbers("radii", radii), "factor": self.factors},
        )


def block_numbers(blocks: Any, runs: int) -> tuple[list[Any], np.ndarray]:
    """The sorted block labels, and each run's position among them."""
    if blocks is None:
        return [None], np.zeros(runs, int)
    blocks = np.asarray(blocks)
    if blocks.shape != (runs,):
        raise InputError(f"blocks needs one label for each of {runs} runs, got shape {blocks.shape}")
    for row, label in enumerate(blocks.tolist()):
        if label is None or label != label:
            raise InputError(f"blocks, row {row}: the label is missing; give every run a block")
    labels, block = np.unique(blocks, return_inverse=True)
    return labels.tolist(), block


def _lack_of_fit(settings: Array, residuals: Array, terms: int) -> LackOfFit | None:
    site = np.unique(settings, axis=0, return_inverse=True)[1].ravel()
    misfit = (np.bincount(site, residuals) / np.bincount(site))[site]
    freedom, pure_freedom = int(site.max() + 1 - terms), int(len(site) - site.max() - 1)
    pure = np.square(residuals - misfit).sum()
    if freedom < 1 or pure_freedom < 1 or pure <= _ROUNDING * (residuals @ residuals):
        return None
    f = float(misfit @ misfit / freedom / (pure / pure_freedom))
    return LackOfFit(f, float(fdtrc(freedom, pure_freedom, f)), freedom, pure_freedom)
