"""Mapping the whole surface."""

from dataclasses import dataclass

import numpy as np

from rsm.checks import Array
from rsm.goals.goal import Goal
from rsm.goals.knowledge import Knowledge
from rsm.goals.prospects import Agenda, Prospects
from rsm.model.fidelity import assess_within_rungs
from rsm.model.lookahead import Lookahead
from rsm.model.surrogate import Part
from rsm.observe.sites import enough_sites
from rsm.space.search import survey_size

CRITERIA = ("integrated", "error")
_TARGETS, _MOST_SITES = 256, 500  # points over which the error is averaged, and sites that may be run again
_LEAST_CEILING = 0.5  # where noise caps R² below this, reaching the cap says little of the surface


class _LargestError(Prospects):
    def worth(self) -> Array:
        return self._lookaheads[0].variance


@dataclass(frozen=True)
class Explore(Goal):
    """Seeks the least prediction error, until predictive R² reaches ``target_r2`` of what the noise allows."""

    criterion: str
    target_r2: float
    name = "explore"

    def agenda(self, knowledge: Knowledge, runs: int, rng: np.random.Generator) -> Agenda:
        """Points over the whole space, the sites, and wide steps, which often end on the space's faces and corners."""
        everywhere = knowledge.space.sample(survey_size(knowledge.space), rng)
        outwards = knowledge.space.neighbours(everywhere[:128], radius=0.5, count=1, rng=rng)
        targets = everywhere[: _TARGETS if self.criterion == "integrated" else 1]
        sites = rng.permutation(knowledge.objective.sites.x)[:_MOST_SITES]
        return Agenda(targets, knowledge.failures.safety(targets), np.vstack([everywhere, outwards, sites]))

    def prospects(self, knowledge: Knowledge, agenda: Agenda, points: Array, rows: np.ndarray) -> Prospects:
        """The squared prediction error (MacKay 1992), or its drop averaged over the space (Cohn 1996).

        A cliff's edge counts as much as a jump by the ordinary surface's spread would.
        """
        predicted, unit = knowledge.objective.at(points), knowledge.objective.main.sites.spread
        lookahead = Lookahead(predicted.parts() + [Part(edge, unit) for edge in predicted.edges], unit, rows)
        return (Prospects if self.criterion == "integrated" else _LargestError)([lookahead], [agenda.stakes])

    def reached(self, knowledge: Knowledge) -> str | None:
        if len(knowledge.objective.sites.x) < enough_sites(len(knowledge.space)):
            return None
        found = assess_within_rungs(knowledge.objective, knowledge.space.is_fidelity)
        if found.r2_ceiling >= _LEAST_CEILING and found.r2 >= self.target_r2 * found.r2_ceiling:
            return "predictive R² reached its target"
        return None
