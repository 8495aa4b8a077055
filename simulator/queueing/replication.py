"""Independent runs, and the confidence intervals that they give."""

from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from simulator import _checks
from simulator._random import check_seed
from simulator.learning.agents import Agents
from simulator.network.model import Network
from simulator.queueing.run import MAX_JOBS, checked_run, simulate
from simulator.queueing.warmup import automatic_warmup

if TYPE_CHECKING:
    import pandas as pd

MAX_RUNS = 100_000


def replicate(
    network: Network,
    agents: Agents | None = None,
    *,
    runs: int,
    until: float,
    warmup: float | Literal["auto"],
    seed: int,
) -> "pd.DataFrame":
    """Simulate several times, and estimate each entry of the summary.

    With ``warmup="auto"``, trial runs on other seeds choose one warm-up for all. A run that chose its own would tend to
    drop its worst stretch.

    Returns
    -------
    pandas.DataFrame
        A row for each entry, with its `mean` and the `lower` and `upper` end of its 95% interval, over the runs in
        which it is not NaN. That is Student's, lengthened on the side of any skew. ``attrs["warmup"]`` is the warm-up.
    """
    import pandas as pd
    from scipy import stats

    until, runs = checked_run(network, until, warmup), _checks.whole("runs", runs, 2, MAX_RUNS)
    seeds = np.random.SeedSequence(check_seed(seed)).generate_state(2 * runs, np.uint64).tolist()
    if warmup == "auto":
        warmup = automatic_warmup(network, agents, until, seeds[1::2], MAX_JOBS)
    summaries = pd.DataFrame(
        simulate(network, agents, until=until, warmup=warmup, seed=each, snapshots=1).summary for each in seeds[::2]
    )
    mean, error, count = summaries.mean(), summaries.sem(), summaries.count()
    skewness = (((summaries - mean) / summaries.std()) ** 3).mean().fillna(0)  # it leans to 0 where runs are few
    quantile, lean = stats.t.ppf(0.975, count - 1), skewness / (6 * np.sqrt(count))
    table = pd.DataFrame(
        {"mean": mean, "lower": mean - error * _reach(quantile, -lean), "upper": mean + error * _reach(quantile, lean)}
    )
    table.attrs["warmup"] = warmup
    return table


def _reach(quantile: np.ndarray, lean: Any) -> np.ndarray:
    """Return the standard errors from the mean to one end, towards which the runs' skewness is 6√n · `lean`.

    The means of a busy queue's runs have a long tail, and Student's interval often ends short of the truth. Willink
    (2005) inverts a cubic that takes the skew out. A few runs show it too faintly to shorten the other side.
    """
    lean = np.maximum(lean, 1e-9)
    return np.maximum((1 - np.cbrt(1 - 6 * lean * (quantile + lean))) / (2 * lean), quantile)
