"""A design space on lines and planes through its box."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, islice

import numpy as np

from polyverify.arrays import Bools, Floats
from polyverify.claim_shapes import SpaceClaim
from polyverify.claim_texts import spelled_condition
from polyverify.model import Model
from polyverify.model.conditions import atoms, holds
from polyverify.model.stored_conditions import condition_from
from polyverify.reports import styles
from polyverify.reports.charts import Axis, Chart, Contours, Dots, Image, Mark, Polyline
from polyverify.reports.document import Section
from polyverify.reports.pictures.samples import (
    Sample,
    Slice,
    affordable,
    finite,
    ranked_inputs,
    scattered,
    with_outputs,
)
from polyverify.reports.styles import Style
from polyverify.reports.wording import shortened
from polyverify.spaces.result import DesignSpace, in_pieces

_CLASSES = {
    "fails": "#ffffff",
    "meets the specification": "#c5d3ea",
    "in the proved region": "#b9e0d2",
    "outside the domain": "#d9dde2",
}
_IN_REGION, _OUTSIDE_DOMAIN = 2, 3  # places in `_CLASSES`
_CELLS = {"proved outside": "#ffffff", "boundary cells": "#eec27c", "proved inside": "#b9e0d2"}
_LIMIT_COLOURS = styles.RED, styles.BLUE, styles.AMBER, "#7b3fa0"
_FAILURE_DOT = Style(styles.RED, 5)
_SIDE, _CELL_SIDE = 200, 400  # pixels
_MOST_INPUTS = 4  # each pair of which gets a plane


class _SpaceView:
    """Pictures through the `anchor`: the point from which the nearest failure is measured, if there is one."""

    def __init__(self, result: DesignSpace, model: Model) -> None:
        self.result = result
        self.model = model
        self.claim = result.bundle.claim_as(SpaceClaim)
        self.box = np.array(self.claim["box"])
        self.nearest = result.nearest_failure
        self.required = condition_from(self.claim["require"])
        self.anchor = np.array(self.nearest.origin) if self.nearest else self.box.mean(axis=1)

    def ranked_sides(self) -> list[int]:
        """The inputs that can vary, from the one that moves the specification's comparisons most."""
        formulas = [atom.formula for atom in islice(atoms(self.required), len(_LIMIT_COLOURS))]
        model = with_outputs(self.model, formulas)
        points = scattered(self.box, [model])
        effects = [np.abs(Sample(model, points, k).gradients).mean(axis=1) for k in range(len(formulas))]
        # The comparisons differ in their units, so each is scaled to a total effect of 1 across the box.
        shares = [effect / (effect @ np.ptp(self.box, axis=1)) for effect in effects]
        return ranked_inputs(self.box, finite(np.column_stack(shares)))

    def _slice(self, sides: Sequence[int], most: int) -> Slice:
        """A line or a plane through the anchor, with at most `most` points along a side."""
        return Slice.through(self.box, self.anchor, sorted(sides), 4 * affordable([self.model]), most)

    def _pixels(self, variables: Floats) -> Floats:
        """For the variables of a condition at some points: each point's place in `_CLASSES`."""
        pixels = holds(self.required, variables).astype(float)
        if self.claim["where"] is not None:
            pixels[~holds(condition_from(self.claim["where"]), variables)] = _OUTSIDE_DOMAIN
        pixels[in_pieces(self.claim["pieces"], variables[: self.model.inputs].T)] = _IN_REGION
        return pixels

    def _box_and_points(self, x: int, y: int, is_whole: bool) -> Iterator[Mark]:
        """The safe box and the anchor on the plane of inputs `x` and `y`; on the whole box, the nearest failure
        too.
        """
        if (sides := self.result.largest_box) is not None:
            yield Polyline(sides[x, [0, 1, 1, 0, 0]], sides[y, [0, 0, 1, 1, 0]], styles.PROVED, "largest box")
        if self.nearest is not None:
            label = "middle of the largest box" if self.claim["around"] is None else "set point"
            yield Dots([self.anchor[x]], [self.anchor[y]], styles.PROVED_DOT, label)
            if self.nearest.x is not None and is_whole:
                yield Dots([self.nearest.x[x]], [self.nearest.x[y]], _FAILURE_DOT, "nearest failure")

    def plane(self, sides: Sequence[int], is_whole: bool) -> Chart:
        """Where the specification is met, with the curve on which each comparison turns."""
        cut = self._slice(sides, _SIDE)
        variables = cut.nodes(self.model)[self.model.variable_nodes]
        shape = cut.count, cut.count
        marks: list[Mark] = []
        for atom, colour in zip(atoms(self.required), _LIMIT_COLOURS, strict=False):
            values = atom.formula.forward(variables).reshape(shape)
            if (values < 0).any() and (values > 0).any():
                style = replace(styles.REQUIRED, colour=colour)
                label = shortened(spelled_condition(atom, self.model))
                marks.append(Contours(cut.places[0], cut.places[1], values, [0], style, label))
        marks += self._box_and_points(cut.sides[0], cut.sides[1], is_whole)
        x, y = cut.axes(self.model.input_names)
        image = Image.classed(self._pixels(variables).reshape(shape), _CLASSES)
        return Chart("The whole box" if is_whole else "", x, y, marks, image)

    def line(self, side: int) -> Chart:
        """Where the specification is met, along the only input that varies."""
        cut = self._slice([side], 4 * _SIDE)
        cut = replace(cut, anchor=np.where(np.arange(len(self.box)) == side, self.box[:, 0], self.anchor))
        pixels = self._pixels(cut.nodes(self.model)[self.model.variable_nodes])
        marks: list[Mark] = []
        if (sides := self.result.largest_box) is not None:
            marks.append(Polyline(sides[side], [0, 0], replace(styles.PROVED, width=5), "largest box"))
        (x,) = cut.axes(self.model.input_names)
        y = Axis("", -1, 1, names=())
        return Chart("The whole box", x, y, marks, Image.classed(pixels[None], _CLASSES), "wide", 60)

    def _painted(self, cells: Floats, cut: Slice) -> Bools:
        """The pixels of a plane whose centres lie in one of the cells."""
        held = (cells[:, :, 0] <= cut.anchor) & (cut.anchor <= cells[:, :, 1])
        cells = cells[np.delete(held, cut.sides, axis=1).all(axis=1)]
        columns = np.searchsorted(cut.places[0], cells[:, cut.sides[0]])
        rows = np.searchsorted(cut.places[1], cells[:, cut.sides[1]])
        # ±1 at each cell's corners, summed along both axes, counts the cells that cover a pixel.
        changes = np.zeros((cut.count + 1, cut.count + 1))
        np.add.at(changes, (rows[:, :, None], columns[:, None, :]), np.array([[1, -1], [-1, 1]]))
        return np.asarray(changes.cumsum(axis=0).cumsum(axis=1)[:-1, :-1] > 0)

    def cells(self, sides: Sequence[int]) -> Chart:
        """A map of the cells that are proved inside, proved outside, or left on the boundary."""
        cut = Slice(self.box, self.anchor, sorted(sides), _CELL_SIDE)
        pixels = np.sum(
            [self._painted(cells, cut) for cells in (self.result.inner, self.result.outer)], axis=0
        )
        x, y = cut.axes(self.model.input_names)
        return Chart("The proved cells", x, y, image=Image.classed(pixels, _CELLS))


def space_maps(result: DesignSpace, model: Model) -> Iterator[Section]:
    """The map of a design space; beyond two inputs, slices along those that matter most."""
    view = _SpaceView(result, model)
    sides = view.ranked_sides()
    caption = "Green is proved to meet the specification. The rest of the map is sampled."
    if len(sides) == 1:
        charts = [view.line(sides[0])]
    elif len(sides) == 2:
        charts = [view.plane(sides, True), view.cells(sides)]
    else:
        charts = [view.plane(pair, False) for pair in combinations(sides[:_MOST_INPUTS], 2)]
        held = "the marked point" if view.nearest else "the middle of the box"
        caption += f" Each slice varies two of the inputs that matter most, with the others held at {held}."
    yield Section("The design space", "estimate", caption=caption, charts=charts)
