"""Classes, priorities, disciplines, finite room, abandonment and shifts, against exact results."""

import dataclasses
import itertools
import math
import pickle

import numpy as np
import pytest
from scipy import stats

import simulator
from simulator import JobClass, Network, Schedule, Station, simulate


def desk(arrival, service, patience=None, **station):
    jobs = JobClass(arrival={"desk": arrival}, service={"desk": service}, patience=patience)
    return Network.build({"desk": Station(**station)}, {"jobs": jobs})


def two_classes(**station):
    classes = {
        name: JobClass(arrival={"desk": rate}, service={"desk": 1}, priority=priority)
        for name, rate, priority in (("low", 0.5, 7), ("high", 0.3, -1))
    }
    return Network.build({"desk": Station(**station)}, classes)


def line(names, **jobs):
    return {name: {after: 1} for name, after in itertools.pairwise(names)} | jobs


def computer(users=20, **cpu):
    stations = {"terminals": Station(servers=math.inf), "cpu": Station(**cpu), "disk": Station()}
    service = {"terminals": 1, "cpu": 1 / 0.05, "disk": 1 / 0.03}
    jobs = JobClass(population={"terminals": users}, service=service, routing=line([*stations, "terminals"]))
    return Network.build(stations, {"users": jobs})


def unbuffered():
    stations = {"a": Station(), "b": Station(room=0), "c": Station(room=0)}
    jobs = JobClass(population={"a": 5}, service=dict.fromkeys(stations, 1), routing=line("abc"))
    return Network.build(stations, {"parts": jobs})


def runs(network, until, count=12, **options):
    return [simulate(network, until=until, warmup=until / 20, seed=s, snapshots=1, **options) for s in range(count)]


SPREAD_2 = stats.gamma(0.25, scale=4)
CALLS, IMPATIENT = desk(8 / 180, 1 / 180, servers=10), desk(8 / 180, 1 / 180, 1 / 120, servers=10)


@pytest.mark.parametrize(
    ("network", "until", "truths"),
    [
        (desk(8, 1, servers=10, room=0), 1e4, {"lost": 0.121661, "response_time": 1}),
        (IMPATIENT, 2e6, {"abandoned": 0.062106, "wait": 0.062106 * 120}),
        (two_classes(), 2e5, {"high.wait": 1.142857, "low.wait": 5.714286, "high.utilisation": 0.3}),  # Cobham
        (two_classes(preempt=True), 2e5, {"high.response_time": 1 / 0.7, "low.response_time": 1 / 0.7 / 0.2}),
        (two_classes(discipline="sharing"), 2e5, {"high.response_time": 5, "low.utilisation": 0.5}),
        (computer(), 1e4, {"arrivals": 16.255167 * 9500, "response_time": 20 / 16.255167}),
        (desk(0.8, SPREAD_2, discipline="sharing"), 3e5, {"response_time": 5, "utilisation": 0.8}),
        (desk(0.8, SPREAD_2, discipline="lifo", preempt=True), 3e5, {"response_time": 5}),
        (desk(10, 4, servers=3, discipline="sharing"), 1e4, {"response_time": 0.601124}),
        (unbuffered(), 1e5, {"departures": 22 / 39 * 95_000, "utilisation": 22 / 39}),
        (desk(0.8, 1), 3e5, {"response_time_p99": 23.0259, "response_time_p50": 5 * math.log(2)}),
        (desk(50, stats.lognorm(1), servers=math.inf), 2e3, {"jobs": 50 * math.exp(0.5)}),
        # Pollaczek and Khinchine: λ E[S²] / (2 (1 − ρ)).
        (desk(0.4, stats.lognorm(0.5)), 1e5, {"wait": 0.4 * math.exp(0.5) / (2 - 0.8 * math.exp(0.125))}),
        (desk(0.3, stats.poisson(2)), 1e5, {"wait": 0.3 * 6 / 0.8}),
        (desk(0.3, stats.rv_discrete(values=([0.5, 3.5], [0.5, 0.5]))), 1e5, {"wait": 0.3 * 6.25 / 0.8}),
        (desk(1, stats.geom(0.2, loc=0.1), servers=math.inf), 2e4, {"response_time": 5.1}),
        (desk(1, stats.binom(9, 0.5, loc=1 / 3), servers=math.inf), 2e4, {"response_time": 4.5 + 1 / 3}),
        (two_classes(preempt=True, room=0, servers=2), 2e5, {"high.lost": 0.045 / 1.345, "high.wait": 0}),  # Erlang B
        (desk([2.0], 1), 2e5, {"response_time": 1 / (1 - 0.203188)}),  # D/M/1, where σ = exp(2 (σ − 1))
        (desk(1, 2, failure=0.1, repair=0.4), 1e5, {"availability": 0.8, "utilisation": 0.5, "response_time": 3}),
    ],
)
def test_known_results(agrees, network, until, truths):
    found = runs(network, until)
    for name, truth in truths.items():
        agrees([run.summary[name] for run in found], truth, precision=0.02)


