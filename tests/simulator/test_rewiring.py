"""Arcs that come and go."""

import pickle

import numpy as np
import pytest

import simulator
from simulator import Change, Learner, Network, Sarsa, dynamics, simulate


def fork(*chances):
    """Node 0 sends its jobs to nodes 1, 2 and 3."""
    return np.eye(4)[:, :1] * [0, *chances]


# Node 3, which is quick, joins at 2,000. Node 1 leaves at 4,000.
CHANGES = [Change(2000, routing=fork(0.45, 0.45, 0.1)), Change(4000, routing=fork(0, 0.5, 0.5))]
GROWING = Network([1, 0, 0, 0], [99, 0.8, 0.8, 5], fork(0.5, 0.5, 0), changes=CHANGES)


def choose(decision):
    if decision.chance < 0.1:
        return decision.options[int(10 * decision.chance * len(decision.options))]
    return decision.options[decision.memory[decision.arcs].argmax()]


def learn(feedback):
    feedback.memory[feedback.arc] += 0.1 * (feedback.reward - feedback.memory[feedback.arc])
    feedback.memory[-1] += feedback.option - feedback.arc != 1


AGENTS = [Sarsa(), Sarsa(shared=True), simulator.MarginalCost(), Learner(choose, learn, memory=9)]


def test_fixed_routing_follows_each_change(agrees):
    runs = [simulate(GROWING, until=6000, warmup=0, seed=seed, snapshots=3) for seed in range(20)]
    shares = np.array([[0.5, 0.5, 0], [0.45, 0.45, 0.1], [0, 0.5, 0.5]])
    agrees([run.history.throughput.values[:, 1:][shares > 0] for run in runs], shares[shares > 0])
    np.testing.assert_array_equal(runs[0].history.probability, shares)
    np.testing.assert_array_equal(runs[0].history.open, shares > 0)
    assert runs[0].network_at(6000) == GROWING.at(4000) == GROWING.replace(routing=fork(0, 0.5, 0.5), changes=())


@pytest.mark.parametrize("agents", AGENTS)
def test_agents_take_to_a_station_that_joins_and_give_up_one_that_leaves(agents):
    run = simulate(GROWING, agents, until=6000, warmup=0, seed=0, snapshots=6, record=True)
    assert run.history.probability[3, 2] > 0.6  # from a start of 0.1
    assert run.visits.query("station == 3").arrived.min() > 2000
    assert run.visits.query("station == 1").arrived.max() < 4000
    np.testing.assert_allclose(run.history.policy.sum("arc"), 1)
    assert run.network_at(6000).target.tolist() == [2, 3]


def test_an_arc_keeps_its_number_and_its_rewards_while_jobs_are_on_their_way():
    slow = GROWING.replace(service=[99, 1e-2, 2e-2, 4e-2], servers=1000, distribution="fixed")
    run = simulate(slow, AGENTS[-1], until=6000, warmup=0, seed=0)
    np.testing.assert_allclose(run.history.reward.sum("time") / run.history.rewarded.sum("time"), [-100, -50, -25])
    assert run.memory[0, -1] == 0
    np.testing.assert_allclose(run.memory[0, :3], [-100, -50, -25], rtol=1e-3)


def test_dynamics_count_only_the_open_arcs():
    even = Sarsa(policy=simulator.EpsilonGreedy(epsilon=1))
    network = GROWING.replace(service=[99, 99, 5, 5], changes=[Change(2000, routing=fork(0, 0.5, 0.5))])
    run = simulate(network, even, until=4000, warmup=0, seed=0, snapshots=2)
    np.testing.assert_allclose(dynamics.distance_from_uniform(run).sel(node=0), 0, atol=1e-12)
    before, after = dynamics.incentive_to_deviate(run).sel(node=0)
    assert after < 0.02 < 0.08 < before  # node 1 was quicker by 0.21, and took half the jobs


def test_a_change_to_the_same_routing_changes_nothing():
    network = simulator.erdos_renyi(20, 40)
    same = network.replace(changes=Change(100, routing=network.routing))
    for agents in (None, Sarsa()):
        first, second = (simulate(each, agents, until=300, warmup=0, seed=0).summary for each in (network, same))
        assert first == pytest.approx(second, rel=1e-9)


@pytest.mark.parametrize("seed", range(15))
def test_no_job_is_lost_and_none_takes_a_closed_arc(random_network, seed):
    phases = [random_network(10 * seed + phase, cycles=seed % 2) for phase in range(4)]
    changes = [Change(50 * phase, routing=phases[phase].routing) for phase in (1, 2, 3)]
    network = phases[0].replace(service=4, changes=[*changes, Change(180, arrival=0)])
    run = simulate(network, [None, *AGENTS][seed % 5], until=400, warmup=0, seed=seed, record=True)
    assert run.summary["departures"] == run.summary["arrivals"]
    visits = run.visits.assign(station=run.visits.station.astype(int))
    moves = visits.assign(source=visits.groupby("job").station.shift()).dropna()
    routings = np.array([phase.routing.toarray() for phase in phases])
    assert routings[np.minimum(moves.arrived // 50, 3).astype(int), moves.source.astype(int), moves.station].all()
    plain = simulate(network, run.agents, until=400, warmup=0, seed=seed)
    assert plain.summary == pytest.approx(run.summary, rel=1e-9)
    np.testing.assert_allclose(run.network_at(200).forwarding, phases[3].forwarding)


@pytest.mark.parametrize("agents", [None, Sarsa()])
def test_overload_is_judged_by_the_last_routing(agents):
    network = GROWING.replace(changes=Change(10, routing=fork(1, 0, 0)))
    assert [simulate(network, agents, until=until, warmup=0, seed=0).summary["overloaded"] for until in (9, 11)] == [
        0,
        1,
    ]


def test_a_network_with_changing_arcs_is_a_value():
    assert {pickle.loads(pickle.dumps(GROWING)), simulator.from_networkx(simulator.to_networkx(GROWING))} == {GROWING}
    assert GROWING.replace(changes=[CHANGES[0], Change(4000, routing=fork(0.5, 0, 0.5))]) != GROWING


@pytest.mark.parametrize(
    ("routing", "message"),
    [
        (np.zeros((5, 5)), "must be in the network from the start"),
        (fork(1, 1, 0), "at most 1"),
        (np.eye(4), "never leave"),
    ],
)
def test_a_bad_routing_is_refused_with_its_time(routing, message):
    with pytest.raises(ValueError, match=f"in the change at time 7, .*{message}"):
        GROWING.replace(changes=Change(7, routing=routing))
