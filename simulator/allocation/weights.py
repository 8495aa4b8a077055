"""MG-RAO: how a child learns to share its resource among task types."""

import math
from typing import NamedTuple

import numpy as np

from simulator._jit import jit
from simulator.allocation.agents import MgRao, ResourceAgents


class Shares(NamedTuple):
    """The resource models of every child."""

    weights: np.ndarray  # (children, task types): the shares in force
    group_weights: np.ndarray  # (children, groups, task types)
    traces: np.ndarray  # (children, groups, task types)
    counts: np.ndarray  # (children, groups): tasks received
    entropies: np.ndarray  # (children, groups): divergence of `group_weights` from uniform
    alpha: float
    trace_decay: float


def new_shares(agents: ResourceAgents, children: int, parents: int, task_types: int) -> Shares:
    """Start from even shares. Agents other than MG-RAO never change theirs."""
    settings = agents if isinstance(agents, MgRao) else MgRao(alpha=0.0, groups=1)
    groups = min(settings.groups or parents, parents)
    return Shares(
        np.full((children, task_types), 1 / task_types),
        np.full((children, groups, task_types), 1 / task_types),
        np.zeros((children, groups, task_types)),
        np.zeros((children, groups)),
        np.zeros((children, groups)),
        settings.alpha,
        settings.trace_decay,
    )


@jit
def credit(shares: Shares, child: int, parent: int, task: int, value: float) -> None:
    """Learn that a task was worth `value` to `parent`, and reallocate the resource (algorithms 5 and 6)."""
    if shares.alpha == 0.0:
        return
    rows, traces = shares.group_weights[child], shares.traces[child]
    counts, entropies = shares.counts[child], shares.entropies[child]
    groups, task_types = rows.shape
    own = parent % groups
    counts[own] += 1

    # Without decay no other group has a trace.
    first, stop = (0, groups) if shares.trace_decay > 0.0 else (own, own + 1)
    for group in range(first, stop):
        total = 0.0
        for column in range(task_types):
            trace = 1.0 if group == own and column == task else shares.trace_decay * traces[group, column]
            traces[group, column] = trace if trace > 1e-100 else 0.0
            rows[group, column] += shares.alpha * value * trace
            total += rows[group, column]
        entropy = 0.0
        for column in range(task_types):
            weight = rows[group, column] = max(rows[group, column] / total, 1e-100)  # subnormal numbers are slow
            entropy += weight * math.log(weight * task_types)
        entropies[group] = entropy if entropy > 1e-14 else 0.0  # rounding must not pass for a preference

    all_counts, all_entropies = 0.0, 0.0
    for group in range(groups):
        all_counts += counts[group]
        all_entropies += entropies[group]
    weights = shares.weights[child]
    weights[:] = 0.0
    for group in range(groups):
        blend = counts[group] / all_counts
        if all_entropies > 0.0:
            blend = (blend + entropies[group] / all_entropies) / 2
        for column in range(task_types):
            weights[column] += blend * rows[group, column]
