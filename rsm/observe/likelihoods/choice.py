"""Which likelihood the runs call for."""

import numpy as np
from scipy.stats import skew

from rsm.checks import Array
from rsm.observe.likelihoods.base import Likelihood, Observations
from rsm.observe.likelihoods.binary import Binary, Side
from rsm.observe.likelihoods.normal import Exact, Normal
from rsm.observe.likelihoods.quasi import Share, Skewed
from rsm.observe.links import Identity
from rsm.observe.noise import plain_structure
from rsm.observe.sites import Sites

LIKELIHOODS: dict[str, type[Likelihood]] = {kind.name: kind for kind in (Exact, Normal, Skewed, Share, Binary, Side)}

_FEWEST_RUNS = 12  # to say anything of a distribution's shape
_PILE = 8  # runs with the largest value, which the tail of a count would not give
_NOISELESS_ODDS = 1.0  # the log Bayes factor at which unreplicated data counts as deterministic
_WIDE = 0.35  # a relative spread at which normal runs would soon cross 0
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
    """The runs' bounds decide first, then whether they have noise, and then their skewness."""
    if sites.known or not np.ptp(sites.runs):
        return choose_plain(sites)
    low, high = float(sites.runs.min()), float(sites.runs.max())
    enough = len(sites.runs) >= _FEWEST_RUNS
    if np.isin(sites.runs, [low, high]).all() and ((low, high) == (0, 1) or (enough and not sites.deterministic)):
        return Binary(low, high)
    plain = choose_plain(sites)
    if plain == Exact() or not enough:
        return plain
    one_sign = 1.0 if low >= 0 else -1.0 if high <= 0 else 0.0
    if one_sign and _reach_a_ceiling(np.abs(sites.runs)):
        return Share(min(low, 0.0), max(high, -low))
    if one_sign and (np.sum(sites.runs == 0) > 1 or _relative_spread(sites) > _WIDE):
        return _skewed(sites, 0.0, one_sign)
    skewness, noise_share = _scatter(sites)
    sign = float(np.sign(skewness))
    if abs(skewness) < _LONG_TAIL or noise_share < _NOISY:
        return Normal(skewness)
    if sign == one_sign:
        return _skewed(sites, 0.0, sign)
    end = low if sign > 0 else high
    return _skewed(sites, end - _BELOW_RUNS * (np.median(sites.runs) - end), sign)


def _reach_a_ceiling(sizes: Array) -> bool:
    """Whether runs pile up at their largest size: two will do at a whole or 100%, and elsewhere it must be the mode."""
    values, counts = np.unique(sizes[sizes > 0], return_counts=True)
    return bool(counts[-1] > 1 if values[-1] in (1, 100) else counts[-1] >= max(_PILE, counts.max()))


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


def _relative_spread(sites: Sites) -> float:
    """One run's standard deviation over its mean, pooled over the replicated sites."""
    used = (sites.count > 1) & (sites.mean != 0)
    if not used.any():
        return 0.0
    return float(np.sqrt(np.average(np.square(sites.std[used] / sites.mean[used]), weights=sites.count[used] - 1)))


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


def _skewed(sites: Sites, origin: float, sign: float) -> Skewed:
    unit = float(sign * np.abs(sites.runs - origin).mean())
    return Skewed(float(origin), unit, _power((sites.mean - origin) / unit, sites.std / abs(unit), sites))


def _power(mean: Array, std: Array, sites: Sites) -> float:
    """The power from 1 to 2 under which the replicates' variances are likeliest. A gamma run is never 0."""
    powers = np.linspace(1, 2 if sites.runs.all() else 1.75, 5)
    used = (sites.count > 1) & (mean > 0)
    if not std[used].any():
        return 2.0 if sites.runs.all() else 1.0
    weights, log_mean = sites.count[used] - 1, np.log(mean[used])
    dispersions = [np.average(std[used] ** 2 / np.exp(power * log_mean), weights=weights) for power in powers]
    return float(powers[np.argmin(np.log(dispersions) + powers * np.average(log_mean, weights=weights))])
