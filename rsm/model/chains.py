"""Run chains until they have converged, within a cap, and say how they did."""

from bisect import bisect
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from rsm.checks import Array
from rsm.gp.posterior import Posterior
from rsm.model.forms import Candidate
from rsm.model.samplers import SAMPLERS

RHAT, ESS = 1.05, 100
"""Chains count as converged when every R-hat is below the first and every effective sample size above the second."""

_AMBITION, _CHEAP_SITES = (1.02, 300), 300  # the R-hat and effective sample size sought, up to so many sites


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


def _shared_spread(candidate: Candidate) -> Array:
    """Laplace's spread of the lengths, the variance and the noise, with a geometry's own parameters at their mode.

    Those are too many for chains of any affordable length.
    """
    d = candidate.posterior.values.x.shape[1]
    free = np.flatnonzero(slots(candidate.posterior) <= d + 1)
    precision = np.linalg.inv(candidate.spread @ candidate.spread.T)[np.ix_(free, free)]
    values, vectors = np.linalg.eigh(precision)
    spread = np.zeros((len(candidate.mode), len(free)))
    spread[free] = vectors / np.sqrt(values) @ vectors.T
    return spread


class Joint:
    """The posterior over candidates and parameters, on coordinates in which it is nearly standard normal.

    With several candidates the last coordinate picks one: it is cut into slices whose normal probabilities are the
    weights. Each slice's density is 1 at its mode, so a sampler corrects Laplace's approximation in those weights.
    Coordinates that
    a candidate has no use for are standard normal.
    """

    def __init__(self, candidates: list[Candidate]) -> None:
        self.candidates, weights = candidates, np.array([candidate.weight for candidate in candidates])
        self._spreads = [_shared_spread(candidate) for candidate in candidates]
        self.size = max(spread.shape[1] for spread in self._spreads) + (len(candidates) > 1)
        self._cuts = ndtri(np.cumsum(weights[:-1]) / weights.sum()).tolist()
        self._offsets = [-candidate.posterior(candidate.mode) for candidate in candidates]

    def locate(self, point: Array) -> tuple[int, Array]:
        """The candidate's position and its parameters."""
        index = bisect(self._cuts, point[-1])
        spread = self._spreads[index]
        return index, self.candidates[index].mode + spread @ point[: spread.shape[1]]

    def __call__(self, point: Array) -> float:
        index, parameters = self.locate(point)
        unused = point[self._spreads[index].shape[1] :]
        return self.candidates[index].posterior(parameters) + self._offsets[index] - float(unused @ unused) / 2


class Chains(NamedTuple):
    """Each draw's candidate, (chain, draw), and its parameters, (chain, draw, slot): see `slots`."""

    chosen: np.ndarray
    parameters: Array

    def shared(self, d: int) -> Array:
        """The draws of what all candidates have: d log lengths, the log variance and any log noise multiplier."""
        return self.parameters[..., : d + 1 + bool(self.parameters[..., d + 1].any())]


def slots(posterior: Posterior) -> np.ndarray:
    """Where a posterior's parameters stand in `Chains`: the noise multiplier comes before those of the geometry."""
    d, own = posterior.values.x.shape[1], posterior.structure.prior.shape[1]
    return np.r_[: d + 1, d + 2 : own + 1, [d + 1] * bool(posterior.noise_spread)].astype(int)


def run_chains(joint: Joint, sampler: str, seed: int) -> Chains:
    """Where a likelihood is cheap the chains aim well past `Diagnostics.converged`.

    The cap counts draws and not seconds, so that a seed gives the same answer on a busy machine.
    """
    sites, d = joint.candidates[0].seen.values.x.shape
    block = int(np.clip(1e7 / sites**2, 15, 100))  # draws between checks, fewer where each costs more
    cap = int(np.clip(3e6 / sites**1.5, 60, 2000)) * (1 if sampler == "gibbs" else 2)
    rhat, ess = _AMBITION if sites <= _CHEAP_SITES else (RHAT, ESS)
    places = [slots(candidate.posterior) for candidate in joint.candidates]
    chosen, parameters = [], []
    for points in SAMPLERS[sampler](joint, joint.size, block, np.random.default_rng(seed)):
        chosen.append(np.zeros(points.shape[:2], int))
        parameters.append(np.zeros((*points.shape[:2], max(map(max, places)) + 2)))
        for draw in np.ndindex(points.shape[:2]):
            index, values = joint.locate(points[draw])
            chosen[-1][draw], parameters[-1][draw][places[index]] = index, values
        chains = Chains(np.hstack(chosen), np.hstack(parameters))
        found = diagnose(chains.shared(d))
        if (found.rhat < rhat and found.ess > ess) or len(chosen) * block >= cap:
            break
    return chains
