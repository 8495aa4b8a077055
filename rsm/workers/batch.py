"""Keeping jobs in a batch system. dask-jobqueue writes and submits them, but would not notice every one that ends."""

import contextlib
import itertools
import math
import re
import shlex
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import dask
from dask.utils import parse_bytes
from distributed import Client

from rsm.checks import check_choice, printable
from rsm.errors import InputError, StudyError
from rsm.workers.clusters import LOOPBACK

_TICK, _ASK_EVERY = 0.5, 10.0  # seconds between looks at the workers, and between questions to the batch system
_FIRST_PAUSE, _LONGEST_PAUSE = 2.0, 300.0  # seconds before a job is submitted again; the pause doubles
_FIRST_TRIES, _LATER_TRIES = 3, 6  # of every job, after which the study stops: if none has ever started, and if one has
_LOG_END = 1500  # characters
_STARTING_SHARE, _LONGEST_STARTING = 0.15, 120.0  # of a job's wall time, and seconds: before its worker's life begins


class _System(NamedTuple):
    """dask-jobqueue's class; the command that takes a job's id; and what it prints once that job has ended."""

    cluster: str
    status: str
    ended: str


SYSTEMS = {
    "slurm": _System("SLURMCluster", "squeue -h -j", r"\A(CLUSTER: \S+)?\s*\Z|Invalid job id"),
    "pbs": _System("PBSCluster", "qstat", r"Unknown Job|Job has finished| [CF] +\S+\s*\Z"),
    "sge": _System("SGECluster", "qstat -j", r"do not exist|error reason"),
    "lsf": _System("LSFCluster", "bjobs", r"is not found| (DONE|EXIT) "),
}


def _setting(system: str, name: str) -> Any:
    return dask.config.get(f"jobqueue.{system}.{name}", None)


def slots(system: str, jobs: int) -> int:
    """How many runs ``jobs`` jobs make at once."""
    check_choice("--cluster", system, SYSTEMS)
    if not _setting(system, "cores") or not _setting(system, "memory"):
        raise InputError(
            f"dask does not know the size of a {system} job; "
            f"set jobqueue.{system}.cores and jobqueue.{system}.memory in ~/.config/dask/jobqueue.yaml"
        )
    return jobs * int(_setting(system, "cores"))


def _wall_seconds(system: str) -> int | None:
    """A job's wall time, as its system reads it, if it has one."""
    found = re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", str(_setting(system, "walltime")))
    if not found:
        return None
    parts = list(map(int, found[2].split(":")))
    if found[1] or len(parts) == 3 or (system == "lsf" and len(parts) == 2):
        units = [3600, 60, 1]
    else:
        units = [60, 1] if system in ("slurm", "lsf") or len(parts) == 2 else [1]
    return 86400 * int(found[1] or 0) + sum(unit * part for unit, part in zip(units, parts, strict=False))


def _other_cluster(system: str, submitted: str) -> list[str]:
    """Slurm's commands must each be told of a job that went to another cluster, which sbatch names."""
    found = re.search(r"on cluster (\S+)", submitted) if system == "slurm" else None
    return [f"--clusters={found[1]}"] if found else []


def _quote_paths(job: Any, folders: list[str]) -> None:
    """dask-jobqueue joins paths into a job's script as they are, so a space would split them."""
    for folder in folders:
        if re.search(r"[^\w@%+=:,./~$-]", folder):
            path = re.compile(re.escape(folder) + r"\S*")
            job._command_template = path.sub(lambda found: shlex.quote(found[0]), job._command_template)
            job.job_header = path.sub(lambda found: f'"{found[0]}"', job.job_header)


