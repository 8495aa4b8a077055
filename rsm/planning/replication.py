"""Replicates that are made whatever the goal: to check a wild run, or to know each mean to a relative error."""

import numpy as np
from scipy.special import stdtrit

from rsm.checks import Array
from rsm.goals.knowledge import Knowledge
from rsm.planning.problem import Problem
from rsm.planning.survey import Survey
from rsm.space.coding import Setting

MOST_REPLICATES = 50  # the rule alone would never end where the mean is near 0
_FEWEST = 3  # two runs give too poor a variance to stop on


def second_looks(knowledge: Knowledge, survey: Survey) -> list[Setting]:
    """One more run where a lone run is so unlike its neighbours that it may have been a rare event."""
    sites = (survey.site_at(point) for model in knowledge.models for point in model.suspects())
    unchecked = [site for site in dict.fromkeys(sites) if site is not None and not survey.awaited[site]]
    return [survey.settings[site] for site in unchecked if knowledge.space.triable(survey.sites[site])]


def replicates(problem: Problem, survey: Survey) -> tuple[list[Setting], bool]:
    """The runs that ``relative_error`` asks for, and whether any site still awaits results."""
    if problem.relative_error is None:
        return [], False
    settings, waiting = [], False
    for site in dict.fromkeys(survey.site.tolist()):
        here = survey.site == site
        if not survey.is_finished[here].all():
            waiting = True
            continue
        runs = survey.runs.where(here)
        good = runs.where(~runs.failed)
        if not len(good) or not runs.rows[-1].planned or not problem.space.runnable(survey.sites[site]):
            continue
        names = (
            list(good.rows[0].responses) if problem.relative_error_of == "all" else [survey.response, *problem.further]
        )
        values = np.column_stack([good.values(name) for name in names])
        values = values[:, np.isfinite(values).all(0)]
        settings += [survey.settings[site]] * _wanted(values, len(runs), problem.relative_error)
    return settings, waiting


def _wanted(values: Array, attempts: int, relative_error: float) -> int:
    """How many more runs one site needs now. ``values`` is (good runs, responses); failures count in ``attempts``.

    By eq. 2.29 of Dahlem (2010),
    the site is done when t·s/√r ≤ γ′|ȳ| for every response, with γ′ = γ/(1 + γ). Until then its runs at most double,
    because a variance from few runs is a poor guide.
    """
    runs, values = len(values), values / np.abs(values).max(0).clip(np.finfo(float).tiny)  # or squares may overflow
    wanted = _FEWEST - runs
    if runs >= _FEWEST:
        half_width = stdtrit(runs - 1, 0.975) * values.std(0, ddof=1) / np.sqrt(runs)
        allowed = relative_error / (1 + relative_error) * np.abs(values.mean(0))
        short = half_width > allowed
        excess = half_width[short] / np.maximum(allowed[short], half_width[short] / 2)
        wanted = min(runs, int(np.ceil(runs * (excess.max() ** 2 - 1) / 2))) if short.any() else 0
    return max(0, min(wanted, MOST_REPLICATES - attempts))
