"""Tables of runs as people save them, and as we write them."""

import csv
import io
import os
import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from rsm.errors import InputError

MAX_BYTES = 50_000_000
_HEADER_LINES = 50
_SEPARATORS = ",;\t|"
_FORMULA = ("=", "+", "-", "@", "\t", "\r")


def name_key(name: object) -> str:
    """A column's name without what does not tell names apart: case, spacing, and a spreadsheet's leading quote."""
    return " ".join(str(name).split()).lstrip("'").casefold()


def read(path: str | os.PathLike[str], response: str, encoding: str = "utf-8-sig") -> pd.DataFrame:
    """The cells as text, indexed by line number. The header is the first line with a cell that names ``response``."""
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InputError(
                f"{path} is past the limit of {MAX_BYTES // 10**6} MB; keep only the columns and runs needed"
            )
        text = io.TextIOWrapper(io.BytesIO(content), encoding=encoding).read()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (UnicodeError, LookupError):
        text = "\0"
    if "\0" in text:
        raise InputError(f"{path} is not {encoding} text; save it as CSV UTF-8, or give --encoding (cp1252, utf-16, …)")
    start, separator = _header(text.split("\n", _HEADER_LINES)[:_HEADER_LINES], response, Path(path).name)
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
    cells = cells.fillna("").apply(lambda column: column.str.strip())
    cells.index = pd.RangeIndex(start + 1, start + 1 + len(cells), name="line")
    cells = cells.loc[(cells != "").any(axis=1), (cells != "").any(axis=0)]
    table = cells.iloc[1:].set_axis(cells.iloc[0].tolist(), axis=1)
    table.attrs["separator"] = separator
    return table


def _header(lines: list[str], response: str, name: str) -> tuple[int, str]:
    widest: list[str] = []
    for number, line in enumerate(lines):
        for separator in _SEPARATORS:
            cells = [
                cell
                for cell in next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True), [])
                if cell.strip()
            ]
            if len(cells) >= 2 and name_key(response) in map(name_key, cells):
                return number, separator
            widest = max(widest, cells, key=len)
    if len(widest) < 2:
        raise InputError(
            f"{name} holds no table; it needs a header and columns separated by commas, semicolons or tabs"
        )
    raise InputError(f"{name} has no column {response!r}; give --response one of {', '.join(map(repr, widest[:40]))}")


def _is_formula(cell: object) -> bool:
    return isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA)


def unquoted(cell: str) -> str:
    """Without the quote that kept a spreadsheet from running it."""
    return cell[1:] if cell.startswith("'") and _is_formula(cell[1:]) else cell


def write(names: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    """CSV text. Text that a spreadsheet would run as a formula gets a leading quote, which `unquoted` takes off."""
    header, *cells = ([f"'{cell}" if _is_formula(cell) else cell for cell in row] for row in [names, *rows])
    return str(pd.DataFrame(cells, columns=header, dtype=object).to_csv(index=False, lineterminator="\n"))
