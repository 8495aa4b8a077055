"""From a network to its state at time 0."""

from typing import Any

import numpy as np
from scipy import sparse

from simulator._random import new_state
from simulator.learning.steps import LEAVE
from simulator.network.arrays import DISTRIBUTIONS, forwarding_of
from simulator.network.graph import topological_order
from simulator.network.lanes import Lanes, rework_arcs
from simulator.network.model import Network
from simulator.network.parts import DISCIPLINES
from simulator.network.times import Schedule, Times, mean_of
from simulator.queueing import state
from simulator.queueing.alias import COLUMN, alias_columns
from simulator.queueing.events import calendar_of
from simulator.queueing.state import Features, System
from simulator.queueing.tallies import BINS, first_bin

_FAILURE_STREAM, _FIRST_SOURCE_STREAM = 0, 1
_TABLES = {"quantiles": state.QUANTILES, "atoms": state.ATOMS, "trace": state.TRACE}


def needs_features(network: Network) -> bool:
    """Whether there is more to it than plain first-come, first-served queues."""
    changes_speed = any(change.service is not None for change in network.changes)
    return bool(network.classes or network.failure.any() or changes_speed or has_ties(network))


def has_ties(network: Network) -> bool:
    """Whether events whose order matters can fall at the same instant."""
    given = [part or {} for jobs in network.classes.values() for part in (jobs.arrival, jobs.service, jobs.patience)]
    is_discrete = any(isinstance(time, Times) and time.kind != "quantiles" for part in given for time in part.values())
    return is_discrete or bool(
        any(routing.nnz for routing in network.routings) and np.any(network.distribution == "fixed")
    )


