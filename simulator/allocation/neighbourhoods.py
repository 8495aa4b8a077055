"""Neighbourhoods chosen with full knowledge. `gains[c, t]` is what child c would make of a parent's t-th task."""

import numpy as np


def best_neighbourhood(gains: np.ndarray, size: int) -> np.ndarray:
    """Find the `size` children that give the highest total when each task goes to the best of them (eq. 9.6).

    This is the p-median problem, solved exactly as an integer programme over x (whether a child is linked) and
    y (whether it gets a task), with y ≤ x, at most one child per task, and `size` links.
    """
    from scipy import optimize, sparse  # slow to import, and only full-knowledge runs need it

    children, tasks = gains.shape
    rows = sparse.block_array(
        [
            [-sparse.kron(sparse.eye_array(children), np.ones((tasks, 1))), sparse.eye_array(gains.size)],
            [None, sparse.kron(np.ones((1, children)), sparse.eye_array(tasks))],
            [sparse.coo_array(np.ones((1, children))), None],
        ]
    )
    upper = np.concatenate([np.zeros(gains.size), np.ones(tasks), [size]])
    solution = optimize.milp(
        np.concatenate([np.zeros(children), -gains.ravel()]),
        constraints=optimize.LinearConstraint(rows, ub=upper),
        integrality=np.arange(children + gains.size) < children,
        bounds=optimize.Bounds(0, 1),
        options={"mip_rel_gap": 0},
    )
    return np.argsort(-solution.x[:children], kind="stable")[:size]


def biased_neighbourhood(gains: np.ndarray, size: int, *, good: bool) -> np.ndarray:
    """Pick three quarters of a neighbourhood: from the best one, or from the children with the lowest totals."""
    ranked = best_neighbourhood(gains, size) if good else np.argsort(gains.sum(axis=1))
    return ranked[: round(0.75 * size)]
