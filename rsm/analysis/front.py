"""A front of several objectives as a table: as the models predict it, and as fresh runs show it."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from rsm.analysis.grids import by_setting, labelled
from rsm.checks import Array
from rsm.goals.knowledge import Knowledge
from rsm.model.surrogate import Surrogate
from rsm.observe.sites import LARGEST, group
from rsm.runs.runs import Runs

ENDS = "", "_lower", "_upper"
"""What follows a response's name in the variables of its mean and its 95% interval."""


def _table(knowledge: Knowledge, points: Array, estimates: Mapping[str, Array], **more: Array) -> xr.Dataset:
    """``estimates`` are (3, points)."""
    figures = {name + end: row for name, rows in estimates.items() for end, row in zip(ENDS, rows, strict=True)}
    more |= {"feasibility": knowledge.outlook(points).feasibility if len(points) else np.empty(0)}
    return by_setting(knowledge.space, points, figures | labelled(more, figures))


def predicted_front(knowledge: Knowledge, models: Mapping[str, Surrogate], points: Array) -> xr.Dataset:
    """Each response's posterior mean and interval."""
    predicted = {name: model.at(points) for name, model in models.items()}
    estimates = {name: np.array([there.mean, *there.interval()]) for name, there in predicted.items()}
    return _table(knowledge, points, estimates)


def confirmed_front(knowledge: Knowledge, models: Mapping[str, Surrogate], fresh: Runs, sign: float) -> xr.Dataset:
    """The settings of the ``fresh`` runs, from the least ``sign`` × the first response on."""
    points, site = group(fresh.points)
    estimates = {}
    for name, model in models.items():
        values = np.clip(fresh.values(name), -LARGEST, LARGEST)
        found = [model.estimate(point, values[site == position]) for position, point in enumerate(points)]
        estimates[name] = np.reshape([(each.mean, each.lower, each.upper) for each in found], (-1, 3)).T
    order = np.argsort(sign * next(iter(estimates.values()))[0], kind="stable")
    return _table(knowledge, points, estimates, runs=np.bincount(site)).isel(setting=order)
