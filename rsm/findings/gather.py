"""From the analyses to their findings."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from rsm.analysis.analyses import Analyses
from rsm.analysis.evidence import shows_curvature, shows_effect
from rsm.analysis.front import ENDS, predicted_front
from rsm.analysis.local import free_directions
from rsm.analysis.optimum import Optimum
from rsm.checks import Array
from rsm.findings.findings import (
    FEWEST_TO_CONFIRM,
    MOST_TO_CONFIRM,
    Answer,
    Classical,
    Compromise,
    Constrained,
    Failure,
    FarRuns,
    Figure,
    Findings,
    Front,
    ModelCheck,
    Ranked,
    RunCounts,
    Share,
    Tried,
)
from rsm.goals.dominance import knee, landmarks
from rsm.goals.knowledge import PROBABLE
from rsm.goals.trade import Trade
from rsm.model.groups import TwoGroups
from rsm.model.surrogate import Surrogate
from rsm.observe.sites import are_at
from rsm.runs.runs import Run, Runs, gist
from rsm.space.search import Lines

_SHOWN = 5  # settings along a front that no fresh runs have confirmed
_ROUNDING, _JITTER = 1e-6, 1e-3  # of the spread between sites: what arithmetic leaves, and a fit without noise
_WORTH_SEEKING = 0.05  # of the usual loss: a larger gap is worth more runs
_CLOSE = 0.05  # of a factor's range
_MOST_FAILURES, _LONGEST_GIST = 20, 200  # what a page can show


def gather(analyses: Analyses) -> Findings:
    """Work out everything that the summary and the page say."""
    runs, study, space = analyses.all_runs, analyses.study, analyses.space
    seeds = runs.seeds[runs.seeds >= 0]
    found = Findings(
        response=analyses.response,
        goal=analyses.goal,
        objectives=analyses.objectives,
        factors={name: space.factors[name] for name in space.decisions},
        fixed={name: value for name, value in space.settings(space.middle).items() if name not in space.decisions},
        fidelity=space.fidelity,
        where=analyses.space.where,
        runs=_counts(analyses),
        budget=study.budget if study else None,
        stop_reason=analyses.stop_reason,
        is_study=study is not None,
        timed=bool(study and study.timed),
        failures=_failures(runs),
        notes=analyses.notes + _block_notes(analyses.block_effects),
        common_seeds=bool(study and study.common_seeds) or len(np.unique(seeds)) < len(seeds),
        quadratic=_classical(analyses),
        whole_numbers=[] if study else _whole_numbers(runs),
    )
    if not analyses.has_model:
        return found
    others = analyses.responses[1:]
    found = replace(
        found,
        model=_model(analyses, analyses.modelled),
        other_models={name: _model(analyses, name) for name in others},
        far_runs=_far_runs(analyses),
        sobol=_shares(analyses, analyses.modelled),
        other_sobol={name: _shares(analyses, name) for name in others},
    )
    if analyses.trade:
        return replace(found, front=_front(analyses, analyses.trade))
    if free_directions(space, analyses.anchor, space.middle).size:
        is_seen = shows_curvature(space, analyses.model.surrogate.sites.x)
        found = replace(found, canonical=analyses.canonical() if is_seen else None, curvature_unseen=not is_seen)
    if analyses.aim is None:
        minimum, maximum = (_answer(analyses, extreme) for extreme in analyses.extremes.values())
        return replace(found, minimum=minimum, maximum=maximum)
    if study and study.start:
        today = space.locate(study.start)
        found = replace(
            found,
            start_feasibility=analyses.knowledge.outlook(today[None]).feasibility[0],
            start_constraints=_constrained(analyses, today),
        )
    sites, confirmed = analyses.model.surrogate.sites, analyses.confirmation
    if confirmed and not analyses.optimum.confirmed:
        found = replace(found, abandoned=_abandoned(analyses, confirmed))
    if space.combinations < np.inf and space.labelled.any():
        found = replace(found, ranking=_ranking(analyses))
    site = np.argmax(
        np.where(space.contains(sites.x) & space.is_full(sites.x), analyses.aim.sign * sites.mean, -np.inf)
    )
    return replace(
        found,
        optimum=_answer(analyses, analyses.optimum),
        safer=_answer(analyses, analyses.safer) if analyses.safer else None,
        leeway=analyses.leeway,
        margin=analyses.margin,
        more_runs=(analyses.optimum.gap or 0) > ((study and study.tolerance) or _WORTH_SEEKING * analyses.usual_loss),
        rivals=analyses.rivals,
        worst=_answer(analyses, analyses.worst),
        worst_tried=Tried(space.settings(sites.x[site]), sites.mean[site], int(sites.count[site])),
    )


def _whole_numbers(runs: Runs) -> list[str]:
    real = [name for name, axis in runs.space.axes.items() if not axis.scale.integer]
    values = {name: np.unique([run.x[name] for run in runs.rows]) for name in real}
    return [name for name, own in values.items() if not (own % 1).any() and own[0] >= 0 and 1 in np.diff(own)]


def _abandoned(analyses: Analyses, confirmed: Optimum) -> Tried:
    there = analyses.all_runs.where(are_at(analyses.all_runs.points, analyses.space.locate(confirmed.x)))
    missed = [name for name in analyses.constraints if not confirmed.feasible and there.good(name).any()]
    means = {name: float(there.values(name)[there.good(name)][-confirmed.runs :].mean()) for name in missed}
    return Tried(confirmed.x, confirmed.mean, confirmed.runs, means)


def _runs_to_confirm(model: Surrogate, point: Array) -> int:
    """As many as make their mean as precise as the model claims to be."""
    there = model.at(point)
    noise, error = float(there.run_std[0]), float(there.std[0])
    return int(np.clip(np.ceil((noise / error) ** 2), FEWEST_TO_CONFIRM, MOST_TO_CONFIRM)) if noise and error else 1


def _interval(model: Surrogate, mean: float, lower: float, upper: float) -> tuple[float, float]:
    """A formula that the model has learned exactly leaves only rounding errors, which are no interval."""
    exact = upper - lower < (_JITTER if model.deterministic else _ROUNDING) * model.main.sites.spread
    return (mean, mean) if exact else (lower, upper)


def _counts(analyses: Analyses) -> RunCounts:
    runs, study = analyses.all_runs, analyses.study
    earlier = runs.rounds < 0
    return RunCounts(
        total=len(runs),
        failed=int(runs.failed.sum()),
        earlier=int(earlier.sum()) if study else 0,
        inherited=int(np.sum(~earlier & (runs.rounds < study.first_round))) if study else 0,
        unused=int(np.sum(~runs.placed)),
        short=int(np.sum(runs.placed & ~runs.space.is_full(runs.points))),
    )


def _shares(analyses: Analyses, response: str) -> dict[str, Share]:
    indices = analyses.sobol(response=response).to_dataframe().to_dict("index")
    return {str(name): Share(**{str(key): value for key, value in row.items()}) for name, row in indices.items()}


def _rows(table: xr.Dataset) -> list[dict[str, Any]]:
    columns = {str(name): table[name].values.tolist() for name in table}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _own(row: dict[str, Any], name: str) -> Any:
    """A figure of the table's own, whose name a factor may have taken."""
    return row.get(f"{name}_response", row.get(name))


