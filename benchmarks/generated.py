"""Default studies of generated problems, beside the last release: how good the answer is, and whether it is honest.

python benchmarks/generated.py compare [FIRST COUNT] | halving | each FIRST COUNT

The release's scores are kept in results/generated, since they cannot change. Delete them to time it anew.
"""

import json
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from os import cpu_count
from typing import Any

import numpy as np
from generated_problems import Problem
from tables import publish
from versions import RELEASE, ROOT, measured, release_folder

import rsm

FIRST, COUNT = 8000, 150  # the defaults were chosen on numbers below 1,000
FLOOR = 0.002  # a loss below which nobody would care
FAR_OFF = 0.1
BATCH = 25  # problems to a process
SCORES = ROOT / "results" / "generated"

Score = dict[str, Any]


def score(number: int, budgets: int = 1) -> Score:
    """With so many times its budget. A study that gives up scores the worst."""
    problem, began = Problem(number), time.process_time()
    about = {name: getattr(problem, name) for name in ("size", "levels", "shape", "accident", "noise")}
    about = {"number": number, **about}
    with tempfile.TemporaryDirectory() as folder:
        try:
            best = problem.study(budget=budgets * problem.budget).run(folder, workers=0, progress=False).optimum
        except rsm.StudyError:
            return about | {"loss": 1.0, "gap": 1.0, "interval_held": False, "seconds": 0.0}
    seconds, (lower, upper) = time.process_time() - began, best.interval
    truth, slack = problem.in_units(problem.mean(problem.point(best.x))[0]), 1e-6 * problem.unit
    return about | {
        "loss": problem.loss(best.x),
        "gap": float(best.gap / problem.unit / problem.extent[1]),
        "interval_held": bool(lower - slack <= truth <= upper + slack),
        "seconds": seconds,
    }


def each(first: str, count: str, budgets: str = "1") -> None:
    """A JSON line for each problem."""
    score(4)  # imports and compilation are not timed
    for number in range(int(first), int(first) + int(count)):
        print(json.dumps(score(number, int(budgets))), flush=True)


def of_release(first: int, count: int) -> list[Score]:
    path = SCORES / f"{RELEASE} from {first}, {count}.json"
    if not path.exists():
        SCORES.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(measured(release_folder(), __file__, "each", first, count)))
    return json.loads(path.read_text())


def totals(scores: list[Score]) -> list[str]:
    """A typical value is a geometric mean, after `FLOOR` is added."""
    loss, gap, held, seconds = (
        np.array([s[key] for s in scores]) for key in ("loss", "gap", "interval_held", "seconds")
    )
    return [
        str(len(scores)),
        f"{np.exp(np.log(loss + FLOOR).mean()):.4f}",
        f"{np.mean(loss > FAR_OFF):.1%}",
        f"{np.mean(loss <= gap + FLOOR):.1%}",
        f"{np.exp(np.log(np.minimum(gap, 1) + FLOOR).mean()):.3f}",
        f"{held.mean():.1%}",
        f"{seconds.mean():.1f}",
    ]


def compare(first: str = str(FIRST), count: str = str(COUNT)) -> None:
    end = int(first) + int(count)
    batches = [(start, min(BATCH, end - start)) for start in range(int(first), end, BATCH)]
    release_folder()
    with ThreadPoolExecutor(cpu_count()) as pool:
        present = pool.map(lambda batch: measured(ROOT, __file__, "each", *batch), batches)
        released = pool.map(lambda batch: of_release(*batch), batches)
    versions = {"rsm": sum(present, []), RELEASE: sum(released, [])}  # noqa: RUF017
    groups = {"All": range(1, 99), "Up to 6 factors": range(1, 7), "More": range(7, 99)}
    rows = [
        [group, version, *totals(chosen)]
        for group, sizes in groups.items()
        for version, scores in versions.items()
        if (chosen := [s for s in scores if s["size"] in sizes])
    ]
    header = ["", "Version", "Problems", "Typical loss", "Far off", "Gap held", "Typical gap", "Interval held", "CPU s"]
    publish("generated", header, rows, write=(int(first), int(count)) == (FIRST, COUNT))


def halving() -> None:
    """How a gap falls as the budget grows, from which the summary says how many runs would halve it."""
    with ThreadPoolExecutor(cpu_count()) as pool:
        before, after = pool.map(lambda budgets: measured(ROOT, __file__, "each", 200, 24, budgets), (1, 3))
    pairs = np.array([[one["gap"], other["gap"]] for one, other in zip(before, after, strict=True)])
    ratios = np.divide(*pairs[pairs[:, 0] > 10 * FLOOR].T[::-1])
    quartiles = "{:.2f} ({:.2f} to {:.2f})".format(*np.quantile(ratios, [0.5, 0.25, 0.75]))
    publish(
        "halving", ["Problems with a gap over 0.02", "Its ratio at three times the budget"], [[len(ratios), quartiles]]
    )


if __name__ == "__main__":
    {"compare": compare, "halving": halving, "each": each}[sys.argv[1]](*sys.argv[2:])
