"""An output, or the difference of two models, over the input space."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.model import Model
from polyverify.reports.charts import (
    ASKED,
    FIRST,
    PROVED,
    PROVED_DOT,
    SAMPLED,
    SECOND,
    Axis,
    Chart,
    Dots,
    Image,
    Line,
)
from polyverify.reports.document import Section
from polyverify.reports.pictures.samples import Sample, Slice, affordable, finite, ranked_inputs
from polyverify.reports.wording import shortened

_DIVERGING = "#24589e", "#92b4dc", "#fafafa", "#e8b27d", "#b4540e"
_RISING = "#f7f8fb", "#c5d3ea", "#8ba3d2", "#5a6db0", "#332f70"
_PLANE_SIDE, _LINE_POINTS = 80, 400
_FEW_POINTS = 400  # tuned: a model that affords no more than these gets one plane

Marked = Mapping[str, Sequence[float]]


def slice_through(
    box: Floats, anchor: Sequence[float], sides: Sequence[int], models: Sequence[Model]
) -> Slice:
    most = _LINE_POINTS if len(sides) == 1 else _PLANE_SIDE
    return Slice.through(box, anchor, sorted(sides), affordable(models), most)


def output_chart(model: Model, output: int, cut: Slice, marked: Marked) -> Chart:
    """A curve or a map of one output, with some proved points that lie on it."""
    name, values, axes = (
        shortened(model.output_names[output]),
        cut(model, output),
        cut.axes(model.input_names),
    )
    if len(axes) == 1:
        (x,), (side,) = cut.places, cut.sides
        dots = [
            Dots([at[side]], [values[np.abs(x - at[side]).argmin()]], PROVED_DOT, label)
            for label, at in marked.items()
        ]
        return Chart(name, axes[0], Axis.over(name, values), [Line(x, values, SECOND, "the model"), *dots])
    image = Image.shaded(values, Axis.over(name, values, margin=0), _RISING)
    return Chart(name, axes[0], axes[1], _plane_dots(cut, marked), image)


def _plane_dots(cut: Slice, marked: Marked) -> list[Dots]:
    """The first point is solid, and any other is hollow."""
    return [
        Dots([at[cut.sides[0]]], [at[cut.sides[1]]], replace(PROVED_DOT, dashed=place > 0), label)
        for place, (label, at) in enumerate(marked.items())
    ]


def _error_plane(models: Sequence[Model], output: int, cut: Slice, witness: Json) -> Chart:
    errors, (x, y) = cut(models[1], output) - cut(models[0], output), cut.axes(models[0].input_names)
    reach = max(float(np.abs(finite(errors)).max()), witness["value"])
    image = Image.shaded(errors, Axis.over("difference", [-reach, reach], margin=0), _DIVERGING)
    return Chart("The difference", x, y, _plane_dots(cut, {"witness": witness["x"]}), image)


def _error_line(models: Sequence[Model], output: int, cut: Slice, claim: Json) -> Chart:
    errors, (x,) = cut(models[1], output) - cut(models[0], output), cut.axes(models[0].input_names)
    at, signs = cut.anchor[cut.sides[0]], np.array([-1, 1])
    bound, eps = signs * claim["bounds"][output], signs * claim["eps"][output] if claim["eps"] else signs[:0]
    marks: list[Line | Dots] = [Line(cut.places[0], errors, SAMPLED, "sampled difference")]
    # A loose limit would flatten the curve.
    room = 8 * max(np.abs(finite(errors)).max(), claim["witness"]["value"]) or np.inf
    shown = [errors]
    for levels, style, label in ((eps, ASKED, "tolerance"), (bound, PROVED, "proved bound")):
        if len(levels) and levels[1] <= room:
            marks.append(Line.levels(x, levels, style, label))
            shown.append(levels)
    marks.append(Dots([at], errors[cut.places[0] == at], PROVED_DOT, "witness"))
    return Chart("A line through the witness", x, Axis.over("difference", 0, *shown), marks)


def _planes(sides: Sequence[int]) -> list[Sequence[int]]:
    if len(sides) < 4:
        return [sides[:2], *([sides[::2]] if len(sides) == 3 else [])]
    return [sides[:2], sides[2:4]]


def error_maps(samples: Sequence[Sample], roles: Sequence[str], claim: Json) -> Iterator[Section]:
    models, witness, box = [own.model for own in samples], claim["witness"], np.array(claim["box"])
    if not (sides := ranked_inputs(box, samples[1].gradients - samples[0].gradients)):
        return
    output, line = witness["output"], slice_through(box, witness["x"], sides[:1], models)
    name = samples[0].name
    caption = f"The difference is {roles[1]} minus {roles[0]}, in units of {name}."
    if len(sides) == 1:
        values = [line(model, output) for model in models]
        curves = [Line(line.places[0], *own) for own in zip(values, (FIRST, SECOND), roles, strict=True)]
        charts = [Chart("Both models", line.axes(models[0].input_names)[0], Axis.over(name, *values), curves)]
    else:
        pairs = _planes(sides)[: 1 if affordable(models) < _FEW_POINTS else None]
        cuts = [slice_through(box, witness["x"], pair, models) for pair in pairs]
        charts = [_error_plane(models, output, cut, witness) for cut in cuts]
        if len(sides) == 2:
            whole = output_chart(models[0], output, cuts[0], {"witness": witness["x"]})
            charts.insert(0, replace(whole, title=f"The output of {roles[0]}"))
        else:
            caption += " The maps show the inputs that move it most, with the others held at the witness."
    charts.append(_error_line(models, output, line, claim))
    yield Section("Where the models differ", "estimate", caption=caption, charts=charts)


def extreme_maps(sample: Sample, claim: Json) -> Iterator[Section]:
    model, output, box = sample.model, sample.output, np.array(claim["box"])
    if not (sides := ranked_inputs(box, sample.gradients)):
        return
    found, name = claim["outputs"][output], sample.name
    points = {"highest value found": found["argmax"], "lowest value found": found["argmin"]}
    caption, charts = "", []
    if len(sides) == 2:
        plane = output_chart(model, output, slice_through(box, found["argmax"], sides, [model]), points)
        charts.append(replace(plane, title="The whole box"))
    elif len(sides) > 2:
        caption = "The pictures show the inputs that matter most, with the others held at the marked point."
    for place, (label, at) in enumerate(points.items()):
        for count in (2, 1) if len(sides) > 2 else (1,):
            chart = output_chart(model, output, slice_through(box, at, sides[:count], [model]), {label: at})
            *marks, dot = chart.marks
            marks.append(replace(dot, style=replace(PROVED_DOT, dashed=place > 0)))
            if count == 1:
                limits = found["min"][0], found["max"][1]
                marks.append(Line.levels(chart.x, limits, PROVED, "proved limits"))
                chart = replace(chart, y=Axis.over(name, limits))
            charts.append(replace(chart, title=f"Through the {label.split()[0]} value", marks=marks))
    yield Section(f"{name} over the box", "estimate", caption=caption, charts=charts)
