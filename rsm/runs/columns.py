"""Finding a table's columns and reading them as numbers, without guessing."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from rsm.checks import Array, option
from rsm.errors import InputError
from rsm.runs.csv_files import name_key, unquoted
from rsm.space.factors import built_in, is_plain

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "<na>"}
_SPACES = "' \u00a0\u202f"  # that group thousands


def find(table: pd.DataFrame, name: str) -> str:
    """The column with this name, exactly or else but for case and spacing."""
    columns = list(table.columns)
    found = [c for c in columns if c == name] or [c for c in columns if name_key(c) == name_key(name)]
    if len(found) > 1:
        raise InputError(f"{len(found)} columns are named {name!r}; rename all but one")
    if not found:
        raise InputError(f"there is no column {name!r}; choose from {', '.join(map(repr, columns))}")
    return str(found[0])


def place(table: pd.DataFrame, position: int) -> str:
    """A row as its owner would look for it."""
    return f"{table.index.name} {table.index[position]}"


def decimal_mark(table: pd.DataFrame, names: Iterable[str]) -> str:
    """The mark that the text cells use.

    A number such as 1.250 could be read both ways. It is taken for thousands only if the other mark is the usual one
    with the file's separator, and fills most of a column, so that no stray cell decides.
    """
    texts = {name: table[name].astype(str) for name in names if not pd.api.types.is_numeric_dtype(table[name])}
    usual, unusual = ",." if table.attrs.get("separator") == ";" else ".,"
    sure: dict[str, str] = {}
    unsure: dict[str, str] = {}
    is_common = False
    for (name, cells), mark in itertools.product(texts.items(), ",."):
        marked = cells.str.fullmatch(rf"[-+−]?\d*[{mark}]\d+([eE][-+]?\d+)?", na=False).to_numpy(bool)
        grouped = cells.str.fullmatch(rf"[-+−]?[1-9]\d{{0,2}}[{mark}]\d{{3}}", na=False).to_numpy(bool)
        for found, rows in ((sure, marked & ~grouped), (unsure, grouped)):
            if rows.any():
                row = int(rows.argmax())
                found.setdefault(mark, f"{place(table, row)}, column {name!r}: {cells.iloc[row]!r}")
        is_common |= mark == usual and (marked & ~grouped).any() and marked.sum() > max(len(cells) / 2, 1)
    ways = f"give {option('decimal', ',')} or {option('decimal', '.')}"
    if len(sure) == 2:
        raise InputError(f"{sure[',']} has a decimal comma, but {sure['.']} a point; mend one of them")
    for mark, other in (",.", ".,"):
        if mark in sure and other in unsure and not (mark == usual and is_common):
            raise InputError(
                f"{sure[mark]} has the decimal mark {mark!r}, but {unsure[other]} may not; mend one, or {ways}"
            )
        if mark in sure:
            return mark
    if doubt := unsure.get(",") or unsure.get(unusual):
        raise InputError(f"{doubt} could hold a decimal mark or a thousands mark; {ways}")
    return "."


def numbers(table: pd.DataFrame, name: str, decimal: str) -> Array:
    """A column as floats, NaN where it is empty. Thousands marks are read only in whole groups of three."""
    column = table[name]
    if pd.api.types.is_numeric_dtype(column):
        return np.asarray(column.to_numpy(float, na_value=np.nan))
    text = column.astype(object).where(column.notna(), "").astype(str).str.strip().str.replace("−", "-")
    other = "," if decimal == "." else "."
    grouped = text.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}([{other}{_SPACES}]\d{{3}})+([{decimal}]\d*)?")
    clean = text.where(~grouped, text.str.replace(f"[{other}{_SPACES}]", "", regex=True))
    clean = clean.where(~clean.str.contains(other, regex=False), "?").str.replace(decimal, ".")
    missing = text.str.casefold().isin(_MISSING)
    if len(bad := np.flatnonzero(pd.to_numeric(clean, errors="coerce").isna() & ~missing)):
        raise InputError(
            f"{place(table, bad[0])}, column {name!r}: {text.iloc[bad[0]]!r} is not a number with the decimal mark "
            f"{decimal!r}; mend or remove that row, or leave the column out with --factors (in Python, factors=)"
        )
    return np.array(clean.where(~missing, "nan").tolist(), dtype=float)


def is_text(table: pd.DataFrame, name: str) -> bool:
    """Whether a column holds words. Where most cells are numbers, the others are mistakes."""
    if pd.api.types.is_numeric_dtype(table[name]):
        return False
    text = table[name].astype(str).str.strip()
    filled = text[~text.str.casefold().isin(_MISSING) & table[name].notna()]
    return len(filled) > 0 and filled.str.fullmatch(rf"[-+−]?[\d.,{_SPACES}]+([eE][-+]?\d+)?").mean() < 0.5


def labels(table: pd.DataFrame, name: str, levels: Sequence[Any], decimal: str) -> list[Any]:
    """A column's cells, each as the one of ``levels`` that it stands for, or else as it is."""
    cells = table[name].astype(object).where(table[name].notna(), "").tolist()
    cells = [built_in(cell) if is_plain(cell) else str(cell) for cell in cells]
    meanings = {cell: _level(cell, levels, decimal) for cell in set(cells)}
    if "" in meanings and meanings[""] not in levels:
        raise InputError(f"{place(table, cells.index(''))}, column {name!r}: no value; fill in or remove that row")
    return [meanings[cell] for cell in cells]


def _level(cell: Any, levels: Sequence[Any], decimal: str) -> Any:
    """A file holds text, and a spreadsheet may have changed its case or the digits of a number."""
    text = unquoted(str(cell).strip()).strip()
    number = pd.to_numeric(text.replace(decimal, "."), errors="coerce")
    for matches in (
        [level for level in levels if level == cell or str(level).strip() == text or (level is None and not text)],
        [level for level in levels if not isinstance(level, str) and level == number],
        [level for level in levels if name_key(level) == name_key(text)],
    ):
        if len(matches) == 1:
            return matches[0]
    return text if isinstance(cell, str) else cell
