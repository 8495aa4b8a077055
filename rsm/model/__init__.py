"""Bayesian stochastic Kriging. `rsm.kriging.model.Kriging` is the public face; the rest is its mathematics.

Glossary
--------
site        A distinct setting on the unit cube. There are ``n``, each with ``d`` factors.
x, points   The sites, (n, d); other places to predict at, (m, d).
link        What is modelled: the mean response ("identity") or its logarithm ("log").
z           The site means through the link, standardised, (n,).
noise       The variance of each z, (n,).
basis       The trend's terms at the sites, F, (n, p). Its coefficients are integrated out under a flat prior.
parameters  Logs of the d length scales and of the process variance, then of a noise multiplier if that is inferred.
Σ           variance * correlation + diag(noise) = L Lᵀ.
candidate   One kernel with one link, and the mode and curvature of its posterior.
component   One candidate at one value of its parameters. Predictions are a mixture of components.
"""
