"""`rsm.fit`: the findings of runs made elsewhere."""

import json
import keyword
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from rsm.analysis.fresh import with_fresh
from rsm.checks import check_choice, option
from rsm.errors import InputError
from rsm.goals.knowledge import Constraints
from rsm.goals.optimise import SIGNS
from rsm.observe.sites import check_shared_seeds, collapse
from rsm.planning.problem import GOALS
from rsm.planning.question import checked_constraints, checked_objectives
from rsm.result import Result
from rsm.runs import columns, roles, tables
from rsm.runs.runs import Runs, check_names
from rsm.space.coding import Coding, Factors, declarations
from rsm.space.space import Space


def fit(
    table: Any,
    response: str | Mapping[str, str],
    *,
    factors: Sequence[str] | Factors | None = None,
    goal: str | None = None,
    constraints: Constraints | None = None,
    where: str | Sequence[str] | None = None,
    log: Sequence[str] = (),
    integer: Sequence[str] = (),
    block: str | None = None,
    standard_error: str | None = None,
    status: Mapping[str, Any] | None = None,
    step: str | None = None,
    fresh: Any = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
) -> Result:
    """Analyse runs made elsewhere, or another response of `Result.runs`.

    Parameters
    ----------
    table
        A DataFrame, a Dataset, a mapping of columns, or the path of a CSV, Excel or Parquet file. One row is one run.
    response
        The column to model, or a mapping of up to four columns to their goals. A run in which one is empty
        counts as failed.
    factors
        Column names, or a mapping as a `Study` takes it. The default is a study's own factors, or else every other
        column. A column of text is a choice, and columns that add to 1 are a mixture.
    goal
        ``"minimize"``, ``"maximize"``, or ``None`` for both extremes.
    constraints, where
        As for a `Study`: bounds on the means of other columns, and rules that the answer must keep to.
    log, integer
        The factors that have a log scale, and those that take whole numbers.
    block
        A column that labels batches of runs which may differ by a constant. Results are for the first label in order.
    standard_error
        The column that holds each run's own standard error of the (first) response.
    status
        A column that says how runs ended, and the value or values that mean well, as ``{"exit": 0}``. The default
        knows the usual names and words.
    step
        A column of time steps, where each run has several rows. Only its last one counts.
    fresh
        A second table, of runs made since at the recommended settings. The answer's figures then come from those.
    decimal, encoding
        For a CSV file: its decimal mark, where the numbers leave that open, and its encoding.
    """
    further: dict[str, str] = {}
    if isinstance(response, Mapping):
        response, goal, further = checked_objectives(response, goal is not None)
    check_choice("goal", goal, (None, *GOALS))
    check_choice("decimal", decimal, (None, ".", ","))
    bounds = checked_constraints(constraints or {}, response, goal)
    if fresh is not None and goal not in SIGNS:
        raise InputError(f"fresh runs confirm a best setting; say which is best, as {option('goal', 'minimize')}")
    if fresh is not None and block:
        raise InputError("with blocks, fresh runs are a batch whose offset is unknown; add them to the table as one")
    if factors is None and "factors" in getattr(table, "attrs", {}):
        factors = declarations(json.loads(table.attrs["factors"]))
        where = json.loads(table.attrs.get("where", "[]")) if where is None else where
    frame = tables.as_frame(table, response, encoding)
    target, block = columns.find(frame, response), block and columns.find(frame, block)
    further = {columns.find(frame, name): its_goal for name, its_goal in further.items()}
    bounds = {columns.find(frame, name): pair for name, pair in bounds.items()}
    standard_error, step = (name and columns.find(frame, name) for name in (standard_error, step))
    responses = [target, *further, *bounds, *filter(None, [standard_error])]
    frame, declared, failures, notes = _rows_as_runs(frame, factors, [*responses, block, step], status, step, decimal)
    check_names(list(declared), responses)
    settings, values = tables.read(frame, declared, responses, decimal, failures)
    if standard_error:
        _check_errors(frame, standard_error, values[standard_error], np.isfinite(values[target]))
    good = np.isfinite(list(values.values())).all(0)
    if not good.any():
        raise InputError(f"no run has a value for {' and '.join(map(repr, values))}; fill in that column")
    rules = tables.listed(where or ())
    if not isinstance(factors, Mapping):
        varying = {name: column for name, column in settings.items() if len(set(column[good])) > 1}
        declared = _spanned(frame, varying, log, integer)
        notes += [f"{name} never varies, so it is left out." for name in settings if name not in varying]
        mixtures = roles.mixtures(varying)
        if factors is None:
            roles.check_no_copies(varying, [name for parts, _ in mixtures for name in parts])
            roles.check_no_results(varying)
        for parts, total in mixtures if not any("==" in str(rule) for rule in rules) else []:
            rules.append(f"{' + '.join(map(_in_a_rule, parts))} == {total}")
            notes.append(f"{', '.join(parts)} add to {total} in every row, so they are taken as a mixture.")
    elif log or integer:
        raise InputError("these factors come with their scales; drop log= and integer=, or list factors by name")
    space = Space(declared, rules)
    for name, axis in space.axes.items():
        if axis.scale.log and len(bad := np.flatnonzero(settings[name] <= 0)):
            raise InputError(f"{columns.place(frame, bad[0])}: log factor {name!r} needs a value > 0")
    runs = Runs(space, tables.as_rows(frame, space, settings, values, failures))
    if not (good := runs.good(target)).any():
        raise InputError("no run with a result has the levels and fixed values that the factors name; check those")
    sites = collapse(runs.points[good], runs.values(target)[good])  # refuses too many sites before any slow work
    check_shared_seeds(sites, None if standard_error else runs.seeds[good])
    seeds = runs.seeds[good & (runs.seeds >= 0)]
    if standard_error and len(np.unique(seeds)) < len(seeds):
        notes.append("With standard errors given, runs that share a seed are taken as independent.")
    result_of = partial(
        Result,
        response=target,
        goal=goal,
        constraints=bounds,
        further=further,
        standard_error=standard_error,
        blocks=_blocks(frame, block) if block else None,
        notes=notes,
        place=partial(_place, frame),
    )
    if fresh is None:
        return result_of(runs)
    try:
        runs, confirming = with_fresh(result_of(runs), tables.runs_in(fresh, space, responses, decimal, encoding))
    except InputError as error:
        raise InputError(f"the fresh runs: {error}") from None
    return result_of(runs, fresh=confirming)


