"""An output, or the difference of two models, over the input space."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from polyverify.arrays import Floats
from polyverify.claim_shapes import DistanceClaim, ExtremesEntry, WitnessEntry
from polyverify.model import Model
from polyverify.model.conditioned_box import ConditionedBox
from polyverify.reports import styles
from polyverify.reports.charts import Axis, Chart, Contours, Dots, Image, Mark, Polyline
from polyverify.reports.document import Section
from polyverify.reports.pictures.samples import Sample, Slice, affordable, finite, ranked_inputs
from polyverify.reports.styles import Style
from polyverify.reports.wording import shortened

_PLANE_SIDE = 96  # pixels
_LINE_POINTS = 400
_FEW_POINTS = 400  # tuned: a model that affords no more than these gets one plane
_ROOM = 8  # a limit that is more than this many times as far out as a curve would flatten it, and is left out
_HOLLOW_DOT = replace(styles.PROVED_DOT, dashed=True)

# Points of a claim that a picture marks, by their labels.
Marked = Mapping[str, tuple[Sequence[float], Style]]


def slice_through(
    domain: ConditionedBox, anchor: Sequence[float], sides: Sequence[int], models: Sequence[Model]
) -> Slice:
    """A line or a plane through `anchor` that keeps to the domain, as fine as these models can afford."""
    most = _LINE_POINTS if len(sides) == 1 else _PLANE_SIDE
    return replace(Slice.through(domain.box, anchor, sorted(sides), affordable(models), most), domain=domain)


def _section(title: str, caption: str, charts: Sequence[Chart], domain: ConditionedBox) -> Section:
    """Charts of slices, whose caption also explains any gaps that the domain's conditions leave in them."""
    if domain.where is not None:
        caption += " Where the conditions fail, maps are grey and curves are left out."
    return Section(title, "estimate", caption=caption.strip(), charts=charts)


def _dots(cut: Slice, values: Floats, marked: Marked) -> Iterator[Dots]:
    """The marked points at their places on a plane, or on the curve of a line's `values`."""
    for label, (point, style) in marked.items():
        x = point[cut.sides[0]]
        y = point[cut.sides[1]] if len(cut.sides) == 2 else values[np.abs(cut.places[0] - x).argmin()]
        yield Dots([x], [y], style, label)


def output_chart(
    title: str, model: Model, output: int, cut: Slice, marked: Marked, required: Sequence[float] = ()
) -> Chart:
    """A curve or a map of one output. A map also shows where the output crosses a `required` limit."""
    name = shortened(model.output_names[output])
    values = cut(model, output)
    x, *y = cut.axes(model.input_names)
    marks: list[Mark] = list(_dots(cut, values, marked))
    if not y:
        return Chart(
            title, x, Axis.over(name, values), [Polyline(cut.places[0], values, styles.SECOND), *marks]
        )
    scale = Axis.over(name, values, margin=0)
    if crossed := [limit for limit in required if scale.lo < limit < scale.hi]:
        marks.append(
            Contours(cut.places[0], cut.places[1], values, crossed, styles.REQUIRED, "required limit")
        )
    return Chart(title, x, y[0], marks, Image.shaded(values, scale, styles.RISING))


def _witness_mark(witness: WitnessEntry) -> Marked:
    """The one point that the charts of a difference mark."""
    return {"witness": (witness["x"], styles.PROVED_DOT)}


def _error_plane(models: Sequence[Model], cut: Slice, witness: WitnessEntry) -> Chart:
    """A map of the second model minus the first, in the witness's output."""
    errors = cut(models[1], witness["output"]) - cut(models[0], witness["output"])
    largest = max(float(np.abs(finite(errors)).max()), witness["value"])
    image = Image.shaded(errors, Axis.over("difference", [-largest, largest], margin=0), styles.DIVERGING)
    x, y = cut.axes(models[0].input_names)
    return Chart("The difference", x, y, list(_dots(cut, errors, _witness_mark(witness))), image)


def _error_line(models: Sequence[Model], cut: Slice, claim: DistanceClaim) -> Chart:
    """The difference along a line, between the bound and the tolerance."""
    witness = claim["witness"]
    output = witness["output"]
    errors = cut(models[1], output) - cut(models[0], output)
    (x,) = cut.axes(models[0].input_names)
    limits = [(claim["eps"][output], styles.ASKED, "tolerance")] if claim["eps"] else []
    limits.append((claim["bounds"][output], styles.PROVED, "proved bound"))
    room = _ROOM * max(np.abs(finite(errors)).max(), witness["value"]) or np.inf
    levels = [Polyline.levels(x, [-end, end], style, label) for end, style, label in limits if end <= room]
    marks: list[Mark] = [Polyline(cut.places[0], errors, styles.SAMPLED, "sampled difference"), *levels]
    marks += _dots(cut, errors, _witness_mark(witness))
    y = Axis.over("difference", 0, errors, *(line.y for line in levels))
    return Chart("A line through the witness", x, y, marks)


