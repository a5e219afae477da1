"""A table's rows: predicted against observed values, and where the rows lie in the box."""

from collections.abc import Sequence

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.reports import styles
from polyverify.reports.charts import Axis, Chart, Dots, Image, Mark, Polyline
from polyverify.reports.styles import Style
from polyverify.reports.wording import MODEL_ROLES, shortened

_MOST_INPUTS = 24
_DOTS = Style(styles.FIRST.colour, 3.6), Style(styles.BLUE, 2.2)  # the last model's are on top


def parity_charts(targets: Sequence[Json]) -> list[Chart]:
    """For each target with plotted rows, every model's predictions against what was observed."""
    charts = []
    for target in targets:
        if not target["parity"]:
            continue
        observed = np.array(target["parity"]["observed"], dtype=float)
        predicted = {file: np.array(y, dtype=float) for file, y in target["parity"]["predicted"].items()}
        x = Axis.over("observed", observed, *predicted.values())
        marks: list[Mark] = [Polyline([x.lo, x.hi], [x.lo, x.hi], styles.ASKED, "a perfect fit")]
        for (file, values), style in zip(predicted.items(), _DOTS[-len(predicted) :], strict=True):
            marks.append(Dots(observed, values, style, MODEL_ROLES[file]))
        charts.append(Chart(shortened(target["column"]), x, Axis("predicted", x.lo, x.hi), marks))
    return charts


def _density(counts: Floats) -> Image:
    """Counts of rows as shades on a log scale. Bins without a row are white."""
    scale = Axis("rows in a bin", 1, max(float(counts.max()), 2), log=True)
    return Image.shaded(np.where(counts > 0, counts, np.nan), scale, styles.RISING[1:], missing="#ffffff")


def coverage_charts(coverage: Json, box: Sequence[Sequence[float]], names: Sequence[str]) -> list[Chart]:
    """The rows' counts along each input, and on the plane of two inputs."""
    charts = []
    if len(names) != 2 or not coverage["plane"]:
        counts = np.array(coverage["inputs"], dtype=float)
        emptiest = np.argsort((counts > 0).sum(axis=1), kind="stable")
        shown = np.sort(emptiest[:_MOST_INPUTS])
        subtitle = (
            f"the {len(shown)} of {len(names):,} with the most empty bins" if len(shown) < len(names) else ""
        )
        x = Axis("% of the way across the box", 0, 100)
        y = Axis.rows([shortened(names[side], 20) for side in shown])
        image = _density(counts[shown[::-1]])
        height = max(16 * len(shown), 60)
        charts.append(Chart("Each input", x, y, image=image, shape="wide", height=height, subtitle=subtitle))
    if plane := coverage["plane"]:
        x, y = (Axis.over(shortened(names[side]), box[side], margin=0) for side in plane["inputs"])
        title = "Both inputs" if len(names) == 2 else "The two most correlated inputs"
        charts.append(Chart(title, x, y, image=_density(np.array(plane["counts"], dtype=float))))
    return charts
