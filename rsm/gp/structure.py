"""A Gaussian process before any data: its kernel, geometry and trend, and the prior of its parameters."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rsm.checks import Array
from rsm.gp import priors
from rsm.gp.covariance import GEOMETRIES, Covariance, Placed
from rsm.gp.edges import Steps
from rsm.gp.frame import Frame
from rsm.gp.kernels import Kernel
from rsm.gp.trend import Trend


class Layout:
    """Named parameters as the parts of one vector, each with a normal prior for each of its entries."""

    def __init__(self, by_name: Mapping[str, list[priors.Normal]]) -> None:
        self.priors, self.slices, start = dict(by_name), dict[str, slice](), 0
        for name, entries in by_name.items():
            self.slices[name], start = slice(start, start + len(entries)), start + len(entries)
        self.mean, self.std = np.array([prior for entries in by_name.values() for prior in entries], float).T

    def __len__(self) -> int:
        return len(self.mean)

    def named(self, vector: Array) -> dict[str, Array]:
        """The parts of a vector."""
        return {name: vector[part] for name, part in self.slices.items()}

    def vector(self, named: Mapping[str, Array | float]) -> Array:
        """With the parts that are given, and the priors' means for the others."""
        vector = self.mean.copy()
        for name in self.slices.keys() & named.keys():
            vector[self.slices[name]] = named[name]
        return vector


@dataclass(frozen=True)
class Structure:
    """All of a process but its parameters. One that is ``exact`` shuns inducing points wherever it can.

    With ``alike``, the factors' length scales are expected to be similar, and so are their bends. Many free ones would
    fit the noise. If ``detail`` is not 0, the process has a `Detail` whose variance is expected to be about that.
    """

    kernel: Kernel
    trend: Trend
    frame: Frame
    geometry: str = "even"
    exact: bool = False
    alike: bool = False
    steps: Steps | None = None
    detail: float = 0.0

    @cached_property
    def stiffness(self) -> Array:
        """`Trend.stiffness`, and then that of each step's height."""
        steps = len(self.steps.log_odds) if self.steps else 0
        return np.concatenate([self.trend.stiffness, np.full(steps, 1 / priors.STEP_STD)])

    @cached_property
    def layout(self) -> Layout:
        """Its parameters, which `Covariance` describes."""
        widths, length = self.frame.width, priors.log_length(len(self.frame.width))
        length_std = priors.ALIKE_LENGTH_STD if self.alike else length.std
        by_name = {
            "log_length_scales": [priors.Normal(length.mean + log_width, length_std) for log_width in np.log(widths)],
            "log_variance": [priors.LOG_VARIANCE_ABOUT_TREND if self.trend.stiffness.any() else priors.LOG_VARIANCE],
        }
        for name in GEOMETRIES[self.geometry]:
            by_name[name] = [priors.GEOMETRY[name]] * (sum(self.frame.levels) if name == "places" else len(widths))
        if self.detail:
            by_name["log_detail"] = priors.log_detail(self.detail, len(widths))
        return Layout(by_name | {name: [prior] for name, prior in self.kernel.priors.items()})

    def prior_correlation(self, layout: Layout) -> Array:
        """Of all parameters in a layout that has this structure's."""
        correlation = np.zeros((len(layout),) * 2)
        for name in layout.slices.keys() & priors.ALIKE_CORRELATION.keys() if self.alike else []:
            correlation[layout.slices[name], layout.slices[name]] = priors.ALIKE_CORRELATION[name]
        np.fill_diagonal(correlation, 1)
        return correlation

    def at_draw(self, draw: int) -> "Structure":
        """With that draw of any steps' edges."""
        return replace(self, steps=self.steps._replace(chosen=draw)) if self.steps else self

    def covariance(self, parameters: Array) -> Covariance:
        """The covariance function, for a vector that begins with this structure's parameters."""
        return Covariance(self.kernel, self.frame, self.layout.named(parameters))

    def basis(self, features: Array, placed: Placed) -> Array:
        """The trend's terms and then any steps, F: (m, terms)."""
        terms = self.trend(placed.warped)
        return np.hstack([terms, self.steps.basis(features[: len(self.frame.width)].T)]) if self.steps else terms
