"""Mean value analysis: the exact steady state of a network of closed classes (Reiser and Lavenberg 1980)."""

import decimal
import math
from typing import Any

import numpy as np

from simulator.network import measures
from simulator.network.exact import SteadyState, require_exponential, require_free_flow
from simulator.network.model import Network

_MOST_STEPS = 3_000_000  # populations × classes × the stations' servers; some seconds' worth
_MOST_DIGITS = 5000


def mva(network: Network) -> SteadyState:
    """Solve a network whose classes are all closed. A job's `response_time` is that of a whole cycle.

    Service times must be exponential, and alike for all classes, except at stations that share their servers or have
    infinitely many.
    """
    lanes = network.lanes
    if not lanes.population.all():
        raise ValueError("mva needs every class to have a population; for open ones use jackson, erlang or simulate")
    require_exponential(network, "mva")
    require_free_flow(network, "mva")
    visits = lanes.flows(lanes.arrival)
    demands, servers = visits * lanes.service, np.where(network.servers < lanes.population.sum(), network.servers, 0)
    cycles, stays = _recursion(demands, servers.astype(int), lanes.population)
    is_shared = np.array([station.discipline == "sharing" for station in network.stations.values()])
    jobs, busy = cycles[:, None] * stays, cycles[:, None] * demands
    queue = np.where(is_shared, 0, np.maximum(jobs - busy, 0))

    def nodes(rows: slice) -> dict[str, np.ndarray]:
        flow, entering = (
            (cycles[:, None] * visits)[rows].sum(axis=0),
            (cycles[:, None] * lanes.arrival)[rows].sum(axis=0),
        )
        at_home = (lanes.population[:, None] * lanes.arrival)[rows].sum(axis=0)
        return {
            "utilisation": busy[rows].sum(axis=0) / network.servers,
            "jobs": jobs[rows].sum(axis=0),
            "queue": queue[rows].sum(axis=0),
            "wait": queue[rows].sum(axis=0) / np.where(flow > 0, flow, np.nan),
            "throughput": flow,
            "response_time": at_home / np.where(entering > 0, entering, np.nan),
        }

    summary = measures.summarise(nodes(slice(None)), cycles.sum())
    for row, name in enumerate(network.classes):
        own = measures.summarise(nodes(slice(row, row + 1)), cycles[row])
        summary |= {f"{name}.{entry}": value for entry, value in own.items()}
    return SteadyState(summary, network, nodes(slice(None)))


def _recursion(demands: np.ndarray, servers: np.ndarray, population: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each class's cycles per unit time, and its time per cycle at each node. 0 servers means that none waits.

    With several servers, the chance that a station is empty is a difference whose error grows with every job added, by
    less than twice the servers. So the recursion is done with that many more digits.
    """
    steps = math.prod(int(jobs) + 1 for jobs in population) * len(population) * int(np.maximum(servers, 1).sum())
    digits = 30 + math.ceil(population.sum() * math.log10(max(2 * servers.max() - 2, 1)))
    if steps > _MOST_STEPS or digits > _MOST_DIGITS:
        raise ValueError(f"populations of {population.tolist()} are too large for mva at these stations; use simulate")
    with decimal.localcontext(prec=digits):
        work = np.vectorize(decimal.Decimal, [object])(demands)
        counts = servers.tolist()
        queues: dict[Any, Any] = {}  # by population: each node's mean jobs
        chances: dict[Any, Any] = {}  # and its chances of 0 … servers − 1 jobs
        for present in np.ndindex(*(population + 1)):
            fewer = {row: (*present[:row], jobs - 1, *present[row + 1 :]) for row, jobs in enumerate(present) if jobs}
            stays = {
                row: work[row] * list(map(_stretch, counts, queues[less], chances[less])) for row, less in fewer.items()
            }
            cycles = {row: present[row] / stays[row].sum() for row in fewer}
            queues[present] = sum((cycles[row] * stays[row] for row in fewer), 0 * work[0])
            chances[present] = [
                _occupancy(count, [(cycles[row] * work[row, node], chances[less][node]) for row, less in fewer.items()])
                for node, count in enumerate(counts)
            ]
    return np.array(list(cycles.values()), dtype=float), np.array(list(stays.values()), dtype=float)


def _stretch(servers: int, jobs: decimal.Decimal, chances: list[decimal.Decimal]) -> decimal.Decimal:
    """A stay over its service, for a job that finds the steady state of the network without it."""
    idle = sum((servers - 1 - count) * chance for count, chance in enumerate(chances))
    return (1 + jobs + idle) / servers if servers else decimal.Decimal(1)


def _occupancy(servers: int, classes: list[tuple[decimal.Decimal, list[decimal.Decimal]]]) -> list[decimal.Decimal]:
    """From each class's busy servers, and the chances with one of its jobs fewer."""
    if servers < 2:
        return []
    zero = decimal.Decimal(0)
    some = [sum((busy * less[count - 1] for busy, less in classes), zero) / count for count in range(1, servers)]
    idle = sum((servers - count) * chance for count, chance in enumerate(some, 1))
    return [1 - (sum((busy for busy, _ in classes), zero) + idle) / servers, *some]
