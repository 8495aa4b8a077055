"""Bayesian stochastic Kriging. `kriging.Kriging` is the public face, and `fitting.fit` the way in for the package.

Glossary
--------
site        A distinct setting on the unit cube. There are ``n``, each with ``d`` factors.
x, points   The sites, (n, d); other places to predict at, (m, d).
surrogate   A posterior over the mean response: one smooth surface (a mixture), or two regimes with a gap between.
likelihood  How runs scatter about their mean. It sums them up as normal values z, with the variances ``noise``.
sharing     How the noise of runs on one seed goes together.
link        The map from the latent process z to the mean response.
structure   A kernel, a trend and a geometry. The trend's terms at the sites are the ``basis``, F.
parameters  Logs of the d length scales and of the variance, a geometry's own, and the log of any noise multiplier.
Σ           The process's covariance at the sites + that of their errors = L Lᵀ.
candidate   One structure under one link, with the mode and curvature of its posterior.
family      The candidates that share a link and a geometry.
component   One candidate at one value of its parameters.
wary        A mixture that also allows for what falls between the runs. The gap uses it.
"""
