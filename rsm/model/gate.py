"""Where runs go astray, by giving a far value or by failing: the one classifier."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import betaln

from rsm.checks import Array
from rsm.gp.process import Process
from rsm.model.ensemble import Ensemble
from rsm.model.member import Member
from rsm.model.smooth import QUICK, Effort, ensemble_of, fit_guide, guide
from rsm.observe.likelihoods.binary import Binary, Side
from rsm.observe.noise import plain_structure
from rsm.observe.seeds import observe
from rsm.observe.sites import Sites

_LOG_ODDS_OF_STEADY = 1.0  # the least doubt of a chance that varies would drown a surface, so the runs must show one
_OUTGROWN = 1.5  # times as many stray runs, which may well show where they occur
_SAFEST = 5  # the safest one in so many sites give the rate that cannot be avoided
ENDLESS = 30.0  # a log length scale at which a process is the same everywhere


@dataclass(frozen=True)
class Gate:
    """The chance p(x) that a run goes astray, as an ``ensemble`` of runs that are 0 or 1. It is of three kinds.

    ``"sharp"``
        The setting decides: p is 0 or 1, on the two sides of an edge.
    ``"varying"``
        Chance decides, and p is smooth.
    ``"steady"``
        Chance decides, and p is the same everywhere.
    """

    kind: str
    ensemble: Ensemble

    @classmethod
    def fit(cls, labels: Sites, effort: Effort = QUICK, shunned: bool = False) -> "Gate":
        """Of the kind with the most evidence. A ``shunned`` event has a sharp gate if any settings seem free of it."""
        sample = labels.thinned()
        evidence = {"steady": _at_one_rate(sample.runs) + _LOG_ODDS_OF_STEADY}
        guides = {"varying": guide(sample, Binary())} if len(sample.x) > 1 else {}
        if guides and not _is_mixed(labels):
            guides["sharp"] = guide(_by_site(sample), Side())
        evidence |= {kind: guide.mode.log_evidence + guide.seen.correction for kind, guide in guides.items()}
        if "sharp" in evidence and (sample.mean * sample.count > 1).any():  # lone pits, which no edge would enclose
            evidence["sharp"] = np.logaddexp(evidence["sharp"], _at_one_rate(_by_site(sample).runs))
        kind = max(evidence, key=lambda kind: evidence[kind])
        if kind == "varying" and shunned and not cls(kind, ensemble_of([guides[kind]], QUICK)).least_rate():
            kind, guides["sharp"] = "sharp", guide(_by_site(sample), Side())
        if kind == "steady":
            return cls(kind, _steady(labels))
        gate = cls(kind, ensemble_of([guides[kind]], effort))
        return gate if len(sample.x) == len(labels.x) else gate._conditioned(labels)

    @classmethod
    def sharp_one(cls, labels: Sites) -> "Gate":
        """A sharp gate without weighing the other kinds: for runs that chance plays no part in, or a lone wild one."""
        return cls("sharp", fit_guide(_by_site(labels), Side()))

    def _conditioned(self, labels: Sites) -> "Gate":
        if self.kind == "steady":
            return Gate(self.kind, _steady(labels))
        return Gate(self.kind, self.ensemble.conditioned(_by_site(labels) if self.sharp else labels))

    def updated(self, labels: Sites, shunned: bool = False) -> "Gate | None":
        """The same kind and parameters on other runs, unless they rule out that kind."""
        if self.sharp and _is_mixed(labels) and not shunned:
            return None
        outgrown = self.kind == "steady" and labels.runs.sum() > _OUTGROWN * self.ensemble.sites.runs.sum()
        return None if outgrown else self._conditioned(labels)

    @property
    def sharp(self) -> bool:
        """Whether the setting decides."""
        return self.kind == "sharp"

    def least_rate(self) -> float:
        """The share of stray runs at the sites that seem safest."""
        sites = self.ensemble.sites
        safest = np.argsort(self.ensemble.mean(sites.x), kind="stable")[: max(1, len(sites.x) // _SAFEST)]
        return float(np.average(sites.mean[safest], weights=sites.count[safest]))


def _at_one_rate(labels: Array) -> float:
    """The log evidence of independent labels with one chance, under Jeffreys's prior."""
    return float(betaln(labels.sum() + 0.5, len(labels) - labels.sum() + 0.5) - betaln(0.5, 0.5))


def _is_mixed(labels: Sites) -> bool:
    return bool(np.any((labels.mean > 0) & (labels.mean < 1)))


def _by_site(labels: Sites) -> Sites:
    """One label for each site: whether any of its runs went astray."""
    return labels.with_runs(np.arange(len(labels.x)), (labels.mean > 0).astype(float))


def _steady(labels: Sites) -> Ensemble:
    """All the runs as one site, under a process that is the same everywhere."""
    pooled, likelihood = Sites.of(0 * labels.x[:1], 0 * labels.site, labels.runs), Binary()
    seen, structure = observe(likelihood, pooled, likelihood.links(pooled)[0]), plain_structure(pooled.frame)
    parameters = structure.layout.vector({"log_length_scales": ENDLESS})
    structure = replace(structure, trend=replace(structure.trend, stiffness=np.array([1 / likelihood.level_std])))
    return Ensemble([Member(seen, Process(structure, parameters, seen.values))], np.ones(1))
