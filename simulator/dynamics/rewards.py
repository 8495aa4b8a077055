"""How agents' choices and rewards move over a run (Dahlem 2010, §7.1 and §7.2).

Results are over `time` and `node`, and NaN at nodes with nothing to choose, so ``.mean("node")`` averages the agents.

An agent never sees the reward of an arc that it did not take. Regret and the incentive to deviate estimate it by the
mean reward of the jobs that did take that arc and finished in the same snapshot interval. If there were none, the
arc's last mean stands in, and before its first job the agent's own mean. The best of several noisy means is too high,
so short intervals inflate both measures. An arc that is closed would have gained nothing.
"""

import numpy as np
import xarray as xr

from simulator.queueing.run import Run


def distance_from_uniform(run: Run) -> xr.DataArray:
    """Return the L1 distance of each agent's policy at each snapshot from an even split (eq. 7.1), from 0 up to 2."""
    policy, is_open, source = run.history["policy"].values, _is_open(run), run.network.with_all_arcs().source
    onward, degree = (_by_agent(run, np.add, values)[:, source] for values in (policy, 1.0 * is_open))
    even = is_open / np.maximum(degree, 1)
    gaps = np.abs(np.divide(policy, onward, out=even.copy(), where=onward > 0) - even)
    return _label(run, _by_agent(run, np.add, gaps), "distance_from_uniform")


def expertness(run: Run) -> xr.Dataset:
    """Sum each agent's rewards r within each interval, in four ways (eqs. 7.2-7.5).

    Returns
    -------
    xarray.Dataset
        `normal` is Σr and `absolute` is Σ|r|. `positive` is Σ max(r − Q, 0) and `negative` is Σ max(Q − r, 0), where
        Q is the value of a `Sarsa` agent's latest choice, or any other agent's recent mean reward.
        ``.cumsum("time")`` gives the sums since the start.
    """
    sums = {
        "normal": _by_agent(run, np.add, _rewards(run)[0]),
        "absolute": run.history["reward_absolute"].values,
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
        raise ValueError(f"only learning agents get rewards, and this run had {run.agents!r}; use Sarsa or a Learner")
    return run.history["reward"].values, run.history["rewarded"].values


def _gains(run: Run) -> tuple[np.ndarray, np.ndarray]:
    """Estimate the gain from sending all of an interval's jobs over each arc, (time, arc); count them, (time, node)."""
    sums, counts = _rewards(run)
    means = _per_job(sums, counts)
    for row in range(1, len(means)):
        means[row] = np.where(counts[row] > 0, means[row], means[row - 1])
    earned, jobs = _by_agent(run, np.add, sums), _by_agent(run, np.add, counts)
    source = run.network.with_all_arcs().source
    return np.where(_is_open(run), np.nan_to_num(jobs[:, source] * means - earned[:, source]), 0), jobs


def _is_open(run: Run) -> np.ndarray:
    return run.history["open"].values if "open" in run.history else np.ones(run.history["policy"].shape, bool)


def _by_agent(run: Run, reduction: np.ufunc, values: np.ndarray) -> np.ndarray:
    """Reduce (time, arc) to (time, node) over the arcs that leave each node."""
    network = run.network.with_all_arcs()
    result, senders = np.zeros((len(values), network.nodes)), network.out_degree > 0
    result[:, senders] = reduction.reduceat(values, network.first_arc[:-1][senders], axis=1)
    return result


def _per_job(total: np.ndarray, jobs: np.ndarray) -> np.ndarray:
    return np.divide(total, jobs, out=np.full(total.shape, np.nan), where=jobs > 0)


def _label(run: Run, values: np.ndarray, name: str) -> xr.DataArray:
    coordinates = {dimension: run.history[dimension] for dimension in ("time", "node")}
    has_choice = _by_agent(run, np.add, 1.0 * _is_open(run)) > 1
    return xr.DataArray(np.where(has_choice, values, np.nan), coordinates, ("time", "node"), name)
