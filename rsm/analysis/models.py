"""A set of runs, the question put to them, and a model of each response. Each is fitted when first asked for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rsm.analysis.blocks import block_offsets
from rsm.analysis.optimum import Recommendation
from rsm.analysis.quadratic import Quadratic, block_numbers
from rsm.checks import Array
from rsm.errors import InputError
from rsm.goals.knowledge import Constraint, Constraints, Knowledge
from rsm.goals.optimise import SIGNS
from rsm.gp.threads import one_thread
from rsm.model.failures import Failures
from rsm.model.fidelity import most_telling
from rsm.model.fitting import fit
from rsm.model.forms import Options
from rsm.model.groups import set_aside
from rsm.model.kriging import Kriging
from rsm.observe.sites import LARGEST, collapse, group
from rsm.runs.runs import Run, Runs
from rsm.space.coding import Setting


class Fresh(NamedTuple):
    """Runs made once the answer was fixed: for one objective its ``recommendation``, for several those ``on_front``."""

    recommendation: Recommendation | None = None
    on_front: Sequence[Run] = ()


@dataclass(frozen=True)
class StudyRecord:
    """What a study knows besides its runs. An unfinished one has no ``stop_reason``.

    Rounds before ``first_round`` were planned for another question. ``timed`` says that timing shaped some plans.
    """

    directory: Path
    budget: int | None
    start: Setting | None
    common_seeds: bool
    stop_reason: str | None
    best_by_round: dict[int, float]
    versions: dict[str, str]
    first_round: int
    tolerance: float | None
    timed: bool


class Models:
    """``further`` has the goal of each objective after ``response``, and ``standard_error`` names the first one's.

    A table has no ``study``, and may have a label of ``blocks`` for each run. ``place`` names a run, given its id.
    """

    def __init__(
        self,
        all_runs: Runs,
        response: str,
        goal: str | None,
        constraints: Constraints,
        *,
        further: Mapping[str, str] | None = None,
        standard_error: str | None = None,
        study: StudyRecord | None = None,
        fresh: Fresh | None = None,
        blocks: np.ndarray | None = None,
        notes: Sequence[str] = (),
        place: Callable[[int], str] = "run {}".format,
        seed: int = 0,
    ) -> None:
        self.all_runs, self.space, self.runs = all_runs, all_runs.space, all_runs.dataset(response)
        self.response, self.modelled = all_runs.column_of(response), response
        self.goal, self.constraints = goal, constraints
        self.objectives = {response: goal, **(further or {})}
        self.study, self.notes, self.place, self._seed = study, list(notes), place, seed
        self.fresh, self._standard_error = fresh or Fresh(), standard_error
        self._blocks, self._fitted = blocks, dict[str, Kriging]()

    @property
    def stop_reason(self) -> str | None:
        """Why the study stopped; ``None`` if it has not, or for a table."""
        return self.study.stop_reason if self.study else None

    @property
    def responses(self) -> list[str]:
        """Those that the question names: the objectives, and then the constrained ones."""
        return list(dict.fromkeys([*self.objectives, *self.constraints]))

    def _can_model(self, name: str) -> bool:
        return len(group(self.all_runs.points[self.all_runs.good(name)])[0]) >= 2

    @cached_property
    def has_model(self) -> bool:
        """Whether enough runs have succeeded to fit a model."""
        return all(map(self._can_model, self.responses))

    def _good(self, name: str) -> tuple[Runs, Array, np.ndarray | None]:
        """The runs that have a response, its values, and their blocks."""
        good = self.all_runs.good(name)
        values = np.clip(self.all_runs.values(name)[good], -LARGEST, LARGEST)
        return self.all_runs.where(good), values, None if self._blocks is None else self._blocks[good]

    def _block_effects(self, name: str) -> dict[str, float]:
        runs, values, blocks = self._good(name)
        if blocks is None:
            return {}
        labels, number = block_numbers(blocks, len(blocks))
        return dict(zip(labels, block_offsets(runs.points, self.space.levels, values, number).tolist(), strict=True))

    @cached_property
    def block_effects(self) -> dict[str, float]:
        """Each block's offset from the first, which the model leaves out."""
        return self._block_effects(self.modelled)

    def named(self, response: str | None) -> str:
        """Any stored response, by default the first objective."""
        if response is None or response in self.responses:
            return response or self.modelled
        stored = list(dict.fromkeys(name for run in self.all_runs.rows for name in run.responses))
        if response not in stored:
            raise InputError(f"there is no response {response!r}; choose from {', '.join(stored)}")
        return response

    def model_of(self, response: str | None) -> Kriging:
        """The model of any stored response, fitted to all good runs. It takes settings in natural units."""
        if (name := self.named(response)) not in self._fitted:
            if not self._can_model(name):
                raise InputError("fewer than two distinct settings have a result, so there is no model yet; see .runs")
            runs, values, blocks = self._good(name)
            if blocks is not None:
                effects = self.block_effects if name == self.modelled else self._block_effects(name)
                values = values - [effects[label] for label in blocks]
            errors = runs.errors(self._standard_error) if name == self.modelled else None
            sites = collapse(runs.points, values, errors, runs.seeds, self.space.levels)
            for_optimum = self.goal in SIGNS and len(self.objectives) == 1  # a front needs a map
            if self.space.fidelity:
                quick = one_thread(partial(fit, options=Options(for_optimum=for_optimum)))
                sites = most_telling(sites, self.space.index(self.space.fidelity), self.space.rungs, quick).sites
            self._fitted[name] = Kriging(seed=self._seed).fit_sites(self.space, sites, for_optimum=for_optimum)
        return self._fitted[name]

    @property
    def model(self) -> Kriging:
        """`model_of` the response, or of the first objective."""
        return self.model_of(None)

    @property
    def constraint_models(self) -> dict[str, Kriging]:
        """The model of each constrained response."""
        return {name: self.model_of(name) for name in self.constraints}

    @cached_property
    def knowledge(self) -> Knowledge:
        """The models of all `responses`, on the unit cube."""
        runs, models = self.all_runs, {name: self.model_of(name).surrogate for name in self.responses}
        first, *further = (models[name] for name in self.objectives)
        constraints = [Constraint(models[name], bounds) for name, bounds in self.constraints.items()]
        failures = Failures.of(runs.points[runs.placed], runs.failed[runs.placed], self.space.levels)
        deterministic = all(model.deterministic for model in models.values())
        return Knowledge(self.space, first, constraints, failures, deterministic, further=further)

    @cached_property
    def quadratic(self) -> Quadratic | None:
        """The classical fit of a table of numbers, in coded units and without penalties, if its runs determine one."""
        if self.study or not self.has_model or self.space.labelled.any():
            return None
        runs, values, blocks = self._good(self.modelled)
        ordinary = ~set_aside(self.model.surrogate, values)
        try:
            blocks = None if blocks is None else blocks[ordinary]
            return Quadratic.fit(2 * runs.points[ordinary] - 1, values[ordinary], blocks=blocks)
        except InputError:
            return None
