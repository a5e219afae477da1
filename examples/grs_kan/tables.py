"""The results as Markdown, beside the paper's."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from grs_kan.experiments import Run
from grs_kan.tasks import TASKS
from polyverify.digits import above

Results = dict[tuple[str, str], list[Run]]  # by task and method, a run for each seed

# Test RMSE, boundary-band RMSE and parameters, where the paper's text gives them.
PAPER: dict[tuple[str, str], tuple[float, float | None, int | None]] = {
    ("exp", "MLP"): (0.00439, None, 15501),
    ("exp", "KAN"): (0.00421, None, 195),
    ("exp", "pruned KAN"): (0.00277, None, 51),
    ("product", "KAN"): (7.2e-3, None, 255),
    ("product", "pruned KAN"): (5.16e-4, None, 102),
    ("product", "formula"): (1e-17, None, 9),
    ("jump", "MLP"): (0.1136, None, None),
    ("jump", "KAN"): (0.2774, 0.6116, None),
    ("jump", "GRS-KAN, κ = 200"): (0.0915, 0.2388, None),
    ("masked", "KAN"): (0.0149, 0.0302, None),
    ("masked", "GRS-KAN, κ = 200"): (0.0062, 0.0152, None),
}
_PAPER_STRUCTURE = {
    "product": "both gated weights near 0",
    "jump": "all three weights active",
    "masked": "w_mul near 1",
}
_PAPER_WIDTHS = {"exp": "[2, 1, 1]", "product": "[2, 2, 1]"}


def median(runs: Iterable[object], field: str) -> float | None:
    values = [getattr(run, field) for run in runs]
    return None if None in values else float(np.median(values))


def _tally(values: Iterable[object]) -> str:
    counts = Counter(map(str, values))
    return "; ".join(f"`{value}` ({count} of {counts.total()})" for value, count in counts.most_common())


def _table(title: str, heads: str, rows: Iterable[list[object]]) -> str:
    def cell(value: object) -> str:
        return "" if value is None else f"{value:.3g}" if isinstance(value, float) else str(value)

    lines = [heads.split("; "), ["---"] * len(heads.split("; ")), *rows]
    return f"## {title}\n\n" + "".join(f"| {' | '.join(map(cell, line))} |\n" for line in lines)


def _errors(results: Results) -> Iterator[list[object]]:
    for (task, method), runs in results.items():
        rmse, band, size = PAPER.get((task, method), (None, None, None))
        own_band = median(runs, "band_rmse") if TASKS[task].variant else None
        errors = [
            median(runs, "train_rmse"),
            median(runs, "rmse"),
            rmse,
            median(runs, "floor"),
            own_band,
            band,
        ]
        yield [TASKS[task].title, method, *errors, round(median(runs, "size")), size]


def _formulas(results: Results) -> Iterator[list[object]]:
    for task, widths in _PAPER_WIDTHS.items():
        trained = [run.trained for run in results[task, "pruned KAN"]]
        formulas = [result.formula for result in trained]
        bounds = [formula.distance.bound if formula and formula.distance else np.inf for formula in formulas]
        shapes = _tally(list(result.widths[0]) for result in trained)
        texts = _tally(formula and formula.expressions[0] for formula in formulas)
        yield [TASKS[task].title, shapes, widths, texts, above(max(bounds), 3)]


def _structures(results: Results) -> Iterator[list[object]]:
    for (task, method), runs in results.items():
        if method.startswith("agnostic"):
            parts = [run.trained.structure[0] for run in runs]
            fields = "jump_mean", "jump_sd", "rms_outside", "w_kan", "w_add", "w_mul"
            figures = [f"{median(parts, field):z.3f}" for field in fields]
            yield [TASKS[task].title, method, _tally(p.kind for p in parts), *figures, _PAPER_STRUCTURE[task]]


def markdown(results: Results, seeds: int) -> str:
    return "\n".join(
        [
            f"# The GRS-KAN experiments\n\nMedians over {seeds} seeds. The floor is the error of a perfect "
            "smooth part under the same gate.\nA KAN's size counts every real in its file, knots included; "
            "the paper counts trained parameters.\n",
            _table(
                "Errors",
                "target; method; train RMSE; test RMSE; paper; floor; band RMSE; paper; size; paper",
                _errors(results),
            ),
            _table(
                "Pruning and snapping",
                "target; widths; paper; formula; largest proved distance from the network",
                _formulas(results),
            ),
            _table(
                "Structure",
                "target; method; diagnosis; mean jump; its SD; RMS outside; w_kan; w_add; w_mul; paper",
                _structures(results),
            ),
        ]
    )
