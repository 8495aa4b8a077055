"""The next round of a study, from its history alone.

Round k is planned from the results of rounds up to k − 2, with round k − 1 taken as pending even if it has finished.
Workers stay busy while the model refits, and the plan never depends on who finished first. Only the decisions to
stop and to recommend wait for every result.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rsm.goals.knowledge import Knowledge
from rsm.gp.threads import one_thread
from rsm.observe.sites import MAX_SITES, collapse
from rsm.planning.acquisition import choose
from rsm.planning.confirmation import baseline_runs, baseline_seeds, confirm, confirm_front
from rsm.planning.history import History, Round
from rsm.planning.pilot import pilot, site_limit
from rsm.planning.problem import Problem
from rsm.planning.replication import replicates, second_looks
from rsm.planning.seeds import Batch, batched, run_seed
from rsm.planning.survey import Modeller, Survey
from rsm.runs.runs import EARLIER, Run
from rsm.space.coding import Setting

Plan = list[tuple[Round, list[Run]]]


class _Step(NamedTuple):
    """The settings that the search runs next and the best predicted response, or the reason why there are none."""

    batches: list[Batch]
    best: float | None = None
    reason: str | None = None


_SPENT = _Step([], reason="the budget is spent")


class Planner:
    """Plans rounds. A resumed study plans the same runs."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self._modeller = problem, Modeller(problem)

    def finished(self, history: History) -> bool:
        """Whether the study has ended, under the present budget and tolerance."""
        return bool(history.rounds) and history.rounds[-1].kind == "stop" and history.rounds[-1].is_under(self.problem)

    @one_thread
    def plan(self, history: History) -> Plan:
        """The rounds to add now: none if the study has ended or must wait for results."""
        problem, index, pending = self.problem, len(history.rounds), history.pending()
        if self.finished(history) or any(run.round <= index - 2 for run in pending):
            return []
        if index == history.first_round():
            rounds = pilot(problem, Survey(problem, history, 0).sites, problem.budget - history.spent())
            return self._numbered(history, *((self._round("pilot"), self._batched(part)) for part in rounds))
        last = history.rounds[-1]
        reason = last.reason if last.is_under(problem) else None
        if reason is None:
            step = self._search(history, horizon=index - 1)
            if not step.batches and not pending:  # nothing more to do at first sight: look at every result
                step = self._search(history, horizon=index)
            if step.batches:
                return self._numbered(history, (replace(self._round("search"), best=step.best), step.batches))
            reason = step.reason
        return [] if pending else self._conclude(history, reason)

    def _round(self, kind: str, reason: str | None = None) -> Round:
        return Round(kind, self.problem.budget, reason=reason, tolerance=self.problem.tolerance)

    def _batched(self, settings: list[Setting]) -> list[Batch]:
        return batched(settings, self.problem.runs_on_a_seed)

    def _numbered(self, history: History, *rounds: tuple[Round, list[Batch]]) -> Plan:
        """A batch has the seed of its first run's number, which no other batch can have."""
        plan, first = [], history.next_run()
        for index, (planned, batches) in enumerate(rounds, len(history.rounds)):
            runs = []
            for batch in batches:
                runs += [Run(n, index, x, run_seed(self.problem.seed, first)) for n, x in enumerate(batch, first)]
                first += len(batch)
            plan.append((planned, runs))
        return plan

    def _search(self, history: History, horizon: int) -> _Step:
        """The next step, as the rounds before ``horizon`` call for it."""
        problem, goal, space = self.problem, self.problem.goal, self.problem.space
        left, fresh = problem.budget - history.spent(), goal.confirmation_size(problem.budget)
        reserve = fresh + problem.baseline_size
        least_reserve = min(fresh, goal.answers) + baseline_runs(problem, deterministic=True)
        survey = Survey(problem, history, horizon)
        if left <= least_reserve or (left <= reserve and not _replicates_agree(survey)):
            return _SPENT
        knowledge = self._modeller.knowledge(survey)
        deterministic = knowledge is not None and knowledge.deterministic
        size = min(problem.round_size, left - (least_reserve if deterministic else reserve))
        if size <= 0:
            return _SPENT
        rng = np.random.default_rng([problem.seed, len(history.rounds)])
        if knowledge is None:
            return _Step(self._batched(list(map(space.settings, space.spread(rng.random((size, len(space))))))))
        settings, unsettled = ([], False) if deterministic else replicates(problem, survey)
        settings = (second_looks(knowledge, survey) + settings)[:size]
        if reason := self._reached(knowledge):
            return _Step(self._batched(settings), reason=None if settings or unsettled else reason)
        own_sites = len(set(survey.site[survey.runs.rounds != EARLIER]))
        room = min(site_limit(problem) - own_sites, MAX_SITES - 1 - len(survey.sites))
        # A round may take twice its share of the sites left, since later rounds replicate more.
        share = room if deterministic else int(np.ceil(2 * room * size / max(left - reserve, 2 * size)))
        chosen, best = choose(problem, knowledge, survey, size - len(settings), share, rng)
        if settings or chosen:
            return _Step(self._batched(settings) + chosen, best)
        return _Step(
            [], reason="every setting has been run" if room > 0 else "the limit on distinct settings is reached"
        )

    def _reached(self, knowledge: Knowledge) -> str | None:
        """The quick models are surer than those of the findings will be, so a tolerance is checked with those too."""
        goal = self.problem.goal
        reason = goal.reached(knowledge) if goal.may_stop else None
        return goal.reached(self._modeller.thorough(knowledge)) if reason and self.problem.tolerance else reason

    def _conclude(self, history: History, reason: str | None) -> Plan:
        """Fresh runs along the front, or at the recommendation and then at today's settings; and then the end."""
        problem = self.problem
        if problem.further:
            if batches := confirm_front(problem, history, self._modeller):
                return self._numbered(history, (self._round("front", reason), batches))
        elif problem.goal.confirmation_size(problem.budget):
            if fresh := confirm(problem, history, self._modeller, self._round("confirm", reason)):
                planned, setting, count = fresh
                return self._numbered(history, (planned, [[setting]] * count))
            if problem.start and (seeds := baseline_seeds(problem, history)):
                batches = [[problem.start]] * len(seeds)
                ((planned, runs),) = self._numbered(history, (self._round("baseline", reason), batches))
                paired = zip(runs, seeds, strict=True)
                return [(planned, [run if seed is None else replace(run, seed=seed) for run, seed in paired])]
        return [(self._round("stop", reason), [])]


def _replicates_agree(survey: Survey) -> bool:
    """Whether the simulator may be deterministic, without fitting a model."""
    good = survey.is_finished & survey.runs.good(survey.response)
    return not good.any() or not collapse(survey.runs.points[good], survey.runs.values(survey.response)[good]).noisy
