"""The names under which exact and simulated results are reported."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from simulator.network.model import Network

if TYPE_CHECKING:
    import xarray as xr

DESCRIPTIONS = {
    "utilisation": "share of the servers' time spent serving",
    "availability": "share of the time in which the node is neither broken nor stopped",
    "blocked": "share of the servers' time spent holding a job that cannot move on",
    "jobs": "mean number of jobs, waiting or in service",
    "queue": "mean number of jobs waiting",
    "wait": "mean wait before a service",
    "throughput": "services per unit time",
    "response_time": "mean time in the network of jobs that entered here",
}


def summarise(nodes: Mapping[str, np.ndarray], arrival_rate: float) -> dict[str, float]:
    """Reduce per-node measures to the network's: by Little's law, and by the sums of Dahlem (2010, eqs. 5.10-5.13)."""
    summary = {
        "response_time": nodes["jobs"].sum() / arrival_rate,
        "wait": nodes["queue"].sum() / arrival_rate,
        "jobs": nodes["jobs"].sum(),
        "utilisation": nodes["utilisation"].mean(),
        "throughput": nodes["throughput"].sum(),
        "total_wait": _sum_of_means(nodes["wait"]),
        "total_queue": nodes["queue"].sum(),
        "total_response_time": _sum_of_means(nodes["response_time"]),
    }
    return {name: float(value) for name, value in summary.items()}


def _sum_of_means(means: np.ndarray) -> float:
    return np.nan if np.isnan(means).all() else np.nansum(means)


def node_coordinate(network: Network) -> Any:
    """Return the nodes' names as an index."""
    import pandas as pd

    return pd.Index(list(network.names), tupleize_cols=False)


def node_dataset(network: Network, variables: Mapping[str, np.ndarray]) -> "xr.Dataset":
    """Label arrays of shape (nodes,)."""
    import xarray as xr

    labelled = {
        name: ("node", values, {"description": DESCRIPTIONS[name]} if name in DESCRIPTIONS else {})
        for name, values in variables.items()
    }
    return xr.Dataset(labelled, coords={"node": node_coordinate(network)})
