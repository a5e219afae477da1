"""`polyverify regions`."""

import math
from itertools import islice
from typing import Annotated

import typer

from polyverify.arrays import Json
from polyverify.cli import options
from polyverify.cli.reading import PLAIN, Reading, reads_a_model
from polyverify.cli.summaries.common import context_lines
from polyverify.cli.summaries.regions import edge_lines, regions_lines
from polyverify.cli.terminal import finish, progress_bar
from polyverify.errors import InputError
from polyverify.model.boxes import box_text
from polyverify.model.points import parse_point
from polyverify.partitioning.regions import Regions, regions

_MOST_LISTED = 1_000_000


def _edges(result: Regions) -> list[Json]:
    return [
        {
            "source": edge.source,
            "target": edge.target,
            "intervals": [[end if math.isfinite(end) else None for end in ends] for ends in edge.intervals],
            "pieces": [str(piece.evalf(17)) for piece in edge.pieces],
            "remainder": edge.remainder,
        }
        for edge in result.edges()
    ]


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
    extrapolate: options.Extrapolate = False,
    timeout: options.Timeout = 60,
    reading: Reading = PLAIN,
    title: options.Title = None,
    force: options.Force = False,
    as_json: options.AsJson = False,
) -> None:
    """Find where a model keeps one piece of every edge, and its polynomial there."""
    options.reserve(output, force, path, box_from)
    model = reading.load(path)
    index = None if cell is None else parse_point(cell, "--cell", model.input_names)
    if index is not None and not all(value.is_integer() for value in index):
        raise InputError(f"Cannot read {cell!r} as a cell; give whole numbers, or use --at for a point.")
    with progress_bar() as progress:
        result = regions(
            model,
            box=box,
            box_from=box_from,
            extrapolate=extrapolate,
            at=None if at is None else parse_point(at, "--at", model.input_names),
            cell=None if index is None else list(map(int, index)),
            remainder=remainder,
            refine=refine,
            degree=degree,
            timeout=timeout,
            progress=progress,
        )
    content, lines = result.to_json(), list(regions_lines(result, model))
    if cells := list(islice(result.cells, listed)):
        content["cell_list"] = [{"index": list(own.index), "box": own.box.tolist()} for own in cells]
        lines += [(f"cell {','.join(map(str, own.index))}", box_text(own.box)) for own in cells]
    if edges or degree is not None:
        content["edge_list"] = _edges(result)
        lines += [] if as_json else edge_lines(result, content["edge_list"])
    content["unchecked"] += [key for key in ("cell_list", "edge_list") if key in content]
    finish(
        content,
        [
            *lines,
            *context_lines(options.claimed_box(result), model),
            *options.saved(result, output, force, title),
        ],
        as_json,
    )
