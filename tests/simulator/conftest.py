import numpy as np
import pytest

import simulator


@pytest.fixture
def random_network():
    """Make a small stable network from a seed, with exits everywhere, several servers, and cycles unless told."""

    def make(seed, *, cycles=True, nodes=6):
        generator = np.random.default_rng(seed)
        routing = generator.random((nodes, nodes)) * (generator.random((nodes, nodes)) < 0.6)
        routing = routing if cycles else np.triu(routing, 1)
        routing *= generator.uniform(0.3, 0.8, (nodes, 1)) / np.maximum(routing.sum(axis=1, keepdims=True), 1e-9)
        arrival, servers = generator.uniform(0.2, 1, nodes), generator.integers(1, 4, nodes)
        flow = np.linalg.solve(np.eye(nodes) - routing.T, arrival)
        return simulator.Network(arrival, flow / servers / generator.uniform(0.3, 0.8, nodes), routing, servers=servers)

    return make


@pytest.fixture
def agrees():
    """Check that the mean of independent replicates is within four standard errors of the truth, and is precise."""

    def check(replicates, truth, precision=0.05):
        replicates = np.asarray(replicates, dtype=float)
        error = replicates.std(axis=0, ddof=1) / np.sqrt(len(replicates))
        assert np.all(error <= precision * np.abs(truth)), "too noisy to tell"
        assert np.all(np.abs(replicates.mean(axis=0) - truth) <= 4 * error + 1e-12), (replicates.mean(axis=0), truth)

    return check
