"""How well the model predicts sites that it has not seen (Dahlem 2010, eqs. 2.18-2.20)."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtri

from rsm.checks import Array
from rsm.model.mixture import Mixture


@dataclass(frozen=True)
class Assessment:
    """Leave-one-out results. A site leaves with all its replicates; the parameters stay as they are.

    Attributes
    ----------
    press, rmse
        The sum, and the root of the mean, of the squared errors in the site means.
    r2, r2_ceiling
        Predictive R², and what the true surface would score against these noisy means.
    r2_log
        Predictive R² of the logarithms, where the model mainly uses the log link; else ``None``.
    coverage
        The share of site means inside their 95% predictive intervals.
    observed, predicted, std, residuals : ndarray, shape (sites,)
        Site means, their predictions, the errors' standard deviations, and the errors as standard normal scores.
    """

    press: float
    rmse: float
    r2: float
    r2_ceiling: float
    r2_log: float | None
    coverage: float
    observed: Array = field(repr=False)
    predicted: Array = field(repr=False)
    std: Array = field(repr=False)
    residuals: Array = field(repr=False)


def assess(mixture: Mixture) -> Assessment:
    """Leave each site out in closed form, under each component."""
    sites, moments, ranks = mixture.sites, [], []
    for component in mixture.components:
        seen = component.seen
        error, variance = component.process.leave_one_out()
        noise = component.process.multiplier * seen.noise
        bias = seen.scale * noise / 2 if seen.link == "log" else 0.0
        moments.append(component.moments(seen.z - error - bias, variance))
        ranks.append(component.below(component.response(seen.z), seen.z - error, variance))
    predicted, variance = mixture.pool(moments)
    residuals = ndtri(np.clip(mixture.weights @ np.array(ranks), 1e-15, 1 - 1e-15))
    press = float(np.square(sites.mean - predicted).sum())
    noise_sum = ((sites.variance if sites.known else mixture.run_variance(sites.x)) / sites.count).sum()
    logged = mixture.weights @ [c.seen.link == "log" for c in mixture.components] > 0.5
    logs = np.log(np.abs([sites.mean, predicted]).clip(1e-300)) if logged else None
    return Assessment(
        press=press,
        rmse=float(np.sqrt(press / len(predicted))),
        r2=_explained(press, sites.mean),
        r2_ceiling=max(0.0, _explained(noise_sum, sites.mean)),
        r2_log=None if logs is None else _explained(np.square(logs[0] - logs[1]).sum(), logs[0]),
        coverage=float(np.mean(np.abs(residuals) <= ndtri(0.975))),
        observed=sites.mean,
        predicted=predicted,
        std=np.sqrt(variance),
        residuals=residuals,
    )


def _explained(squared_error: float, values: Array) -> float:
    """R²; 1 for a constant response, which leaves nothing to explain."""
    return float(1 - squared_error / (len(values) * values.var())) if np.ptp(values) else 1.0
