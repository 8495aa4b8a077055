"""Making a stored run again: to see whether the simulator has changed, and whether anything works at all."""

import math
import statistics
from collections import Counter
from collections.abc import Callable

import numpy as np

from rsm.errors import StudyError
from rsm.runs.runs import Run, Runs
from rsm.study.definition import refusal
from rsm.study.session import Session, described

Replay = Callable[[list[Run]], list[Run]]
"""Makes runs again at once, and gives what came of each, in their order."""

Pause = Callable[[float, str], None]
"""Waits for so many seconds, and says why."""

_MOST_REPLAYS = 32  # on workers that would be idle meanwhile
_QUICK_REPLAYS, _SECONDS_TO_SPARE = 4, 2.0  # so many go on fewer workers too, if they take no longer
_ROUNDING = 1e-9  # of a response: another machine may add in another order
_REPEATS, _REPEATS_OF_COUNTS = 1, 8  # that must agree for a simulator to be repeatable; counts often tie by chance
_PAUSES = 6  # each twice the last
_FIRST_PAUSE = 0.25, 10.0  # seconds, at least and at most; between those, a quarter of a run's time


def await_service(session: Session, replay: Replay, wait: Pause) -> None:
    """Return once a run that worked before works now. If none does for long, the study stops."""
    witnesses = session.witnesses()
    quickest = sorted(witnesses[-2 * _PAUSES :], key=lambda run: run.seconds)
    pause = min(max(statistics.median(run.seconds for run in witnesses) / 4, _FIRST_PAUSE[0]), _FIRST_PAUSE[1])
    for attempt in range(_PAUSES + 1):
        (again,) = replay([quickest[attempt % len(quickest)]])
        if again.status == "ok":
            return
        with session.lock:
            session.doubts.saw_outage()
        if attempt < _PAUSES:
            seconds = pause * 2**attempt
            wait(seconds, f"Run {again.id} worked before and fails now, so the study pauses for {seconds:.3g} s")
    raise StudyError(
        "runs that worked before now fail, so something that the simulator needs is down. The failures cost no "
        f"budget; run the study again once it is mended. {described(again)}"
    )


def _spread(runs: Runs, workers: int) -> list[Run]:
    """The first, and then each time the farthest from those before: one for each worker, or a few if quick."""
    seconds = max(statistics.median(run.seconds for run in runs.rows), np.finfo(float).eps)
    quick = min(int(workers * _SECONDS_TO_SPARE / seconds), _QUICK_REPLAYS)
    count = min(max(workers, quick), _MOST_REPLAYS, len(runs))
    points, chosen, distances = np.nan_to_num(runs.points), [0], np.full(len(runs), np.inf)
    while len(chosen) < count:
        distances = np.minimum(distances, np.linalg.norm(points - points[chosen[-1]], axis=1))
        distances[chosen] = -1
        chosen.append(int(distances.argmax()))
    return [runs.rows[row] for row in chosen]


def verify(session: Session, replay: Replay, wait: Pause, workers: int) -> None:
    """Refuse to resume if stored runs now give other results, unless the simulator never repeats itself anyway."""
    problem, witnesses = session.problem, session.witnesses()
    if not witnesses or not session.identity.repeatable:
        return
    names = [session.history.response(problem), *problem.further, *problem.constraints]

    def results(run: Run) -> tuple[float, ...]:
        return tuple(run.responses.get(name, math.nan) for name in names)

    def differing(first: Run, second: Run) -> str | None:
        pairs = zip(names, results(first), results(second), strict=True)
        return next((name for name, old, new in pairs if abs(old - new) > _ROUNDING * abs(old)), None)

    counts = Counter(map(results, witnesses))  # a result that many runs share says least
    chosen = _spread(Runs(problem.space, sorted(witnesses, key=lambda run: counts[results(run)])), max(workers, 1))
    replayed = replay(chosen)
    if any(run.status != "ok" for run in replayed):
        await_service(session, replay, wait)
        replayed = replay(chosen)
    for stored, again in zip(chosen, replayed, strict=True):
        if again.status != "ok" or not (name := differing(stored, again)):
            continue
        is_count = counts[results(stored)] > 1 or stored.responses[name].is_integer()
        if any(differing(again, replay([stored])[0]) for _ in range(_REPEATS_OF_COUNTS if is_count else _REPEATS)):
            session.identity.repeatable = False
            return
        now = f"run {stored.id} gave {name} {stored.responses[name]:.10g}, and now gives {again.responses[name]:.10g}"
        raise refusal([f"the simulator or something that it uses ({now})"])
