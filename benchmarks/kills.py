"""Signals at random moments, to a study's driver or to a simulation's process. Needs a POSIX system.

python benchmarks/kills.py [KILLS] [rounds | demand]
"""

import contextlib
import os
import random
import runpy
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

from rsm.runs.runs import Run
from rsm.study.store import Store

SCRIPT = """
import os, random, time, rsm
IN_ROUNDS = os.environ["RSM_PLANS"] == "rounds"
def cost(a, b, seed):
    return (a - 0.3) ** 2 + (b - 0.6) ** 2 + random.Random(seed).gauss(0, 0.05)
def simulate(a, b, seed):
    time.sleep(0.2 if IN_ROUNDS else random.Random(seed).choice([0.05, 0.1, 0.2, 0.6]))
    return cost(a, b, seed)
plans = {"round_size": 8} if IN_ROUNDS else {"time_limit": "1h"}  # under which it plans on demand from the start
study = rsm.Study(simulate, {"a": (0, 1), "b": (0, 1)}, budget=100, **plans)
"""
SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
LONGEST_LIFE = 4.0  # seconds before a signal
EARLY = 0.2  # of the drivers are struck from their start; the others' clock begins with their first child
PATIENCE = 20.0  # seconds for every process to go


def start(out: Path) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", "rsm", "run", "s.py", "--out", out.name, "--workers", "2"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return subprocess.Popen(command, cwd=out.parent, env=os.environ | {"RSM_KILLS": str(out)}, **quiet)


def processes(out: Path) -> list[psutil.Process]:
    """All that descend from this study's drivers, orphans too."""
    everyone = psutil.process_iter(["environ"])
    return [process for process in everyone if (process.info["environ"] or {}).get("RSM_KILLS") == str(out)]


def finished(out: Path) -> dict[int, Run]:
    stored = Store(out).read() if out.is_dir() else None
    return {run.id: run for run in stored[1].runs if run.status != "pending"} if stored else {}


def has_ended(out: Path) -> bool:
    stored = Store(out).read() if out.is_dir() else None
    return bool(stored and stored[1].rounds and stored[1].rounds[-1].kind == "stop")


def children(driver: subprocess.Popen[bytes]) -> list[psutil.Process]:
    with contextlib.suppress(psutil.Error):
        return [child for child in psutil.Process(driver.pid).children() if "workers.child" in str(child.cmdline())]
    return []


def results(runs: dict[int, Run]) -> dict[int, tuple]:
    return {number: (run.x, run.seed, run.status, run.responses) for number, run in runs.items()}


def strike(driver: subprocess.Popen[bytes], rng: random.Random, counts: Counter[str]) -> None:
    """Signal children at random moments, until it is the driver's turn or the study ends."""
    is_early = rng.random() < EARLY
    while not is_early and driver.poll() is None and not children(driver):
        time.sleep(0.1)
    while True:
        with contextlib.suppress(subprocess.TimeoutExpired):
            driver.wait(rng.uniform(0, LONGEST_LIFE))
            return
        chosen = rng.choice(SIGNALS)
        with contextlib.suppress(psutil.Error):
            victims = children(driver)
            victim = rng.choice(victims) if victims and rng.random() < 0.5 else driver
            victim.send_signal(chosen)
            counts[f"{'driver' if victim is driver else 'child'} {chosen.name}"] += 1
            if victim is driver:
                driver.wait(PATIENCE)
                return


def main(kills: str = "100", plans: str = "rounds") -> None:
    os.environ["RSM_PLANS"] = plans
    for each in (signal.SIGINT, signal.SIGHUP):
        signal.signal(each, signal.SIG_DFL)  # a background job would pass on that it ignores these
    rng, counts, faults, studies = random.Random(0), Counter[str](), Counter[str](), 0
    with tempfile.TemporaryDirectory() as name:
        (script := Path(name, "s.py")).write_text(SCRIPT)
        cost = runpy.run_path(str(script))["cost"]
        start(undisturbed := Path(name, "undisturbed")).wait()
        while counts.total() < int(kills):
            out, before = Path(name, f"study{studies}"), {}
            while not has_ended(out):
                strike(start(out), rng, counts)
                deadline = time.monotonic() + PATIENCE
                while processes(out) and time.monotonic() < deadline:
                    time.sleep(0.1)
                now = finished(out)
                faults["processes left"] += len(processes(out))
                faults["runs lost"] += sum(now.get(number) != run for number, run in before.items())
                before = now
            truths = ((run.responses, {"response": cost(**run.x, seed=run.seed)}) for run in before.values())
            faults["runs failed or misfiled"] += sum(stored != truth for stored, truth in truths)
            faults["studies of another size"] += sorted(before) != sorted(finished(undisturbed))
            if plans == "rounds":
                faults["studies with other runs"] += results(before) != results(finished(undisturbed))
            studies += 1
            faults.update(run.message for run in before.values() if run.message)
    print(f"{counts.total()} signals in {studies} studies: {dict(sorted(counts.items()))}\n{dict(faults)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
