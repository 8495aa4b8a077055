"""The findings in plain words, shared by the terminal, Jupyter and the page."""

import math
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rsm.analysis.local import PosteriorCanonical
from rsm.analysis.optimum import Comparison
from rsm.findings.findings import Answer, FarRuns, Findings, ModelCheck, Tried
from rsm.model.sites import MAX_SHARED_SITES
from rsm.space.space import Setting

_MATTERS = 0.02  # the total Sobol index below which a factor hardly matters
_WITHIN_NOISE = 3  # standard deviations of one run: a smaller gap is owed to noise, and a larger to unvisited settings
_UNNOTICED = 1e-6  # of the distance from the best response to the worst
_BY_LUCK = 3  # standard errors by which the worst of many settings may miss its mean
_TELLING = 10  # runs struck by chance, from which their settings say where that happens
_PART = 0.7  # of a factor's range: runs that span less lie in a part of it
_GOOD, _FAIR = 0.9, 0.6  # predictive R² as a share of its ceiling
_MOSTLY_NOISE = 0.5  # a ceiling below which settings differ less than their runs do
_BETTER_IN_LOGS = 0.05  # the gain in R² that is worth a sentence
_QUADRATIC_FITS = 0.8  # the R² from which a quadratic's shape is the surface's
_SHAPES = {
    "minimum": "a bowl (a minimum): moving away in any direction raises the response",
    "maximum": "a peak (a maximum): moving away in any direction lowers the response",
    "saddle": "a saddle: the response curves up in some directions and down in others",
    "ridge": "a ridge: in some direction it hardly curves, so it has no single turning point here",
}


class Section(NamedTuple):
    """A heading, rows of a name and a value, and sentences."""

    title: str
    rows: Sequence[tuple[str, str]]
    text: str


def number(value: float, resolution: float) -> str:
    """``value`` with enough digits to show a change of ``resolution``, and at least three."""
    if not value or not resolution:
        return f"{value:.6g}"
    digits = math.floor(math.log10(abs(value))) - math.floor(math.log10(resolution)) + 1
    return f"{float(f'{value:.{min(max(digits, 3), 15)}g}'):.15g}"


def percent(share: float) -> str:
    """A share, never rounded to certainty."""
    return "over 99%" if share > 0.99 else "under 1%" if share < 0.01 else f"{share:.0%}"


def _estimate(setting: Answer) -> str:
    low, high = setting.interval
    mean, lower, upper = (number(value, (high - low) / 10) for value in (setting.mean, low, high))
    return mean if lower == upper else f"{mean} (95% interval {lower} to {upper})"


def _shown(found: Findings, name: str, value: float) -> str:
    """A factor's value, to a thousandth of its range."""
    factor = found.factors[name]
    if factor.integer:
        return str(round(value))
    return number(value, (value if factor.log else factor.high - factor.low) / 1000)


def _listed(found: Findings, x: Setting) -> str:
    return ", ".join(f"{name} {_shown(found, name, value)}" for name, value in x.items())


def _rows(found: Findings, setting: Answer) -> list[tuple[str, str]]:
    edge = "  (at the edge of its range)"
    return [(name, _shown(found, name, value) + edge * (name in setting.on_bound)) for name, value in setting.x.items()]


