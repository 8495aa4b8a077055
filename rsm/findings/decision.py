"""The recommendation in plain words: the settings, what they gain, and what may be left to gain."""

import math

from rsm.analysis.optimum import Comparison
from rsm.analysis.rivals import Rivals
from rsm.checks import option
from rsm.findings.findings import Answer, Findings, Tried
from rsm.findings.phrases import Section, counted, estimate, limits, listed, number, percent, roundest, shown
from rsm.goals.knowledge import CONFIDENT, PROBABLE
from rsm.planning.limits import OUT_OF_COST, OUT_OF_TIME
from rsm.space.factors import Choice

_WITHIN_NOISE = 3  # standard deviations of one run: a smaller gap is owed to noise, and a larger to unvisited settings
_UNNOTICED = 1e-6  # of the distance from the best response to the worst
_ROUNDED = 0.2  # of the way to the end of a factor's leeway: many factors may be rounded at once
_MOST_LEVELS = 6  # that are named
_EXTEND = {OUT_OF_TIME: "run the study again", OUT_OF_COST: "raise run_cost_limit"}


def _value(found: Findings, name: str, value: object) -> str:
    """A factor's value at the optimum to the digits that matter, and what does as well."""
    factor, leeway, exact = found.factors[name], found.leeway[name], shown(found, name, value)
    if isinstance(factor, Choice):
        others = [shown(found, name, level) for level in leeway.values if level != value]
        named = ", ".join(others[:_MOST_LEVELS]) + ", …" * bool(others[_MOST_LEVELS:])
        return (
            f"any value (such as {exact})" if leeway.whole else exact + f"  ({named} would do as well)" * bool(others)
        )
    assert isinstance(value, int | float)
    low, high = leeway.values
    if not factor.integer and not found.where and low < high:  # a rule may need every digit
        near = (value + _ROUNDED * (end - value) for end in (low, high))
        exact = min(roundest(value, *near), exact, key=len)
    if leeway.whole:
        return f"any value (such as {exact})"
    if factor.integer:
        ends = [shown(found, name, low), shown(found, name, high)]
    else:
        slack = _ROUNDED * (high - low)
        inside = [roundest(low, low, min(low + slack, value)), roundest(high, max(high - slack, value), high)]
        ends = [  # rounded inwards, since a jump may lie just beyond; at the optimum itself there is no room for that
            shown(found, name, value) if math.isclose(end, value) else rounded
            for end, rounded in zip((low, high), inside, strict=True)
        ]
    remarks = ["at the edge of its range"] * leeway.pressed
    remarks += [f"{ends[0]} to {ends[1]} does as well"] * (ends[0] != ends[1])
    return exact + f"  ({'; '.join(remarks)})" * bool(remarks)


def _rows(found: Findings, setting: Answer) -> list[tuple[str, str]]:
    marks = dict.fromkeys(setting.on_bound, "  (at the edge of its range)")
    marks |= dict.fromkeys(found.fixed, "  (held fixed)")
    marks |= {found.fidelity: "  (full fidelity)"} if found.fidelity else {}
    return [
        (name, _value(found, name, value) if name in found.leeway else shown(found, name, value) + marks.get(name, ""))
        for name, value in setting.x.items()
    ]


def setting_section(found: Findings, title: str, setting: Answer) -> Section:
    """The optimum; or where there is no goal, an extreme."""
    expected = f"Expected {found.response}: {estimate(setting)}, "
    if setting.confirmed:
        expected += f"from {counted(setting.runs, 'fresh run')} at these settings."
    else:
        expected += "from the model alone. This is unconfirmed and may flatter the setting. "
        expected += f"To confirm it, make {counted(setting.runs_to_confirm, 'run')} at these settings with new seeds."
    bounded = [
        f"Expected {n}: {estimate(c)}, which must be {limits(c.bounds)}." for n, c in setting.constraints.items()
    ]
    bounded += [f"The probability that the constraints are met is {percent(setting.feasibility)}."] * bool(bounded)
    bounded += [_safer(found, found.safer)] if found.safer else []
    gain = [_gain(found, setting.gain)] if setting.gain else []
    gain += _constraints_today(found)
    gap = [_gap(found, setting, setting.gap)] if setting.gap is not None and setting.feasible else []
    paragraphs = [_margin(found), [expected], bounded, gain, gap, _cautions(found, setting)]
    return Section(title, _rows(found, setting), "\n".join(" ".join(each) for each in paragraphs if each))


