"""The ``rsm`` command. It parses and prints; each command imports what it needs, so that ``--help`` is quick."""

import contextlib
import io
import json
import os
import signal
import sys
import textwrap
import time
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import rsm
from rsm.cli import options

if TYPE_CHECKING:
    from rsm.findings.findings import Findings
    from rsm.result import Result

app = typer.Typer(
    help="Find the best settings of a slow, noisy simulation, and how sure that answer is.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

_SUMMARY_SHARE, _LONGEST_SUMMARY = 0.1, 60.0  # of a time limit, and seconds: kept back for the summary and the report

AsJson = Annotated[bool, Option("--json", help="Print the findings as JSON, and nothing else.")]
Where = Annotated[list[str] | None, Option(metavar="RULE", help="A rule between factors, as 'a + b <= 1'. Repeatable.")]


@app.command()
def init(file: Annotated[Path, Argument(metavar="FILE.py")]) -> None:
    """Write a study script to start from."""
    _create(file, files(__name__).joinpath("study.py.txt").read_text(encoding="utf-8"))
    print(f"Wrote {file}. Run it with: rsm run {file}")


@app.command()
def run(
    file: Annotated[Path, Argument(metavar="FILE.py", help="A script that defines study = rsm.Study(...).")],
    arguments: Annotated[list[str] | None, Argument(metavar="[-- ARGS]", help="Passed to the script.")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="The study's directory. [default: results/FILE]")] = None,
    workers: Annotated[int | None, Option(help="Runs at once; 0 runs in this process. [default: all cores]")] = None,
    budget: Annotated[int | None, Option(help="Replaces the script's budget; a larger one extends the study.")] = None,
    time_limit: Annotated[str | None, Option(metavar="TIME", help="End within this, as 8h or 90m.")] = None,
    round_size: Annotated[int | None, Option(help="Plan in rounds of this size, whoever finishes first.")] = None,
    keep_runs: Annotated[bool, Option("--keep-runs", help="Keep stored runs although the study has changed.")] = False,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Use this dask scheduler.")] = None,
    scheduler_file: Annotated[Path | None, Option(help="Use the dask scheduler that wrote this file.")] = None,
    cluster: Annotated[str | None, Option(metavar="slurm|pbs|sge|lsf", help="Submit workers as batch jobs.")] = None,
    jobs: Annotated[int | None, Option(min=1, help="How many batch jobs to keep running. [default: 1]")] = None,
) -> None:
    """Run a study, or resume it."""
    began = time.monotonic()
    from rsm.study.pace import seconds_of
    from rsm.study.script import load_study

    if sum(choice is not None for choice in (scheduler, scheduler_file, cluster)) > 1:
        raise rsm.InputError("--scheduler, --scheduler-file and --cluster each name a cluster; give one")
    if jobs and not cluster:
        raise rsm.InputError("--jobs counts batch jobs; add --cluster, or use --workers on this machine")
    study, directory = load_study(file.expanduser(), arguments or []), (out or Path("results", file.stem)).expanduser()
    limit = study.time_limit if time_limit is None else seconds_of(time_limit)
    study.budget = study.budget if budget is None else budget
    study.round_size = study.round_size if round_size is None else round_size
    _stop_as_on_ctrl_c()
    connection: Any = contextlib.nullcontext()
    if scheduler or scheduler_file or cluster:
        from rsm.workers import batch, clusters

        if cluster:
            workers, connection = (
                batch.slots(cluster, jobs or 1),
                batch.batch(cluster, jobs or 1, directory),
            )
        else:
            connection = clusters.connect(scheduler, scheduler_file and scheduler_file.expanduser())
    try:
        with connection as client:
            if limit:
                for_runs = limit - min(_SUMMARY_SHARE * limit, _LONGEST_SUMMARY) - (time.monotonic() - began)
                limit = max(for_runs, limit / 2)
            result = study.run(directory, client=client, workers=workers, keep_runs=keep_runs, time_limit=limit)
        print()
        _show(result, directory, False)
    except KeyboardInterrupt:
        print(f"\nStopped. Finished runs are stored in {directory}; the same command resumes.", file=sys.stderr)
        raise typer.Exit(130) from None


