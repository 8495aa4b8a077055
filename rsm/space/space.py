"""The settings that may be run. Every point that its methods make is one of them."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from rsm.checks import Array
from rsm.errors import InputError
from rsm.space.coding import Coding, Factors, Setting, as_range
from rsm.space.design import herded, orthogonal_lhs
from rsm.space.factors import Factor
from rsm.space.levels import unfolded
from rsm.space.region import Region
from rsm.space.rules import Rule
from rsm.space.sampling import cloud, sobol_points

FEW_FACTORS = 6
"""With more, no budget covers the space or pays for every product of two factors."""

MAX_RULES = 100
_ROUNDING = 1e-9  # of a range: what a trip to natural units and back may change
_ON_BOUND = 0.002  # of a range: closer to an end than the search for an optimum resolves
_OVERHANG = 0.25  # of a range: how far outside it a model's extrapolation still means something
_DESIGN_CHOICE = 2048  # allowed points, at least, among which a design is picked

Ranges = Mapping[str, tuple[float, float]]


class Space(Coding):
    """Factors, and the rules ``where`` between them. Each of the ``regions`` has a group that rules tie together."""

    def __init__(self, factors: Factors, where: str | Sequence[str] = ()) -> None:
        super().__init__(factors)
        self.where: list[Any] = list(where) if isinstance(where, list | tuple) else [where]
        if len(self.where) > MAX_RULES:
            raise InputError(f"{len(self.where)} rules are past the limit of {MAX_RULES}; join some with 'and'")
        if self.is_fidelity.all():
            raise InputError(f"the fidelity {self.fidelity!r} is no decision; add a factor to choose")
        self.regions = self._regions([Rule(text, self.declared) for text in self.where])
        if self.regions and not np.ptp(self.sample(_DESIGN_CHOICE, np.random.default_rng(0)), axis=0).max() > _ROUNDING:
            raise InputError(f"the rules leave one setting alone, {self.settings(self.snap(self.middle))}; loosen them")

    def _regions(self, rules: list[Rule]) -> list[Region]:
        for rule in rules:
            if self.fidelity in rule.names:
                raise InputError(f"the rule {rule.text!r} names the fidelity, which is no decision; leave that out")
            if self.fixed.keys() >= set(rule.names) and rule.shortfall({}):
                raise InputError(f"the fixed values break the rule {rule.text!r}; change them, or drop the rule")
        named = np.array([np.isin(self.names, rule.names) for rule in rules], bool).reshape(len(rules), len(self))
        group, regions = connected_components(named.T @ named)[1], []
        for label in np.unique(group[named.any(0)]):
            columns = np.flatnonzero(group == label).tolist()
            coding = Coding({self.names[i]: self.factors[self.names[i]] for i in columns} | self.fixed)
            regions.append(Region(coding, [rules[i] for i in np.flatnonzero(named[:, columns].any(1))], columns))
        return regions

    @property
    def freedom(self) -> int:
        """The terms of a plane besides its constant: one for each factor, or for each further level without order."""
        return sum(max(count - 1, 1) for count in self.levels)

    def allows(self, unit: Array) -> np.ndarray:
        """Whether the nearest setting to each point breaks no rule."""
        flat = np.nan_to_num(unit.reshape(-1, len(self)))
        verdicts = [region.allows(flat[:, region.columns]) for region in self.regions]
        return np.all([np.ones(len(flat), bool), *verdicts], axis=0).reshape(unit.shape[:-1])

    def admitted(self, unit: Array) -> Array:
        """Rounded points, moved inside the rules if they break any."""
        flat = unit.reshape(-1, len(self)).copy()
        for region in self.regions:
            flat[:, region.columns] = region.admitted(flat[:, region.columns])
        return flat.reshape(unit.shape)

    def snap(self, unit: Array) -> Array:
        """Runnable points close to any points."""
        return self.admitted(self.rounded(unit))

    def balanced(self, unit: Array, held: Sequence[str]) -> Array:
        """Points whose other factors have given way to those ``held``, as far as equalities ask and bounds permit."""
        flat, kept = unit.reshape(-1, len(self)).copy(), np.isin(self.names, held)
        for region in (region for region in self.regions if len(region.balance.slopes)):
            own = flat[:, region.columns]
            flat[:, region.columns] = region.balance.restored(own, kept[region.columns])
        return flat.reshape(unit.shape)

    def varied(self, base: Array, settings: Mapping[str, Any]) -> Array:
        """A point with the factors that ``settings`` names moved there, and the others `balanced`."""
        moved = self.locate(settings, base)
        return np.where(np.isin(self.names, list(settings)), moved, self.balanced(moved, list(settings)))

    def shortened(self, point: Array) -> Setting:
        """A point's setting without the digits that rounding errors leave, unless a rule needs them."""
        exact = self.settings(point)
        short = {name: float(f"{value:.12g}") for name, value in exact.items() if isinstance(value, float)}
        short = exact | {name: short[name] for name in short if isinstance(self.declared[name], Factor)}
        return short if self.allows(self.locate(short)) else exact

    def broken(self, point: Array) -> list[str]:
        """The rules that one point breaks."""
        by_region = ((region.rules, region.shortfalls(point[None, region.columns])) for region in self.regions)
        return [rule.text for rules, missed in by_region for rule, by in zip(rules, missed, strict=True) if by.any()]

    def binding(self, point: Array) -> list[str]:
        """The rules, other than equalities, that the least move of one numeric factor from a point would break."""
        equalities = {rule.text for region in self.regions for rule in region.rules if region.balance.keeps_all(rule)}
        found = set()
        for position in np.flatnonzero(~self.held) if self.regions else []:
            for end in self.around(point, _ON_BOUND):
                moved = np.where(np.arange(len(self)) == position, end, point)
                found.update(self.broken(self.balanced(moved, [self.names[position]])))
        return [text for text in self.where if text in found - equalities]

    def checked(self, label: str, settings: Any) -> Setting:
        """A whole setting given as ``label``, with exactly its values and full fidelity, if it may be run."""
        if not isinstance(settings, Mapping):
            raise InputError(f"{label} must map each factor to a value, as {{{self.names[0]!r}: 1}}; got {settings!r}")
        if unknown := [name for name in settings if name not in self.declared]:
            raise InputError(f"{label} names {unknown[0]!r}, which is no factor; choose from {', '.join(self.names)}")
        for name, value in self.fixed.items():
            if settings.get(name, value) != value:
                raise InputError(f"{label} sets {name!r} to {settings[name]!r}, but it is held at {value!r}; drop that")
        settings = {**settings, self.fidelity: self.axes[self.fidelity].scale.high} if self.fidelity else settings
        codes = dict(zip(self.names, self.codes([settings])[0], strict=True))
        for name, axis in self.axes.items():
            if not axis.scale.low <= codes[name] <= axis.scale.high:
                raise InputError(
                    f"{label} needs a value of {name!r} {axis.extent}, got {settings.get(name)!r}; "
                    "give one, or widen that range"
                )
            if axis.scale.integer and codes[name] % 1:
                raise InputError(
                    f"{label} needs a whole number for the integer factor {name!r}, got {settings[name]!r}"
                )
        if broken := self.broken(self.locate(settings)):
            raise InputError(f"{label} breaks the rule {broken[0]!r}, and no run may; change one of the two")
        return self.with_fixed({name: axis.argument(codes[name]) for name, axis in self.axes.items()})

    def contains(self, unit: Array) -> np.ndarray:
        """Whether each point lies within the bounds and the rules."""
        within = np.abs(unit - 0.5).max(-1) <= 0.5 + _ROUNDING
        return within & self.allows(unit)

    def runnable(self, unit: Array) -> np.ndarray:
        """Whether each point may be run as it is."""
        return (np.abs(self.rounded(unit) - unit).max(-1) < _ROUNDING) & self.allows(unit)

    def triable(self, unit: Array) -> np.ndarray:
        """Whether a search may run each point: it is `runnable` at full fidelity, and its own is within range."""
        in_range = np.abs(unit[..., self.is_fidelity] - 0.5).max(-1, initial=0) <= 0.5 + _ROUNDING
        return self.runnable(self.at_fidelity(unit, 1)) & in_range

    def on_bound(self, point: Array) -> list[str]:
        """The numeric factors that sit at an end of their range."""
        at_end = (np.minimum(point, 1 - point) < _ON_BOUND) & ~self.held
        return [self.names[position] for position in np.flatnonzero(at_end)]

    @cached_property
    def every(self) -> Array | None:
        """All the runnable points, if they are few enough to list."""
        grid = self.grid()
        return None if grid is None else grid[self.allows(grid)]

    def spread(self, uniform: Array) -> Array:
        """Uniform numbers as runnable points, spread evenly over the settings."""
        points = self.scattered(uniform)
        for region in self.regions:
            points[..., region.columns] = region.even[(uniform[..., region.columns[0]] * len(region.even)).astype(int)]
        return points

    def design(self, count: int, seed: int) -> Array:
        """An orthogonal Latin hypercube; under rules, points that fill the region as evenly.

        Choices with no more combinations than that get each of them in turn.
        """
        hypercube, rng = orthogonal_lhs(count, len(self), seed=seed), np.random.default_rng(seed)
        if self.labelled.all() and self.every is not None and len(self.every) <= count:
            return np.resize(rng.permutation(self.every), hypercube.shape)
        if not self.regions:
            return self.spread(hypercube)
        points = self.sample(max(_DESIGN_CHOICE, count), rng)
        extents = np.where(self.labelled, 1, np.ptp(points, axis=0).clip(_ON_BOUND))
        return points[herded(unfolded(points / extents, self.levels), count)]

    def sample(self, least: int, rng: np.random.Generator) -> Array:
        """At least so many runnable points that fill the space."""
        return self.spread(sobol_points(least, len(self), rng))

    def relabelled(self, points: Array, rng: np.random.Generator) -> Array:
        """Points in which each choice may have been drawn anew, so that on average less than one is."""
        if not self.labelled.any():
            return points
        redrawn = self.labelled & (rng.random(points.shape) < 1 / (self.labelled.sum() + 2))
        return np.where(redrawn, self.scattered(rng.random(points.shape)), points)

    def neighbours(self, centres: Array, radius: Array | float, count: int, rng: np.random.Generator) -> Array:
        """``count`` runnable points about each centre, (centres × count, d)."""
        points = np.where(self.levels, centres[:, None], cloud(centres, radius, count, rng))
        return self.snap(self.relabelled(points, rng)).reshape(-1, len(self))

    def around(self, point: Array, reach: float) -> Array:
        """The box that reaches so far each way from a point, within the bounds."""
        ends = [axis.around(unit, reach) for axis, unit in zip(self.axes.values(), point, strict=True)]
        return np.clip(np.transpose(ends), 0, 1)

    def moved(self, centre: Array, targets: Array) -> Array:
        """Rounded points near ``targets``, whatever the rules. Levels without order stay as at the centre.

        Any other factor that is to leave the centre at all does so by a level at least.
        """
        below, above = self.around(centre, 0)
        up, down = np.maximum(targets, above), np.minimum(targets, below)
        ordered = np.equal(self.levels, 0)
        return self.rounded(np.select([ordered & (targets > centre), ordered & (targets < centre)], [up, down], centre))

    def narrowed(self, box: Array) -> "Space":
        """The settings within a box, under the same rules."""
        factors = dict(self.declared)
        for name, low, high in zip(self.names, *self.from_unit(box).tolist(), strict=True):
            if isinstance(factor := factors[name], Factor) and name != self.fidelity:
                ends = (math.ceil(low - _ROUNDING), math.floor(high + _ROUNDING)) if factor.integer else (low, high)
                factors[name] = Factor(*ends, log=factor.log, integer=factor.integer)
        return Space(factors, self.where)

    def box(self, region: Ranges | None) -> Array:
        """Ranges as a box. Factors that they do not name keep their whole range."""
        if not isinstance(region, Mapping | None):
            raise InputError(f"a region maps factors to ranges, as {{{self.names[0]!r}: (0, 1)}}; got {region!r}")
        if labelled := [name for name in region or {} if self.labelled[self.index(name)]]:
            raise InputError(f"{labelled[0]!r} is a choice, which has no range; leave it out of the region")
        named = {name: as_range(name, bounds) for name, bounds in (region or {}).items()}
        lows = self.locate({name: factor.low for name, factor in named.items()}, self.whole[0])
        highs = self.locate({name: factor.high for name, factor in named.items()}, self.whole[1])
        for (name, axis), low, high in zip(self.axes.items(), lows, highs, strict=True):
            if low < -_OVERHANG or high > 1 + _OVERHANG:
                raise InputError(
                    f"the region of {name!r} reaches far outside the runs; "
                    f"keep it within {axis.scale.low:g} to {axis.scale.high:g}"
                )
        return np.array([lows, highs])
