"""Run chains until they have converged, within a cap, and say how they did."""

from dataclasses import dataclass

import numpy as np

from rsm.checks import Array
from rsm.model.candidates import Joint
from rsm.model.samplers import SAMPLERS

RHAT, ESS = 1.05, 100
"""Chains count as converged when every R-hat is below the first and every effective sample size above the second."""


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

    if not np.ptp(draws, axis=1).all():  # a chain that never moved
        return Diagnostics(np.inf, float(len(draws)), float(draws.shape[1]))
    ess = float(array_stats.ess(draws, chain_axis=0, draw_axis=1, method="bulk").min())
    rhat = float(array_stats.rhat(draws, chain_axis=0, draw_axis=1).max())
    return Diagnostics(rhat, ess, draws.shape[0] * draws.shape[1] / ess)


def run_chains(joint: Joint, sampler: str, seed: int) -> tuple[np.ndarray, Array]:
    """Each draw's candidate, (chain, draw), and parameters, (chain, draw, parameter).

    Where a likelihood is cheap the chains aim well past `Diagnostics.converged`. The cap counts draws and not
    seconds, so that a seed gives the same answer on a busy machine.
    """
    sites = len(joint.candidates[0].seen.z)
    block = int(np.clip(4e7 / sites**2, 15, 100))
    cap = int(np.clip(8e6 / sites**1.5, 60, 2000)) * (1 if sampler == "gibbs" else 2)
    rhat, ess = (1.02, 300) if sites <= 400 else (RHAT, ESS)
    chosen, parameters = [], []
    for points in SAMPLERS[sampler](joint, joint.size, block, np.random.default_rng(seed)):
        indices, values = zip(*map(joint.locate, points.reshape(-1, joint.size)), strict=True)
        chosen.append(np.reshape(indices, points.shape[:2]))
        parameters.append(np.reshape(values, (*points.shape[:2], -1)))
        found = diagnose(np.hstack(parameters))
        if (found.rhat < rhat and found.ess > ess) or len(chosen) * block >= cap:
            break
    return np.hstack(chosen), np.hstack(parameters)
