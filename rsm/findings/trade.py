"""A front of several objectives in plain words."""

import math

import numpy as np

from rsm.findings.findings import Compromise, Findings, Front
from rsm.findings.phrases import Section, counted, estimate, listed, number, percent
from rsm.goals.knowledge import PROBABLE
from rsm.goals.optimise import SIGNS

_STEPS = 10  # to the front's extent, at least, in the round amount by which a rate is given
_UNLIKE = 1.5  # times: rates that differ by less are given as one


def trade_section(found: Findings, front: Front) -> Section:
    """A few settings along the front, and what one objective buys of another."""
    rows = [(_figures(each), listed(found, each.x)) for each in front.shown]
    text = []
    if len(front.settings) == 1:
        text.append("No trade was found: one setting is best in every objective.")
    elif unclear := [name for name in found.objectives if not _ends_differ(front, name)]:
        text.append(
            f"The runs do not show that {' or '.join(unclear)} differs along the front: the intervals at its ends "
            "overlap, so the trade may be noise."
        )
        text += [_ranges(found, front)] * (len(found.objectives) - len(unclear) > 1)
    elif len(found.objectives) == 2:
        text.append(_rates(found, front))
    else:
        text.append(_ranges(found, front))
    if runs := sorted({each.runs for each in front.shown} - {0}):
        count = f"{runs[0]} to {runs[-1]} fresh runs" if runs[1:] else counted(runs[0], "fresh run")
        text.append(f"The figures above come from {count} at each setting, with 95% intervals.")
    else:
        text.append("The figures come from the models alone, with 95% intervals, and may flatter these settings.")
    text.append(f"pareto() lists {counted(len(front.settings), 'setting')} along the front.")
    if front.start:
        text.append(_today(found, front, front.start))
    least = min(each.feasibility for each in front.settings)
    if least < PROBABLE:
        return Section("Nothing was found that meets the constraints; these settings come closest", rows, "")
    if least < 1:
        text.append(f"Each meets the constraints with a probability of {percent(least)} or more.")
    *others, last = found.objectives
    return Section(f"The trade between {', '.join(others)} and {last}", rows, " ".join(text))


def _figures(setting: Compromise) -> str:
    return ", ".join(f"{name} {estimate(figure, '')}" for name, figure in setting.responses.items())


def _span(front: Front, name: str) -> tuple[float, float]:
    means = [each.responses[name].mean for each in front.settings]
    return min(means), max(means)


def _ends_differ(front: Front, name: str) -> bool:
    """The ends were picked for being extreme, so their whole intervals must lie apart."""
    figures = sorted((each.responses[name] for each in front.settings), key=lambda figure: figure.mean)
    return figures[0].interval[1] < figures[-1].interval[0]


def _value(front: Front, name: str, value: float) -> str:
    low, high = _span(front, name)
    return number(value, (high - low) / 100 or abs(value) / 100)


def _rates(found: Findings, front: Front) -> str:
    """The first objective pays for the second, at one rate up to the front's bend and at another beyond."""
    (paid, paid_goal), (bought, bought_goal) = found.objectives.items()
    low, high = _span(front, paid)
    step = 10.0 ** math.floor(math.log10((high - low) / _STEPS) + 0.5)

    def rate(start: Compromise, end: Compromise) -> float:
        changes = [abs(end.responses[name].mean - start.responses[name].mean) for name in (paid, bought)]
        return changes[1] / changes[0] * step

    def at(setting: Compromise) -> str:
        costs, gives = (_value(front, name, setting.responses[name].mean) for name in (paid, bought))
        return f"{paid} {costs} ({bought} {gives})"

    first, bend, last = front.settings[0], _bend(front, paid, bought), front.settings[-1]
    pays, buys = "more" if paid_goal == "minimize" else "less", "less" if bought_goal == "minimize" else "more"
    opening = f"From {at(first)}, each {step:g} {pays} of {paid} buys about"
    rates = [] if bend is first or bend is last else [rate(first, bend), rate(bend, last)]
    if not rates or max(rates) < _UNLIKE * min(rates):
        return f"{opening} {_rough(rate(first, last))} {buys} of {bought}, as far as {at(last)}."
    return (
        f"{opening} {_rough(rates[0])} {buys} of {bought}, as far as {at(bend)}. "
        f"Beyond that it buys about {_rough(rates[1])}, as far as {at(last)}."
    )


def _bend(front: Front, *names: str) -> Compromise:
    """The setting farthest from the straight line between the ends, on either side."""
    means = np.array([[each.responses[name].mean for name in names] for each in front.settings])
    shares = (means - means[0]) / (means[-1] - means[0])
    return front.settings[np.abs(shares[:, 0] - shares[:, 1]).argmax()]


def _rough(value: float) -> str:
    return f"{float(f'{value:.2g}'):.15g}"


def _ranges(found: Findings, front: Front) -> str:
    spans = [
        f"{name} {' to '.join(_value(front, name, end) for end in _span(front, name))}" for name in found.objectives
    ]
    balanced = front.settings[front.knee]
    return f"The front spans {', '.join(spans)}. The most even compromise is {listed(found, balanced.x)}."


def _today(found: Findings, front: Front, start: Compromise) -> str:
    """The setting that gains most in the last objective, and loses in none."""
    signs = {name: SIGNS[str(goal)] for name, goal in found.objectives.items()}

    def gains(setting: Compromise) -> list[float]:
        return [sign * (start.responses[name].mean - setting.responses[name].mean) for name, sign in signs.items()]

    text = f"The models give today's settings {_figures(start)}."
    if not (better := [each for each in front.settings if min(gains(each)) >= 0 and each.x != start.x]):
        return f"{text} Nothing listed beats that in every objective."
    best = max(better, key=lambda each: gains(each)[-1])
    return f"{text} With {listed(found, best.x)} they expect {_figures(best)}."
