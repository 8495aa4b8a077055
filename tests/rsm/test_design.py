import numpy as np
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import qmc

import rsm
from rsm.space.space import Space


def levels(n, d, seed=0):
    """The design as whole numbers, after checking that it is a Latin hypercube."""
    design = rsm.orthogonal_lhs(n, d, seed=seed)
    assert design.shape == (n, d)
    np.testing.assert_allclose(np.sort(design, axis=0), np.tile((np.arange(n)[:, None] + 0.5) / n, d))
    return np.round(2 * n * design - n).astype(int)


@pytest.mark.parametrize(("n", "d"), [(5, 2), (9, 4), (17, 3), (17, 6), (33, 8), (65, 10), (129, 12), (257, 14)])
def test_ye_designs_have_exactly_no_correlation(n, d):
    columns = levels(n, d)
    assert not np.triu(columns.T @ columns, 1).any()


@pytest.mark.parametrize(
    ("n", "d"), [(12, 2), (12, 3), (14, 3), (16, 4), (20, 5), (33, 1), (50, 7), (56, 14), (65, 16)]
)
@pytest.mark.parametrize("seed", range(3))
def test_other_sizes_are_nearly_orthogonal(n, d, seed):
    assert np.abs(np.triu(np.atleast_2d(np.corrcoef(levels(n, d, seed).T)), 1)).max() <= 0.03


@pytest.mark.parametrize(("n", "d"), [(17, 2), (33, 4), (40, 3)])
def test_points_lie_further_apart_than_in_most_random_hypercubes(n, d):
    random = [pdist(qmc.LatinHypercube(d, scramble=False, rng=seed).random(n)).min() for seed in range(100)]
    assert pdist(rsm.orthogonal_lhs(n, d)).min() > np.quantile(random, 0.9)


def test_the_seed_fixes_the_design():
    assert (levels(20, 3, 1) == levels(20, 3, 1)).all()
    assert (levels(20, 3, 1) != levels(20, 3, 2)).any()


@pytest.mark.parametrize(("n", "d"), [(1, 2), (5, 0), (2.5, 2), (10**6, 2)])
def test_impossible_sizes_are_refused(n, d):
    with pytest.raises(rsm.InputError):
        rsm.orthogonal_lhs(n, d)


@pytest.mark.parametrize("seed", range(10))
def test_settings_stay_in_bounds_and_round_trip(seed):
    rng = np.random.default_rng(seed)
    low, high = np.sort(10 ** rng.uniform(-9, 9, 2))
    space = Space(
        {"a": (-low, high), "b": rsm.Factor(low, high, log=True), "c": rsm.Factor(1, 50, log=True, integer=True)}
    )
    assert space.settings(np.zeros(3)) == {"a": -low, "b": low, "c": 1}
    assert space.settings(np.ones(3)) == {"a": high, "b": high, "c": 50}
    assert [type(value) for value in space.settings(rng.random(3)).values()] == [float, float, int]
    unit = rng.random((20, 3))
    np.testing.assert_allclose(space.to_unit(space.from_unit(unit)), unit, atol=1e-12)


def test_integer_levels_get_equal_shares_of_a_design():
    space = Space({"n": rsm.Factor(1, 3, integer=True)})
    assert np.bincount(space.nearest(space.spread(rsm.orthogonal_lhs(30, 1)))[:, 0].astype(int)).tolist() == [
        0,
        10,
        10,
        10,
    ]
