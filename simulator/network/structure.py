"""Measures of a network's shape (Dahlem 2010, §3.2.1). None of them builds a dense matrix.

Where a measure takes `weighted`, it is ``"actual"`` or ``"potential"``: see `weights`.
"""

from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy import sparse
from scipy.sparse import csgraph

from simulator import _checks
from simulator._random import check_seed
from simulator.network.exact import traffic
from simulator.network.measures import node_dataset
from simulator.network.model import Network
from simulator.network.power_law import PowerLaw, power_law

__all__ = ["PathLengths", "PowerLaw", "clustering", "degrees", "path_lengths", "power_law", "weights"]


class PathLengths(NamedTuple):
    """The longest and the mean of the shortest directed paths, over the pairs of nodes that have one."""

    diameter: float
    mean: float


def weights(network: Network, weighted: str = "actual") -> sparse.csr_array:
    """Return the jobs per unit time on each arc: in the steady state ("actual"), or at full speed ("potential")."""
    is_actual = _checks.choice("weighting", weighted, ("actual", "potential")) == "actual"
    rates = traffic(network) if is_actual else network.service * network.servers
    return network.matrix(rates[network.source] * network.probability)


def degrees(network: Network, weighted: str = "actual") -> xr.Dataset:
    """Measure each node's degrees, strengths and neighbours' degrees (eqs. 3.14-3.21).

    Returns
    -------
    xarray.Dataset
        `in_degree`, `out_degree`, `in_strength`, `out_strength`; `neighbour_degree`, the sum of the out-degrees of the
        neighbours on both sides over the in-degree; and `weighted_neighbour_degree`, which weights that sum and divides
        by the in-strength. The last two are NaN where nothing comes in. ``.groupby("in_degree").mean()`` is eq. 3.22.
    """
    weight, arcs, out_degree = weights(network, weighted), _adjacency(network), network.out_degree

    def neighbours(matrix: sparse.csr_array) -> np.ndarray:
        inward = matrix.sum(axis=0)
        total = matrix @ out_degree + matrix.T @ out_degree
        return np.divide(total, inward, out=np.full(network.nodes, np.nan), where=inward > 0)

    return node_dataset(
        network,
        {
            "in_degree": network.in_degree,
            "out_degree": out_degree,
            "in_strength": weight.sum(axis=0),
            "out_strength": weight.sum(axis=1),
            "neighbour_degree": neighbours(arcs),
            "weighted_neighbour_degree": neighbours(weight),
        },
    )


def clustering(network: Network, weighted: str | None = None) -> float:
    """Return the share of paths of two arcs that a third arc closes; 0 if there are no such paths.

    Plain clustering ignores direction (eq. 3.23). Weighted clustering counts i → j → k, valued at the mean of its two
    weights, as closed if there is an arc i → k (eq. 3.24).
    """
    arcs = _without_loops(_adjacency(network))
    if weighted is None:
        links = sparse.csr_array((arcs + arcs.T) > 0, dtype=float)
        degree = np.diff(links.indptr).astype(float)
        # Pointing each link at its end of higher degree keeps the paths through hubs out of the product.
        order = np.argsort(degree)
        upward = sparse.triu(links[order][:, order], format="csr")
        closed, paths = 6 * (upward @ upward).multiply(upward).sum(), degree @ (degree - 1)
    else:
        weight = _without_loops(weights(network, weighted))
        values = _without_loops(weight @ arcs + arcs @ weight)
        closed, paths = values.multiply(arcs).sum(), values.sum()
    return float(closed / paths) if paths else 0.0


def path_lengths(
    network: Network, weighted: str | None = None, *, sources: int | None = None, seed: int = 0
) -> PathLengths:
    """Measure the shortest directed paths.

    Parameters
    ----------
    network : Network
    weighted : {"actual", "potential"}, optional
        By default each arc has length 1. Otherwise its length is the mean weight over its own, so busy arcs are short.
    sources, seed : int, optional
        Start only from this many nodes, drawn at random. All nodes take time quadratic in their number; a sample
        estimates the mean and bounds the diameter from below.
    """
    lengths = _adjacency(network) if weighted is None else weights(network, weighted)
    lengths.eliminate_zeros()
    if lengths.nnz == 0:
        return PathLengths(0.0, 0.0)
    lengths.data = lengths.data.mean() / lengths.data
    lengths.indices, lengths.indptr = lengths.indices.astype(np.int32), lengths.indptr.astype(np.int32)
    starts = np.arange(network.nodes)
    if sources is not None:
        count = _checks.whole("sources", sources, 1, network.nodes)
        starts = np.random.default_rng(check_seed(seed)).choice(starts, count, replace=False)
    longest, total, pairs = 0.0, 0.0, 0
    for batch in np.array_split(starts, -(-len(starts) // 32)):
        distance = csgraph.dijkstra(lengths, indices=batch)
        found = distance[np.isfinite(distance) & (distance > 0)]
        longest, total, pairs = max(longest, found.max(initial=0)), total + found.sum(), pairs + found.size
    return PathLengths(float(longest), float(total / max(pairs, 1)))


def _adjacency(network: Network) -> sparse.csr_array:
    return network.matrix(np.ones(network.arcs))


def _without_loops(matrix: sparse.csr_array) -> sparse.csr_array:
    return sparse.csr_array(matrix - sparse.diags_array(matrix.diagonal()))
