"""Calibrate learning agents on a large network overnight, on a batch cluster.

rsm run studies/overnight_on_a_cluster.py --cluster slurm --jobs 20
rsm status results/overnight_on_a_cluster

docs/clusters.md says how to describe a job. To try it on this machine, give `--time-limit 5m` and no cluster.
"""

import rsm
import simulator

network = simulator.erdos_renyi(nodes=300, arcs=600, delta_v=1.2, delta_e=1.2, seed=0)


def simulate(alpha: float, discount: float, zeta: float, until: float, seed: int) -> dict[str, float]:
    """Agents in a short run are still learning, so it is not only noisier than a full one, but worse."""
    agents = simulator.Sarsa(alpha=alpha, discount=discount, policy=simulator.WPL(zeta=zeta))
    return simulator.simulate(network, agents, until=until, warmup=until / 2, seed=seed).summary


study = rsm.Study(
    simulate,
    factors={
        "alpha": rsm.Factor(0.001, 0.1, log=True),
        "discount": (0.5, 0.9),
        "zeta": rsm.Factor(0.001, 0.1, log=True),
        "until": rsm.Fidelity(500, 10_000, log=True),
    },
    response="response_time",
    time_limit="8h",  # it ends by then, with its answer confirmed; the same command gives it another night
    budget=20_000,  # or sooner, after so many runs
)
