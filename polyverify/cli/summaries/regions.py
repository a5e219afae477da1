"""What `polyverify regions` prints."""

import math
import re
from fractions import Fraction

from polyverify.claim_shapes import EdgesEntry, RegionsClaim
from polyverify.cli.terminal import Lines
from polyverify.digits import above, below, exact
from polyverify.headlines import remainder_text
from polyverify.model import Formula
from polyverify.model.boxes import box_text
from polyverify.partitioning.printed_edges import inward, printed_edges
from polyverify.partitioning.regions import Regions
from polyverify.results import Bundle

_LONGEST_LINE = 600


def _count(value: int) -> str:
    """A count in full, or the magnitude of a huge one."""
    return f"{value:,}" if value < 10**15 else f"about 10^{math.log10(value):.1f}"


def _count_bound(value: int) -> str:
    """An upper bound on a count: in full, or rounded up if it is huge."""
    return f"{value:,}" if value < 10**15 else above(Fraction(value), 3)


def _shortened(polynomial: str) -> str:
    """A polynomial that fits a line. A longer one is cut between two terms, and says that it is."""
    if len(polynomial) <= _LONGEST_LINE:
        return polynomial
    signs = re.finditer(r" [+-] (?![^ (]*\))", polynomial)
    cut = max((sign.start() for sign in signs if sign.start() <= _LONGEST_LINE), default=0)
    return f"{polynomial[:cut]} + … (in full with --json)"


def lines(bundle: Bundle) -> Lines:
    """The counts of cells and patterns, and any polynomials with their remainders."""
    claim = bundle.claim_as(RegionsClaim)
    result = Regions(bundle)
    model = bundle.model("model.json")
    factors = f" = {' × '.join(map(str, result.cells.shape))}" if 1 < model.inputs <= 12 else ""
    yield "cells", f"{_count(result.cells.count)}{factors}, cut by the first layer's knots"
    bound = f"at most {_count_bound(result.count_bound)}, the product of all edges' numbers of pieces"
    gated = any(isinstance(layer, Formula) for layer in model.layers)
    yield "patterns", f"{bound}; kinks in gates and formulas can add more" if gated else bound
    if boxes := claim.get("boxes"):
        share = bundle.notes.get("one_pattern_share")
        volume = "" if share is None else f", about {below(100 * share + 1e-9, 3)}% of the volume"
        yield "boxes", f"{boxes['one_pattern']:,} proved to hold one pattern{volume}"
        yield "", f"{boxes['straddling']:,} straddle a boundary; {boxes['undecided']:,} undecided"
    elif "cell" not in claim:
        yield "boxes", "not refined; give a smaller --box, or allow more boxes with --refine"
    if "cell" in claim:
        pattern = "one pattern of pieces" if result.one_pattern else "a boundary may cross it"
        yield "cell", f"{box_text(result.cell, model.input_names)} ({pattern})"
        yield "remainder", f"at most {remainder_text(claim)} on that cell"
        # The polynomials number the inputs from 0, and a model may well call them x1, x2, ...
        renamed = [f"x{i} is {name}" for i, name in enumerate(model.input_names) if name != f"x{i}"]
        if renamed:
            yield "variables", ", ".join(renamed)
        yield from zip(model.output_names, map(_shortened, claim["polynomials"]), strict=True)
    if not bundle.notes:  # the command lists every piece instead
        yield from _edge_group_lines(claim.get("edges", []))


def _edge_group_lines(entries: list[EdgesEntry]) -> Lines:
    """The `edges` of a claim in brief: one line for each group, with the interval on which it holds."""
    for entry in entries:
        lo, hi = entry["interval"]
        worst = max(entry["remainders"], default=0.0)
        yield (
            "edges",
            f"{len(entry['targets']):,} from node {entry['source']} are within {above(worst)} of their "
            f"polynomial pieces, for values of that node from {exact(lo)} to {exact(hi)}",
        )


def edge_lines(result: Regions) -> Lines:
    """Every piece of every edge: the claim's polynomials if it has them, or else the model's own formulas."""
    claim = result.bundle.claim_as(RegionsClaim)
    if "edges" in claim:
        for printed in printed_edges(claim["edges"]):
            remainder = above(printed.remainder)
            yield "edge", f"from node {printed.source} to node {printed.target}, within {remainder}"
            yield from (("", f"[{lo}, {hi})  {piece}") for lo, hi, piece in printed.pieces)
        return
    for edge in result.edges():
        yield "edge", f"from node {edge.source} to node {edge.target}, rounded to 17 digits"
        for interval, piece in zip(edge.intervals, edge.pieces, strict=True):
            lo, hi = inward(*interval)
            yield "", f"[{lo}, {hi})  {piece.evalf(17)!s}"
