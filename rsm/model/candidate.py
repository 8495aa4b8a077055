"""A form, with Laplace's approximation to the posterior of its parameters."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from rsm.gp import priors
from rsm.gp.posterior import Mode, Posterior
from rsm.gp.process import Process
from rsm.gp.steps import one_more, redrawn
from rsm.gp.structure import Structure
from rsm.observe.likelihoods.base import Observations
from rsm.observe.links import Link

PLAUSIBLE = 3.0
"""The log evidence below a rival's within which a form is still worth following up: odds of 1 to 20."""

Family = tuple[Link, str]
"""A link and a geometry."""


@dataclass(frozen=True)
class Candidate:
    """``weight`` is its share among the others, once they have been weighed."""

    seen: Observations
    posterior: Posterior
    mode: Mode
    weight: float = 1.0

    @classmethod
    def first(cls, seen: Observations, structure: Structure) -> "Candidate":
        """One whose mode is sought afresh, or from that of a guide with the same parameters but for any detail."""
        posterior, guide = seen.posterior(structure), seen.guide
        if guide and guide.structure.layout.priors == replace(structure, detail=0.0).layout.priors:
            start = posterior.start_like(guide.structure.layout.named(guide.parameters))
            return cls(seen, posterior, posterior.climb(start))
        return cls(seen, posterior, posterior.mode(starts=1))

    @property
    def structure(self) -> Structure:
        """That of its process."""
        return self.posterior.structure

    @property
    def family(self) -> Family:
        """Its link and geometry."""
        return self.seen.link, self.structure.geometry

    @cached_property
    def evidence(self) -> float:
        """The log of its marginal likelihood times its prior odds, on a scale that all links share."""
        steps = self.structure.steps
        odds = priors.LOG_ODDS_OF_TREND[self.structure.trend.degree]
        odds += priors.LOG_ODDS_OF_STEPS + steps.log_odds.sum() if steps else 0
        return self.mode.log_evidence + self.seen.correction + odds

    def process(self) -> Process:
        """The process at the mode."""
        return self.posterior.process(self.mode.parameters)

    def varied(self, **change: Any) -> "Candidate":
        """With some parts of the structure changed, climbing from this mode."""
        posterior = self.seen.posterior(replace(self.structure, **change))
        start = posterior.start_like(self.posterior.layout.named(self.mode.parameters))
        if "kernel" in change:  # length scales that suit one kernel may be far too long for another
            afresh, stationary = start.copy(), slice(posterior.layout.slices["log_variance"].stop)
            afresh[stationary] = posterior.first_guess()[stationary]
            start = max(start, afresh, key=posterior)
        return Candidate(self.seen, posterior, posterior.climb(start))

    def stepped(self, repeats: bool) -> "Candidate":
        """With one more step. The parameters change much once it is there, so one that may be real is drawn again."""
        first = self.varied(steps=one_more(self.process(), repeats))
        return first.redrawn() if first.evidence > self.evidence - PLAUSIBLE else first

    def redrawn(self) -> "Candidate":
        """With its steps' edges drawn for its own parameters, which makes its evidence its own too."""
        return self.varied(steps=redrawn(self.process()))


def best_of(candidates: list[Candidate]) -> Candidate:
    """The one with the most evidence."""
    return max(candidates, key=lambda candidate: candidate.evidence)