@pytest.mark.parametrize(("network", "truth"), [(CALLS, 0.672354), (IMPATIENT, 0.829665)])
def test_calls_answered_within_20_seconds(agrees, network, truth):
    assert simulator.erlang(network).served_within(20) == pytest.approx(truth, abs=1e-6)
    visits = [run.visits for run in runs(network, 1e6, record=True)]
    agrees([np.mean(each.started - each.arrived <= 20) for each in visits], truth, precision=0.01)


@pytest.mark.parametrize(("discipline", "factor"), [("fifo", 1), ("random", 1 / 0.75), ("lifo", 2)])
def test_a_discipline_sets_the_spread_of_the_wait(agrees, discipline, factor):
    """E[W²] is that of first come, first served, over 1 − ρ/2 or 1 − ρ (Takács 1963)."""
    found = runs(desk(0.5, 1, discipline=discipline), 2e5, record=True)
    agrees([np.mean(run.visits.wait**2) for run in found], 4 * factor, precision=0.02)


def test_a_trace_is_replayed_by_lindleys_recursion():
    gaps, work = np.random.default_rng(0).exponential([[1], [0.9]], (2, 300))
    visits = simulate(desk(gaps, work), until=1000, warmup=0, seed=0, record=True).visits[:300]
    waits = [0.0]
    for gap, service in zip(gaps[1:], work, strict=False):
        waits.append(max(waits[-1] + service - gap, 0))
    np.testing.assert_allclose(visits[["arrived", "wait"]].T, [gaps.cumsum(), waits], atol=1e-9)
    np.testing.assert_allclose(visits.finished - visits.started, work, atol=1e-9)


def test_shifts_by_hand():
    # Two jobs of length 3 start at 2. One server goes home at 4 but finishes, and the other takes the third job.
    network = desk([0.5, 0, 0, 99], [3.0], servers=Schedule({0: 0, 2: 2, 4: 1}))
    run = simulate(network, until=10, warmup=0, seed=0, record=True)
    assert run.visits.started.tolist() == [2, 2, 5]
    assert run.summary["utilisation"] == pytest.approx(9 / (2 * 3 + 1 * 5))
    assert run.summary["response_time_p50"] == 4.5


def test_a_server_that_is_freed_takes_a_job_that_arrives_at_that_instant():
    assert simulate(desk([1.0], [1.0], room=0), until=100, warmup=0, seed=0).summary["lost"] == 0


@pytest.mark.parametrize(("period", "rates"), [(30, [0, 20, 5] * 2), (None, [0, 20, 5, 5, 5, 5])])
def test_arrivals_follow_their_schedule(period, rates):
    visits = simulate(desk(Schedule({0: 0, 10: 20, 20: 5}, period), 99), until=60, warmup=0, seed=0, record=True).visits
    expected = 10 * np.array(rates)
    assert np.all(np.abs(np.histogram(visits.arrived, 6, (0, 60))[0] - expected) <= 4 * np.sqrt(expected))


def random_model(seed):
    rng, names = np.random.default_rng(seed), list("abcd")

    def pick(*options):
        return options[rng.integers(len(options))]

    def station(**fixed):
        discipline = pick(*["fifo", "lifo", "random"] * 2, "sharing")
        options = {
            "servers": pick(1, 2, 3, math.inf, Schedule({0: 2, 7: 0, 9: 4, 13: 1}, 20)),
            "room": pick(None, 0, 2),
            "when_full": pick("block", "lose"),
            "preempt": discipline != "sharing" and pick(True, False),
            **pick({}, {"failure": 0.1, "repair": 1}),
        }
        return Station(discipline=discipline, **options | fixed)

    def jobs(**entry):
        service = {name: pick(2, 3, stats.uniform(0, 1), [0.5]) for name in names}
        routing = {name: dict.fromkeys(rng.choice(names[at:], 2).tolist(), 0.4) for at, name in enumerate(names)}
        return JobClass(service=service, routing=routing, priority=pick(0, 1), patience=pick(None, 0.5), **entry)

    closing = {"a": Schedule({0: 1.5, 200: 0}), "c": Schedule({0: 0.3, 200: 0})}
    classes = {"x": jobs(arrival=closing), "y": jobs(arrival=closing)}
    classes |= {"z": jobs(population={"a": 3})} if seed % 3 == 0 else {}
    return Network.build({name: station(**{"room": None} if name == "a" else {}) for name in names}, classes)


