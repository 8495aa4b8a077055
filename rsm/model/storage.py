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
from rsm.gp.structure import GEOMETRIES, Structure
from rsm.gp.trend import Trend
from rsm.model import format1
from rsm.model.chains import Chains
from rsm.model.fitting import REGIMES, from_chains
from rsm.model.mixture import Form, Mixture
from rsm.model.regimes.base import Regimes
from rsm.model.regimes.gaps import Gap
from rsm.model.stretch import Stretch
from rsm.model.surrogate import Surrogate
from rsm.observe.likelihoods.base import Likelihood, Observations
from rsm.observe.likelihoods.choice import LIKELIHOODS
from rsm.observe.links import LINKS
from rsm.observe.noise import Noise
from rsm.observe.sharing import Pooling, Sharing
from rsm.observe.sites import Sites
from rsm.space.coding import declarations
from rsm.space.levels import Levels
from rsm.space.space import Space

FORMAT_VERSION = 2

Record = dict[str, Any]


class Fitted(NamedTuple):
    """All that a fit finds. ``named`` says whether the factors' names were the user's."""

    space: Space
    named: bool
    surrogate: Surrogate


def save(path: str | os.PathLike[str], options: Record, fitted: Fitted) -> None:
    """Write beside ``path`` and then rename, so that a failure leaves an older file whole."""
    variables: Record = {}

    def as_variable(array: np.ndarray) -> Record:
        name = f"array_{len(variables)}"
        variables[name] = [f"size_{size}_axis_{axis}" for axis, size in enumerate(array.shape)], array
        return {"variable": [name]}

    model = {"options": options, "factors": fitted.space.describe(), "named": fitted.named}
    text = json.dumps(model | {"surrogate": _describe(fitted.surrogate)}, default=as_variable)
    partial = Path(f"{os.fspath(path)}.partial")
    xr.Dataset(variables, attrs={"format_version": FORMAT_VERSION, "model": text}).to_netcdf(partial, engine="h5netcdf")
    partial.replace(path)


def load(path: str | os.PathLike[str]) -> tuple[Record, Fitted]:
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
    return model["options"], Fitted(Space(declarations(model["factors"])), model["named"], _restore(model["surrogate"]))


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
    if isinstance(model, Regimes):
        parts = {"ordinary": _describe(model.ordinary), "far": _describe(model.far), "switch": _describe(model.switch)}
        return record | parts | {"kind": model.name, "threshold": model.gap.threshold, "side": model.gap.side}
    assert isinstance(model, Mixture) and model.chains
    observed = {form.seen.link: form.seen for form in model.forms}
    forms = [
        {
            "observations": list(observed).index(form.seen.link),
            "structure": _describe_structure(form.structure),
            "stretch": _describe_noise(form.stretch.squares) if form.stretch else None,
        }
        for form in model.forms
    ]
    return record | {
        "kind": "smooth",
        "likelihood": {"name": model.likelihood.name, **asdict(model.likelihood)},
        "observations": [_describe_observations(seen) for seen in observed.values()],
        "forms": forms,
        "chosen": model.chains.chosen,
        "parameters": model.chains.parameters,
    }


def _restore(record: Record) -> Surrogate:
    sites = Sites(**record["sites"] | {"levels": _levels(record["sites"])})
    if record["kind"] != "smooth":
        ordinary, far, switch = (_restore(record[part]) for part in ("ordinary", "far", "switch"))
        assert isinstance(switch, Mixture)
        return REGIMES[record["kind"]](sites, Gap(record["threshold"], record["side"]), ordinary, far, switch)
    likelihood = _named(LIKELIHOODS, **record["likelihood"])
    observed = [_restore_observations(seen, sites, likelihood) for seen in record["observations"]]
    forms = [
        Form(
            observed[form["observations"]],
            _restore_structure(form["structure"]),
            Stretch(_restore_noise(form["stretch"])) if form["stretch"] else None,
        )
        for form in record["forms"]
    ]
    return from_chains(forms, Chains(record["chosen"], record["parameters"]))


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
        "geometry": structure.geometry.name,
        "exact": structure.exact,
        "alike": structure.alike,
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
        GEOMETRIES[record["geometry"]],
        record["exact"],
        record["alike"],
        Steps(**record["steps"]) if record.get("steps") else None,
    )