def _place(frame: pd.DataFrame, row: int) -> str:
    return columns.place(frame, row) if row < len(frame) else f"fresh run {row - len(frame) + 1}"


def _rows_as_runs(
    frame: pd.DataFrame,
    factors: Any,
    taken: list[str | None],
    status: Mapping[str, Any] | None,
    step: str | None,
    decimal: str | None,
) -> tuple[pd.DataFrame, dict[str, Any], np.ndarray, list[str]]:
    """One row for each run that has a setting; the factors by column; what went wrong in each row; and notes."""
    declared = _declared(frame, factors)
    statuses = roles.statuses(frame, [*taken, *declared], status)
    names = [name for name in frame.columns if name in declared] or roles.settings_columns(frame, [*taken, *statuses])
    if step:
        clock = columns.numbers(frame, step, decimal or columns.decimal_mark(frame, [step]))
        frame = frame[roles.last_steps(frame, names, clock)]
    else:
        roles.check_rows_are_runs(frame, names, factors is None, taken)
    if factors is None:
        declared = dict.fromkeys(roles.other_columns(frame, [*taken, *statuses]))
    failures = roles.failures(frame, statuses)
    if (failures != "").all():
        raise InputError(f"no run ended well: {failures[0]}; say what does with --status (in Python, status=)")
    is_blank = frame[names].isna() | (frame[names].astype(object) == "")
    unset = (failures != "") & is_blank.any(axis=1).to_numpy()
    notes = [f"Failed runs that lack their settings are left out: {unset.sum():,}."] * bool(unset.any())
    return frame[~unset], declared, failures[~unset], notes


def _spanned(frame: pd.DataFrame, varying: tables.Columns, log: Any, integer: Any) -> dict[str, Any]:
    """A factor for each column, over its values."""
    if not varying:
        raise InputError("no factor varies between the runs that have a result; add runs at other settings")
    logged, whole = ({columns.find(frame, name) for name in tables.listed(names)} for names in (log, integer))
    return {
        name: tables.spanning(frame, name, column, name in logged, name in whole) for name, column in varying.items()
    }


def _in_a_rule(name: str) -> str:
    return name if name.isascii() and name.isidentifier() and not keyword.iskeyword(name) else f"`{name}`"


def _check_errors(frame: pd.DataFrame, name: str, errors: np.ndarray, needed: np.ndarray) -> None:
    if len(bad := np.flatnonzero(needed & ~(np.isfinite(errors) & (errors >= 0)))):
        raise InputError(
            f"{columns.place(frame, bad[0])}, column {name!r}: a standard error must be 0 or more, got {errors[bad[0]]}"
        )


def _declared(frame: pd.DataFrame, factors: Any) -> dict[str, Any]:
    """By column. ``None`` stands for a factor that is to span its column."""
    given: dict[str, Any]
    if isinstance(factors, Mapping):
        coding = Coding(factors)
        names = [name if name in coding.fixed else columns.find(frame, name) for name in factors]
        given = dict(zip(names, coding.declared.values(), strict=True))
    else:
        chosen = [] if factors is None else tables.listed(factors)
        given = dict.fromkeys(names := [columns.find(frame, name) for name in chosen])
    if len(given) < len(names):
        raise InputError(f"a factor is named twice in {', '.join(names)}; name each once")
    return given


def _blocks(frame: pd.DataFrame, column: str) -> np.ndarray:
    empty = np.flatnonzero(frame[column].isna() | (frame[column] == ""))
    if len(empty):
        raise InputError(f"{columns.place(frame, empty[0])}, column {column!r}: the block is empty; give every run one")
    return frame[column].astype(str).to_numpy(str)
