"""What a directory records of its study, and what becomes of its runs when the script has changed."""

import functools
import json
from dataclasses import replace
from importlib.metadata import version
from platform import python_version
from typing import Any

from rsm.errors import InputError
from rsm.planning.history import History, Round
from rsm.planning.problem import Problem
from rsm.runs.runs import ADDED, EARLIER, Run, Runs
from rsm.space.coding import declarations
from rsm.space.space import Space

_QUESTION = ("factors", "where", "response", "goal", "further", "constraints", "seed")


def versions() -> dict[str, str]:
    """Of Python, and of the packages that shape the results."""
    return {"python": python_version()} | _package_versions()


@functools.cache
def _package_versions() -> dict[str, str]:
    return {name: version(name) for name in ("rsm-kriging", "numpy", "scipy", "numba", "distributed")}


def joined_versions(old: dict[str, str], new: dict[str, str]) -> dict[str, str]:
    """Every version under which runs were made."""
    return old | {name: ", ".join(dict.fromkeys([*old.get(name, now).split(", "), now])) for name, now in new.items()}


def describe(problem: Problem) -> dict[str, Any]:
    """The definition as it will read back from JSON, but for the simulator's identity."""
    definition = {
        "factors": problem.space.describe(),
        "problem": {
            "response": problem.response,
            "goal": problem.goal_name,
            "constraints": problem.constraints,
            "budget": problem.budget,
            "seed": problem.seed,
            "round_size": problem.round_size,
            "criterion": problem.criterion,
            "target_r2": problem.target_r2,
            "relative_error": problem.relative_error,
            "relative_error_of": problem.relative_error_of,
            "common_seeds": problem.common_seeds,
            "start": problem.start,
            "tolerance": problem.tolerance,
            "where": problem.space.where,
            "further": problem.further,
            "standard_error": problem.standard_error,
            "run_cost": problem.run_cost,
            "run_cost_limit": problem.run_cost_limit,
        },
        "versions": versions(),
    }
    return dict(json.loads(json.dumps(definition)))


def is_unchanged(stored: dict[str, Any], new: dict[str, Any]) -> bool:
    """Whether storing a new definition would add nothing. The order of the factors and objectives counts."""
    is_same = all(json.dumps(stored[part]) == json.dumps(stored[part] | new[part]) for part in ("factors", "problem"))
    is_same &= list(stored["factors"]) == list(new["factors"])
    return is_same and joined_versions(stored["versions"], new["versions"]) == stored["versions"]


def restore(definition: dict[str, Any]) -> Problem:
    """Undo `describe`."""
    stored = definition["problem"]
    return Problem(
        space=Space(declarations(definition["factors"]), stored["where"]),
        response=stored["response"],
        goal_name=stored["goal"],
        constraints={name: tuple(bounds) for name, bounds in stored["constraints"].items()},
        budget=stored["budget"],
        seed=stored["seed"],
        round_size=stored["round_size"],
        criterion=stored["criterion"],
        target_r2=stored["target_r2"],
        relative_error=stored["relative_error"],
        relative_error_of=stored["relative_error_of"],
        common_seeds=stored["common_seeds"],
        start=stored["start"],
        tolerance=stored["tolerance"],
        further=stored["further"],
        standard_error=stored["standard_error"],
        run_cost=stored["run_cost"],
        run_cost_limit=stored["run_cost_limit"],
    )


