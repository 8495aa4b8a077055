import networkx as nx
import numpy as np
import pytest

import simulator
from simulator import structure

# Arcs 0→1, 0→2, 1→2, 2→3 carry 1, 3, 1 and 4 jobs per unit time.
KITE = simulator.Network([4, 0, 0, 0], [8, 3, 5, 9], [[0, 0.25, 0.75, 0], [0, 0, 1, 0], [0, 0, 0, 1], [0, 0, 0, 0]])


def test_degrees_and_strengths_by_hand():
    assert structure.weights(KITE).data.tolist() == [1, 3, 1, 4]
    assert structure.weights(KITE, "potential").data.tolist() == [2, 6, 3, 5]
    expected = {
        "in_degree": [0, 1, 2, 1],
        "out_degree": [2, 1, 1, 0],
        "in_strength": [0, 1, 4, 4],
        "out_strength": [4, 1, 4, 0],
        "neighbour_degree": [np.nan, 2 + 1, (2 + 1 + 0) / 2, 1],
        "weighted_neighbour_degree": [np.nan, 2 + 1, (3 * 2 + 1) / 4, 1],
    }
    for name, values in structure.degrees(KITE).items():
        np.testing.assert_allclose(values, expected[name])


def test_weighted_measures_by_hand():
    # 0→1→2 is closed and worth 1; 0→2→3 and 1→2→3 are open and worth 3.5 and 2.5.
    assert structure.clustering(KITE, "actual") == pytest.approx(1 / 7)
    # With a mean weight of 9/4, the six shortest paths have these sums of inverse weights.
    lengths = 9 / 4 * np.array([1, 1 / 3, 1 / 3 + 1 / 4, 1, 1 + 1 / 4, 1 / 4])
    assert structure.path_lengths(KITE, "actual") == pytest.approx((lengths.max(), lengths.mean()))


@pytest.mark.parametrize("seed", range(3))
def test_plain_measures_against_networkx(random_network, seed):
    for network in (simulator.bbv(70, seed=seed), simulator.erdos_renyi(70, 200, seed=seed), random_network(seed)):
        graph = simulator.to_networkx(network)
        lengths = [length for _, row in nx.shortest_path_length(graph) for length in row.values() if length]
        assert structure.path_lengths(network) == pytest.approx((max(lengths), np.mean(lengths)))
        assert structure.clustering(network) == pytest.approx(nx.transitivity(graph.to_undirected()))


def test_sampled_paths_on_a_ring():
    ring = simulator.Network(1, 9, 0.5 * np.roll(np.eye(9), 1, axis=1))
    assert structure.path_lengths(ring, sources=2) == (8, 4.5)


@pytest.mark.parametrize("discrete", [False, True])
def test_power_law_finds_the_tail_above_other_data(discrete):
    generator = np.random.default_rng(0)
    if discrete:
        draws = generator.zipf(2.5, 100_000)
        values = np.append(draws[draws >= 5], generator.integers(0, 5, 3000))
    else:
        values = np.append(5 * (1 + generator.pareto(1.5, 5000)), generator.uniform(0, 5, 3000))
    fit = structure.power_law(values)
    assert fit.exponent == pytest.approx(2.5, abs=4 * 1.5 / np.sqrt(fit.tail))
    assert 4.9 <= fit.cutoff < 15
    assert fit.distance < 1.63 / np.sqrt(fit.tail)


@pytest.mark.parametrize("values", [[1, 2, 3], [2] * 50, [*range(50), np.nan], [*range(50), -1]])
def test_power_law_refuses_what_it_cannot_fit(values):
    with pytest.raises(ValueError, match="a power law needs"):
        structure.power_law(values)
