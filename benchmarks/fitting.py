"""Accuracy and speed of `rsm.Kriging` beside its peers, on one BLAS thread. Times are CPU seconds.

python benchmarks/fitting.py accuracy | sampling | size | many [--peers] | ato TRAIN.csv ALL.csv
"""

import contextlib
import functools
import io
import resource
import time
import warnings
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
import problems
import real_surfaces
from arviz_stats.base import array_stats
from scipy.optimize import minimize
from tables import ARGUMENTS, WITH_PEERS, publish, published
from threadpoolctl import threadpool_limits

import rsm

Array = np.ndarray
Predict = Callable[[Array], tuple[Array, Array, Array]]  # the mean, and the ends of its 95% interval


def flat(x: Array, y: Array) -> tuple[Array, Array]:
    return np.repeat(x, y.shape[1], axis=0), y.ravel()


def normal(mean: Array, std: Array) -> tuple[Array, Array, Array]:
    return mean, mean - 1.96 * std, mean + 1.96 * std


def ours(x: Array, y: Array) -> Predict:
    model = rsm.Kriging().fit(*flat(x, y))
    return lambda points: (model.predict(points), *model.interval(points))


def scikit_learn(x: Array, y: Array, smooth: bool) -> Predict:
    """Site means with s²/r as their noise, or with a fitted noise where there are no replicates. Two restarts."""
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    mean, lengths = y.mean(1), (np.full(x.shape[1], 0.5), (1e-2, 1e3))
    kernel = kernels.ConstantKernel() * (kernels.RBF(*lengths) if smooth else kernels.Matern(*lengths, nu=2.5))
    single = y.shape[1] == 1
    noise = 1e-10 if single else y.var(1, ddof=1) / y.shape[1] / mean.var()
    kernel = kernel + kernels.WhiteKernel(0.01, (1e-8, 10)) if single else kernel
    model = GaussianProcessRegressor(kernel, alpha=noise, normalize_y=True, n_restarts_optimizer=2, random_state=0)
    model.fit(x, mean)
    if single:
        model.kernel_ = model.kernel_.k1  # intervals of the mean, without one run's noise
    return lambda points: normal(*model.predict(points, return_std=True))


def hetgpy(x: Array, y: Array, kernel: str) -> Predict:
    from hetgpy import hetGP

    model = hetGP()
    with contextlib.redirect_stdout(io.StringIO()):
        model.mle(*flat(x, y), covtype=kernel)

    def predict(points: Array) -> tuple[Array, Array, Array]:
        found = model.predict(points)
        return normal(found["mean"], np.sqrt(np.maximum(found["sd2"], 0)))

    return predict


def optuna(x: Array, y: Array) -> Predict:
    """The model inside Optuna's GP sampler."""
    import torch
    from optuna._gp import gp, prior

    torch.set_num_threads(1)
    points, values = flat(x, y)
    z, categorical = (values - values.mean()) / values.std(), np.zeros(x.shape[1], bool)
    model = gp.fit_kernel_params(
        points, z, categorical, prior.default_log_prior, prior.DEFAULT_MINIMUM_NOISE_VAR, False
    )

    def predict(points: Array) -> tuple[Array, Array, Array]:
        with torch.no_grad():
            mean, variance = model.posterior(torch.tensor(points))
        return normal(values.mean() + values.std() * mean.numpy(), values.std() * variance.sqrt().numpy())

    return predict


