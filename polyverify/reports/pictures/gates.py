"""A gate's region, its blurred band and its findings."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from polyverify.arrays import Floats
from polyverify.digits import exact
from polyverify.gates.findings import Finding
from polyverify.model import Model
from polyverify.reports import styles
from polyverify.reports.charts import Axis, Chart, Dots, Image, Polyline
from polyverify.reports.document import Section
from polyverify.reports.pictures.samples import Sample, Slice, affordable, ranked_inputs, scattered
from polyverify.reports.styles import Style

_CLASSES = {
    "outside, shut": "#ffffff",
    "inside, open": "#c5d3ea",
    "outside, blurred": "#fae6c4",
    "inside, blurred": "#eec27c",
    "wrong side": "#eeaaa4",
    "the region's boundary": styles.INK,
}
_BLURRED, _WRONG, _BOUNDARY = 2, 4, 5
_SIDE = 320  # pixels
_COARSE_SIDE = 32  # pixels, for choosing a close-up
_ZOOMS = 24
_VISIBLE, _FILLED = 0.08, 0.8  # tuned: shares of a close-up
_MARKS = {True: (Style(styles.RED, 9), "fault"), False: (Style(styles.INK, 9, dashed=True), "note")}


@dataclass(frozen=True, eq=False)
class GateView:
    """Pictures of one gate against its region. It is blurred where it is over `tolerance` from both 0 and 1."""

    region: Model
    gate: Model
    box: Floats
    tolerance: float
    findings: Mapping[int, Finding]  # by the numbers that the page gives them

    def _classes(self, cut: Slice) -> Floats:
        """For each point of the slice, its place in `_CLASSES`."""
        signs = cut(self.region)
        values = cut(self.gate)
        blurred = (self.tolerance < values) & (values < 1 - self.tolerance)
        return np.where(np.sign(signs) * (values - 0.5) < 0, _WRONG, (signs >= 0) + _BLURRED * blurred)

    def _slice(self, box: Floats, anchor: Floats, sides: Sequence[int], most: int) -> Slice:
        """A grid through the anchor along some sides, with as many points as the formulas allow, up to `most` a
        side.
        """
        return Slice.through(box, anchor, sides, 4 * affordable([self.region, self.gate]), most)

    def _dots(self, cut: Slice, heights: Floats | None = None) -> Iterator[Dots]:
        """The findings that lie on the slice: on a plane, or at the `heights` of a line's curve."""
        held = [side for side in self.sides if side not in cut.sides]
        for fault, (style, label) in _MARKS.items():
            points = {str(n): np.array(f.point) for n, f in self.findings.items() if f.fault == fault}
            points = {name: x for name, x in points.items() if (x[held] == cut.anchor[held]).all()}
            if points:
                x, *y = np.column_stack(list(points.values()))[list(cut.sides)]
                level = y[0] if heights is None else np.interp(x, cut.places[0], heights)
                yield Dots(x, level, style, label, list(points))

    @property
    def sides(self) -> list[int]:
        """The inputs that the region or the gate reads."""
        return sorted({*self.region.layers[0].sources, *self.gate.layers[0].sources})

    def plane(self, title: str, box: Floats, anchor: Floats, sides: Sequence[int]) -> Chart:
        """A map of where the gate is open, shut, blurred and wrong."""
        cut = self._slice(box, anchor, sides, _SIDE)
        pixels = self._classes(cut)
        inside = cut(self.region) >= 0
        pixels[1:][inside[1:] != inside[:-1]] = _BOUNDARY
        pixels[:, 1:][inside[:, 1:] != inside[:, :-1]] = _BOUNDARY
        x, y = cut.axes(self.region.input_names)
        return Chart(title, x, y, list(self._dots(cut)), Image.classed(pixels, _CLASSES))

    def line(self, title: str, box: Floats, anchor: Floats, side: int) -> Chart:
        """The gate along one input, over the step that it should be."""
        cut = self._slice(box, anchor, [side], 2 * _SIDE)
        (x,) = cut.axes(self.region.input_names)
        values = cut(self.gate)
        marks = [
            Polyline(cut.places[0], cut(self.region) >= 0, styles.FIRST, "1 in the region"),
            Polyline.levels(x, [self.tolerance, 1 - self.tolerance], styles.ASKED, "tolerance"),
            Polyline(cut.places[0], values, styles.SECOND, "the gate"),
        ]
        return Chart(title, x, Axis("gate", -0.08, 1.08), [*marks, *self._dots(cut, values)])

    def window(self, anchor: Floats, sides: Sequence[int], wanted: Sequence[int]) -> Floats | None:
        """A box around `anchor` that shows the `wanted` classes, unless they are large enough already."""
        widest = np.ptp(self.box, axis=1, keepdims=True) * np.array([-1, 1]) / 8
        lo, hi = np.hsplit(self.box, 2)
        boxes: list[Floats] = [np.clip(anchor[:, None] + widest / 2**zoom, lo, hi) for zoom in range(_ZOOMS)]
        for box in boxes:
            share = np.isin(self._classes(self._slice(box, anchor, sides, _COARSE_SIDE)), wanted).mean()
            if share > _VISIBLE:
                return None if share > _FILLED else box
        return boxes[0]


def _focus(view: GateView, farthest: Sequence[float] | None, sample: Sample) -> tuple[Floats, str]:
    """The point that the pictures pass through, and the words for it."""
    for number, finding in view.findings.items():
        if finding.fault:
            return np.array(finding.point), f"finding {number}"
    if farthest is not None:
        return np.array(farthest, dtype=float), "the widest blur"
    return sample.points[np.nan_to_num(np.abs(sample.values[-1]), nan=np.inf).argmin()], "the boundary"


def gate_maps(title: str, view: GateView, farthest: Sequence[float] | None) -> Iterator[Section]:
    """The whole box, a close-up and a line. `farthest` is the blurred point farthest from the boundary."""
    sample = Sample(view.region, scattered(view.box, [view.region]), 0)
    anchor, place = _focus(view, farthest, sample)
    sides = [side for side in ranked_inputs(view.box, sample.gradients) if side in view.sides]
    pair = sorted(sides[:2])
    faulty = any(finding.fault for finding in view.findings.values())
    window = view.window(anchor, pair, [_WRONG] if faulty else [_BLURRED, _BLURRED + 1])
    caption = f"The gate is blurred where it is more than {exact(view.tolerance)} from both 0 and 1."
    whole = "The whole box" if len(sides) <= 2 else f"A slice through {place}"
    views = {whole: view.box} | ({} if window is None else {f"Near {place}": window})
    if len(sides) == 1:
        charts = [view.line(name, box, anchor, sides[0]) for name, box in views.items()]
    else:
        slopes = Sample(view.region, anchor[None], 0).gradients[pair, 0] * np.ptp(view.box[pair], axis=1)
        charts = [view.plane(name, box, anchor, pair) for name, box in views.items()]
        charts.append(view.line(f"A line through {place}", view.box, anchor, pair[np.abs(slopes).argmax()]))
    if len(sides) > 2 and view.findings:
        caption += " Findings are marked where they lie on the slice."
    if faulty:
        caption += " A fault can be smaller than a pixel."
    yield Section(title, "estimate", caption=caption, charts=charts)
