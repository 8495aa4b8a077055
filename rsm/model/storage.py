"""A fitted model as netCDF. The file holds what predictions need, so opening it fits nothing."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from rsm.checks import Array
from rsm.errors import InputError
from rsm.model.noise import Noise, log_variance_process
from rsm.model.observations import Observations
from rsm.model.sites import Sites
from rsm.model.trend import Trend
from rsm.space.space import Space

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Fitted:
    """All that a fit finds. ``chosen`` (chain, draw) indexes ``candidates``, each a kernel and a key of ``seen``."""

    space: Space
    named: bool
    seen: dict[str, Observations]
    candidates: list[tuple[str, str]]
    chosen: np.ndarray
    parameters: Array


def save(path: str | os.PathLike[str], options: dict[str, Any], fitted: Fitted) -> None:
    """Write beside ``path`` and then rename, so that a failure leaves an older file whole."""
    sites = next(iter(fitted.seen.values())).sites
    data: dict[str, Any] = {
        "x": (("site", "factor"), sites.x),
        **{name: ("site", getattr(sites, name)) for name in ("mean", "variance", "count")},
        "chosen": (("chain", "draw"), fitted.chosen),
        "parameters": (("chain", "draw", "parameter"), fitted.parameters),
    }
    links = {}
    for link, seen in fitted.seen.items():
        links[link] = [seen.centre, seen.scale, seen.noise_spread, seen.run_noise.level]
        data |= {f"{link}_z": ("site", seen.z), f"{link}_noise": ("site", seen.noise)}
        if process := seen.run_noise.process:
            data |= {
                f"{link}_variance_x": ((f"{link}_site", "factor"), process.posterior.x),
                f"{link}_variance_z": (f"{link}_site", process.posterior.z),
                f"{link}_variance_noise": (f"{link}_site", process.posterior.noise),
                f"{link}_variance_parameters": ("variance_parameter", process.parameters),
            }
    model = {
        "options": options,
        "factors": fitted.space.describe(),
        "named": fitted.named,
        "known": sites.known,
        "links": links,
        "candidates": fitted.candidates,
    }
    partial = Path(f"{os.fspath(path)}.partial")
    xr.Dataset(data, attrs={"format_version": FORMAT_VERSION, "model": json.dumps(model)}).to_netcdf(
        partial, engine="h5netcdf"
    )
    partial.replace(path)


def load(path: str | os.PathLike[str]) -> tuple[dict[str, Any], Fitted]:
    """Undo `save`."""
    try:
        stored = xr.load_dataset(path, engine="h5netcdf")
        version, model = stored.attrs["format_version"], stored.attrs["model"]
    except FileNotFoundError:
        raise
    except (OSError, KeyError, ValueError):
        raise InputError(f"{path} is not a whole model file; give one that Kriging.save wrote") from None
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has format version {version} and this rsm reads up to {FORMAT_VERSION}; upgrade rsm")
    model, data = json.loads(model), {name: stored[name].values for name in stored}
    sites = Sites(data["x"], data["mean"], data["variance"], data["count"], model["known"])
    trend, seen = Trend(model["options"]["trend"], sites.x), {}
    for link, (centre, scale, spread, level) in model["links"].items():
        parts = [data.get(f"{link}_variance_{part}") for part in ("x", "z", "noise", "parameters")]
        noise = Noise(level, log_variance_process(*map(np.asarray, parts)) if parts[0] is not None else None)
        seen[link] = Observations(
            sites, trend, link, centre, scale, data[f"{link}_z"], data[f"{link}_noise"], spread, noise
        )
    candidates = [(kernel, link) for kernel, link in model["candidates"]]
    space = Space.restore(model["factors"])
    return model["options"], Fitted(space, model["named"], seen, candidates, data["chosen"], data["parameters"])
