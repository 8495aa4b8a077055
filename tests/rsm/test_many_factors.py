"""The local search, and the scales that it learns."""

import numpy as np
import pytest

import rsm
from rsm.model.smooth import fit_guide
from rsm.observe.likelihoods.normal import Normal
from rsm.observe.sites import collapse

NAMES = [f"x{i}" for i in range(8)]


def recommended(directory, simulate, factor, **options):
    def named(seed, **x):
        return simulate(np.array(list(x.values())), np.random.default_rng(seed))

    result = rsm.Study(named, dict.fromkeys(NAMES, factor), **options).run(directory, workers=0, progress=False)
    return np.array(list(result.fresh.recommendation.x.values()))


def test_a_log_like_scale_is_learned_for_the_factors_that_have_one():
    rng = np.random.default_rng(0)
    x = rng.random((200, 8))
    y = (np.log(0.02 + x[:, :2]) ** 2).sum(1) + (8 * (x[:, 2:] - 0.4) ** 2).sum(1) + rng.normal(0, 0.05, 200)
    bends = fit_guide(collapse(x, y), Normal()).members[0].process.parameters[9:17]
    # The density is nearly flat towards the true bend, so where the climb stops there turns on rounding.
    np.testing.assert_allclose(bends[:2], np.log(0.02 / 1.02), atol=1.5)
    np.testing.assert_allclose(bends[2:], 0, atol=0.5)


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
