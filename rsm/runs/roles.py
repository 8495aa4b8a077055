"""What a table's columns are for, where the user has not said. A reading that is not certain is refused."""

import itertools
import re
import unicodedata
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from rsm.checks import option
from rsm.errors import InputError
from rsm.runs import columns
from rsm.runs.csv_files import name_key
from rsm.runs.runs import RESERVED
from rsm.space.factors import MAX_LEVELS

_LABEL = re.compile(
    r"(.* )?(seed|id|index)|(run|std|row|trial|rep|replicate|replication|repetition|obs|case|experiment|sample|job)"
    r"( ?(no|nr|num|number|order|id))?|no|nr|number|block|batch|unnamed.*|"
)
_STEP = re.compile(r"((time|sim) ?)?(step|tick)|epoch|iteration|iter")
_TIME = re.compile(rf"{_STEP.pattern}|(sim(ulation)? ?)?time|t|clock|generation|period|day|week|month|year")
_STATUS, _EXIT = re.compile(r"(.* )?(status|state)"), re.compile(r"(exit|return) ?(code|status)")
_GOOD = {"ok", "okay", "good", "success", "successful", "succeeded", "complete", "completed", "done", "finished"}
_BAD = re.compile(r"fail|error|crash|time(d)? ?out|kill|prun|abort|cancel|abandon|running|waiting|pending")
_FEWEST = 6  # rows, among which a pattern is no coincidence
_UNEXPLAINED = 0.1  # of a column's variance: even a search that homes in leaves more of a factor's
_ROUNDED = 0.015  # of a mixture's total: three shares of 0.33 still add up


