"""An endless supply of problems, so that the search is judged on ones that nobody has tuned it to.

`Problem(number)` mixes a shape, an accident, a kind of noise, kinds of factor and units at random. Losses are in units
of the usual loss: the median regret of a random ordinary setting.
"""

from functools import cached_property

import numpy as np

import rsm

SHAPES = ("bowl", "cone", "well", "wall", "valleys", "ripples", "bent")
ACCIDENTS = ("none", "none", "penalty", "collapse", "discount", "crash", "limit")
NOISES = ("normal", "uneven", "skewed", "heavy", "counts", "disasters", "none")


class Problem:
    """Points are rows in the unit cube. A choice, if there is one, is the last column."""

    def __init__(self, number):
        rng = np.random.default_rng([number, 2027])
        self.shape, self.accident, self.noise = (str(rng.choice(kinds)) for kinds in (SHAPES, ACCIDENTS, NOISES))
        self.size = size = int(rng.choice([1, 2, 2, 3, 3, 4, 5, 6, 8, 11]))
        self.levels = int(rng.choice([0, 0, 0, 3, 5]))
        self.steps = rng.choice([0, 0, 0, 6, 40], size) * (size > 1)  # of an integer factor
        self.budget = int(rng.choice([25, 40]) * (size + self.levels // 2) + 30)
        self.centre, self.rival = rng.uniform(0.15, 0.85, (2, size))
        weights = np.exp(rng.normal(0, 0.6, size)) * np.r_[1, rng.random(size - 1) > 0.2]
        turn = np.linalg.qr(np.eye(size) + rng.choice([0, 0.5]) * rng.normal(size=(size, size)))[0]
        self.axes = weights[:, None] * turn / np.linalg.norm(weights)
        self.moves, self.offsets = rng.normal(0, 0.08, (5, size)), rng.permutation([0, 0.1, 0.2, 0.5, 1])
        self.waves, self.phases = rng.normal(0, 14 / np.sqrt(size), (size, 6)), rng.uniform(0, 6.3, 6)
        across = rng.normal(size=size) * np.r_[1, rng.random(size - 1) < 0.4]
        self.across = across / np.linalg.norm(across) * np.sign(across @ (0.5 - self.centre))
        self.edge = {"discount": 0.08, "limit": -0.06}.get(self.accident, rng.choice([0.04, 0.3]))
        self.spread, self.shared = rng.choice([0.05, 0.15, 0.3]), rng.choice([0, 0.8])
        self.sign, self.unit = rng.choice([1, -1]), 10 ** rng.uniform(-3, 3)
        self.origin = rng.choice([0.3, -2, 50])
        self.names = [f"x{i}" for i in range(size)] + ["kind"] * bool(self.levels)

    def snapped(self, points):
        steps = np.r_[self.steps, [self.levels - 1] * bool(self.levels)]
        points = np.clip(points, 0, 1)
        return np.where(steps > 0, np.round(points * steps) / np.maximum(steps, 1), points)

    def past_edge(self, points):
        return (points[:, : self.size] - self.centre) @ self.across - self.edge

    def ordinary(self, points):
        """About 0 at best and 1 at a usual setting."""
        level = np.round(points[:, -1] * (self.levels - 1)).astype(int) if self.levels else None
        away = points[:, : self.size] - self.centre - (self.moves[level] if self.levels else 0)
        turned = 3.3 * away @ self.axes
        if self.shape == "bent":
            turned[:, 0] += 4 * away[:, -1] ** 2
        square = (turned**2).sum(1)
        if self.shape == "cone":
            value = np.sqrt(square)
        elif self.shape == "well":
            value = 1.2 * (1 - np.exp(-2 * square))
        elif self.shape == "wall":
            value = np.sum(np.expm1(np.minimum(3 * turned, 6)) - 3 * turned, axis=1) / 3
        elif self.shape == "valleys":
            other = ((3.3 * (away + self.centre - self.rival) @ self.axes) ** 2).sum(1)
            value = np.minimum(3 * square, 0.25 + other)
        elif self.shape == "ripples":
            value = square + 0.07 * np.sin(away @ self.waves + self.phases).sum(1) + 0.42
        else:
            value = square
        value = value + (self.offsets[level] if self.levels else 0)
        return value + 0.35 * (self.past_edge(points) < 0) if self.accident == "discount" else value

    def mean(self, points):
        value = self.ordinary(points)
        if self.accident == "penalty":
            return np.where(self.past_edge(points) > 0, 1e4, value)
        return np.where(self.past_edge(points) > 0, 50 + value / 9, value) if self.accident == "collapse" else value

    def allowed(self, points):
        return self.past_edge(points) <= 0 if self.accident in ("crash", "limit") else np.ones(len(points), bool)

    def error(self, mean, own, seed):
        """One run's, with a mean of 0."""
        normal = np.sqrt(self.shared) * np.random.default_rng(seed).normal() + np.sqrt(1 - self.shared) * own.normal()
        if self.noise == "counts":
            return own.poisson((mean + 0.3) / self.spread**2) * self.spread**2 - mean - 0.3
        return (
            self.spread
            * {
                "normal": normal,
                "uneven": normal * (0.3 + min(mean, 30)),
                "skewed": (np.exp(normal - 0.5) - 1) * (0.5 + min(mean, 30)),
                "heavy": normal / np.sqrt(own.chisquare(3)),
                "disasters": normal / 2 + 10 * (own.random() < 0.03) - 0.3,
                "none": 0,
            }[self.noise]
        )

    def point(self, x):
        numbers = [x[name] / (steps or 1) for name, steps in zip(self.names, self.steps, strict=False)]
        return np.array([numbers + (["abcde".index(x["kind"]) / (self.levels - 1)] if self.levels else [])])

    def in_units(self, value):
        return float(self.sign * self.unit * (value + self.origin))

    def simulate(self, seed, **x):
        point = self.point(x)
        if self.accident == "crash" and not self.allowed(point)[0]:
            raise RuntimeError("diverged")
        own = np.random.default_rng([seed, *np.round(point[0] * 1e6).astype(int)])
        mean = self.mean(point)[0]
        return {
            "y": self.in_units(mean + self.error(mean, own, seed)),
            "load": float(self.past_edge(point)[0] + own.normal(0, 0.03)),
        }

    @cached_property
    def extent(self):
        """The least mean, by a shrinking random search from many starts, and the usual loss."""
        rng = np.random.default_rng(0)
        cloud = self.snapped(rng.random((40_000, len(self.names))))

        def value(points):
            return np.where(self.allowed(points), self.mean(points), np.inf)

        best = cloud[np.argsort(value(cloud))[:40]]
        for width in np.geomspace(0.3, 1e-4, 150):
            moved = rng.normal(0, width, (40, 60, len(self.names))) * (rng.random((40, 60, len(self.names))) < 0.5)
            tries = np.concatenate([best[:, None], self.snapped(best[:, None] + moved)], axis=1)
            best = tries[np.arange(40), value(tries.reshape(-1, len(self.names))).reshape(40, -1).argmin(1)]
        least = value(best).min()
        return least, np.median(self.ordinary(cloud)) - self.ordinary(cloud).min()

    def loss(self, x):
        """Capped at 1, which a setting that crashes or breaks the limit scores too."""
        (least, usual), point = self.extent, self.point(x)
        return float(np.clip((self.mean(point)[0] - least) / usual, 0, 1)) if self.allowed(point)[0] else 1.0

    def study(self, **options):
        factors = {
            name: rsm.Factor(0, int(steps), integer=True) if steps else (0, 1)
            for name, steps in zip(self.names, self.steps, strict=False)
        }
        factors |= {"kind": rsm.Choice(list("abcde"[: self.levels]))} if self.levels else {}
        question = {
            "goal": "minimize" if self.sign > 0 else "maximize",
            "budget": self.budget,
            "common_seeds": bool(self.shared),
        }
        question |= {"constraints": {"load": (None, 0)}} if self.accident == "limit" else {}
        return rsm.Study(self.simulate, factors, response="y", **(question | options))
