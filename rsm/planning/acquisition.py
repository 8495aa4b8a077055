"""Choosing one round's runs: greedily, each pick allowing for those before it."""

from collections.abc import Callable

import numpy as np

from rsm.checks import Array
from rsm.goals.knowledge import Knowledge
from rsm.goals.prospects import Agenda, Prospects
from rsm.observe.sites import SAME, group
from rsm.planning.problem import Problem
from rsm.planning.seeds import Batch
from rsm.planning.survey import Survey
from rsm.space.design import even_parts

_PAIR = 2  # runs on a seed at least, or sharing that the model has not seen yet would never show
_MOST_REPEATED = 400  # sites on offer, once no new ones may be opened


def _on_offer(
    agenda: Agenda, survey: Survey, repeated: Array, rungs: Array
) -> tuple[Array, np.ndarray, np.ndarray, np.ndarray]:
    """The points to choose from.

    Returns
    -------
    The distinct points; whether each is a site; the positions among them of the scouts, the targets and any leader;
    and the position of each site that awaits runs.
    """
    wanted = agenda.targets if agenda.leader is None else np.vstack([agenda.targets, agenda.leader])
    wanted = wanted if agenda.scouts is None else np.vstack([agenda.scouts, wanted])
    offered, sites, space = np.vstack([wanted, agenda.candidates, repeated]), len(survey.sites), survey.runs.space
    offered = np.vstack([offered, *(space.at_fidelity(offered, rung) for rung in rungs[:-1])])
    distinct, position = group(np.vstack([survey.sites, offered]))
    kept = np.unique(np.r_[position[sites:], position[:sites][survey.awaited > 0]])
    rows = np.searchsorted(kept, position)
    return distinct[kept], np.isin(kept, position[:sites]), rows[sites:][: len(wanted)], rows[:sites]


def choose(
    problem: Problem,
    knowledge: Knowledge,
    survey: Survey,
    runs: int,
    new_sites: int,
    rng: np.random.Generator,
    price: Callable[[Array], Array] | None = None,
) -> tuple[list[Batch], float | None]:
    """Up to ``runs`` settings, at most ``new_sites`` of them new, and the best predicted response so far.

    Where runs have a ``price``, their worth counts for each unit of it.
    """
    goal, space, agenda = problem.goal, knowledge.space, problem.goal.agenda(knowledge, runs, rng)
    repeated = rng.permutation(survey.sites)[: _MOST_REPEATED if new_sites < runs else 0]
    if knowledge.deterministic and space.every is not None:  # the last settings that were never run must be found
        repeated = rng.permutation(space.every)[: _MOST_REPEATED + len(survey.sites)]
    points, tried, rows, site_rows = _on_offer(agenda, survey, repeated, knowledge.rungs)
    scouts, rows = np.split(rows, [0 if agenda.scouts is None else len(agenda.scouts)])
    prospects = goal.prospects(knowledge, agenda, points, rows)
    shared, alone = survey.awaited_batches()
    for sites in shared:
        for site in sites:
            prospects.expect(site_rows[site])
        prospects.change_seed()
    prospects.expect_apart(site_rows[alone > 0], alone[alone > 0])
    welcome = np.where(
        space.triable(points) & (points[:, space.is_fidelity] >= knowledge.rungs[0] - SAME).all(1), 1.0, np.nan
    )
    if price:
        welcome /= price(points)
    if knowledge.failures.located:
        welcome *= knowledge.failures.safety(points) ** 2  # a failed run is wasted, and tells little but that
    picked = _pick(
        problem, prospects, welcome, tried, scouts.tolist(), runs, new_sites, repeats=not knowledge.deterministic
    )
    batches = [list(map(survey.setting_at, points[batch])) for batch in picked]
    return batches if problem.common_seeds else [[setting] for batch in batches for setting in batch], agenda.best


def _pick(
    problem: Problem,
    prospects: Prospects,
    welcome: Array,
    tried: np.ndarray,
    scouts: list[int],
    runs: int,
    new_sites: int,
    repeats: bool,
) -> list[list[int]]:
    """Positions among the prospects, by seed. ``welcome`` scales each one's worth, and is NaN where none may be run.

    A seed is left once a further run on it is worth less than its runs have been on average, which makes the most of
    each run (Charnov 1976). So many runs share a large offset, and few where each seed has a slope of its own.
    """
    size, batches = even_parts(runs, problem.runs_on_a_seed)[0], list[list[int]]()
    while left := runs - sum(map(len, batches)):
        batch, worths = list[int](), list[float]()
        while len(batch) < min(size, left):
            allowed = np.where(tried, repeats, new_sites > 0) & ~np.isnan(welcome)
            allowed[batch] = False
            if scouts := [scout for scout in scouts if allowed[scout] and not tried[scout]]:
                index = scouts[0]
            else:
                worth = np.where(allowed, prospects.worth() * welcome, -np.inf)
                index = int(worth.argmax())
                if not allowed[index] or (len(worths) >= _PAIR and worth[index] < np.mean(worths)):
                    break
                worths.append(worth[index])
            new_sites -= not tried[index]
            tried[index] = True
            prospects.expect(index)
            batch.append(index)
        if not batch:
            break
        batches.append(batch)
        prospects.change_seed()
    return batches
