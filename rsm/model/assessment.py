"""How well the model predicts sites that it has not seen (Dahlem 2010, eqs. 2.18-2.20)."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtr, ndtri

from rsm.checks import Array
from rsm.model.ensemble import average, pooled
from rsm.model.member import Member
from rsm.model.surrogate import Surrogate
from rsm.observe.sharing import inverse
from rsm.observe.sites import root_mean_square

_ROUNDING = 1e-6  # of a constant response: what a process's jitter leaves
_SMALLEST_TAIL = 1e-15  # as close to 1 as a probability can be told from it


@dataclass(frozen=True)
class Assessment:
    """Leave-one-out results. A site leaves with all its replicates; the parameters stay as they are.

    Where runs share seeds, a site's mean is net of the noise that the other runs on its seeds reveal. So R² gives no
    credit for predicting a seed's luck. A site that is alone on its seed keeps all its noise and would drown the rest,
    so in R² those that are noisier than most count by their precision.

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
    """Leave each site out in closed form, under each member. Runs beyond a split would only flatter R²."""
    ensemble = model.main
    sites, first = ensemble.sites, ensemble.members[0]
    moments, means, ranks = [], [], []
    for member in ensemble.members:
        seen, (error, total) = member.seen, member.process.surprises
        moments.append(seen.link.moments(*member.process.left_out()))
        means.append(seen.site_means(member.process, moments[-1][0]))
        ranks.append(ndtr(error / np.sqrt(total)))
    (predicted, model_std), observed = (
        pooled(np.array(moments), ensemble.weights),
        average(np.array(means), ensemble.weights),
    )
    if first.seen.sharing:
        std, noise_std = _given_the_other_runs(first)
        weights = np.square(np.minimum(np.median(noise_std) / noise_std, 1))
    else:
        weights = None
        noise_std = (sites.std if sites.known else ensemble.at(sites.x).run_std) / np.sqrt(sites.count)
        std = np.hypot(model_std, noise_std)
    residuals = ndtri(np.clip(ensemble.weights @ np.array(ranks), _SMALLEST_TAIL, 1 - _SMALLEST_TAIL))
    logged = ensemble.weights @ [c.seen.link.label == "log" for c in ensemble.members] > 0.5 and observed.all()
    logs = np.log(np.abs([observed, predicted]).clip(np.finfo(float).tiny)) if logged else None
    return Assessment(
        press=sum_of_squares(observed - predicted),
        rmse=float(root_mean_square(observed - predicted)),
        r2=explained(observed - predicted, observed, weights),
        r2_ceiling=max(0.0, explained(noise_std, observed, weights)),
        r2_log=None if logs is None else explained(logs[0] - logs[1], logs[0], weights),
        coverage=float(np.mean(np.abs(residuals) <= ndtri(0.975))),
        observed=observed,
        predicted=predicted,
        std=std,
        residuals=residuals,
    )


def _given_the_other_runs(member: Member) -> tuple[Array, Array]:
    """The standard deviations of each site's error, and of the part of its noise that no other site shares."""
    process = member.process
    slope = np.exp(member.seen.link.log_slope(process.at_sites()[0]))
    unshared = process.multiplier / inverse(process.values.error_covariance()).diagonal()
    return slope * np.sqrt(process.surprises[1]), slope * np.sqrt(unshared)


def sum_of_squares(errors: Array) -> float:
    """Infinite where no float can hold it."""
    size = float(root_mean_square(errors))
    return len(errors) * size * size


def explained(errors: Array, values: Array, weights: Array | None = None) -> float:
    """R². A constant response leaves nothing to explain, so it scores 1 if it is predicted, and else 0."""
    if not np.ptp(values):
        return float(np.abs(errors).max() <= _ROUNDING * (np.abs(values).max() or 1))
    spread = root_mean_square(values - np.average(values, weights=weights), weights)
    return float(1 - (root_mean_square(errors, weights) / spread) ** 2)