def _setting(found: Findings, title: str, setting: Answer) -> Section:
    text = [f"Expected {found.response}: {_estimate(setting)},"]
    if setting.confirmed:
        text.append(f"from {_count(setting.runs, 'fresh run')} at these settings.")
    else:
        text.append("from the model alone. This is unconfirmed and may flatter the setting.")
        text.append(f"To confirm it, make {_count(setting.runs_to_confirm, 'run')} at these settings with new seeds.")
    if setting.gain:
        text.append(_gain(found, setting.gain))
    if setting.gap is not None and setting.feasible and not (found.model and found.model.constant):
        text.append(_gap(found, setting, setting.gap))
    if found.abandoned:
        text.append(_abandoned(found, found.abandoned, setting))
    elif setting.contradicts_model:
        text.append("The fresh runs contradict the model: trust their figure, and know that better settings may exist.")
    if setting.by_cliff:
        text.append("These settings lie close to a cliff: a small change may cross it.")
    if setting.failures:
        text.append(f"{_count(setting.failures, 'run')} at these settings failed; the estimate leaves failures out.")
    for name, constraint in setting.constraints.items():
        low, high = constraint.bounds
        limits = " and ".join(
            f"{word} {bound:g}" for word, bound in (("at least", low), ("at most", high)) if bound is not None
        )
        text.append(f"Expected {name}: {constraint.mean:.4g}, which must be {limits}.")
    if setting.constraints:
        text.append(f"The probability that the constraints are met is {percent(setting.feasibility)}.")
    pressed = [name for name in setting.on_bound if found.sobol[name].total >= _MATTERS]
    if pressed and found.optimum:
        text.append(f"A wider range for {', '.join(pressed)} may do better.")
    return Section(title, _rows(found, setting), " ".join(text))


def _gain(found: Findings, gain: Comparison) -> str:
    """Worded so that a positive number is an improvement."""
    sign = 1 if found.goal == "minimize" else -1
    low, high = sorted(sign * end for end in gain.interval)
    if low == high == 0:
        return "That is the same as with today's settings."
    resolution = max((high - low) / 10, abs(gain.difference) / 1000)
    mean, lower, upper = (number(value, resolution) for value in (sign * gain.difference, low, high))
    source = f"from {_count(gain.runs, 'fresh run')} there" if gain.runs else "from the model alone"
    amount = f"{mean} ({source})" if lower == upper else f"{mean} (95% interval {lower} to {upper}, {source})"
    if low > 0:
        return f"That beats today's settings by {amount}."
    verdict = "Today's settings did better" if high < 0 else "No gain over today's settings was shown"
    return f"{verdict}: the gain is {amount}."


def _gap(found: Findings, setting: Answer, gap: float) -> str:
    others = "setting that meets the constraints" if setting.constraints else "setting in these ranges"
    if found.worst and gap <= _UNNOTICED * abs(found.worst.mean - setting.mean) and not found.far_runs:
        return f"With 95% probability, no {others} is noticeably better."
    text = f"With 95% probability, no {others} is better by more than {number(gap, gap / 10)}."
    if found.budget and not found.common_seeds and gap < _WITHIN_NOISE * setting.noise_std:
        text += " Noise hides differences of that size; common_seeds=True may cancel much of it."
    return text


def _abandoned(found: Findings, first: Tried, instead: Answer) -> str:
    worse = (first.mean > instead.mean) == (found.goal == "minimize")
    how = f"with a mean of {first.mean:.4g}" if worse else "and probably break a constraint"
    fresh = _count(first.runs, "fresh run")
    return f"The study had recommended {_listed(found, first.x)}, but {fresh} there contradict the model, {how}."


def _worst(found: Findings, worst: Answer, tried: Tried) -> Section:
    text = f"{_listed(found, worst.x)}: the model expects {_estimate(worst)}."
    low, high = worst.interval
    luck = _BY_LUCK * worst.noise_std / tried.runs**0.5
    exceeds = tried.mean - luck > high if found.goal == "minimize" else tried.mean + luck < low
    if exceeds and not found.far_runs:  # those have their own section
        text += (
            f" One setting did worse than that, with a mean of {number(tried.mean, (high - low) / 10)} over "
            f"{_count(tried.runs, 'run')}: unless that was noise, the model understates how bad settings can be."
        )
    return Section("Worst settings", [], text)


