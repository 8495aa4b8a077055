"""The order in which a station's waiting jobs are served: a skew heap (Sleator and Tarjan 1986) on priority and rank.

Each discipline is a way to rank. Any job can be taken out, as one that gives up must be.
"""

from typing import Any

import numpy as np

from simulator._jit import inline, jit
from simulator._records import NONE
from simulator.queueing.instants import WIDTH


@inline
def goes_first(job: Any, other: Any) -> bool:
    """Whether `job` is served before `other`. Of two that share servers and end at one instant, the older does."""
    if job.priority != other.priority:
        return job.priority < other.priority
    if abs(job.rank - other.rank) <= WIDTH * abs(job.rank):
        return job.number < other.number
    return job.rank < other.rank


@inline
def push(queue: Any, jobs: Any, number: int) -> None:
    """Put a job in a queue's heap."""
    jobs[number].left = jobs[number].right = NONE
    queue.head = _merge(jobs, queue.head, np.uint32(number), np.uint32(NONE))


@inline
def remove(queue: Any, jobs: Any, number: int) -> None:
    """Take a job out of a queue's heap."""
    job = jobs[number]
    heir = _merge(jobs, job.left, job.right, job.parent)
    if job.parent == NONE:
        queue.head = heir
    elif jobs[job.parent].left == number:
        jobs[job.parent].left = heir
    else:
        jobs[job.parent].right = heir


@jit
def _merge(jobs: Any, first: Any, second: Any, parent: Any) -> Any:
    """Join two heaps below `parent`, and return the root. Each step swaps a job's children, which keeps paths short."""
    root = np.uint32(NONE)
    while True:
        if first == NONE or (second != NONE and goes_first(jobs[second], jobs[first])):
            first, second = second, first
        if root == NONE:
            root = first
        else:
            jobs[parent].left = first
        jobs[first].parent = parent
        if second == NONE:
            return root
        parent, first = first, jobs[first].right
        jobs[parent].right = jobs[parent].left
