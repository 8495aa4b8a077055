"""The search for the lowest or highest mean response, and the one definition of "best"."""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtr

from rsm.checks import Array
from rsm.goals.contenders import FOR_A_ROUND, FOR_THE_GAP, Contenders, contenders
from rsm.goals.goal import Goal
from rsm.goals.knowledge import CONFIDENT, PROBABLE, Knowledge, Outlook
from rsm.goals.prospects import Agenda, Prospects, Question, conditions
from rsm.goals.scouts import afield, polled
from rsm.goals.valleys import other_valley, runs_for_valley
from rsm.model.lookahead import Lookahead
from rsm.observe.likelihoods.base import Estimate
from rsm.observe.sites import enough_sites, group
from rsm.space.sampling import inside
from rsm.space.search import Order, improve, search
from rsm.space.space import Space

SIGNS = {"minimize": 1.0, "maximize": -1.0}

FEWEST_CONFIRMED = 3
"""A t-interval of two runs is useless."""

CONFIRMED_SHARE = 10  # a tenth of the budget
_SURE, _LIKELY, _MISSED = range(3)  # how a setting stands with the constraints
_UNTRUSTED, _FAILING = 3, 6  # added to that where the runs do not vouch for it, and where it probably fails often
_SUPPORT_SITES, _SUPPORT_MARGIN = 2, 0.25  # for each term of a plane, and of their extent: where an answer may lie
_LEAST_MARGIN = 0.01  # of a range, so that a box around coinciding sites still has room
_BEST_OF_MANY = 0.995  # the level of the best site's interval, which is flattered by having been picked
_QUICK_STEPS = 3  # of the search for a round's leader, which starts from the best site
_REACH = 3.0  # times the way from the leader to a contender: a longer lever shows a slope better, if the model holds
_CLOUD_RADIUS, _CLOUD, _REPEATED = 0.1, 24, 8  # further candidates about the leader, and the best sites that are too
_SCOUTED = 512  # settings among which scouts are picked
_STRIDE, _SCATTER = 0.15, 0.06  # of a range: to another valley's predicted floor, and of the runs that show its slopes
_DETERMINISTIC_SCOUTS = 7  # one in so many runs at most, since polling takes most of the round
_LEAST_STAKE = 1e-9  # of the sites' spread, so that a leader which no draw beats is still set against its runners-up
_MISFIT = 0.3  # of a setting's loss beside the leader: the model is trusted no further to carry what a run there shows


def standing(outlook: Outlook) -> np.ndarray:
    """Each point's class, of which a lower one beats a higher whatever the objectives."""
    met = np.select([outlook.feasibility >= CONFIDENT, outlook.feasibility >= PROBABLE], [_SURE, _LIKELY], _MISSED)
    return met + np.select([outlook.safety < PROBABLE, ~outlook.trusted], [_FAILING, _UNTRUSTED], 0)


def usual_loss(knowledge: Knowledge, point: Array) -> float:
    """How far the response at a typical allowed setting is from that at a point, cliffs and disasters aside."""
    others = knowledge.space.sample(256, np.random.default_rng(0))
    means = knowledge.objective.near(point).main.mean(np.vstack([point, others]))
    return float(np.median(np.abs(means[1:] - means[0])))


def _among_best(space: Space, ranked_sites: Array) -> Callable[[Array], np.ndarray]:
    """Whether points lie in the box around the best sites. Anything better elsewhere is only extrapolated."""
    best = ranked_sites[: _SUPPORT_SITES * (len(space) + 1)]
    if not space.contains(best).all():  # some are from a wider question
        return space.contains
    reach = _SUPPORT_MARGIN * np.ptp(best, axis=0) + _LEAST_MARGIN
    box = np.array([space.around(best.min(0) - reach, 0)[0], space.around(best.max(0) + reach, 0)[1]])
    return lambda points: inside(box, points)


def _trust_region(space: Space, leader: Array, rivals: Array, rng: np.random.Generator) -> Array:
    """Candidates along the way to each rival and across it. So runs keep to a few times where the best may lie."""
    ways = rivals - leader
    moves = [_REACH * ways, ways / 2, -ways, -_REACH * ways, rng.choice([-_REACH, _REACH], ways.shape) * ways]
    along = space.snap(np.where(space.levels, rivals, leader + np.array(moves)))
    return np.vstack([*along, space.neighbours(leader[None], _CLOUD_RADIUS, _CLOUD, rng)])


