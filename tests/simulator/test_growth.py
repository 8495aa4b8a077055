import random

import networkx as nx
import numpy as np
import pytest
from scipy import stats

import simulator
from simulator.network import growth

MODELS = [simulator.bbv, lambda nodes, **options: simulator.erdos_renyi(nodes, 2 * nodes, **options)]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("seed", range(3))
def test_capacity_rules(model, seed):
    network = model(40, delta_v=1.5, delta_e=1.1, seed=seed, min_arrival=0.3)
    routing, outside = network.routing.toarray(), network.arrival
    assert nx.is_directed_acyclic_graph(simulator.to_networkx(network))
    assert 0.3 <= outside.min() < outside.max() <= 1
    assert network == model(40, delta_v=1.5, delta_e=1.1, seed=seed, min_arrival=0.3)
    flow = np.linalg.solve(np.eye(40) - routing.T, outside)
    np.testing.assert_allclose(network.service, 1.5 * outside + 1.1 * (flow - outside))
    compound = model(40, delta_v=1.5, delta_e=1.1, seed=seed, capacity="compound")
    np.testing.assert_allclose(compound.service, 1.5 * compound.arrival + 1.1 * compound.routing.T @ compound.service)


@pytest.mark.parametrize("model", MODELS)
def test_equal_deltas_give_the_closed_form(model):
    network = model(300, delta_v=1.3, delta_e=1.3)
    exact = simulator.jackson(network)
    np.testing.assert_allclose(exact.nodes.utilisation, 1 / 1.3)
    assert exact.summary["response_time"] == pytest.approx(300 / (0.3 * network.arrival.sum()))


@pytest.mark.parametrize("capacity", ["flow", "compound"])
def test_new_nodes_attach_in_proportion_to_service_rate(capacity):
    network = simulator.bbv(12, delta_v=1.1, delta_e=1.9, capacity=capacity, seed=1)
    attachment = growth._Attachment(growth._Capacity(1.1, 1.9, capacity), random.Random(0))
    for node in range(12):
        attachment.add(network.arrival[node], network.target[network.source == node].tolist())
    counts = np.bincount([attachment.draw() for _ in range(40_000)], minlength=12)
    assert stats.chisquare(counts, 40_000 * network.service / network.service.sum()).pvalue > 0.001


def test_bbv_out_degrees():
    degree = simulator.bbv(2000, max_out_degree=4).out_degree
    assert degree[0] == 0
    assert set(degree[1:]) == {1, 2, 3, 4}
    assert stats.chisquare(np.bincount(degree[4:])[1:]).pvalue > 0.001


def shapes(networks):
    return np.array(
        [[*simulator.structure.path_lengths(each), simulator.structure.clustering(each)] for each in networks]
    )


def assert_like_table(found, means, deviations):
    """Compare with ten networks of table 3.1 in Dahlem (2010)."""
    error = np.sqrt(found.var(axis=0, ddof=1) / len(found) + np.square(deviations) / 10)
    assert np.all(np.abs(found.mean(axis=0) - means) < 3.5 * error)


def test_erdos_renyi_has_the_published_shape():
    networks = [simulator.erdos_renyi(1000, 2000, seed=seed) for seed in range(10)]
    assert_like_table(shapes(networks), [58.9, 14.55, 0.0026], [7.06, 1.0, 0.00081])
    assert np.mean([each.in_degree == 0 for each in networks]) == pytest.approx(0.14, abs=0.015)


def test_bbv_has_the_published_shape():
    networks = [simulator.bbv(1000, delta_v=1.8, delta_e=1.8, capacity="compound", seed=seed) for seed in range(10)]
    assert_like_table(shapes(networks), [6.4, 1.7, 0.0078], [1.07, 0.12, 0.0008])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: simulator.bbv(0), "nodes must be a whole number"),
        (lambda: simulator.bbv(5, delta_v=-1), "delta_v"),
        (lambda: simulator.bbv(5, capacity="big"), "unknown capacity 'big'"),
        (lambda: simulator.bbv(5, seed=None), "seed"),
        (lambda: simulator.erdos_renyi(3, 7), "from 0 to 6, got 7"),
        (lambda: simulator.erdos_renyi(3, 2, min_arrival=2), "min_arrival"),
    ],
)
def test_bad_models_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_smallest_networks():
    assert simulator.bbv(1) == simulator.erdos_renyi(1, 0)


@pytest.mark.parametrize(
    ("grow", "message"),
    [
        (lambda: simulator.erdos_renyi(10**9, 10), "nodes must be .* to 1,000,000"),
        (lambda: simulator.erdos_renyi(10**6, 10**11), "arcs .* to 10,000,000"),
        (lambda: simulator.bbv(10**9), "nodes must be .* to 1,000,000"),
        (lambda: simulator.bbv(10**5, max_out_degree=10**5), "the most is 10,000,000"),
    ],
)
def test_a_network_too_large_for_memory_is_refused(grow, message):
    with pytest.raises(ValueError, match=message):
        grow()
