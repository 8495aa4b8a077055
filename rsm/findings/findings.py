"""What was found, as data: what ``--json`` prints, and all that the summary and the page say."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from rsm.analysis.leeway import Leeway
from rsm.analysis.local import PosteriorCanonical
from rsm.analysis.optimum import Optimum
from rsm.analysis.rivals import Rivals
from rsm.model.surrogate import Bounds
from rsm.space.coding import Setting
from rsm.space.factors import Choice, Factor

FEWEST_TO_CONFIRM, MOST_TO_CONFIRM = 5, 30  # runs: fewer give a poor interval, and more are seldom worth asking for


@dataclass(frozen=True)
class Constrained:
    """A constrained response at some setting, as its model has it.

    ``probability`` is that its bounds hold. A change in any one of the ``decisive`` factors could break them.
    """

    bounds: Bounds
    mean: float
    interval: tuple[float, float]
    probability: float
    decisive: list[str]


@dataclass(frozen=True, kw_only=True)
class Answer(Optimum):
    """A setting of note, with one run's spread there, whether a cliff is close, and the runs that it still needs.

    ``on_rule`` has the rules at whose edge it lies, and ``jumps`` the height of any response's step close by.
    """

    noise_std: float
    by_cliff: bool
    jumps: dict[str, float]
    runs_to_confirm: int
    on_rule: list[str]
    constraints: dict[str, Constrained]


@dataclass(frozen=True)
class Figure:
    """A mean response and its 95% interval."""

    mean: float
    interval: tuple[float, float]


@dataclass(frozen=True)
class Ranked:
    """One of the best settings of a discrete space."""

    x: Setting
    mean: float
    interval: tuple[float, float]
    probability_best: float
    feasibility: float
    runs: int


@dataclass(frozen=True)
class Compromise:
    """A setting and its responses: from so many fresh ``runs``, or with none from the models."""

    x: Setting
    responses: dict[str, Figure]
    feasibility: float
    runs: int = 0


@dataclass(frozen=True)
class Front:
    """The predicted ``settings`` along a front, the position of its knee, the few to show, and today's."""

    settings: list[Compromise]
    knee: int
    shown: list[Compromise]
    start: Compromise | None


@dataclass(frozen=True)
class Tried:
    """A setting that was run, and the mean of its runs. ``broken`` has their means of constraints that it misses."""

    x: Setting
    mean: float
    runs: int
    broken: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class ModelCheck:
    """The model's `Assessment` and `Diagnostics`, and what it takes the runs for.

    ``shared_noise`` is the mean correlation of the noise of runs on one seed; ``None`` if no seeds are shared.
    ``effect`` is whether the runs show that the settings make any difference.
    """

    press: float
    rmse: float
    r2: float
    r2_ceiling: float
    r2_log: float | None
    coverage: float
    rhat: float
    ess: float
    autocorrelation_time: float
    converged: bool
    short_runs: int
    likelihood: str
    sites: int
    deterministic: bool
    shared_noise: float | None
    constant: bool
    effect: bool
    failures_located: bool
    candidates: dict[str, float]


@dataclass(frozen=True)
class Share:
    """One factor's Sobol indices, with their 95% intervals."""

    first_order: float
    first_order_lower: float
    first_order_upper: float
    total: float
    total_lower: float
    total_upper: float


@dataclass(frozen=True)
class Classical:
    """A table's least-squares quadratic."""

    r2: float
    press: float
    lack_of_fit_p: float | None
    kind: str
    eigenvalues: list[float]


@dataclass(frozen=True)
class Failure:
    """Failed runs whose messages have one gist, and the first of them."""

    gist: str
    count: int
    message: str
    seed: int
    x: Setting


@dataclass(frozen=True)
class FarRuns:
    """Runs whose ``response`` lies far beyond the others'.

    Attributes
    ----------
    kind
        ``"cliff"`` if the setting decides it; ``"hazard"`` or ``"steady hazard"`` if chance does; ``"stray"`` for one.
    count, low, high, region
        How many there are, and the range of their values and of their settings; of a choice, if they have one level.
    first
        Where to find the first one among the runs.
    """

    response: str
    kind: str
    count: int
    low: float
    high: float
    region: dict[str, tuple[Any, Any]]
    first: str