def _stop_as_on_ctrl_c() -> None:
    """On any request to stop, unless it is ignored, as under nohup. A second one must not cut the cleaning up short."""
    driver = os.getpid()
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]

    def stop(number: int, _: object) -> None:
        if os.getpid() != driver:  # a simulator's fork ends as it would without this
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        for each in numbers:
            signal.signal(each, lambda *_: None)
        raise KeyboardInterrupt

    for number in numbers:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, stop)


@app.command()
def report(directory: Annotated[Path, Argument(metavar="DIR")], as_json: AsJson = False) -> None:
    """Print a study's findings and write DIR/report.html."""
    _show(rsm.load(directory), directory, as_json)


@app.command()
def status(directory: Annotated[Path, Argument(metavar="DIR")], as_json: AsJson = False) -> None:
    """Print how far a study has come, without fitting a model."""
    from dataclasses import asdict

    from rsm.study.status import status

    found = status(directory)
    if as_json:
        print(json.dumps(asdict(found), indent=2))
    elif found.running:
        print(f"Running: {found.line()}")
    elif found.stop_reason:
        print(f"Stopped because {found.stop_reason}: {found.line()}")
    else:
        print(f"Unfinished, with no driver: {found.line()}, {found.pending} awaiting a result")


@app.command()
def repair(directory: Annotated[Path, Argument(metavar="DIR")]) -> None:
    """Drop the damaged rows of a study's store, so that it goes on from the rest."""
    kept, dropped, copy = rsm.repair(directory)
    named = f", and dropped {len(dropped)} ({textwrap.shorten(', '.join(map(str, dropped)), 60)})" if dropped else ""
    print(f"Kept {kept} runs{named}. The damaged file is now {copy}" if copy else "Nothing is damaged.")


@app.command()
def design(
    factors: Annotated[
        list[str],
        Argument(metavar="FACTOR...", help="NAME=LOW:HIGH[:log][:integer], NAME=A,B,C[:ordered] or NAME=VALUE."),
    ],
    where: Where = None,
    kind: Annotated[str, Option(metavar="hypercube|central-composite|box-behnken")] = "hypercube",
    points: Annotated[
        int | None, Option("--points", "-n", help="Of a hypercube; 17, 33, 65, … are exactly orthogonal. [default: 33]")
    ] = None,
    replicates: Annotated[int, Option(min=1, max=1000, help="Runs at each setting.")] = 2,
    response: Annotated[
        list[str] | None, Option(metavar="NAME", help="Add an empty column for the results. Repeatable.")
    ] = None,
    seed: int = 0,
    out: Annotated[Path | None, Option(metavar="FILE.csv", help="[default: standard output]")] = None,
) -> None:
    """Write a design as CSV. The default is an orthogonal Latin hypercube, or under rules one that fills the region."""
    from rsm.checks import check_choice
    from rsm.runs.csv_files import write
    from rsm.space.classical import KINDS, classical_design
    from rsm.space.space import Space

    space = Space(named := dict(map(options.factor, factors)), where or ())
    extra = response or []
    if len({*named, *extra}) < len(factors) + len(extra):
        raise rsm.InputError("two columns have the same name; give each factor and the response its own")
    check_choice("--kind", kind, ["hypercube", *KINDS])
    if kind in KINDS and points is not None:
        raise rsm.InputError(f"the factors fix the size of a {kind} design; drop --points")
    unit = classical_design(space, kind) if kind in KINDS else space.design(33 if points is None else points, seed)
    rows = [[*space.shortened(x).values(), *[None] * len(extra)] for x in unit]
    text = write([*space.declared, *extra], rows * replicates)
    if out:
        _create(out, text)
        print(f"Wrote {len(rows) * replicates} runs to {out}")
    else:
        print(text, end="")


