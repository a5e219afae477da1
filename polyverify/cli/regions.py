"""`polyverify regions`."""

import math
import re
from collections.abc import Sequence
from itertools import islice
from typing import Annotated

import typer

from polyverify.arrays import Json
from polyverify.cli import options
from polyverify.cli.reading import PLAIN, Reading, reads_a_model
from polyverify.cli.terminal import Lines, finish, progress_bar
from polyverify.digits import above, below
from polyverify.errors import InputError
from polyverify.model import Formula, Model
from polyverify.model.boxes import box_text
from polyverify.polyhedra.regions import Regions, regions

_LONGEST_LINE = 600
_MOST_LISTED = 1_000_000


def _numbers(text: str | None, option: str, names: Sequence[str]) -> list[float] | None:
    """`0.5,-1`, in brackets or not, or `y=-1,x=0.5`."""
    if text is None:
        return None
    plain = text.replace("−", "-").replace(";", ",").strip().strip("()[]")
    parts = [part.rpartition("=") for part in plain.split("," if "," in plain or "=" in plain else None)]
    try:
        pairs = [(name.strip(), float(value)) for name, _, value in parts if name or value.strip()]
    except ValueError:
        raise InputError(f"Cannot read {text!r} as {option}; give numbers with commas between.") from None
    if not any(name for name, _ in pairs):
        return [value for _, value in pairs]
    if sorted(name for name, _ in pairs) != sorted(names):
        raise InputError(f"{option} does not name each input once; use {', '.join(names[:12])}, or no names.")
    return list(map(dict(pairs).__getitem__, names))


def _count(value: int) -> str:
    return f"{value:,}" if value < 10**15 else f"about 10^{math.log10(value):.1f}"


def _shortened(polynomial: str) -> str:
    """Cut at a sign outside brackets, which is between two terms."""
    if len(polynomial) <= _LONGEST_LINE:
        return polynomial
    signs = re.finditer(r" [+-] (?![^ (]*\))", polynomial)
    cut = max((sign.start() for sign in signs if sign.start() <= _LONGEST_LINE), default=0)
    return f"{polynomial[:cut]} + … (in full with --json)"


def _lines(result: Regions, model: Model) -> Lines:
    claim = result.bundle.claim
    yield options.verdict_line(result)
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


def _edges(result: Regions, digits: int) -> list[Json]:
    return [
        {
            "source": edge.source,
            "target": edge.target,
            "intervals": [[end if math.isfinite(end) else None for end in ends] for ends in edge.intervals],
            "pieces": [str(piece.evalf(digits)) for piece in edge.pieces],
            "remainder": edge.remainder,
        }
        for edge in result.edges()
    ]


def _edge_lines(edges: list[Json]) -> Lines:
    for edge in edges:
        within = f", within {above(edge['remainder'])} before rounding" if edge["remainder"] else ""
        yield "edge", f"from node {edge['source']} to node {edge['target']}{within}"
        for (lo, hi), piece in zip(edge["intervals"], edge["pieces"], strict=True):
            yield (
                "",
                f"[{-math.inf if lo is None else lo:.6g}, {math.inf if hi is None else hi:.6g})  {piece}",
            )


@reads_a_model
def command(
    path: options.ModelPath,
    at: Annotated[str | None, typer.Option(help="The polynomial around this point: 0.5,-1.")] = None,
    remainder: Annotated[
        str | None, typer.Option(help="What --at may miss by: 0.01, or 1% of the span (default 0.01%).")
    ] = None,
    cell: Annotated[str | None, typer.Option(help="The polynomial of this whole cell: 3,0.")] = None,
    listed: Annotated[int, typer.Option("--list", min=0, max=_MOST_LISTED, help="List this many cells.")] = 0,
    refine: Annotated[
        int | None, typer.Option(help="Refine the cells into at most this many boxes; 0 for none.")
    ] = None,
    edges: Annotated[bool, typer.Option("--edges", help="List each edge's intervals and pieces.")] = False,
    degree: Annotated[
        int | None, typer.Option(help="List the pieces as polynomials of this degree, with a remainder.")
    ] = None,
    output: options.Output = None,
    box: options.Box = None,
    box_from: options.BoxFrom = None,
    timeout: options.Timeout = 60,
    reading: Reading = PLAIN,
    force: options.Force = False,
    as_json: options.AsJson = False,
) -> None:
    """Find where a model keeps one piece of every edge, and its polynomial there."""
    options.reserve(output, force, path)
    model = reading.load(path)
    sides, index = options.chosen_box(box, box_from, model), _numbers(cell, "--cell", model.input_names)
    if index is not None and not all(value.is_integer() for value in index):
        raise InputError(f"Cannot read {cell!r} as a cell; give whole numbers, or use --at for a point.")
    with progress_bar() as progress:
        result = regions(
            model,
            box=sides,
            at=_numbers(at, "--at", model.input_names),
            cell=None if index is None else list(map(int, index)),
            remainder=remainder,
            refine=refine,
            degree=degree,
            timeout=timeout,
            progress=progress,
        )
    content, lines = result.to_json(), list(_lines(result, model))
    if cells := list(islice(result.cells, listed)):
        content["cell_list"] = [{"index": list(own.index), "box": own.box.tolist()} for own in cells]
        lines += [(f"cell {','.join(map(str, own.index))}", box_text(own.box)) for own in cells]
    if edges or degree is not None:
        content["edge_list"] = _edges(result, 17 if as_json else 6)
        lines += [] if as_json else _edge_lines(content["edge_list"])
    content["unchecked"] += [key for key in ("cell_list", "edge_list") if key in content]
    finish(
        content,
        [*lines, *options.context_lines(sides, model), *options.saved(result, output, force)],
        as_json,
    )
