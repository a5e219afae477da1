"""What `polyverify regions` prints."""

import math
import re

from polyverify.arrays import Json
from polyverify.cli.summaries.common import verdict_line
from polyverify.cli.terminal import Lines
from polyverify.digits import above, below
from polyverify.model import Formula, Model
from polyverify.model.boxes import box_text
from polyverify.polyhedra.regions import Regions

_LONGEST_LINE = 600


def _count(value: int) -> str:
    return f"{value:,}" if value < 10**15 else f"about 10^{math.log10(value):.1f}"


def _shortened(polynomial: str) -> str:
    """Cut at a sign outside brackets, which is between two terms."""
    if len(polynomial) <= _LONGEST_LINE:
        return polynomial
    signs = re.finditer(r" [+-] (?![^ (]*\))", polynomial)
    cut = max((sign.start() for sign in signs if sign.start() <= _LONGEST_LINE), default=0)
    return f"{polynomial[:cut]} + … (in full with --json)"


def regions_lines(result: Regions, model: Model) -> Lines:
    claim = result.bundle.claim
    yield verdict_line(result)
    factors = f" = {' × '.join(map(str, result.cells.shape))}" if 1 < model.inputs <= 12 else ""
    yield "cells", f"{_count(result.cells.count)}{factors}, cut by the first layer's knots"
    bound = f"at most {_count(result.count_bound)}, the product of all edges' numbers of pieces"
    gated = any(isinstance(layer, Formula) for layer in model.layers)
    yield "patterns", bound + "; kinks in gates and formulas can add more" * gated
    if boxes := claim.get("boxes"):
        share = below(100 * result.bundle.notes["one_pattern_share"] + 1e-9, 3)
        yield "boxes", f"{boxes['one_pattern']:,} proved to hold one pattern, about {share}% of the volume"
        yield "", f"{boxes['straddling']:,} straddle a boundary; {boxes['undecided']:,} undecided"
    elif "cell" not in claim:
        yield "boxes", "not refined; give a smaller --box, or allow more boxes with --refine"
    if "cell" in claim:
        pattern = "one pattern of pieces" if result.one_pattern else "a boundary may cross it"
        yield "cell", f"{box_text(result.cell, model.input_names)} ({pattern})"
        yield "remainder", f"at most {above(result.remainder)} on that cell"
        # The polynomials number the inputs from 0, and a model may well call them x1, x2, ...
        renamed = [f"x{i} is {name}" for i, name in enumerate(model.input_names) if name != f"x{i}"]
        if renamed:
            yield "variables", ", ".join(renamed[:12]) + ", …" * (len(renamed) > 12)
        yield from zip(model.output_names, map(_shortened, claim["polynomials"]), strict=True)


def edge_lines(edges: list[Json]) -> Lines:
    for edge in edges:
        within = f", within {above(edge['remainder'])} before rounding" if edge["remainder"] else ""
        yield "edge", f"from node {edge['source']} to node {edge['target']}{within}"
        for (lo, hi), piece in zip(edge["intervals"], edge["pieces"], strict=True):
            yield (
                "",
                f"[{-math.inf if lo is None else lo:.6g}, {math.inf if hi is None else hi:.6g})  {piece}",
            )
