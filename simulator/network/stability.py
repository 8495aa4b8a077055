"""What the traffic equations say of overload, without a simulation."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from simulator.network.arrays import ROUNDING
from simulator.network.graph import accumulate
from simulator.network.lanes import Lanes
from simulator.network.model import Network
from simulator.network.times import Schedule, Times

_FULL = 1 - ROUNDING  # a queue at exactly full load grows without bound too, unless it is paced
_THROTTLINGS = 100  # passes in which overloaded nodes cut the flow to those after them


class Stability(NamedTuple):
    """What is certain at the rates in force at the end of a run.

    Attributes
    ----------
    lanes : ndarray of bool, shape (classes, nodes)
        Where jobs pile up.
    network : bool
        They pile up somewhere.
    is_complete : bool
        They pile up nowhere else, and did not earlier in the measured time.
    """

    lanes: np.ndarray
    network: bool
    is_complete: bool


def stability(network: Network, start: float, end: float, choices: np.ndarray | None) -> Stability:
    """Judge a run that is measured from `start` to `end`.

    With agents, `choices` labels the lanes' arcs at `end`: agents divide the flow on arcs with one label as they like.
    """
    lanes = network.lanes_with(network.routing_before(end))
    arrival, capacity, is_steady = _rates(network, start, end)
    capacity = capacity * (1 + 2 * ROUNDING * _is_paced(network))
    shape, source = arrival.shape, lanes.source
    impatient = np.array([[name in jobs.patience for name in network.names] for jobs in network.classes.values()])
    bounded = np.array([station.places < np.inf for station in network.stations.values()])
    leaky = impatient | bounded if network.classes else np.zeros(shape, bool)
    work = np.where(leaky, 0, lanes.service)  # what is sure to be done, of a job that comes

    def flows(kept: np.ndarray) -> tuple[np.ndarray, sparse.sparray]:
        onward = sparse.csr_array(
            (lanes.routing.data * kept, lanes.routing.indices, lanes.routing.indptr), lanes.routing.shape
        ).T
        return accumulate(onward, arrival.ravel()).reshape(shape), onward

    is_free = np.zeros(len(source), bool) if choices is None else np.bincount(choices)[choices] > 1
    least, onward = flows(~leaky.ravel()[source] & ~is_free)
    overloaded = _throttled(network, least, onward, arrival, work, capacity)
    may_cope = is_free.any() and not overloaded.any() and not leaky.any()
    if may_cope and choices is not None and np.any(_load(lanes.flows(arrival), work, capacity) >= _FULL):
        return Stability(overloaded, not _some_routing_copes(lanes, arrival, capacity, choices), False)
    has_doubts = is_free.any() or bounded.any() or lanes.population.any()
    if leaky.any():
        has_doubts |= np.any((_load(lanes.flows(arrival), lanes.service, capacity) >= _FULL) & ~leaky.all(axis=0))
    return Stability(overloaded, bool(overloaded.any()), is_steady and not has_doubts)


def _rates(network: Network, start: float, end: float) -> tuple[np.ndarray, np.ndarray, bool]:
    """Outside arrivals by lane and the servers' worth at each node, at `end`; and whether those hold from `start`."""
    availability = np.divide(
        network.repair, network.failure + network.repair, out=np.ones(network.nodes), where=network.failure > 0
    )
    arrival, speed, steps = network.arrival[None], np.ones(network.nodes), [change.at for change in network.changes]
    for change in (change for change in network.changes if change.at < end):
        arrival = arrival if change.arrival is None else change.arrival[None]
        speed = speed if change.service is None else change.service / network.service

    def lasting(value: Any) -> float:
        if isinstance(value, Times):
            steps.append(value.end)
            return 1 / value.mean if value.end >= end else 0
        if not isinstance(value, Schedule):
            return value
        steps.extend(() if value.period else value.times)
        return value.lasting(np.nextafter(end, 0))

    servers = network.servers
    if network.classes:
        servers = np.array([lasting(station.servers) for station in network.stations.values()])
        given = [jobs.arrival or {} for jobs in network.classes.values()]
        arrival = np.array([[lasting(rates.get(name, 0)) for name in network.names] for rates in given], dtype=float)
    return arrival, servers * speed * availability, not any(start < step < end for step in steps)


