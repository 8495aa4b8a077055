"""A station without features: first come, first served, with a slot in the calendar for each server."""

import numpy as np

from simulator._jit import inline
from simulator._records import NONE
from simulator._vectors import prefetch
from simulator.learning.state import Learners
from simulator.learning.steps import anticipate, see_arrival, see_wait
from simulator.queueing import tallies
from simulator.queueing.events import earliest, schedule
from simulator.queueing.sources import begin_visit
from simulator.queueing.state import System


@inline
def admit(system: System, learners: Learners | None, node: int, number: int, now: float) -> None:
    """Let a job join a node."""
    queue, lane, job = system.queues[node], system.lanes[node], system.jobs[number]
    begin_visit(system, job, node)
    if learners is not None:
        see_arrival(learners, system.queues, node, node, now)
    tallies.integrate(system, None, node, now)
    lane.visits += 1
    lane.inside += 1
    queue.inside += 1
    if queue.busy < queue.servers:
        slot = queue.free_slot
        queue.free_slot = system.slots[slot].next
        queue.busy += 1
        lane.busy += 1
        system.slots[slot].job = number
        schedule(system.calendar, slot, now + job.work * queue.pace)
        if learners is not None:
            see_wait(learners, node, 0.0)
    else:
        job.queued, job.next = now, NONE
        if queue.head == NONE:
            queue.head = number
        system.jobs[queue.tail].next = number  # with none waiting the tail is the unused entry 0
        queue.tail = number


@inline
def finish(system: System, learners: Learners | None, node: int, slot: int, now: float) -> None:
    """End the service in `slot`, and give the server its next job."""
    queue, lane, server = system.queues[node], system.lanes[node], system.slots[slot]
    tallies.integrate(system, None, node, now)
    lane.completions += 1
    lane.inside -= 1
    queue.inside -= 1
    server.job, due = queue.head, np.inf
    if queue.head == NONE:
        queue.busy -= 1
        lane.busy -= 1
        server.next, queue.free_slot = queue.free_slot, slot
    else:
        job = system.jobs[queue.head]
        queue.head = job.next
        if queue.head == NONE:
            queue.tail = NONE
        due = now + job.work * queue.pace
        wait = tallies.end_wait(system, job, now)
        if learners is not None:
            see_wait(learners, node, wait)
    schedule(system.calendar, slot, due)
    if learners is not None:  # the next event is mostly known by now, and a large network's agents outgrow the cache
        upcoming = system.slots[earliest(system.calendar)[1]]
        prefetch(system.jobs, upcoming.job)
        prefetch(system.jobs, system.queues[upcoming.node].head)
        anticipate(learners, upcoming.node)
