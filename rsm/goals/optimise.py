"""The search for the lowest or highest mean response, and the one definition of "best"."""

from collections.abc import Callable

import numpy as np

from rsm.checks import Array
from rsm.goals.goal import Goal, Rank
from rsm.goals.knowledge import Knowledge, Outlook, Prospects
from rsm.space.sampling import apart
from rsm.space.search import search, survey_size

CONFIDENT, PROBABLE = 0.95, 0.5
"""The probabilities at which constraints count as surely met, and as probably met."""

_SURE, _LIKELY, _MISSED, _UNTRUSTED = range(4)
_CONFIRMED_SHARE, _FEWEST_CONFIRMED = 10, 3  # a tenth of the budget; a t-interval of two runs is useless
_KEPT = 200  # of the first candidates go on to the second look


class Optimise(Goal):
    """Seeks the least ``sign`` × mean response."""

    def __init__(self, name: str) -> None:
        self.name, self.sign = name, SIGNS[name]

    @property
    def opposite(self) -> "Optimise":
        """The goal whose best setting is this one's worst."""
        return Optimise("maximize" if self.sign > 0 else "minimize")

    @staticmethod
    def _tier(outlook: Outlook) -> np.ndarray:
        met = np.select([outlook.feasibility >= CONFIDENT, outlook.feasibility >= PROBABLE], [_SURE, _LIKELY], _MISSED)
        return met + _UNTRUSTED * ~outlook.trusted

    def order(self, outlook: Outlook) -> np.ndarray:
        """The points' positions, the best first.

        Trusted settings come before others. Then come those that surely meet the constraints and those that probably
        do, each by its posterior mean, and last the others by how narrowly they miss.
        """
        miss = outlook.excess - outlook.feasibility
        loss = np.where(outlook.feasibility >= PROBABLE, self.sign * outlook.mean, miss)
        return np.lexsort([loss, self._tier(outlook)])

    def recommend(self, knowledge: Knowledge, supported: Callable[[Array], np.ndarray] | None = None) -> Array:
        """The best point in the space. One that is not ``supported`` is not trusted."""

        def order(points: Array) -> np.ndarray:
            outlook = knowledge.outlook(points)
            return self.order(outlook._replace(trusted=outlook.trusted & supported(points)) if supported else outlook)

        return search(order, knowledge.space, knowledge.objective.sites.x, np.random.default_rng(0))

    def _incumbent(self, prospects: Prospects, outlook: Outlook) -> float | None:
        """The mean of the best setting tried, if that surely meets the constraints."""
        order = self.order(outlook)
        tried = order[(prospects.tried & prospects.runnable)[order]]
        if not len(tried) or outlook.feasibility[tried[0]] < CONFIDENT:
            return None
        return float(outlook.mean[tried[0]])

    def best_so_far(self, prospects: Prospects) -> float | None:
        return self._incumbent(prospects, prospects.outlook())

    def worth(self, prospects: Prospects) -> Array:
        """E[max(0, incumbent − response)] × P(constraints hold) × (1 − τ/√(τ² + s²)), for noise τ² and error s².

        The first is the expected improvement (Jones, Schonlau and Welch 1998), the second its constrained form
        (Schonlau, Welch and Jones 1998), and the third discounts a run that would be mostly noise (Huang et al. 2006).
        With no incumbent yet, the search is for any setting that meets the constraints.
        """
        outlook = prospects.outlook()
        incumbent = self._incumbent(prospects, outlook)
        gain = 1.0 if incumbent is None else prospects.objective.improvement(self.sign, self.sign * incumbent)
        return gain * outlook.feasibility * (1 - np.sqrt(prospects.noise_share()))

    def candidates(self, knowledge: Knowledge, rank: Rank, rng: np.random.Generator) -> Array:
        """Points over the whole space and about the best sites; then ever closer about the best of those."""
        space, sites = knowledge.space, knowledge.objective.sites.x
        density = min(len(space), 6)  # clouds grow with the factors, as far as is affordable
        everywhere = space.sample(survey_size(space), rng)
        best_sites = sites[apart(sites, self.order(knowledge.outlook(sites)), count=6, distance=0.15)]
        ranked = rank(np.vstack([everywhere, space.neighbours(best_sites, radius=0.25, count=16 * density, rng=rng)]))
        leaders = ranked[apart(ranked, np.arange(len(ranked)), count=8, distance=0.1)]
        close = space.neighbours(leaders, radius=0.15, count=12 * density, rng=rng)
        closest = space.neighbours(leaders[:1], radius=0.05, count=64, rng=rng)
        return np.vstack([ranked[:_KEPT], close, closest])

    def confirmation_size(self, budget: int) -> int:
        return max(_FEWEST_CONFIRMED, budget // _CONFIRMED_SHARE)


SIGNS = {"minimize": 1.0, "maximize": -1.0}