def _is_paced(network: Network) -> np.ndarray:
    """Find the nodes at which chance has no part in how much work comes, nor in how fast it is done."""
    if not network.classes:
        return np.zeros(network.nodes, bool)

    def is_random(times: Any) -> list[bool]:
        given = [(times or {}).get(name, 0) for name in network.names]
        return [time.is_random if isinstance(time, Times) else bool(time) for time in given]

    lanes, routing = network.lanes, network.lanes.routing
    by_chance: np.ndarray = np.ravel([is_random(jobs.arrival) for jobs in network.classes.values()])
    by_chance[routing.indices[(routing.data > 0) & (routing.data < _FULL)]] = True
    by_chance = (accumulate(routing.T, by_chance.astype(float)) > ROUNDING).reshape(lanes.arrival.shape)
    by_chance |= [is_random(jobs.service) for jobs in network.classes.values()]
    return ~by_chance.any(axis=0) & (network.failure == 0)


def _load(flows: np.ndarray, work: np.ndarray, capacity: np.ndarray) -> np.ndarray:
    return (flows * work).sum(axis=0) / np.maximum(capacity, 1e-100)


def _throttled(
    network: Network, flows: np.ndarray, onward: Any, arrival: np.ndarray, work: np.ndarray, capacity: np.ndarray
) -> np.ndarray:
    """Find the overloaded lanes. A class gets what the more urgent ones leave, and passes on no more than that."""
    priority = network.lanes.priority[:, None]
    shares = np.array([station.discipline == "sharing" for station in network.stations.values()] or False)
    for _ in range(_THROTTLINGS):
        loads = flows * work / np.maximum(capacity, 1e-100)
        ahead = np.where(shares, 0, (priority > priority.T) @ loads)
        beside = np.where(shares, loads.sum(axis=0), (priority == priority.T) @ loads)
        served = np.clip((1 - ahead) / np.maximum(beside, 1e-100), 0, 1)
        flows, before = arrival + (onward @ (flows * served).ravel()).reshape(flows.shape), flows
        if np.allclose(flows, before, rtol=ROUNDING, atol=0):
            break
    return (ahead + beside >= _FULL) & (loads > 0)


def _some_routing_copes(lanes: Lanes, arrival: np.ndarray, capacity: np.ndarray, choices: np.ndarray) -> bool:
    """By a linear programme in the arcs' flows, which makes the greatest load least."""
    from scipy.optimize import linprog

    arcs, nodes, size = np.arange(len(choices)), len(capacity), arrival.size
    entering = sparse.csr_array((np.ones(len(arcs)), (lanes.routing.indices, arcs)), shape=(size, len(arcs)))
    members = sparse.csr_array((np.ones(len(arcs)), (choices, arcs)))
    shares = sparse.csr_array((lanes.routing.data, (choices, lanes.source)), shape=(members.shape[0], size))
    work = sparse.csr_array((lanes.service.ravel(), (np.arange(size) % nodes, np.arange(size))))
    finite = np.flatnonzero(capacity < np.inf)
    unit = arrival.sum()  # the solver's tolerances are absolute
    found = linprog(
        np.append(np.zeros(len(arcs)), 1),
        A_ub=sparse.hstack([(work @ entering)[finite] * unit, -capacity[finite, None]]),
        b_ub=-(work @ arrival.ravel())[finite],
        A_eq=sparse.hstack([members - shares @ entering, np.zeros((members.shape[0], 1))]),
        b_eq=shares @ arrival.ravel() / unit,
    )
    return bool(found.success and found.fun < _FULL)