@pytest.mark.parametrize("seed", range(40))
def test_random_models_conserve_jobs_and_obey_littles_law(seed):
    network = random_model(seed)
    agents = [None, None, simulator.Sarsa(), simulator.MarginalCost(), simulator.ShortestQueue()][seed % 5]
    for until in (100, 3000):
        run = simulate(network, agents, until=until, warmup=0, seed=seed, record=True)
        for prefix in ("", *(f"{name}." for name in network.classes)):
            own = {name.removeprefix(prefix): value for name, value in run.summary.items() if name.startswith(prefix)}
            kept = own["arrivals"] * (1 - own["lost"] - own["abandoned"])
            assert kept == pytest.approx(own["departures"] + own["unfinished"])
        visits = run.visits.assign(stay=run.visits.left.fillna(until) - run.visits.arrived)
        by_station = visits.groupby("station", observed=False)
        np.testing.assert_allclose(by_station.stay.sum(), run.nodes.jobs * until, atol=1e-7)
        np.testing.assert_allclose(by_station.wait.sum(), run.nodes.queue * until, atol=1e-7)
        assert (run.nodes.utilisation + run.nodes.blocked <= 1 + 1e-9).all()
    own = visits[visits["class"] == "x"]
    let_in = own.job[own.outcome != "lost"].nunique()
    assert run.summary["x.response_time"] * let_in == pytest.approx(run.summary["x.jobs"] * until)
    assert run.summary["x.wait"] * let_in == pytest.approx(own.wait.sum())


@pytest.mark.parametrize("seed", range(10))
def test_no_station_holds_more_than_its_room_or_idles_while_jobs_wait(seed):
    rng = np.random.default_rng(seed)
    stations = {name: Station(int(rng.integers(1, 4)), int(rng.integers(3))) for name in "abc"}
    jobs = JobClass(arrival={"a": 3, "b": 0.3}, service=dict.fromkeys("abc", 1), routing=line("abc"), patience=0.2)
    visits = simulate(Network.build(stations, {"x": jobs}), until=300, warmup=0, seed=seed, record=True).visits
    for name, station in stations.items():
        own, moments = visits[visits.station == name], np.linspace(0, 300, 999)[:, None]
        inside = (own.arrived.values <= moments) & (moments < own.left.fillna(301).values)
        seated = (inside & (own.started.values <= moments)).sum(axis=1)
        assert inside.sum(axis=1).max() <= station.servers + station.room
        np.testing.assert_array_equal(seated, np.minimum(inside.sum(axis=1), station.servers))


def test_a_deadlock_is_named_unless_something_can_end_it():
    def run(patience=None, **second):
        stations = {"in": Station(), "a": Station(room=1), "b": Station(**{"room": 1} | second)}
        routing = line(["in", "a", "b"], b={"a": 0.5})
        jobs = JobClass(arrival={"in": 1}, service=dict.fromkeys(stations, 2), routing=routing, patience=patience)
        return simulate(Network.build(stations, {"x": jobs}), until=2000, warmup=0, seed=0)

    for options in ({}, {"servers": 3}, {"discipline": "sharing"}, {"servers": Schedule({0: 9, 50: 1})}):
        with pytest.raises(simulator.DeadlockError, match="'a', 'b' are full"):
            run(**options)
    for options in ({"when_full": "lose"}, {"room": None}, {"patience": 0.1}):
        assert run(**options).history.throughput[-1].min() > 0


@pytest.mark.parametrize(
    "network", [desk(3, 1, servers=2, room=4), desk(3, 1, 0.3, servers=2, room=4), desk(3, 1, 0.3, servers=2)]
)
def test_erlang_agrees_with_the_simulation(agrees, network):
    exact, found = simulator.erlang(network), runs(network, 2e4, record=True)
    for name, truth in exact.summary.items():
        agrees([run.summary[name] for run in found], truth)
    agrees([np.mean(run.visits.started - run.visits.arrived <= 1) for run in found], exact.served_within(1))


def test_exact_solutions_give_the_published_figures():
    assert simulator.erlang(desk(8, 1, servers=10, room=0)).summary["lost"] == pytest.approx(0.121661, abs=1e-6)
    assert simulator.erlang(IMPATIENT).summary["abandoned"] == pytest.approx(0.062106, abs=1e-6)
    assert simulator.erlang(Network([10], [4], [[0]], servers=3)).summary["wait"] == pytest.approx(0.351124, abs=1e-6)
    assert simulator.mva(computer()).nodes.throughput.values == pytest.approx(16.255167, abs=1e-6)
    assert simulator.jackson(desk(0.8, SPREAD_2, discipline="sharing")).summary["response_time"] == pytest.approx(5)
    assert simulator.jackson(desk(3, 2, servers=math.inf)).summary["jobs"] == pytest.approx(1.5)


