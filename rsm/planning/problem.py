"""What a study asks."""

from dataclasses import dataclass

from rsm.goals.descent import Descend
from rsm.goals.explore import Explore
from rsm.goals.goal import Goal
from rsm.goals.knowledge import Constraints
from rsm.goals.optimise import FEWEST_CONFIRMED, SIGNS, Optimise
from rsm.space.design import design_size
from rsm.space.space import FEW_FACTORS, Setting, Space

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
    common_seeds: bool = False
    start: Setting | None = None
    tolerance: float | None = None

    @property
    def runs_on_a_seed(self) -> int:
        """How many runs of the search may share a seed."""
        return design_size(len(self.space)) if self.common_seeds else 1

    @property
    def baseline_size(self) -> int:
        """The fresh runs kept back for today's settings: half as many as the recommendation gets."""
        return 0 if self.start is None else max(FEWEST_CONFIRMED, self.goal.confirmation_size(self.budget) // 2)

    @property
    def goal(self) -> Goal:
        """The goal that the name and its options stand for."""
        if self.goal_name in SIGNS:
            return (Optimise if len(self.space) <= FEW_FACTORS else Descend)(self.goal_name, self.tolerance)
        return Explore(self.criterion, self.target_r2)
