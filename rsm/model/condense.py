"""From hundreds of posterior draws to the few members that predict as all of them do."""

import math
from dataclasses import replace

import numpy as np
from scipy.optimize import nnls

from rsm.checks import Array
from rsm.gp.edges import EDGE_DRAWS
from rsm.model.candidate import Candidate
from rsm.model.ensemble import Ensemble
from rsm.model.member import AS_IT_IS, Member, probes
from rsm.model.widening import Widening

_COMPARED = 24  # draws, whose average is within a fifteenth of a standard deviation of that of all
_CLOSE_ENOUGH = 0.08  # standard deviations from their mean: about the error of that mean itself
_SPREAD_COUNTS = 0.25  # an error in the variance, as a share of it, against one in the mean


def with_edges(candidate: Candidate, draws: Array, count: int, widening: Widening = AS_IT_IS) -> list[Member]:
    """So many members for a form, evenly over its draws of the parameters, and each with its own edges of any steps."""
    rows = ((np.arange(count) + 0.5) / count * len(draws)).astype(int)
    structures = (candidate.structure.at_draw(edge % EDGE_DRAWS) for edge in range(count))
    return [
        Member(candidate.seen, candidate.seen.posterior(structure).process(draws[row]), widening)
        for structure, row in zip(structures, rows, strict=True)
    ]


def condensed(candidates: list[Candidate], draws: list[Array]) -> tuple[list[Member], Array]:
    """Members and their weights. Those with steps all stay, since each has edges of its own."""
    total = sum(map(len, draws))
    heaviest = {candidate.family: candidate for candidate in reversed(candidates)}
    widenings = {family: Widening.of(candidate.process()) for family, candidate in heaviest.items()}
    members, weights, central = list[Member](), list[float](), list[Member]()
    for candidate, own in zip(candidates, draws, strict=True):
        if count := math.floor(_COMPARED * len(own) / total + 0.5):
            members += with_edges(candidate, own, count, widenings[candidate.family])
            weights += [len(own) / total / count] * count
            if not candidate.structure.steps:
                central += with_edges(candidate, own.mean(0)[None], 1, widenings[candidate.family])
    stepped = np.array([member.process.structure.steps is not None for member in members])
    if stepped.all():
        return members, np.array(weights)
    smooth = Ensemble([m for m, has in zip(members, stepped, strict=True) if not has], np.compress(~stepped, weights))
    few, shares = _matching(smooth, central + smooth.members)
    kept = [member for member, has in zip(members, stepped, strict=True) if has]
    return few + kept, np.r_[shares * np.compress(~stepped, weights).sum(), np.compress(stepped, weights)]


def _matching(whole: Ensemble, choices: list[Member]) -> tuple[list[Member], Array]:
    """The fewest of some members whose mixture has an ensemble's mean, picked greedily, and widened to its spread."""
    points = probes(whole.members[0].process)
    means, stds = np.swapaxes(Ensemble(choices, np.ones(len(choices))).at(points).by_member, 0, 1)
    own = slice(len(choices) - len(whole.members), None)
    mean = means[0] + whole.weights @ (means[own] - means[0])
    unit = np.maximum((stds[own] + np.abs(means[own] - mean)).max(0), np.finfo(float).tiny)
    errors, stds = (means - mean) / unit, stds / unit
    std = np.sqrt(whole.weights @ (errors[own] ** 2 + stds[own] ** 2)) + 1e-12
    errors, variances = errors / std, np.square(stds / std)
    misses = np.hstack([errors, _SPREAD_COUNTS * (errors**2 + variances - 1)]) / np.sqrt(len(points))
    chosen: list[int] = []
    while True:
        trials = {k: _least_mixture(misses[[*chosen, k]]) for k in range(len(choices)) if k not in chosen}
        chosen.append(min(trials, key=lambda k: trials[k][1]))
        weights, miss = trials[chosen[-1]]
        if miss < _CLOSE_ENOUGH or len(trials) == 1:
            break
    between = weights @ errors[chosen] ** 2 - (weights @ errors[chosen]) ** 2
    missing = np.median(np.maximum(1 - between, 0) / np.maximum(weights @ variances[chosen], 1e-12))
    own_widenings = {choices[k].widening for k in chosen}
    widened = {each: replace(each, overall=each.overall * max(missing, 1) ** 0.5) for each in own_widenings}
    few = [replace(choices[k], widening=widened[choices[k].widening]) for k in np.compress(weights > 0, chosen)]
    return few, weights[weights > 0]


def _least_mixture(rows: Array) -> tuple[Array, float]:
    """The weights that sum to 1 and give the shortest mixture of some rows, and its length."""
    weights = nnls(np.vstack([rows.T, np.ones(len(rows))]), np.r_[np.zeros(rows.shape[1]), 1.0])[0]
    weights /= weights.sum()
    return weights, float(np.linalg.norm(weights @ rows))
