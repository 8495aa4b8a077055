import numpy as np
import pytest

import simulator
from simulator import Network, dynamics

# Arcs 0→2, 0→3, 1→2, 2→3 carry 3, 1, 1 and 4 jobs per unit time.
NETWORK = Network([4, 1, 0, 0], 20, [[0, 0, 0.75, 0.25], [0, 0, 1, 0], [0, 0, 0, 1], [0, 0, 0, 0]])
VALUES = [7, 7, 4, 10]


@pytest.fixture
def run():
    """Three intervals in which node 0 saw mean rewards of (−2, −4), (−6, −1) and (−3, none)."""
    history = {
        "policy": [[0.5, 0.5, 1, 1], [0.8, 0.2, 1, 1], [0, 1, 1, 1]],
        "probability": [NETWORK.probability] * 3,
        "wait": [VALUES, [9, 9, 0, 0], VALUES],
        "rewarded": [[3, 1, 0, 0], [2, 2, 0, 0], [2, 0, 0, 0]],
        "reward": [[-6, -4, 0, 0], [-12, -2, 0, 0], [-6, 0, 0, 0]],
        "reward_absolute": [[10, 0, 0, 0], [14, 0, 0, 0], [6, 0, 0, 0]],
        "reward_above": [[1, 0, 0, 0]] * 3,
        "reward_below": [[2, 0, 0, 0]] * 3,
    }
    arrays = {name: np.array(rows, dtype=float) for name, rows in history.items()}
    return simulator.Run({}, NETWORK, simulator.Sarsa(), {}, np.array([1.0, 2.0, 3.0]), arrays)


def test_distance_from_uniform(run):
    distance = dynamics.distance_from_uniform(run)
    np.testing.assert_allclose(distance.sel(node=0), [0, 0.6, 1])
    assert distance.sel(node=[1, 2, 3]).isnull().all()


def test_expertness(run):
    sums = {name: values.values.tolist() for name, values in dynamics.expertness(run).sel(node=0).items()}
    assert sums == {"normal": [-10, -14, -6], "absolute": [10, 14, 6], "positive": [1] * 3, "negative": [2] * 3}


def test_regret(run):
    # Always the first arc: −8, −32, −38. Always the second: −16, −20, −22. Earned: −10, −24, −30.
    np.testing.assert_allclose(dynamics.regret(run).sel(node=0), [2 / 4, 4 / 8, 8 / 10])


def test_incentive_to_deviate(run):
    np.testing.assert_allclose(dynamics.incentive_to_deviate(run).sel(node=0), [2.5 - 2, 3.5 - 1, 3 - 1])


def test_control():
    # W̄ has columns (3/4, 1/4) and (1/5, 4/5); H has (9/10, 1/10) and (1/17, 16/17).
    expected = {
        "concentration_index": [0, 0, 16 / 10, 25 / 17],
        "control_index": [0.9 + 1 / 17, 0.1, 16 / 17, 0],
        "portfolio_value": [3 + 2, 1, 8, 0],
        "control_value": [3.6 + 10 / 17, 0.4, 160 / 17, 0],
        "integrated_control": [3.6 + 10 / 17 + 0.9 * 160 / 17, 0.4 + 16 / 17, 160 / 17, 0],
        "flow": [5 + 6, 1 + 2, 8, 0],
    }
    found = dynamics.control(NETWORK, VALUES)
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values)


def test_lorenz_curve():
    curve = dynamics.lorenz_curve([11, 3, 8, 0])
    np.testing.assert_allclose(curve, np.array([0, 11, 19, 22, 22]) / 22)
    np.testing.assert_allclose(curve.node_share, [0, 0.25, 0.5, 0.75, 1])


def test_backbone(run):
    found = dynamics.backbone(NETWORK, VALUES)
    assert (found.nodes.tolist(), found.arcs.tolist()) == ([0, 2], [0])
    assert (found.local_control, found.global_concentration) == pytest.approx((0.8, 2 / 3))
    assert dynamics.backbone(NETWORK, VALUES, share=0.5).nodes.tolist() == [0]
    assert dynamics.backbone(NETWORK, VALUES, share=1).global_concentration == 1
    history = dynamics.backbone_history(run)
    np.testing.assert_allclose(history.local_control, [0.8, np.nan, 0.8])
    np.testing.assert_allclose(history.global_concentration, [2 / 3, np.nan, 2 / 3])


@pytest.mark.parametrize("seed", range(3))
def test_all_value_ends_at_the_sources(seed):
    network, values = simulator.erdos_renyi(50, 100, seed=seed), np.random.default_rng(seed).random(50)
    found, sources = dynamics.control(network, values), network.in_degree == 0
    for name in ("flow", "integrated_control"):
        assert found[name][sources].sum() == pytest.approx(values[~sources].sum())


def test_refusals():
    with pytest.raises(ValueError, match="only learning agents"):
        dynamics.regret(simulator.simulate(NETWORK, until=5, warmup=0, seed=0))
    with pytest.raises(ValueError, match="got -1"):
        dynamics.control(NETWORK, [1, 1, -1, 1])
    with pytest.raises(ValueError, match="for 4 nodes"):
        dynamics.control(NETWORK, [1, 1])
    with pytest.raises(ValueError, match="cycle that no other node feeds"):
        dynamics.control(Network(1, 9, [[0, 1], [0.5, 0]]), [1, 1])
