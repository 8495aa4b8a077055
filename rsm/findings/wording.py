"""The findings in plain words, shared by the terminal, Jupyter and the page."""

import textwrap

import numpy as np

from rsm.analysis.local import PosteriorCanonical
from rsm.checks import printable
from rsm.findings.decision import setting_section
from rsm.findings.findings import Answer, FarRuns, Findings, ModelCheck, Ranked, Share, Tried
from rsm.findings.phrases import Section, counted, estimate, listed, number, percent, shown
from rsm.findings.trade import trade_section
from rsm.goals.knowledge import CONFIDENT
from rsm.observe.sites import MAX_SHARED_SITES
from rsm.space.factors import Choice, Factor

_CONTENDS, _MOST_RANKED = 0.01, 8  # the probability of being best from which a setting is listed, and how many are
_WIDTH = 100  # characters of a line
_MATTERS = 0.02  # the total Sobol index below which a factor hardly matters
_BY_LUCK = 3  # standard errors by which the worst of many settings may miss its mean
_TELLING = 10  # runs struck by chance, from which their settings say where that happens
_PART = 0.7  # of a factor's range: runs that span less lie in a part of it
_GOOD, _FAIR = 0.9, 0.6  # predictive R² as a share of its ceiling
_MOSTLY_NOISE = 0.5  # a ceiling below which settings differ less than their runs do
_BETTER_IN_LOGS = 0.05  # the gain in R² that is worth a sentence
_QUADRATIC_FITS = 0.8  # the R² from which a quadratic's shape is the surface's
_TWO_LEVELS = (
    "These runs cannot show curvature: that takes at least three values of each factor, varied apart from the others. "
    "A central composite design adds them."
)
_SHAPES = {
    "minimum": "a bowl (a minimum): moving away in any direction raises the response",
    "maximum": "a peak (a maximum): moving away in any direction lowers the response",
    "saddle": "a saddle: the response curves up in some directions and down in others",
    "ridge": "a ridge: in some direction it hardly curves, so it has no single turning point here",
}


def _most(found: Findings, factor: str) -> Share:
    """A factor's share of the response to which it matters most."""
    return max((shares[factor] for shares in _affected(found).values()), key=lambda share: share.total_upper)


def _affected(found: Findings) -> dict[str, dict[str, Share]]:
    """The shares of each response that the settings are seen to affect."""
    models, shares = (
        {found.response: found.model, **found.other_models},
        {found.response: found.sobol, **found.other_sobol},
    )
    return {name: shares[name] for name, model in models.items() if model and model.effect}


def _ranking(found: Findings, answer: Answer) -> Section:
    """The recommendation, and then the settings that are likeliest to be best."""

    def figures(each: Ranked) -> str:
        parts = [f"{percent(each.probability_best)} likely best", f"{found.response} {estimate(each, '')}"]
        if answer.constraints:
            parts.append(f"{percent(each.feasibility)} likely to meet the constraints")
        parts.append(f"run {counted(each.runs, 'time')}" if each.runs else "never run")
        return "Recommended: " * (each.x == answer.x) + "; ".join(parts)

    contenders = [each for each in found.ranking if each.x == answer.x or each.probability_best >= _CONTENDS]
    contenders.sort(key=lambda each: (each.x != answer.x, -each.probability_best))
    rows = [(listed(found, each.x), figures(each)) for each in contenders[:_MOST_RANKED]]
    text = "These figures are the model's, from all the runs. Any interval is of 95%."
    likeliest = max(found.ranking, key=lambda each: each.probability_best)
    if likeliest.x != answer.x and likeliest.feasibility < CONFIDENT:
        text += f" The likeliest best is passed over, as it is not {CONFIDENT:.0%} sure to meet the constraints."
    elif found.ranking[0].x != answer.x and answer.confirmed and not found.safer:
        leader = listed(found, found.ranking[0].x)
        text += f" The recommendation was fixed before its fresh runs, which have put {leader} ahead of it."
    return Section("The contenders", rows, text)


