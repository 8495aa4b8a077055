"""Gaussian processes through normal values. This package knows nothing of runs.

Glossary
--------
x, points   The n sites that have values, (n, d); other places to predict at, (m, d). Both are on the unit cube.
structure   A kernel, a geometry and a trend, with any steps and detail. The trend's terms are the ``basis``, F.
parameters  One vector, whose parts `Structure.layout` names.
Σ           The process's covariance at the sites + that of their errors = L Lᵀ.
Q           The sites' precision once the trend is integrated out: Σ⁻¹ − Σ⁻¹F(FᵀΣ⁻¹F + P)⁻¹FᵀΣ⁻¹.
"""
