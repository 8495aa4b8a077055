"""The runs that a study starts from: a table's, a result's, or those of another study's directory."""

import os
from dataclasses import replace
from typing import Any

from rsm.errors import InputError
from rsm.result import Result
from rsm.runs import tables
from rsm.runs.runs import EARLIER, Run
from rsm.space.space import Space
from rsm.study.definition import named
from rsm.study.results import load


def earlier_runs(source: Any, space: Space, responses: list[str]) -> list[Run]:
    """A study's runs keep their numbers, from which seeds are made, so that no later run meets the same luck."""
    if isinstance(source, str | os.PathLike) and os.path.isdir(os.path.expanduser(source)):
        source = load(source)
    if not isinstance(source, Result):
        return tables.runs_in(source, space, responses)
    if lacking := [name for name in space.names if name not in source.space.declared]:
        raise InputError(f"the earlier runs have no factor {lacking[0]!r}; give a table with its value in a column")
    if unknown := [name for name in source.space.declared if name not in space.declared]:
        raise InputError(f"the earlier runs also set {unknown[0]!r}; give this study its range, or one fixed value")
    runs = [named(replace(run, round=EARLIER), responses[0]) for run in source.all_runs.rows]
    returned = {name for run in runs if run.status == "ok" for name in run.responses}
    if missing := [name for name in responses if name not in returned]:
        theirs = ", ".join(map(repr, sorted(returned))) or "none"
        raise InputError(f"the earlier runs have no response {missing[0]!r}; they have {theirs}. Name one of those")
    return runs
