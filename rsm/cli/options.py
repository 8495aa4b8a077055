"""Factors, objectives and constraints as the command line spells them."""

import contextlib
import csv
import json
import math
import re
from typing import Any

import rsm


def names(options: list[str] | None) -> list[str]:
    """From options that each list some, with commas between."""
    return [name.strip() for option in options or [] for name in option.split(",") if name.strip()]


def factor(text: str) -> tuple[str, Any]:
    """A range, a choice or a fixed value. A level with a comma or a colon stands in double quotes."""
    name, _, values = text.partition("=")
    try:
        if found := re.fullmatch(r'(.+)=([^:=,"]+):([^:=,"]+)((?::log|:integer)*)', text):
            name, low, high, flags = found.groups()
            return name, rsm.Factor(float(low), float(high), log="log" in flags, integer="integer" in flags)
        listed = values.removesuffix(":ordered")
        if name and listed and ":" not in re.sub(r'"[^"]*"', "", listed):
            levels = list(map(_value, next(csv.reader([listed]))))
            return name, rsm.Choice(levels, ordered=listed != values) if levels[1:] else levels[0]
    except ValueError as error:
        raise rsm.InputError(f"factor {name!r}: {error}") from None
    raise rsm.InputError(
        f"cannot read the factor {text!r}; write it as rate=0.1:10, rate=0.1:10:log, n=1:9:integer or rule=fifo,lifo"
    )


def _value(text: str) -> Any:
    """A number, if it would be written the same again."""
    with contextlib.suppress(ValueError):
        if isinstance(number := json.loads(text), int | float) and str(number) == text and math.isfinite(number):
            return number
    return text


def response(options: list[str]) -> str | dict[str, str]:
    """One name, or each objective's goal."""
    goals = [re.fullmatch(r"(.+)=(minimize|maximize)", option) for option in options]
    if all(goals):
        return _once("--response", [(found[1], found[2]) for found in goals if found], "give each one goal")
    if options[1:]:
        raise rsm.InputError("give each of several responses its goal, as --response cost=minimize")
    return options[0]


def constraints(options: list[str]) -> dict[str, tuple[float | None, float | None]]:
    """The bounds of each response."""
    return _once("--constraint", list(map(_constraint, options)), "give both bounds at once, as wait=5:20")


def _once(option: str, pairs: list[tuple[str, Any]], advice: str) -> dict[str, Any]:
    given = [name for name, _ in pairs]
    if twice := [name for name in given if given.count(name) > 1]:
        raise rsm.InputError(f"{option} names {twice[0]!r} twice; {advice}")
    return dict(pairs)


def _constraint(text: str) -> tuple[str, tuple[float | None, float | None]]:
    with contextlib.suppress(ValueError):
        if found := re.fullmatch(r"(.+)=([^:=]*):([^:=]*)", text):
            low, high = (float(bound) if bound else None for bound in found.groups()[1:])
            return found[1], (low, high)
    raise rsm.InputError(f"cannot read the constraint {text!r}; write it as wait=:20 or served=0.8:")


def status(options: list[str]) -> dict[str, list[str]]:
    """The good values of each column."""
    good: dict[str, list[str]] = {}
    for name, sign, value in (option.partition("=") for option in options):
        if not sign:
            raise rsm.InputError(f"cannot read the status {name!r}; write it as state=COMPLETE")
        good.setdefault(name, []).append(value)
    return good
