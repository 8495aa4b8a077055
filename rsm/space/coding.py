"""Named factors, and the points on the unit cube that stand for their settings."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rsm.checks import Array
from rsm.errors import InputError
from rsm.space.factors import Choice, Factor, Fidelity, FidelityAxis, axis_of, built_in, is_plain

MAX_FACTORS = 60
_MOST_LISTED = 2**17  # settings, which take a few milliseconds to go through

Factors = Mapping[str, Factor | Choice | tuple[float, float] | str | float | None]
Setting = dict[str, Any]


class Coding:
    """Points are arrays whose last axis runs over the ``factors``; a box is two corners. ``fixed`` values have none.

    Attributes
    ----------
    levels
        See `rsm.space.levels`.
    labelled
        Whether each factor is a choice.
    held
        Whether each stays as it is where the surface's shape is analysed: a choice does, and a fidelity.
    decisions
        The names of the factors but for a fidelity.
    fidelity, rungs
        The name of any `Fidelity`, and the positions on it that a search runs, of which 1 is the last.
    """

    def __init__(self, factors: Factors) -> None:
        if not isinstance(factors, Mapping) or not factors:
            raise InputError(f"factors must map at least one name to its bounds, as {{'x': (0, 1)}}; got {factors!r}")
        self.declared = {name: _declared(name, given) for name, given in factors.items()}
        self.factors = {name: factor for name, factor in self.declared.items() if isinstance(factor, Factor | Choice)}
        self.fixed = {name: value for name, value in self.declared.items() if name not in self.factors}
        if not self.factors:
            raise InputError("every factor is held fixed; give one of them (low, high) or an rsm.Choice")
        if len(self) > MAX_FACTORS:
            raise InputError(f"{len(self)} factors are past the limit of {MAX_FACTORS}; hold some of them fixed")
        self.axes = {name: axis_of(factor) for name, factor in self.factors.items()}
        self.names = list(self.factors)
        self.levels = tuple(axis.levels for axis in self.axes.values())
        self.labelled = np.array([axis.labelled for axis in self.axes.values()])
        fidelities = {name: axis for name, axis in self.axes.items() if isinstance(axis, FidelityAxis)}
        if len(fidelities) > 1:
            raise InputError(f"{' and '.join(fidelities)} are each a fidelity; keep one, and derive the others from it")
        self.fidelity = next(iter(fidelities), None)
        self._ladder = next(iter(fidelities.values()), None)
        self.rungs = self._ladder.rungs if self._ladder else np.ones(1)
        self.is_fidelity = np.array([name == self.fidelity for name in self.names])
        self.held = self.labelled | self.is_fidelity
        self.decisions = [name for name in self.names if name != self.fidelity]
        self.whole = np.array([np.zeros(len(self)), np.ones(len(self))])
        self.middle = self.at_fidelity(self.whole.mean(0), 1)

    def __len__(self) -> int:
        return len(self.factors)

    @property
    def combinations(self) -> float:
        """How many settings there are, whatever any rules."""
        return math.prod(float(axis.count) for axis in self.axes.values())

    def index(self, name: str) -> int:
        """The position of a factor."""
        if name in self.fixed:
            raise InputError(f"{name!r} is held at {self.fixed[name]!r}; choose from {', '.join(self.names)}")
        if name not in self.names:
            raise InputError(f"there is no factor {name!r}; choose from {', '.join(self.names)}")
        return self.names.index(name)

    def codes(self, settings: Sequence[Mapping[str, Any]]) -> Array:
        """(settings, factors). NaN stands for a value that is lacking or no level, and for another fixed value."""
        rows = [[axis.code(x.get(name)) for name, axis in self.axes.items()] for x in settings]
        codes = np.array(rows, dtype=float).reshape(len(settings), len(self))
        for name, value in self.fixed.items():
            codes[[x.get(name, value) != value for x in settings]] = np.nan
        return codes

    def to_unit(self, codes: Any) -> Array:
        """Codes to the unit cube."""
        codes = np.asarray(codes, dtype=float)
        return np.stack([axis.scale.to_unit(codes[..., i]) for i, axis in enumerate(self.axes.values())], axis=-1)

    def from_unit(self, unit: Array) -> Array:
        """The unit cube to codes, neither rounded nor clipped."""
        return np.stack([axis.scale.from_unit(unit[..., i]) for i, axis in enumerate(self.axes.values())], axis=-1)

    def nearest(self, unit: Array) -> Array:
        """The codes of each factor's nearest value."""
        return np.stack([axis.nearest(unit[..., i]) for i, axis in enumerate(self.axes.values())], axis=-1)

    def rounded(self, unit: Array) -> Array:
        """`nearest`, on the unit cube."""
        return self.to_unit(self.nearest(unit))

    def scattered(self, uniform: Array) -> Array:
        """Uniform numbers as rounded points, spread evenly over the box."""
        return self.rounded(np.stack([axis.stretch(uniform[..., i]) for i, axis in enumerate(self.axes.values())], -1))

    def grid(self) -> Array | None:
        """Every setting in the box, if they are few enough to list."""
        if self.combinations > _MOST_LISTED:
            return None
        lines = [axis.scale.high - np.arange(axis.count)[::-1] for axis in self.axes.values()]
        return self.to_unit(np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1).reshape(-1, len(self)))

    def with_fixed(self, values: Mapping[str, Any]) -> Setting:
        """A value for each factor, joined by the fixed ones, in the order declared."""
        return {name: values[name] if name in self.factors else value for name, value in self.declared.items()}

    def settings(self, unit: Array) -> Setting:
        """One point as a simulator's keyword arguments."""
        codes = zip(self.axes.items(), self.nearest(unit), strict=True)
        return self.with_fixed({name: axis.argument(code) for (name, axis), code in codes})

    def at_fidelity(self, unit: Array, rung: float) -> Array:
        """The same points with any fidelity at this position."""
        return np.where(self.is_fidelity, rung, unit)

    def is_full(self, unit: Array) -> np.ndarray:
        """Whether each point has any fidelity at its high end."""
        return np.asarray(np.isclose(unit[..., self.is_fidelity], 1, rtol=0).all(-1))

    def trial(self, unit: Array) -> Setting:
        """As `settings`, but at the point's own fidelity."""
        if not (self.fidelity and self._ladder):
            return self.settings(unit)
        code = self._ladder.trial.nearest(unit[self.is_fidelity])[0]
        return self.settings(unit) | {self.fidelity: self._ladder.argument(code)}

    def share_of_full(self, unit: Array) -> Array:
        """Each point's fidelity over the highest; or its position, where the values are not positive."""
        assert self._ladder
        scale, position = self._ladder.scale, unit[:, self.is_fidelity][:, 0]
        return scale.from_unit(position) / scale.high if scale.low >= 0 else position

    def columns(self, unit: Array) -> dict[str, np.ndarray]:
        """Many points as each factor's values."""
        codes = np.moveaxis(self.nearest(unit), -1, 0)
        return {name: axis.values(column) for (name, axis), column in zip(self.axes.items(), codes, strict=True)}

    def locate(self, settings: Mapping[str, Any], base: Array | None = None) -> Array:
        """The point ``base``, by default the middle, with the factors that ``settings`` names moved there."""
        unit = (self.middle if base is None else base).copy()
        for name, value in settings.items():
            if name in self.fixed and value == self.fixed[name]:
                continue
            position, axis = self.index(name), self.axes[name]
            unit[position] = axis.scale.to_unit(axis.code(value))
            if not np.isfinite(unit[position]):
                raise InputError(f"factor {name!r}: {value!r} is not on its scale; give a value {axis.extent}")
        return unit

    def describe(self) -> dict[str, dict[str, Any]]:
        """Plain data that `declarations` reads. Studies and models store it, so it is part of their formats."""
        return {name: _description(declared) for name, declared in self.declared.items()}


