"""What a study costs besides its simulations. Times are wall seconds; memory is that of all its processes together.

python benchmarks/throughput.py instant BUDGET... | main
"""

import contextlib
import runpy
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import problems
import psutil

import rsm
import simulator

SQUARE = {"a": (0, 1), "b": (0, 1)}


def branin(a: float, b: float, seed: int) -> float:
    return problems.noisy("branin", np.array([[a, b]]), 1, np.random.default_rng(seed)).item()


@contextlib.contextmanager
def measured(label: str, itself: bool = True) -> Iterator[str]:
    """Gives a directory, and prints the time and the peak memory."""
    done, sizes, me = threading.Event(), [0], psutil.Process()

    def watch() -> None:
        while not done.wait(0.2):
            with contextlib.suppress(psutil.Error):
                sizes.append(sum(process.memory_info().rss for process in [me] * itself + me.children(recursive=True)))

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as directory:
        yield directory
    done.set()
    print(f"{label}: {time.perf_counter() - start:.1f} s, {max(sizes) / 1e9:.2f} GB", flush=True)


def instant(*budgets: str) -> None:
    """A whole study of a function that takes no time, on 2 workers, up to its summary."""
    for budget in map(int, budgets):
        with measured(f"{budget} instant runs") as directory:
            found = rsm.Study(branin, SQUARE, budget=budget).run(directory, workers=2, progress=False).summary()
        print(f"  {found['model']['sites']} sites")


def main() -> None:
    """`rsm run` on the main study, then 20 fresh runs at its recommendation against uniform routing."""
    script = str(Path(__file__).parents[1] / "studies/calibrate_wpl.py")
    with measured("calibrate_wpl", itself=False) as directory:
        subprocess.run(
            [sys.executable, "-m", "rsm", "run", script, "--out", directory], check=True, capture_output=True
        )
        best = rsm.load(directory).optimum
    names = runpy.run_path(script)
    fresh = np.array([names["simulate"](**best.x, seed=seed)["response_time"] for seed in range(20)])
    uniform = simulator.jackson(names["network"]).summary["response_time"]
    error = fresh.std(ddof=1) / 20**0.5
    print(f"estimate {best.mean:.3f} ± {best.standard_error:.3f}; fresh {fresh.mean():.3f} ± {error:.3f}")
    print(f"they differ by {abs(best.mean - fresh.mean()) / np.hypot(error, best.standard_error):.1f} standard errors")
    print(f"{1 - fresh.mean() / uniform:.1%} below uniform routing's {uniform:.3f}")


if __name__ == "__main__":
    {"instant": instant, "main": main}[sys.argv[1]](*sys.argv[2:])