def test_mva_with_many_servers_against_the_repairmans_chain():
    stations = {"up": Station(servers=math.inf), "shop": Station(servers=12)}
    jobs = JobClass(population={"up": 300}, service={"up": 0.1, "shop": 1}, routing={"up": {"shop": 1}})
    broken = np.arange(301)
    weights = np.cumprod([1, *(0.1 * (300 - broken[:-1]) / np.minimum(broken[1:], 12))])
    found = simulator.mva(Network.build(stations, {"machines": jobs})).nodes.jobs.sel(node="shop")
    assert found == pytest.approx(weights @ broken / weights.sum())


def test_mva_of_two_classes_agrees_with_the_simulation(agrees):
    base = computer(6, discipline="sharing", servers=2)
    service, routing = {"disk": 1 / 0.03, "cpu": stats.uniform(0, 0.4)}, {"disk": {"cpu": 1}, "cpu": {"cpu": 0.3}}
    batch = JobClass(population={"disk": 2, "cpu": 1}, service=service, routing=routing)
    network = base.replace(classes=base.classes | {"batch": batch})
    found = runs(network, 3000)
    for name, truth in simulator.mva(network).summary.items():
        agrees([run.summary[name] for run in found], truth)


def test_a_built_network_is_a_value():
    network = random_model(3)
    assert {pickle.loads(pickle.dumps(network)), random_model(3), network.replace()} == {network}
    slower = dataclasses.replace(network.classes["x"], patience=0.123)
    assert network.replace(classes=network.classes | {"x": slower}) != network
    assert desk(Schedule({0: 1, 5: 2}), 3, servers=Schedule({0: 4, 2: 5})).at(6) == desk(2, 3, servers=5)


def build(stations=("a", "b"), **jobs):
    return Network.build(dict.fromkeys(stations, Station()), {"x": JobClass(**{"service": {"a": 1}} | jobs)})


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: build(), "either arrival= or population="),
        (lambda: build(arrival=3), "mapping by station"),
        (lambda: build(arrival={"c": 1}), "class 'x': there is no station 'c'"),
        (lambda: build(arrival={"a": 1}, routing={"a": {"b": 1}}), "go to 'b', but have no service"),
        (lambda: build(arrival={"a": 1}, routing={"a": {"a": 1}}), "can never leave"),
        (lambda: build(arrival={"a": 1}, service={"a": 1, "b": 1}, routing={"a": {"a": 0.6, "b": 0.6}}), "at most 1"),
        (lambda: desk(1, stats.norm(1, 1)), "negative time with chance 0.16"),
        (lambda: desk(1, stats.pareto(0.9)), "no finite mean"),
        (lambda: desk(1, stats.gamma), "frozen scipy distribution"),
        (lambda: desk(1, [1, np.nan]), "entry 1 is nan"),
        (lambda: desk(1, 0), "service at 'desk', a rate"),
        (lambda: desk(1, [1, math.inf]), "must be finite"),
        (lambda: desk([1, math.inf, 1], 1), "must come last"),
        (lambda: desk([0], 1), "clock would never move"),
        (lambda: Station(servers=Schedule({0: 1.5})), "whole number"),
        (lambda: Station(discipline="sharing", preempt=True), "nobody to pre-empt"),
        (lambda: Station(failure=1), "repair"),
        (lambda: Schedule({8: 1}), "starts at 0"),
        (lambda: Schedule({0: 1, 8: 2}, period=8), "period"),
        (lambda: Schedule(dict.fromkeys(range(100_001), 1)), "at most 100,000 steps"),
        (lambda: CALLS.replace(classes={str(k): CALLS.classes["jobs"] for k in range(101)}), "at most 100 classes"),
        (lambda: CALLS.replace(servers=3), "replace those instead"),
        (lambda: simulator.jackson(IMPATIENT), "see erlang"),
        (lambda: simulator.jackson(two_classes()), "differ in service or priority"),
        (lambda: simulator.erlang(desk(1, [0.5])), "a distribution or a trace"),
        (lambda: simulator.erlang(desk(2, 1)), "no steady state"),
        (lambda: simulator.mva(CALLS), "population"),
        (lambda: simulator.mva(computer(10**6, servers=2)), "too large"),
        (lambda: simulate(computer(), until=1, warmup=0, seed=0, max_jobs=5), "20 jobs start at 'terminals'"),
        (lambda: simulate(CALLS, until=999, warmup=0, seed=0).visits, "record=True"),
    ],
)
def test_bad_models_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()
