"""Events at the same instant, paced lines, traces that end, and interruptions at full stations."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import simulator
from simulator import Change, JobClass, Network, Schedule, Station, simulate

END = math.inf


def run(stations, until=50, agents=None, **classes):
    return simulate(Network.build(stations, classes), agents, until=until, warmup=0, seed=0, record=True)


def jobs(gaps, priority=0, patience=None, **service):
    """A class that enters at the first station of `service`, and goes through the others in turn."""
    names = list(service)
    routing = {name: {after: 1} for name, after in itertools.pairwise(names)}
    times = {name: [time] if np.isscalar(time) else time for name, time in service.items()}
    return JobClass(arrival={names[0]: gaps}, service=times, routing=routing, priority=priority, patience=patience)


def starts(found, station="desk"):
    own = found.visits[found.visits.station == station]
    return list(zip(own["class"], own.started, strict=True))


@pytest.mark.parametrize("unit", [1, 0.1, 1 / 3, 1 / 60, 1e-7, math.pi])
def test_a_place_that_comes_free_is_open_to_a_job_that_comes_then(unit):
    stations = {"cell": Station(servers=3, room=0), "pack": Station(room=0, when_full="lose")}
    summary = run(stations, 200_000 * unit, part=jobs([unit], cell=3 * unit, pack=unit)).summary
    assert (summary["arrivals"], summary["departures"], summary["lost"]) == (200_000, 199_996, 0)
    assert (summary["wait"], summary["overloaded"]) == (0, 0)


def test_priority_decides_between_jobs_that_come_together_by_any_way():
    plain, stations = jobs([0.3, END], 1, desk=10), {"desk": Station(), "door": Station()}
    assert starts(run(stations, plain=plain, urgent=jobs([0.3, END], desk=10)))[0] == ("urgent", 0.3)
    early = jobs([0.1, END], 1, door=0.2, desk=10)
    assert starts(run(stations, plain=early, urgent=jobs([0.3, END], desk=10))) == [("plain", 10.3), ("urgent", 0.3)]
    waiting = jobs([0, 0, END], 1, desk=0.3)
    assert starts(run(stations, plain=waiting, urgent=jobs([0.3, END], desk=10)))[1:] == [
        ("plain", 10.3),
        ("urgent", 0.3),
    ]


def test_the_last_place_goes_to_the_more_urgent_arrival():
    found = run({"desk": Station(room=0)}, plain=jobs([1, END], 1, desk=5), urgent=jobs([1, END], desk=5))
    assert (found.summary["plain.lost"], found.summary["urgent.lost"]) == (1, 0)


def test_a_job_whose_patience_ends_as_a_server_comes_free_is_served():
    found = run({"desk": Station()}, job=jobs([0, 0.1, 0, END], patience=[0.2], desk=0.1 + 0.2))
    assert found.visits.outcome.tolist() == ["served", "served", "abandoned"]


def test_a_job_that_is_passed_over_still_runs_out_of_patience():
    classes = {"plain": jobs([0, END], 1, {"desk": [2]}, door=1, desk=9), "urgent": jobs([1, END], desk=9)}
    visits = run({"desk": Station(), "door": Station()}, **classes).visits
    assert visits.query("outcome == 'abandoned'").left.tolist() == [3]


def test_a_shift_ends_before_the_next_job_can_start():
    shifts = Schedule({0: 1, 0.1 + 0.2: 0, 5: 1})
    assert starts(run({"desk": Station(servers=shifts)}, job=jobs([0, 0, END], desk=0.3))) == [("job", 0), ("job", 5)]


def random_line(seed, unit):
    """All times are small whole numbers of `unit`, so that events coincide all the time."""
    rng, names = np.random.default_rng(seed), list("abcd")

    def pick(*options):
        return options[rng.integers(len(options))]

    def time(least, most):
        values = unit * np.arange(least, most + 1)
        return pick(rng.choice(values, 3), stats.rv_discrete(values=(values, np.full(len(values), 1 / len(values)))))

    def station():
        discipline = pick("fifo", "fifo", "lifo", "random", "sharing")
        return Station(
            servers=pick(1, 2, 3, Schedule({0: 2, 7 * unit: 0, 9 * unit: 3}, 20 * unit)),
            room=pick(None, 0, 2),
            when_full=pick("block", "lose"),
            discipline=discipline,
            preempt=discipline != "sharing" and pick(True, False),
        )

    def job_class():
        return JobClass(
            arrival={"a": time(1, 7), "c": time(5, 15)},
            service={name: time(pick(0, 1), 3) if name != "d" else time(1, 3) for name in names},
            routing={"a": {"b": 0.5, "c": 0.5}, "b": {"d": 1}, "c": {"d": 0.7}},
            priority=pick(0, 1),
            patience=pick(None, time(0, 4)),
        )

    return Network.build({name: station() for name in names}, {"x": job_class(), "y": job_class()})


@pytest.mark.parametrize("seed", range(18))
def test_another_unit_of_time_changes_no_count(seed):
    agents = [None, None, simulator.ShortestQueue()][seed % 3]
    whole, *others = (
        simulate(random_line(seed, unit), agents, until=600 * unit, warmup=90 * unit, seed=seed, record=True)
        for unit in (1, 0.1, 1 / 60, 7e5 / 3)
    )
    for other in others:
        for name in ("arrivals", "departures", "completions", "unfinished", "lost", "abandoned", "overloaded"):
            assert other.summary[name] == whole.summary[name]
        columns = ["job", "class", "station", "outcome"]
        pd.testing.assert_frame_equal(other.visits[columns], whole.visits[columns])


def test_fixed_times_in_a_network_from_arrays_do_not_depend_on_the_unit():
    def completions(unit):
        routing = [[0, 0.5, 0.5, 0], [0, 0, 0, 1], [0, 0, 0, 1], [0] * 4]
        service = 1 / (unit * np.array([1, 2, 3, 1]))
        network = Network([0.8 / unit, 0, 0, 0], service, routing, distribution="fixed", changes=Change(0))
        return simulate(network, simulator.ShortestQueue(), until=2000 * unit, warmup=0, seed=0).nodes.completions

    assert completions(0.1).values.tolist() == completions(1).values.tolist()


@pytest.mark.parametrize(
    ("gaps", "service", "overloaded"),
    [([1.0], [1.0], 0), ([0.5, 1.5], [0.2, 1.8], 0), ([1.0], [1.001], 1), (1.0, [1.0], 1), ([1.0], stats.expon(), 1)],
)
def test_full_load_is_overload_only_by_chance(gaps, service, overloaded):
    assert run({"desk": Station()}, job=jobs(gaps, desk=service)).summary["overloaded"] == overloaded


def test_a_random_split_leaves_a_line_unpaced():
    job = JobClass(arrival={"a": [1.0]}, service={"a": [1.0], "b": [2.0]}, routing={"a": {"b": 0.5}})
    assert run({"a": Station(), "b": Station()}, job=job).nodes.overloaded.values.tolist() == [False, True]


@pytest.mark.parametrize(("gaps", "times"), [([1, 2, END], [1, 3]), ([0, 0, END], [0, 0]), ([1e-9, END], [1e-9])])
def test_a_trace_can_end(gaps, times):
    found = run({"desk": Station()}, job=jobs(gaps, desk=4))
    assert found.visits.arrived.tolist() == times
    assert (found.summary["departures"], found.summary["overloaded"]) == (len(times), 0)


def test_an_urgent_job_interrupts_at_a_full_station_and_the_other_resumes():
    stations = {"desk": Station(room=0, preempt=True)}
    visits = run(stations, plain=jobs([0, 2, END], 1, desk=10), urgent=jobs([1, 2, END], desk=10)).visits
    assert visits.outcome.tolist() == ["served", "served", "lost", "lost"]
    assert visits.finished[:2].tolist() == [20, 11]


def test_an_urgent_job_is_not_blocked_behind_others_where_it_can_interrupt():
    stations = {"desk": Station(room=0, preempt=True), "door": Station(servers=9)}
    found = run(stations, plain=jobs([0, 1, END], 1, door=1, desk=10), urgent=jobs([2, 1, END], door=1, desk=2))
    assert starts(found) == [("plain", 1), ("urgent", 3), ("urgent", 5), ("plain", 15)]
