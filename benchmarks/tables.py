"""Each benchmark writes its own table in docs/benchmarks.md, between two comments that bear its name.

Peers do not change with rsm, and take most of the time. So their columns stay as the page has them, unless a benchmark
is run with ``--peers``.
"""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from versions import ROOT

PAGE = ROOT / "docs" / "benchmarks.md"
WITH_PEERS = "--peers" in sys.argv
ARGUMENTS = [argument for argument in sys.argv[1:] if argument != "--peers"]


def _around(name: str, page: Path = PAGE) -> tuple[str, str, str]:
    """The page before a table, the table, and the page after it."""
    opening, closing = f"<!-- {name} -->\n", f"<!-- end of {name} -->"
    before, rest = page.read_text(encoding="utf-8").split(opening)
    table, after = rest.split(closing)
    return before + opening, table, closing + after


def published(name: str) -> dict[str, dict[str, str]]:
    """A table's cells, by each row's first cell and then by heading."""
    header, _, *rows = (
        [cell.strip() for cell in line.split("|")[1:-1]] for line in _around(name)[1].strip().split("\n")
    )
    return {row[0]: dict(zip(header, row, strict=True)) for row in rows}


def publish(
    name: str, header: Sequence[str], rows: Iterable[Sequence[object]], write: bool = True, page: Path = PAGE
) -> None:
    """Print a table, and ``write`` it on the page. Benchmarks do that only at the size that the page describes."""
    first, *others = ("| " + " | ".join(map(str, row)) + " |" for row in (header, *rows))
    table = "\n".join([first, "|---" * len(header) + "|", *others])
    print(table, flush=True)
    if write:
        before, _, after = _around(name, page)
        page.write_text(f"{before}\n{table}\n\n{after}", encoding="utf-8")