def new_state_of(
    network: Network, seed: int, ends: np.ndarray, warmup: float, *, has_features: bool
) -> tuple[System, Features | None]:
    """Set up `network` with no jobs. `ends` are those of the intervals that are tallied apart."""
    clock = np.zeros(1, state.CLOCK)
    clock["first_measured"], clock["past_end"] = np.searchsorted(ends, warmup, side="right"), len(ends)
    clock["first_bin"], clock["deadlocked"] = first_bin(ends[-1]), -1
    clock["has_ties"], clock["instant_end"] = has_ties(network), -1
    queues = np.zeros(network.nodes, state.QUEUE)
    queues["pace"], queues["servers"] = 1 if network.classes else 1 / network.service, network.servers
    lanes = np.zeros(network.lanes.service.size, state.LANE)
    lanes["job_class"], lanes["node"] = np.divmod(np.arange(len(lanes)), network.nodes)
    routes = _routes(lanes, network.lanes.routing)
    times, table, sources, entering = (_class_times if network.classes else _array_times)(network, len(routes))
    lanes["exponential_mean"] = np.where(times["kind"] == state.EXPONENTIAL, times["mean"], 0)[: len(lanes)]
    if has_features:
        features, slots = _features(network, seed), np.zeros(0, state.SLOT)
        starts = np.isin(features.timers["kind"], (state.BREAKDOWN, state.SHIFT))
        calendar = calendar_of(np.where(starts, 0.0, np.inf))
    else:
        features, slots = None, np.zeros(network.servers.sum(), state.SLOT)
        slots["next"], queues["free_slot"] = np.arange(1, len(slots) + 1), np.cumsum(network.servers) - network.servers
        slots["node"] = np.repeat(np.arange(network.nodes), network.servers)
        calendar = calendar_of(np.full(len(slots), np.inf))
    by_urgency = np.argsort(
        [network.lanes.priority[lane // network.nodes] for _, lane, _ in entering] or [0], kind="stable"
    )
    sources, streams = sources[by_urgency], (_FIRST_SOURCE_STREAM + np.append(by_urgency, len(sources))).tolist()
    system = System(
        clock=clock,
        queues=queues,
        lanes=lanes,
        entries=np.zeros(len(lanes), state.ENTRY),
        slots=slots,
        jobs=np.zeros(1, state.JOB),
        calendar=calendar,
        sources=sources,
        arrivals=calendar_of(np.zeros(len(sources))),
        routes=np.array(routes + entering, COLUMN),
        times=times,
        table=table,
        random=np.array([new_state(seed, stream) for stream in streams]),
        waits=np.zeros((len(ends) + 1, network.nodes)),
        responses=np.zeros((len(ends) + 1, 2)),
        bins=np.zeros((len(lanes) // network.nodes, BINS, 2)),
    )
    return system if network.classes else with_arrival_rates(system, network.arrival), features


def with_arrival_rates(system: System, rates: np.ndarray) -> System:
    """Give a network from arrays new outside rates. A Poisson process has no memory, so its next job is drawn anew."""
    entering = np.array(alias_columns(range(len(rates)), rates.tolist()), COLUMN)
    system.sources["columns"], system.sources["is_started"] = len(entering), False
    system.times["mean"][-1] = mean_of(float(rates.sum()))
    routes = np.append(system.routes[: system.sources["first_column"][0]], entering).astype(COLUMN)
    return system._replace(routes=routes, arrivals=calendar_of(system.clock["now"].copy()))


def with_routing(system: System, routing: sparse.csr_array) -> System:
    """Give a network from arrays a new fixed routing."""
    routes, entering = (
        np.array(_routes(system.lanes, routing), COLUMN),
        system.routes[system.sources["first_column"][0] :],
    )
    system.sources["first_column"] = len(routes)
    return system._replace(routes=np.append(routes, entering).astype(COLUMN))


def _routes(lanes: np.ndarray, routing: sparse.csr_array) -> list[Any]:
    """Make each lane's table of where its jobs go next, and note in `lanes` where it lies."""
    first, targets, chances = routing.indptr.tolist(), routing.indices.tolist(), routing.data.tolist()
    tables = [
        alias_columns([*targets[start:stop], LEAVE], [*chances[start:stop], 1 - onward])
        for start, stop, onward in zip(first[:-1], first[1:], forwarding_of(routing).tolist(), strict=True)
    ]
    lanes["columns"] = [len(table) for table in tables]
    lanes["first_column"] = np.cumsum(lanes["columns"]) - lanes["columns"]
    return [column for table in tables for column in table]


def _array_times(network: Network, first_column: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[Any]]:
    """Work has mean 1, and all outside jobs come from one Poisson source."""
    times = np.zeros(2 * network.nodes + 1, state.TIME)
    service, patience = times[: network.nodes], times[network.nodes : -1]
    service["kind"] = np.argmax(network.distribution[:, None] == np.array(DISTRIBUTIONS), axis=1)
    spread = np.maximum(network.variation, 1e-9) ** 2
    service["shape"] = np.where(network.distribution == "gamma", 1 / spread, np.sqrt(np.log1p(spread)))
    service["mean"], patience["kind"] = 1, state.NEVER
    sources = np.zeros(1, state.SOURCE)
    sources["time"], sources["first_column"], sources["remaining"] = len(times) - 1, first_column, -1
    return times, np.zeros(0), sources, []


def _class_times(network: Network, first_column: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[Any]]:
    """Work is in units of time, and each class has a source at each station where it enters or starts."""
    classes, nodes = network.classes.values(), {name: node for node, name in enumerate(network.names)}
    given = [jobs.service.get(name) for jobs in classes for name in nodes]
    given += [jobs.patience.get(name) for jobs in classes for name in nodes]
    starts = [
        (row * len(nodes) + nodes[name], -1 if jobs.arrival else value, value if jobs.arrival else None)
        for row, jobs in enumerate(classes)
        for name, value in (jobs.arrival or jobs.population).items()
        if jobs.arrival or value
    ]
    lanes, counts, gaps = zip(*starts, strict=True)
    sources = np.zeros(len(starts), state.SOURCE)
    sources["time"], sources["first_column"] = (
        len(given) + np.arange(len(starts)),
        first_column + np.arange(len(starts)),
    )
    sources["columns"], sources["remaining"] = 1, counts
    times, tables, firsts = np.zeros(len(given) + len(gaps), state.TIME), [np.zeros(0)], {}
    size = 0
    for position, time in enumerate([*given, *gaps]):
        kind, mean, period, table = _described(time)
        if len(table) and time not in firsts:
            firsts[time], size = size, size + len(table)
            tables.append(table)
        times[position] = kind, mean, period, firsts.get(time, 0), len(table), 0
    return times, np.concatenate(tables), sources, [(1.0, lane, lane) for lane in lanes]


def _described(time: float | Times | Schedule | None) -> tuple[int, float, float, np.ndarray]:
    """Return a TIME's kind, mean and shape, and its table. A schedule has the jobs in a period, and the period."""
    if isinstance(time, Times):
        return _TABLES[time.kind], time.mean, 0, np.frombuffer(time.table)
    if isinstance(time, Schedule):
        promised = np.cumsum([0, *(np.diff(time.times) * time.values[:-1])])
        in_period = promised[-1] + time.values[-1] * (time.period - time.times[-1]) if time.period else np.inf
        table = np.concatenate([promised, time.times, time.values])
        return state.STEPS if any(time.values) else state.NEVER, in_period, time.period or 0, table
    return state.NEVER if time is None else state.EXPONENTIAL, mean_of(time or 0), 0, np.zeros(0)


def _upstream(network: Network) -> np.ndarray:
    """Number the stations so that each comes after those to which it sends jobs, rework apart."""
    merged = Lanes(network.arrival[None], 1 / network.service[None], network.routing, np.zeros(1), np.zeros(1))
    onward = network.matrix(1.0 * ~rework_arcs(merged))
    onward.eliminate_zeros()
    order = topological_order(onward)
    assert order is not None
    return np.argsort(order[::-1])


def _features(network: Network, seed: int) -> Features:
    stations = np.zeros(network.nodes, state.STATION)
    stations["room"], stations["share"], stations["service"] = np.inf, 1, 1 if network.classes else network.service
    stations["failure"], stations["repair"] = network.failure, network.repair
    stations["failed"] = network.failure > 0  # its first event, at time 0, is a repair
    shifts: list[tuple[float, float, float]] = []
    for station, given in zip(stations, network.stations.values(), strict=False):
        station["discipline"], station["room"] = DISCIPLINES.index(given.discipline), given.places
        station["loses"], station["preempts"] = given.when_full == "lose", given.preempt
        if isinstance(rota := given.servers, Schedule):
            station["first_shift"], station["shifts"], station["period"] = (
                len(shifts),
                len(rota.times),
                rota.period or 0,
            )
            to_come = np.maximum.accumulate(rota.values[::-1])[::-1]
            shifts += zip(rota.times, rota.values, np.maximum(to_come, to_come[0] * bool(rota.period)), strict=True)
    needed = {
        state.NEW_SPEED: np.full(network.nodes, any(change.service is not None for change in network.changes)),
        state.SHIFT: stations["shifts"] > 0,
        state.BREAKDOWN: network.failure > 0,
        state.SHARED_END: stations["discipline"] == state.SHARING,
    }
    if has_ties(network):
        needed[state.SEATING], stations["upstream"] = np.ones(1, bool), _upstream(network.with_all_arcs())
    timers = np.array([(kind, node) for kind, at in needed.items() for node in np.flatnonzero(at)], state.TIMER)
    stations["shared_slot"][needed[state.SHARED_END]] = np.flatnonzero(timers["kind"] == state.SHARED_END)

    priority = network.lanes.priority
    lanes = np.zeros((len(priority), network.nodes), state.LANE_FEATURES)
    first_lane = network.nodes * np.arange(len(priority))
    lanes["priority"] = priority[:, None]
    lanes["level"] = first_lane[np.argmax(priority[:, None] == priority, axis=1), None] + np.arange(network.nodes)
    lanes["home"] = np.where(network.lanes.population, first_lane + network.lanes.arrival.argmax(axis=1), -1)[:, None]
    return Features(
        stations=stations,
        lanes=lanes.ravel(),
        jobs=np.zeros(1, state.JOB_FEATURES),
        timers=timers,
        shifts=np.array(shifts, state.SHIFT_STEP),
        unsettled=np.zeros(network.nodes, np.uint32),
        unseated=np.zeros(network.nodes, np.uint32),
        agenda=calendar_of(np.full(len(timers), np.inf)),
        frontier=np.zeros(network.nodes, np.uint32),
        failure_random=new_state(seed, _FAILURE_STREAM),
        visits=np.zeros(0, state.VISIT),
    )
