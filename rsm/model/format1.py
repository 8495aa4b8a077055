"""A saved model of format 1, as the records of format 2.

Format 1 has normal noise, an even process, flat priors on the trend, and the identity or the log link. It kept each
site's mean and variance, and not the runs.
"""

from typing import Any

import numpy as np
import xarray as xr

from rsm.checks import Array
from rsm.gp.trend import TRENDS, Trend


def migrate(model: dict[str, Any], stored: xr.Dataset) -> dict[str, Any]:
    """``model`` is the file's JSON."""
    data = {str(name): stored[name].values for name in stored}
    x, mean, std, links = data["x"], data["mean"], np.sqrt(data["variance"]), list(model["links"])
    sites = {"x": x, "mean": mean, "std": std, "count": data["count"], "runs": mean, "site": np.arange(len(x))}
    degree = TRENDS.index(model["options"]["trend"])
    parameters = data["parameters"]
    if parameters.shape[-1] == x.shape[1] + 1:  # the noise multiplier's slot is now always there
        parameters = np.pad(parameters, [(0, 0), (0, 0), (0, 1)])
    surrogate = {
        "kind": "smooth",
        "sites": sites | {"errors": std if model["known"] else None},
        "likelihood": {"name": "normal"},
        "observations": [_observations(link, data, *model["links"][link]) for link in links],
        "forms": [
            {"observations": links.index(link), "structure": _structure(kernel, degree, x), "stretch": None}
            for kernel, link in model["candidates"]
        ],
        "chosen": data["chosen"],
        "parameters": parameters,
    }
    return model | {"surrogate": surrogate}


def _observations(
    name: str, data: dict[str, Array], centre: float, scale: float, noise_spread: float, noise_level: float
) -> dict[str, Any]:
    """The log link of a negative response fell as the response rose, and the noise was not standardised."""
    sign = float(np.sign(data["mean"][0])) if name == "log" else 1.0
    run_noise: dict[str, Any] = {"level": noise_level / scale**2}
    if f"{name}_variance_x" in data:
        run_noise |= {part: data[f"{name}_variance_{part}"] for part in ("x", "z", "noise", "parameters")}
        run_noise["structure"] = _structure("matern52", 0, run_noise["x"])
    return {
        "link": {"name": name, "centre": sign * centre, "scale": scale} | ({"sign": sign} if name == "log" else {}),
        "z": sign * data[f"{name}_z"],
        "noise": data[f"{name}_noise"],
        "noise_spread": noise_spread,
        "run_noise": run_noise,
        "sharing": None,
    }


def _structure(kernel: str, degree: int, x: Array) -> dict[str, Any]:
    trend, d = Trend.fixed(degree, 2 * x - 1), x.shape[1]
    whole_cube = {"centre": np.full(d, 0.5), "width": np.ones(d)}
    return {
        "kernel": kernel,
        "geometry": "even",
        "exact": True,
        "alike": False,
        "degree": degree,
        "terms": trend.terms,
        "stiffness": trend.stiffness,
    } | whole_cube
