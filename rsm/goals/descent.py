"""The search over many factors: walk downhill on a model of the nearby runs, and ask it which design would help."""

import numpy as np
from scipy.stats import loguniform

from rsm.checks import Array
from rsm.goals.goal import Rank
from rsm.goals.knowledge import Knowledge, Outlook, Prospects
from rsm.goals.optimise import Optimise
from rsm.model.surrogate import Surrogate
from rsm.observe.links import normal_improvement
from rsm.space.design import design_size, even_parts, simplex
from rsm.space.sampling import cloud, short_of_bounds
from rsm.space.search import Lines
from rsm.space.space import Space

_MOVES = 5  # of one walk
_REACH = 0.15  # of each range: how far a walk may lead from the best site
_CAUTION = 0.4  # standard deviations of doubt that count against a move
_NEAR_BOUND = 0.05  # of a range, from where the answer may be the bound itself
_WIDTHS = 0.16 * 0.5 ** np.arange(5)  # of a design, as the standard deviation of each factor over its range
_RADII, _CLOUD = (0.05, 0.02, 0.005), 60  # of the clouds of candidates, and the points in each
_POLLED, _CROSSED = 0.5, 0.15  # shares of a round without noise
_POLL_STRIDES = 0.002, 0.1  # the shortest and the longest, of a range
_HOPELESS = 30  # standard deviations, beyond which an expected improvement would vanish in rounding


class Descend(Optimise):
    """`Optimise` by the method of Box and Wilson (1951), once the pilot has shown where to begin."""

    local = True

    def focus(self, knowledge: Knowledge) -> None:
        return None

    def _best_sites(self, knowledge: Knowledge) -> Array:
        sites = knowledge.objective.sites.x
        return knowledge.space.snap(sites[self.order(knowledge.outlook(sites))])

    def _walk(self, knowledge: Knowledge, to_bounds: bool = False) -> Array:
        """From the best site to where the prediction, less a share of the doubt about the gain, is best."""
        space, rng = knowledge.space, np.random.default_rng(0)
        origin = point = self._best_sites(knowledge)[0]
        reach = space.moved(origin, short_of_bounds(origin, np.array([[-_REACH], [_REACH]])))
        low, high = np.where(space.levels, space.whole, reach)
        if to_bounds:
            low, high = np.where(origin < _NEAR_BOUND, 0, low), np.where(origin > 1 - _NEAR_BOUND, 1, high)

        def outlooks(points: Array) -> tuple[Outlook, Outlook]:
            """As predicted, and with caution."""
            prospects = Prospects(knowledge, np.vstack([origin, points]), np.zeros(len(points) + 1, bool), 0)
            predicted = Outlook(*(field[1:] for field in prospects.outlook()))
            prospects.objective.measure_from(0)
            doubt = np.sqrt(prospects.objective.variance()[1:]) * knowledge.objective.sites.spread
            return predicted, predicted._replace(mean=predicted.mean + self.sign * _CAUTION * doubt)

        for _ in range(_MOVES):
            lines = Lines(space, point)
            orders = [self.order(outlook) for outlook in outlooks(lines.points)]
            trials = [point, lines.points[orders[-1][0]], *(lines.combined(np.argsort(order)) for order in orders)]
            if knowledge.constraints or space.regions:  # along their edge, one factor must give way to another
                trials += [space.neighbours(point[None], radius, _CLOUD * 2, rng) for radius in _RADII]
            allowed = space.snap(np.clip(np.vstack(trials), low, high))
            point = allowed[self.order(outlooks(allowed)[1])[0]]
        return point

    def recommend(self, knowledge: Knowledge) -> Array:
        """Without noise the best run is known to be good, and a step from it might not be."""
        return self._best_sites(knowledge)[0] if knowledge.deterministic else self._walk(knowledge, to_bounds=True)

    def candidates(self, knowledge: Knowledge, rank: Rank, rng: np.random.Generator) -> Array:
        """Close about the best site, and about the end of a walk from it."""
        centres = np.vstack([self._best_sites(knowledge)[0], self._walk(knowledge)])
        moves = np.hstack([cloud(np.zeros_like(centres), radius, _CLOUD, rng) for radius in _RADII])
        return np.vstack([centres, *(_step(knowledge.space, *pair, rng) for pair in zip(centres, moves, strict=True))])

    def designs(self, knowledge: Knowledge, runs: int, rng: np.random.Generator) -> list[Array]:
        """Orthogonal ones about the end of a walk, each at the width that teaches most.

        Runs that share their noise show a slope best from close by. Other noise, or a staircase, calls for width.
        """
        space = knowledge.space
        if knowledge.deterministic:
            return [self._poll(knowledge, runs, rng)]
        lines, found = Lines(space, self._walk(knowledge)), []
        for size in even_parts(runs, design_size(len(space))):
            shape = simplex(size, len(space), rng)
            options = [np.unique(_step(space, lines.centre, width * shape, rng), axis=0) for width in _WIDTHS]
            found.append(max(options, key=lambda design: _lesson(knowledge, lines, design)))
        return found

    def _poll(self, knowledge: Knowledge, runs: int, rng: np.random.Generator) -> Array:
        """Part of a round for a surface that may be too rough for any model, as a pattern search would spend it.

        Most runs move one factor of the best site. A few mix it with other good ones, which joins such moves.
        """
        (best, *others), d, count = self._best_sites(knowledge), len(knowledge.space), int(_POLLED * runs)
        strides = rng.choice([-1, 1], (count, 1)) * loguniform(*_POLL_STRIDES).rvs((count, 1), random_state=rng)
        moved = _step(knowledge.space, best, strides * np.eye(d)[np.resize(rng.permutation(d), count)], rng)
        crossed = [np.where(rng.random(d) < 0.5, best, other) for other in others[: int(_CROSSED * runs)]]
        return knowledge.space.admitted(np.vstack([moved, *crossed]))


def _step(space: Space, centre: Array, moves: Array, rng: np.random.Generator) -> Array:
    """Labels have no direction to move in, so some are drawn anew."""
    return space.admitted(space.relabelled(space.moved(centre, short_of_bounds(centre, moves)), rng))


def _lesson(knowledge: Knowledge, lines: Lines, design: Array) -> float:
    """How much better each factor could be set once the design has run, summed over the factors.

    That is the knowledge gradient (Frazier, Powell and Dayanik 2009) of the best move along each line. Every slope of
    a constraint counts, since the answer may lie along its edge.
    """
    belief_mean, learned = _learned(knowledge.objective, lines, design)
    lead = np.abs(belief_mean - belief_mean[0]) / knowledge.objective.sites.spread
    gains = normal_improvement(-np.minimum(lead, _HOPELESS * learned), learned)
    for constraint in knowledge.constraints:
        gains += normal_improvement(np.zeros(len(gains)), _learned(constraint.model, lines, design)[1])
    return float(lines.by_factor(gains).max(1).sum())


def _learned(model: Surrogate, lines: Lines, design: Array) -> tuple[Array, Array]:
    """The predictions along the lines, and the spread of what the design would change in their rise from the centre."""
    points = np.vstack([lines.points, design])
    belief = model.belief(points)
    belief.measure_from(0)
    before = belief.variance()
    for index in range(len(lines.points), len(points)):
        belief.expect(index, 1)
    return belief.mean, np.sqrt(np.maximum(before - belief.variance(), np.finfo(float).tiny))