def error_maps(samples: Sequence[Sample], roles: Sequence[str], claim: DistanceClaim) -> Iterator[Section]:
    """The difference of two models on slices through the witness, along the inputs that move it most."""
    domain = ConditionedBox.of(claim, samples[0].model)
    if not (sides := ranked_inputs(domain.box, samples[1].gradients - samples[0].gradients)):
        return
    models = [sample.model for sample in samples]
    witness = claim["witness"]
    line = slice_through(domain, witness["x"], sides[:1], models)
    caption = f"The difference is {roles[1]} minus {roles[0]}, in units of {samples[0].name}."
    if len(sides) == 1:
        first, second = (line(model, witness["output"]) for model in models)
        curves = [
            Polyline(line.places[0], first, styles.FIRST, roles[0]),
            Polyline(line.places[0], second, styles.SECOND, roles[1]),
        ]
        (x,) = line.axes(models[0].input_names)
        charts = [Chart("Both models", x, Axis.over(samples[0].name, first, second), curves)]
    elif len(sides) == 2:
        plane = slice_through(domain, witness["x"], sides, models)
        marked = _witness_mark(witness)
        charts = [output_chart(f"The output of {roles[0]}", models[0], witness["output"], plane, marked)]
        charts.append(_error_plane(models, plane, witness))
    else:
        pairs = [sides[:2]]
        if affordable(models) >= _FEW_POINTS:
            pairs.append(sides[2:4] if len(sides) > 3 else sides[::2])
        charts = [
            _error_plane(models, slice_through(domain, witness["x"], pair, models), witness) for pair in pairs
        ]
        caption += " The maps show the inputs that move it most, with the others held at the witness."
    charts.append(_error_line(models, line, claim))
    yield _section("Where the models differ", caption, charts, domain)


def _extreme_lines(
    sample: Sample,
    domain: ConditionedBox,
    found: ExtremesEntry,
    side: int,
    extremes: Marked,
    required: Sequence[float],
) -> Chart:
    """The output along one input through each extreme, between its proved and its required limits."""
    model = sample.model
    cuts = [slice_through(domain, point, [side], [model]) for point, _ in extremes.values()]
    marks: list[Mark] = []
    for cut, (label, extreme) in zip(cuts, extremes.items(), strict=True):
        values = cut(model, sample.output)
        marks += [
            Polyline(cut.places[0], values, styles.SECOND, "the model"),
            *_dots(cut, values, {label: extreme}),
        ]
    lo, hi = found["min"][0], found["max"][1]
    (x,) = cuts[0].axes(model.input_names)
    marks.append(Polyline.levels(x, [lo, hi], styles.PROVED, "proved limits"))
    near = [limit for limit in required if abs(2 * limit - lo - hi) <= _ROOM * (hi - lo)]
    if near:
        marks.append(Polyline.levels(x, near, styles.REQUIRED, "required limit"))
    return Chart("Lines through both extremes", x, Axis.over(sample.name, lo, hi, near), marks)


def extreme_maps(
    sample: Sample, domain: ConditionedBox, found: ExtremesEntry, required: Sequence[float]
) -> Iterator[Section]:
    """One output on slices through the extremes that were `found`, with the limits that are `required` of it."""
    if not (sides := ranked_inputs(domain.box, sample.gradients)):
        return
    whole = "The whole box" if domain.where is None else "Where the conditions hold"
    extremes = {
        "highest value found": (found["argmax"], styles.PROVED_DOT),
        "lowest value found": (found["argmin"], _HOLLOW_DOT),
    }

    def plane(title: str, anchor: Sequence[float], marked: Marked) -> Chart:
        cut = slice_through(domain, anchor, sides[:2], [sample.model])
        return output_chart(title, sample.model, sample.output, cut, marked, required)

    charts = []
    caption = ""
    if len(sides) == 2:
        charts.append(plane(whole, found["argmax"], extremes))
    elif len(sides) > 2:
        caption = "The pictures show the inputs that matter most, with the others held at the marked point."
        for label, extreme in extremes.items():
            charts.append(plane(f"Through the {label.removesuffix(' found')}", extreme[0], {label: extreme}))
    lines = _extreme_lines(sample, domain, found, sides[0], extremes, required)
    charts.append(replace(lines, title=whole, shape="wide") if len(sides) == 1 else lines)
    yield _section(f"{sample.name} over the box", caption, charts, domain)
