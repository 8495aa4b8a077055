"""The local search, and the scales that it learns."""

import numpy as np
import pytest

import rsm
from rsm.goals.descent import Descend
from rsm.goals.knowledge import Knowledge
from rsm.gp.process import Process
from rsm.model.components import Component
from rsm.model.failures import Failures
from rsm.model.fitting import STURDY, fit
from rsm.model.mixture import Mixture
from rsm.observe.likelihoods.base import Observations
from rsm.observe.likelihoods.normal import Normal
from rsm.observe.links import Identity
from rsm.observe.noise import Noise, plain_structure
from rsm.observe.sharing import Pooling, Sharing
from rsm.observe.sites import collapse
from rsm.space.design import simplex
from rsm.space.sampling import short_of_bounds
from rsm.space.space import Space

NAMES = [f"x{i}" for i in range(8)]


def recommended(directory, simulate, factor, **options):
    def named(seed, **x):
        return simulate(np.array(list(x.values())), np.random.default_rng(seed))

    result = rsm.Study(named, dict.fromkeys(NAMES, factor), **options).run(directory, workers=0, progress=False)
    return np.array(list(result.fresh.recommendation.x.values()))


@pytest.mark.parametrize(("runs", "d"), [(4, 3), (9, 8), (16, 13), (61, 60), (12, 2)])
def test_a_simplex_is_centred_and_exactly_orthogonal(runs, d):
    design = simplex(runs, d, np.random.default_rng(runs))
    np.testing.assert_allclose(design.mean(0), 0, atol=1e-12)
    np.testing.assert_allclose(design.T @ design / runs, np.eye(d), atol=1e-12)


def test_moves_stop_short_of_the_bounds_and_small_ones_stay_as_they_are():
    rng = np.random.default_rng(0)
    centre, moves = rng.uniform(0.1, 0.9, 1000), rng.normal(size=1000)
    assert np.abs(short_of_bounds(centre, moves) - 0.5).max() < 0.5
    np.testing.assert_allclose(short_of_bounds(centre, 1e-3 * moves), centre + 1e-3 * moves, atol=1e-5)


def test_a_log_like_scale_is_learned_for_the_factors_that_have_one():
    rng = np.random.default_rng(0)
    x = rng.random((200, 8))
    y = (np.log(0.02 + x[:, :2]) ** 2).sum(1) + (8 * (x[:, 2:] - 0.4) ** 2).sum(1) + rng.normal(0, 0.05, 200)
    bends = fit(collapse(x, y), options=STURDY).components[0].process.parameters[9:17]
    # The density is nearly flat towards the true bend, so where the climb stops there turns on rounding.
    np.testing.assert_allclose(bends[:2], np.log(0.02 / 1.02), atol=1.5)
    np.testing.assert_allclose(bends[2:], 0, atol=0.5)


def design_width(sharing):
    """Of the design that follows a few earlier ones about the optimum, for runs whose noise is known."""
    rng = np.random.default_rng(0)
    x = np.vstack([0.5 + width * simplex(12, 8, rng) for width in [0.12, 0.04, 0.01]])
    sites = collapse(x, np.square(x - 0.5).sum(1), seeds=np.arange(len(x)) // 12)
    values = Pooling(sites, sharing).pool(sites.runs, np.ones(len(x)))
    seen = Observations(sites, Normal(), Identity(), values, Noise(1.0), sharing=sharing)
    process = Process(plain_structure(sites.frame), np.log([0.3] * 8 + [4]), values)
    model = Mixture([Component(seen, process)], np.ones(1))
    knowledge = Knowledge(Space(dict.fromkeys(NAMES, (0, 1))), model, [], Failures(x, np.zeros(len(x), bool)), False)
    return Descend("minimize").designs(knowledge, 12, rng)[0].std(0).mean()


def test_designs_are_tight_where_a_seeds_runs_are_smooth_and_wide_where_they_are_a_staircase():
    smooth, stairs = (Sharing(offset=0, varying=0.9999, length=0.5, power=power) for power in (2, 0.7))
    assert 1.5 * design_width(smooth) < design_width(stairs)


@pytest.mark.slow
@pytest.mark.parametrize("common_seeds", [False, True])
def test_an_optimum_beside_walls_is_found(tmp_path, common_seeds):
    def simulate(x, rng):
        return (x * rng.exponential(size=8) / 2 + 1 / x).sum()

    x = recommended(tmp_path, simulate, (0.01, 10), budget=400, common_seeds=common_seeds)
    assert (x / 2 + 1 / x).sum() - 8 * 2**0.5 < 1  # a setting at random loses over 10


@pytest.mark.slow
def test_a_sawtooth_without_noise_is_followed_to_its_teeth(tmp_path):
    def simulate(x, rng):
        return rng.permutation(x - 0.8 * np.floor(x) + 0.1 * (x - 4) ** 2).sum()  # its rounding differs with the seed

    x = recommended(tmp_path, simulate, (0, 10), budget=500)
    assert np.mean(x % 1) < 0.2  # a smooth model would leave 0.5


@pytest.mark.slow
@pytest.mark.parametrize("noise", [0, 0.3])
def test_factors_with_few_levels_are_moved_too(tmp_path, noise):
    best, factors = np.arange(14) % 3, {f"x{i}": rsm.Factor(0, 2, integer=True) for i in range(14)}

    def simulate(seed, **x):
        return np.abs(list(x.values()) - best).sum() + np.random.default_rng(seed).normal(0, noise)

    result = rsm.Study(simulate, factors, budget=300).run(tmp_path, workers=0, progress=False)
    assert list(result.fresh.recommendation.x.values()) == best.tolist()


@pytest.mark.slow
def test_the_search_moves_along_a_constraint(tmp_path):
    weights = np.linspace(1, 4, 8)

    def simulate(x, rng):
        return {"cost": weights @ x, "wait": (1 / x).sum() + rng.normal(0, 0.2)}

    x = recommended(tmp_path, simulate, (0.2, 5), response="cost", constraints={"wait": (None, 8)}, budget=400)
    assert (1 / x).sum() < 8.1 and weights @ x < 1.1 * np.sqrt(weights).sum() ** 2 / 8  # by Lagrange


def test_the_search_begins_at_the_best_of_a_large_earlier_table(tmp_path):
    x = np.vstack([np.random.default_rng(0).uniform(0, 0.6, (450, 8)), np.full(8, 0.9)])
    earlier = dict(zip(NAMES, x.T, strict=True)) | {"response": np.square(x - 0.95).sum(1)}
    asked = rsm.Study(None, dict.fromkeys(NAMES, (0, 1)), budget=100, earlier=earlier).ask(tmp_path)
    assert np.median([[run[name] for name in NAMES] for run in asked]) > 0.8


@pytest.mark.slow
def test_sixty_factors_are_taken_and_more_refused(tmp_path):
    factors = {f"x{i}": (0, 1) for i in range(60)}
    study = rsm.Study(lambda seed, **x: sum(x.values()), factors, budget=220, common_seeds=True)
    assert sum(study.run(tmp_path, workers=0, progress=False).fresh.recommendation.x.values()) < 22
    with pytest.raises(rsm.InputError, match="limit of 60"):
        rsm.Study(None, factors | {"one more": (0, 1)}, budget=500)