@dataclass(frozen=True)
class RunCounts:
    """``earlier`` counts a study's runs that came from elsewhere, and ``inherited`` those made for another question.

    ``unused`` ones lack a factor, or have another level or fixed value, and are in no model.
    """

    total: int
    failed: int
    earlier: int
    inherited: int
    unused: int
    short: int


@dataclass(frozen=True)
class Findings:
    """Before a model can be fitted there are only the question and the runs. A table has no ``budget``, and a
    study may have none. In one that is ``timed``, the runs' durations shaped the plans. Any ``fidelity`` is among the
    ``fixed`` values, at its high end.

    With a goal there is an ``optimum`` and a ``worst`` setting; without, a ``minimum`` and a ``maximum``.
    Several ``objectives`` have a ``front``. ``abandoned`` is a study's recommendation that its own fresh runs ruled
    out, and ``safer`` stands by where they left its constraints in doubt. ``model`` and ``sobol`` are of ``response``,
    and ``other_models`` and ``other_sobol`` of the other objectives and the constraints. The optimum's ``leeway`` is to
    within the ``margin``; ``more_runs`` is whether its gap is worth closing, and ``rivals`` what lies behind it. With
    ``curvature_unseen`` the design cannot show a shape. ``whole_numbers`` are a table's real factors whose runs went in
    steps of 1.
    """

    response: str
    goal: str | None
    objectives: dict[str, str | None]
    factors: dict[str, Factor | Choice]
    fixed: Setting
    where: list[str]
    runs: RunCounts
    budget: int | None
    stop_reason: str | None
    failures: list[Failure]
    notes: list[str]
    fidelity: str | None = None
    is_study: bool = False
    timed: bool = False
    common_seeds: bool = False
    start_feasibility: float | None = None
    start_constraints: dict[str, Constrained] = field(default_factory=dict)
    optimum: Answer | None = None
    leeway: dict[str, Leeway] = field(default_factory=dict)
    margin: float = 0.0
    more_runs: bool = False
    rivals: Rivals | None = None
    abandoned: Tried | None = None
    safer: Answer | None = None
    worst: Answer | None = None
    worst_tried: Tried | None = None
    minimum: Answer | None = None
    maximum: Answer | None = None
    ranking: list[Ranked] = field(default_factory=list)
    front: Front | None = None
    model: ModelCheck | None = None
    other_models: dict[str, ModelCheck] = field(default_factory=dict)
    other_sobol: dict[str, dict[str, Share]] = field(default_factory=dict)
    far_runs: list[FarRuns] = field(default_factory=list)
    sobol: dict[str, Share] = field(default_factory=dict)
    canonical: PosteriorCanonical | None = None
    curvature_unseen: bool = False
    whole_numbers: list[str] = field(default_factory=list)
    quadratic: Classical | None = None

    @property
    def no_effect(self) -> bool:
        """Whether there are models, and nothing shows that the settings make a difference to any response."""
        gain = self.optimum and self.optimum.gain
        has_gain = bool(gain and gain.runs and gain.interval[0] * gain.interval[1] > 0)
        return (
            bool(self.model)
            and not has_gain
            and not any(m and m.effect for m in (self.model, *self.other_models.values()))
        )

    @property
    def answers(self) -> list[Answer]:
        """The settings that were sought."""
        return [answer for answer in (self.optimum, self.minimum, self.maximum) if answer]

    @property
    def to_confirm(self) -> list[Setting]:
        """The setting of each run that it would take to confirm them."""
        if self.no_effect:
            return []
        if self.front:
            return [each.x for each in self.front.shown if not each.runs] * FEWEST_TO_CONFIRM
        return [answer.x for answer in self.answers for _ in range(answer.runs_to_confirm)]

    def as_data(self) -> dict[str, Any]:
        """Lists, dicts, text and numbers. Parts that were not found are left out; what is not finite is ``None``."""
        data = {name: value for name, value in asdict(self).items() if value or name not in _FOUND_LATER}
        for name in data:
            if isinstance(answer := getattr(self, name), Answer):
                data[name] |= {"confirmed": answer.confirmed, "feasible": answer.feasible}
        return dict(_plain(data | {"no_effect": self.no_effect}))


_FOUND_LATER = {
    "start_constraints",
    "optimum",
    "leeway",
    "rivals",
    "abandoned",
    "safer",
    "worst",
    "worst_tried",
    "minimum",
    "maximum",
    "ranking",
    "front",
    "model",
    "other_models",
    "other_sobol",
    "sobol",
    "canonical",
    "quadratic",
}


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
