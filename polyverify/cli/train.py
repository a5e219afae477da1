"""`polyverify train`."""

from functools import partial
from pathlib import Path
from typing import Annotated, TypedDict, Unpack

import typer

from polyverify.cli.delivery import Delivery
from polyverify.cli.options import (
    AsJson,
    Extrapolate,
    Force,
    Seed,
    Timeout,
    domain_option,
    grouped,
)
from polyverify.cli.summaries.train import training_lines
from polyverify.cli.terminal import finish, with_progress
from polyverify.training.train import train

_gates = partial(typer.Option, rich_help_panel="Gates")
_fitting = partial(typer.Option, rich_help_panel="Fitting")
_simpler = partial(typer.Option, rich_help_panel="Pruning and snapping")


class TrainOptions(TypedDict):
    """The options that `train` takes as keywords."""

    target: Annotated[list[str] | None, typer.Option(help="Columns to predict; else the last.")]
    inputs: Annotated[list[str] | None, typer.Option(help="Input columns; else all the others.")]
    box: Annotated[str | None, domain_option(help="The model's box, as in x=0:5; else the table's range.")]
    extrapolate: Extrapolate
    classify: Annotated[bool, typer.Option("--classify", help="Take the target's values as labels.")]
    monotone: Annotated[
        list[str] | None, typer.Option(help="A trend to keep and prove, as x or x=decreasing; repeatable.")
    ]
    region: Annotated[list[str] | None, _gates(help="Constraints on the inputs; repeatable.")]
    variant: Annotated[str | None, _gates(help="additive, multiplicative or agnostic (default).")]
    kappa: Annotated[float | None, _gates(help="The sharpness, inf for hard; else chosen.")]
    alpha: Annotated[float, _gates(help="α of the R-functions.")]
    width: Annotated[str | None, _fitting(help="Nodes in each layer, as 2,5,1; else chosen.")]
    grid: Annotated[str | None, _fitting(help="Intervals of an edge, as 10 or 3,5,10; else chosen.")]
    rmse: Annotated[float | None, _fitting(help="Stop at this validation RMSE.")]
    starts: Annotated[int | None, _fitting(help="Random starts; else up to 8.")]
    test: Annotated[Path | None, _fitting(help="A table to test on, in place of held-out rows.")]
    test_share: Annotated[float, _fitting(help="Rows held out to test on.")]
    validation_share: Annotated[float, _fitting(help="Rows that judge choices.")]
    prune: Annotated[bool, _simpler("--prune", help="Remove the nodes and edges not needed.")]
    snap: Annotated[bool, _simpler("--snap", help="Prune, find a formula, prove its distance.")]
    timeout: Timeout
    seed: Seed


@grouped(train)
def command(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="CSV, a workbook, Parquet, .npy or .npz.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="The file for the model.")] = None,
    proof: Annotated[Path | None, _simpler(help="Snap, and keep the proof in this folder.")] = None,
    force: Force = False,
    as_json: AsJson = False,
    **options: Unpack[TrainOptions],
) -> None:
    """Train a KAN on a table or, with a region, a GRS-KAN."""
    tables = data, options["test"]
    delivery = Delivery(proof, force=force)
    delivery.reserve(*tables)
    if output is not None:
        delivery.reserve_beside(output, *tables)
    options["snap"] |= proof is not None
    options["variant"] = options["variant"] and options["variant"].lower()
    result = with_progress(train, data, **options)
    lines = list(training_lines(result))
    if not result.learned:
        lines.append(("saved", "nothing, since the model is of no use"))
        finish(result.to_json() | {"verdict": "undecided"}, lines, as_json)
    if output is not None:
        result.save(output, force)
    lines.append(("saved", str(output or "nothing; pass -o FILE to keep the model")))
    if result.formula and result.formula.distance is not None:
        lines += delivery.save(result.formula.distance)
    finish(result.to_json(), lines, as_json, None if result.trends is None else result.trends.verdict)