def _worst(found: Findings, worst: Answer, tried: Tried) -> Section:
    text = f"{listed(found, worst.x)}: the model expects {estimate(worst)}."
    low, high = worst.interval
    luck = _BY_LUCK * worst.noise_std / tried.runs**0.5
    exceeds = tried.mean - luck > high if found.goal == "minimize" else tried.mean + luck < low
    if exceeds and not found.far_runs:  # those have their own section
        text += (
            f" One setting did worse than that, with a mean of {number(tried.mean, (high - low) / 10)} over "
            f"{counted(tried.runs, 'run')}: unless that was noise, the model understates how bad settings can be."
        )
    scope = " near the runs" * (not found.is_study) + f", for {found.response}" * bool(found.other_models)
    return Section(f"Worst {'allowed ' * bool(found.where)}settings{scope}", [], text)


def _far(found: Findings, runs: FarRuns) -> str:
    low, high = f"{runs.low:.4g}", f"{runs.high:.4g}"
    gave = f"gave {runs.response} {low if low == high else f'{low} to {high}'}"
    if runs.kind == "stray":
        setting = listed(found, {name: ends[0] for name, ends in runs.region.items()})
        return (
            f"One wild run, {runs.first} ({setting}), {gave}. The model and its checks leave it out: see if it is real."
        )
    spans = [
        f"{name} is {shown(found, name, first)}" + f" to {shown(found, name, last)}" * (last != first)
        for name, (first, last) in runs.region.items()
        if isinstance(factor := found.factors[name], Choice) or np.ptp(factor.to_unit([first, last])) < _PART
    ]
    where = f", all where {' and '.join(spans)}" if spans and (runs.kind == "cliff" or runs.count >= _TELLING) else ""
    if runs.kind == "cliff":
        where = where or f", in a region that no one factor marks off ({runs.first} is one)"
        verdict = (
            "That is a cliff or a penalty. Each side has its own model, and the checks below are of the other side."
        )
    else:
        verdict = "They strike by chance, and the mean counts them in full. The checks below are of the other runs."
    return f"{counted(runs.count, 'run')} {gave}{where}. {verdict}"


def _trust(found: Findings, model: ModelCheck, ends: list[Answer]) -> Section:
    title = "How far to trust the model"
    if (
        len(found.factors) == 1
        and isinstance(factor := next(iter(found.factors.values())), Choice)
        and not factor.ordered
    ):
        return Section(
            title, [], "Each level's figures rest on its own runs, drawn a little towards those of the rest."
        )
    intervals = sorted(end.interval for end in ends)
    first = _grade(model, extremes_differ=bool(ends) and intervals[0][1] < intervals[-1][0])
    if not found.other_models:
        return Section(title, [], first)
    others = [(name, _grade(check, extremes_differ=False)) for name, check in found.other_models.items()]
    return Section(f"{title}s", [(found.response, first), *others], "")


def _grade(model: ModelCheck, extremes_differ: bool) -> str:
    if model.constant:
        return "Every run gave the same: the simulator ignores its seed and its factors, or it counts something rare."
    if not model.effect:
        return "No effect of the settings was found: its runs differ no more than noise explains."
    distinct = extremes_differ and model.r2_ceiling > 0  # however noisy one run is
    reach = model.r2 / (model.r2_ceiling if distinct else max(model.r2_ceiling, _MOSTLY_NOISE))
    verdict = "Good." if reach >= _GOOD else "Fair." if reach >= _FAIR else "Poor: treat all but fresh runs as rough."
    skill = (
        f"it explains {model.r2:.0%} of the variation "
        f"(predictive R² {model.r2:.2f}; a perfect model would score about {max(model.r2_ceiling, 0):.2f})"
    )
    text = [
        verdict,
        f"Predicting each setting from the others, {skill if model.r2 > 0 else 'it does no better than their mean'},",
        f"and its 95% intervals hold {model.coverage:.0%} of them.",
    ]
    if model.r2_ceiling < _MOSTLY_NOISE and not distinct:
        text.append("The differences between settings are small next to the noise: they may hardly matter.")
    if model.r2_log is not None and model.r2_log > max(model.r2, 0) + _BETTER_IN_LOGS:
        text.append(f"It misses mostly where the response is largest: on a log scale R² is {model.r2_log:.2f}.")
    if not model.converged:
        text.append(f"The sampler has not converged (effective sample size {model.ess:.0f}), so intervals are rough.")
    return " ".join(text)


