"""CPU seconds for what a user of `rsm.Kriging` waits on, beside the last release and scikit-learn, on one thread.

python benchmarks/speed.py

scikit-learn gets each site's mean and its variance, and a Matérn 5/2 kernel with a length scale for each factor.
"""

import json
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import problems
from tables import publish
from versions import RELEASE, ROOT, measured, release_folder

import rsm

SIZES = [("branin", 40, 10, 5), ("hartmann6", 120, 5, 5), ("borehole", 200, 4, 5), ("borehole", 1000, 2, 2)]
"""The problem, its sites, the runs at each, and how many seeds."""

FIRST_SEED = 1000  # the defaults were chosen on lower ones
Array = np.ndarray


def seconds(work: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    start = time.process_time()
    results = [work() for _ in range(repeats)]
    return (time.process_time() - start) / repeats, results[-1]


def ours(x: Array, y: Array) -> Any:
    return rsm.Kriging().fit(np.repeat(x, y.shape[1], 0), y.ravel())


def scikit_learn(x: Array, y: Array) -> Any:
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    kernel = kernels.ConstantKernel() * kernels.Matern(np.ones(x.shape[1]), (1e-2, 1e3), nu=2.5)
    noise = y.var(1, ddof=1) / y.shape[1] / y.mean(1).var()
    return GaussianProcessRegressor(kernel, alpha=noise, normalize_y=True).fit(x, y.mean(1))


def measure(fit: Callable[[Array, Array], Any], name: str, sites: int, runs: int, seed: int) -> dict[str, Any]:
    problem, rng = problems.PROBLEMS[name], np.random.default_rng(seed)
    x, points = rng.random((sites, problem.dim)), rng.random((10_000, problem.dim))
    y = problems.noisy(name, x, runs, rng)
    fit(x[:20], y[:20]).predict(points, return_std=True)  # imports, compilation and first use of memory are not timed
    fitting, model = seconds(lambda: fit(x, y))
    predicting, predicted = seconds(lambda: model.predict(points))
    return {
        "Problem, sites": f"{name}, {sites:,}",
        "Fit": fitting,
        "10,000 means": predicting,
        "With their spread": seconds(lambda: model.predict(points, return_std=True))[0],
        "One point": seconds(lambda: model.predict(points[:1]), 30)[0],
        "RMSE": np.sqrt(np.mean((predicted - problem.mean(points)) ** 2)),
    }


def each(fitter: str) -> None:
    warnings.simplefilter("ignore")
    for name, sites, runs, seeds in SIZES:
        for seed in range(FIRST_SEED, FIRST_SEED + seeds):
            print(json.dumps(measure({"ours": ours, "scikit-learn": scikit_learn}[fitter], name, sites, runs, seed)))


def compare() -> None:
    """Geometric means over the seeds, and of the ratios over the problems."""
    runs = {"rsm": (ROOT, "ours"), RELEASE: (release_folder(), "ours"), "scikit-learn": (ROOT, "scikit-learn")}
    logs = {
        label: np.log(pd.DataFrame(measured(source, __file__, fitter)).set_index("Problem, sites"))
        .groupby(level=0, sort=False)
        .mean()
        for label, (source, fitter) in runs.items()
    }
    own = logs.pop("rsm")
    rows = [[name, *map("{:.3g}".format, np.exp(row))] for name, row in own.iterrows()]
    rows += [[f"Over {label}", *map("{:.2f}".format, np.exp((own - other).mean()))] for label, other in logs.items()]
    publish("speed", [own.index.name, *own.columns], rows)


if __name__ == "__main__":
    each(sys.argv[1]) if sys.argv[1:] else compare()
