import numpy as np
import pytest
from scipy import optimize, sparse

import simulator
from simulator import Change, Network, jackson, optimal_routing


def response(network):
    return jackson(network).summary["response_time"]


def test_textbook_queues():
    single = jackson(Network([0.9], [1], [[0]])).summary
    assert (single["response_time"], single["wait"]) == pytest.approx((10, 9))
    assert jackson(Network([10], [4], [[0]], servers=3)).summary["wait"] == pytest.approx(0.351124, abs=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_against_birth_and_death_chains(random_network, seed):
    network = random_network(seed)
    routing, exact = network.routing.toarray(), jackson(network)
    flow, levels = np.linalg.solve(np.eye(6) - routing.T, network.arrival), np.arange(1, 400)[:, None]
    weight = np.cumprod(flow / (np.minimum(levels, network.servers) * network.service), axis=0)
    jobs = (levels * weight).sum(axis=0) / (1 + weight.sum(axis=0))
    np.testing.assert_allclose(exact.nodes.jobs, jobs)
    np.testing.assert_allclose(exact.nodes.response_time, np.linalg.solve(np.eye(6) - routing, jobs / flow))
    assert exact.summary["response_time"] == pytest.approx(jobs.sum() / network.arrival.sum())


@pytest.mark.parametrize("shape", ["random", "ring"])
def test_large_networks_with_cycles(shape):
    nodes = 3000
    target = np.random.default_rng(0).integers(nodes, size=nodes) if shape == "random" else np.roll(range(nodes), -1)
    onward = 0.9 if shape == "random" else 0.9999
    routing = sparse.coo_array((np.full(nodes, onward), (range(nodes), target)), shape=(nodes, nodes))
    arrival = np.random.default_rng(1).random(nodes)
    flow = jackson(Network(arrival, 1e6, routing)).nodes.throughput.values
    np.testing.assert_allclose(flow, arrival + routing.T @ flow, rtol=1e-7)


@pytest.mark.parametrize("solve", [jackson, optimal_routing])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"service": [3, 1]}, "node 1 "),
        ({"distribution": ["exponential", "fixed"]}, "node 1 has fixed service"),
        ({"failure": 1, "repair": 9}, "node 0 breaks down"),
        ({"changes": [Change(7, arrival=1)]}, "change at time 7"),
        ({"arrival": 0}, "every arrival rate is 0"),
    ],
)
def test_what_has_no_exact_solution_is_refused(solve, options, message):
    with pytest.raises(ValueError, match=message):
        solve(Network(1, 3, [[0, 1], [0, 0]]).replace(**options))


def test_best_split_follows_the_square_root_rule_from_an_overloaded_start():
    rates = np.array([9.0, 4.0, 0.1])
    network = Network([10, 0, 0, 0], [99, *rates], [[0, 0.1, 0.1, 0.8], [0] * 4, [0] * 4, [0] * 4])
    best = optimal_routing(network, tolerance=1e-7)
    used = rates[:2] - np.sqrt(rates[:2]) * (rates[:2].sum() - 10) / np.sqrt(rates[:2]).sum()
    np.testing.assert_allclose(10 * best.probability, [*used, 0], atol=5e-3)
    assert best.arcs == 3
    np.testing.assert_allclose(simulator.uniform_routing(best).probability, 1 / 3)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.filterwarnings("ignore:Values in x were outside bounds")  # the oracle's, in scipy 1.15
def test_best_routing_against_a_general_solver(random_network, seed):
    network = random_network(seed, cycles=False, nodes=5)
    source = network.source

    def cost(weights):
        chances = network.forwarding[source] * weights / np.bincount(source, weights)[source]
        try:
            return response(network.replace(routing=network.matrix(chances)))
        except ValueError:
            return 1e3

    truth = optimize.minimize(cost, network.probability, method="SLSQP", bounds=[(1e-9, 1)] * network.arcs).fun
    best = optimal_routing(network)
    assert response(best) == pytest.approx(truth, rel=1e-3)
    assert response(best) < response(network)
    np.testing.assert_allclose(best.forwarding, network.forwarding)


def test_best_routing_refuses_cycles():
    with pytest.raises(ValueError, match="node 1 lies on a cycle"):
        optimal_routing(Network(1, 9, [[0, 1], [0, 0.5]]))