def _share_in_words(share: Share) -> str:
    if not round(share.total, 2):
        return f"probably none, but up to {share.total_upper:.0%}"
    return f"{share.total:.0%} ({share.total_lower:.0%} to {share.total_upper:.0%})"


def _matters(found: Findings) -> Section:
    """A factor matters if it moves any objective or constrained response, or decides a constraint at the answer."""
    by_response = _affected(found)
    decisive = (
        {name: c.decisive for name, c in found.optimum.constraints.items() if c.decisive} if found.optimum else {}
    )

    def shares(factor: str) -> str:
        each = [
            _share_in_words(share) + f" of {name}" * bool(found.other_sobol)
            for name, theirs in by_response.items()
            if (share := theirs[factor]).total_upper >= _MATTERS
        ]
        decided = [name for name in decisive if factor in decisive[name]]
        return "; ".join(each + [f"probably decides whether {name} is met near the answer" for name in decided])

    described = {name: shares(name) for name in sorted(found.factors, key=lambda name: -_most(found, name).total)}
    rows = [(name, words) for name, words in described.items() if words]
    scope = "the allowed settings" if found.where else "the whole range"
    text = f"Shares of the variation over {scope}. Each includes its interactions, so they can add to over 100%."
    if found.where:
        text += " Where a rule makes other factors move with one, its share includes their effect."
    if minor := [name for name, words in described.items() if not words]:
        text += f" Hardly any (under {_MATTERS:.0%}): {', '.join(minor)}."
    if any(runs.kind == "cliff" and runs.response == found.response for runs in found.far_runs):
        text += " The cliff is part of that variation, so they mostly say which factors lead over it."
    return Section("Which factors matter", rows, text)


def _shape(found: Findings, canonical: PosteriorCanonical) -> Section:
    whole = all(canonical.region[name] == (f.low, f.high) for name, f in found.factors.items() if isinstance(f, Factor))
    kind, chance = canonical.kind, canonical.probabilities[canonical.kind]
    text = [f"Most likely {_SHAPES[kind]} (probability {percent(chance)})."]
    if canonical.idle:
        text.append(f"That leaves out what hardly matters there: {', '.join(canonical.idle)}.")
    if levels := listed(found, canonical.levels):
        text.append(f"That is of the numeric factors, with {levels}.")
    if set(canonical.on_bound) - set(canonical.idle) or (found.optimum and found.optimum.on_rule):
        text.append("The optimum lies on a bound, where the response may still be improving.")
    elif found.optimum and found.optimum.by_cliff:
        text.append("That is the shape of this side of the cliff, as if it went on.")
    elif not canonical.inside and kind != "ridge":
        text.append("Its turning point lies outside this region.")
    if canonical.quadratic_r2 < _QUADRATIC_FITS:
        text.append(f"This is only a sketch: a quadratic captures {canonical.quadratic_r2:.0%} of the surface here.")
    if classical := found.quadratic:
        lack = "" if classical.lack_of_fit_p is None else f", lack-of-fit p = {classical.lack_of_fit_p:.2g}"
        if classical.r2 >= _QUADRATIC_FITS and not canonical.idle:
            text.append(
                f"A least-squares quadratic of all runs (R² {classical.r2:.3f}{lack}) shows a {classical.kind}."
            )
    return Section("Shape over the whole range" if whole else "Shape near the optimum", [], " ".join(text))


def _no_effect(found: Findings, model: ModelCheck) -> Section:
    text = (
        "The runs differ no more than noise explains, so no setting can be recommended over another. "
        "An effect that is small beside the noise, or that so few runs cannot show, is not ruled out."
    )
    return Section(
        f"No effect on {' or '.join(found.objectives)} was found", [], _grade(model, False) if model.constant else text
    )


