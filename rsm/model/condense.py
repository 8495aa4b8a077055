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
_TINY = 1e-12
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
    smooth, stepped, central = list[tuple[Member, float]](), list[tuple[Member, float]](), list[Member]()
    for candidate, own in zip(candidates, draws, strict=True):
        count, widening = math.floor(_COMPARED * len(own) / total + 0.5), widenings[candidate.family]
        weighted = [(member, len(own) / total / count) for member in with_edges(candidate, own, count, widening)]
        if candidate.structure.steps:
            stepped += weighted
        elif count:
            smooth += weighted
            central += with_edges(candidate, own.mean(0)[None], 1, widening)
    members, weights = zip(*(_matching(smooth, central) if smooth else []), *stepped, strict=True)
    return list(members), np.array(weights)


def _standardised(members: list[Member], weights: Array) -> tuple[Array, Array]:
    """At some probes, each member's departure from a mixture's mean, and its variance, in units of the mixture's own.

    The mixture is of the last members, one for each weight.
    """
    points, mixed = probes(members[0].process), slice(len(members) - len(weights), None)
    means, stds = np.swapaxes(Ensemble(members, np.ones(len(members))).at(points).by_member, 0, 1)
    mean = means[0] + weights @ (means[mixed] - means[0])
    # Responses may be so large that their squares overflow.
    unit = np.maximum((stds[mixed] + np.abs(means[mixed] - mean)).max(0), np.finfo(float).tiny)
    departures, stds = (means - mean) / unit, stds / unit
    std = np.sqrt(weights @ (departures[mixed] ** 2 + stds[mixed] ** 2)) + _TINY
    return departures / std, np.square(stds / std)


def _matching(weighted: list[tuple[Member, float]], central: list[Member]) -> list[tuple[Member, float]]:
    """The fewest members whose mixture has the mean of some weighted ones, widened to their spread.

    They are picked greedily, from those and from the ``central`` ones, which have each form's mean parameters.
    """
    choices, whole = central + [member for member, _ in weighted], np.array([weight for _, weight in weighted])
    departures, variances = _standardised(choices, whole / whole.sum())
    misses = np.hstack([departures, _SPREAD_COUNTS * (departures**2 + variances - 1)]) / np.sqrt(departures.shape[1])
    chosen, miss = list[int](), np.inf
    while miss >= _CLOSE_ENOUGH and len(chosen) < len(choices):
        trials = {k: _least_mixture(misses[[*chosen, k]]) for k in range(len(choices)) if k not in chosen}
        chosen.append(min(trials, key=lambda k: trials[k][1]))
        shares, miss = trials[chosen[-1]]

    # Few members disagree less than many, so each one's own variance makes up for that.
    between = shares @ departures[chosen] ** 2 - (shares @ departures[chosen]) ** 2
    shortfall = np.median(np.maximum(1 - between, 0) / np.maximum(shares @ variances[chosen], _TINY))
    theirs = {choices[k].widening for k in chosen}
    widened = {each: replace(each, overall=each.overall * max(shortfall, 1) ** 0.5) for each in theirs}
    return [
        (replace(choices[k], widening=widened[choices[k].widening]), share * whole.sum())
        for k, share in zip(chosen, shares, strict=True)
        if share > 0
    ]


def _least_mixture(rows: Array) -> tuple[Array, float]:
    """The weights that sum to 1 and give the shortest mixture of some rows, and its length."""
    weights = nnls(np.vstack([rows.T, np.ones(len(rows))]), np.r_[np.zeros(rows.shape[1]), 1.0])[0]
    weights /= weights.sum()
    return weights, float(np.linalg.norm(weights @ rows))
