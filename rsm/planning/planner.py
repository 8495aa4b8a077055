"""The next round of a study, from its history.

In step, round k is planned from the results of rounds up to k − 2, with round k − 1 taken as pending even if it has
finished. The plan then never depends on who finished first, and the answer waits for every result.

On `Demand`, a round is planned from whatever has finished, and nothing waits for a slow run but the study's end.
"""

from dataclasses import replace

from rsm.gp.threads import one_thread
from rsm.planning.confirmation import Confirmation
from rsm.planning.history import Glance, History, Round
from rsm.planning.limits import OUT_OF_TIME, Allowance, Demand
from rsm.planning.pilot import SMALLEST_ROUND, least_round, most_pending, open_pilot, pilot
from rsm.planning.problem import Problem
from rsm.planning.search import Search, Step
from rsm.planning.seeds import Batch, batched, run_seed
from rsm.planning.survey import Modeller, Survey
from rsm.runs.runs import Run

Plan = list[tuple[Round, list[Run]]]

_SEEN_FIRST = 3  # a search on demand begins once one in so many of the pilot's runs is in


class Planner:
    """Plans rounds for one sitting. In step, a resumed study plans the same runs."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self._modeller = problem, Modeller(problem)
        self._has_planned = False
        self._in_vain: dict[tuple[int, bool], int] = {}  # pending runs, by the rounds and whether it was in step

    def _reason(self, last: Round | None) -> str | None:
        """Why the search has ended, if that still holds. A time limit is for one sitting."""
        if last is None or (last.reason == OUT_OF_TIME and not self._has_planned):
            return None
        return last.reason if last.is_under(self.problem) else None

    def finished(self, last: Round | None) -> bool:
        """Whether the study has ended with this round, under the present limits and tolerance."""
        return last is not None and last.kind == "stop" and self._reason(last) is not None

    def is_due(self, glance: Glance, demand: Demand | None) -> bool:
        """Whether `plan` may have something to add. This takes no longer as the study grows."""
        rounds, last, pending = glance
        if self.finished(last):
            return False
        # After a try that gave nothing, the last result may change a plan in step, half of them one on demand, and
        # any of them one against the clock.
        if awaited := self._in_vain.get((rounds, demand is None)):
            enough = 0 if demand is None else awaited - 1 if demand.clock else awaited // 2
            if len(pending) > enough:
                return False
        if demand is None:
            return all(run.round > rounds - 2 for run in pending)
        return len(pending) < min(
            demand.at_least, demand.at_least if self._reason(last) else most_pending(self.problem)
        )

    @one_thread
    def plan(self, history: History, demand: Demand | None = None) -> Plan:
        """The rounds to add now: none if the study has ended or must wait for results."""
        glance = history.glance()
        if not self.is_due(glance, demand) or (demand and self._must_learn_first(history)):
            return []
        # An open pilot needs a first round of its own only until some run has shown what runs cost.
        is_first = glance.rounds == history.first_round() and not (self._is_open(demand) and history.spent())
        plan = self._first(history, demand) if is_first else self._next(history, glance, demand)
        if demand and not is_first:
            unseen = [run.id for run in glance.pending]
            plan = [
                (planned if planned.kind == "stop" else replace(planned, unseen=unseen), runs) for planned, runs in plan
            ]
        self._in_vain = {} if plan else {(glance.rounds, demand is None): len(glance.pending)}
        self._has_planned |= bool(plan)
        return plan

    def out_of_time(self) -> Plan:
        """The end of a sitting, whatever is still pending."""
        self._has_planned = True
        return [(self._round("stop", OUT_OF_TIME), [])]

    def _is_open(self, demand: Demand | None) -> bool:
        """Whether the study cannot tell beforehand how many runs it affords."""
        return bool(self.problem.run_cost_limit or self.problem.space.fidelity or (demand and demand.clock))

    def _must_learn_first(self, history: History) -> bool:
        first = history.first_round()
        if any(planned.kind != "pilot" for planned in history.rounds[first:]):
            return False
        finished = [run.status != "pending" for run in history.runs if run.round >= first]
        return _SEEN_FIRST * sum(finished) < len(finished)

    def _first(self, history: History, demand: Demand | None) -> Plan:
        """A whole pilot for a budget. Under other limits, enough to show what runs cost."""
        problem, known, left = (
            self.problem,
            Survey(self.problem, history, 0).sites,
            self.problem.budget - history.spent(),
        )
        clock = demand.clock if demand else None
        if self._is_open(demand):
            size = max(SMALLEST_ROUND, clock.workers if clock and not problem.run_cost_limit else 0)
            size = min(size, most_pending(problem), left // 2)
            rounds = [open_pilot(problem, known, size).settings[:size]]
        else:
            rounds = pilot(problem, known, left)
        return self._numbered(history, *((self._round("pilot"), batched(r, problem.runs_on_a_seed)) for r in rounds))

    def _next(self, history: History, glance: Glance, demand: Demand | None) -> Plan:
        index, last, pending = glance
        reason = self._reason(last)
        if reason is None:
            step = self._step(history, index if demand else index - 1, demand)
            if not (step.batches or pending or demand):  # nothing more to do at first sight: look at every result
                step = self._step(history, index, demand)
            if step.batches:
                return self._numbered(history, (replace(self._round(step.kind), best=step.best), step.batches))
            if pending and not (step.reason and step.at_once):
                return []
            reason = step.reason
        return [] if pending and not demand else self._conclude(history, reason, demand)

    def _size(self, history: History, demand: Demand | None) -> int:
        """On demand, a plan fills the free workers and a short queue, so that plans are few."""
        problem, least = self.problem, least_round(self.problem, history.spent())
        if demand is None:
            return max(problem.round_size, least) if problem.run_cost_limit else problem.round_size
        wanted = min(demand.at_least, most_pending(problem))
        return max(wanted - len(history.pending()), wanted // 3, least)

    def _step(self, history: History, horizon: int, demand: Demand | None) -> Step:
        """As the finished runs of the rounds before ``horizon`` call for it."""
        problem, first, size = self.problem, history.first_round(), self._size(history, demand)
        survey = Survey(problem, history, horizon, is_timely=demand is not None)
        allowance = Allowance(problem, survey, demand)
        if problem.run_cost_limit and not len(survey.made):
            return Step([])
        if allowance.is_unbounded:
            return Step([], reason=f"no run has told a {problem.run_cost} above 0", at_once=False)
        search = Search(problem, survey, self._modeller, allowance, len(history.rounds))
        if self._is_open(demand) and all(each.kind == "pilot" for each in history.rounds[first:]):
            made = sum(run.round >= first for run in history.runs)
            if step := search.more_pilot(size, made):
                return step
        return search.step(size)

    def _conclude(self, history: History, reason: str | None, demand: Demand | None) -> Plan:
        """Fresh runs; under a time limit, runs for the time to spare; and once nothing is pending, the end."""
        problem, index, pending = self.problem, len(history.rounds), len(history.pending())
        survey = Survey(problem, history, index, is_timely=demand is not None)
        allowance = Allowance(problem, survey, demand)
        if not (is_spare := history.rounds[-1].kind == "spare"):
            free = demand.at_least - pending if demand else 0
            fresh = Confirmation(problem, history, survey, self._modeller, allowance, free)
            if plan := self._confirming(history, fresh, reason, allowance.clock is not None):
                return plan
        if reason == OUT_OF_TIME and allowance.time and (is_spare or allowance.time.is_too_late(survey.latest())):
            search = Search(problem, survey, self._modeller, allowance, index)
            if batches := search.spare(self._size(history, demand)).batches:
                return self._numbered(history, (self._round("spare", reason), batches))
        return [] if pending else [(self._round("stop", reason), [])]

    def _confirming(self, history: History, fresh: Confirmation, reason: str | None, may_be_cut: bool) -> Plan:
        """Along the front, or at the recommendation and then at today's settings. If time may cut them off, in turn."""
        if self.problem.further:
            settings, batches = fresh.along_front()
            planned = replace(self._round("front", reason), settings=settings)
            return self._numbered(history, (planned, batches)) if batches else []
        if not self.problem.goal.confirmation_size(self.problem.budget):
            return []
        if may_be_cut and (seeds := fresh.baseline_seeds(share=1 / 2)):
            return self._baseline(history, seeds, reason)
        if confirming := fresh.at_recommendation(self._round("confirm", reason)):
            return self._numbered(history, confirming)
        return self._baseline(history, fresh.baseline_seeds(), reason)

    def _baseline(self, history: History, seeds: list[int | None], reason: str | None) -> Plan:
        if not (seeds and self.problem.start):
            return []
        batches = [[self.problem.start]] * len(seeds)
        ((planned, runs),) = self._numbered(history, (self._round("baseline", reason), batches))
        paired = zip(runs, seeds, strict=True)
        return [(planned, [run if seed is None else replace(run, seed=seed) for run, seed in paired])]

    def _round(self, kind: str, reason: str | None = None) -> Round:
        problem = self.problem
        return Round(
            kind, problem.budget, reason=reason, tolerance=problem.tolerance, cost_limit=problem.run_cost_limit
        )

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