class Optimise(Goal):
    """Seeks the least ``sign`` × mean response, until its gap is within any ``tolerance``."""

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

    def _order_within(self, knowledge: Knowledge, supported: Callable[[Array], np.ndarray]) -> Order:
        def order(points: Array) -> np.ndarray:
            outlook = knowledge.outlook(points)
            return self.order(outlook._replace(trusted=outlook.trusted & supported(points)))

        return order

    def best(self, knowledge: Knowledge, supported: Callable[[Array], np.ndarray]) -> Array:
        """The best point in the space. One that is not ``supported`` is not trusted."""
        order = self._order_within(knowledge, supported)
        return search(order, knowledge.space, knowledge.objective.sites.x, np.random.default_rng(0))

    def _ranked(self, knowledge: Knowledge, points: Array) -> Array:
        return points[self.order(knowledge.outlook(points))]

    def _ranked_sites(self, knowledge: Knowledge) -> Array:
        """The settings that were run, each as it would do at full fidelity."""
        sites, space = knowledge.objective.sites.x, knowledge.space
        return self._ranked(knowledge, group(space.at_fidelity(sites, 1))[0] if space.fidelity else sites)

    def recommend(self, knowledge: Knowledge) -> Array:
        """The best point among the best sites. Without noise it is the best site: a step might be worse."""
        sites = self._ranked_sites(knowledge)
        if knowledge.deterministic and knowledge.space.runnable(sites[0]):
            return sites[0]
        return self.best(knowledge, _among_best(knowledge.space, sites))

    def contenders(self, knowledge: Knowledge, point: Array) -> Contenders:
        """The settings that may beat a point, from which its gap follows."""
        return contenders(knowledge, self.sign, point, FOR_THE_GAP, np.random.default_rng(0))

    def reached(self, knowledge: Knowledge) -> str | None:
        if self.tolerance is None or len(knowledge.objective.sites.x) < enough_sites(len(knowledge.space)):
            return None
        point = self.recommend(knowledge)
        feasible = knowledge.outlook(point[None]).feasibility[0] >= CONFIDENT
        close = feasible and self.contenders(knowledge, point).gap <= self.tolerance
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
            self.sign * end[0]
            for end in (*knowledge.objective.at(sites.x[site]).interval(_BEST_OF_MANY), sites.mean[site])
        )
        at_best = min(self.sign * fresh.lower, self.sign * fresh.upper)
        far = max(abs(self.sign * fresh.mean - at_best) / 2, knowledge.objective.near(sites.x[site[0]]).negligible)
        return sites.x[site[0]] if at_worst < at_best - far else None

    def agenda(self, knowledge: Knowledge, runs: int, rng: np.random.Generator) -> Agenda:
        """The leader is the answer so far. Each draw's best setting is a target, with the leader's regret at stake."""
        # The leader. Without noise an answer is a run, so it is the best site.
        space, sites = knowledge.space, self._ranked_sites(knowledge)
        order = self._order_within(knowledge, _among_best(space, sites))
        steps = 2 * _QUICK_STEPS if knowledge.deterministic else _QUICK_STEPS
        predicted_best = improve(order, space, space.snap(sites[0]), steps, rng)
        leader = space.snap(sites[0]) if knowledge.deterministic else predicted_best
        outlook = knowledge.outlook(leader[None])

        # Its rivals, of which a large round needs more. If it probably breaks a constraint, all is at stake.
        draws = int(np.clip(runs, FOR_A_ROUND.draws, FOR_THE_GAP.draws))
        rivals = contenders(knowledge, self.sign, leader, FOR_A_ROUND._replace(draws=draws), rng)
        stakes = rivals.regret / knowledge.objective.main.sites.spread + _LEAST_STAKE
        if outlook.feasibility[0] < PROBABLE:
            stakes = np.where(rivals.allowed, stakes, np.maximum(stakes, 1))

        # The runs that are made in any case.
        usual = usual_loss(knowledge, leader) or np.inf
        regret = rivals.regret.mean() / usual
        scouts = afield(self._ranked(knowledge, space.sample(_SCOUTED, rng)), regret, runs, rng)
        scouts = np.vstack([self._down_other_valley(knowledge, sites, usual, runs, rng), scouts])
        if knowledge.deterministic:
            polls = polled(space, sites, runs, rng)
            scouts = np.vstack([predicted_best, polls, scouts[: runs // _DETERMINISTIC_SCOUTS]])

        candidates = np.vstack([_trust_region(space, leader, rivals.points, rng), sites[:_REPEATED]])
        best = float(outlook.mean[0]) if outlook.feasibility[0] >= CONFIDENT else None
        return Agenda(rivals.points, stakes, candidates, leader, best, scouts)

    def _down_other_valley(
        self, knowledge: Knowledge, sites: Array, usual: float, runs: int, rng: np.random.Generator
    ) -> Array:
        """Points about the predicted floor of a valley that has not been well tried, if the runs show one."""
        space, surface, rng = knowledge.space, knowledge.objective.main, rng.spawn(1)[0]
        count = min(runs_for_valley(surface.sites, runs, rng), 2 * len(space))
        start = other_valley(space, lambda points: self.sign * surface.mean(points) / usual, sites) if count else None
        if start is None:
            return sites[:0]
        cloud = np.vstack([start, space.neighbours(start[None], _STRIDE, _CLOUD * min(len(space), 8), rng)])
        floor = self._ranked(knowledge, cloud)[0]
        return space.snap(space.moved(floor, floor + _SCATTER * rng.standard_normal((count, len(space)))))

    def prospects(self, knowledge: Knowledge, agenda: Agenda, points: Array, rows: np.ndarray) -> Prospects:
        """A target wins its stake if it meets the `conditions`, and beats any leader that surely does so too."""
        predicted, unit = knowledge.objective.at(points), knowledge.objective.main.sites.spread
        targets, leader = rows[:-1], int(rows[-1])
        parts = predicted.parts(like=leader)
        surface = parts[0].prediction.mean
        difference = Lookahead(parts, unit, targets, leader, misfit=_MISFIT * np.abs(surface - surface[leader]))
        loss = self.sign * (predicted.mean[targets] - predicted.mean[leader]) / unit
        not_better = ndtr(loss / np.sqrt(difference.target_variance + _LEAST_STAKE**2))
        beats = Question(difference, _LEAST_STAKE + (0 * not_better if agenda.best is None else not_better))
        return Prospects.of([beats, *conditions(knowledge, [predicted], points, targets)], agenda.stakes)

    def confirmation_size(self, budget: int) -> int:
        return max(FEWEST_CONFIRMED, budget // CONFIRMED_SHARE)
