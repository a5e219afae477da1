"""`polyverify regions`."""

import math
from itertools import islice
from typing import Annotated, Unpack

import typer

from polyverify.arrays import Json
from polyverify.cli.delivery import Delivery
from polyverify.cli.options import (
    BoxOptions,
    ModelPath,
    Timeout,
    grouped,
)
from polyverify.cli.reading import Reading
from polyverify.cli.summaries import result_lines
from polyverify.cli.summaries.regions import edge_lines
from polyverify.cli.terminal import finish, with_progress
from polyverify.errors import InputError
from polyverify.model import Model
from polyverify.model.boxes import box_text
from polyverify.model.points import parse_point
from polyverify.partitioning.regions import Regions, regions

_MOST_LISTED = 1_000_000


class RegionsOptions(BoxOptions):
    """The options that `regions` takes as keywords."""

    remainder: Annotated[
        str | None, typer.Option(help="What --at may miss by: 0.01, or 1% of the span (default 0.01%).")
    ]
    refine: Annotated[
        int | None, typer.Option(help="Refine the cells into at most this many boxes; 0 for none.")
    ]
    degree: Annotated[
        int | None, typer.Option(help="List the pieces as polynomials of this degree, with a remainder.")
    ]
    timeout: Timeout


def _edges(result: Regions) -> list[Json]:
    """Each edge's intervals and pieces, as `--json` lists them."""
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


def _cell_index(text: str, model: Model) -> list[int]:
    """The value of `--cell`: for each input, which of its intervals between knots is meant."""
    index = parse_point(text, "--cell", model.input_names)
    if not all(value.is_integer() for value in index):
        raise InputError(f"Cannot read {text!r} as a cell; give whole numbers, or use --at for a point.")
    return list(map(int, index))


@grouped(regions)
def command(
    path: ModelPath,
    delivery: Delivery,
    reading: Reading,
    at: Annotated[str | None, typer.Option(help="The polynomial around this point: 0.5,-1.")] = None,
    cell: Annotated[str | None, typer.Option(help="The polynomial of this whole cell: 3,0.")] = None,
    listed: Annotated[int, typer.Option("--list", min=0, max=_MOST_LISTED, help="List this many cells.")] = 0,
    edges: Annotated[bool, typer.Option("--edges", help="List each edge's intervals and pieces.")] = False,
    **options: Unpack[RegionsOptions],
) -> None:
    """Find where a model keeps one piece of every edge, and its polynomial there."""
    delivery.reserve(path, *options.values())
    model = reading.load(path)
    index = None if cell is None else _cell_index(cell, model)
    result = with_progress(regions, model, at=at, cell=index, **options)
    content = result.to_json()
    lines = list(result_lines(result))
    if cells := list(islice(result.cells, listed)):
        content["cell_list"] = [{"index": list(found.index), "box": found.box.tolist()} for found in cells]
        lines += [(f"cell {','.join(map(str, found.index))}", box_text(found.box)) for found in cells]
    if edges or options["degree"] is not None:
        if delivery.as_json:
            content["edge_list"] = _edges(result)
        else:
            lines += edge_lines(result)
    content["unchecked"] += [key for key in ("cell_list", "edge_list") if key in content]
    finish(content, [*lines, *delivery.save(result)], delivery.as_json)
