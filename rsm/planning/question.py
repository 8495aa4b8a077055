"""Checks of the objectives and constraints that users give to a study or to a fit."""

import math
from collections.abc import Mapping
from typing import Any

from rsm.checks import check_choice
from rsm.errors import InputError
from rsm.goals.knowledge import Constraints
from rsm.goals.optimise import SIGNS
from rsm.goals.trade import MAX_OBJECTIVES


def checked_objectives(response: Mapping[str, str], goal_given: bool) -> tuple[str, str, dict[str, str]]:
    """The first response, its goal, and the goals of the others."""
    if not 0 < len(response) <= MAX_OBJECTIVES:
        raise InputError(
            f"response has {len(response)} objectives, and the limit is 1 to {MAX_OBJECTIVES}; "
            "turn the others into constraints"
        )
    if goal_given:
        raise InputError("response gives each objective its own goal; drop goal=")
    for name, goal in response.items():
        check_choice(f"the goal of {name!r}", goal, SIGNS)
    (first, its_goal), *others = response.items()
    return first, its_goal, dict(others)


def checked_constraints(constraints: Any, response: str | None, goal: str | None) -> Constraints:
    """As pairs of floats, with ``None`` for an open side."""
    if not isinstance(constraints, Mapping):
        raise InputError(f"constraints must map responses to bounds, as {{'wait': (None, 20)}}; got {constraints!r}")
    if constraints and (response is None or goal not in SIGNS):
        raise InputError("constraints need a response to minimize or maximize; set response= and goal=")
    checked = {}
    for name, bounds in constraints.items():
        try:
            low, high = (None if bound is None or math.isinf(bound) else float(bound) for bound in bounds)
        except (TypeError, ValueError):
            low = high = None
        if low is high is None or not (-math.inf if low is None else low) < (math.inf if high is None else high):
            raise InputError(
                f"constraint {name!r}: give (low, high) with low < high, or None for one side; got {bounds!r}"
            )
        checked[name] = low, high
    return checked
