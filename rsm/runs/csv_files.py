"""Tables of runs as people save them, and as we write them."""

import csv
import io
import os
import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from rsm.checks import option
from rsm.errors import InputError

MAX_BYTES = 50_000_000
HEADER_LINES, _LONGEST_HEADER = 50, 100_000
_SEPARATORS = ",;\t|"
_FORMULA = ("=", "+", "-", "@", "\t", "\r")


def name_key(name: object) -> str:
    """A column's name without what does not tell names apart: case, spacing, and a spreadsheet's leading quote."""
    return " ".join(str(name).split()).lstrip("'").casefold()


def content_of(path: str | os.PathLike[str]) -> io.BytesIO:
    """Of a file within the limit."""
    try:
        with open(os.path.expanduser(path), "rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is past the limit of {MAX_BYTES // 10**6} MB; keep only the columns and runs needed")
    return io.BytesIO(content)


def read(path: str | os.PathLike[str], response: str, encoding: str = "utf-8-sig") -> pd.DataFrame:
    """The cells as text, indexed by line number. The header is the first line with a cell that names ``response``."""
    content = content_of(path)
    try:
        text = io.TextIOWrapper(content, encoding=encoding).read()
    except (UnicodeError, LookupError):
        text = "\0"
    if "\0" in text:
        way = option("encoding", "cp1252")
        raise InputError(f"{path} is not {encoding} text; save it as CSV UTF-8, or name its encoding, as {way}")
    start, separator = _header(text.split("\n", HEADER_LINES)[:HEADER_LINES], response, Path(path).name)
    try:
        cells = pd.read_csv(
            io.StringIO(text.split("\n", start)[-1]),
            sep=separator,
            header=None,
            dtype=str,
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=separator != "\t",
        )
    except pd.errors.ParserError as error:
        cause = re.sub(
            r"(?<=line )\d+", lambda line: str(int(line[0]) + start), str(error).split("error: ")[-1].strip()
        )
        raise InputError(
            f"{path}: {cause}; give every row the header's columns, and quote numbers with commas"
        ) from None
    table = below_header(cells, start + 1, "line")
    table.attrs["separator"] = separator
    return table


def below_header(cells: pd.DataFrame, first: int, word: str) -> pd.DataFrame:
    """Text cells whose top row is the header, without empty rows and columns, indexed as their owner counts them."""
    cells = cells.fillna("").apply(lambda column: column.str.strip())
    cells.index = pd.RangeIndex(first, first + len(cells), name=word)
    cells = cells.loc[(cells != "").any(axis=1), (cells != "").any(axis=0)]
    return cells.iloc[1:].set_axis(cells.iloc[0].tolist(), axis=1)


def _header(lines: list[str], response: str, name: str) -> tuple[int, str]:
    widest: list[str] = []
    for number, line in enumerate(lines):
        for separator in _SEPARATORS:
            cells = [
                cell
                for cell in next(csv.reader([line[:_LONGEST_HEADER]], delimiter=separator, skipinitialspace=True), [])
                if cell.strip()
            ]
            if len(cells) >= 2 and name_key(response) in map(name_key, cells):
                return number, separator
            widest = max(widest, cells, key=len)
    for number, line in enumerate(lines, 1):
        parts = re.split(f"[{_SEPARATORS}]", line.strip(f" {_SEPARATORS}").replace('"', ""))
        if line.startswith('"') and parts[1:] and name_key(response) in map(name_key, parts):
            raise InputError(
                f"{name}, line {number}: the whole line is wrapped in quotes, as a spreadsheet saves a table that it "
                "opened as one column; use the original file, or split it with Text to Columns and save it again"
            )
    if len(widest) < 2:
        raise InputError(
            f"{name} holds no table; it needs a header and columns separated by commas, semicolons or tabs"
        )
    raise InputError(
        f"{name} has no column {response!r}; "
        f"give --response (in Python, response=) one of {', '.join(map(repr, widest[:40]))}"
    )


def _is_formula(cell: object) -> bool:
    return isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA)


def unquoted(cell: str) -> str:
    """Without the quote that kept a spreadsheet from running it."""
    return cell[1:] if cell.startswith("'") and _is_formula(cell[1:]) else cell


def write(names: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    """CSV text. Text that a spreadsheet would run as a formula gets a leading quote, which `unquoted` takes off."""
    header, *cells = ([f"'{cell}" if _is_formula(cell) else cell for cell in row] for row in [names, *rows])
    return str(pd.DataFrame(cells, columns=header, dtype=object).to_csv(index=False, lineterminator="\n"))
