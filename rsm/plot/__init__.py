"""Plots of a `Result`, in natural units.

A function that draws one panel takes ``ax=`` and returns the axes. One that draws several takes ``figure=`` and
returns the figure. The leave-one-out and chain plots also take a `Kriging` model.
"""

from rsm.plot.analyses import densities, eigenvalues, leave_one_out, progress, ridge, sobol
from rsm.plot.chains import autocorrelation, autocorrelation_time, running_means, traces
from rsm.plot.decisions import pareto, ranking
from rsm.plot.surfaces import contour, contours, slices, surface

__all__ = [
    "autocorrelation",
    "autocorrelation_time",
    "contour",
    "contours",
    "densities",
    "eigenvalues",
    "leave_one_out",
    "pareto",
    "progress",
    "ranking",
    "ridge",
    "running_means",
    "slices",
    "sobol",
    "surface",
    "traces",
]
