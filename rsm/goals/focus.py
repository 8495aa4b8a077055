"""Refitting near the best settings, so that steep parts far away do not blur the small differences there."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from rsm.checks import Array
from rsm.goals.goal import Goal
from rsm.goals.knowledge import Knowledge
from rsm.model.assessment import assess
from rsm.model.fitting import fit
from rsm.model.regimes.base import main_surface
from rsm.model.regimes.hazard import Hazard
from rsm.model.surrogate import Surrogate
from rsm.space.sampling import inside

# A model of fewer runs flatters itself more, since its parameters saw the site that is left out.
_LEAST_GAIN, _CLEAR = 4.0, 1.5  # in log density, and in standard errors


def refocused(goal: Goal, knowledge: Knowledge) -> Knowledge | None:
    """With the objective's model fitted to the runs in the goal's focus alone, if it then predicts them better."""
    sites, box = knowledge.objective.sites, goal.focus(knowledge)
    # Disasters, and whether there is noise at all, are learned from all the runs: the few nearby would often show none.
    if knowledge.deterministic or isinstance(knowledge.objective, Hazard):
        return None
    if box is None or inside(box, sites.x).all():
        return None
    near = fit(sites.within(box))
    gains = _gains(near, knowledge.objective)
    if gains.sum() <= _LEAST_GAIN or gains.sum() <= _CLEAR * gains.std() * len(gains) ** 0.5:
        return None
    return replace(knowledge, objective=near, focus=box)


def _gains(near: Surrogate, everywhere: Surrogate) -> Array:
    """In log density, at each site of both models, when the other sites predict it.

    Both errors are measured in one unit. The box was drawn around lucky runs, so its own noise looks too small.
    """
    first, second = assess(near), assess(everywhere)
    distance, site = KDTree(main_surface(everywhere).sites.x).query(main_surface(near).sites.x)
    unit = np.sqrt(first.std) * np.sqrt(second.std[site])
    near_errors, other_errors = (
        (first.observed - first.predicted) / unit,
        (second.observed - second.predicted)[site] / unit,
    )
    return (other_errors**2 - near_errors**2)[distance == 0] / 2