def reconcile(
    old: dict[str, Any],
    history: History,
    new: dict[str, Any],
    simulator: list[str] | None,
    space: Space,
    earlier: list[Run],
    keep_runs: bool,
) -> History:
    """The history that the ``new`` definition starts from; or an error, if going on would mix unlike runs.

    ``simulator`` lists the changes in it, or is ``None`` where runs are made elsewhere.
    """
    before, after = ({"factors": d["factors"], **d["problem"]} for d in (old, new))
    is_reordered = list(before["further"]) != list(after["further"])
    asks_anew = is_reordered or any(before[name] != after[name] for name in _QUESTION)
    history = _with_dropped_rows(history, earlier)
    other_table = bool(earlier) and not _alike(earlier, [run for run in history.runs if run.round == EARLIER])
    own = [run for run in history.runs if run.round != EARLIER]
    if not any(run.status == "ok" or run.round == ADDED for run in own):
        # Nothing has worked yet, so there is nothing to mix: the user is mending the script or its surroundings.
        if asks_anew or simulator or other_table or before["budget"] != after["budget"]:
            if simulator is not None or not own:
                return History([], earlier)
        elif simulator is not None:
            retry = [r if r.round == EARLIER else Run(r.id, r.round, r.x, r.seed) for r in history.runs]
            return History(history.rounds, retry)
    runs = history.runs if other_table or not earlier or not asks_anew else earlier + own  # with any new responses
    if after["response"] and not before["response"]:
        runs = _under_name(runs, after["response"])
    changed = _unlike(before, after, runs) + [f"the simulator ({', '.join((simulator or [])[:5])})"] * bool(simulator)
    changed += ["the earlier runs"] * other_table
    if changed and not keep_runs:
        raise refusal(changed)
    if asks_anew:
        change = Round("change", after["budget"], next_run=history.next_run())
        history = History([*history.rounds, change], _still_wanted(runs, space))
    if after["budget"] < history.spent() and history.pending():
        raise InputError(f"the budget is {after['budget']} but {history.spent()} runs are already planned; raise it")
    return history


def _with_dropped_rows(history: History, earlier: list[Run]) -> History:
    """Earlier runs that a repair has dropped come back from their table. Their numbers are then free."""
    stored, end = {run.id for run in history.runs}, history.next_run()
    dropped = [run for run in earlier if run.id not in stored and run.id < end]
    return History(history.rounds, sorted(history.runs + dropped, key=lambda run: run.id)) if dropped else history


def refusal(changed: list[str]) -> InputError:
    """To go on after these changes."""
    return InputError(
        f"{' and '.join(changed)} changed since this directory's runs were made; "
        "choose another directory, or pass --keep-runs (keep_runs=True) to go on with the old runs anyway"
    )


def _unlike(before: dict[str, Any], after: dict[str, Any], runs: list[Run]) -> list[str]:
    """The changes of the question after which the stored runs would no longer answer it."""
    old, new = before["factors"], after["factors"]
    factors = sorted(old.keys() ^ new.keys())
    factors += [
        name for name in new if "fixed" in new[name] and "fixed" in old.get(name, {}) and new[name] != old[name]
    ]
    returned = {name for run in runs if run.status == "ok" for name in run.responses}
    needed = [after["response"], *after["further"], *after["constraints"], *filter(None, [after["standard_error"]])]
    lacking = [name for name in needed if name not in returned]
    found = {
        f"the factors ({', '.join(factors[:5])})": factors,
        f"the response (no run has {', '.join(map(repr, lacking))})": returned and any(lacking),
        "the seed": before["seed"] != after["seed"],
    }
    return [label for label, differs in found.items() if differs]


def _still_wanted(runs: list[Run], space: Space) -> list[Run]:
    """All finished runs, and the pending ones that may still be run as they are."""
    pending = Runs(space, [run for run in runs if run.status == "pending" and run.x.keys() == space.declared.keys()])
    pending = pending.where(pending.placed)
    wanted = {run.id for run in pending.where(space.runnable(pending.points)).rows}
    return [run for run in runs if run.status != "pending" or run.id in wanted]


def _alike(given: list[Run], stored: list[Run]) -> bool:
    """Whether two tables have the same runs, in any order, as far as they have the same responses."""
    first, second = ({name for run in runs for name in run.responses} for runs in (given, stored))

    def content(runs: list[Run]) -> list[str]:
        """As text, in which NaN equals NaN and 1 equals 1.0."""
        rows = ([run.x, {name: run.responses.get(name) for name in first & second}] for run in runs)
        return sorted(repr(json.loads(json.dumps(row, sort_keys=True), parse_int=float)) for row in rows)

    return content(given) == content(stored)


def _under_name(runs: list[Run], response: str) -> list[Run]:
    """Once the response is named, a run that gave only some other entry has failed, if any run gave this one."""
    runs = [named(run, response) for run in runs]
    if not any(response in run.responses for run in runs):
        return runs
    message = f"the simulator did not return {response!r}"
    return [
        replace(run, status="failed", message=message) if run.status == "ok" and response not in run.responses else run
        for run in runs
    ]


def named(run: Run, response: str) -> Run:
    """A plain number stored without a name takes the one that it has now been given."""
    return replace(run, responses={response: run.responses["response"]}) if list(run.responses) == ["response"] else run
