import io
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.backends.backend_agg import FigureCanvasAgg

import polyverify
from polyverify.headlines import bound_texts
from polyverify.model import BSpline, Sum
from polyverify.reports import plotting, render
from polyverify.reports.charts import Axis, Chart, Dots, Image
from polyverify.reports.document import UNDRAWN
from polyverify.reports.pictures.samples import Sample, Slice, scattered
from polyverify.reports.pictures.wiring import Changes
from tests.reports.examples import KINDS, SPLINES, network, nudged, result


def charts(name):
    sections = render.describe(result(name).bundle).sections
    return {chart.title: chart for section in sections for chart in section.charts}


def changes(first, second, links=()):
    points = scattered(first.box, [first])
    return Changes(Sample(first, points, 0), Sample(second, points, 0), links)


def pixel(chart, x, y):
    rows, columns = chart.image.pixels.shape
    row, column = int(chart.y.share(y) * rows), int(chart.x.share(x) * columns)
    return chart.image.pixels[min(row, rows - 1), min(column, columns - 1)]


def test_a_slice_agrees_with_the_model():
    model, anchor = network([4, 3, 2]), [0.1, 0.2, 0.3, 0.4]
    cut = Slice.through(model.box, anchor, [1, 3], 400, 20)
    points = [[0.1, x, 0.3, y] for y in cut.places[1] for x in cut.places[0]]
    assert np.allclose(cut(model, 1).ravel(), model(points)[:, 1], rtol=0, atol=1e-14)


def test_the_witness_is_marked_where_the_map_is_darkest():
    chart, witness = charts("refuted")["The difference"], result("refuted").witness
    (dot,) = (mark for mark in chart.marks if isinstance(mark, Dots))
    assert (*dot.x, *dot.y) == witness.x
    assert abs(int(pixel(chart, *witness.x)) - 127) > 120
    assert pixel(chart, 0.9, -0.5) == 127


def test_the_one_changed_edge_has_all_of_the_error():
    model = network([3, 2, 1])
    found = changes(model, nudged(model, 0, 2, 1, 0.01))
    assert found.old[2, 4] > 0.99 * found.total > 0
    assert found.before.title((2, 4)) == "x2 → h1.2"


@pytest.mark.parametrize("links", [[], [[2, 3, 2, 0], [3, 2, 2, 0], [4, 4, 1, 0]]])
def test_swapped_and_rescaled_nodes_are_no_change(links):
    model, wider = network([2, 2, 1]), BSpline(3, tuple(2 * knot for knot in SPLINES.knots))
    first = (replace(term, coefficients=2 * term.coefficients[::-1]) for term in model.layers[0].terms)
    second = (replace(term, source=5 - term.source, basis=wider) for term in model.layers[1].terms)
    found = changes(model, replace(model, layers=(Sum(2, tuple(first)), Sum(1, tuple(second)))), links)
    assert found.pairs[0, 2] == (0, 3)
    assert len(found.pairs) == 6
    assert found.total < 1e-12
    assert np.allclose(found.successor((2, 4), np.zeros(1))[1], SPLINES.knots)


def test_a_removed_edge_has_no_counterpart():
    model = network([2, 1])
    found = changes(model, replace(model, layers=(Sum(1, model.layers[0].terms[:1]),)))
    assert list(found.pairs) == [(0, 2)]
    assert found.old[1, 2] > 0 == found.old[0, 2]


def test_an_edge_is_shown_before_and_after_with_its_residual():
    chart = charts("refuted")["x0 → h1.1"]
    (residual,) = chart.below.marks
    assert np.ptp(residual.y) == pytest.approx(0.05 * 2 / 3)  # the peak of a cubic B-spline
    assert {"model A", "model B", "knots of model B"} <= {mark.label for mark in chart.marks}


def test_a_gate_has_its_region_band_and_findings():
    chart = charts("audit")["The whole box"]
    names = dict(chart.image.classes)
    seen = [names[pixel(chart, x, 0)] for x in (0, 0.47, 0.53, 0.9)]
    assert seen == ["inside, open", "inside, blurred", "outside, blurred", "outside, shut"]
    assert [text for mark in chart.marks for text in mark.texts] == ["1", "2", "3", "4"]


def test_a_fault_below_a_pixel_gets_a_close_up():
    chart = charts("pinhole")["Near finding 1"]
    assert chart.x.hi - chart.x.lo < 0.005
    assert dict(chart.image.classes)[pixel(chart, 0.1, 0)] == "wrong side"


def test_an_image_is_drawn_with_its_first_row_at_the_bottom():
    unit = Axis("", 0, 1)
    image = Image.shaded(np.array([[0, 0], [1, np.nan]]), unit, ["#000000", "#ff0000"])
    figure = plotting.overview("", [Chart("", unit, unit, image=image)])
    (canvas := FigureCanvasAgg(figure)).draw()
    pixels = np.asarray(canvas.buffer_rgba())[::-1]
    places = figure.axes[0].transData.transform([(0.25, 0.25), (0.25, 0.75), (0.75, 0.75)]).astype(int)
    assert [pixels[y, x, 0] for x, y in places] == [0, 255, 128]


def test_a_required_limit_is_drawn_on_the_map_and_on_the_lines():
    found = polyverify.bounds(network([2, 1]), require="y0 <= 0.1")
    plane, lines = (
        chart for section in render.describe(found.bundle).placed("body") for chart in section.charts
    )
    assert [mark.levels for mark in plane.marks if mark.label == "required limit"] == [[0.1]]
    assert [set(mark.y) for mark in lines.marks if mark.label == "required limit"] == [{0.1}]
    assert UNDRAWN not in render.html(found.bundle)


@given(st.lists(st.floats(), max_size=3), st.booleans(), st.sampled_from([100, 1000]))
def test_any_values_give_an_axis_with_distinct_ticks(values, log, room):
    with np.errstate(all="ignore"):
        axis = Axis.over("", values, log=log)
        texts = list(plotting.ticks(axis, room).values())
    assert axis.lo < axis.hi
    assert 1 <= len(set(texts)) == len(texts) <= 9


@pytest.mark.parametrize(
    "name",
    [
        "compress",
        "hostile",
        "one point",
        *(pytest.param(name, marks=pytest.mark.slow) for name in list(KINDS)[1:]),
    ],
)
def test_a_result_plots(name):
    figure = result(name).plot()
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    assert figure.get_suptitle().startswith(result(name).verdict.capitalize())
    assert figure.axes


def test_a_figure_gives_each_outputs_bound():
    heading = " ".join(result("certify").plot().get_suptitle().split())
    bounds = bound_texts(result("certify").bundle.claim)
    assert f"y0 ≤ {bounds[0]}. y1 ≤ {bounds[1]}." in heading
