"""The queues' state during a run, as arrays that compiled code can use."""

from typing import Any, NamedTuple

import numpy as np

from simulator._random import new_state
from simulator._records import record
from simulator.learning.steps import LEAVE
from simulator.network.arrays import DISTRIBUTIONS
from simulator.network.model import Network
from simulator.queueing.alias import COLUMN, alias_columns
from simulator.queueing.events import new_calendar

EXPONENTIAL, FIXED_TIME, GAMMA, LOGNORMAL = range(len(DISTRIBUTIONS))

CLOCK = record(
    now="f8",
    next_arrival="f8",  # NaN until drawn for the present rates
    arrival_rate="f8",
    arrivals="i8",
    servers="u4",  # slots below this are servers; each later one times a node's breakdowns and repairs
    free_job="u4",  # head of the list of unused jobs
)
QUEUE = record(
    service_time="f8",  # the mean at present; infinite while the node is down
    updated="f8",  # when the two integrals over time were last brought up to date
    job_time="f8",
    busy_time="f8",
    waited="f8",
    completions="i8",
    recent_wait="f8",
    recent_utilisation="f8",
    inside="i4",
    busy="i4",
    servers="i4",
    head="u4",  # the waiting jobs, a list
    tail="u4",
    free_slot="u4",  # head of the list of idle servers
    first_column="u4",  # the node's table in `routes`
    columns="u4",
    distribution="u4",
)
STATION = record(  # what a service seldom needs
    service="f8",
    shape="f8",  # of a gamma distribution, or the log-normal's σ
    failure="f8",
    repair="f8",
    response_sum="f8",  # over the finished jobs that entered here
    finished="i8",
    first_slot="u4",
    failed="?",
)
SLOT = record(node="u4", job="u4", next="u4", work="f8")  # work left, in mean services, while the node is down
JOB = record(entered="f8", queued="f8", key="u8", entry="u4", hop="u4", next="u4")


class System(NamedTuple):
    """All queues, jobs and pending events of one run."""

    clock: Any  # CLOCK (1,)
    queues: Any  # QUEUE (nodes,)
    stations: Any  # STATION (nodes,)
    slots: Any  # SLOT (servers + nodes that can fail,)
    jobs: Any  # JOB (pool,)
    calendar: np.ndarray
    entries: Any  # COLUMN: where outside jobs arrive
    routes: Any  # COLUMN: fixed routing
    # With separate streams, runs on one seed have the same arrivals and breakdowns however their jobs are routed.
    arrival_random: np.ndarray
    failure_random: np.ndarray
    job_random: np.ndarray  # gives each job its key
    visit_random: np.ndarray  # is started anew for each service and each choice of route


def new_system(network: Network, seed: int) -> System:
    """Set up `network` at time 0, with no jobs."""
    owners = np.repeat(np.arange(network.nodes), network.servers)
    slots = np.zeros(len(owners) + np.count_nonzero(network.failure), SLOT)
    slots["node"] = np.append(owners, np.flatnonzero(network.failure))
    slots["next"] = np.arange(1, len(slots) + 1)

    stations = np.zeros(network.nodes, STATION)
    stations["service"], stations["failure"], stations["repair"] = network.service, network.failure, network.repair
    stations["first_slot"] = np.cumsum(network.servers) - network.servers
    spread = np.maximum(network.variation, 1e-9) ** 2
    stations["shape"] = np.where(network.distribution == "gamma", 1 / spread, np.sqrt(np.log1p(spread)))

    queues = np.zeros(network.nodes, QUEUE)
    queues["servers"], queues["free_slot"] = network.servers, stations["first_slot"]
    queues["distribution"] = np.argmax(network.distribution[:, None] == np.array(DISTRIBUTIONS), axis=1)
    first, targets, chances = network.first_arc.tolist(), network.target.tolist(), network.probability.tolist()
    tables = [
        alias_columns([*targets[start:stop], LEAVE], [*chances[start:stop], 1 - onward])
        for start, stop, onward in zip(first[:-1], first[1:], network.forwarding.tolist(), strict=True)
    ]
    queues["columns"] = [len(table) for table in tables]
    queues["first_column"] = np.cumsum(queues["columns"]) - queues["columns"]

    clock = np.zeros(1, CLOCK)
    clock["servers"] = len(owners)
    system = System(
        clock=clock,
        queues=queues,
        stations=stations,
        slots=slots,
        jobs=np.zeros(1, JOB),
        calendar=new_calendar(len(slots)),
        entries=None,
        routes=np.array([column for table in tables for column in table], COLUMN),
        arrival_random=new_state(seed, 0),
        failure_random=new_state(seed, 1),
        job_random=new_state(seed, 2),
        visit_random=new_state(seed, 3),
    )
    return with_arrival_rates(system, network.arrival)


def with_arrival_rates(system: System, rates: np.ndarray) -> System:
    """Switch to new outside arrival rates. A Poisson process has no memory, so the pending arrival is drawn anew."""
    system.clock["arrival_rate"], system.clock["next_arrival"] = rates.sum(), np.nan
    return system._replace(entries=np.array(alias_columns(range(len(rates)), rates.tolist()), COLUMN))
