"""Finding a table's columns and reading them as numbers, without guessing."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from rsm.checks import Array
from rsm.errors import InputError
from rsm.runs.csv_files import name_key, unquoted
from rsm.space.factors import MAX_LEVELS, built_in, is_plain

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "<na>"}
_BOOKKEEPING = re.compile(
    r"(.*[\W_])?(seed|id|index)|(run|std|row|trial|rep|replicate|replication|obs|case|experiment|sample|job)"
    r"([\W_]*(no\.?|nr\.?|num|number|order|id|#))?|no\.?|#|block|batch|unnamed.*|"
)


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
    return f"line {table.index[position]}" if table.index.name == "line" else f"row {position}"


def decimal_mark(table: pd.DataFrame, names: Iterable[str]) -> str:
    """The mark that the text cells use. Where 1,234 could be read both ways, an error."""
    texts = [table[name].astype(str) for name in names if not pd.api.types.is_numeric_dtype(table[name])]
    cells = pd.concat([pd.Series([], dtype=str), *texts], ignore_index=True)
    marked = {mark: cells[cells.str.fullmatch(rf"[-+−]?\d*[{mark}]\d+([eE][-+]?\d+)?")] for mark in ",."}
    plain = {mark: (~found.str.fullmatch(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")).any() for mark, found in marked.items()}
    if plain[","] != plain["."]:
        return "," if plain[","] else "."
    unsure = marked[","] if len(marked[","]) or table.attrs.get("separator") != ";" else marked["."]
    if len(unsure) and not plain[","]:
        raise InputError(
            f"{unsure.iloc[0]!r} could hold a decimal mark or a thousands mark; give --decimal , or --decimal ."
        )
    return "."


def numbers(table: pd.DataFrame, name: str, decimal: str) -> Array:
    """A column as floats, NaN where it is empty. Thousands marks are read only in whole groups of three."""
    column = table[name]
    if pd.api.types.is_numeric_dtype(column):
        return np.asarray(column.to_numpy(float, na_value=np.nan))
    text = column.astype(object).where(column.notna(), "").astype(str).str.strip().str.replace("−", "-")
    other = "," if decimal == "." else "."
    grouped = text.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}([{other}' \u00a0\u202f]\d{{3}})+([{decimal}]\d*)?")
    clean = text.where(~grouped, text.str.replace(f"[{other}' \u00a0\u202f]", "", regex=True))
    clean = clean.where(~clean.str.contains(other, regex=False), "?").str.replace(decimal, ".")
    missing = text.str.casefold().isin(_MISSING)
    if len(bad := np.flatnonzero(pd.to_numeric(clean, errors="coerce").isna() & ~missing)):
        raise InputError(
            f"{place(table, bad[0])}, column {name!r}: {text.iloc[bad[0]]!r} is not a number with the decimal mark "
            f"{decimal!r}; mend or remove that row, or leave the column out with --factors"
        )
    return np.array(clean.where(~missing, "nan").tolist(), dtype=float)


def is_text(table: pd.DataFrame, name: str) -> bool:
    """Whether a column holds words. Where most cells are numbers, the others are mistakes."""
    if pd.api.types.is_numeric_dtype(table[name]):
        return False
    text = table[name].astype(str).str.strip()
    filled = text[~text.str.casefold().isin(_MISSING) & table[name].notna()]
    return len(filled) > 0 and filled.str.fullmatch(r"[-+−]?[\d.,' \u00a0\u202f]+([eE][-+]?\d+)?").mean() < 0.5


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


def suspicion(table: pd.DataFrame, name: str) -> str | None:
    """Why a column does not look like a factor, if it does not."""
    if _BOOKKEEPING.fullmatch(name_key(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))):
        return "a run number, a seed or a label"
    text = table[name].astype(str)
    if is_text(table, name):
        return "a label" if text.nunique() > min(len(text) / 2, MAX_LEVELS) or (text == "").any() else None
    values = pd.to_numeric(text, errors="coerce").to_numpy(float)
    if len(values) >= 6 and (values == np.round(values)).all() and len(set(values)) == len(values):
        if (np.diff(values) == 1).all() and table.shape[1] > 2:
            return "a run number"
        if np.median(values) > 1e6 and np.ptp(values) > 1e6 and (values % 10).any():
            return "a seed"
    return None