def _ranking(analyses: Analyses) -> list[Ranked]:
    found = []
    for row in _rows(analyses.ranking()):
        mean, lower, upper, chance, runs = (
            _own(row, name) for name in ("mean", "lower", "upper", "probability_best", "runs")
        )
        interval = _interval(analyses.model.surrogate, mean, lower, upper)
        found.append(Ranked(analyses.space.with_fixed(row), mean, interval, chance, _own(row, "feasibility"), runs))
    return found


def _front(analyses: Analyses, trade: Trade) -> Front:
    def figure(row: dict[str, Any], name: str) -> Figure:
        return Figure(row[name], _interval(analyses.model_of(name).surrogate, *(row[name + end] for end in ENDS)))

    def compromises(table: xr.Dataset, confirmed: bool = False) -> list[Compromise]:
        return [
            Compromise(
                analyses.space.with_fixed(row),
                {name: figure(row, name) for name in analyses.responses},
                _own(row, "feasibility"),
                _own(row, "runs") if confirmed else 0,
            )
            for row in _rows(table)
        ]

    settings, start = compromises(analyses.pareto()), None
    losses = trade.signs * [[each.responses[name].mean for name in analyses.objectives] for each in settings]
    shown = compromises(analyses.pareto(confirmed=True), confirmed=True)
    if analyses.study and analyses.study.start:
        models = {name: analyses.model_of(name).surrogate for name in analyses.responses}
        (start,) = compromises(
            predicted_front(analyses.knowledge, models, analyses.space.locate(analyses.study.start)[None])
        )
    return Front(settings, knee(losses), shown or [settings[row] for row in landmarks(losses, _SHOWN)], start)


def _constrained(analyses: Analyses, point: Array) -> dict[str, Constrained]:
    found, lines = {}, Lines(analyses.space, point)
    for name, constraint in zip(analyses.constraints, analyses.knowledge.constraints, strict=True):
        model, bounds = constraint
        chances = constraint.chance(model.at(lines.points))
        breaks = (lines.by_factor(chances).min(1) < PROBABLE) & (chances[0] >= PROBABLE)
        there = model.at(point[None])
        (mean,), ((lower,), (upper,)) = there.mean, there.interval()
        decisive = np.compress(breaks, analyses.space.names).tolist()
        found[name] = Constrained(bounds, mean, _interval(model, mean, lower, upper), chances[0], decisive)
    return found


