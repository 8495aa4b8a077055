"""Queueing networks in SimPy and in Ciw, written as their manuals suggest.

`in_simpy` and `in_ciw` return a function that runs the model to a given time and gives the number of services.
"""

import math
import random
import time

import ciw
import numpy as np
import pandas as pd
import simpy
from scipy import stats

from simulator import JobClass, Network, Schedule, Station


def successors(network):
    return [row.tolist() for row in (network.target[network.source == node] for node in range(network.nodes))]


def in_simpy(network, seed):
    generator, environment = random.Random(seed), simpy.Environment()
    arrival, service, onward = network.arrival.tolist(), network.service.tolist(), successors(network)
    servers = [simpy.Resource(environment) for _ in arrival]
    services = 0

    def job(node):
        nonlocal services
        while True:
            with servers[node].request() as turn:
                yield turn
                yield environment.timeout(generator.expovariate(service[node]))
            services += 1
            if not onward[node]:
                return
            node = generator.choice(onward[node])

    def source(node):
        while True:
            yield environment.timeout(generator.expovariate(arrival[node]))
            environment.process(job(node))

    def run(until):
        environment.run(until)
        return services

    for node in range(network.nodes):
        environment.process(source(node))
    return run


def in_ciw(network, seed):
    routers = [
        ciw.routing.Probabilistic(destinations=[node + 1 for node in row], probs=[1 / len(row)] * len(row))
        if row
        else ciw.routing.Leave()
        for row in successors(network)
    ]
    ciw.seed(seed)
    simulation = ciw.Simulation(
        ciw.create_network(
            arrival_distributions=[ciw.dists.Exponential(rate) for rate in network.arrival.tolist()],
            service_distributions=[ciw.dists.Exponential(rate) for rate in network.service.tolist()],
            number_of_servers=[1] * network.nodes,
            routing=ciw.routing.NetworkRouting(routers=routers),
        )
    )

    def run(until):
        simulation.simulate_until_max_time(until)
        return len(simulation.get_all_records())

    return run


SHIFT, STAFF = 14_400, (12, 20, 15)
GOLD_RATES, PLAIN_RATES = (0.015, 0.03, 0.02), (0.045, 0.08, 0.06)


def call_centre():
    """Two classes with their own priority, handling and patience. Arrivals and staff change every four hours."""

    def by_shift(values):
        return Schedule({SHIFT * number: value for number, value in enumerate(values)}, 3 * SHIFT)

    handling = stats.lognorm(0.5, scale=150)
    gold = JobClass(arrival={"desk": by_shift(GOLD_RATES)}, service={"desk": handling}, patience=1 / 120)
    plain = JobClass(arrival={"desk": by_shift(PLAIN_RATES)}, service={"desk": 1 / 180}, patience=1 / 200, priority=1)
    return Network.build({"desk": Station(servers=by_shift(STAFF))}, {"gold": gold, "plain": plain})


def call_centre_in_ciw(until):
    """When a shift ends, Ciw hands the calls under way to the next, where ours lets any spare staff finish them."""
    ends, dists = [SHIFT, 2 * SHIFT, 3 * SHIFT], ciw.dists
    rates = {"gold": GOLD_RATES, "plain": PLAIN_RATES}
    return ciw.create_network(
        arrival_distributions={name: [dists.PoissonIntervals(list(own), ends, until)] for name, own in rates.items()},
        service_distributions={"gold": [dists.Lognormal(math.log(150), 0.5)], "plain": [dists.Exponential(1 / 180)]},
        reneging_time_distributions={"gold": [dists.Exponential(1 / 120)], "plain": [dists.Exponential(1 / 200)]},
        number_of_servers=[ciw.Schedule(list(STAFF), ends, preemption="resume")],
        priority_classes={"gold": 0, "plain": 1},
    )


MACHINES, SPEEDS, BUFFERS = (1, 2, 1, 1, 1), (1.2, 0.55, 1.1, 1.3, 1.05), (5, 1, 0, 2, 1)


def blocking_line():
    """Five stations with small buffers and Erlang-2 times. Parts that find the first one full are lost."""
    stations = {
        node: Station(servers, room) for node, (servers, room) in enumerate(zip(MACHINES, BUFFERS, strict=True))
    }
    service = {node: stats.gamma(2, scale=0.5 / speed) for node, speed in enumerate(SPEEDS)}
    parts = JobClass(arrival={0: 0.9}, service=service, routing={node: {node + 1: 1} for node in range(4)})
    return Network.build(stations, {"parts": parts})


def blocking_line_in_ciw(until):
    return ciw.create_network(
        arrival_distributions=[ciw.dists.Exponential(0.9), *[None] * 4],
        service_distributions=[ciw.dists.Gamma(2, 0.5 / speed) for speed in SPEEDS],
        number_of_servers=list(MACHINES),
        queue_capacities=list(BUFFERS),
        routing=np.eye(5, k=1).tolist(),
    )


def measure_in_ciw(build, until, seed):
    """Return the CPU time of the run alone, and some entries of a summary."""
    ciw.seed(seed)
    simulation, start = ciw.Simulation(build(until)), time.process_time()
    simulation.simulate_until_max_time(until)
    seconds, records = time.process_time() - start, pd.DataFrame(simulation.get_all_records())
    kinds, arrivals = records.record_type.value_counts(), records.id_number.nunique()
    let_in = records[records.record_type != "rejection"].groupby("id_number")
    is_last = (records.node == records.node.max()) & records.record_type.isin(["service", "renege"])
    stays = (let_in.exit_date.max() - let_in.arrival_date.min())[records.id_number[is_last]]
    gold = records[records.customer_class == "gold"]
    return seconds, {
        "response_time": stays.mean(),
        "response_time_p90": stays.quantile(0.9),
        "abandoned": kinds.get("renege", 0) / arrivals,
        "gold.abandoned": (gold.record_type == "renege").sum() / max(gold.id_number.nunique(), 1),
        "lost": kinds.get("rejection", 0) / arrivals,
    }
