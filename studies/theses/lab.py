"""What both theses' scripts share: the command line, the dask client, intervals, tables and figures."""

import argparse
import contextlib
import functools
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle
import distributed
import numpy as np
from dask.system import CPU_COUNT
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from scipy import stats

import rsm

FIRST_SEED = 2**31  # a study's seeds are all below this, so results are reported on seeds that none has seen
ROUND_SIZE = 20  # with the seed it fixes a study's runs, whatever the cluster


@dataclass(frozen=True)
class Lab:
    """Where a script's runs are made, and where its studies and figures are kept. With no client it is this process."""

    client: distributed.Client | None
    folder: Path

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        """Call `function` on each item. The workers need none of these scripts' files."""
        if self.client is None:
            return list(map(function, items))
        cloudpickle.register_pickle_by_value(package := sys.modules[__package__])
        try:
            calls = [cloudpickle.dumps(functools.partial(function, item)) for item in items]
        finally:
            cloudpickle.unregister_pickle_by_value(package)
        return self.client.gather(self.client.map(lambda call: cloudpickle.loads(call)(), calls, pure=False))

    def run(self, study: rsm.Study, name: str) -> rsm.Result:
        """Run a study, or resume it."""
        where: dict[str, Any] = {"client": self.client} if self.client else {"workers": 0}
        return study.run(self.folder / name, progress=False, **where)

    def save(self, figure: Figure, name: str) -> None:
        """Write a figure, and say where."""
        figure.savefig(path := self.folder / f"{name}.png", dpi=80)
        print(f"\nDrew {path}", flush=True)


def command_line(description: str | None, parts: Iterable[str], sizes: Iterable[str]) -> argparse.ArgumentParser:
    """Start a script's parser."""

    def part(name: str) -> str:
        if name not in parts:
            raise argparse.ArgumentTypeError(f"unknown part {name!r}; choose from {', '.join(parts)}")
        return name

    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", type=part, default=list(parts), help=f"any of {', '.join(parts)}")
    parser.add_argument("--size", choices=list(sizes), default="default")
    parser.add_argument("--out", type=Path, default=Path("results"), help="where studies and figures are kept")
    cluster = parser.add_mutually_exclusive_group()
    cluster.add_argument("--workers", type=int, default=CPU_COUNT, help="on this machine; 0 runs in this process")
    cluster.add_argument("--scheduler", help="the address of a dask scheduler")
    cluster.add_argument("--scheduler-file", help="the file that a dask scheduler wrote")
    return parser


@contextlib.contextmanager
def open_lab(options: argparse.Namespace, name: str, client: distributed.Client | None) -> Iterator[Lab]:
    """Use the caller's `client`, or else the cluster that the options name."""
    (folder := options.out / f"{name}-{options.size}").mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as opened:
        if client is None and (options.scheduler or options.scheduler_file):
            client = opened.enter_context(distributed.Client(options.scheduler, scheduler_file=options.scheduler_file))
        elif client is None and options.workers > 0:
            local = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
            client = opened.enter_context(distributed.Client(n_workers=options.workers, **local))
        print("± is half a 95% interval over seeds. The thesis's figures are in brackets.")
        yield Lab(client, folder)


def fresh_seeds(count: int) -> range:
    """Return the seeds to report on. All comparisons use the same, so differences are taken in pairs."""
    return range(FIRST_SEED, FIRST_SEED + count)


def margin(values: ArrayLike) -> Any:
    """Return half of Student's 95% interval for the mean over the first axis."""
    values = np.asarray(values)
    return stats.t.ppf(0.975, len(values) - 1) * values.std(axis=0, ddof=1) / np.sqrt(len(values))


def estimate(values: ArrayLike, thesis: object = None) -> str:
    """Write a mean, to the second digit of its margin but no further than its own fourth; and the thesis's figure."""
    mean, half = np.mean(values), margin(values)
    scale = max(half, abs(mean) / 100)
    digits = max(0, 1 - int(np.floor(np.log10(scale)))) if scale > 0 else 0
    return f"{mean:z,.{digits}f} ± {half:,.{digits}f}" + ("" if thesis is None else f" ({thesis})")


def gain(values: Any, reference: Any) -> Any:
    """Return the percentage by which each value exceeds its reference."""
    return 100 * (values / reference - 1)


def print_table(title: str, rows: Sequence[Mapping[str, object]]) -> None:
    """Print rows with the same keys as a Markdown table, if there are any."""
    if rows:
        print(f"\n{title}\n")
        for cells in [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)]:
            print(f"| {' | '.join(map(str, cells))} |", flush=True)


def panels(count: int, columns: int) -> tuple[Figure, list[Axes]]:
    """Make a figure with so many panels."""
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure(figsize=(4.4 * columns, 3.3 * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, position + 1) for position in range(count)]


def draw_curves(ax: Axes, title: str, curves: Mapping[str, Any], x: Any = None, xlabel: str = "episode") -> None:
    """Draw the mean of each set of curves, shape (seeds, points), with its 95% band."""
    for label, values in curves.items():
        mean, half = np.mean(values, axis=0), margin(values)
        along = np.arange(len(mean)) if x is None else x
        (line,) = ax.plot(along, mean, label=label, linewidth=1.2)
        ax.fill_between(along, mean - half, mean + half, color=line.get_color(), alpha=0.2, linewidth=0)
    ax.set_title(title, fontsize=10)
    ax.set_xlabel(xlabel)
    if len(curves) > 1:
        ax.legend(frameon=False, fontsize=8, ncols=2 if len(curves) > 5 else 1)
