"""Real clusters on loopback: their lifetimes, limits, uploads and settings, and a study's time limit."""

import json
import os
import subprocess
import sys
import time

import dask
import psutil
import pytest
from distributed import Client

import rsm
from rsm.workers import keeper

LINE = {"a": (0, 1)}


@pytest.fixture
def cluster(folder):
    """Starts a scheduler and a worker with some options, and gives the scheduler's process and file."""

    def start(*options):
        file, quiet = folder.path / "scheduler.json", {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        local = [
            "--host",
            "127.0.0.1",
            "--dashboard-address",
            "127.0.0.1:0",
            "--no-dashboard",
            "--scheduler-file",
            file,
        ]
        scheduler = folder.start("-m", "dask", "scheduler", *local, "--port", 0, **quiet)
        folder.until(lambda: file.exists() and file.read_text().endswith("}"))
        folder.start("-m", "dask", "worker", *local, "--nthreads", 3, *options, **quiet)
        return scheduler, str(file)

    return start


@pytest.mark.slow
def test_a_worker_near_its_end_declines_runs_and_one_that_outlasts_workers_fails(tmp_path, cluster):
    (starts := tmp_path / "starts").mkdir()

    def simulate(a, seed):
        (starts / f"{seed}-{time.time()}").touch()
        time.sleep(600 if a > 0.85 else 1.5)
        return a

    study = rsm.Study(simulate, LINE, budget=16, round_size=8)
    _, file = cluster("--lifetime", "8s", "--lifetime-restart")
    with Client(scheduler_file=file, set_as_default=False) as client:
        runs = study.run(tmp_path / "study", client=client, progress=False).runs
    begun = [int(name.split("-")[0]) for name in os.listdir(starts)]
    good = runs["seed"].values[runs["status"] == "ok"]
    assert runs.sizes["run"] == 16 and sum(begun.count(seed) - 1 for seed in good) <= 2
    assert set(runs["message"].values) == {"", "it outlasted its workers, which live for 8 s"}


@pytest.mark.slow
def test_uploads_and_the_memory_limit_reach_the_simulation(tmp_path, cluster):
    (tmp_path / "uploaded_model.py").write_text("def cost(a):\n    return (a - 0.3) ** 2\n")

    def simulate(a, seed):
        if a > 0.85:
            hoard = b"x" * 900_000_000
            time.sleep(60 + 0 * len(hoard))
        return __import__("uploaded" + "_model").cost(a)

    _, file = cluster("--no-nanny", "--memory-limit", "700MB")
    with Client(scheduler_file=file, set_as_default=False) as client:
        client.wait_for_workers(1)
        client.upload_file(str(tmp_path / "uploaded_model.py"), load=False)
        runs = rsm.Study(simulate, LINE, budget=16).run(tmp_path / "study", client=client, progress=False).runs
    failed = runs["status"] == "failed"
    assert (failed == (runs["a"] > 0.85)).all() and "runs may take 0.7" in runs["message"].values[failed][0]


@pytest.mark.slow
def test_the_users_settings_for_other_clusters_leave_the_local_one_alone(tmp_path):
    settings = {"distributed.scheduler.idle-timeout": "10ms", "distributed.worker.lifetime.duration": "1s"}
    with dask.config.set(settings):
        result = rsm.Study(lambda a, seed: time.sleep(0.2) or a, LINE, budget=13).run(
            tmp_path, workers=1, progress=False
        )
    assert (result.runs["status"] == "ok").sum() == 13


@pytest.mark.slow
def test_status_follows_a_running_study_and_a_dead_scheduler_is_one_line(folder, cluster):
    folder.write(
        "s.py", "import time, rsm\nstudy = rsm.Study(lambda a, seed: time.sleep(600), {'a': (0, 1)}, budget=20)"
    )
    scheduler, file = cluster("--no-nanny")
    impatient = os.environ | {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "2s"}
    driver = folder.start("-m", "rsm", "run", "s.py", "--scheduler-file", file, "--time-limit", "1h", env=impatient)
    folder.until(lambda: "Running: 0/20 runs, 0 failed, 3/3 workers busy" in folder.rsm("status", "results/s").stdout)
    assert 3000 < json.loads(folder.rsm("status", "results/s", "--json").stdout)["seconds_left"] < 3600
    scheduler.kill()
    errors = driver.communicate(timeout=120)[1]
    assert driver.returncode == 1 and errors.count("\n") == 1 and "run the study again" in errors, errors
    assert folder.rsm("status", "results/s").stdout.startswith("Unfinished")


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 2])
def test_a_time_limit_gives_up_a_run_that_would_never_end(tmp_path, workers):
    study = rsm.Study(lambda a, seed: time.sleep(600), LINE, time_limit=3)
    result = study.run(tmp_path, workers=workers, progress=False)
    assert result.stop_reason == "the time limit was reached" and result.runs.sizes["run"] == 0
    assert not [child for child in psutil.Process().children() if "workers.child" in str(child.cmdline())]


def test_a_process_older_than_the_child_is_not_taken_for_its_orphan(monkeypatch):
    """As on Windows, where a program keeps the id of its dead parent, which a child may be given anew."""
    monkeypatch.delattr(os, "killpg", raising=False)
    sleeper = [sys.executable, "-S", "-c", "import time; time.sleep(60)"]
    with subprocess.Popen(sleeper) as older, subprocess.Popen(sleeper) as orphan:
        claimed = [psutil.Process(older.pid), psutil.Process(orphan.pid)]
        for process, created in zip(claimed, (100.0, 300.0), strict=True):
            process.info, process.create_time = {"ppid": -5}, lambda created=created: created
            process.children = lambda recursive: []
        monkeypatch.setattr(psutil, "process_iter", lambda fields: claimed)
        keeper.end(-5, started=200.0)
        assert orphan.wait(30) != 0 and older.poll() is None
        older.kill()


@pytest.mark.slow
def test_rsm_run_leaves_the_scripts_own_numba_cache_usable(folder):
    script = """
        import numba, numpy as np, rsm
        @numba.njit(cache=True)
        def core(a, seed):
            np.random.seed(seed)
            return a + np.random.normal(0, 0.01, 10).mean()
        study = rsm.Study(lambda a, seed: core(a, seed), {"a": (0, 1)}, budget=13)
        core(0.5, 1)
        if __name__ == "__main__":
            study.run("three", workers=1)
    """
    folder.write("s.py", script)
    calls = ("-m rsm run s.py --workers 0 --out one", "-m rsm run s.py --workers 1 --out two", "s.py")
    assert [folder.python(*call.split()).stderr for call in calls] == [""] * 3