def _job_options(system: str) -> dict[str, Any]:
    """One worker a job, with a thread for each core. The simulations have their own processes, so it needs no nanny."""
    extra = list(_setting(system, "worker-extra-args") or [])
    if not any("--dashboard-address" in str(argument) for argument in extra):
        extra += ["--dashboard-address", LOOPBACK]
    if (seconds := _wall_seconds(system)) and not any(
        str(argument).split("=")[0] == "--lifetime" for argument in extra
    ):
        extra += ["--lifetime", f"{seconds - min(_STARTING_SHARE * seconds, _LONGEST_STARTING):.0f}s"]
    options = {"processes": 1, "nanny": False, "worker_extra_args": extra}
    if system == "sge":  # dask-jobqueue asks it for nothing but time
        cores, directives = int(_setting(system, "cores")), list(_setting(system, "job-extra-directives") or [])
        asked = " ".join([*directives, _setting(system, "resource-spec") or ""])
        megabytes = math.ceil(parse_bytes(_setting(system, "memory")) / cores / 1e6)
        directives += [f"-pe smp {cores}"] * (cores > 1 and "-pe " not in asked)
        options["job_extra_directives"] = directives + [f"-l mem_free={megabytes}M"] * ("mem" not in asked)
    if system == "lsf" and (found := re.fullmatch(r"(\d+):(\d+):(\d+)", str(_setting(system, "walltime")))):
        hours, minutes, rest = map(int, found.groups())  # it takes no seconds
        options["walltime"] = "{:02}:{:02}".format(*divmod(60 * hours + minutes + bool(rest), 60))
    return options


@dataclass
class _Place:
    """For one job. ``failures`` counts those in a row that never connected; ``due`` is the time to submit or to ask."""

    job: Any = None
    connected: bool = False
    failures: int = 0
    due: float = 0.0
    options: list[str] = field(default_factory=list)  # that every command about the job needs


class _Queue:
    """Replaces each job that has ended. ``error`` says why it has given up, once it has."""

    def __init__(self, system: str, cluster: Any, jobs: int, logs: Path) -> None:
        self._system, self._cluster, self._logs = system, cluster, logs
        self._places, self._numbers = [_Place() for _ in range(jobs)], itertools.count()
        self._tries, self._shown = _FIRST_TRIES, ""
        self.stop, self.error = threading.Event(), ""

    def _mark(self, name: str) -> Path:
        """A job that can leaves this as it ends, which is quicker than asking the batch system."""
        return self._logs / f".{name}.ended"

    def submit(self, place: _Place) -> str:
        """Returns the batch system's reason, if it refuses."""
        name = f"{self._cluster.name}-{next(self._numbers)}"
        mark = f"trap {shlex.quote(f'touch {shlex.quote(str(self._mark(name)))}')} EXIT"
        prologue = [mark, *(_setting(self._system, "job-script-prologue") or _setting(self._system, "env-extra") or [])]
        options = self._cluster.new_spec["options"] | {"job_script_prologue": prologue}
        job = self._cluster.job_cls(self._cluster.scheduler_address, name=name, **options)
        if getattr(job, "use_stdin", False):  # dask-jobqueue would discard what bsub complains of
            job.use_stdin, job.submit_command = False, f"""sh -c '{job.submit_command} < "$0"'"""
        _quote_paths(job, [str(self._logs), self._cluster.shared_temp_directory, sys.executable])
        place.job, place.connected, place.due = job, False, time.monotonic() + _ASK_EVERY
        read_id = job._job_id_from_submit_output

        def note_cluster(submitted: str) -> str:
            place.options = _other_cluster(self._system, submitted)
            job.cancel_command = shlex.join([job.cancel_command, *place.options])
            return str(read_id(submitted))

        job._job_id_from_submit_output = note_cluster
        try:
            self._cluster.sync(job.start)
        except (OSError, RuntimeError, ValueError) as error:
            place.job = None
            return f"cannot submit {self._system} jobs: {' '.join(str(error).split())}"
        return ""

    def withdraw(self, place: _Place) -> None:
        """Cancel its job, if it has one."""
        if place.job:
            with contextlib.suppress(OSError):
                self._cluster.sync(place.job.close)
                self._mark(place.job.name).unlink(missing_ok=True)
            place.job = None

    def _has_ended(self, place: _Place) -> bool:
        """A batch system that does not answer may still have the job."""
        if time.monotonic() < place.due:
            return self._mark(place.job.name).exists()
        system, place.due = SYSTEMS[self._system], time.monotonic() + _ASK_EVERY
        try:
            program, *flags = system.status.split()
            asked = subprocess.run([program, *place.options, *flags, place.job.job_id], capture_output=True, timeout=60)
        except (OSError, subprocess.TimeoutExpired):
            return False
        return bool(re.search(system.ended, (asked.stdout + asked.stderr).decode(errors="replace")))

    def _post_mortem(self, job: Any) -> str:
        own = [path for path in sorted(self._logs.glob("[!.]*")) if job.job_id in re.findall(r"\d+", path.name)]
        log = "".join(path.read_text(errors="replace") for path in own).strip()[-_LOG_END:]
        return f"{self._system} job {job.job_id} ended before it connected; " + (
            f"its log ends:\n{log}" if log else f"it left no log in {self._logs}"
        )

    def _tend(self, place: _Place, workers: set[str]) -> str:
        """Returns what went wrong, if anything did."""
        if place.job is None:
            return self.submit(place) if time.monotonic() >= place.due else ""
        if place.job.name in workers:
            place.connected, place.failures, self._tries = True, 0, _LATER_TRIES
        elif place.connected or self._has_ended(place):
            problem = "" if place.connected else self._post_mortem(place.job)
            self.withdraw(place)
            place.due = 0
            return problem
        return ""

    def start(self) -> None:
        """Submit the first job, so that a wrong queue or account is reported at once."""
        if refusal := self.submit(self._places[0]):
            raise StudyError(refusal)

    def keep(self, client: Client) -> None:
        """Until told to stop. If nothing can start, it closes the client, which ends the study."""
        while not self.stop.wait(_TICK):
            workers = {worker.name for worker in list(self._cluster.scheduler.workers.values())}
            for place in self._places:
                if self.stop.is_set() or not (problem := self._tend(place, workers)):
                    continue
                place.due = time.monotonic() + min(_FIRST_PAUSE * 2**place.failures, _LONGEST_PAUSE)
                place.failures += 1
                if all(other.failures >= self._tries for other in self._places):
                    self.error = f"no job can start. {problem}"
                    client.close()
                    return
                if (gist := re.sub(r"\S*\d\S*", "", problem)) != self._shown:
                    self._shown = gist
                    print(f"rsm: trying again, since {printable(problem)}", file=sys.stderr, flush=True)

    def close(self) -> None:
        """Cancel every job."""
        for place in self._places:
            self.withdraw(place)


