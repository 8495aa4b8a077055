"""One queueing network in SimPy and in Ciw, written as their manuals suggest.

Each function builds the model and returns another that runs it to a given time and gives the number of services.
"""

import random

import ciw
import simpy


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
