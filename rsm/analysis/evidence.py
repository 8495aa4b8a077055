"""Whether the runs can show an effect of the settings at all, and whether they can show curvature."""

from collections.abc import Iterator

import numpy as np
from scipy import stats
from scipy.linalg import orth

from rsm.checks import Array
from rsm.model.assessment import Assessment
from rsm.model.groups import TwoGroups
from rsm.model.surrogate import Surrogate
from rsm.observe.sites import SAME, Sites
from rsm.space.space import Space

_BY_CHANCE, _SHUFFLES = 0.01, 1000
_ADDITIVE_SHARE = 0.3  # of that chance
_LENGTHS = 0.15, 0.5  # of a range: the scales on which the runs are searched for a pattern
_MOST_SITES = 1500  # in that search, whose time grows as their square
_FEW_RUNS = 20  # with fewer, shuffling can hardly reach that chance, and the model's word is taken
_NOISE_IS_LITTLE = 0.8  # the ceiling of R² from which the model takes the differences for real

# Skill is sites × −log(1 − predictive R²), which is twice a log likelihood ratio. Parameters fitted to pure noise reach
# about 6 on a dozen sites, and 20 on many sites and factors.
_SOME_SKILL, _PLAIN_SKILL = 6.0, 40.0


def shows_effect(model: Surrogate, check: Assessment) -> bool:
    """It does if the model predicts far better than noise could teach it to, or if shuffling spoils a pattern."""
    sites = model.sites
    if not np.ptp(sites.runs):
        return False
    needed = _SOME_SKILL if len(sites.runs) < _FEW_RUNS else _PLAIN_SKILL
    is_cliff = isinstance(model, TwoGroups) and model.kind == "cliff"
    if is_cliff or sites.deterministic or check.r2 > -np.expm1(-needed / len(sites.x)):
        return True
    if check.r2_ceiling > _NOISE_IS_LITTLE and (sites.known or len(sites.runs) < _FEW_RUNS):
        return True
    return (
        chance_of_pattern(sites.where(sites.sample(_MOST_SITES)) if len(sites.x) > _MOST_SITES else sites) < _BY_CHANCE
    )


def chance_of_pattern(sites: Sites) -> float:
    """The p-value of a permutation test that runs at like settings are alike.

    Each way to be alike gives the score statistic sᵀKs of a variance component (Lin 1997), on the runs' ranks. The
    largest is judged against its own distribution under shuffling (Westfall and Young 1993). Runs that share a seed
    are shuffled among themselves. Effects that only add up are easily lost among those ways, so an analysis of variance
    is a second test, which shares the chance of a false alarm (Bonferroni).
    """
    rng, ranks = np.random.default_rng(0), stats.rankdata(sites.runs)
    seeds = np.zeros(len(ranks), int) if sites.seeds is None else sites.seeds
    groups = np.unique(np.where(np.bincount(seeds)[seeds] > 1, seeds, -1), return_inverse=True)[1]
    scores = ranks - (np.bincount(groups, ranks) / np.bincount(groups))[groups]
    places = np.argsort(groups, kind="stable")
    orders = [places, *(np.argsort(groups + rng.random(len(groups))) for _ in range(_SHUFFLES))]
    sums = np.array([np.bincount(sites.site[places], scores[order]) for order in orders]) / np.sqrt(sites.count)
    statistics = np.array([((sums @ kernel) * sums).sum(1) for kernel in _likenesses(sites)])
    sizes = np.sqrt(statistics.clip(0))  # which makes the tails of the different ways more alike
    largest = ((sizes - sizes.mean(1, keepdims=True)) / (sizes.std(1, keepdims=True) + 1e-9 * len(ranks))).max(0)
    additive = np.square(sums @ _additive_basis(sites)).sum(1)
    of_pattern, of_additive = (np.mean(each >= each[0] - 1e-6) for each in (largest, additive))
    return float(min(of_pattern / (1 - _ADDITIVE_SHARE), of_additive / _ADDITIVE_SHARE, 1))


def _additive_basis(sites: Sites) -> Array:
    """Orthonormal, of each level's offset and each factor's slope and square."""
    features = sites.frame.features(sites.x).T
    return orth(np.sqrt(sites.count)[:, None] * np.column_stack([np.ones(len(features)), features, features**2]))


def _likenesses(sites: Sites) -> Iterator[Array]:
    """To be at one site; to be close in one factor; and to be close in all."""
    yield np.eye(len(sites.x))
    levels = sites.levels or (0,) * sites.x.shape[1]
    for length in _LENGTHS:
        total = np.zeros((len(sites.x),) * 2)
        for column, count in zip(sites.x.T, levels, strict=True):
            apart = np.abs(column[:, None] - column)
            squares = np.square((apart > SAME if count else apart) / length)
            total += squares
            yield np.exp(-squares / 2)
        yield np.exp(-total / (2 * np.sqrt(len(levels))))


def shows_curvature(space: Space, sites: Array) -> bool:
    """Whether the sites tell each numeric factor's square from its slope and from the other squares."""

    def rank(points: Array) -> int:
        coded = 2 * points[:, ~space.held] - 1
        return int(np.linalg.matrix_rank(np.hstack([np.ones((len(coded), 1)), coded, coded**2]), rtol=1e-6))

    return rank(sites) >= rank(space.sample(256, np.random.default_rng(0)))
