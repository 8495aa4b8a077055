import pickle

import cloudpickle
import networkx as nx
import numpy as np
import pytest
from scipy import sparse

import simulator
from simulator import Change, Network

LINE = [[0, 1], [0, 0]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"arrival": [1, -1]}, "node 1: the arrival rate .* got -1.0"),
        ({"arrival": [np.nan, 1]}, "node 0: the arrival rate .* got nan"),
        ({"service": [1, 0]}, "node 1: the service rate .* above 0"),
        ({"service": [1, np.inf], "names": "ab"}, "node 'b': the service rate"),
        ({"service": [1, 2, 3]}, r"shape \(3,\) for 2 nodes"),
        ({"service": "fast"}, "service rate must be numeric"),
        ({"routing": [[0.6, 0.6], [0, 0]]}, "node 0: the routing row must sum to at most 1, got 1.2"),
        ({"routing": [[0, -0.1], [0, 0]]}, "from node 0 to node 1.* got -0.1"),
        ({"routing": [[0, 0], [np.nan, 0]]}, "from node 1 to node 0.* got nan"),
        ({"routing": [[0, 1], [0, 1]]}, "node 1 is on a loop"),
        ({"routing": sparse.coo_array(([1.0, 0.0], ([0, 0], [0, 1])), shape=(2, 2))}, "node 0 is on a loop"),
        ({"routing": [[0, 1]]}, "must be square"),
        ({"servers": [1, 1.5]}, "node 1: the number of servers must be whole"),
        ({"servers": 10**9}, "at most 10,000,000 servers"),
        ({"distribution": "normal"}, "got 'normal'; choose from"),
        ({"variation": 2}, "applies only to"),
        ({"failure": [0, 1]}, "node 1: the repair rate"),
        ({"changes": [Change(5, arrival=[1, -2])]}, "node 1: the arrival rate from time 5"),
        ({"changes": [Change(-1, arrival=1)]}, "time of a change"),
        ({"changes": [(1, 2)]}, "Change objects"),
        ({"names": ["a", "a"]}, "2 different labels"),
    ],
)
def test_bad_networks_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        Network(**{"arrival": 1, "service": 3, "routing": LINE} | options)


@pytest.mark.parametrize("count", [3, 7, 9, 10, 49])
def test_rows_that_sum_to_one_but_for_rounding_lose_no_job(count):
    routing = np.zeros((count + 1, count + 1))
    routing[0, 1:] = [1 / count] * count
    assert Network(1, 9, routing).forwarding[0] == 1


def test_a_network_is_an_immutable_value():
    def make():
        return simulator.bbv(20, seed=3).replace(changes=[Change(5, arrival=0.2)], distribution="gamma", variation=2)

    network = make()
    before = cloudpickle.dumps(network)
    simulator.simulate(network, simulator.Sarsa(), until=10, warmup=0, seed=0)
    network.routing.data[:] = 0
    assert cloudpickle.dumps(network) == before == cloudpickle.dumps(make())
    copy = pickle.loads(pickle.dumps(network, protocol=4))
    assert copy == network != network.replace(changes=[Change(5, arrival=0.3)])
    assert hash(copy) == hash(network)
    for array in (copy.service, copy.changes[0].arrival):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1
    with pytest.raises(AttributeError, match="replace"):
        network.arrival = 1


def test_rates_in_force():
    network = Network(1, 3, LINE, changes=[Change(9, service=[0, 5]), Change(4, arrival=2)])
    assert network.at(3) == Network(1, 3, LINE)
    assert network.at(4) == Network(2, 3, LINE)
    assert network.at(9) == Network(2, [3, 5], LINE, changes=[Change(0, service=[0, 5])])
    with pytest.raises(ValueError, match="node 0 is stopped"):
        simulator.jackson(network.at(9))


def test_networkx_round_trip(random_network):
    network = random_network(0).replace(
        names=[(row, "x") for row in range(6)], failure=0.1, repair=1, changes=[Change(1, service=9)]
    )
    assert simulator.from_networkx(simulator.to_networkx(network)) == network
    run = simulator.simulate(network, until=10, warmup=0, seed=0)
    assert list(run.nodes.node.values) == list(run.history.node.values) == list(network.names)


def test_networkx_defaults_and_refusals():
    graph = nx.DiGraph([("in", "a"), ("in", "b")])
    with pytest.raises(ValueError, match="node 'in' has no service rate"):
        simulator.from_networkx(graph)
    nx.set_node_attributes(graph, 2.0, "service")
    graph.nodes["in"]["arrival"] = 1.0
    assert simulator.jackson(simulator.from_networkx(graph)).nodes.throughput.sel(node="b") == 0.5
    with pytest.raises(ValueError, match="DiGraph"):
        simulator.from_networkx(graph.to_undirected())
    graph.edges["in", "a"]["probability"] = 0.2
    with pytest.raises(ValueError, match="node 'in': only some"):
        simulator.from_networkx(graph)