def _far(found: Findings, runs: FarRuns) -> str:
    low, high = f"{runs.low:.4g}", f"{runs.high:.4g}"
    gave = f"gave {runs.response} {low if low == high else f'{low} to {high}'}"
    if runs.kind == "stray":
        setting = _listed(found, {name: ends[0] for name, ends in runs.region.items()})
        return (
            f"One wild run, {runs.first} ({setting}), {gave}. The model and its checks leave it out: see if it is real."
        )
    spans = [
        f"{name} is {_shown(found, name, first)}" + f" to {_shown(found, name, last)}" * (last > first)
        for name, (first, last) in runs.region.items()
        if np.ptp(found.factors[name].to_unit([first, last])) < _PART
    ]
    where = f", all where {' and '.join(spans)}" if spans and (runs.kind == "cliff" or runs.count >= _TELLING) else ""
    if runs.kind == "cliff":
        where = where or f", in a region that no one factor marks off ({runs.first} is one)"
        verdict = (
            "That is a cliff or a penalty. Each side has its own model, and the checks below are of the other side."
        )
    else:
        verdict = "They strike by chance, and the mean counts them in full. The checks below are of the other runs."
    return f"{_count(runs.count, 'run')} {gave}{where}. {verdict}"


def _count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _trust(model: ModelCheck, ends: list[Answer]) -> Section:
    if model.constant:
        return Section(
            "How far to trust the model",
            [],
            "Every run gave the same: the simulator ignores its seed and its factors, or it counts something rare.",
        )
    lower, upper = sorted(end.interval for end in ends)
    distinct = lower[1] < upper[0] and model.r2_ceiling > 0  # the extremes clearly differ, however noisy one run is
    reach = model.r2 / (model.r2_ceiling if distinct else max(model.r2_ceiling, _MOSTLY_NOISE))
    verdict = "Good." if reach >= _GOOD else "Fair." if reach >= _FAIR else "Poor: treat all but fresh runs as rough."
    text = [
        verdict,
        f"Predicting each setting from the others, it explains {max(model.r2, 0):.0%} of the variation",
        f"(predictive R² {model.r2:.2f}; a perfect model would score about {model.r2_ceiling:.2f}),",
        f"and its 95% intervals hold {model.coverage:.0%} of them.",
    ]
    if model.r2_ceiling < _MOSTLY_NOISE and not distinct:
        text.append("The differences between settings are small next to the noise: they may hardly matter.")
    if model.r2_log is not None and model.r2_log > model.r2 + _BETTER_IN_LOGS:
        text.append(f"It misses mostly where the response is largest: on a log scale R² is {model.r2_log:.2f}.")
    if not model.converged:
        text.append(f"The sampler has not converged (effective sample size {model.ess:.0f}), so intervals are rough.")
    return Section("How far to trust the model", [], " ".join(text))


def _matters(found: Findings) -> Section:
    ranked = sorted(found.sobol.items(), key=lambda item: -item[1].total)
    rows = [
        (name, f"{index.total:.0%} ({index.total_lower:.0%} to {index.total_upper:.0%})")
        for name, index in ranked
        if index.total_upper >= _MATTERS
    ]
    text = "Shares of the variation over the whole range. Each includes its interactions, so they can add to over 100%."
    if minor := [name for name, index in ranked if index.total_upper < _MATTERS]:
        text += f" Hardly any (under {_MATTERS:.0%}): {', '.join(minor)}."
    if any(runs.kind == "cliff" and runs.response == found.response for runs in found.far_runs):
        text += " The cliff is part of that variation, so they mostly say which factors lead over it."
    return Section("Which factors matter", rows, text)


