"""From the analyses to their findings."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from rsm.analysis.analyses import Analyses
from rsm.analysis.optimum import Optimum
from rsm.findings.findings import (
    Answer,
    Classical,
    Constrained,
    Failure,
    FarRuns,
    Findings,
    ModelCheck,
    RunCounts,
    Share,
    Tried,
)
from rsm.model.regimes.base import Regimes, main_surface
from rsm.model.sites import SAME
from rsm.runs.runs import EARLIER, Run, Runs

_CLOSE = 0.05  # of a factor's range
_RUNS_TO_CONFIRM = 5, 30  # fewer give a poor interval, and more are seldom worth asking for
_MOST_FAILURES, _LONGEST_GIST = 20, 200  # what a page can show


def gather(analyses: Analyses) -> Findings:
    """Work out everything that the summary and the page say."""
    runs, study = analyses.all_runs, analyses.study
    seeds = runs.seeds[runs.seeds >= 0]
    found = Findings(
        response=analyses.response,
        goal=analyses.goal,
        factors=analyses.space.factors,
        runs=RunCounts(len(runs), int(runs.failed.sum()), int(np.sum(runs.rounds == EARLIER)) if study else 0),
        budget=study.budget if study else None,
        stop_reason=analyses.stop_reason,
        failures=_failures(runs),
        notes=analyses.notes + _block_notes(analyses.block_effects),
        common_seeds=bool(study and study.common_seeds) or len(np.unique(seeds)) < len(seeds),
        quadratic=_classical(analyses),
    )
    if not analyses.has_model:
        return found
    indices = analyses.sobol().to_dataframe().to_dict("index")
    shares = {str(name): Share(**{str(key): value for key, value in row.items()}) for name, row in indices.items()}
    found = replace(
        found, model=_model(analyses), far_runs=_far_runs(analyses), sobol=shares, canonical=analyses.canonical()
    )
    if analyses.aim is None:
        minimum, maximum = (_answer(analyses, extreme) for extreme in analyses.extremes.values())
        return replace(found, minimum=minimum, maximum=maximum)
    sites, confirmed = analyses.model.surrogate.sites, analyses.confirmation
    if confirmed and not analyses.optimum.confirmed:
        found = replace(found, abandoned=Tried(confirmed.x, confirmed.mean, confirmed.runs))
    site = np.argmax(analyses.aim.sign * sites.mean)
    return replace(
        found,
        optimum=_answer(analyses, analyses.optimum),
        worst=_answer(analyses, analyses.worst),
        worst_tried=Tried(analyses.space.settings(sites.x[site]), sites.mean[site], int(sites.count[site])),
    )


def _answer(analyses: Analyses, setting: Optimum) -> Answer:
    point = analyses.space.locate(setting.x)[None]
    noise = float(analyses.model.surrogate.run_std(point)[0])
    if setting.confirmed:
        needed = 0
    elif noise and setting.standard_error:  # as many as make their mean as precise as the model claims to be
        needed = int(np.clip(np.ceil((noise / setting.standard_error) ** 2), *_RUNS_TO_CONFIRM))
    else:
        needed = 1
    constraints = {
        name: Constrained(analyses.constraints[name], model.surrogate.mean(point)[0])
        for name, model in analyses.constraint_models.items()
    }
    steps = _CLOSE * np.eye(len(analyses.space))
    around = np.clip(point + np.vstack([steps, -steps]), 0, 1)
    by_cliff = not analyses.model.surrogate.alongside(point[0], around).all()
    return Answer(**vars(setting), noise_std=noise, by_cliff=by_cliff, runs_to_confirm=needed, constraints=constraints)


def _model(analyses: Analyses) -> ModelCheck:
    model = analyses.model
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
        likelihood=posterior.attrs["likelihood"],
        sites=len(sites.x),
        deterministic=analyses.knowledge.deterministic,
        shared_noise=main_surface(model.surrogate).shared_noise(),
        constant=not np.ptp(sites.mean) and not sites.std.any(),
        failures_located=analyses.knowledge.failures.located,
        candidates={labels[i]: counts[i] / counts.sum() for i in np.argsort(-counts, kind="stable")},
    )


def _far_runs(analyses: Analyses) -> list[FarRuns]:
    runs, found = analyses.all_runs, []
    for name, kriging in {analyses.modelled: analyses.model, **analyses.constraint_models}.items():
        model = kriging.surrogate
        while isinstance(model, Regimes):
            sites, values = model.far.sites, runs.values(name)
            at_first_site = np.abs(runs.points - sites.x[0]).max(1) < SAME
            first = np.nanargmax(np.where(at_first_site, model.gap.side * values, np.nan))
            lows, highs = analyses.space.from_unit(np.array([sites.x.min(0), sites.x.max(0)])).tolist()
            region = dict(zip(analyses.space.names, zip(lows, highs, strict=True), strict=True))
            place = analyses.place(runs.rows[first].id)
            found.append(FarRuns(name, model.name, len(sites.runs), sites.runs.min(), sites.runs.max(), region, place))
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
        lines = run.message.splitlines()
        gist = lines[-1] if run.message.startswith("Traceback") else lines[0]
        groups[gist[:_LONGEST_GIST]].append(run)
    commonest = sorted(groups.items(), key=lambda group: -len(group[1]))[:_MOST_FAILURES]
    return [Failure(gist, len(alike), alike[0].message, alike[0].seed, alike[0].x) for gist, alike in commonest]
