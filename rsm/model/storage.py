"""A fitted model as netCDF. The file holds what predictions need, so opening it fits nothing.

The attribute ``model`` is JSON, in which each array is replaced by the name of the variable that holds it. A likelihood
and a link are stored as their name and fields, so renaming one of those changes the format.
"""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from rsm.errors import InputError
from rsm.gp.edges import Steps
from rsm.gp.frame import Frame
from rsm.gp.kernels import KERNELS
from rsm.gp.process import Process
from rsm.gp.solvers import Values
from rsm.gp.structure import Structure
from rsm.gp.trend import Trend
from rsm.model import format1, format2
from rsm.model.chains import Chains, Diagnostics
from rsm.model.ensemble import Ensemble
from rsm.model.gate import Gate
from rsm.model.groups import TwoGroups
from rsm.model.member import Member
from rsm.model.splits import Split
from rsm.model.surrogate import Surrogate
from rsm.model.widening import Widening
from rsm.observe.likelihoods.base import Likelihood, Observations
from rsm.observe.likelihoods.choice import LIKELIHOODS
from rsm.observe.links import LINKS
from rsm.observe.noise import Noise
from rsm.observe.sharing import Pooling, Sharing
from rsm.observe.sites import Sites
from rsm.space.coding import declarations
from rsm.space.levels import Levels
from rsm.space.space import Space

FORMAT_VERSION = 3

Record = dict[str, Any]


class Fitted(NamedTuple):
    """All that a fit finds, and its ``options``. ``named`` says whether the factors' names were the user's."""

    space: Space
    named: bool
    surrogate: Surrogate
    options: Record


def save(path: str | os.PathLike[str], fitted: Fitted) -> None:
    """Write beside ``path`` and then rename, so that a failure leaves an older file whole."""
    variables: Record = {}

    def as_variable(array: np.ndarray) -> Record:
        name = f"array_{len(variables)}"
        variables[name] = [f"size_{size}_axis_{axis}" for axis, size in enumerate(array.shape)], array
        return {"variable": [name]}

    model = {"options": fitted.options, "factors": fitted.space.describe(), "named": fitted.named}
    text = json.dumps(model | {"surrogate": _describe(fitted.surrogate)}, default=as_variable)
    path = Path(path).expanduser()
    partial = Path(f"{path}.partial")
    xr.Dataset(variables, attrs={"format_version": FORMAT_VERSION, "model": text}).to_netcdf(partial, engine="h5netcdf")
    partial.replace(path)


def load(path: str | os.PathLike[str]) -> Fitted:
    """Undo `save`, for a file of any version so far."""
    try:
        stored = xr.load_dataset(path, engine="h5netcdf")
        version, text = stored.attrs["format_version"], stored.attrs["model"]
    except FileNotFoundError:
        raise
    except (OSError, KeyError, ValueError):
        raise InputError(f"{path} is not a whole model file; give one that Kriging.save wrote") from None
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has format version {version} and this rsm reads up to {FORMAT_VERSION}; upgrade rsm")

    def with_arrays(record: Record) -> Any:
        return stored[record["variable"][0]].values if isinstance(record.get("variable"), list) else record

    model = format1.migrate(json.loads(text), stored) if version == 1 else json.loads(text, object_hook=with_arrays)
    surrogate = format2.migrate(model["surrogate"]) if version <= 2 else model["surrogate"]
    try:
        return Fitted(Space(declarations(model["factors"])), model["named"], _restore(surrogate), model["options"])
    except KeyError as unknown:
        raise InputError(f"{path} needs {unknown}, which this rsm lacks; open it with the rsm that saved it") from None


def _describe(model: Surrogate) -> Record:
    sites = model.sites
    record: Record = {
        "sites": {
            "x": sites.x,
            "mean": sites.mean,
            "std": sites.std,
            "count": sites.count,
            "runs": sites.runs,
            "site": sites.site,
            "errors": sites.errors,
            "seeds": sites.seeds,
            "levels": sites.levels,
        }
    }
    if isinstance(model, TwoGroups):
        parts = {"ordinary": model.ordinary, "far": model.far, "gate": model.gate.ensemble}
        kinds = {"kind": "two groups", "gate_kind": model.gate.kind, "stray": model.stray}
        return record | kinds | model.split._asdict() | {name: _describe(part) for name, part in parts.items()}
    assert isinstance(model, Ensemble)
    return record | _describe_ensemble(model)


