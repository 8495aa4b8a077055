"""The next round of a study, from its history alone.

Round k is planned from the results of rounds up to k − 2, with round k − 1 taken as pending even if it has finished.
Workers stay busy while the model refits, and the plan never depends on who finished first. Only the decisions to
stop and to recommend wait for every result.
"""

from typing import NamedTuple

import numpy as np

from rsm.model.sites import MAX_SITES
from rsm.model.threads import one_thread
from rsm.planning.acquisition import choose
from rsm.planning.confirmation import confirm
from rsm.planning.history import History, Round, run_seed
from rsm.planning.pilot import pilot, site_limit
from rsm.planning.problem import Problem
from rsm.planning.replication import replicates, second_looks
from rsm.planning.survey import Modeller, Survey
from rsm.runs.runs import EARLIER, Run
from rsm.space.space import Setting

_WIDE_EVERY = 4  # rounds, of which one looks over the whole space even while the others keep to the best settings

Plan = list[tuple[Round, list[Run]]]


class _Step(NamedTuple):
    """The settings that the search runs next and the best predicted response, or the reason why there are none."""

    settings: list[Setting]
    best: float | None = None
    reason: str | None = None


_SPENT = _Step([], reason="the budget is spent")


class Planner:
    """Plans rounds. A resumed study plans the same runs."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self._modeller = problem, Modeller(problem)

    def finished(self, history: History) -> bool:
        """Whether the study has ended, under the present budget."""
        if not history.rounds:
            return False
        return history.rounds[-1].kind == "stop" and history.rounds[-1].budget >= self.problem.budget

    @one_thread
    def plan(self, history: History) -> Plan:
        """The rounds to add now: none if the study has ended or must wait for results."""
        problem, budget = self.problem, self.problem.budget
        index, pending = len(history.rounds), history.pending()
        if self.finished(history) or any(run.round <= index - 2 for run in pending):
            return []
        if not history.rounds:
            rounds = pilot(problem, len(Survey(problem, history, 0).sites))
            settings = [list(map(problem.space.settings, points)) for points in rounds]
            return self._numbered(history, *((Round("pilot", budget), part) for part in settings))
        reason = history.rounds[-1].reason if history.rounds[-1].budget == budget else None
        if reason is None:
            step = self._search(history, horizon=index - 1)
            if not step.settings and not pending:  # nothing more to do at first sight: look at every result
                step = self._search(history, horizon=index)
            if step.settings:
                return self._numbered(history, (Round("search", budget, step.best), step.settings))
            reason = step.reason
        if pending:
            return []
        fresh = self._confirm(history, Round("confirm", budget, reason=reason))
        return self._numbered(history, fresh or (Round("stop", budget, reason=reason), []))

    def _numbered(self, history: History, *rounds: tuple[Round, list[Setting]]) -> Plan:
        plan, first = [], history.runs[-1].id + 1 if history.runs else 0
        for index, (planned, settings) in enumerate(rounds, len(history.rounds)):
            runs = [Run(n, index, x, run_seed(self.problem.seed, n)) for n, x in enumerate(settings, first)]
            plan.append((planned, runs))
            first += len(runs)
        return plan

    def _search(self, history: History, horizon: int) -> _Step:
        """The next step, as the rounds before ``horizon`` call for it."""
        problem, goal, space = self.problem, self.problem.goal, self.problem.space
        left, reserve = problem.budget - history.spent(), goal.confirmation_size(problem.budget)
        least_reserve = min(reserve, 1)  # one run confirms a simulator without noise
        survey = Survey(problem, history, horizon)
        if left <= least_reserve or (left <= reserve and not _replicates_agree(survey)):
            return _SPENT
        knowledge = self._modeller.knowledge(survey, focused=len(history.rounds) % _WIDE_EVERY > 0)
        deterministic = knowledge is not None and knowledge.deterministic
        size = min(problem.round_size, left - (least_reserve if deterministic else reserve))
        if size <= 0:
            return _SPENT
        rng = np.random.default_rng([problem.seed, len(history.rounds)])
        if knowledge is None:
            return _Step(list(map(space.settings, space.spread(rng.random((size, len(space)))))))
        settings, unsettled = ([], False) if deterministic else replicates(problem, survey)
        settings = (second_looks(knowledge, survey) + settings)[:size]
        if reason := goal.reached(knowledge):
            return _Step(settings, reason=None if settings or unsettled else reason)
        own_sites = len(set(survey.site[survey.runs.rounds != EARLIER]))
        room = min(site_limit(len(space)) - own_sites, MAX_SITES - 1 - len(survey.sites))
        # A round may take twice its share of the sites left, since later rounds replicate more.
        share = room if deterministic else int(np.ceil(2 * room * size / max(left - reserve, 2 * size)))
        chosen, best = choose(goal, knowledge, survey, size - len(settings), share, rng)
        if settings or chosen:
            return _Step(settings + chosen, best)
        return _Step(
            [], reason="every setting has been run" if room > 0 else "the limit on distinct settings is reached"
        )

    def _confirm(self, history: History, planned: Round) -> tuple[Round, list[Setting]] | None:
        problem = self.problem
        if not problem.goal.confirmation_size(problem.budget) or history.spent() >= problem.budget:
            return None
        return confirm(problem, history, self._modeller, planned)


def _replicates_agree(survey: Survey) -> bool:
    """Whether the simulator may be deterministic, without fitting a model."""
    good = survey.is_finished & survey.runs.good(survey.response)
    outcomes = set(zip(survey.site[good], survey.runs.values(survey.response)[good], strict=True))
    return len(outcomes) == len(set(survey.site[good]))