def _cautions(found: Findings, setting: Answer) -> list[str]:
    text = []
    if found.abandoned:
        text.append(_abandoned(found, found.abandoned))
    elif setting.contradicts_model:
        text.append("The fresh runs contradict the model: trust their figure, and know that better settings may exist.")
    if setting.by_cliff:
        text.append("These settings lie close to a cliff: a small change may cross it.")
    if setting.jumps:
        jumps = " and ".join(f"{name} by about {float(f'{size:.2g}'):.15g}" for name, size in setting.jumps.items())
        text.append(f"These settings lie close to an edge, where a small change moves {jumps} in one jump.")
    if setting.failures:
        text.append(f"{counted(setting.failures, 'run')} at these settings failed; the estimate leaves failures out.")
    if setting.on_rule and found.optimum:
        text.append(f"These settings are at the edge of the rule {' and of '.join(setting.on_rule)}.")
    if pressed := [name for name, leeway in found.leeway.items() if leeway.pressed]:
        text.append(f"A wider range for {', '.join(pressed)} may do better.")
        text += ["The study goes on from its runs if you widen it and raise the budget."] * found.is_study
    if whole := [name for name in found.whole_numbers if setting.x[name] % 1]:
        text.append(f"If {', '.join(whole)} must be whole numbers, as in every run, give {option('integer', whole)}.")
    return text


def _margin(found: Findings) -> list[str]:
    if all(len(set(map(str, leeway.values))) == 1 for leeway in found.leeway.values()):
        return []
    margin = float(f"{found.margin:.2g}")
    feasible = ", and about as likely to meet the constraints" * bool(found.optimum and found.optimum.constraints)
    return [
        f"Values that do as well are expected to be within {margin:.15g} in {found.response}{feasible}, "
        "with one factor changed at a time."
    ]


def _safer(found: Findings, safer: Answer) -> str:
    return (
        f"That leaves a real risk. To be {CONFIDENT:.0%} sure of them, take {listed(found, safer.x)} instead, "
        f"where the model expects {found.response} {estimate(safer)}."
    )


def _gain(found: Findings, gain: Comparison) -> str:
    """Worded so that a positive number is an improvement."""
    sign = 1 if found.goal == "minimize" else -1
    low, high = sorted(sign * end for end in gain.interval)
    if low == high == 0:
        return "That is the same as with today's settings."
    resolution = max((high - low) / 10, abs(gain.difference) / 1000)
    mean, lower, upper = (number(value, resolution) for value in (sign * gain.difference, low, high))
    source = f"from {counted(gain.runs, 'fresh run')} there" if gain.runs else "from the model alone"
    amount = f"{mean} ({source})" if lower == upper else f"{mean} (95% interval {lower} to {upper}, {source})"
    if low > 0:
        return f"That beats today's settings by {amount}."
    verdict = "Today's settings did better" if high < 0 else "No gain over today's settings was shown"
    return f"{verdict}: the gain is {amount}."


def _constraints_today(found: Findings) -> list[str]:
    """A gain is often bought by using up the slack in a constraint, and the reader should see that price."""
    if not found.start_constraints or found.start_feasibility is None:
        return []
    means = " and ".join(f"{name} {estimate(figure)}" for name, figure in found.start_constraints.items())
    verdict = ", so they probably miss the constraints" * bool(found.start_feasibility < PROBABLE)
    return [f"Today's settings give {means}{verdict}."]


def _where(found: Findings, rivals: Rivals) -> str:
    """A factor of which any value does as well is no direction to look in."""
    if towards := {name: rivals.x[name] for name in rivals.differing if not found.leeway[name].whole}:
        return f", most likely towards {listed(found, towards)}"
    return ", most likely close to these settings" if rivals.nearby else ", in no one direction from these settings"


def _gap(found: Findings, setting: Answer, gap: float) -> str:
    others = "setting that meets the constraints" if setting.constraints else "allowed setting"
    is_unnoticed = found.worst and gap <= _UNNOTICED * abs(found.worst.mean - setting.mean) and not found.far_runs
    if is_unnoticed:
        text, to_gain = f"With 95% probability, no {others} is noticeably better.", "nothing"
    else:
        text, to_gain = f"With 95% probability, no {others} is better by more than {number(gap, gap / 10)}.", "little"
    if is_unnoticed or not found.more_runs:
        if setting.feasibility < CONFIDENT:
            return f"{text} More runs would help to settle whether the recommended one meets them."
        return f"{text} More runs would gain {to_gain}."
    text += f" More runs may find a better one{_where(found, found.rivals) if found.rivals else ''}: "
    text += _EXTEND.get(found.stop_reason or "", "raise the budget") if found.is_study else "start a study from these"
    text += "."
    if found.is_study and found.rivals:
        text += f" Roughly {found.rivals.runs_to_halve:,} more would halve that bound."
    if found.is_study and not found.common_seeds and gap < _WITHIN_NOISE * setting.noise_std:
        text += " Noise hides differences of that size; common_seeds=True may cancel much of it."
    return text


def _abandoned(found: Findings, first: Tried) -> str:
    means = " and ".join(f"{name} {mean:.4g}" for name, mean in first.broken.items())
    how = (
        f"averaged {means}, so it probably misses a constraint"
        if means
        else f"contradict the model, with a mean of {first.mean:.4g}"
    )
    return f"The study had recommended {listed(found, first.x)}, but {counted(first.runs, 'fresh run')} there {how}."
