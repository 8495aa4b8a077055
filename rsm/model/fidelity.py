"""Which of the runs at a lower fidelity help to predict the full ones."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import stats

from rsm.checks import Array
from rsm.model.assessment import Assessment, assess
from rsm.model.surrogate import Surrogate
from rsm.observe.sites import SAME, Sites, spread_of

_FREEDOM = 4  # of Student's law, by which errors are scored so that no one site decides
_CLEARLY = 2.0  # in the log score, by which fewer runs must do better: their parameters are tuned on the scored sites


def at_least(sites: Sites, column: int, rung: float) -> Sites:
    """The runs whose fidelity, in this column, is no lower than a rung."""
    is_kept = sites.x[sites.site, column] >= rung - SAME
    return sites if is_kept.all() else sites.where(is_kept)


def lowest_rung(model: Surrogate, column: int) -> float:
    """Of the runs that a model has."""
    return float(model.sites.x[:, column].min())


def most_telling(sites: Sites, column: int, rungs: Array, fit: Callable[[Sites], Surrogate]) -> Surrogate:
    """The model of all the runs, or of those from a higher rung on if that predicts the full ones clearly better.

    One process over the settings and the fidelity learns a smooth bias. Runs that are quite unlike the full ones would
    set its length scales, and blur the surface that matters. Leave-one-out errors at the full sites show that.
    """
    full = int(np.sum(sites.x[:, column] >= 1 - SAME))
    best = fit(sites)
    for rung in rungs[rungs > sites.x[:, column].min() + SAME] if full > sites.x.shape[1] + 2 else []:
        other = fit(at_least(sites, column, rung))
        if full * (_mean_score(other, column) - _mean_score(best, column)) > _CLEARLY:
            best = other
    return best


def _mean_score(model: Surrogate, column: int) -> float:
    """The log density of a full site's mean, given the other sites."""
    found, is_full = assess(model), model.main.sites.x[:, column] >= 1 - SAME
    std = np.maximum(found.std, model.negligible)
    scores = stats.t.logpdf(found.observed, _FREEDOM, found.predicted, std)[is_full]
    return float(scores.mean()) if len(scores) else -np.inf


def assess_within_rungs(model: Surrogate, is_fidelity: np.ndarray) -> Assessment:
    """`assess`, with R² as a share of the variation at equal fidelity. To predict the bias alone earns nothing."""
    found = assess(model)
    if not is_fidelity.any():
        return found
    rung = np.unique(model.main.sites.x[:, is_fidelity][:, 0], return_inverse=True)[1]
    within = spread_of(found.observed - (np.bincount(rung, found.observed) / np.bincount(rung))[rung])
    ratio = (spread_of(found.observed) / within) ** 2 if within else 1.0
    r2, ceiling = (1 - (1 - share) * ratio for share in (found.r2, found.r2_ceiling))
    return replace(found, r2=r2, r2_ceiling=max(ceiling, 0.0), r2_log=None)
