"""Starting and reaching dask clusters. Each function gives a client, and closes only what it opened."""

import contextlib
import logging
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import dask
from distributed import Client, LocalCluster
from distributed.utils import silence_logging_cmgr

from rsm.errors import InputError, StudyError

LOOPBACK = "127.0.0.1:0"
_IN_ONE_PROCESS = {
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.worker-ttl": None,  # a worker that falls silent has only been suspended, with its scheduler
    "distributed.scheduler.idle-timeout": None,  # these three are the user's settings for other clusters
    "distributed.scheduler.no-workers-timeout": None,
    "distributed.worker.lifetime.duration": None,
}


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
        tempfile.TemporaryDirectory(prefix="rsm-", ignore_cleanup_errors=True) as scratch,
        dask.config.set({"temporary-directory": scratch, **_IN_ONE_PROCESS}),
        LocalCluster(
            n_workers=1,
            threads_per_worker=workers,
            processes=False,
            protocol="inproc://",
            memory_limit=0,
            dashboard_address=LOOPBACK,
            worker_dashboard_address=LOOPBACK,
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
    with silence_logging_cmgr(logging.CRITICAL), client:  # a scheduler that dies is reported once, by the study
        yield client
