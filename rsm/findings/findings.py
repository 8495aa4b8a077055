"""A result as plain data: what ``--json`` prints, and all that the summary and the page say."""

import math
from collections import defaultdict
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from rsm.analysis.optimum import SIGNS, Optimum

if TYPE_CHECKING:
    from rsm.result import Result


def findings(result: "Result") -> dict[str, Any]:
    """Before a model can be fitted there are only the runs and the question. What is not finite becomes ``None``."""
    origin, statuses = result.origin, result.runs["status"].values.tolist()
    found: dict[str, Any] = {
        "response": result.response,
        "goal": result.goal,
        "factors": result.space.describe(),
        "runs": {"total": len(statuses), "failed": statuses.count("failed"), "earlier": origin.earlier},
        "budget": origin.budget,
        "stop_reason": origin.stop_reason,
        "failures": _failures(result),
        "notes": origin.notes,
    }
    if result.has_model:
        if result.goal in SIGNS:
            sites = result.model.mixture.sites
            site = np.argmax(SIGNS[result.goal] * sites.mean)
            found |= {
                "optimum": _setting(result, result.optimum),
                "worst": _setting(result, result.worst),
                "worst_tried": {
                    "x": result.space.settings(sites.x[site]),
                    "mean": sites.mean[site],
                    "runs": int(sites.count[site]),
                },
            }
        else:
            found |= {name: _setting(result, extreme) for name, extreme in result.extremes.items()}
        indices = result.sobol()
        found |= {
            "model": _model(result),
            "sobol": {
                name: {key: indices[key].values[i] for key in indices} for i, name in enumerate(result.space.names)
            },
            "canonical": asdict(result.canonical()),
        }
    if quadratic := origin.quadratic:
        lack = quadratic.lack_of_fit
        fit = {"r2": quadratic.r2, "press": quadratic.press, "lack_of_fit_p": lack and lack.p_value}
        found["quadratic"] = fit | {
            "kind": quadratic.canonical().kind,
            "eigenvalues": quadratic.canonical().eigenvalues,
        }
    return dict(_plain(found))


def _setting(result: "Result", setting: Optimum) -> dict[str, Any]:
    point = result.locate(setting.x)[None]
    noise = float(np.sqrt(result.model.mixture.run_variance(point)[0]))
    # As many runs as make their mean as precise as the model claims to be, within reason.
    enough = (
        int(np.clip(np.ceil((noise / setting.standard_error) ** 2), 5, 30)) if noise and setting.standard_error else 1
    )
    constraints = {
        name: {"bounds": result.constraints[name], "mean": model.mixture.mean(point)[0]}
        for name, model in result.constraint_models.items()
    }
    derived = {"confirmed": setting.confirmed, "feasible": setting.feasible, "noise_std": noise}
    return (
        asdict(setting) | derived | {"runs_to_confirm": 0 if setting.confirmed else enough, "constraints": constraints}
    )


def _model(result: "Result") -> dict[str, Any]:
    model = result.model
    assessment, diagnostics, posterior, sites = model.assess(), model.diagnostics, model.posterior, model.mixture.sites
    labels, counts = np.unique(posterior["kernel"].values + ", " + posterior["link"].values, return_counts=True)
    return {
        **{name: getattr(assessment, name) for name in ("press", "rmse", "r2", "r2_ceiling", "r2_log", "coverage")},
        **asdict(diagnostics),
        "converged": diagnostics.converged,
        "sites": len(sites.x),
        "deterministic": all(m.mixture.sites.deterministic for m in [model, *result.constraint_models.values()]),
        "constant": not np.ptp(sites.mean) and not sites.variance.any(),
        "failures_located": result.failures.located,
        "candidates": {labels[i]: counts[i] / counts.sum() for i in np.argsort(-counts, kind="stable")},
    }


def _failures(result: "Result") -> list[dict[str, Any]]:
    """Failed runs grouped by the gist of their message, the commonest first, each with its first run."""
    runs, groups = result.runs, defaultdict(list)
    for row, (status, message) in enumerate(zip(runs["status"].values, runs["message"].values, strict=True)):
        if status == "failed":
            lines = message.splitlines()
            groups[lines[-1 if message.startswith("Traceback") else 0][:200]].append(row)
    return [
        {
            "gist": gist,
            "count": len(rows),
            "message": runs["message"].values[rows[0]],
            "seed": runs["seed"].values[rows[0]],
            "x": {name: runs[name].values[rows[0]] for name in result.space.names},
        }
        for gist, rows in sorted(groups.items(), key=lambda group: -len(group[1]))[:20]
    ]


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
