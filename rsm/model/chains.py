"""Run chains until they have converged, within a cap, and say how they did."""

from bisect import bisect
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.special import ndtri

from rsm.checks import Array
from rsm.gp.priors import GEOMETRY
from rsm.gp.trend import TRENDS
from rsm.model.candidate import Candidate
from rsm.model.samplers import SAMPLERS

RHAT, ESS = 1.05, 100
"""Chains count as converged when every R-hat is below the first and every effective sample size above the second."""

_BLOCK, _FEWEST_BLOCKS, _MOST_BLOCKS = 10, 5, 80  # draws of each chain at a time, and how many such blocks are run
_MOST_LENGTHS = 10  # length scales that are drawn one by one; chains of an affordable length could not mix over more

_AT_MODE = {*GEOMETRY, "log_detail"}
"""A geometry's parameters are too many to draw. A detail's would make a gap depend on which few draws are kept."""


@dataclass(frozen=True)
class Diagnostics:
    """The worst parameter's rank-normalised R-hat, bulk effective sample size and autocorrelation time in draws."""

    rhat: float
    ess: float
    autocorrelation_time: float

    @property
    def converged(self) -> bool:
        """Whether the chains agree and hold enough independent draws."""
        return self.rhat < RHAT and self.ess > ESS


def diagnose(draws: Array) -> Diagnostics:
    """Judge draws of shape (chain, draw, parameter)."""
    from arviz_stats.base import array_stats

    if not np.ptp(draws, axis=1).any(1).all():  # a chain that never moved
        return Diagnostics(np.inf, float(len(draws)), float(draws.shape[1]))
    ess = float(array_stats.ess(draws, chain_axis=0, draw_axis=1, method="bulk").min())
    rhat = float(array_stats.rhat(draws, chain_axis=0, draw_axis=1).max())
    return Diagnostics(rhat, ess, draws.shape[0] * draws.shape[1] / ess)


def _sampled_spread(candidate: Candidate) -> Array:
    """Laplace's spread along the directions that chains draw, with the others at their mode: (parameters, directions).

    Where the length scales are too many to draw, they move by one common factor.
    """
    blocks = []
    for name, entries in candidate.posterior.layout.priors.items():
        count = len(entries)
        is_common = name == "log_length_scales" and count > _MOST_LENGTHS
        blocks.append(np.ones((count, 1)) if is_common else np.eye(count)[:, : 0 if name in _AT_MODE else count])
    directions = block_diag(*blocks)
    whitened = np.linalg.solve(candidate.mode.spread, directions)
    values, vectors = np.linalg.eigh(whitened.T @ whitened)
    return directions @ (vectors / np.sqrt(values)) @ vectors.T


class Joint:
    """The posterior over candidates and parameters, on coordinates in which it is nearly standard normal.

    With several candidates the last coordinate picks one: it is cut into slices whose normal probabilities are the
    weights. Each slice's density is 1 at its mode, so a sampler corrects Laplace's approximation in those weights.
    Coordinates that a candidate has no use for are standard normal.
    """

    def __init__(self, candidates: list[Candidate]) -> None:
        self.candidates, weights = candidates, np.array([candidate.weight for candidate in candidates])
        self._spreads = [_sampled_spread(candidate) for candidate in candidates]
        self.size = max(spread.shape[1] for spread in self._spreads) + (len(candidates) > 1)
        self._cuts = ndtri(np.cumsum(weights[:-1]) / weights.sum()).tolist()
        self._offsets = [-candidate.mode.density for candidate in candidates]

    def locate(self, point: Array) -> tuple[int, Array]:
        """The candidate's position and its parameters."""
        index = bisect(self._cuts, point[-1])
        spread = self._spreads[index]
        return index, self.candidates[index].mode.parameters + spread @ point[: spread.shape[1]]

    def __call__(self, point: Array) -> float:
        index, parameters = self.locate(point)
        unused = point[self._spreads[index].shape[1] :]
        return self.candidates[index].posterior(parameters) + self._offsets[index] - float(unused @ unused) / 2


class Chains(NamedTuple):
    """Draws over (chain, draw).

    Attributes
    ----------
    forms
        The kernel, link, trend and geometry of each form, by name.
    chosen
        Each draw's position among those.
    shared
        What all forms have, along a last axis: d log length scales, the log variance and any log noise multiplier.
    diagnostics
        Of those.
    """

    forms: list[list[str]]
    chosen: np.ndarray
    shared: Array
    diagnostics: Diagnostics


def _names(candidate: Candidate) -> list[str]:
    structure = candidate.structure
    return [structure.kernel.name, candidate.seen.link.label, TRENDS[structure.trend.degree], structure.geometry]


def run_chains(candidates: list[Candidate], sampler: str, seed: int) -> tuple[Chains, list[Array]]:
    """The chains, and each candidate's draws of all its parameters, (draws, parameters).

    The cap counts draws and not seconds, so that a seed gives the same answer on a busy machine.
    """
    joint, (sites, d) = Joint(candidates), candidates[0].seen.sites.x.shape
    has_noise = [bool(candidate.posterior.noise_spread) for candidate in candidates]
    chosen, shared, draws = [], [], [list[Array]() for _ in candidates]
    next_check: float = _FEWEST_BLOCKS
    for points in SAMPLERS[sampler](joint, joint.size, _BLOCK, np.random.default_rng(seed), sites):
        chosen.append(np.zeros(points.shape[:2], int))
        shared.append(np.zeros((*points.shape[:2], d + 1 + any(has_noise))))
        for draw in np.ndindex(points.shape[:2]):
            index, parameters = joint.locate(points[draw])
            chosen[-1][draw], shared[-1][draw][: d + 1] = index, parameters[: d + 1]
            if has_noise[index]:
                shared[-1][draw][-1] = parameters[-1]
            draws[index].append(parameters)
        if len(chosen) >= next_check:
            diagnostics = diagnose(np.hstack(shared))
            if diagnostics.converged or len(chosen) >= _MOST_BLOCKS:
                break
            next_check = min(len(chosen) * np.clip(ESS / diagnostics.ess, 1.15, 2), _MOST_BLOCKS)
    chains = Chains(list(map(_names, candidates)), np.hstack(chosen), np.hstack(shared), diagnostics)
    return chains, list(map(np.array, draws))