@app.command()
def fit(
    file: Annotated[Path, Argument(metavar="FILE", help="CSV, Excel or Parquet, with one row for each run.")],
    response: Annotated[
        list[str], Option(metavar="NAME", help="The column to model. For several, repeat it as NAME=minimize|maximize.")
    ],
    factors: Annotated[list[str] | None, Option(metavar="NAME,NAME", help="[default: every other column]")] = None,
    goal: Annotated[str | None, Option(metavar="minimize|maximize", help="[default: show both extremes]")] = None,
    constraint: Annotated[
        list[str] | None, Option(metavar="NAME=LOW:HIGH", help="Bounds on a column's mean; one may be left out.")
    ] = None,
    where: Where = None,
    log: Annotated[list[str] | None, Option(metavar="NAME,NAME", help="Factors on a log scale.")] = None,
    integer: Annotated[list[str] | None, Option(metavar="NAME,NAME", help="Factors that take whole numbers.")] = None,
    block: Annotated[str | None, Option(metavar="NAME", help="A column that labels batches of runs.")] = None,
    standard_error: Annotated[str | None, Option(metavar="NAME", help="A column of each run's standard error.")] = None,
    status: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="A column's value that marks a good run. Repeatable.")
    ] = None,
    step: Annotated[str | None, Option(metavar="NAME", help="A column of time steps; each run's last counts.")] = None,
    fresh: Annotated[Path | None, Option(metavar="FILE", help="The confirm.csv of an earlier fit, filled in.")] = None,
    decimal: Annotated[
        str | None, Option(metavar=".|,", help="The decimal mark, where the file leaves it open.")
    ] = None,
    encoding: Annotated[str, Option(help="The file's text encoding.")] = "utf-8-sig",
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Where the report goes. [default: results/FILE-fit]")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Analyse runs made elsewhere."""
    from rsm.runs.csv_files import write

    result = rsm.fit(
        file,
        options.response(response),
        factors=options.names(factors) or None,
        goal=goal,
        constraints=options.constraints(constraint or []),
        where=where,
        log=options.names(log),
        integer=options.names(integer),
        block=block,
        standard_error=standard_error,
        status=options.status(status) if status else None,
        step=step,
        fresh=fresh,
        decimal=decimal,
        encoding=encoding,
    )
    directory = (out or Path("results", f"{file.stem}-fit")).expanduser()
    directory.mkdir(parents=True, exist_ok=True)
    found = _show(result, directory, as_json)
    if found.to_confirm and not as_json:
        blank = [*result.responses, *filter(None, [standard_error])]
        rows = [[*x.values(), *[None] * len(blank)] for x in found.to_confirm]
        print(f"Runs that would confirm it: {_beside(directory, write([*result.space.declared, *blank], rows))}")
        if result.goal and not block:
            print("Fill in their results, and repeat this command with --fresh and that file.")


def _beside(directory: Path, text: str) -> Path:
    """Write ``confirm.csv``, but never over one with other content: the user may have filled it in."""
    path, number = directory / "confirm.csv", 1
    while path.exists() and path.read_bytes() != text.encode():
        number += 1
        path = directory / f"confirm-{number}.csv"
    path.write_bytes(text.encode())
    return path


def _create(path: Path, text: str) -> None:
    path = path.expanduser()
    if path.exists():
        raise rsm.InputError(f"{path} already exists; choose another name or remove it")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def _show(result: "Result", directory: Path, as_json: bool) -> "Findings":
    """Print the findings first, so that a directory that cannot be written does not withhold them."""
    from rsm.findings.wording import as_text

    found = result.findings
    print(json.dumps(found.as_data(), indent=2, allow_nan=False) if as_json else as_text(found), flush=True)
    path = result.report(directory / "report.html")
    if not as_json:
        print(f"\nReport: {path}")
    return found


def main() -> None:
    """Run the command line. An error that the user can mend is one line, without a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a code page may lack some letter of a name
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except (OSError, ValueError, RuntimeError) as error:
        if not isinstance(error, OSError | rsm.InputError | rsm.StudyError):
            raise
        from rsm.checks import printable

        sys.exit(f"rsm: {printable(str(error))}")