def _jumps(analyses: Analyses, point: Array, around: Array) -> dict[str, float]:
    """Only a small change in a real factor can cross one unawares."""
    is_real = [not (axis.labelled or axis.scale.integer) for axis in analyses.space.axes.values()]
    surfaces = {name: analyses.model_of(name).surrogate.near(point).main for name in analyses.responses}
    heights = {name: surface.jump(point, np.where(is_real, around, point)) for name, surface in surfaces.items()}
    return {name: height for name, height in heights.items() if height}


def _answer(analyses: Analyses, setting: Optimum) -> Answer:
    point = analyses.space.locate(setting.x)[None]
    noise = float(analyses.model.surrogate.at(point).run_std[0])
    needed = 0 if setting.confirmed else max(_runs_to_confirm(model, point) for model in analyses.knowledge.models)
    steps = _CLOSE * np.eye(len(analyses.space))[~analyses.space.held]
    around = np.clip(point + np.vstack([0 * point, steps, -steps]), 0, 1)
    return Answer(
        **vars(replace(setting, interval=_interval(analyses.model.surrogate, setting.mean, *setting.interval))),
        noise_std=noise,
        by_cliff=not analyses.model.surrogate.alongside(point[0], around).all(),
        jumps=_jumps(analyses, point[0], around),
        runs_to_confirm=needed,
        on_rule=analyses.space.binding(point[0]),
        constraints=_constrained(analyses, point[0]),
    )


def _model(analyses: Analyses, response: str) -> ModelCheck:
    model = analyses.model_of(response)
    assessment, diagnostics, posterior, sites = (
        model.assess(),
        model.diagnostics,
        model.posterior,
        model.surrogate.sites,
    )
    parts = (posterior[name].values.ravel() for name in ("kernel", "link", "trend", "geometry"))
    forms = list(map("{}, {}, {} trend, {}".format, *parts))
    labels, counts = np.unique(forms, return_counts=True)
    return ModelCheck(
        press=assessment.press,
        rmse=assessment.rmse,
        r2=assessment.r2,
        r2_ceiling=assessment.r2_ceiling,
        r2_log=assessment.r2_log,
        coverage=assessment.coverage,
        rhat=diagnostics.rhat,
        ess=diagnostics.ess,
        autocorrelation_time=diagnostics.autocorrelation_time,
        converged=diagnostics.converged,
        short_runs=int(np.sum(sites.count[~analyses.space.is_full(sites.x)])),
        likelihood=posterior.attrs["likelihood"],
        sites=len(sites.x),
        deterministic=analyses.knowledge.deterministic,
        shared_noise=model.surrogate.main.shared_noise(),
        constant=not np.ptp(sites.mean) and not sites.std.any(),
        effect=shows_effect(model.surrogate, assessment),
        failures_located=analyses.knowledge.failures.located is not None,
        candidates={labels[i]: counts[i] / counts.sum() for i in np.argsort(-counts, kind="stable")},
    )


def _far_runs(analyses: Analyses) -> list[FarRuns]:
    runs, found = analyses.all_runs, []
    for name in analyses.responses:
        model = analyses.model_of(name).surrogate
        while isinstance(model, TwoGroups):
            sites, values = model.far.sites, runs.values(name)
            at_first_site = are_at(runs.points, sites.x[0])
            first = np.nanargmax(np.where(at_first_site, model.split.side * values, np.nan))
            ends = analyses.space.from_unit(np.array([sites.x.min(0), sites.x.max(0)])).T.tolist()
            region = {
                factor: (axis.argument(low), axis.argument(high))
                for (factor, axis), (low, high) in zip(analyses.space.axes.items(), ends, strict=True)
                if factor in analyses.space.decisions and (low == high or not axis.labelled)
            }
            place = analyses.place(runs.rows[first].id)
            found.append(FarRuns(name, model.kind, len(sites.runs), sites.runs.min(), sites.runs.max(), region, place))
            model = model.ordinary
    return found


def _classical(analyses: Analyses) -> Classical | None:
    quadratic = analyses.quadratic
    if quadratic is None:
        return None
    shape = quadratic.canonical()
    lack_of_fit_p = quadratic.lack_of_fit.p_value if quadratic.lack_of_fit else None
    return Classical(quadratic.r2, quadratic.press, lack_of_fit_p, shape.kind, shape.eigenvalues.tolist())


def _block_notes(effects: dict[str, float]) -> list[str]:
    if not effects:
        return []
    first, *others = effects
    shifts = ", ".join(f"{label} by {effects[label]:+.4g}" for label in others)
    return [f"Results are for block {first}" + (f"; the others differ: {shifts}." if others else ".")]


def _failures(runs: Runs) -> list[Failure]:
    """Failed runs grouped by the gist of their message, the commonest first."""
    groups: dict[str, list[Run]] = defaultdict(list)
    for run in runs.where(runs.failed).rows:
        groups[gist(run.message)[:_LONGEST_GIST]].append(run)
    commonest = sorted(groups.items(), key=lambda group: -len(group[1]))[:_MOST_FAILURES]
    return [Failure(line, len(alike), alike[0].message, alike[0].seed, alike[0].x) for line, alike in commonest]
