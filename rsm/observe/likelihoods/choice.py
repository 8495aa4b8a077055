"""Which likelihood the runs call for."""

import numpy as np
from scipy.stats import skew

from rsm.observe.likelihoods.base import Likelihood, Observations
from rsm.observe.likelihoods.binary import Binary, Side
from rsm.observe.likelihoods.normal import Exact, Normal
from rsm.observe.likelihoods.quasi import QUASI, Skewed
from rsm.observe.links import Identity
from rsm.observe.noise import plain_structure
from rsm.observe.sites import Sites

_KINDS: list[type[Likelihood]] = [Exact, Normal, Binary, Side, *QUASI]
LIKELIHOODS = {kind.name: kind for kind in _KINDS}

_FEWEST_RUNS = 12  # to say anything of a distribution's shape
_NOISELESS_ODDS = 1.0  # the log Bayes factor at which unreplicated data counts as deterministic
_CLEAR = 3.0  # standard errors of a skewness
_LONG_TAIL = 1.0  # a skewness at which the mean of a few runs is far from normal
_NOISY = 0.2  # of the runs' variation. With less, a tail may be only the fit's error at a steep part
_BELOW_RUNS = 0.25  # of the distance from the median to the short end: where a tail that has no natural origin starts


def choose_plain(sites: Sites) -> Likelihood:
    """Normal noise, or none."""
    if sites.std.any():
        return Normal()
    if sites.deterministic or not np.ptp(sites.mean):
        return Exact()
    # Close runs on one seed differ smoothly, however noisy the simulator is.
    return Normal() if sites.noisy or sites.seeds is not None or not _interpolates(sites) else Exact()


def choose(sites: Sites) -> Likelihood:
    """The first that suits: two outcomes, no noise, each of `QUASI` in turn, a long tail, and else normal noise."""
    if sites.known or not np.ptp(sites.runs):
        return choose_plain(sites)
    low, high = float(sites.runs.min()), float(sites.runs.max())
    enough = len(sites.runs) >= _FEWEST_RUNS
    if np.isin(sites.runs, [low, high]).all() and ((low, high) == (0, 1) or (enough and not sites.deterministic)):
        return Binary(low, high)
    plain = choose_plain(sites)
    if plain == Exact() or not enough:
        return plain
    if found := next(filter(None, (kind.suiting(sites) for kind in QUASI)), None):
        return found
    skewness, noise_share = _scatter(sites)
    sign = float(np.sign(skewness))
    if abs(skewness) < _LONG_TAIL or noise_share < _NOISY:
        return Normal(skewness)
    if sign == sites.sign:
        return Skewed.beyond(sites, 0.0, sign)
    end = low if sign > 0 else high
    return Skewed.beyond(sites, end - _BELOW_RUNS * (np.median(sites.runs) - end), sign)


def _evidence(seen: Observations) -> float:
    """Laplace's log evidence under the better of a smooth and a rough kernel."""
    structures = (plain_structure(seen.sites.frame, kernel) for kernel in ("gaussian", "matern52"))
    return max(seen.posterior(structure).mode().log_evidence for structure in structures)


def _interpolates(sites: Sites) -> bool:
    """Whether runs that no replicate checks are better explained without noise."""
    return (
        _evidence(Exact().observe(sites, Identity()))
        > _evidence(Normal().unmeasured(sites, Identity())) + _NOISELESS_ODDS
    )


def _scatter(sites: Sites) -> tuple[float, float]:
    """The runs' skewness about a smooth fit, 0 unless it is beyond chance; and the share of variation left."""
    seen = Normal().observe(sites, Identity())
    posterior = seen.posterior(plain_structure(sites.frame))
    process = posterior.process(posterior.mode(starts=1).parameters)
    runs = seen.link.latent(sites.runs)
    residuals = runs - process.fitted()[sites.site]
    found = float(skew(residuals / np.sqrt(seen.values.noise * sites.count)[sites.site]))
    variance, freedom = residuals.var(), (sites.count - 1).sum()
    if freedom >= _FEWEST_RUNS:  # replicates show the noise without the fit's own errors
        variance = min(variance, np.square(runs - seen.link.latent(sites.mean)[sites.site]).sum() / freedom)
    return found if abs(found) > _CLEAR * np.sqrt(6 / len(runs)) else 0.0, float(variance / runs.var())
