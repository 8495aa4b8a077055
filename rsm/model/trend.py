"""Polynomial terms."""

import numpy as np

from rsm.checks import Array

TRENDS = ("constant", "linear", "quadratic")


def polynomial(coded: Array, degree: int) -> Array:
    """The constant, then each factor, then each product in the order of ``triu_indices``: (m, terms)."""
    terms = [np.ones((len(coded), 1))]
    if degree >= 1:
        terms.append(coded)
    if degree >= 2:
        first, second = np.triu_indices(coded.shape[1])
        terms.append(coded[:, first] * coded[:, second])
    return np.hstack(terms)


def independent_terms(basis: Array) -> list[int]:
    """The columns that those before them do not already span."""
    kept, span = [], np.empty((len(basis), 0))
    for index, column in enumerate(basis.T):
        rest = column - span @ (span.T @ column)
        rest -= span @ (span.T @ rest)
        if np.linalg.norm(rest) > 1e-6 * np.sqrt(len(rest)):
            kept.append(index)
            span = np.column_stack([span, rest / np.linalg.norm(rest)])
    return kept


class Trend:
    """The terms of a polynomial on the unit cube that the sites ``x`` can tell apart."""

    def __init__(self, name: str, x: Array) -> None:
        self.name, self.degree = name, TRENDS.index(name)
        self.terms = independent_terms(polynomial(2 * x - 1, self.degree))

    def __call__(self, points: Array) -> Array:
        return polynomial(2 * points - 1, self.degree)[:, self.terms]
