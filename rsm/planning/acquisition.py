"""Choosing one round's runs: greedily, each pick allowing for those before it."""

from dataclasses import dataclass

import numpy as np

from rsm.analysis.failures import Failures
from rsm.analysis.optimum import CONFIDENT, SIGNS, Constraint
from rsm.checks import Array
from rsm.model.mixture import Mixture
from rsm.model.sites import group
from rsm.planning.belief import Belief
from rsm.planning.history import Problem
from rsm.space.search import apart, cloud, sobol_points

_REFERENCES = 256
_REPLICATE = 0.9  # a replicate wins at this share of the best new site's score: it also measures the noise
_PAIR = 0.3  # the noise share above which a new site gets two runs, for the same reason


@dataclass(frozen=True)
class Knowledge:
    """The models, and the distinct settings tried so far with the runs there that the models have not seen."""

    objective: Mixture
    constraints: list[Constraint]
    failures: Failures
    sites: Array
    unseen: np.ndarray

    @property
    def deterministic(self) -> bool:
        """Whether replicates have been identical in every modelled response."""
        return all(model.sites.deterministic for model in [self.objective, *(c.model for c in self.constraints)])


class _Scores:
    """The worth of a run at each of ``points``, which end with the sites."""

    def __init__(self, problem: Problem, known: Knowledge, fresh: Array) -> None:
        self.problem, self.known, self.points = problem, known, np.vstack([fresh, known.sites])
        integrated = problem.goal == "explore" and problem.criterion == "integrated"
        self.objective = Belief(known.objective, self.points, min(_REFERENCES, len(self.points)) * integrated)
        self.others = [Belief(constraint.model, self.points) for constraint in known.constraints]
        self.tried = np.arange(len(self.points)) >= len(fresh)
        self.runnable = np.abs(problem.space.snap(self.points) - self.points).max(1) < 1e-9
        self.safety = known.failures.safety(self.points)
        for site in np.flatnonzero(known.unseen).tolist():
            self.expect(len(fresh) + site, known.unseen[site])

    def expect(self, index: int, runs: int) -> None:
        self.tried[index] = True
        for belief in [self.objective, *self.others]:
            belief.expect(index, runs)

    def noise_share(self) -> Array:
        """That of the model which a run would teach the most."""
        return np.array([belief.noise_share() for belief in [self.objective, *self.others]], dtype=float).min(0)

    def incumbent(self, chance: Array) -> float | None:
        """The best posterior mean, times the goal's sign, among tried settings that could be recommended."""
        eligible = self.tried & self.runnable & (chance >= CONFIDENT) & (self.safety >= min(0.5, self.safety.max()))
        return float((SIGNS[self.problem.goal] * self.objective.mean[eligible]).min()) if eligible.any() else None

    def chance(self) -> Array:
        chances = [b.between(c.bounds) for b, c in zip(self.others, self.known.constraints, strict=True)]
        return np.prod([np.ones(len(self.points)), *chances], axis=0)

    def __call__(self) -> Array:
        variance = self.objective.variance()
        if self.problem.goal == "explore":
            worth = variance if self.problem.criterion == "error" else self.objective.integrated_drop(self.safety)
        else:
            chance = self.chance()
            best = self.incumbent(chance)
            gain = 1.0 if best is None else self.objective.improvement(SIGNS[self.problem.goal], best)
            worth = gain * chance * (1 - np.sqrt(np.minimum(self.noise_share(), 1)))
        worth = worth * self.safety**2
        if not worth.max() > 0:
            worth = variance * (self.safety + 1e-9)
        return np.where(self.runnable, worth, -np.inf)


def _candidates(problem: Problem, known: Knowledge, rng: np.random.Generator) -> Array:
    """Points over the whole space, then clouds around the best sites and the best of those points."""
    space, d = problem.space, len(problem.space)

    def untried(points: Array) -> Array:
        site = group(np.vstack([known.sites, points]))[1]
        first = np.sort(np.unique(site, return_index=True)[1])
        return points[first[first >= len(known.sites)] - len(known.sites)]

    def near(centres: Array, radius: float, count: int) -> Array:
        return space.snap(cloud(centres, radius, count, rng)).reshape(-1, d)

    points = space.spread(sobol_points(256 * min(d, 4), d, rng))
    if problem.goal == "explore":
        return untried(np.vstack([points, near(points[:128], 0.5, 1)]))
    order = np.argsort(SIGNS[problem.goal] * known.objective.mean(known.sites), kind="stable")
    points = untried(np.vstack([points, near(known.sites[apart(known.sites, order, 6, 0.15)], 0.25, 16 * min(d, 6))]))
    scores = _Scores(problem, known, points)
    order = np.argsort(-scores(), kind="stable")
    leaders = scores.points[apart(scores.points, order, 8, 0.1)]
    return untried(
        np.vstack([scores.points[order[:200]], near(leaders, 0.15, 12 * min(d, 6)), near(leaders[:1], 0.05, 64)])
    )


def choose(
    problem: Problem, known: Knowledge, runs: int, new_sites: int, rng: np.random.Generator
) -> tuple[list[int | Array], float | None]:
    """Up to ``runs`` picks, each the index of a site or a new point, and the best predicted response so far."""
    fresh = _candidates(problem, known, rng) if new_sites > 0 else known.sites[:0]
    scores = _Scores(problem, known, fresh)
    best = None if problem.goal == "explore" else scores.incumbent(scores.chance())
    picks: list[int | Array] = []
    while len(picks) < runs:
        worth = scores()
        again = np.where(scores.tried & (not known.deterministic), worth, -np.inf)
        new = np.where(~scores.tried & (new_sites > 0), worth, -np.inf)
        if again.max() == new.max() == -np.inf:
            break
        if again.max() >= _REPLICATE * new.max():
            index, count = int(again.argmax()), 1
        else:
            index, new_sites = int(new.argmax()), new_sites - 1
            noisy = not known.deterministic and scores.noise_share()[index] > _PAIR
            count = min(1 + noisy, runs - len(picks))
        picks += [fresh[index] if index < len(fresh) else index - len(fresh)] * count
        scores.expect(index, count)
    return picks, None if best is None else best * SIGNS[problem.goal]