FITTERS = {
    "rsm": ours,
    "scikit-learn Matérn": functools.partial(scikit_learn, smooth=False),
    "scikit-learn Gaussian": functools.partial(scikit_learn, smooth=True),
    "hetGPy Matérn": functools.partial(hetgpy, kernel="Matern5_2"),
    "hetGPy Gaussian": functools.partial(hetgpy, kernel="Gaussian"),
} | ({"Optuna": optuna} if find_spec("torch") else {})


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def accuracy() -> None:
    """Over 10 seeds: the median RMSE against the true mean, over the best peer's; and the mean coverage."""
    sets = {
        "Smooth": (problems.HEADLINE, problems.make),
        "Others": (problems.OTHERS, problems.make),
        "Simulations": (real_surfaces.SURFACES, real_surfaces.make),
    }
    rows = []
    for label, (names, make) in sets.items():
        ratios, cells = [], []
        for name in names:
            errors, coverage = {fitter: [] for fitter in FITTERS}, []
            for seed in range(10):
                x, y, test, truth = make(name, seed)
                for fitter, fit in FITTERS.items():
                    mean, lower, upper = fit(x, y)(test)
                    errors[fitter].append(np.sqrt(np.mean((mean - truth) ** 2)))
                    coverage += [np.mean((lower <= truth) & (truth <= upper))] * (fitter == "rsm")
            own, *others = map(np.median, errors.values())
            ratios.append(own / min(others))
            cells.append(f"{name} {ratios[-1]:.2f} / {np.mean(coverage):.2f}")
        rows.append([label, "; ".join(cells), f"{np.exp(np.log(ratios).mean()):.2f}"])
    publish("accuracy", ["Set", "Problem: RMSE ratio / coverage", "Geometric mean"], rows)


def our_draws(x: Array, y: Array) -> Array:
    posterior = rsm.Kriging().fit(*flat(x, y)).posterior
    return np.dstack([posterior[name].values for name in posterior])


def george_draws(x: Array, y: Array) -> Array:
    """Matérn 5/2 under emcee's stretch move from the mode: 24 walkers, 500 steps of warm-up and 1,500 kept."""
    import emcee
    import george

    mean, d = y.mean(1), x.shape[1]
    model = george.GP(1.0 * george.kernels.Matern52Kernel(np.ones(d), ndim=d), mean=0.0, fit_mean=True)
    model.compute(x, y.std(1, ddof=1) / y.shape[1] ** 0.5 / mean.std())
    z, centre, spread = (mean - mean.mean()) / mean.std(), model.get_parameter_vector(), np.r_[2, 2, np.full(d, 3)]

    def density(parameters: Array) -> float:
        model.set_parameter_vector(parameters)
        return model.log_likelihood(z, quiet=True) - np.sum(((parameters - centre) / spread) ** 2) / 2

    mode, random = minimize(lambda p: -density(p), centre, method="L-BFGS-B").x, np.random.RandomState(0)
    sampler = emcee.EnsembleSampler(24, d + 2, density)
    sampler.run_mcmc(emcee.State(mode + 0.1 * random.randn(24, d + 2), random_state=random.get_state()), 2000)
    return sampler.get_chain(discard=500).swapaxes(0, 1)


def botorch_draws(x: Array, y: Array) -> Array:
    """BoTorch's SAAS model under NUTS, at its default 512 steps of warm-up and 256 kept."""
    import torch
    from botorch.fit import fit_fully_bayesian_model_nuts
    from botorch.models.fully_bayesian import SaasFullyBayesianSingleTaskGP
    from botorch.models.transforms import Standardize

    torch.set_num_threads(1)
    mean, variance = (torch.tensor(values)[:, None] for values in (y.mean(1), y.var(1, ddof=1) / y.shape[1]))
    model, draws = SaasFullyBayesianSingleTaskGP(torch.tensor(x), mean, variance, outcome_transform=Standardize(1)), {}
    load = model.load_mcmc_samples
    model.load_mcmc_samples = lambda samples: (draws.update(samples), load({k: v[::16] for k, v in samples.items()}))
    fit_fully_bayesian_model_nuts(model, thinning=1, disable_progbar=True)
    return np.hstack([values.numpy().reshape(256, -1) for values in draws.values()])[None]


def sampling() -> None:
    """The worst parameter's effective samples per second of the whole fit; medians of 3 seeds."""
    samplers = {"rsm": our_draws, "george": george_draws} | ({"BoTorch": botorch_draws} if find_spec("botorch") else {})
    for sampler in samplers.values():
        sampler(*problems.make("mm1", 0)[:2])
    for name in ("branin", "hartmann6"):
        rates = {}
        for label, sampler in samplers.items():
            fits = [timed(sampler, *problems.make(name, seed)[:2]) for seed in range(3)]
            rates[label] = np.median(
                [array_stats.ess(d, chain_axis=0, draw_axis=1, method="bulk").min() / s for d, s in fits]
            )
        best = max(rate for label, rate in rates.items() if label != "rsm")
        print(
            name,
            {label: round(float(rate), 1) for label, rate in rates.items()},
            f"ratio {rates['rsm'] / best:.1f}",
            flush=True,
        )