def _shape(found: Findings, canonical: PosteriorCanonical) -> Section:
    whole = all(canonical.region[name] == (f.low, f.high) for name, f in found.factors.items())
    kind, chance = canonical.kind, canonical.probabilities[canonical.kind]
    text = [f"Most likely {_SHAPES[kind]} (probability {percent(chance)})."]
    if canonical.on_bound:
        text.append("The optimum lies on a bound, where the response may still be improving.")
    elif found.optimum and found.optimum.by_cliff:
        text.append("That is the shape of this side of the cliff, as if it went on.")
    elif not canonical.inside and kind != "ridge":
        text.append("Its turning point lies outside this region.")
    if canonical.quadratic_r2 < _QUADRATIC_FITS:
        text.append(f"This is only a sketch: a quadratic captures {canonical.quadratic_r2:.0%} of the surface here.")
    if classical := found.quadratic:
        lack = "" if classical.lack_of_fit_p is None else f", lack-of-fit p = {classical.lack_of_fit_p:.2g}"
        if classical.r2 >= _QUADRATIC_FITS:
            text.append(
                f"A least-squares quadratic of all runs (R² {classical.r2:.3f}{lack}) shows a {classical.kind}."
            )
    return Section("Shape over the whole range" if whole else "Shape near the optimum", [], " ".join(text))


def _runs(found: Findings) -> Section:
    runs, model = found.runs, found.model
    text = [f"{_count(runs.total, 'run')}, {runs.failed:,} failed."]
    if found.budget is None:
        text.append(f"Columns taken as factors: {', '.join(found.factors)}.")
    else:
        text += [f"{runs.earlier:,} came from an earlier table."] * bool(runs.earlier)
        unfinished = f"The study is unfinished (budget {found.budget:,}); run it again to resume."
        text.append(f"The study stopped because {found.stop_reason}." if found.stop_reason else unfinished)
    if found.failures:
        text += ["Failures gather in a region, which the recommendation avoids."] * bool(
            model and model.failures_located
        )
        text.append(f"The commonest failure: {found.failures[0].gist.rstrip('.')}.")
    if model and model.deterministic:
        text.append(f"Replicates were identical: for {found.response} the simulator ignores its seed.")
    elif model and model.shared_noise is not None:
        text.append(
            f"Runs on one seed shared about {model.shared_noise:.0%} of their noise, which the model allows for."
        )
    elif model and found.common_seeds and model.sites > MAX_SHARED_SITES:
        text.append(f"Above {MAX_SHARED_SITES:,} settings, runs that share a seed are taken as independent.")
    if not model:
        text.append("Too few settings have a result to fit a model.")
    return Section("Runs", [], " ".join(text + found.notes))


def sections(found: Findings) -> list[Section]:
    """The summary, the answer first."""
    if found.model is None:
        return [_runs(found)]
    if found.optimum and found.worst and found.worst_tried:
        best = "lowest" if found.goal == "minimize" else "highest"
        title = f"Recommended settings, for the {best} {found.response}"
        if not found.optimum.feasible:
            title = "Nothing was found that meets the constraints; these settings come closest"
        answer = [_setting(found, title, found.optimum), _worst(found, found.worst, found.worst_tried)]
    else:
        ends = [("Lowest", "minimum", found.minimum), ("Highest", "maximum", found.maximum)]
        answer = [_setting(found, f"{word} {found.response} (the {name})", end) for word, name, end in ends if end]
    extremes = [*found.answers, found.worst] if found.worst else found.answers
    analyses = []
    if found.canonical and not found.model.constant:
        analyses = [_matters(found)] * (len(found.factors) > 1) + [_shape(found, found.canonical)]
    far = [Section("Runs far from the rest", [], " ".join(_far(found, runs) for runs in found.far_runs))]
    return [*answer, *far * bool(found.far_runs), _trust(found.model, extremes), *analyses, _runs(found)]


def printable(text: str) -> str:
    """Users' text without the control characters that a terminal would obey."""
    return "".join(letter if letter.isprintable() or letter in "\n\t" else " " for letter in text)


def as_text(found: Findings) -> str:
    """The summary for a terminal."""
    blocks = []
    for title, rows, text in sections(found):
        width = max((len(name) for name, _ in rows), default=0)
        lines = [f"{name:<{width}}  {value}" for name, value in rows]
        lines += textwrap.wrap(text, 100, break_on_hyphens=False)
        blocks.append("\n  ".join([title, *lines]))
    return printable("\n\n".join(blocks))
