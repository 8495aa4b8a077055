"""Tables of runs in Excel workbooks and Parquet files."""

import os

import pandas as pd

from rsm.errors import InputError
from rsm.runs.csv_files import HEADER_LINES, below_header, content_of, name_key

WORKBOOKS, PARQUET = (".xlsx", ".xlsm", ".xls", ".ods"), (".parquet", ".pq")


def read_workbook(path: str | os.PathLike[str], response: str) -> pd.DataFrame:
    """The cells as text, indexed by row number, from the one sheet that has a header which names ``response``."""
    from python_calamine import CalamineError

    try:
        sheets = pd.read_excel(content_of(path), None, header=None, dtype=str, na_filter=False, engine="calamine")
    except CalamineError as error:
        raise InputError(f"cannot read {path} as a workbook ({error}); save it again, or as CSV") from None
    tables = {}
    for name, cells in sheets.items():
        top = cells[:HEADER_LINES].map(name_key)
        headers = top.index[(top == name_key(response)).any(axis=1) & ((top != "").sum(axis=1) >= 2)]
        if len(headers):
            tables[name] = below_header(cells[headers[0] :], headers[0] + 1, "row")
    if len(tables) > 1:
        raise InputError(
            f"the sheets {' and '.join(map(repr, tables))} of {path} each have a column {response!r}; "
            "save one on its own (in Python, pass pandas.read_excel(path, sheet))"
        )
    if not tables:
        raise InputError(
            f"no sheet of {path} has a column {response!r}; name one with --response (in Python, response=)"
        )
    return next(iter(tables.values()))


def read_parquet(path: str | os.PathLike[str]) -> pd.DataFrame:
    """With the types that it stores."""
    from pyarrow import ArrowException

    try:
        return pd.read_parquet(content_of(path))
    except (ArrowException, OSError) as error:
        raise InputError(f"cannot read {path} as Parquet: {error}") from None
