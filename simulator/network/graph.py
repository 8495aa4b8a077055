"""Order and linear systems on sparse directed graphs, in near-linear time."""

import numpy as np
from scipy import sparse


def topological_order(matrix: sparse.csr_array) -> np.ndarray | None:
    """Order the nodes so that every stored entry (i, j) has i before j; None if there is a cycle."""
    first, targets = matrix.indptr.tolist(), matrix.indices.tolist()
    inward = np.bincount(matrix.indices, minlength=matrix.shape[0])
    order, unplaced = np.flatnonzero(inward == 0).tolist(), inward.tolist()
    for node in order:  # it grows as nodes lose their last arc from one that is unplaced (Kahn 1962)
        for target in targets[first[node] : first[node + 1]]:
            unplaced[target] -= 1
            if not unplaced[target]:
                order.append(target)
    return np.array(order, dtype=int) if len(order) == matrix.shape[0] else None


def node_on_cycle(matrix: sparse.csr_array) -> int:
    """Find a node that can reach itself through stored entries, given that there is one."""
    from scipy.sparse.csgraph import connected_components

    pattern = sparse.csr_array((np.ones(matrix.nnz), matrix.indices, matrix.indptr), shape=matrix.shape)
    _, component = connected_components(pattern, connection="strong")
    return int(np.argmax((np.bincount(component)[component] > 1) | (pattern.diagonal() > 0)))


def trapped_node(matrix: sparse.csr_array, exits: np.ndarray) -> int | None:
    """Find a node on a loop from which no path of positive entries leads to one of `exits`, a mask of nodes."""
    used = sparse.csr_array(matrix > 0)
    backward = sparse.csr_array(used.T)
    first, origins = backward.indptr.tolist(), backward.indices.tolist()
    escapes = exits.tolist()
    reached = np.flatnonzero(exits).tolist()
    for node in reached:
        for origin in origins[first[node] : first[node + 1]]:
            if not escapes[origin]:
                escapes[origin] = True
                reached.append(origin)
    trapped = np.flatnonzero(np.logical_not(escapes))
    return int(trapped[node_on_cycle(used[trapped][:, trapped])]) if trapped.size else None


def accumulate(matrix: sparse.sparray, values: np.ndarray) -> np.ndarray:
    """Solve x = values + matrix · x, which sums `values` over all paths from each node.

    A graph without cycles takes one pass. With cycles an LU factor can fill in until it is dense, so a large system
    is first tried by iteration; the graphs on which that stalls, long rings and chains, are those that factor well.
    """
    matrix = sparse.csr_array(matrix)
    order = topological_order(matrix)
    if order is not None:
        first, targets, weights = matrix.indptr.tolist(), matrix.indices.tolist(), matrix.data.tolist()
        totals = np.asarray(values, dtype=float).tolist()
        for node in order[::-1].tolist():
            for arc in range(first[node], first[node + 1]):
                totals[node] += weights[arc] * totals[targets[arc]]
        return np.array(totals)

    from scipy.sparse import linalg

    system = sparse.csc_array(sparse.eye_array(matrix.shape[0]) - matrix)
    if matrix.shape[0] > 500:
        solution, failed = linalg.gmres(system, values, rtol=1e-12, restart=40, maxiter=15)
        if not failed:
            return solution
    return np.atleast_1d(linalg.spsolve(system, values))
