"""Kernels and links weighed by their evidence, and the one posterior that spans them."""

from bisect import bisect
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri, softmax

from rsm.checks import Array
from rsm.errors import InputError
from rsm.model.kernels import KERNELS
from rsm.model.observations import Observations, observe, one_sign
from rsm.model.posterior import Posterior
from rsm.model.sites import Sites
from rsm.model.trend import Trend

_HOPELESS = 8.0  # log density below the best mode
_NEGLIGIBLE = 0.02  # of the best weight


@dataclass(frozen=True)
class Candidate:
    """``mode + spread @ standard normal`` approximates the posterior; ``weight`` approximates its probability."""

    seen: Observations
    posterior: Posterior
    mode: Array
    spread: Array
    weight: float


def weigh(sites: Sites, kernel: str = "auto", link: str = "auto", trend: str = "constant") -> list[Candidate]:
    """The candidates that the data leave standing, the most probable first."""
    terms = Trend(trend, sites.x)
    if len(sites.x) <= len(terms.terms):
        raise InputError(
            f"a {trend} trend needs more than {len(terms.terms)} distinct settings, got {len(sites.x)}; "
            "add runs at other settings" + (" or choose a simpler trend" if terms.degree else "")
        )
    modes = []
    for seen in _links(sites, terms, link):
        posteriors = [seen.posterior(name) for name in (KERNELS if kernel == "auto" else [kernel])]
        start = posteriors[0].sketch.mode()
        for posterior in posteriors:
            mode = posterior.sketch.climb(start)[0]
            modes.append((posterior(mode) + seen.log_jacobian, seen, posterior, mode))
    best = max(found[0] for found in modes)
    standing = []
    affordable = max(2, 4000 // len(sites.x))
    for density, seen, posterior, mode in sorted(modes, key=lambda found: -found[0])[:affordable]:
        if posterior.sketch is not posterior and density > best - _HOPELESS - 0.04 * len(sites.x):
            mode, density = posterior.climb(mode)
            density += seen.log_jacobian
            best = max(best, density)
        standing.append((density, seen, posterior, mode))
    candidates = []
    for density, seen, posterior, mode in standing:
        if density >= best - _HOPELESS:
            spread = posterior.spread_at(mode)
            candidates.append(Candidate(seen, posterior, mode, spread, density + np.linalg.slogdet(spread)[1]))
    candidates.sort(key=lambda candidate: -candidate.weight)
    candidates = [c for c in candidates if c.weight >= candidates[0].weight + np.log(_NEGLIGIBLE)]
    weights = softmax([candidate.weight for candidate in candidates])
    return [replace(candidate, weight=float(weight)) for candidate, weight in zip(candidates, weights, strict=True)]


def _links(sites: Sites, trend: Trend, link: str) -> list[Observations]:
    if link == "log" and not one_sign(sites):
        raise InputError(
            f"the log link needs mean responses of one sign, got {sites.mean.min():g} to {sites.mean.max():g}; "
            "use link='auto'"
        )
    if link != "auto":
        return [observe(sites, trend, link)]
    plain, size = observe(sites, trend, "identity"), np.abs(sites.mean)
    measured = sites.known or not plain.run_noise.level or (sites.count - 1).sum() >= max(4, len(size) / 10)
    if measured and one_sign(sites) and size.max() > 1.05 * size.min():  # over a narrow range the links agree
        logged = observe(sites, trend, "log")
        if bool(logged.noise_spread) == bool(plain.noise_spread):
            return [plain, logged]
    return [plain]


class Joint:
    """The posterior over candidates and parameters, on coordinates in which it is nearly standard normal.

    With several candidates the last coordinate picks one: it is cut into slices whose normal probabilities are the
    Laplace weights. The density divides each slice by that weight, so a sampler finds the exact ones.
    """

    def __init__(self, candidates: list[Candidate]) -> None:
        self.candidates = candidates
        self._parameters = len(candidates[0].mode)
        self.size = self._parameters + (len(candidates) > 1)
        self._cuts = ndtri(np.cumsum([candidate.weight for candidate in candidates[:-1]])).tolist()
        self._offsets = [c.seen.log_jacobian + np.linalg.slogdet(c.spread)[1] - np.log(c.weight) for c in candidates]

    def locate(self, point: Array) -> tuple[int, Array]:
        """The candidate's position and its parameters."""
        index = bisect(self._cuts, point[-1])
        return index, self.candidates[index].mode + self.candidates[index].spread @ point[: self._parameters]

    def __call__(self, point: Array) -> float:
        index, parameters = self.locate(point)
        choice = point[-1] ** 2 / 2 if self._cuts else 0.0
        return self.candidates[index].posterior(parameters) + self._offsets[index] - choice