def _words(name: object) -> str:
    """``"[runNumber]"`` is ``"run number"``."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).casefold()))


def statuses(
    frame: pd.DataFrame, taken: Sequence[str | None], given: Mapping[str, object] | None
) -> dict[str, set[str]]:
    """The columns that say how each run ended, each with the values that mean well."""
    if given is not None:
        return {
            columns.find(frame, name): set(
                _status_words(pd.Series([*good] if isinstance(good, list | tuple | set) else [good]))
            )
            for name, good in given.items()
        }
    found = {}
    for name in (name for name in frame.columns if name not in taken):
        if _EXIT.fullmatch(_words(name)):
            found[name] = {"0"}
        elif _STATUS.fullmatch(_words(name)):
            values = set(_status_words(frame[columns.find(frame, name)]))
            if values & _GOOD:
                found[name] = _GOOD
            elif all(_BAD.search(value) for value in values - {""}) and "" in values:  # only failures are marked
                found[name] = {""}
            elif "status" in _words(name) or any(map(_BAD.search, values)):
                example = max(sorted(values), key=lambda value: not _BAD.search(value))
                raise InputError(
                    f"column {name!r} has {', '.join(map(repr, sorted(values)[:8]))}; say which marks a good run, "
                    f"as --status {f'{name}={example}'!r} (in Python, status={ {name: example}!r})"
                )
    return found


def _status_words(cells: pd.Series) -> list[str]:
    """Without the class of an enumeration, as in ``TrialState.DONE``, the decimals of a code, or a full stop."""
    texts = cells.astype(object).where(cells.notna(), "")
    plain = (unicodedata.normalize("NFKC", str(text)) for text in texts)
    return [name_key(re.sub(r"^\w+(State|Status)\.|(?<=\d)\.0$|[.!]$", "", text)) for text in plain]


def failures(frame: pd.DataFrame, good: Mapping[str, set[str]]) -> np.ndarray:
    """For each row, what its status says went wrong. It is empty for a good run; an unknown status is never good."""
    messages = np.full(len(frame), "", object)
    for name, values in good.items():
        bad = np.array([word not in values for word in _status_words(frame[name])])
        messages[bad] = [f"{name} is {str(cell)!r}" for cell in frame[name][bad]]
    return messages


def settings_columns(frame: pd.DataFrame, taken: Sequence[str | None]) -> list[str]:
    """The columns not taken, without those whose names mark a label."""
    return [name for name in frame.columns if name not in taken and not _LABEL.fullmatch(_words(name))]


def other_columns(frame: pd.DataFrame, taken: Sequence[str | None]) -> list[str]:
    """The columns not taken, but for the seeds, if they all look like factors."""
    names = [columns.find(frame, name) for name in frame.columns if name not in taken and name_key(name) != "seed"]
    doubts = {name: "a label" if name in RESERVED[2:] else _suspicion(frame, name, names) for name in names}
    for name, doubt in doubts.items():
        if doubt:
            likely = option("factors", [name for name in names if not doubts[name]] or ["NAME", "NAME"])
            batch = f", and {option('block', name)} if it labels batches" * (name_key(name) in ("block", "batch"))
            raise InputError(f"column {name!r} looks like {doubt}, not a factor; name the factors, as {likely}{batch}")
    if not names:
        raise InputError("the table has no column besides the response; add one for each factor")
    return names


def _is_count(cells: pd.Series) -> bool:
    """Whether each of a stretch of whole numbers stands once, in any order."""
    values = np.sort(pd.to_numeric(cells.astype(str), errors="coerce").to_numpy(float))
    return len(values) >= _FEWEST and values[0] % 1 == 0 and bool((np.diff(values) == 1).all())


def _suspicion(frame: pd.DataFrame, name: str, names: list[str]) -> str | None:
    """Why a column does not look like a factor, if it does not."""
    if _LABEL.fullmatch(_words(name)):
        return "a run number, a seed or a label"
    text = frame[name].astype(str)
    if columns.is_text(frame, name):
        return "a label" if text.nunique() > min(len(text) / 2, MAX_LEVELS) or (text == "").any() else None
    values = pd.to_numeric(text, errors="coerce").to_numpy(float)
    if names[1:] and _is_count(text):  # every column of a Latin hypercube may be a count, but out of order
        return "a run number" if (np.diff(values) == 1).all() or sum(_is_count(frame[n]) for n in names) == 1 else None
    is_distinct = len(values) >= _FEWEST and (values == np.round(values)).all() and len(set(values)) == len(values)
    is_huge = is_distinct and np.median(values) > 1e6 and np.ptp(values) > 1e6
    return "a seed" if is_huge and (values % 10).any() else None


def _runs_of(frame: pd.DataFrame, factors: Sequence[str]) -> pd.Series:
    """A number for each row, which those of one setting and one label share."""
    labels = [name for name in frame.columns if _LABEL.fullmatch(_words(name)) and not frame[name].is_unique]
    keys = frame[list(dict.fromkeys([*factors, *labels]))].assign(**{"": 0}).astype(str)
    return keys.groupby(list(keys.columns), dropna=False).ngroup()


def check_rows_are_runs(
    frame: pd.DataFrame, factors: Sequence[str], guessed: bool, taken: Sequence[str | None]
) -> None:
    """Refuse rows that are the time steps of runs: a clock that goes through the same values at each setting.

    A column that the user calls a factor is one. A ``guessed`` one is suspect only if a step or a run has a name.
    """
    has_run_number = any(
        _LABEL.fullmatch(_words(name)) and _words(name) not in ("block", "batch", "seed") for name in frame
    )
    for name in (name for name in frame.columns if name not in taken and _TIME.fullmatch(_words(name))):
        if name in factors and not (guessed and (has_run_number or _STEP.fullmatch(_words(name)))):
            continue
        clock = frame[columns.find(frame, name)].astype(str)
        readings = clock.groupby(_runs_of(frame, [factor for factor in factors if factor != name]))
        is_shared = clock.duplicated(keep=False).mean() > 0.5
        if is_shared and readings.nunique().median() >= 2 and (guessed or _starts_alike(readings)):
            raise InputError(
                f"rows that differ only in {name!r} look like the time steps of one run; keep each run's last with "
                f"{option('step', name)}, or if they are separate runs, name it among the factors or remove it"
            )


def _starts_alike(readings: "pd.api.typing.SeriesGroupBy") -> bool:
    """A run's duration may repeat too, but only a clock has one reading in every run."""
    return bool(set.intersection(*map(set, readings.unique())))


