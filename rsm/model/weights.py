"""Each candidate's share of an ensemble."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from rsm.checks import Array
from rsm.model.candidate import PLAUSIBLE, Candidate, Family, best_of

_BLURRED = 0.3  # log evidence a site that a family may lag by. Its intervals are then typically a third wider


def by_evidence(candidates: list[Candidate], total: float = 1.0) -> list[Candidate]:
    """With their posterior probabilities as weights, times a ``total``."""
    weights = total * softmax([candidate.evidence for candidate in candidates])
    return [replace(candidate, weight=weight) for candidate, weight in zip(candidates, weights, strict=True)]


def by_family(candidates: list[Candidate], plainest: Family, for_optimum: bool) -> list[Candidate]:
    """By evidence within a family, and by leave-one-out error between those that rival the ``plainest``.

    Evidence rewards the family that is surest of the flat parts, however it does in the steep ones, and where no family
    is right it backs one alone. So a family's weight falls by e with each standard error by which its squared errors
    exceed the least, and with the square of their ratio, which one gross error raises without being significant.

    A model ``for_optimum`` drops those that would blur the flat parts, whose small differences then count most.
    """
    grouped = defaultdict(list)
    for candidate in candidates:
        grouped[candidate.family].append(candidate)
    bar = best_of(grouped.get(plainest, candidates)).evidence - PLAUSIBLE
    if for_optimum:
        bar = max(bar, best_of(candidates).evidence - max(PLAUSIBLE, _BLURRED * len(candidates[0].seen.sites.x)))
    families = [family for family in grouped.values() if best_of(family).evidence >= bar]
    if len(families) == 1:
        return by_evidence(families[0])
    errors = np.array([_squared_errors(best_of(family)) for family in families]) + np.finfo(float).tiny
    excess = errors - errors[errors.sum(1).argmin()]
    standard_error = excess.std(1) / np.sqrt(excess.shape[1]) + np.finfo(float).tiny
    shares = softmax(-excess.mean(1) / standard_error - 2 * np.log(errors.mean(1)))
    return [each for share, family in zip(shares, families, strict=True) for each in by_evidence(family, share)]


def _squared_errors(candidate: Candidate) -> Array:
    """Of each site's runs' mean when the other sites predict it, once for each run."""
    seen, process = candidate.seen, candidate.process()
    predicted = seen.link.moments(*process.left_out())[0]
    return seen.sites.count * np.square((predicted - seen.site_means(process, predicted)) / seen.sites.spread)
