"""Polynomial trends."""

import math
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from rsm.checks import Array
from rsm.gp import loops, priors
from rsm.gp.frame import Frame

TRENDS = ("constant", "linear", "quadratic")
MOST_TERMS = 70  # a quadratic in 10 factors; more would cost more than the process
_SPANNED = 1e-6  # what is left of a column, per row, once others explain it


_pairs = cache(np.triu_indices)


def _term_count(degree: int, columns: int) -> int:
    return math.comb(columns + degree, degree)


def polynomial(coded: Array, degree: int) -> Array:
    """The constant, then each factor, then each product in the order of ``triu_indices``: (m, terms)."""
    count = _term_count(degree, coded.shape[1])
    return Trend(degree, list(range(count)), np.zeros(count))(np.ascontiguousarray(coded.T) / 2)


def independent_terms(basis: Array) -> list[int]:
    """The columns that those before them do not already span."""
    kept, span = [], np.empty((len(basis), 0))
    for index, column in enumerate(basis.T):
        rest = column - span @ (span.T @ column)
        rest -= span @ (span.T @ rest)
        if np.linalg.norm(rest) > _SPANNED * np.sqrt(len(rest)):
            kept.append(index)
            span = np.column_stack([span, rest / np.linalg.norm(rest)])
    return kept


@dataclass(frozen=True)
class Trend:
    """Some ``terms`` of a polynomial. ``stiffness`` is 1 over each coefficient's prior spread, or 0 if that is flat."""

    degree: int
    terms: list[int]
    stiffness: Array

    @classmethod
    def fixed(cls, degree: int, coded: Array) -> "Trend":
        """A trend that the user vouches for: flat priors, on the terms that the sites can tell apart."""
        terms = independent_terms(polynomial(coded, degree))
        return cls(degree, terms, np.zeros(len(terms)))

    @classmethod
    def weighed(cls, degree: int, frame: Frame, level_std: float = np.inf, separable: bool = False) -> "Trend":
        """A trend with proper priors, so that its evidence can be compared with another's.

        A plane has an offset for each level. In a quadratic each level has slopes of its own too, if that is
        affordable. A ``separable`` one has no products of different factors, which grow as d².
        """
        d, count = len(frame.width), sum(frame.levels)
        numeric = np.r_[False, frame.ordered(np.ones(d)) > 0, np.zeros(count, bool)]
        level = np.arange(len(numeric)) > d
        first, second = (columns[: _term_count(degree, d + count)] for columns in _pairs(len(numeric)))
        kept = (first == 0) & ((second == 0) | numeric[second] | level[second])
        kept |= numeric[first] & numeric[second] & ((first == second) | (not separable))
        own_slopes = numeric[first] & level[second] & (not separable)
        terms = np.flatnonzero(kept | (own_slopes & (np.sum(kept | own_slopes) <= MOST_TERMS))).tolist()
        return cls(degree, terms, 1 / np.r_[level_std, np.full(len(terms) - 1, priors.coefficient_std(d))])

    @cached_property
    def _positions(self) -> np.ndarray:
        return np.array(self.terms)

    def _factors_of_terms(self, features: Array) -> tuple[np.ndarray, np.ndarray]:
        first, second = _pairs(len(features) + 1)
        return first[self._positions], second[self._positions]

    def __call__(self, features: Array) -> Array:
        """The terms, (m, terms), for `Frame.features`, which they take as coded to ±1."""
        return loops.monomials(features, *self._factors_of_terms(features)).T

    def slopes(self, features: Array, coefficients: Array) -> Array:
        """The polynomial's derivative by each feature at each point, (features, m)."""
        matrix = np.zeros((len(features) + 1,) * 2)
        matrix[self._factors_of_terms(features)] = coefficients
        matrix += matrix.T
        return 2 * (matrix[1:, :1] + 2 * matrix[1:, 1:] @ features)

    def chain(self, features: Array, by_term: Array) -> Array:
        """Derivatives by the features, (features, m), from those by each term at each point, (m, terms)."""
        first, second = self._factors_of_terms(features)
        padded, picks = np.vstack([np.ones(features.shape[1]), 2 * features]), 2 * np.eye(len(features) + 1)[1:]
        return picks[:, first] @ (by_term.T * padded[second]) + picks[:, second] @ (by_term.T * padded[first])
