"""Everything that can be worked out from a set of runs. Each part is worked out when first asked for."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import xarray as xr

from rsm.analysis.front import confirmed_front, predicted_front
from rsm.analysis.gain import gain
from rsm.analysis.grids import Grid, predictions, surface
from rsm.analysis.leeway import Leeway, leeways, margin_of
from rsm.analysis.local import LocalQuadratics, PosteriorCanonical
from rsm.analysis.models import Models
from rsm.analysis.optimum import Comparison, Optimum, support
from rsm.analysis.ranking import ranking
from rsm.analysis.rivals import Rivals, rivals
from rsm.analysis.sobol import sobol
from rsm.checks import Array, check_choice, check_count
from rsm.errors import InputError
from rsm.goals.contenders import Contenders
from rsm.goals.dominance import knee
from rsm.goals.knowledge import CONFIDENT, PROBABLE, Knowledge
from rsm.goals.optimise import SIGNS, Optimise, usual_loss
from rsm.goals.trade import Trade
from rsm.gp.threads import one_thread
from rsm.observe.likelihoods.base import Estimate
from rsm.observe.sites import LARGEST, are_at
from rsm.runs.runs import Runs
from rsm.space.coding import Setting
from rsm.space.space import Ranges

_NEARBY = 0.2  # of each factor's range, on both sides of the optimum
_ONE_QUADRATIC = 0.95  # the R² at which one quadratic describes a table's whole range
_AS_STUDENT = 0.9985  # the normal interval that is as wide as Student's of 95%, with 3 degrees of freedom
_COMPARED_DRAWS = 4000  # gives a probability to within a point


class Analyses(Models):
    """What the models say."""

    @cached_property
    def aim(self) -> Optimise | None:
        """The goal, if it is to minimize or maximize one response."""
        return Optimise(self.goal) if self.goal in SIGNS and self.trade is None else None

    @cached_property
    def trade(self) -> Trade | None:
        """The goal, if there are several objectives."""
        return Trade(self._goals) if len(self.objectives) > 1 else None

    @property
    def _goals(self) -> list[str]:
        return list(map(str, self.objectives.values()))

    def _require_aim(self) -> Optimise:
        if self.trade:
            raise InputError("several objectives have a front and no one optimum; see .pareto()")
        if self.aim is None:
            raise InputError("without a goal to minimize or maximize there is no optimum; see .extremes")
        return self.aim

    def _supported(self, knowledge: Knowledge) -> Callable[[Array], np.ndarray]:
        """A study has looked all over its space. A table's answer stays where its runs support it."""
        return support(knowledge.objective.sites) if self.study is None else knowledge.space.contains

    @one_thread
    def _search(self, aim: Optimise, knowledge: Knowledge) -> Optimum:
        return self._predicted(self.space.settings(aim.best(knowledge, self._supported(knowledge))), knowledge)

    def _predicted(self, x: Setting, knowledge: Knowledge) -> Optimum:
        point = self.space.locate(x)[None]
        there = knowledge.objective.at(point)
        (mean,), (std,), ((lower,), (upper,)) = there.mean, there.std, there.interval()
        here = are_at(self.all_runs.points, point)
        return Optimum(
            x=x,
            mean=float(mean),
            interval=(float(lower), float(upper)),
            standard_error=float(std),
            runs=0,
            failures=int(self.all_runs.failed[here].sum()),
            contradicts_model=False,
            on_bound=self.space.on_bound(point[0]),
            feasibility=float(self.knowledge.outlook(point).feasibility[0]),
        )

    @cached_property
    def confirmation(self) -> Optimum | None:
        """The setting that was recommended, as its fresh runs show it, if it has any."""
        recommendation = self.fresh.recommendation
        if recommendation is None or not len(recommendation.fresh):
            return None
        x, fresh, _, predicted, std = recommendation
        surrogate, point = self.model.surrogate, self.space.locate(x)
        found = surrogate.estimate(point, np.clip(list(fresh.values()), -LARGEST, LARGEST))
        return replace(
            self._predicted(x, self.knowledge),
            mean=found.mean,
            interval=(found.lower, found.upper),
            standard_error=found.standard_error,
            runs=len(fresh),
            contradicts_model=found.contradicts(predicted, std, surrogate.main.negligible),
        )

    @cached_property
    @one_thread
    def optimum(self) -> Optimum:
        """The recommended setting. After a finished study its mean and interval come from fresh runs alone.

        If those show it to be far worse than another setting that was run, it is that one, unconfirmed.
        """
        best, sign = self._best, self._require_aim().sign
        return replace(best, gap=self._contenders.gap, gain=self._gain(best, sign))

    @cached_property
    @one_thread
    def _contenders(self) -> Contenders:
        return self._require_aim().contenders(self.knowledge, self.anchor)

    @cached_property
    def rivals(self) -> Rivals:
        """Where settings that beat the optimum would most likely lie, and how many runs would halve its gap."""
        return rivals(self.space, self._contenders, self.anchor, len(self.all_runs))

    @cached_property
    def usual_loss(self) -> float:
        """How far the response at a typical setting is from that at the optimum."""
        return usual_loss(self.knowledge, self.anchor)

    @cached_property
    def margin(self) -> float:
        """The loss that counts as none: a study's tolerance, or else about the doubt in the answer."""
        best, tolerance = self.optimum, self.study and self.study.tolerance
        return tolerance or margin_of(max(best.gap or 0, (best.interval[1] - best.interval[0]) / 2), self.usual_loss)

    @cached_property
    @one_thread
    def leeway(self) -> dict[str, Leeway]:
        """For each factor, the values that do as well as the optimum's, to within `margin`."""
        return leeways(self.knowledge, self._require_aim().sign, self.anchor, self.margin, self.usual_loss)

    @one_thread
    def ranking(self, count: int = 100) -> xr.Dataset:
        """The best settings of a space without real factors, the best first, over ``setting``.

        It has each factor, the ``mean`` with its ``lower`` and ``upper`` (95%), ``feasibility``, ``runs``, and
        ``probability_best``: that it meets any constraints, and that no other which does is better.
        """
        aim, count = self._require_aim(), check_count("count", count, 1)
        return ranking(self.knowledge, aim, self.anchor, lambda: self._contenders.points, count)

    @cached_property
    @one_thread
    def _front(self) -> Array:
        if self.trade is None:
            return self.space.locate(self._best.x)[None]
        return Trade(self._goals, self._supported(self.knowledge)).front(self.knowledge)

    def pareto(self, *, confirmed: bool = False) -> xr.Dataset:
        """Settings at which no objective can improve unless another gives way, over ``setting``.

        It has each factor, the posterior mean of each objective and constrained response with its ``_lower`` and
        ``_upper`` (95%), and ``feasibility``. With ``confirmed`` it has only the few settings that fresh ``runs`` were
        made at, and the figures come from those alone.
        """
        points = self._front
        models = dict(zip(self.objectives, self.knowledge.objectives, strict=True))
        models |= {name: self.model_of(name).surrogate for name in self.constraints if name not in models}
        if not confirmed:
            return predicted_front(self.knowledge, models, points)
        if self.trade is None:
            raise InputError("one objective has one best setting; .optimum says whether fresh runs confirmed it")
        fresh = Runs(self.space, self.fresh.on_front)
        return confirmed_front(self.knowledge, models, fresh, self.trade.signs[0])

    def _gain(self, best: Optimum, sign: float) -> Comparison | None:
        if self.study is None or self.study.start is None:
            return None
        start, recommendation = self.study.start, self.fresh.recommendation
        if best.confirmed and recommendation and recommendation.baseline:
            return gain(self.model.surrogate, self.space, sign, start, recommendation)
        return self.compare(start)

    @cached_property
    @one_thread
    def _best(self) -> Optimum:
        aim, confirmed = self._require_aim(), self.confirmation
        if confirmed:
            fresh = Estimate(confirmed.mean, confirmed.standard_error, *confirmed.interval)
            better = aim.give_way(self.knowledge, self.space.locate(confirmed.x), fresh)
            if better is None:
                return confirmed
            return replace(self._predicted(self.space.settings(better), self.knowledge), contradicts_model=True)
        if self.fresh.recommendation:
            return self._predicted(self.fresh.recommendation.x, self.knowledge)
        return self._search(aim, self.knowledge)

    @cached_property
    def safer(self) -> Optimum | None:
        """The best setting that surely meets the constraints, if the optimum's fresh runs left it in doubt."""
        if not self._best.confirmed or self._best.feasibility >= CONFIDENT:
            return None
        found = self._search(self._require_aim(), self.knowledge)
        return found if found.feasibility >= CONFIDENT else None

    @cached_property
    def worst(self) -> Optimum:
        """The setting with the worst predicted response, whatever the constraints.

        It is the most extreme of many predictions, and mostly far from any run, where the model's tails are too light.
        So its interval has Student's. The outer end moves out by the rise beyond the worst site, up to twice as far.
        """
        aim, model = self._require_aim(), self.model.surrogate
        found = self._search(aim.opposite, replace(self.knowledge, constraints=[]))
        (lower,), (upper,) = model.at(self.space.locate(found.x)[None]).interval(_AS_STUDENT)
        rise = max(aim.sign * found.mean - (aim.sign * model.mean(model.sites.x)).max(), 0)
        if aim.sign > 0:
            upper += min(rise, upper - found.mean)
        else:
            lower -= min(rise, found.mean - lower)
        return replace(found, interval=(float(lower), float(upper)))

    @cached_property
    def extremes(self) -> dict[str, Optimum]:
        """The ``"minimum"`` and the ``"maximum"``: with a goal, the optimum and the worst setting."""
        if self.aim is None:
            ends = [self._search(Optimise(name), self.knowledge) for name in SIGNS]
        else:
            ends = [self.optimum, self.worst] if self.aim.sign > 0 else [self.worst, self.optimum]
        return dict(zip(("minimum", "maximum"), ends, strict=True))

    @cached_property
    def anchor(self) -> Array:
        """Where slices cross, on the unit cube: the optimum, the knee of a front, or else the middle of the ranges."""
        if self.trade:
            return self._front[knee(self.trade.losses(self.knowledge, self._front))]
        return self.space.locate(self._best.x) if self.aim else self.space.snap(self.space.middle)

    def floor(self, response: str | None = None) -> float:
        """0 for a response that no run, and not the anchor, shows below it. Plots and ridge paths stop there."""
        model = self.model_of(response).surrogate
        return 0.0 if min(model.sites.runs.min(), model.mean(self.anchor[None])[0]) >= 0 else -np.inf

    def predict(self, settings: Any, response: str | None = None) -> xr.Dataset:
        """The ``mean`` response, with its ``lower`` and ``upper`` (95%), at a mapping or a table of settings.

        Factors that are left out stay at the optimum, but give way where an equality asks it.
        """
        return predictions(self.model_of(response).surrogate, self.space, self.anchor, settings)

    def compare(self, x: Mapping[str, Any]) -> Comparison:
        """The mean response at ``x`` minus that at the optimum. Factors that ``x`` leaves out stay at the optimum."""
        sign, points = self._require_aim().sign, np.array([self.space.varied(self.anchor, x), self.anchor])
        moved = self.space.settings(points[0]) if self.space.regions else self._best.x
        settings = moved | dict(x)
        draws = self.model.surrogate.at(points).sample(_COMPARED_DRAWS, np.random.default_rng(0)) @ [1, -1]
        draws *= bool(np.ptp(points, axis=0).any())
        lower, upper = np.quantile(draws, [0.025, 0.975]).tolist()
        difference = float(self.model.surrogate.mean(points) @ [1, -1])
        return Comparison(settings, difference, (lower, upper), float(np.mean(sign * draws > 0)))

    def _quadratics(self, box: Array, centre: Array) -> LocalQuadratics:
        return LocalQuadratics(self.model.surrogate.near(centre), self.space, box, self.anchor)

    @cached_property
    def _nearby(self) -> LocalQuadratics:
        """Around the optimum; but the whole range without a goal, or for a table that one quadratic describes."""
        if self.aim is None or self.study is None:
            whole = self._quadratics(self.space.whole, self.anchor)
            if self.aim is None or whole.r2 >= _ONE_QUADRATIC:
                return whole
        return self._quadratics(self.space.around(self.anchor, _NEARBY), self.anchor)

    def _local(self, region: Ranges | None) -> LocalQuadratics:
        box = self.space.box(region)
        return self._quadratics(box, np.where(self.space.held, self.anchor, box.mean(0))) if region else self._nearby

    def canonical(self, region: Ranges | None = None) -> PosteriorCanonical:
        """The shape of the surface, with its uncertainty: near the optimum, or in a ``region`` as ``{"a": (0, 2)}``.

        It is of the numeric factors, at the optimum's levels and within the rules. Its ``kind`` is that of the factors
        that matter there.
        """
        free = [name for name, its in self.leeway.items() if its.whole] if self.aim and not region else []
        return self._local(region).canonical(self._best.on_bound if self.aim else [], free)

    def ridge(
        self,
        radii: Any = None,
        *,
        goal: str | None = None,
        focus: Mapping[str, float] | None = None,
        region: Ranges | None = None,
        secondary: int = 0,
    ) -> xr.Dataset:
        """The best setting at each distance from ``focus``, by default the region's centre, with 95% intervals.

        Radii are in units in which the region spans ±1, and default to 0 to 1. ``goal`` defaults to the result's, else
        to ``"maximize"``. ``secondary=1, 2, …`` gives the other stationary paths, NaN where none exists. Where the
        best setting breaks a rule or probably a constraint, the path has the best allowed one within that distance.
        """
        goal = goal or (self.aim.name if self.aim else "maximize")
        check_choice("goal", goal, SIGNS)
        feasible = (lambda points: self.knowledge.outlook(points).feasibility >= PROBABLE) if self.constraints else None
        radii = np.linspace(0, 1, 21) if radii is None else radii
        path = self._local(region).ridge(radii, goal, focus, secondary, feasible)
        return path.assign(
            {name: path[name].clip(self.floor()) for name in ("response", "response_lower", "response_upper")}
        )

    @cached_property
    def _sobol(self) -> Callable[[str], xr.Dataset]:
        return cache(lambda name: sobol(self.model_of(name).surrogate, self.space, self.space.whole))

    def sobol(self, region: Ranges | None = None, *, response: str | None = None) -> xr.Dataset:
        """Each factor's ``first_order`` and ``total`` share of a mean response's variation, with 95% intervals.

        Under rules they are of the allowed settings, and ``attrs["meaning"]`` says how to read them.
        """
        if region:
            return sobol(self.model_of(response).surrogate, self.space, self.space.box(region))
        return self._sobol(self.named(response)).copy(deep=True)

    def surface(
        self,
        *factors: str,
        at: Mapping[str, Any] | None = None,
        region: Ranges | None = None,
        points: int = 41,
        response: str | None = None,
    ) -> xr.Dataset:
        """``mean``, ``std``, ``lower`` and ``upper`` (95%) on a grid over one to three factors, in natural units.

        The other factors stay at the optimum, or as ``at`` sets them, but give way where an equality asks it. Settings
        that break a rule are NaN.
        """
        names, held = list(factors) or self.space.decisions[:2], list(at or {})
        grid = Grid.over(
            self.space, names, self.space.locate(at or {}, self.anchor), self.space.box(region), points, held
        )
        found = surface(self.model_of(response).surrogate, grid)
        return found.assign_attrs(response=self.all_runs.column_of(self.named(response)))
