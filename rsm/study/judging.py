"""Whether what a simulator returned is a result that the study can use."""

import math
from dataclasses import replace

from rsm.errors import InputError
from rsm.planning.problem import Problem
from rsm.runs.runs import Run
from rsm.workers.outcome import Outcome

ESTABLISHED = 12
"""Successes after which the name that they share is taken for the response's, where the user gave none."""


def judge(problem: Problem, run: Run, outcome: Outcome, successes: list[Run]) -> tuple[Run, bool]:
    """The finished run, and whether it failed because the simulator returns something else than the study needs.

    ``successes`` are the study's first `ESTABLISHED`.
    """
    responses, message, misuse = {}, outcome.message, outcome.misuse
    if outcome.value is not None:
        value = outcome.value
        responses = value if isinstance(value, dict) else {problem.response or "response": value}
        response = problem.response or _usual_name(responses, successes)
        given = ", ".join(responses) or "no numbers"
        needed = [*([response] if response else responses), *problem.also_needed]
        if not problem.response and len(responses) != 1:
            message, misuse = f"the simulator returns {given}; name the one to model with response=", True
        elif missing := [name for name in needed if name not in responses]:
            message, misuse = f"the simulator does not return {missing[0]!r}; it returns {given}", True
        elif bad := [name for name in needed if not math.isfinite(responses[name])]:
            message = f"{bad[0]} was {responses[bad[0]]}"
        elif (name := problem.standard_error) and responses[name] < 0:
            message = f"{name} was {responses[name]}, and a standard error cannot be negative"
        elif (name := problem.run_cost) and responses[name] < 0:
            message = f"{name} was {responses[name]}, and a run's cost cannot be negative"
    message = message.encode(errors="replace").decode()
    status = "failed" if message else "ok"
    return replace(run, status=status, responses=responses, message=message, seconds=outcome.seconds), misuse


def _usual_name(responses: dict[str, float], successes: list[Run]) -> str | None:
    """That of the first success. Early on, another name leaves it open which of the two is the mishap."""
    usual = next((name for run in successes for name in run.responses), None)
    if usual and len(responses) == 1 and usual not in responses and len(successes) < ESTABLISHED:
        raise InputError(
            f"the simulator returns {usual!r} in one run and {next(iter(responses))!r} in another; "
            "name the one to model with response=, and a run without it counts as failed"
        )
    return usual
