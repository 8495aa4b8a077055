"""What a study asks."""

from dataclasses import dataclass

from rsm.goals.explore import Explore
from rsm.goals.goal import Goal
from rsm.goals.knowledge import Constraints
from rsm.goals.optimise import SIGNS, Optimise
from rsm.space.space import Space

GOALS = (*SIGNS, Explore.name)


@dataclass(frozen=True)
class Problem:
    """The arguments of `rsm.Study` that steer the search."""

    space: Space
    response: str | None
    goal_name: str
    constraints: Constraints
    budget: int
    seed: int
    round_size: int
    criterion: str
    target_r2: float
    relative_error: float | None
    relative_error_of: str

    @property
    def goal(self) -> Goal:
        """The goal that the name and its options stand for."""
        return Optimise(self.goal_name) if self.goal_name in SIGNS else Explore(self.criterion, self.target_r2)
