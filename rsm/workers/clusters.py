"""Starting and reaching dask clusters. Each function gives a client, and closes only what it opened."""

import contextlib
import logging
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dask
from distributed import Client, LocalCluster

from rsm.checks import check_choice
from rsm.errors import InputError, StudyError

BATCH_SYSTEMS = {"slurm": "SLURMCluster", "pbs": "PBSCluster", "sge": "SGECluster", "lsf": "LSFCluster"}
_LOOPBACK = "127.0.0.1:0"


def current() -> Client | None:
    """The client that the user's program has open, if any."""
    try:
        return Client.current()
    except ValueError:
        return None


@contextlib.contextmanager
def local(workers: int) -> Iterator[Client]:
    """A cluster inside this process, whose threads each look after one simulation process.

    Nothing is spawned from the user's script, so it needs no ``__main__`` guard. Tasks travel in memory, so other users
    of the machine have no port to send code to; the status pages that dask always serves listen on loopback.
    """
    warnings.filterwarnings("ignore", "Couldn't detect a suitable IP address")  # offline; it only labels the cluster
    with (
        tempfile.TemporaryDirectory(prefix="rsm-") as scratch,
        dask.config.set({"temporary-directory": scratch, "distributed.worker.profile.enabled": False}),
        LocalCluster(
            n_workers=1,
            threads_per_worker=workers,
            processes=False,
            protocol="inproc://",
            memory_limit=0,
            dashboard_address=_LOOPBACK,
            worker_dashboard_address=_LOOPBACK,
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@contextlib.contextmanager
def connect(address: str | None, scheduler_file: Path | None) -> Iterator[Client]:
    """A scheduler that is already running."""
    if scheduler_file and not scheduler_file.is_file():
        raise InputError(f"there is no scheduler file {scheduler_file}; start the scheduler first")
    try:
        client = Client(address, scheduler_file=scheduler_file and str(scheduler_file), set_as_default=False)
    except (OSError, ValueError) as error:
        raise StudyError(f"cannot reach the dask scheduler at {address or scheduler_file}: {error}") from None
    with client:
        yield client


def batch_slots(system: str, jobs: int) -> int:
    """How many runs ``jobs`` jobs make at once."""
    check_choice("--cluster", system, BATCH_SYSTEMS)
    settings = dask.config.get(f"jobqueue.{system}", {})
    if not settings.get("cores") or not settings.get("memory"):
        raise InputError(
            f"dask does not know the size of a {system} job; "
            f"set jobqueue.{system}.cores and jobqueue.{system}.memory in ~/.config/dask/jobqueue.yaml"
        )
    return jobs * int(settings["cores"])


@contextlib.contextmanager
def batch(system: str, jobs: int, directory: Path) -> Iterator[Client]:
    """Keep ``jobs`` jobs in a batch system's queue, replacing those that end. Connections use temporary TLS keys."""
    try:
        import cryptography  # noqa: F401
        import dask_jobqueue
    except ImportError:
        raise InputError("--cluster needs the 'cluster' extra; in a clone of rsm, pip install '.[cluster]'") from None

    def setting(name: str) -> Any:
        return dask.config.get(f"jobqueue.{system}.{name}", None)

    keys = directory.absolute() / "keys"  # dask-jobqueue writes each job's key here, and removes it again
    keys.mkdir(mode=0o700, parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        try:
            cluster = stack.enter_context(
                getattr(dask_jobqueue, BATCH_SYSTEMS[system])(
                    security=True,
                    shared_temp_directory=setting("shared-temp-directory") or str(keys),
                    log_directory=setting("log-directory") or str(keys.with_name("logs")),
                    scheduler_options={"dashboard_address": _LOOPBACK, **(setting("scheduler-options") or {})},
                    silence_logs="critical",
                )
            )
            # dask only logs a submission that fails and then waits for ever, so try one here and withdraw it.
            trial = cluster.job_cls(cluster.scheduler_address, name="trial", **cluster.new_spec["options"])
            cluster.sync(trial.start)
            cluster.sync(trial.close)
        except (OSError, RuntimeError, ValueError) as error:
            raise StudyError(f"cannot submit {system} jobs: {' '.join(str(error).split())}") from None
        cluster.adapt(minimum_jobs=jobs, maximum_jobs=jobs)
        yield stack.enter_context(Client(cluster, set_as_default=False))