def _description(declared: Any) -> dict[str, Any]:
    if isinstance(declared, Factor):
        fields = {"low": declared.low, "high": declared.high, "log": declared.log, "integer": declared.integer}
        return {"fidelity": fields} if isinstance(declared, Fidelity) else fields
    if isinstance(declared, Choice):
        return {"values": list(declared.values), "ordered": declared.ordered}
    return {"fixed": declared}


def declarations(description: Mapping[str, Mapping[str, Any]]) -> Factors:
    """Undo `Coding.describe`."""
    return {name: _declaration(fields) for name, fields in description.items()}


def _declaration(fields: Mapping[str, Any]) -> Any:
    if "fixed" in fields:
        return fields["fixed"]
    if "fidelity" in fields:
        return Fidelity(**fields["fidelity"])
    return Choice(**fields) if "values" in fields else Factor(**fields)


def _declared(name: str, given: Any) -> Any:
    """A `Factor`, a `Choice`, or the value at which the factor is held."""
    if not isinstance(name, str):
        raise InputError(f"a factor's name must be text, got {name!r}")
    if isinstance(given, Factor | Choice):
        return given
    return built_in(given) if is_plain(given) else as_range(name, given)


def as_range(name: str, bounds: Any) -> Factor:
    """A ``(low, high)`` pair as a factor."""
    if isinstance(bounds, Factor):
        return bounds
    if not isinstance(bounds, tuple | list | np.ndarray) or len(bounds) != 2 or isinstance(bounds[0], str | bool):
        raise InputError(
            f"factor {name!r}: give (low, high), an rsm.Factor, an rsm.Choice or one fixed value; got {bounds!r}"
        )
    try:
        return Factor(*bounds)
    except InputError as error:
        raise InputError(f"factor {name!r}: {error}") from None
