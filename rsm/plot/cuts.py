"""What a plot of the surface shows: one response, in a cut through the space along a factor or two."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from rsm.analysis.analyses import Analyses
from rsm.analysis.grids import Grid
from rsm.checks import Array
from rsm.errors import InputError
from rsm.goals.knowledge import PROBABLE
from rsm.model.kriging import Kriging
from rsm.model.surrogate import Prediction
from rsm.observe.sites import SAME
from rsm.plot import style


class Cut:
    """Through the optimum, or through ``at``. ``marked`` says whether ``base`` is an answer, and deserves a mark."""

    def __init__(self, result: Analyses, response: str | None, at: Mapping[str, Any] | None) -> None:
        if isinstance(result, Kriging):
            raise InputError("surfaces are drawn from a Result; rsm.fit(table, response) gives one for your runs")
        self.result, self.space, self._held = result, result.space, list(at or {})
        self.response, self.model = result.named(response), result.model_of(response).surrogate
        self.label, self.goal = result.all_runs.column_of(self.response), result.objectives.get(self.response)
        low, high = result.constraints.get(self.response, (None, None))
        if self.goal is None and (low is None) != (high is None):  # contours crowd on the side that is wanted
            self.goal = "minimize" if low is None else "maximize"
        self.floor = result.floor(response)
        self.base, self.marked = result.space.varied(result.anchor, at or {}), bool(result.aim or result.trade)

    def code(self, name: str) -> float:
        """Where the answer stands on a factor's axis."""
        return float(self.space.from_unit(self.result.anchor)[self.space.index(name)])

    def at_levels(self, points: Array, shown: list[str]) -> np.ndarray:
        """Whether each point has the base's level of every choice, and any fidelity, that is not shown."""
        is_held = self.space.held & ~np.isin(self.space.names, shown)
        return np.asarray((np.abs(points - self.base)[:, is_held] < SAME).all(1))

    def held(self, shown: list[str]) -> str:
        """The values of the factors that are not shown, in words."""
        values = {name: value for name, value in self.space.trial(self.base).items() if name in self.space.names}
        return ", ".join(
            f"{name} {style.plain(value, 4) if isinstance(value, float) else value}"
            for name, value in values.items()
            if name not in shown
        )

    def leading(self, named: tuple[str, ...], count: int, numeric: bool = False) -> list[str]:
        """The factors named, or else the ``count`` that matter most, in the study's order."""
        if len({self.space.index(name) for name in named}) < len(named):
            raise InputError(f"name each factor once, got {', '.join(named)}")
        space = self.space
        names = [name for name in space.decisions if not (numeric and space.axes[name].labelled)] or space.decisions
        if named or len(names) <= count:
            return list(named or names)
        totals = self.result.sobol(response=self.response)["total"].sel(factor=names).values
        return [names[i] for i in sorted(np.argsort(-totals)[:count])]

    def grid(self, names: list[str], steps: int) -> tuple[list[Array], Grid]:
        """With each factor's places on its axis."""
        grid = Grid.over(self.space, names, self.base, self.space.whole, steps, self._held)
        places = [np.arange(len(v)) if self.space.axes[name].labelled else v for name, v in grid.axes.items()]
        return places, grid

    def layers(self, grid: Grid, of: Callable[[Prediction], Any]) -> Array:
        """Of the surface on which the base lies. They are NaN beyond a cliff, and where a rule is broken."""
        shown = self.model.alongside(self.base, grid.flat) & grid.allowed.ravel()
        layers = np.maximum(of(self.model.near(self.base).at(grid.flat)), self.floor)
        return np.where(shown, layers, np.nan).reshape(-1, *grid.allowed.shape)

    def infeasible(self, grid: Grid) -> np.ndarray:
        """Whether each allowed point probably misses a constraint."""
        if not self.result.constraints:
            return np.zeros_like(grid.allowed)
        return grid.allowed & (self.result.knowledge.outlook(grid.flat).feasibility < PROBABLE).reshape(
            grid.allowed.shape
        )
