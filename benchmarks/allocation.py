"""Time and memory of simulator.allocation against its targets: python benchmarks/allocation.py

Times are CPU times of whole `simulate` calls, set-up included, as medians over seeds. Exits with 1 on a miss.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from typing import Any

import numpy as np

from simulator import allocation

SIZES = (250, 500, 1000, 2000, 4000)

COLD_START = """
import time
from simulator.allocation import *
for system, agents in (TaskSystem(), AtaRia()), (ResourceSystem(), MgRao()), (SensorNetwork(), Htao()):
    began = time.process_time()
    simulate(system, agents, episodes=1, seed=0)
    print(f"  {type(system).__name__:<16}{time.process_time() - began:6.1f} s")
"""


def task_system(agents: int) -> allocation.TaskSystem:
    """Make a system in which one agent in five is a parent."""
    return allocation.TaskSystem(parents=agents // 5, children=agents - agents // 5, composites=3 * (agents // 5))


def sensor_network(agents: int) -> allocation.SensorNetwork:
    """Make the stable network with more sensors."""
    return allocation.SensorNetwork(sensors=agents - 1)


def milliseconds(system: Any, agents: Any, episodes: int) -> float:
    """Time one run, once compiled."""
    times = []
    for seed in range(12):
        began = time.process_time()
        allocation.simulate(system, agents, episodes=episodes, seed=seed)
        times.append(time.process_time() - began)
    return 1000 * statistics.median(times[1:])


def peak_megabytes(system: Any, agents: Any) -> float:
    """Trace the most memory that a run holds. The compiled loops allocate none of their own."""
    tracemalloc.start()
    allocation.simulate(system, agents, episodes=100, seed=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def report_speed() -> bool:
    """Print the time of each kind of run, and say whether all met their targets."""
    met = True
    print("Time of a run")
    for label, system, agents, episodes, target in (
        ("ATA-RIA, stable", allocation.TaskSystem(), allocation.AtaRia(), 100, 50),
        ("ATA-RIA, 1,000 agents", task_system(1000), allocation.AtaRia(), 100, None),
        ("MG-RAO, single child", allocation.ResourceSystem(), allocation.MgRao(), 100, None),
        ("HTAO, stable", allocation.SensorNetwork(), allocation.Htao(), 1000, 1000),
        ("HTAO, 1,000 agents", sensor_network(1000), allocation.Htao(), 1000, None),
        ("Q-routing, stable", allocation.SensorNetwork(), allocation.QRouting(), 1000, None),
    ):
        taken = milliseconds(system, agents, episodes)
        print(f"  {label:<24}{episodes:>5} episodes {taken:8.1f} ms" + (f"   target {target} ms" if target else ""))
        met &= target is None or taken < target
    return met


def report_memory(label: str, make_system: Callable[[int], Any], agents: Any) -> bool:
    """Print peak memory against the number of agents, and say whether it grows about linearly."""
    peaks = [peak_megabytes(make_system(size), agents) for size in SIZES]
    exponent = np.polyfit(np.log(SIZES), np.log(peaks), 1)[0]
    print(f"  {label:<8}" + "".join(f"{peak:8.1f}" for peak in peaks) + f"   exponent {exponent:.2f}, target 1.1")
    return exponent < 1.1


def main() -> None:
    """Run every benchmark."""
    fast = report_speed()
    print("Peak MB by number of agents\n" + " " * 10 + "".join(f"{size:8}" for size in SIZES))
    linear = [
        report_memory("ATA-RIA", task_system, allocation.AtaRia()),
        report_memory("HTAO", sensor_network, allocation.Htao()),
    ]
    print("First call with an empty compile cache, in turn", flush=True)
    with tempfile.TemporaryDirectory() as cache:
        subprocess.run([sys.executable, "-c", COLD_START], env={**os.environ, "NUMBA_CACHE_DIR": cache}, check=True)
    if not (fast and all(linear)):
        sys.exit("A target was missed.")


if __name__ == "__main__":
    main()