def _runs(found: Findings) -> Section:
    runs, model, checks = found.runs, found.model, [found.model, *found.other_models.values()]
    text = [f"{counted(runs.total, 'run')}, {runs.failed:,} failed."]
    if not found.is_study:
        text.append(f"Columns taken as factors: {', '.join(found.factors)}.")
    else:
        text += [f"{runs.earlier:,} were made outside this study."] * bool(runs.earlier)
        if runs.inherited:
            since = runs.total - runs.earlier - runs.inherited
            text.append(f"The question was changed after {counted(runs.inherited, 'run')}, which still count.")
            text += ["None has been made since: raise the budget to search and confirm."] * (not since)
        budget = f" (budget {found.budget:,})" if found.budget else ""
        unfinished = f"The study is unfinished{budget}; run it again to resume."
        text.append(f"The study stopped because {found.stop_reason}." if found.stop_reason else unfinished)
        if found.timed:
            text.append("Timing shaped its plans, so the same seed would choose other runs.")
    if runs.short:
        used = model.short_runs if model else runs.short
        text.append(f"{runs.short:,} had a lower {found.fidelity}.")
        text += ["The model allows for their bias and noise."] * (used == runs.short)
        text += [f"The model leaves out {runs.short - used:,}, which were too unlike the full ones."] * (
            used < runs.short
        )
    if runs.unused:
        text.append(
            f"{counted(runs.unused, 'run')} with other factors, levels or fixed values stayed out of the model."
        )
    if found.failures:
        text += ["Failures gather in a region, which the recommendation avoids."] * bool(
            model and model.failures_located
        )
        text.append(f"The commonest failure: {found.failures[0].gist.rstrip('.')}.")
    if model and model.deterministic:
        text.append(f"Replicates were identical: for {found.response} the simulator ignores its seed.")
    elif shares := [each.shared_noise for each in checks if each and each.shared_noise is not None]:
        text.append(
            f"Runs on one seed shared about {max(shares):.0%} of their noise, which the model allows for."
            if any(shares)
            else "Runs on one seed did not clearly share their noise, so the model takes them as independent."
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
    far = [Section("Runs far from the rest", [], " ".join(_far(found, runs) for runs in found.far_runs))]
    far *= bool(found.far_runs)
    if found.no_effect and (found.optimum is None or found.optimum.feasible):
        return [_no_effect(found, found.model), *far, _runs(found)]
    analyses = [_matters(found)] if len(found.factors) > 1 and _affected(found) else []
    is_held = found.optimum and any(constraint.decisive for constraint in found.optimum.constraints.values())
    is_held = is_held or (found.optimum and found.response in found.optimum.jumps)
    if found.model.effect and found.canonical and not is_held:  # then the shape is not what places the optimum
        analyses.append(_shape(found, found.canonical))
    elif found.model.effect and found.curvature_unseen:
        analyses.append(Section("Shape", [], _TWO_LEVELS))
    if found.front:
        answer = [trade_section(found, found.front)]
    elif found.optimum and found.worst and found.worst_tried:
        best = "lowest" if found.goal == "minimize" else "highest"
        title = f"Recommended settings, for the {best} {found.response}"
        if not found.optimum.feasible:
            title = "Nothing was found that meets the constraints; these settings come closest"
        answer = [setting_section(found, title, found.optimum)]
        answer += [_ranking(found, found.optimum)] if found.ranking else []
        analyses.append(_worst(found, found.worst, found.worst_tried))
    else:
        ends = [("Lowest", "minimum", found.minimum), ("Highest", "maximum", found.maximum)]
        answer = [
            setting_section(found, f"{word} {found.response} (the {name})", end) for word, name, end in ends if end
        ]
    extremes = [*found.answers, found.worst] if found.worst else found.answers
    return [*answer, *far, _trust(found, found.model, extremes), *analyses, _runs(found)]


def as_text(found: Findings) -> str:
    """The summary for a terminal."""
    blocks = []
    for title, rows, text in sections(found):
        width = max((len(name) for name, _ in rows), default=0)
        lines = []
        for name, value in rows:
            first, *rest = textwrap.wrap(value, max(_WIDTH - width - 2, _WIDTH // 2), break_on_hyphens=False)
            lines += [f"{name:<{width}}  {first}", *(" " * (width + 2) + line for line in rest)]
        for paragraph in text.splitlines():
            lines += textwrap.wrap(paragraph, _WIDTH, break_on_hyphens=False)
        blocks.append("\n  ".join([title, *lines]))
    return printable("\n\n".join(blocks))
