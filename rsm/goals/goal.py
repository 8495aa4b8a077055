"""What every goal answers."""

from abc import ABC, abstractmethod

import numpy as np

from rsm.checks import Array
from rsm.goals.knowledge import Knowledge
from rsm.goals.prospects import Agenda, Prospects
from rsm.observe.likelihoods.base import Estimate


class Goal(ABC):
    """A study's purpose, as far as the planner needs to know it."""

    name: str
    answers = 1
    """The fewest settings that fresh runs confirm, if any."""

    @property
    def may_stop(self) -> bool:
        """Whether `reached` is worth asking."""
        return True

    @abstractmethod
    def agenda(self, knowledge: Knowledge, runs: int, rng: np.random.Generator) -> Agenda:
        """What the next round should find out, and where it might run."""

    @abstractmethod
    def prospects(self, knowledge: Knowledge, agenda: Agenda, points: Array, rows: np.ndarray) -> Prospects:
        """The worth of runs at some points. ``rows`` are the positions of the targets, and then of any leader."""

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
