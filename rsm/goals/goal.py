"""What every goal answers."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from rsm.checks import Array
from rsm.goals.knowledge import Knowledge, Prospects
from rsm.observe.likelihoods.base import Estimate

Rank = Callable[[Array], Array]
"""Gives some points and the sites, in descending order of what a run there is worth."""


class Goal(ABC):
    """A study's purpose, as far as the planner needs to know it."""

    name: str
    references = 0
    """How many of a round's first candidates must stand for the whole space."""
    local = False
    """Whether the search needs only a model of the runs near its latest ones."""
    answers = 1
    """The fewest settings that fresh runs confirm, if any."""

    @property
    def may_stop(self) -> bool:
        """Whether `reached` is worth asking."""
        return True

    @abstractmethod
    def candidates(self, knowledge: Knowledge, rank: Rank, rng: np.random.Generator) -> Array:
        """The points from which a round's new sites are picked."""

    @abstractmethod
    def worth(self, prospects: Prospects) -> Array:
        """What one more run is worth at each candidate."""

    def designs(self, knowledge: Knowledge, runs: int, rng: np.random.Generator) -> list[Array]:
        """Sets of points that are worth running whole, on one seed each. The round's other runs are picked singly."""
        return []

    def focus(self, knowledge: Knowledge) -> Array | None:
        """A box outside which the surface hardly matters to the goal, if there is one."""
        return None

    def best_so_far(self, prospects: Prospects) -> float | None:
        """The predicted response to show as progress."""
        return None

    def reached(self, knowledge: Knowledge) -> str | None:
        """Why the search may stop before its budget is spent, if it may."""
        return None

    def confirmation_size(self, budget: int) -> int:
        """The runs kept back for the recommendation."""
        return 0

    def recommend(self, knowledge: Knowledge) -> Array | None:
        """The point to confirm, if the goal has one."""
        return None

    def give_way(self, knowledge: Knowledge, point: Array, fresh: Estimate) -> Array | None:
        """The point that should replace a recommendation, now that its fresh runs are in, if one should."""
        return None
