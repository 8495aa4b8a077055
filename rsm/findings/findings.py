"""What was found, as data: what ``--json`` prints, and all that the summary and the page say."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from rsm.analysis.local import PosteriorCanonical
from rsm.analysis.optimum import Optimum
from rsm.model.surrogate import Bounds
from rsm.space.factors import Factor
from rsm.space.space import Setting


@dataclass(frozen=True)
class Constrained:
    """A constrained response at some setting."""

    bounds: Bounds
    mean: float


@dataclass(frozen=True, kw_only=True)
class Answer(Optimum):
    """A setting of note, with one run's spread there, whether a cliff is close, and the runs that it still needs."""

    noise_std: float
    by_cliff: bool
    runs_to_confirm: int
    constraints: dict[str, Constrained]


@dataclass(frozen=True)
class Tried:
    """A setting that was run, and the mean of its runs."""

    x: Setting
    mean: float
    runs: int


@dataclass(frozen=True)
class ModelCheck:
    """The model's `Assessment` and `Diagnostics`, and what it takes the runs for.

    ``shared_noise`` is the mean correlation of the noise of runs on one seed; ``None`` if no seeds are shared.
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
    likelihood: str
    sites: int
    deterministic: bool
    shared_noise: float | None
    constant: bool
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
        How many there are, and the range of their values and of their settings.
    first
        Where to find the first one among the runs.
    """

    response: str
    kind: str
    count: int
    low: float
    high: float
    region: dict[str, tuple[float, float]]
    first: str


@dataclass(frozen=True)
class RunCounts:
    """``earlier`` counts a study's runs that came from a table."""

    total: int
    failed: int
    earlier: int


@dataclass(frozen=True)
class Findings:
    """Before a model can be fitted there are only the question and the runs. A table has no ``budget``.

    With a goal there is an ``optimum`` and a ``worst`` setting; without, a ``minimum`` and a ``maximum``.
    ``abandoned`` is a study's recommendation that its own fresh runs ruled out.
    """

    response: str
    goal: str | None
    factors: dict[str, Factor]
    runs: RunCounts
    budget: int | None
    stop_reason: str | None
    failures: list[Failure]
    notes: list[str]
    common_seeds: bool = False
    optimum: Answer | None = None
    abandoned: Tried | None = None
    worst: Answer | None = None
    worst_tried: Tried | None = None
    minimum: Answer | None = None
    maximum: Answer | None = None
    model: ModelCheck | None = None
    far_runs: list[FarRuns] = field(default_factory=list)
    sobol: dict[str, Share] = field(default_factory=dict)
    canonical: PosteriorCanonical | None = None
    quadratic: Classical | None = None

    @property
    def answers(self) -> list[Answer]:
        """The settings that were sought."""
        return [answer for answer in (self.optimum, self.minimum, self.maximum) if answer]

    def as_data(self) -> dict[str, Any]:
        """Lists, dicts, text and numbers. Parts that were not found are left out; what is not finite is ``None``."""
        data = {name: value for name, value in asdict(self).items() if value or name not in _FOUND_LATER}
        for name in data:
            if isinstance(answer := getattr(self, name), Answer):
                data[name] |= {"confirmed": answer.confirmed, "feasible": answer.feasible}
        return dict(_plain(data))


_FOUND_LATER = {
    "optimum",
    "abandoned",
    "worst",
    "worst_tried",
    "minimum",
    "maximum",
    "model",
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
