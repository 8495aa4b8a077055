"""What rules and marginal-cost agents expect of sending a job to a lane."""

import math
from typing import Any

import numpy as np

from simulator._jit import inline
from simulator.learning.state import MARGINAL_COST, SHORTEST_QUEUE, Learners

_LEAST_SPARE = 0.02  # of a node's time: a load that is measured at 1 or more must still give a finite cost
_REVIEWS = 10.0  # that the cost of the way on averages: enough to calm it, and few enough to follow the queues
_DEAD_END = 1e3  # usual times: the cost of a way on that is down or unstaffed, so that a mean can recover from it


@inline
def cost(learners: Learners, queues: Any, lane: int) -> float:
    """Return the cost of sending a job to `lane`.

    A job that joins n others at an M/M/1 queue adds (n + 1) / (μ − λ) to the time of all jobs (Krishnan 1990): its own
    stay over the spare share of the server's time. That assumes that later jobs come regardless. Here they avoid a long
    queue, so the cost is the geometric mean of that and its own stay. With a server to spare it delays others less.
    """
    kind, place = learners.settings[0].kind, learners.places[lane]
    queue = queues[place.node]
    if queue.servers == 0 or queue.inside >= queue.servers + place.room:
        return np.inf
    if kind == SHORTEST_QUEUE:
        return queue.inside / queue.servers
    if queue.pace == np.inf:
        return np.inf
    crowding = (queue.inside + 1) / queue.servers
    stay = max(crowding, 1.0) * place.work * queue.pace
    if kind == MARGINAL_COST:
        view = learners.views[place.node]
        load = view.work * queue.pace / (queue.servers * view.span) if view.span > 0 else 0.0
        spare = max(1.0 - load, _LEAST_SPARE)
        stay += min(crowding, 1.0) * stay * (1.0 / math.sqrt(spare) - 1.0)
    return stay + place.beyond


@inline
def count_work(learners: Learners, queues: Any, lane: int, jobs: int, now: float) -> None:
    """Bring a node's load up to date, as so many `jobs` arrive."""
    place = learners.places[lane]
    view, queue = learners.views[place.node], queues[place.node]
    elapsed = now - view.updated
    if elapsed > 0.0:
        kept = 1.0 / (1.0 + elapsed / (learners.settings[0].memory * view.mean_work * queue.pace))
        view.work, view.span, view.updated = kept * view.work, kept * (view.span + elapsed), now
    view.work += jobs * place.work


@inline
def review(learners: Learners, queues: Any, lane: Any, now: float) -> None:
    """Move the cost of the way on from `lane` towards that of its best arcs at present."""
    place, total = learners.places[lane], 0.0
    count_work(learners, queues, lane, 0, now)
    for number in range(lane, len(learners.agents), len(learners.places)):
        agent, least = learners.agents[number], np.inf
        for arc in range(agent.first_arc, agent.first_arc + agent.degree):
            least = min(least, cost(learners, queues, learners.arcs[arc].target))
        if agent.share > 0.0:
            total += agent.share * min(least, _DEAD_END * agent.scale)
    place.samples = min(place.samples + 1.0, _REVIEWS)
    place.beyond += (total - place.beyond) / (place.samples + 1.0)