def peak() -> str:
    return f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB"


def judged(predictions: tuple[Array, Array, Array], truth: Array) -> str:
    mean, lower, upper = predictions
    return f"{np.sqrt(np.mean((mean - truth) ** 2)):.2f} / {np.mean((lower <= truth) & (truth <= upper)):.2f}"


def gpboost(x: Array, y: Array) -> Predict:
    """Vecchia's approximation with a Matérn 5/2 kernel and a length scale for each factor, at its defaults."""
    from gpboost import GPModel

    model = GPModel(
        gp_coords=x, cov_function="matern_ard", cov_fct_shape=2.5, gp_approx="vecchia", num_parallel_threads=1
    )
    model.fit(y=y[:, 0], X=np.ones((len(x), 1)))

    def predict(points: Array) -> tuple[Array, Array, Array]:
        ones = np.ones((len(points), 1))
        found = model.predict(gp_coords_pred=points, X_pred=ones, predict_var=True, predict_response=False)
        return normal(found["mu"], np.sqrt(found["var"]))

    return predict


def many() -> None:
    """One run at each of many sites of borehole, beside GPBoost. Times include predictions at 2,000 points."""
    ours(*problems.make("mm1", 0)[:2])
    rows = []
    for sites in (3000, 20_000):
        rng = np.random.default_rng(sites)
        x, test = rng.random((sites, 8)), rng.random((2000, 8))
        y, cells = problems.noisy("borehole", x, 1, rng), []
        for fitter in [ours, gpboost][: 1 + WITH_PEERS]:
            predict, fitting = timed(fitter, x, y)
            predictions, predicting = timed(predict, test)
            cells.append(f"{judged(predictions, problems.borehole(test))} / {fitting + predicting:.0f}")
        rows.append([f"{sites:,}", *cells, *([] if WITH_PEERS else [published("many")[f"{sites:,}"]["GPBoost"]])])
    publish("many", ["Sites", "rsm", "GPBoost"], rows)


def size() -> None:
    """Cost against runs, points and sites."""
    rng, rows = np.random.default_rng(0), []

    def row(label: str, function: Callable[..., Any], *arguments: Any) -> Any:
        found, seconds = timed(function, *arguments)
        rows.append([label, f"{seconds:.2g}", peak()])
        return found

    ours(*problems.make("mm1", 0)[:2])
    x = problems.make("borehole", 0)[0]
    for replicates in (4, 400):
        predict = row(
            f"Fit 200 sites with {replicates} runs each", ours, x, problems.noisy("borehole", x, replicates, rng)
        )
    row("Then means and intervals at 100,000 points", predict, rng.random((100_000, 8)))
    x = rng.random((100_000, 8))
    row("Fit 100,000 sites", ours, x, problems.noisy("borehole", x, 1, rng))
    for n, d in ((257, 14), (256, 14)):
        row(f"A design of {n} × {d}", rsm.orthogonal_lhs, n, d)
    publish("size", ["Work", "CPU seconds", "Peak memory so far"], rows)


def ato(train_file: str, all_file: str) -> None:
    """The proper score of Binois, Gramacy and Ludkovski (2018) on their assemble-to-order runs."""
    train, test = pd.read_csv(train_file), pd.read_csv(all_file).query("train == 0")
    model, seconds = timed(rsm.Kriging().fit, train.drop(columns="y"), train["y"])
    mean, std = model.predict(test, return_std=True)
    variance = (std**2 + model.noise_std(test) ** 2)[:, None]
    score = np.mean(
        -((test.filter(regex=r"^y\d").to_numpy() - mean[:, None]) ** 2) / variance - np.log(variance / 1229.503967)
    )
    publish(
        "ato",
        ["Score on the test sites", "CPU seconds to fit", "Peak memory"],
        [[f"{score:.2f}", f"{seconds:.0f}", peak()]],
    )


if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="sklearn|hetgpy|botorch|scipy")
    with threadpool_limits(1):
        {"accuracy": accuracy, "sampling": sampling, "size": size, "many": many, "ato": ato}[ARGUMENTS[0]](
            *ARGUMENTS[1:]
        )
