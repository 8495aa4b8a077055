"""Models at the posterior modes, cheap enough to refit for every round of a study."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import numpy as np
import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the controller looks for one)
from threadpoolctl import ThreadpoolController

from rsm.model.candidates import Candidate
from rsm.model.mixture import Component, Mixture
from rsm.model.observations import observe, one_sign
from rsm.model.process import Process
from rsm.model.sites import Sites

P = ParamSpec("P")
T = TypeVar("T")
_controller = functools.cache(ThreadpoolController)


def one_thread(function: Callable[P, T]) -> Callable[P, T]:
    """Run with one BLAS thread: Cholesky's bits change with the thread count, and chains magnify that."""

    @functools.wraps(function)
    def limited(*args: P.args, **kwargs: P.kwargs) -> T:
        with _controller().limit(limits=1, user_api="blas"):
            return function(*args, **kwargs)

    return limited


def still_fits(candidates: list[Candidate], sites: Sites) -> bool:
    """Whether candidates weighed on fewer runs can be conditioned on ``sites``."""
    return all(
        (c.seen.link == "identity" or one_sign(sites))
        and bool(c.seen.sites.variance.any()) == bool(sites.variance.any())
        and c.seen.sites.deterministic == sites.deterministic
        and np.ptp(sites.mean) <= 3 * np.ptp(c.seen.sites.mean)
        for c in candidates
    )


def at_modes(candidates: list[Candidate], sites: Sites) -> Mixture:
    """The leading candidates at their modes, conditioned on ``sites``."""
    leading = [c for c in candidates[:3] if c.weight >= 0.1 * candidates[0].weight]
    links = {c.seen.link: c.seen for c in leading}
    seen = {link: old if old.sites is sites else observe(sites, old.trend, link, old) for link, old in links.items()}
    components = [
        Component(seen[c.seen.link], Process(seen[c.seen.link].posterior(c.posterior.kernel), c.mode)) for c in leading
    ]
    return Mixture(components, np.array([c.weight for c in leading]))