@contextlib.contextmanager
def batch(system: str, jobs: int, directory: Path) -> Iterator[Client]:
    """Keep ``jobs`` jobs in a batch system's queue, replacing those that end. Connections use temporary TLS keys."""
    try:
        import cryptography  # noqa: F401
        import dask_jobqueue
    except ImportError:
        raise InputError("--cluster needs the 'cluster' extra; in a clone of rsm, pip install '.[cluster]'") from None
    keys = directory.absolute() / "keys"  # dask-jobqueue writes the workers' key here, and removes it again
    keys.mkdir(mode=0o700, parents=True, exist_ok=True)
    logs = Path(_setting(system, "log-directory") or keys.with_name("logs")).expanduser().absolute()
    with contextlib.ExitStack() as stack:
        try:
            cluster = getattr(dask_jobqueue, SYSTEMS[system].cluster)(
                security=True,
                shared_temp_directory=_setting(system, "shared-temp-directory") or str(keys),
                log_directory=str(logs),
                scheduler_options={"dashboard_address": LOOPBACK, **(_setting(system, "scheduler-options") or {})},
                silence_logs="critical",
                **_job_options(system),
            )
        except (OSError, RuntimeError, ValueError) as error:
            raise StudyError(f"cannot start a scheduler for {system} jobs: {' '.join(str(error).split())}") from None
        stack.enter_context(cluster)
        queue = stack.enter_context(contextlib.closing(_Queue(system, cluster, jobs, logs)))
        queue.start()
        client = stack.enter_context(Client(cluster, set_as_default=False))
        keeper = threading.Thread(target=queue.keep, args=[client], name="rsm-queue", daemon=True)
        keeper.start()
        stack.callback(keeper.join)
        stack.callback(queue.stop.set)
        try:
            yield client
        except Exception:
            if queue.error:
                raise StudyError(queue.error) from None
            raise
