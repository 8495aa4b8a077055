"""One run's variance as a smooth function of the setting."""

from dataclasses import dataclass

import numpy as np
from scipy.special import digamma, polygamma

from rsm.checks import Array
from rsm.model.posterior import Posterior
from rsm.model.process import Process
from rsm.model.trend import Trend

_NEWTON_STEPS = 4


@dataclass(frozen=True)
class Noise:
    """``level`` times the exponential of a second process, if there is one."""

    level: float
    process: Process | None = None

    def __call__(self, points: Array) -> Array:
        if self.process is None:
            return np.full(len(points), self.level)
        mean, variance = self.process.moments(points)
        return self.level * np.exp(mean + np.minimum(variance, 1) / 2)


def log_variance_process(x: Array, z: Array, noise: Array, parameters: Array) -> Process:
    """The process under `Noise`."""
    return Process(Posterior("matern52", x, z, noise, 0, Trend("constant", x)), parameters)


def smooth(x: Array, variance: Array, half_freedom: Array, like: Noise | None = None) -> Noise:
    """Smooth variance estimates s² that each have 2h degrees of freedom. Sites with h = 0 only borrow.

    log s² − ψ(h) + log h is unbiased for the log variance and has variance ψ′(h). That normal approximation sets the
    parameters, unless ``like`` gives them. Newton's method then moves to the mode under the exact gamma likelihood,
    which uses few replicates better and does not need normal runs to find their variance.
    """
    used = half_freedom > 1e-3
    x, variance, half = x[used], variance[used], half_freedom[used]
    if not variance.any():
        return Noise(0.0)
    if len(x) < 3:
        return Noise(float(np.average(variance, weights=half)))
    real = variance > 1e-20 * variance.max()
    variance = np.where(real, variance, 0.1 * variance[real].min())
    level, shape = float(np.exp(np.log(variance).mean())), np.maximum(half, 0.5)
    z, noise = np.log(variance / level) - digamma(shape) + np.log(shape), polygamma(1, shape) * shape / half
    if like and like.process:
        parameters = like.process.parameters
    else:
        # The multiplier lets heavy-tailed runs scatter s² more than normal ones would.
        parameters = Posterior("matern52", x, z, noise, 0.3, Trend("constant", x)).mode()[:-1]
    process = log_variance_process(x, z, noise, parameters)
    for _ in range(_NEWTON_STEPS):
        fitted = process.posterior.z - process.posterior.noise * process.solution.weights
        ratio = variance / level * np.exp(-fitted)
        curvature = np.maximum(ratio, 1)
        process = log_variance_process(x, fitted + (ratio - 1) / curvature, 1 / (half * curvature), parameters)
    return Noise(level, process)
