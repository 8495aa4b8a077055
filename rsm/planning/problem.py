"""What a study asks."""

from dataclasses import dataclass, field, replace

from rsm.goals.explore import Explore
from rsm.goals.goal import Goal
from rsm.goals.knowledge import Constraints
from rsm.goals.optimise import FEWEST_CONFIRMED, SIGNS, Optimise
from rsm.goals.trade import Trade
from rsm.space.coding import Setting
from rsm.space.design import design_size
from rsm.space.space import Space

GOALS = (*SIGNS, Explore.name)

MAX_BUDGET = 10_000_000
"""Also the budget of a study that has only other limits. A history of so many runs takes about 10 GB of memory."""


@dataclass(frozen=True)
class Problem:
    """The arguments of `rsm.Study` that steer the search. ``further`` has the later objectives' goals."""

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
    further: dict[str, str] = field(default_factory=dict)
    standard_error: str | None = None
    run_cost: str | None = None
    run_cost_limit: float | None = None

    @property
    def also_needed(self) -> list[str]:
        """What each run must return besides the response."""
        return [*self.further, *self.constraints, *filter(None, [self.standard_error, self.run_cost])]

    def with_budget(self, budget: int) -> "Problem":
        """The same, but for that."""
        return replace(self, budget=budget)

    @property
    def runs_on_a_seed(self) -> int:
        """How many runs of the search may share a seed."""
        return design_size(self.space.freedom) if self.common_seeds else 1

    @property
    def baseline_size(self) -> int:
        """The fresh runs kept back for today's settings: half as many as the recommendation gets."""
        if self.start is None or self.further:
            return 0
        return max(FEWEST_CONFIRMED, self.goal.confirmation_size(self.budget) // 2)

    @property
    def goal(self) -> Goal:
        """The goal that the name and its options stand for."""
        if self.further:
            return Trade([self.goal_name, *self.further.values()])
        if self.goal_name in SIGNS:
            return Optimise(self.goal_name, self.tolerance)
        return Explore(self.criterion, self.target_r2)
