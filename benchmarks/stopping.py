"""How early a tolerance stops the main study, and how good its answer then is.

python benchmarks/stopping.py
"""

import runpy
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from tables import publish

import rsm

TOLERANCE, SEEDS, SCORING_RUNS = 0.1, range(1000, 1010), 100
SCRIPT = runpy.run_path(str(Path(__file__).parents[1] / "studies" / "calibrate_wpl.py"))


def outcome(seed: int, tolerance: float | None) -> tuple[int, float, float]:
    """The runs made, the gap, and the mean of fresh runs at the answer on the same seeds for every study."""
    simulate, main = SCRIPT["simulate"], SCRIPT["study"]
    options = {"response": "response_time", "budget": main.budget, "common_seeds": True, "tolerance": tolerance}
    with tempfile.TemporaryDirectory() as folder:
        result = rsm.Study(simulate, SCRIPT["factors"], seed=seed, **options).run(folder, workers=0, progress=False)
    fresh = [simulate(**result.optimum.x, seed=k)["response_time"] for k in range(SCORING_RUNS)]
    return result.runs.sizes["run"], result.optimum.gap, float(np.mean(fresh))


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        whole = pool.map(outcome, SEEDS[:4], [None] * 4)
        runs, gaps, means = np.transpose(list(pool.map(outcome, SEEDS, [TOLERANCE] * len(SEEDS))))
        best = min(means.min(), *(mean for *_, mean in whole))  # of these answers, and of four without a tolerance
    figures = [f"{np.median(runs):.0f} ({runs.min():.0f} to {runs.max():.0f})", f"{np.median(gaps):.2f}"]
    header = [f"Median runs, of {SCRIPT['study'].budget}", "Median final `gap`", f"Answers within {TOLERANCE}, of 10"]
    publish("stopping", header, [[*figures, np.sum(means - best <= TOLERANCE)]])
