"""Bayesian stochastic Kriging. `kriging.Kriging` is the public face, and `fitting.fit` the way in for the package.

Glossary, beside those of `rsm.gp` and `rsm.observe`
--------
surrogate   A posterior over the mean response: an ensemble, or two groups of runs with a gate between them.
form        One structure under one link. A ``candidate`` is a form with the mode of its parameters' posterior.
member      One form at one value of its parameters.
ensemble    Weighted members, which stand for the posterior of one smooth surface.
split       A value that parts the ordinary runs from far ones.
gate        The chance that a run is a far one, or fails, as a function of its setting.
prediction  What a surrogate says of some points. A ``lookahead`` says how planned runs would sharpen that.
"""
