"""Agents that use the state, networks with rework, and users' own routing."""

import numpy as np
import pytest

import simulator
from simulator import JobClass, MarginalCost, Network, Router, Sarsa, Station, simulate

BALANCER = Network([3.2, 0, 0, 0], [1e6, 2.5, 1, 0.5], np.eye(4)[:, :1] * [0, 1 / 3, 1 / 3, 1 / 3])


def response(network, agents, until=3000, seed=0):
    return simulate(network, agents, until=until, warmup=until / 3, seed=seed, snapshots=1).summary["response_time"]


def balancers_optimum(size=28):
    """By relative value iteration on the three queue lengths."""
    jobs, values = np.indices((size,) * 3).sum(axis=0), np.zeros((size,) * 3)
    up, down = np.minimum(np.arange(size) + 1, size - 1), np.maximum(np.arange(size) - 1, 0)
    for _ in range(2500):
        joined = [values.take(up, axis) + 1e3 * (np.indices(values.shape)[axis] == size - 1) for axis in range(3)]
        served = sum(rate * values.take(down, axis) for axis, rate in enumerate([2.5, 1, 0.5]))
        values = jobs + (3.2 * np.min(joined, axis=0) + served) / 7.2
        mean_jobs, values = values[0, 0, 0], values - values[0, 0, 0]
    return mean_jobs / 3.2


def test_marginal_costs_come_close_to_the_balancers_optimum():
    optimum = balancers_optimum()
    assert optimum == pytest.approx(1.64, abs=0.02)
    assert 0.95 * optimum < response(BALANCER, MarginalCost(), until=3e5) < 1.05 * optimum


@pytest.mark.parametrize("agents", [MarginalCost(), simulator.LeastExpectedDelay()])
def test_the_way_on_is_learned_and_not_taken_from_the_starting_routing(agents):
    network = simulator.erdos_renyi(100, 200)
    best = simulator.optimal_routing(network)
    found = response(network, agents)
    assert found == pytest.approx(response(best, agents), rel=0.03)
    assert found < 0.9 * simulator.jackson(best).summary["response_time"]


def fewest(decision):
    decision.memory[0] += 1
    return decision.options[decision.jobs[decision.options].argmin()]


FEWEST = Router(fewest, memory=[0])


def workshop():
    """Two machines, and an inspection that sends a fifth of the parts to either of two benches and round again."""
    service = {"in": 99, "fast": 2, "slow": 0.6, "check": 9, "bench": 1, "poor bench": 0.1, "pack": 9}
    routing = {
        "in": {"fast": 0.5, "slow": 0.5},
        "fast": {"check": 1},
        "slow": {"check": 1},
        "check": {"bench": 0.1, "poor bench": 0.1, "pack": 0.8},
        "bench": {"in": 1},
        "poor bench": {"in": 1},
    }
    parts = JobClass(arrival={"in": 0.7}, service=service, routing=routing)
    return Network.build(dict.fromkeys(service, Station()), {"parts": parts})


@pytest.mark.parametrize(
    "agents", [simulator.ShortestQueue(), simulator.LeastExpectedDelay(), MarginalCost(), Sarsa(), FEWEST]
)
def test_agents_choose_among_like_stations_but_cannot_skip_rework(agents):
    run = simulate(workshop(), agents, until=30_000, warmup=10_000, seed=0)
    done = run.nodes.completions.to_series()
    assert done["pack"] / done["check"] == pytest.approx(0.8, abs=4 * np.sqrt(0.16 / done["check"]))
    assert done["bench"] > done["poor bench"] and done["fast"] > done["slow"]
    assert run.summary["response_time"] < 0.5 * simulator.jackson(workshop()).summary["response_time"]
    assert simulator.jackson(run.network_at(since=10_000)).nodes.throughput.values == pytest.approx(done / 2e4, rel=0.1)


@pytest.mark.parametrize(("agents", "most"), [(Sarsa(), 0.1), (MarginalCost(), 0), (simulator.ShortestQueue(), 0)])
def test_agents_do_not_take_to_losing_jobs(agents, most):
    stations = {"in": Station(), "full": Station(room=0, when_full="lose"), "open": Station()}
    routing = {"in": {"full": 0.5, "open": 0.5}}
    jobs = JobClass(arrival={"in": 1}, service={"in": 99, "full": 1, "open": 1.6}, routing=routing)
    assert simulate(Network.build(stations, {"x": jobs}), agents, until=9e3, warmup=5e3, seed=0).summary["lost"] <= most


def test_a_routers_memory_comes_back():
    run = simulate(BALANCER, FEWEST, until=50, warmup=0, seed=0)
    assert run.memory.tolist() == [run.nodes.completions[0]]
