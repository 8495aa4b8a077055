"""How long the start from empty takes to fade: the marginal standard error rule, MSER-5 (White 1997; Spratt 1998)."""

from collections.abc import Iterable

import numpy as np

from simulator.learning.agents import Agents
from simulator.network.model import Network
from simulator.queueing.simulation import Simulation
from simulator.queueing.statistics import job_time

BATCHES = 200  # each the mean of five of 1,000 equal steps


def automatic_warmup(
    network: Network, agents: Agents | None, until: float, seeds: Iterable[int], max_jobs: int
) -> float:
    """Judge by the number of jobs inside, over trial runs on these seeds. The answer is at most half of `until`.

    That number never changes for a closed class, so there each node's is judged.
    """
    ends = np.linspace(0, until, BATCHES + 1)[1:]
    is_closed, totals = network.lanes.population.any(), 0.0
    for seed in seeds:
        simulation = Simulation(network, agents, seed, ends, max_jobs=max_jobs)
        readings = []
        for end in ends:
            simulation.run_to(end)
            readings.append(job_time(simulation.system))
        totals += np.array([reading if is_closed else reading.sum(keepdims=True) for reading in readings])
    return until * truncation(np.diff(totals, axis=0, prepend=0)) / BATCHES


def truncation(batches: np.ndarray) -> int:
    """Return how many rows to drop, at most half, so that the mean of the others has the least standard error."""
    errors = [batches[drop:].var(axis=0).sum() / (len(batches) - drop) for drop in range(len(batches) // 2 + 1)]
    rounding = (1e-9 * batches.max()) ** 2
    return int(np.argmin(np.maximum(errors, rounding)))
