"""The experiments of section 4, for one seed."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import polyverify
from grs_kan.tasks import RECTANGLE, TASKS, Predictor, in_band
from polyverify.arrays import Floats
from polyverify.training.result import Trained

CHOSEN = "κ chosen"


@dataclass(frozen=True)
class Effort:
    seeds: int = 5
    kappas: tuple[int, ...] = (10, 50, 100, 200)
    starts: int | None = None
    grid: str | None = None
    mlp_iterations: int = 1200


QUICK = Effort(seeds=1, kappas=(50, 200), starts=2, grid="3,5,8", mlp_iterations=40)


@dataclass(frozen=True)
class Run:
    task: str
    method: str
    predict: Predictor
    size: int
    train_rmse: float
    rmse: float
    band_rmse: float
    floor: float | None
    trained: Trained | None


def _mlp(name: str, table: dict[str, Floats], seed: int, iterations: int) -> tuple[Predictor, int]:
    """The shapes that the paper's sweep selected: tanh for its smooth target, ReLU for its jump."""
    shape, activation = ((20, 20), "relu") if TASKS[name].variant else ((100, 100, 50), "tanh")
    mlp = MLPRegressor(
        hidden_layer_sizes=shape,
        activation=activation,
        solver="lbfgs",
        alpha=1e-6,
        max_iter=iterations,
        tol=0,
        random_state=seed,
    )
    pipeline, spread = make_pipeline(StandardScaler(), mlp), table["f"].std()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        pipeline.fit(np.column_stack([table["x"], table["y"]]), table["f"] / spread)
    return lambda x: spread * pipeline.predict(x), sum(part.size for part in mlp.coefs_ + mlp.intercepts_)


def runs(name: str, seed: int, effort: Effort) -> Iterator[Run]:
    task = TASKS[name]
    table, test = task.sample(seed)

    def measured(
        method: str, predict: Predictor, size: int, trained: Trained | None = None, floor: float | None = None
    ) -> Run:
        sets = np.column_stack([table["x"], table["y"]]), test, test[in_band(test)]
        return Run(name, method, predict, size, *(task.rmse(predict, x) for x in sets), floor, trained)

    def fitted(method: str, kappa: float | None = None, **choices: object) -> Run:
        shared = {"width": "2,5,1", "starts": effort.starts, "grid": effort.grid, "timeout": 600}
        trained = polyverify.train(table, "f", test_share=0, seed=seed, kappa=kappa, **shared, **choices)
        floor = task.floor(kappa, test) if kappa and task.variant else None
        return measured(method, trained.model, trained.model.numbers, trained, floor)

    yield measured("MLP", *_mlp(name, table, seed, effort.mlp_iterations))
    yield fitted("KAN")
    if task.variant:
        for kappa in (*effort.kappas, None):
            label = f"κ = {kappa}" if kappa else CHOSEN
            yield fitted(f"GRS-KAN, {label}", kappa, region=RECTANGLE, variant=task.variant)
    else:
        yield (pruned := fitted("pruned KAN", snap=True))
        if pruned.trained and (formula := pruned.trained.formula):
            yield measured("formula", formula.model, formula.model.numbers, pruned.trained)
    if name != "exp":  # on the product, this is the negative control
        yield fitted("agnostic, κ = 200", 200, region=RECTANGLE, variant="agnostic")
        yield fitted(f"agnostic, {CHOSEN}", region=RECTANGLE, variant="agnostic")
