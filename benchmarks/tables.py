"""Each benchmark writes its own table in docs/benchmarks.md, between two comments that bear its name."""

from collections.abc import Iterable, Sequence

from versions import ROOT

PAGE = ROOT / "docs" / "benchmarks.md"


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def publish(name: str, header: Sequence[str], rows: Iterable[Sequence[object]], write: bool = True) -> None:
    """Print a table, and ``write`` it on the page. Benchmarks do that only at the size that the page describes."""
    table = markdown(header, rows)
    print(table, flush=True)
    if write:
        opening, closing = f"<!-- {name} -->\n", f"\n<!-- end of {name} -->"
        before, rest = PAGE.read_text(encoding="utf-8").split(opening)
        PAGE.write_text(before + opening + table + closing + rest.split(closing)[1], encoding="utf-8")
