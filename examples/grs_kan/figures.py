"""The figures. Maps and graphs show the first seed; bars and curves show medians."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from grs_kan.experiments import CHOSEN
from grs_kan.tables import PAPER, Results, median
from grs_kan.tasks import TASKS
from polyverify.training.result import Trained

_SIDE = np.linspace(-1, 1, 201)
_POINTS = np.stack(np.meshgrid(_SIDE, _SIDE), axis=-1).reshape(-1, 2)


def _panels(rows: int, columns: int, width: float = 3.0) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(width * columns + 1, 3.0 * rows + 0.5), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False)


def _map(axes: Axes, values: np.ndarray, title: str, **style: object) -> object:
    axes.set(title=title, xticks=[-1, 0, 1], yticks=[-1, 0, 1])
    return axes.imshow(values.reshape(len(_SIDE), -1), extent=(-1, 1, -1, 1), origin="lower", **style)


def _surfaces(results: Results, name: str) -> Figure:
    task = TASKS[name]
    methods = [
        "MLP",
        "KAN",
        *(["GRS-KAN, κ = 200", f"GRS-KAN, {CHOSEN}"] if task.variant else ["pruned KAN"]),
    ]
    (figure, panels), target = _panels(2, len(methods) + 1), task(_POINTS)
    heights = {"vmin": target.min(), "vmax": target.max()}
    figure.colorbar(_map(panels[0, 0], target, task.title, **heights), ax=panels[0])
    panels[1, 0].set_axis_off()
    for (top, bottom), method in zip(panels.T[1:], methods, strict=True):
        predicted = np.ravel(results[name, method][0].predict(_POINTS))
        _map(top, predicted, method, **heights)
        errors = np.maximum(np.abs(predicted - target), 1e-7)
        image = _map(bottom, errors, "absolute error", cmap="magma", norm=LogNorm(1e-7, 1))
    figure.colorbar(image, ax=panels[1])
    return figure


def _graph(axes: Axes, trained: Trained, title: str) -> None:
    heights = [np.arange(width) - (width - 1) / 2 for width in trained.widths[0]]
    top = max(edge.score for edge in trained.edge_scores)
    for edge in trained.edge_scores:
        ends = heights[edge.layer][edge.source], heights[edge.layer + 1][edge.target]
        axes.plot([edge.layer, edge.layer + 1], ends, "C0", linewidth=0.3 + 5 * edge.score / top)
    for layer, nodes in enumerate(heights):
        axes.plot(np.full(len(nodes), layer), nodes, "ko")
    axes.set(title=title, ylim=(-2.3, 2.3), xticks=[], yticks=[])


def _pruning(results: Results) -> Figure:
    figure, panels = _panels(2, 2)
    for row, name in zip(panels, ("exp", "product"), strict=True):
        for axes, method in zip(row, ("KAN", "pruned KAN"), strict=True):
            _graph(axes, results[name, method][0].trained, f"{TASKS[name].title}: {method}")
    figure.suptitle("Line width shows an edge's score")
    return figure


def _sweep(results: Results, kappas: tuple[int, ...]) -> Figure:
    figure, panels = _panels(1, 2, width=4.5)
    for axes, name in zip(panels[0], ("jump", "masked"), strict=True):
        runs = [results[name, f"GRS-KAN, κ = {kappa}"] for kappa in kappas]
        for field, label, style in (
            ("band_rmse", "band", "o-"),
            ("rmse", "test", "o-"),
            ("floor", "floor", "k:"),
        ):
            axes.loglog(kappas, [median(group, field) for group in runs], style, label=label)
        axes.plot([200, 200], PAPER[name, "GRS-KAN, κ = 200"][:2], "rx", label="paper")
        axes.set(title=TASKS[name].title, xlabel="κ", ylabel="RMSE")
        axes.legend()
    return figure


def _comparison(results: Results) -> Figure:
    figure, panels = _panels(2, 2, width=5.5)
    for axes, (name, task) in zip(panels.flat, TASKS.items(), strict=True):
        methods = [method for key, method in results if key == name and method != "formula"]
        axes.barh(methods, [median(results[name, method], "rmse") for method in methods], log=True)
        known = [method for method in methods if (name, method) in PAPER]
        axes.plot([PAPER[name, method][0] for method in known], known, "rx", label="paper")
        axes.set(title=task.title, xlabel="test RMSE")
        axes.invert_yaxis()
        axes.legend(loc="lower right")
    return figure


def _structure(results: Results) -> Figure:
    figure, panels = _panels(1, 3, width=4)
    fields = "w_kan", "w_add", "w_mul", "jump_mean", "jump_sd", "rms_outside"
    for axes, name in zip(panels[0], ("jump", "masked", "product"), strict=True):
        parts = [run.trained.structure[0] for run in results[name, f"agnostic, {CHOSEN}"]]
        axes.barh(fields, [median(parts, field) for field in fields], color=["C0"] * 3 + ["C1"] * 3)
        axes.set(title=f"{TASKS[name].title}: {parts[0].kind}")
        axes.invert_yaxis()
    return figure


def figures(results: Results, kappas: tuple[int, ...]) -> Iterator[tuple[str, Figure]]:
    yield from ((f"surfaces-{name}", _surfaces(results, name)) for name in TASKS)
    yield "errors", _comparison(results)
    yield "pruning", _pruning(results)
    yield "kappa", _sweep(results, kappas)
    yield "structure", _structure(results)
