"""How well the model predicts sites that it has not seen (Dahlem 2010, eqs. 2.18-2.20)."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtr, ndtri

from rsm.checks import Array
from rsm.model.regimes.base import main_surface
from rsm.model.sites import root_mean_square, spread_of
from rsm.model.surrogate import Surrogate

_SMALLEST_TAIL = 1e-15  # as close to 1 as a probability can be told from it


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


def assess(model: Surrogate) -> Assessment:
    """Leave each site out in closed form, under each component. Runs beyond a gap would only flatter R²."""
    mixture = main_surface(model)
    sites, moments, ranks = mixture.sites, [], []
    for component in mixture.components:
        link, (_, z, noise) = component.seen.link, component.process.values
        mean, variance = component.process.left_out()
        moments.append(link.moments(mean, variance))
        ranks.append(ndtr((z - mean) / np.sqrt(variance + component.process.multiplier * noise)))
    predicted, model_std = mixture.pool(moments)
    noise_std = (sites.std if sites.known else mixture.run_std(sites.x)) / np.sqrt(sites.count)
    residuals = ndtri(np.clip(mixture.weights @ np.array(ranks), _SMALLEST_TAIL, 1 - _SMALLEST_TAIL))
    rmse = float(root_mean_square(sites.mean - predicted))
    logged = mixture.weights @ [c.seen.link.label == "log" for c in mixture.components] > 0.5 and sites.mean.all()
    logs = np.log(np.abs([sites.mean, predicted]).clip(np.finfo(float).tiny)) if logged else None
    return Assessment(
        press=sum_of_squares(sites.mean - predicted),
        rmse=rmse,
        r2=explained(sites.mean - predicted, sites.mean),
        r2_ceiling=max(0.0, explained(noise_std, sites.mean)),
        r2_log=None if logs is None else explained(logs[0] - logs[1], logs[0]),
        coverage=float(np.mean(np.abs(residuals) <= ndtri(0.975))),
        observed=sites.mean,
        predicted=predicted,
        std=np.hypot(model_std, noise_std),
        residuals=residuals,
    )


def sum_of_squares(errors: Array) -> float:
    """Infinite where no float can hold it."""
    size = float(root_mean_square(errors))
    return len(errors) * size * size


def explained(errors: Array, values: Array) -> float:
    """R²; 1 for a constant response, which leaves nothing to explain."""
    return float(1 - (root_mean_square(errors) / spread_of(values)) ** 2) if np.ptp(values) else 1.0
