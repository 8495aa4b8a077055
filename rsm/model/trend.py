"""Polynomial trends."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from rsm.checks import Array
from rsm.model import priors

TRENDS = ("constant", "linear", "quadratic")
_SPANNED = 1e-6  # what is left of a column, per row, once others explain it


def polynomial(coded: Array, degree: int) -> Array:
    """The constant, then each factor, then each product in the order of ``triu_indices``: (m, terms)."""
    terms = [np.ones((len(coded), 1))]
    if degree >= 1:
        terms.append(coded)
    if degree >= 2:
        first, second = _pairs(coded.shape[1])
        terms.append(coded[:, first] * coded[:, second])
    return np.hstack(terms)


_pairs = cache(np.triu_indices)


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
    def weighed(cls, degree: int, d: int, level_std: float = np.inf) -> "Trend":
        """A trend with proper priors, so that its evidence can be compared with another's."""
        count = polynomial(np.zeros((1, d)), degree).shape[1]
        spreads = np.r_[level_std, np.full(count - 1, priors.coefficient_std(d))]
        return cls(degree, list(range(count)), 1 / spreads)

    def separable(self, d: int) -> "Trend":
        """Without the products of different factors, which grow as d²."""
        first, second = _pairs(d)
        products = set((1 + d + np.flatnonzero(first != second)).tolist())
        kept = [position for position, term in enumerate(self.terms) if term not in products]
        return Trend(self.degree, [self.terms[position] for position in kept], self.stiffness[kept])

    def chain(self, coded: Array, by_term: Array) -> Array:
        """Derivatives by the coded factors, (m, d), from those by the terms."""
        first, second = (columns[self.terms] for columns in _pairs(coded.shape[1] + 1))
        padded, picks = np.column_stack([np.ones(len(coded)), coded]), np.eye(coded.shape[1] + 1)[:, 1:]
        return (by_term * padded[:, second]) @ picks[first] + (by_term * padded[:, first]) @ picks[second]

    def __call__(self, coded: Array) -> Array:
        """The terms at points coded to ±1, (m, terms)."""
        first, second = _pairs(coded.shape[1] + 1)  # with a column of ones first, these pairs are `polynomial`'s terms
        padded = np.column_stack([np.ones(len(coded)), coded])
        return padded[:, first[self.terms]] * padded[:, second[self.terms]]
