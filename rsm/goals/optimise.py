"""The search for the lowest or highest mean response, and the one definition of "best"."""

from collections.abc import Callable

import numpy as np

from rsm.checks import Array
from rsm.goals.gap import gap
from rsm.goals.goal import Goal, Rank
from rsm.goals.knowledge import Knowledge, Outlook, Prospects
from rsm.observe.likelihoods.base import Estimate
from rsm.observe.sites import enough_sites
from rsm.space.levels import unfolded
from rsm.space.sampling import apart, inside
from rsm.space.search import search, survey_size
from rsm.space.space import Space

SIGNS = {"minimize": 1.0, "maximize": -1.0}

CONFIDENT, PROBABLE = 0.95, 0.5
"""The probabilities at which constraints count as surely met, and as probably met."""

FEWEST_CONFIRMED = 3
"""A t-interval of two runs is useless."""

_SURE, _LIKELY, _MISSED, _UNTRUSTED = range(4)
CONFIRMED_SHARE = 10  # a tenth of the budget
_KEPT = 200  # of the first candidates go on to the second look
_FOCUS_SHARE, _FOCUS_FEWEST, _FOCUS_MARGIN = 0.25, 3, 0.15  # of the sites; for each term of a plane; of their extent
_SUPPORT_SITES, _SUPPORT_MARGIN = 2, 0.25  # likewise, for the box in which a recommendation must lie
_LEAST_MARGIN = 0.01  # of a range, so that a box around coinciding sites still has room


def standing(outlook: Outlook) -> np.ndarray:
    """Each point's class, of which a lower one beats a higher whatever the objectives."""
    met = np.select([outlook.feasibility >= CONFIDENT, outlook.feasibility >= PROBABLE], [_SURE, _LIKELY], _MISSED)
    return met + _UNTRUSTED * ~outlook.trusted


def _density(space: Space) -> int:
    """Clouds grow with the factors, as far as is affordable."""
    return min(len(space), 6)


def homing_in(space: Space, likely: Array, rank: Rank, rng: np.random.Generator) -> Array:
    """The best of some likely points and of others all over the space, and ever closer about those."""
    ranked = rank(np.vstack([space.sample(survey_size(space), rng), likely]))
    leaders = ranked[apart(unfolded(ranked, space.levels), np.arange(len(ranked)), count=8, distance=0.1)]
    close = space.neighbours(leaders, radius=0.15, count=12 * _density(space), rng=rng)
    closest = space.neighbours(leaders[:1], radius=0.05, count=64, rng=rng)
    return np.vstack([ranked[:_KEPT], close, closest])


