"""Times under changing load, overload, warm-up and intervals."""

import math

import numpy as np
import pytest
from scipy import stats

import simulator
from simulator import Change, JobClass, Network, Schedule, Station, simulate
from simulator.queueing.warmup import truncation

FORK = [[0, 0.5, 0.5], [0, 0, 0], [0, 0, 0]]


def test_times_go_to_the_interval_in_which_their_jobs_came():
    network = Network([15], [1], [[0]], servers=10, changes=[Change(100, arrival=1)])
    visits = simulate(network, until=400, warmup=0, seed=0, record=True).visits
    stays = visits.left - visits.arrived
    run = simulate(network, until=130, warmup=105, seed=0, snapshots=13)  # it ends with hundreds still waiting
    measured, intervals = visits.arrived.between(105, 130), visits.arrived // 10
    assert run.summary["response_time"] == pytest.approx(stays[measured].mean()) == run.nodes.response_time.item()
    assert run.summary["wait"] == pytest.approx(visits.wait[measured].mean()) == run.nodes.wait.item()
    assert run.summary["response_time_p90"] == pytest.approx(stays[measured].quantile(0.9, "higher"), rel=0.01)
    np.testing.assert_allclose(run.history.response_time, stays.groupby(intervals).mean()[:13])
    np.testing.assert_allclose(run.history.wait[:, 0], visits.wait.groupby(intervals).mean()[:13])


def test_jobs_that_never_leave_count_and_a_mean_over_none_is_not_zero():
    network = Network([9], [1], [[0]], changes=[Change(0, service=0), Change(50, arrival=0)])
    run = simulate(network, until=100, warmup=0, seed=0, snapshots=2)
    assert run.summary["response_time"] == pytest.approx(175, abs=3) and run.summary["wait"] > 170
    assert (run.summary["utilisation"], run.summary["availability"]) == (0, 0)
    assert math.isnan(run.summary["finished_response_time"]) and np.isnan(run.history.response_time[1])


def classes(rates, **station):
    jobs = {str(k): JobClass(arrival={"a": rate}, service={"a": 1}, priority=k) for k, rate in enumerate(rates)}
    return Network.build({"a": Station(**station)}, jobs)


@pytest.mark.parametrize(
    ("network", "agents", "overloaded"),
    [
        (Network([1.05], [1], [[0]]), None, [True]),
        (Network([0.99], [1], [[0]]), None, [False]),
        (Network([0.85], [1], [[0]], failure=0.1, repair=0.4), None, [True]),
        (Network([0.51], [1], [[0.5]]), None, [True]),
        (Network([3, 0], [1, 1.1], np.eye(2, k=1)), None, [True, False]),  # the second gets only what the first serves
        (Network([2], [1], [[0]], changes=[Change(50, arrival=0.5)]), None, [False]),
        (Network([0.5], [1], [[0]], changes=[Change(900, arrival=1.02)]), None, [True]),
        (Network([1.02, 0, 0], [1, 9, 9], FORK), simulator.ShortestQueue(), [True, False, False]),
        (classes([1.02], room=5), None, [False]),
        (classes([1.02], servers=Schedule({0: 2, 5: 0}, 10)), None, [True]),
        (classes([Schedule({0: 1.9, 5: 0}, 10)]), None, [False]),
    ],
)
def test_the_traffic_equations_settle_overload(network, agents, overloaded):
    for seed in range(3):
        run = simulate(network, agents, until=1000, warmup=100, seed=seed)
        assert run.nodes.overloaded.values.tolist() == overloaded and run.summary["overloaded"] == any(overloaded)


def test_overload_by_class_and_for_any_routing():
    summary = simulate(classes([0.5, 0.52]), until=1000, warmup=0, seed=0).summary
    assert [summary[name] for name in ("overloaded", "0.overloaded", "1.overloaded")] == [1, 0, 1]
    for rate, truth in ((2.7, 0), (3.03, 1)):
        network = Network([rate, 0, 0], [99, 2, 1], FORK)
        assert simulate(network, simulator.MarginalCost(), until=500, warmup=0, seed=0).summary["overloaded"] == truth


def test_a_dispatcher_may_take_no_time():
    assert simulate(Network([1, 0, 0], [1e15, 1, 1], FORK), until=1e4, warmup=0, seed=0).summary["wait"] > 0.5


def test_mser_drops_a_transient_and_no_more():
    noise = np.random.default_rng(0).normal(size=(200, 1))
    assert 30 <= truncation(noise + 9 * (np.arange(200) < 30)[:, None]) <= 40
    assert truncation(np.full((200, 1), 0.1).cumsum(axis=0) / np.arange(1, 201)[:, None]) == 0


def test_an_automatic_warmup_outlasts_the_filling_of_the_network():
    network = Network([100], [0.01], [[0]], servers=20_000)  # fills as 1 − exp(−t / 100)
    run = simulate(network, until=2000, warmup="auto", seed=0)
    assert 300 < run.warmup <= 1000 and run.summary["jobs"] == pytest.approx(10_000, rel=0.02)
    assert run.summary == simulate(network, until=2000, warmup=run.warmup, seed=0).summary


def test_intervals_hold_the_truth():
    tables = [simulator.replicate(Network([0.5], [1], [[0]]), runs=4, until=2000, warmup=50, seed=s) for s in range(60)]
    held = sum(table.lower["response_time"] < 2 < table.upper["response_time"] for table in tables)
    assert stats.binomtest(held, 60, 0.95).pvalue > 0.01
    assert (
        np.mean([table.upper["response_time"] - table.lower["response_time"] for table in tables]) < 1.5 * 0.6
    )  # Student's width
    assert simulator.replicate(classes([0.5]), runs=2, until=500, warmup="auto", seed=0).attrs["warmup"] <= 250
