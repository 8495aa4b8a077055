"""How agents' choices and rewards move over a run (Dahlem 2010, §7.1 and §7.2).

Results are over `time` and `node`, and NaN at nodes with nothing to choose, so ``.mean("node")`` averages the agents.

An agent never sees the reward of an arc that it did not take. Regret and the incentive to deviate estimate it by the
mean reward of the jobs that did take that arc and finished in the same snapshot interval. If there were none, the
arc's last mean stands in, and before its first job the agent's own mean. The best of several noisy means is too high,
so short intervals inflate both measures.
"""

import numpy as np
import xarray as xr

from simulator.queueing.run import Run


def distance_from_uniform(run: Run) -> xr.DataArray:
    """Return the L1 distance of each agent's policy at each snapshot from an even split (eq. 7.1), from 0 up to 2."""
    network, policy = run.network, run.history["policy"].values
    onward, even = network.forwarding[network.source], 1 / network.out_degree[network.source]
    gaps = np.abs(np.divide(policy, onward, out=np.broadcast_to(even, policy.shape).copy(), where=onward > 0) - even)
    return _label(run, _by_agent(run, np.add, gaps), "distance_from_uniform")


def expertness(run: Run) -> xr.Dataset:
    """Sum each agent's rewards r within each interval, in four ways (eqs. 7.2-7.5).

    Returns
    -------
    xarray.Dataset
        `normal` is Σr and `absolute` is Σ|r|. With Q the value of the agent's latest choice, `positive` is
        Σ max(r − Q, 0) and `negative` is Σ max(Q − r, 0). ``.cumsum("time")`` gives the sums since the start.
    """
    total = _by_agent(run, np.add, _rewards(run)[0])
    sums = {
        "normal": total,
        "absolute": np.abs(total),  # a reward is minus a time, so all have one sign
        "positive": run.history["reward_above"].values,
        "negative": run.history["reward_below"].values,
    }
    return xr.Dataset({name: _label(run, values, name) for name, values in sums.items()})


def regret(run: Run) -> xr.DataArray:
    """Return the time per job that each agent would have saved so far by always taking its best arc (eq. 7.6, over T).

    It is negative where switching between arcs has beaten every single arc.
    """
    gains, jobs = _gains(run)
    return _label(run, _per_job(_by_agent(run, np.maximum, gains.cumsum(axis=0)), jobs.cumsum(axis=0)), "regret")


def incentive_to_deviate(run: Run) -> xr.DataArray:
    """Return the time per job that each agent would have saved in each interval by its best arc there (eq. 7.8)."""
    gains, jobs = _gains(run)
    return _label(run, _per_job(np.maximum(_by_agent(run, np.maximum, gains), 0), jobs), "incentive_to_deviate")


def _rewards(run: Run) -> tuple[np.ndarray, np.ndarray]:
    if "reward" not in run.history:
        raise ValueError(f"only learning agents get rewards, and this run had {run.agents!r}; simulate with Sarsa()")
    return run.history["reward"].values, run.history["rewarded"].values


def _gains(run: Run) -> tuple[np.ndarray, np.ndarray]:
    """Estimate the gain from sending all of an interval's jobs over each arc, (time, arc); count them, (time, node)."""
    sums, counts = _rewards(run)
    means = _per_job(sums, counts)
    for row in range(1, len(means)):
        means[row] = np.where(counts[row] > 0, means[row], means[row - 1])
    earned, jobs = _by_agent(run, np.add, sums), _by_agent(run, np.add, counts)
    source = run.network.source
    return np.nan_to_num(jobs[:, source] * means - earned[:, source]), jobs


def _by_agent(run: Run, reduction: np.ufunc, values: np.ndarray) -> np.ndarray:
    """Reduce (time, arc) to (time, node) over the arcs that leave each node."""
    result, senders = np.zeros((len(values), run.network.nodes)), run.network.out_degree > 0
    result[:, senders] = reduction.reduceat(values, run.network.first_arc[:-1][senders], axis=1)
    return result


def _per_job(total: np.ndarray, jobs: np.ndarray) -> np.ndarray:
    return np.divide(total, jobs, out=np.full(total.shape, np.nan), where=jobs > 0)


def _label(run: Run, values: np.ndarray, name: str) -> xr.DataArray:
    coordinates = {dimension: run.history[dimension] for dimension in ("time", "node")}
    return xr.DataArray(np.where(run.network.out_degree > 1, values, np.nan), coordinates, ("time", "node"), name)
