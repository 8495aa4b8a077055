"""Jumps too small to split the runs in two, as a fixed fee or a volume discount makes: terms of the trend."""

from dataclasses import replace

import numpy as np

from rsm.gp.edges import Steps, draw_edges
from rsm.gp.process import Process
from rsm.gp.solvers import Direct

_LEAST_NOISE = 1e-7  # of the sites' variance. Without noise, rounding would swamp the differences between edges


def _added(process: Process, steps: Steps | None, repeats: bool) -> Steps:
    """With the step that best explains what the process would leave if it had these."""
    values = process.values.noisier(process.multiplier)
    values = values._replace(noise=values.noise + _LEAST_NOISE)
    solved = Direct.of(replace(process.structure, steps=steps), process.prior, values)
    edges, log_odds = draw_edges(process.structure.frame, values.x, solved.precision(), solved.weights, repeats)
    if steps is None:
        return Steps(edges[:, None], np.array([log_odds]))
    return Steps(np.hstack([steps.edges, edges[:, None]]), np.append(steps.log_odds, log_odds))


def one_more(process: Process, repeats: bool) -> Steps:
    """The process's steps and a further one, which is a staircase if it ``repeats``."""
    return _added(process, process.structure.steps, repeats)


def redrawn(process: Process) -> Steps:
    """Each edge in turn given the others, for other parameters or values than it was drawn for."""
    steps = process.structure.steps
    assert steps
    for repeats in steps.repeats:
        steps = _added(process, Steps(steps.edges[:, 1:], steps.log_odds[1:]), repeats)
    return steps
