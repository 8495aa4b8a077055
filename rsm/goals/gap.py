"""How much better than one setting any other could still be."""

from dataclasses import replace
from functools import partial

import numpy as np

from rsm.checks import Array
from rsm.goals.knowledge import Knowledge, Prospects
from rsm.model.surrogate import Path
from rsm.model.wary import wary
from rsm.space.search import Lines, survey_size
from rsm.space.space import Space

LEVEL = 0.95
_DRAWS = 120  # of the surface, so that six lie beyond the level
_RIVALS = 250  # the likeliest of a first look, which each draw is then asked about
_ON_THE_BOUND = 1e-3  # of a constrained response's spread: a draw may miss a known value by this much
_AT_ONCE = 600  # points, so that memory stays small
_CLOUDS = 0.3, 0.1, 0.03  # radii about the setting
_CLOSING_IN, _TRIALS = (0.1, 0.03, 0.01), 32  # radii about a draw's best point so far, and the points within each


def gap(knowledge: Knowledge, sign: float, point: Array) -> float:
    """The `LEVEL` quantile of a point's regret: its mean response less the best that meets the constraints."""
    knowledge = replace(knowledge, objective=wary(knowledge.objective, point))
    rng, lines = np.random.default_rng(0), Lines(knowledge.space, point)
    rivals = likely_rivals(knowledge, sign, point, rng)
    regrets = []
    for objective, *others in zip(*(model.paths(_DRAWS, rng) for model in knowledge.models), strict=True):
        loss = partial(_loss, knowledge, sign, [objective, *others])
        least = _least(loss, knowledge.space, lines, rivals, rng)
        regrets.append(max(sign * objective(point[None])[0] - least, 0))
    return float(np.quantile(regrets, LEVEL))


def _least(loss: Path, space: Space, lines: Lines, rivals: Array, rng: np.random.Generator) -> float:
    """Of one draw: at the rivals, along each factor, where the best moves along all lead together, and near the best.

    With many factors it is the joint move that finds most of the regret.
    """
    points = np.vstack([lines.points, rivals])
    losses = loss(points)
    trials = lines.combined(losses)
    for radius in _CLOSING_IN:
        points, losses = np.vstack([points, trials]), np.r_[losses, loss(trials)]
        trials = space.neighbours(points[[losses.argmin()]], radius, _TRIALS, rng)
    return float(min(losses.min(), loss(trials).min()))


def losses_of_draws(knowledge: Knowledge, sign: float, points: Array, draws: list[Array]) -> Array:
    """From each model's draws at some points. Infinite where a setting breaks a constraint, or fails too often."""
    objective, *others = draws
    allowed = knowledge.failures.safety(points) > 0.5
    for constraint, other in zip(knowledge.constraints, others, strict=True):
        allowed = allowed & (constraint.excess(other) < _ON_THE_BOUND)
    return np.where(allowed, sign * objective, np.inf)


def _loss(knowledge: Knowledge, sign: float, paths: list[Path], points: Array) -> Array:
    return losses_of_draws(knowledge, sign, points, [path(points) for path in paths])


def likely_rivals(knowledge: Knowledge, sign: float, point: Array, rng: np.random.Generator) -> Array:
    """A sample of the points that might be better, in which the more hopeful ones are likelier."""
    space = knowledge.space
    clouds = [space.neighbours(point[None], radius, survey_size(space) // 2, rng) for radius in _CLOUDS]
    points = np.vstack([space.sample(2 * survey_size(space), rng), *clouds, space.snap(knowledge.objective.sites.x)])
    points = np.unique(points, axis=0)
    parts = np.array_split(points, 1 + len(points) // _AT_ONCE)
    hope = np.concatenate([_hope(knowledge, sign, point, part) for part in parts])
    return points[np.argsort(-hope / rng.exponential(size=len(points)), kind="stable")[:_RIVALS]]


def _hope(knowledge: Knowledge, sign: float, point: Array, rivals: Array) -> Array:
    """The expected improvement on a point, if the constraints hold."""
    prospects = Prospects(knowledge, np.vstack([point, rivals]), np.zeros(len(rivals) + 1, bool), 0)
    outlook = prospects.outlook()
    prospects.objective.measure_from(0)
    return (prospects.objective.improvement(sign, float(outlook.mean[0])) * outlook.feasibility)[1:]
