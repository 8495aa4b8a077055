"""Polynomial trends."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from rsm.checks import Array
from rsm.gp import priors
from rsm.gp.frame import Frame

TRENDS = ("constant", "linear", "quadratic")
MOST_TERMS = 70  # a quadratic in 10 factors; more would cost more than the process
_SPANNED = 1e-6  # what is left of a column, per row, once others explain it


_pairs = cache(np.triu_indices)


def _padded(coded: Array) -> Array:
    """With a column of ones first. The products of these columns' `_pairs` are the terms of a quadratic."""
    return np.column_stack([np.ones(len(coded)), coded])


def _term_count(degree: int, columns: int) -> int:
    return math.comb(columns + degree, degree)


def polynomial(coded: Array, degree: int) -> Array:
    """The constant, then each factor, then each product in the order of ``triu_indices``: (m, terms)."""
    count = _term_count(degree, coded.shape[1])
    return Trend(degree, list(range(count)), np.zeros(count))(coded)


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

    def chain(self, coded: Array, by_term: Array) -> Array:
        """Derivatives by the coded factors, (m, d), from those by the terms."""
        first, second = (columns[self.terms] for columns in _pairs(coded.shape[1] + 1))
        padded, picks = _padded(coded), np.eye(coded.shape[1] + 1)[:, 1:]
        return (by_term * padded[:, second]) @ picks[first] + (by_term * padded[:, first]) @ picks[second]

    def __call__(self, coded: Array) -> Array:
        """The terms at points coded to ±1, (m, terms)."""
        (first, second), padded = _pairs(coded.shape[1] + 1), _padded(coded)
        return padded[:, first[self.terms]] * padded[:, second[self.terms]]
