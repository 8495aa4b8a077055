"""Which nodes control the delay in a network (Dahlem 2010, §7.3, after Glattfelder and Battiston 2009).

W is the matrix of arc weights, W̄ is W with each column scaled to sum to 1, and v is a value for each node, such as
its mean wait. Value flows against the arcs, to the nodes that sent the jobs.
"""

from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy import sparse

from simulator import _checks
from simulator.network.graph import accumulate, trapped_node
from simulator.network.measures import node_dataset
from simulator.network.model import Network
from simulator.network.structure import weights
from simulator.queueing.run import Run


@dataclass(frozen=True, eq=False)
class Backbone:
    """The fewest nodes that together take a given share of the flow of value.

    Attributes
    ----------
    nodes : ndarray
        Their positions in the network, largest flow first.
    arcs : ndarray
        The positions of the arcs between them.
    local_control : float
        s̄, the mean concentration index of these nodes (eq. 7.22).
    global_concentration : float
        η′, their number over the number of nodes with any flow (eq. 7.23).
    """

    nodes: np.ndarray
    arcs: np.ndarray
    local_control: float
    global_concentration: float


def control(network: Network, values: ArrayLike, *, weighted: str = "actual") -> xr.Dataset:
    """Measure each node's control over the nodes downstream.

    Parameters
    ----------
    network : Network
    values : array_like, shape (nodes,)
        v, such as ``run.nodes.wait``; 0 or more. NaN, the mean at a node that saw no jobs, counts as 0.
    weighted : {"actual", "potential"}

    Returns
    -------
    xarray.Dataset
        With Hᵢⱼ = Wᵢⱼ² / ΣₗWₗⱼ²: `concentration_index` (ΣᵢWᵢⱼ)² / ΣᵢWᵢⱼ², the effective number of senders, 0 with none;
        `control_index` H1; `portfolio_value` W̄v; `control_value` Hv; `integrated_control` (I − H)⁻¹Hv; and `flow`
        (I − W̄)⁻¹W̄v (eqs. 7.9-7.21).
    """
    value = _values(values, network.nodes)
    ownership, inward = _normalise_columns(weights(network, weighted))
    if (node := trapped_node(ownership.T, inward == 0)) is not None:
        raise ValueError(
            f"node {network.names[node]!r} is on a cycle that no other node feeds, so value would circle without end; "
            "add a node upstream, or remove an arc of the cycle"
        )
    influence, squares = _normalise_columns(ownership.power(2))
    return node_dataset(
        network,
        {
            "concentration_index": np.divide(1, squares, out=np.zeros(network.nodes), where=squares > 0),
            "control_index": influence.sum(axis=1),
            "portfolio_value": ownership @ value,
            "control_value": influence @ value,
            "integrated_control": accumulate(influence, influence @ value),
            "flow": accumulate(ownership, ownership @ value),
        },
    )


def lorenz_curve(flow: ArrayLike) -> xr.DataArray:
    """Return the share ϑ of `flow` that the top share η of nodes take, from (0, 0) to (1, 1)."""
    ranked = -np.sort(-_values(flow, np.size(flow)))
    if not ranked.any():
        raise ValueError("the flow is 0 at every node, so it has no shares; give a node downstream a value above 0")
    taken = np.append(0, ranked.cumsum())
    return xr.DataArray(taken / taken[-1], {"node_share": np.linspace(0, 1, len(taken))}, name="flow_share")


def backbone(network: Network, values: ArrayLike, *, share: float = 0.8, weighted: str = "actual") -> Backbone:
    """Find the fewest nodes that take `share` of the flow of `values`; the other arguments are those of `control`."""
    share = _checks.number("share", share, 0, 1, ends="(]")
    measures = control(network, values, weighted=weighted)
    flow = measures["flow"].values
    count = int(np.searchsorted(lorenz_curve(flow).values, share * (1 - 1e-12)))
    nodes = np.argsort(-flow, kind="stable")[:count]
    return Backbone(
        nodes=nodes,
        arcs=np.flatnonzero(np.isin(network.source, nodes) & np.isin(network.target, nodes)),
        local_control=float(measures["concentration_index"].values[nodes].mean()),
        global_concentration=count / int(np.count_nonzero(flow)),
    )


def backbone_history(run: Run, *, share: float = 0.8) -> xr.Dataset:
    """Follow `local_control` (s̄) and `global_concentration` (η′) over a run's snapshots, with the waits as values.

    A snapshot in which nobody waited downstream has no backbone, and gets NaN.
    """
    history = run.history
    rows = np.full((history.sizes["time"], 2), np.nan)
    for row, time in enumerate(history["time"].values):
        network, wait = run.network_at(time), history["wait"].values[row]
        if np.any(weights(network) @ np.nan_to_num(wait)):
            found = backbone(network, wait, share=share)
            rows[row] = found.local_control, found.global_concentration
    variables = {"local_control": ("time", rows[:, 0]), "global_concentration": ("time", rows[:, 1])}
    return xr.Dataset(variables, {"time": history["time"]})


def _values(values: ArrayLike, nodes: int) -> np.ndarray:
    array = np.asarray(values, dtype=float)
    if array.shape != (nodes,):
        raise ValueError(f"values has shape {array.shape} for {nodes} nodes; give one number for each node")
    if (bad := array[(array < 0) | np.isinf(array)]).size:
        raise ValueError(f"values must be finite and 0 or more, got {bad[0]}; use a measure such as run.nodes.wait")
    return np.nan_to_num(array)


def _normalise_columns(matrix: sparse.csr_array) -> tuple[sparse.csr_array, np.ndarray]:
    totals = matrix.sum(axis=0)
    return sparse.csr_array(matrix @ sparse.diags_array(1 / np.where(totals > 0, totals, 1))), totals