def _describe_ensemble(model: Ensemble) -> Record:
    """Members share their observations, structures and widenings, so they refer to those by position."""
    observed = {member.seen.link: member.seen for member in model.members}
    widenings = list(dict.fromkeys(member.widening for member in model.members))

    def form(structure: Structure) -> int:
        """Those with steps differ only in the draw of their edges."""
        return id(structure.steps.edges if structure.steps else structure)

    structures = {form(member.process.structure): member.process.structure for member in model.members}
    members = [
        {
            "observations": list(observed).index(member.seen.link),
            "structure": list(structures).index(form(member.process.structure)),
            "widening": widenings.index(member.widening),
            "edge": steps.chosen if (steps := member.process.structure.steps) else 0,
            "parameters": member.process.parameters.tolist(),
            "multiplier": member.process.multiplier,
        }
        for member in model.members
    ]
    return {
        "kind": "smooth",
        "likelihood": {"name": model.likelihood.name, **asdict(model.likelihood)},
        "observations": list(map(_describe_observations, observed.values())),
        "structures": list(map(_describe_structure, structures.values())),
        "widenings": [{"squares": w.squares and _describe_noise(w.squares), "overall": w.overall} for w in widenings],
        "members": members,
        "weights": model.weights,
        "chains": model.chains and model.chains._asdict() | {"diagnostics": asdict(model.chains.diagnostics)},
    }


def _restore(record: Record) -> Surrogate:
    sites = Sites(**record["sites"] | {"levels": _levels(record["sites"])})
    if record["kind"] == "smooth":
        return _restore_ensemble(record, sites)
    ordinary, far, gate = (_restore(record[part]) for part in ("ordinary", "far", "gate"))
    assert isinstance(gate, Ensemble)
    split = Split(record["threshold"], record["side"])
    return TwoGroups(sites, split, ordinary, far, Gate(record["gate_kind"], gate), record["stray"])


def _restore_ensemble(record: Record, sites: Sites) -> Ensemble:
    likelihood = _named(LIKELIHOODS, **record["likelihood"])
    observed = [_restore_observations(seen, sites, likelihood) for seen in record["observations"]]
    structures = list(map(_restore_structure, record["structures"]))
    widenings = [Widening(w["squares"] and _restore_noise(w["squares"]), w["overall"]) for w in record["widenings"]]
    members = []
    for member in record["members"]:
        seen, structure = observed[member["observations"]], structures[member["structure"]].at_draw(member["edge"])
        process = Process(structure, np.array(member["parameters"]), seen.values, member["multiplier"])
        members.append(Member(seen, process, widenings[member["widening"]]))
    chains = record["chains"] and Chains(
        **record["chains"] | {"diagnostics": Diagnostics(**record["chains"]["diagnostics"])}
    )
    return Ensemble(members, record["weights"], chains)


def _levels(record: Record) -> Levels:
    return tuple(record.get("levels", ()))


def _named(kinds: dict[str, Any], name: str, **fields: float) -> Any:
    return kinds[name](**fields)


def _describe_observations(seen: Observations) -> Record:
    return {
        "link": {"name": seen.link.name, **asdict(seen.link)},
        "z": seen.values.z,
        "noise": seen.values.noise,
        "run_noise": _describe_noise(seen.run_noise),
        "noise_spread": seen.noise_spread,
        "sharing": asdict(seen.sharing) if seen.sharing else None,
    }


def _restore_observations(record: Record, sites: Sites, likelihood: Likelihood) -> Observations:
    link, values = _named(LINKS, **record["link"]), Values(sites.x, record["z"], record["noise"])
    sharing = Sharing(**record["sharing"]) if record["sharing"] else None
    if sharing:
        values = Pooling(sites, sharing).values(values.z, values.noise)
    run_noise = _restore_noise(record["run_noise"])
    return Observations(sites, likelihood, link, values, run_noise, record["noise_spread"], sharing=sharing)


def _describe_noise(noise: Noise) -> Record:
    if noise.process is None:
        return {"level": noise.level}
    structure, (x, z, variance, _) = _describe_structure(noise.process.structure), noise.process.values
    return {
        "level": noise.level,
        "structure": structure,
        "parameters": noise.process.parameters,
        "x": x,
        "z": z,
        "noise": variance,
    }


def _restore_noise(record: Record) -> Noise:
    if "structure" not in record:
        return Noise(record["level"])
    values = Values(record["x"], record["z"], record["noise"])
    return Noise(record["level"], Process(_restore_structure(record["structure"]), record["parameters"], values))


def _describe_structure(structure: Structure) -> Record:
    return {
        "kernel": structure.kernel.name,
        "geometry": structure.geometry,
        "exact": structure.exact,
        "alike": structure.alike,
        "detail": structure.detail,
        "degree": structure.trend.degree,
        "terms": structure.trend.terms,
        "stiffness": structure.trend.stiffness,
        "centre": structure.frame.centre,
        "width": structure.frame.width,
        "levels": structure.frame.levels,
        "steps": structure.steps._asdict() if structure.steps else None,
    }


def _restore_structure(record: Record) -> Structure:
    trend = Trend(record["degree"], record["terms"], record["stiffness"])
    return Structure(
        KERNELS[record["kernel"]],
        trend,
        Frame(record["centre"], record["width"], _levels(record)),
        record["geometry"],
        record["exact"],
        record["alike"],
        Steps(**record["steps"]) if record.get("steps") else None,
        record.get("detail", 0.0),
    )
