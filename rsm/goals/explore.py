"""Mapping the whole surface."""

from dataclasses import dataclass

import numpy as np

from rsm.checks import Array
from rsm.goals.goal import Goal, Rank
from rsm.goals.knowledge import Knowledge, Prospects
from rsm.model.assessment import assess
from rsm.observe.sites import enough_sites
from rsm.space.search import survey_size

CRITERIA = ("integrated", "error")
_REFERENCES = 256  # points over which the error is averaged
_LEAST_CEILING = 0.5  # where noise caps R² below this, reaching the cap says little of the surface


@dataclass(frozen=True)
class Explore(Goal):
    """Seeks the least prediction error, until predictive R² reaches ``target_r2`` of what the noise allows."""

    criterion: str
    target_r2: float
    name = "explore"

    @property
    def references(self) -> int:  # type: ignore[override]
        return _REFERENCES if self.criterion == "integrated" else 0

    def candidates(self, knowledge: Knowledge, rank: Rank, rng: np.random.Generator) -> Array:
        """Points over the whole space, and wide steps from some, which often end on its faces and corners."""
        everywhere = knowledge.space.sample(survey_size(knowledge.space), rng)
        return np.vstack([everywhere, knowledge.space.neighbours(everywhere[:128], radius=0.5, count=1, rng=rng)])

    def worth(self, prospects: Prospects) -> Array:
        """The squared prediction error (MacKay 1992), or its drop averaged over the space (Cohn 1996)."""
        if self.criterion == "error":
            return prospects.objective.variance()
        return prospects.objective.integrated_drop(prospects.safety)

    def reached(self, knowledge: Knowledge) -> str | None:
        if len(knowledge.objective.sites.x) < enough_sites(len(knowledge.space)):
            return None
        found = assess(knowledge.objective)
        if found.r2_ceiling >= _LEAST_CEILING and found.r2 >= self.target_r2 * found.r2_ceiling:
            return "predictive R² reached its target"
        return None
