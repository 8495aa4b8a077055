"""What Optuna and Ax answer to the problems of question_cases.py. Answers are kept in results/, since they are slow."""

import functools
import json
import logging
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from question_cases import CASES, Case

KEPT = Path("results/question-peers")

Answer = list[dict[str, Any]]
"""The best setting, or the settings of the front."""


def trial_means(case: Case, x: dict[str, Any], replicates: int, rng: np.random.Generator) -> dict[str, float]:
    runs = [case.simulate(**x, seed=int(rng.integers(2**31))) for _ in range(replicates)]
    return {name: float(np.mean([run[name] for run in runs])) for name in case.objectives}


def optuna_answer(sampler: str, replicates: int, case: Case, seed: int) -> Answer:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    rng = np.random.default_rng(seed)

    def suggest(trial: optuna.Trial, name: str, values: Any) -> Any:
        if isinstance(values, list):
            return trial.suggest_categorical(name, values)
        return (trial.suggest_int if isinstance(values[0], int) else trial.suggest_float)(name, *values)

    def objective(trial: optuna.Trial) -> list[float]:
        x = case.repair({name: suggest(trial, name, values) for name, values in case.factors.items()})
        return list(trial_means(case, x, replicates, rng).values())

    directions = ["minimize"] * len(case.objectives)
    search = optuna.create_study(directions=directions, sampler=getattr(optuna.samplers, sampler)(seed=seed))
    search.optimize(objective, n_trials=case.budget // replicates)
    return [case.repair(trial.params) for trial in search.best_trials]


def plain(x: Any) -> dict[str, Any]:
    return {name.removeprefix("x_"): value for name, value in x.items()}


def ax_answer(replicates: int, case: Case, seed: int) -> Answer:
    """With its own rules, and by its model's predictions."""
    from ax.api.client import Client
    from ax.api.configs import ChoiceParameterConfig, RangeParameterConfig

    logging.disable(logging.WARNING)
    parameters = [  # names get a prefix, since Ax takes S for a symbol of its own
        ChoiceParameterConfig(name=f"x_{name}", values=values, parameter_type="str", is_ordered=False)
        if isinstance(values, list)
        else RangeParameterConfig(name=f"x_{name}", bounds=values, parameter_type=type(values[0]).__name__)
        for name, values in case.factors.items()
    ]
    client, rng = Client(random_seed=seed), np.random.default_rng(seed)
    rules = [re.sub(r"[a-zA-Z]+", r"x_\g<0>", rule) for rule in case.where]
    client.configure_experiment(parameters=parameters, parameter_constraints=rules)
    client.configure_optimization(objective=", ".join(f"-{name}" for name in case.objectives))
    for _ in range(case.budget // replicates):
        for index, x in client.get_next_trials(max_trials=1).items():
            client.complete_trial(index, raw_data=trial_means(case, plain(x), replicates, rng))
    found = client.get_pareto_frontier() if len(case.objectives) > 1 else [client.get_best_parameterization()]
    return [plain(entry[0]) for entry in found]


PEERS = {
    "TPE-1": functools.partial(optuna_answer, "TPESampler", 1),
    "TPE-4": functools.partial(optuna_answer, "TPESampler", 4),
    "GP-4": functools.partial(optuna_answer, "GPSampler", 4),
    "Ax-4": functools.partial(ax_answer, 4),
}
"""Each name ends in the runs that one trial averages."""


def answer(peer: str, name: str, seed: int) -> Answer:
    path = KEPT / f"{peer}-{name}-{seed}.json"
    if not path.exists():
        with warnings.catch_warnings(action="ignore"):
            found = PEERS[peer](CASES[name], seed)
        KEPT.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(found))
    return json.loads(path.read_text())
