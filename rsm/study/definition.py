"""What a directory records of its study, and what becomes of its runs when the script has changed."""

import json
from dataclasses import replace
from importlib.metadata import version
from platform import python_version
from typing import Any

from rsm.errors import InputError
from rsm.planning.history import History, Round
from rsm.planning.problem import Problem
from rsm.runs.runs import EARLIER, Run
from rsm.space.space import Space
from rsm.workers.fingerprint import changes

_QUESTION = ("factors", "response", "goal", "constraints", "seed")


def versions() -> dict[str, str]:
    """Of Python, and of the packages that shape the results."""
    names = ("rsm-kriging", "numpy", "scipy", "numba", "distributed")
    return {"python": python_version()} | {name: version(name) for name in names}


def describe(problem: Problem, fingerprint: dict[str, str] | None) -> dict[str, Any]:
    """The definition as it will read back from JSON. ``simulators`` lists fingerprints that count as the same."""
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
        },
        "simulators": [fingerprint] if fingerprint else [],
        "versions": versions(),
    }
    return dict(json.loads(json.dumps(definition)))


def restore(definition: dict[str, Any]) -> Problem:
    """Undo `describe`."""
    stored = definition["problem"]
    return Problem(
        space=Space.restore(definition["factors"]),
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
    )


def reconcile(
    old: dict[str, Any], history: History, new: dict[str, Any], earlier: list[Run], keep_runs: bool
) -> History:
    """The history that the ``new`` definition starts from; or an error, if going on would mix unlike runs."""
    before, after = ({"factors": d["factors"], **d["problem"]} for d in (old, new))
    question = [name for name in _QUESTION if before[name] != after[name]]
    table = bool(earlier) and _content(earlier) != _content([run for run in history.runs if run.round == EARLIER])
    simulator = []
    if old["simulators"] and new["simulators"]:
        simulator = min((changes(known, new["simulators"][0]) for known in old["simulators"]), key=len)
    own = [run for run in history.runs if run.round != EARLIER]
    if not any(run.status == "ok" for run in own):
        # Nothing has worked yet, so there is nothing to mix: the user is mending the script or its surroundings.
        if question or simulator or table or before["budget"] != after["budget"]:
            if new["simulators"] or not own:
                return History([], earlier)
        elif new["simulators"]:
            retry = [r if r.round == EARLIER else Run(r.id, r.round, r.x, r.seed) for r in history.runs]
            return History(history.rounds, retry)
    changed = [f"the {name}" for name in question] + [f"the simulator ({', '.join(simulator[:5])})"] * bool(simulator)
    changed += ["the earlier runs"] * table
    if changed and not keep_runs:
        raise InputError(
            f"{' and '.join(changed)} changed since this directory's runs were made; "
            "choose another directory, or pass --keep-runs (keep_runs=True) to go on with the old runs anyway"
        )
    if question:
        finished = [run for run in history.runs if run.status != "pending"]
        if after["response"]:
            finished = [_renamed(run, before["response"], after["response"]) for run in finished]
        history = History([Round("search", budget=0) for _ in history.rounds], finished)
    if after["budget"] < history.spent() and history.pending():
        raise InputError(f"the budget is {after['budget']} but {history.spent()} runs are already planned; raise it")
    return history


def _content(runs: list[Run]) -> list[str]:
    """Settings and responses as text, in which NaN equals NaN, whatever their order."""
    return sorted(json.dumps([run.x, run.responses], sort_keys=True) for run in runs)


def _renamed(run: Run, old: str | None, new: str) -> Run:
    """A plain number stored without a name takes the one that it has now been given."""
    return (
        replace(run, responses={new: run.responses["response"]})
        if not old and list(run.responses) == ["response"]
        else run
    )