def last_steps(frame: pd.DataFrame, factors: Sequence[str], steps: np.ndarray) -> np.ndarray:
    """A mask of each run's last row. Where no label tells runs apart, a step that does not rise begins the next."""
    clock, runs = pd.Series(steps, frame.index), _runs_of(frame, factors)
    by_run = clock.groupby(runs)
    is_one_run = by_run.transform("nunique") == by_run.transform("size")
    return np.where(is_one_run, clock == by_run.transform("max"), ~(by_run.shift(-1) > clock))


def mixtures(settings: Mapping[str, np.ndarray]) -> list[tuple[list[str], int]]:
    """Groups of columns that add to 1 or to 100 in every row, each with that total."""
    found = []
    for total in (1, 100):
        shares = {n: v / total for n, v in settings.items() if v.dtype != object and 0 <= v.min() <= v.max() <= total}
        table = np.array(list(shares.values())).T
        if len(shares) < 2 or len(table) <= len(shares):
            continue
        _, sizes, directions = np.linalg.svd(table - table.mean(0), full_matrices=False)
        constant = directions[sizes < _ROUNDED / 2 * np.sqrt(len(table))]
        group = connected_components(np.abs(constant.T @ constant) > 0.5 / len(shares))[1]
        for members in (group == label for label in np.unique(group)):
            if members.sum() > 1 and np.abs(table[:, members].sum(1) - 1).max() < _ROUNDED:
                found.append((np.compress(members, list(shares)).tolist(), total))
    return found


def check_no_copies(settings: Mapping[str, np.ndarray], mixed: Sequence[str]) -> None:
    """Refuse two columns that say the same, as a factor's coded and natural values do."""
    ranks = {
        n: np.unique(v.astype(str) if v.dtype == object else v, return_inverse=True)[1] for n, v in settings.items()
    }
    for (first, one), (second, other) in itertools.combinations(ranks.items(), 2):
        if len(one) < _FEWEST or one.max() != other.max() or {first, second} <= set(mixed):
            continue
        is_text = object in (settings[first].dtype, settings[second].dtype)
        paired = is_text and len(np.unique(one * len(one) + other)) == one.max() + 1
        if paired or (one == other).all() or (one == other.max() - other).all():
            spread = {
                name: 0 if settings[name].dtype == object else np.abs(settings[name]).max() for name in (first, second)
            }
            coded = min(spread, key=lambda name: abs(spread[name] - 1))
            raise InputError(
                f"columns {first!r} and {second!r} move together, as two codings of one factor do; name the factors "
                f"with one of them, as {option('factors', [name for name in settings if name != coded])}"
            )


def check_no_results(settings: Mapping[str, np.ndarray]) -> None:
    """Refuse a column that differs between the replicates of the others, and that they largely decide.

    A design varies its factors independently of each other, so that is another response (one-way analysis of variance).
    """
    table = pd.DataFrame(settings)
    unlike = [name for name in table if table[name].dtype == float and table[name].nunique() > len(table) / 2]
    if not (others := [name for name in settings if name not in unlike]):
        return
    replicates = table.groupby(others)
    between, within = replicates.ngroups - 1, len(table) - replicates.ngroups
    for name in unlike if between > 0 and within >= _FEWEST else []:
        unexplained = np.square(table[name] - replicates[name].transform("mean")).sum() / within / table[name].var()
        if unexplained < _UNEXPLAINED:
            raise InputError(
                f"column {name!r} follows the other columns, with some scatter, so it looks like a result and not a "
                f"factor; name the factors, as {option('factors', others)}"
            )
