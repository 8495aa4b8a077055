import _thread
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr

import simulator
from simulator import Change, Network, simulate
from simulator.queueing import alias, events
from simulator.queueing.simulation import Simulation

AGENTS = [
    None,
    simulator.ShortestQueue(),
    simulator.LeastExpectedDelay(),
    simulator.MarginalCost(),
    simulator.Sarsa(),
    simulator.Sarsa(policy=simulator.EpsilonGreedy(), shared=True, signals=("queue", "utilisation"), hidden=3),
]


def queue(arrival, service, **options):
    return Network([arrival], [service], [[0]], **options)


def replicate(network, name, until, warmup=None, count=12):
    warmup = until / 20 if warmup is None else warmup
    return [
        simulate(network, until=until, warmup=warmup, seed=seed, snapshots=1).summary[name] for seed in range(count)
    ]


@pytest.mark.parametrize(
    ("network", "name", "truth"),
    [
        (queue(0.9, 1), "response_time", 10),
        (queue(0.9, 1), "total_wait", 9),
        (queue(0.9, 1, distribution="fixed"), "wait", 4.5),
        (queue(0.9, 1, distribution="gamma", variation=0.5**0.5), "wait", 6.75),
        (queue(10, 4, servers=3), "wait", 0.351124),
        # Pollaczek and Khinchine: ρ(1 + variation²) / (2(μ − λ)).
        (queue(1, 2, distribution="lognormal", variation=1.5), "wait", 0.5 * 3.25 / 2),
        (queue(1, 2, distribution="gamma", variation=2), "wait", 0.5 * 5 / 2),
        # White and Christie, with availability A: (1 + μA(1 − A) / repair) / (μA − λ).
        (queue(1, 2, failure=0.1, repair=0.4), "response_time", (1 + 1.6 * 0.2 / 0.4) / 0.6),
    ],
)
def test_known_queues(agrees, network, name, truth):
    agrees(replicate(network, name, until=2e5 / network.arrival[0]), truth, precision=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_networks_with_cycles_match_jackson(agrees, random_network, seed):
    network = random_network(seed)
    exact = simulator.jackson(network)
    runs = [simulate(network, until=1e4, warmup=200, seed=seed, snapshots=1) for seed in range(20)]
    for name, truth in exact.summary.items():
        agrees([run.summary[name] for run in runs], truth)
    for name, truth in exact.nodes.items():
        agrees([run.nodes[name] for run in runs], truth.values)


@pytest.mark.parametrize("agents", AGENTS)
@pytest.mark.parametrize("seed", range(3))
def test_no_job_is_lost_and_littles_law_holds(random_network, agents, seed):
    base = random_network(seed, cycles=seed > 0)
    # A burst makes the pools grow, one node stops for a while, and then the network drains.
    changes = [
        Change(50, arrival=40),
        Change(60, arrival=base.arrival, service=base.service * (np.arange(6) != 3)),
        Change(90, service=base.service),
        Change(400, arrival=0),
    ]
    kinds = ["fixed", "gamma", "lognormal", "exponential", "fixed", "fixed"]
    network = base.replace(changes=changes, distribution=kinds, failure=0.05, repair=0.5)
    midway = simulate(network, agents, until=70, warmup=0, seed=seed).summary
    assert midway["arrivals"] == midway["departures"] + midway["unfinished"]
    assert midway["unfinished"] > 1024
    run = simulate(network, agents, until=20_000, warmup=0, seed=seed)
    assert run.summary["unfinished"] == 0
    assert run.summary["arrivals"] == run.summary["departures"]
    assert run.summary["response_time"] == pytest.approx(run.summary["finished_response_time"], rel=1e-9)
    np.testing.assert_allclose(run.nodes.queue, run.nodes.throughput * run.nodes.wait, rtol=1e-7, atol=1e-12)
    assert all(type(value) is float and np.isfinite(value) for value in run.summary.values())


def test_events_at_the_same_instant():
    # Fifty jobs start together when the first node opens, and so move through the line in step.
    opening = [Change(0, service=[0, 1, 1]), Change(1, arrival=0), Change(2, service=1)]
    network = Network([200, 0, 0], 1, np.eye(3, k=1), servers=50, distribution="fixed", changes=opening)
    run = simulate(network, until=5.5, warmup=0, seed=0)
    assert run.nodes.completions.values.tolist() == [150, 100, 50]
    assert run.summary["arrivals"] == 50 + run.summary["unfinished"]


def test_calendar_gives_the_earliest_event_and_the_lowest_slot():
    generator, tree, times = np.random.default_rng(0), events.calendar_of(np.full(11, np.inf)), np.full(11, np.inf)
    times[10] = 5.0
    events.schedule(tree, 10, 5.0)
    for _ in range(500):
        slot = int(generator.integers(10))
        times[slot] = generator.choice([0.0, 1e-9, 1.0, 2.5, 7.0, np.inf, np.inf, np.inf])
        events.schedule(tree, slot, times[slot])
        assert events.earliest(tree) == events.earliest(events.calendar_of(times)) == (times.min(), times.argmin())


@pytest.mark.parametrize("seed", range(5))
def test_alias_tables_keep_the_weights(seed):
    weights = np.random.default_rng(seed).random(9) ** 4 * (np.arange(9) != seed)
    columns, found = alias.alias_columns(range(9), weights.tolist()), np.zeros(9)
    for threshold, outcome, other in columns:
        found[outcome] += min(threshold, 1) / len(columns)
        found[other] += (1 - min(threshold, 1)) / len(columns)
    np.testing.assert_allclose(found, weights / weights.sum(), atol=1e-12)
    assert found[seed] == 0


def test_work_is_clipped_to_the_measured_time():
    summary = simulate(queue(5, 0.01, distribution="fixed"), until=20, warmup=10, seed=0).summary
    assert (summary["utilisation"], summary["completions"]) == (1, 0)


def test_work_done_survives_a_change_of_speed():
    # One service of length 4 starts at time 1, is half done at 3, stops until 6, and ends at double speed at 7.
    changes = [Change(0, service=0), Change(1, service=0.25), Change(3, service=0), Change(6, service=0.5)]
    network = queue(100, 1, distribution="fixed", changes=changes)
    done = [simulate(network, until=until, warmup=0, seed=0).summary["completions"] for until in (6.99, 7.01)]
    assert done == [0, 1]


def test_arrival_rates_change_on_time(agrees):
    network = Network(
        [5, 1], 100, np.zeros((2, 2)), changes=[Change(100, arrival=[2, 20]), Change(200, arrival=[9, 3])]
    )
    histories = [simulate(network, until=300, warmup=0, seed=seed, snapshots=3).history for seed in range(20)]
    agrees([history.throughput for history in histories], np.array([[5, 1], [2, 20], [9, 3]]))


def test_overload_is_reported_and_not_flattered():
    summary = simulate(queue(2, 1), until=4000, warmup=0, seed=0).summary
    assert summary["overloaded"] == 1
    assert summary["backlog_growth"] == pytest.approx(1, abs=4 * np.sqrt(3 / 4000))
    stuck = Network([1, 1], [9, 1e-9], np.zeros((2, 2)))
    run = simulate(stuck, until=1000, warmup=0, seed=0)
    assert run.nodes.overloaded.values.tolist() == [False, True]
    assert run.summary["finished_response_time"] < 1 < 200 < run.summary["response_time"]
    assert not any(replicate(simulator.bbv(100), "overloaded", until=1000, warmup=0, count=5))
    with pytest.raises(simulator.OverloadError, match=r"max_jobs=5,000 .* at node 1"):
        simulate(stuck, until=1e9, warmup=0, seed=0, max_jobs=5000)


@pytest.mark.parametrize("agents", AGENTS)
def test_a_seed_fixes_the_result_in_any_thread_with_any_snapshots(agents):
    network = simulator.erdos_renyi(30, 60)

    def run(seed, snapshots):
        return simulate(network, agents, until=300, warmup=70, seed=seed, snapshots=snapshots)

    with ThreadPoolExecutor(3) as pool:
        first, again, other = pool.map(run, [5, 5, 6], [1, 17, 1])
    assert first.summary == again.summary != other.summary
    xr.testing.assert_identical(first.nodes, again.nodes)
    assert first.summary["arrivals"] == simulate(network, until=300, warmup=70, seed=5).summary["arrivals"]
    recorded = simulate(network, agents, until=300, warmup=70, seed=5, record=True)  # by the steps with features
    assert recorded.summary == pytest.approx(first.summary, rel=1e-9)


def test_a_change_at_one_station_leaves_the_random_numbers_of_the_others_alone():
    routing = [[0, 0.4, 0.6], [0, 0, 0], [0, 0, 0]]
    slow, fast = (
        simulate(Network(arrival=[1, 0, 0], service=[2, 1, last], routing=routing), until=500, warmup=0, seed=3).nodes
        for last in (0.8, 3)
    )
    xr.testing.assert_identical(slow["wait"][:2], fast["wait"][:2])
    assert slow["wait"][2] > 2 * fast["wait"][2]


def test_runs_on_one_seed_stay_alike_when_a_few_jobs_are_routed_otherwise():
    def wait(share, seed):
        network = Network(arrival=[1, 0, 0], service=[9, 0.7, 0.7], routing=[[0, share, 1 - share], [0] * 3, [0] * 3])
        return simulate(network, until=1000, warmup=0, seed=seed, snapshots=1).summary["wait"]

    waits = np.array([[wait(0.5, seed), wait(0.52, seed)] for seed in range(40)])
    assert np.corrcoef(waits.T)[0, 1] > 0.9


def test_history_adds_up_to_the_summary():
    run = simulate(simulator.bbv(20), simulator.Sarsa(), until=400, warmup=100, seed=0, snapshots=8)
    measured = run.history.sel(time=slice(101, None))
    np.testing.assert_allclose(measured.jobs.mean("time"), run.nodes.jobs)
    np.testing.assert_allclose(measured.utilisation.mean("time"), run.nodes.utilisation)
    np.testing.assert_allclose(run.network_at(since=100).probability, measured.probability.mean("time"))
    np.testing.assert_allclose(run.network_at(160).probability, run.history.probability.sel(time=150))
    assert measured.backlog[-1] == run.summary["unfinished"]


def test_memory_does_not_grow_with_time():
    simulation = Simulation(simulator.bbv(20, delta_v=2, delta_e=2), simulator.Sarsa(), 0, np.array([20_000.0]))
    simulation.run_to(1000.0)
    sizes = len(simulation.system.jobs), len(simulation.learners.hops)
    simulation.run_to(20_000.0)
    assert (len(simulation.system.jobs), len(simulation.learners.hops)) == sizes


def test_an_endless_run_answers_ctrl_c():
    simulate(queue(1, 2), until=10, warmup=0, seed=0)
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs start with it ignored
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.2, _thread.interrupt_main).start()
            simulate(queue(1, 2), until=1e12, warmup=0, seed=0)
    finally:
        signal.signal(signal.SIGINT, inherited)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"warmup": 10}, "warmup=10 must end before until=10"),
        ({"warmup": -1}, "warmup"),
        ({"until": np.inf}, "until"),
        ({"seed": 1.5}, "seed"),
        ({"snapshots": 0}, "snapshots"),
        ({"agents": simulator.WPL()}, "a policy goes inside"),
        ({"warmup": "automatic"}, "unknown warmup"),
        ({"network": queue(1e-11, 1e6), "until": 1e14}, "the clock moves in steps"),
        ({"until": 1e8, "record": True}, "at most 10,000,000 visits"),
        ({"network": queue(0, 1)}, "no job arrived"),
        ({"network": [[1]]}, "must be a Network"),
    ],
)
def test_bad_runs_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        simulate(**{"network": queue(1, 2), "until": 10, "warmup": 0, "seed": 0} | options)