class Optimise(Goal):
    """Seeks the least ``sign`` × mean response, until its `gap` is within any ``tolerance``."""

    def __init__(self, name: str, tolerance: float | None = None) -> None:
        self.name, self.sign, self.tolerance = name, SIGNS[name], tolerance

    @property
    def opposite(self) -> "Optimise":
        """The goal whose best setting is this one's worst."""
        return Optimise("maximize" if self.sign > 0 else "minimize")

    @property
    def may_stop(self) -> bool:
        return self.tolerance is not None

    def order(self, outlook: Outlook) -> np.ndarray:
        """The points' positions, the best first.

        Trusted settings come before others. Then come those that surely meet the constraints and those that probably
        do, each by its posterior mean, and last the others by how narrowly they miss.
        """
        loss = np.where(outlook.feasibility < PROBABLE, outlook.excess - outlook.feasibility, self.sign * outlook.mean)
        return np.lexsort([loss, standing(outlook)])

    def best(self, knowledge: Knowledge, supported: Callable[[Array], np.ndarray]) -> Array:
        """The best point in the space. One that is not ``supported`` is not trusted."""

        def order(points: Array) -> np.ndarray:
            outlook = knowledge.outlook(points)
            return self.order(outlook._replace(trusted=outlook.trusted & supported(points)))

        return search(order, knowledge.space, knowledge.objective.sites.x, np.random.default_rng(0))

    def recommend(self, knowledge: Knowledge) -> Array:
        """The best point among the best sites. Anything better elsewhere is only extrapolated."""
        box = self._around_best(knowledge, _SUPPORT_SITES * (len(knowledge.space) + 1), _SUPPORT_MARGIN)
        return self.best(knowledge, lambda points: inside(box, points))

    def reached(self, knowledge: Knowledge) -> str | None:
        if self.tolerance is None or len(knowledge.objective.sites.x) < enough_sites(len(knowledge.space)):
            return None
        point = self.recommend(knowledge)
        feasible = knowledge.outlook(point[None]).feasibility[0] >= CONFIDENT
        close = feasible and gap(knowledge, self.sign, point) <= self.tolerance
        return "the gap came within the tolerance" if close else None

    def give_way(self, knowledge: Knowledge, point: Array, fresh: Estimate) -> Array | None:
        """The best site, if its own runs and the model agree that it is far better, or that it alone is feasible."""
        sites, space = knowledge.objective.sites, knowledge.space
        outlook = knowledge.outlook(sites.x)
        sound = outlook.trusted & space.runnable(sites.x) & (outlook.feasibility >= CONFIDENT)
        order = self.order(outlook)
        if not sound.any():
            return None
        site = order[sound[order]][:1]
        if knowledge.outlook(point[None]).feasibility[0] < PROBABLE:
            return sites.x[site[0]]
        at_worst = max(
            self.sign * end[0] for end in (*knowledge.objective.interval(sites.x[site], 0.95), sites.mean[site])
        )
        at_best = min(self.sign * fresh.lower, self.sign * fresh.upper)
        far = max(abs(self.sign * fresh.mean - at_best) / 2, knowledge.objective.near(sites.x[site[0]]).negligible)
        return sites.x[site[0]] if at_worst < at_best - far else None

    def focus(self, knowledge: Knowledge) -> Array | None:
        """The box around the better sites. It shrinks as the runs gather, and only along the factors where they do."""
        sites = len(knowledge.objective.sites.x)
        count = max(_FOCUS_FEWEST * (len(knowledge.space) + 1), int(_FOCUS_SHARE * sites))
        return self._around_best(knowledge, count, _FOCUS_MARGIN) if sites >= 1.5 * count else None

    def _around_best(self, knowledge: Knowledge, count: int, margin: float) -> Array:
        sites = knowledge.objective.sites.x
        best = sites[self.order(knowledge.outlook(sites))[:count]]
        if knowledge.space.contains(best).sum() < min(count, len(sites)):  # the others are from a wider question
            return knowledge.space.whole
        reach = margin * np.ptp(best, axis=0) + _LEAST_MARGIN
        low, high = best.min(0) - reach, best.max(0) + reach
        return np.array([knowledge.space.around(low, 0)[0], knowledge.space.around(high, 0)[1]])

    def _incumbent(self, prospects: Prospects, outlook: Outlook) -> int | None:
        """The best setting tried, if that surely meets the constraints."""
        order = self.order(outlook)
        tried = order[(prospects.tried & prospects.runnable)[order]]
        return int(tried[0]) if len(tried) and outlook.feasibility[tried[0]] >= CONFIDENT else None

    def best_so_far(self, prospects: Prospects) -> float | None:
        outlook = prospects.outlook()
        incumbent = self._incumbent(prospects, outlook)
        return None if incumbent is None else float(outlook.mean[incumbent])

    def worth(self, prospects: Prospects) -> Array:
        """E[max(0, incumbent − response)] × P(constraints hold) × the share of the doubt that a run would remove.

        The first is the expected improvement (Jones, Schonlau and Welch 1998), here of the joint posterior, so that
        doubt which a setting shares with the incumbent counts for nothing. The second is its constrained form
        (Schonlau, Welch and Jones 1998). The third is 1 − √(the share of that doubt which is left), after Huang et
        al. (2006).
        With no incumbent yet, the search is for any setting that meets the constraints.
        """
        outlook, objective = prospects.outlook(), prospects.objective
        incumbent, left_in_constraints = self._incumbent(prospects, outlook), prospects.doubt_left(CONFIDENT)
        if incumbent is None:
            return outlook.feasibility * (1 - left_in_constraints)
        objective.measure_from(incumbent)
        gain = objective.improvement(self.sign, float(outlook.mean[incumbent]))
        noise_share = objective.noise_share()
        worth = gain * outlook.feasibility * (1 - np.sqrt(noise_share) * left_in_constraints)
        # A run at either end tells of a difference, and the incumbent's may tell more.
        challenger = int(worth.argmax())
        objective.measure_from(challenger)
        if objective.noise_share()[incumbent] < noise_share[challenger]:
            worth[incumbent] = worth[challenger]
        objective.measure_from(None)
        return worth

    def candidates(self, knowledge: Knowledge, rank: Rank, rng: np.random.Generator) -> Array:
        """Points over the whole space and about the best sites."""
        space, sites = knowledge.space, knowledge.objective.sites.x
        best_sites = sites[apart(unfolded(sites, space.levels), self.order(knowledge.outlook(sites)), 6, distance=0.15)]
        return homing_in(space, space.neighbours(best_sites, 0.25, 16 * _density(space), rng), rank, rng)

    def confirmation_size(self, budget: int) -> int:
        return max(FEWEST_CONFIRMED, budget // CONFIRMED_SHARE)
