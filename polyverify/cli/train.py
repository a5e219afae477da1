"""`polyverify train`."""

import math
from pathlib import Path
from typing import Annotated, Any

import typer

from polyverify.cli import options
from polyverify.cli.summaries.common import context_lines
from polyverify.cli.terminal import Lines, finish, progress_bar
from polyverify.data.formats import table_file
from polyverify.digits import above, below, exact, point_text
from polyverify.errors import InputError
from polyverify.storage import require_free_file
from polyverify.training.result import MEASURED_ROWS, Symbolic, Trained
from polyverify.training.settings import Settings
from polyverify.training.train import train

_GATES, _FIT, _SIMPLER = "Gates", "Fitting", "Pruning and snapping"


def _option(panel: str, text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel)


def _formula_lines(formula: Symbolic) -> Lines:
    for name, expression in zip(formula.model.output_names, formula.expressions, strict=True):
        yield "formula", f"{name} = {expression}"
    if formula.test_rmse is not None:
        yield "its RMSE", f"{formula.test_rmse:.3g} on the test rows"
    if (distance := formula.distance) is not None:
        yield (
            "distance",
            f"at most {above(distance.bound)} from the network, proved for every input in the box",
        )
        yield "witness", f"{below(distance.witness.value)} at {point_text(distance.witness.x)}"


def _error_lines(result: Trained, measured: str) -> Lines:
    yield "train RMSE", f"{result.train_rmse:.3g} on {measured} rows"
    if result.cross_validated:
        yield "held-out RMSE", f"{result.validation_rmse:.3g} by cross-validation"
    if result.test_rmse is not None:
        each = ", ".join(f"{value:.3g}" for value in result.test_rmse_by_output)
        by_output = f"; by output {each}" if len(result.model.outputs) > 1 else ""
        yield "test RMSE", f"{result.test_rmse:.3g} on {result.rows['test']} unseen rows{by_output}"


def _class_lines(result: Trained, measured: str) -> Lines:
    if len(result.classes) == 2:
        yield (
            "classes",
            f"{result.classes[1]} where the output, a logit, is above 0; else {result.classes[0]}",
        )
    else:
        yield "classes", f"{', '.join(result.classes)}: the one with the largest output, a logit"
    yield "train accuracy", f"{result.train_accuracy:.1%} of {measured} rows"
    if result.test_accuracy is not None:
        yield "test accuracy", f"{result.test_accuracy:.1%} of {result.rows['test']} unseen rows"


def _lines(result: Trained) -> Lines:
    model, rows = result.model, result.rows
    shapes = " + ".join(str(list(widths)) for widths in result.widths)
    kind = result.variant if result.regions else result.kind
    yield "model", f"{kind}, widths {shapes}, grid {result.grid}, {model.numbers} numbers"
    yield "predicts", f"{', '.join(model.output_names)} from {', '.join(model.input_names)}"
    for place, (region, kappa) in enumerate(zip(result.regions, result.kappas, strict=True)):
        label = result.formula.gates[place] if result.formula else "gate"
        yield label, f"{region}, {'hard' if kappa == math.inf else f'κ = {exact(kappa)}'}"
    known = rows["train"] + rows["validation"]
    measured = f"{MEASURED_ROWS} of the {known}" if known > MEASURED_ROWS else str(known)
    if result.classes:
        yield from _class_lines(result, measured)
    else:
        yield from _error_lines(result, measured)
    if result.trends is not None:
        for entry in result.trends.requirements:
            yield "trend", f"{entry.text}: {entry.verdict} on the whole box"
    for part in result.structure:
        yield (
            "diagnosis",
            part.kind + (f" for {part.output} in {part.region}" if result.structure[1:] else ""),
        )
        yield "", f"jump {part.jump_mean:.4g} (SD {part.jump_sd:.3g}), RMS outside {part.rms_outside:.3g}"
        yield "weights", f"KAN {part.w_kan:.3g}, additive {part.w_add:.3g}, multiplicative {part.w_mul:.3g}"
    if result.formula:
        yield from _formula_lines(result.formula)
    if result.timed_out and result.learned:
        yield "note", "The time-out cut training short; a longer --timeout may fit better."
    yield from (("note", remark) for remark in result.remarks)
    assert model.box is not None
    yield from context_lines(model.box, model)


def _reserve(output: Path | None, proof: Path | None, tables: list[Path | None], force: bool) -> None:
    options.reserve(proof, force, *tables)
    if output is None:
        return
    if any(table and table_file(table)[0].resolve() == output.resolve() for table in tables):
        raise InputError(f"{output} is the table itself; choose another name for the model.")
    if proof and output.resolve().is_relative_to(proof.resolve()):
        raise InputError(f"{output} lies in the folder for the proof; choose another place for one of them.")
    require_free_file(output, force)


def command(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="CSV, a workbook, Parquet, .npy or .npz.")],
    target: Annotated[list[str] | None, typer.Option(help="Columns to predict; else the last.")] = None,
    inputs: Annotated[list[str] | None, typer.Option(help="Input columns; else all the others.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="The file for the model.")] = None,
    box: Annotated[
        str | None, typer.Option(help="The model's box, as in x=0:5; else the table's range.")
    ] = None,
    extrapolate: options.Extrapolate = False,
    classify: Annotated[bool, typer.Option("--classify", help="Take the target's values as labels.")] = False,
    monotone: Annotated[
        list[str] | None, typer.Option(help="A trend to keep and prove, as x or x=decreasing; repeatable.")
    ] = None,
    region: Annotated[list[str] | None, _option(_GATES, "Constraints on the inputs; repeatable.")] = None,
    variant: Annotated[str | None, _option(_GATES, "additive, multiplicative or agnostic (default).")] = None,
    kappa: Annotated[float | None, _option(_GATES, "The sharpness, inf for hard; else chosen.")] = None,
    alpha: Annotated[float, _option(_GATES, "α of the R-functions.")] = 0.0,
    width: Annotated[str | None, _option(_FIT, "Nodes in each layer, as 2,5,1; else chosen.")] = None,
    grid: Annotated[str | None, _option(_FIT, "Intervals of an edge, as 10 or 3,5,10; else chosen.")] = None,
    rmse: Annotated[float | None, _option(_FIT, "Stop at this validation RMSE.")] = None,
    starts: Annotated[int | None, _option(_FIT, "Random starts; else up to 8.")] = None,
    test: Annotated[Path | None, _option(_FIT, "A table to test on, in place of held-out rows.")] = None,
    test_share: Annotated[float, _option(_FIT, "Rows held out to test on.")] = Settings.test_share,
    validation_share: Annotated[float, _option(_FIT, "Rows that judge choices.")] = Settings.validation_share,
    prune: Annotated[bool, _option(_SIMPLER, "Remove the nodes and edges not needed.", "--prune")] = False,
    snap: Annotated[bool, _option(_SIMPLER, "Prune, find a formula, prove its distance.", "--snap")] = False,
    proof: Annotated[Path | None, _option(_SIMPLER, "Snap, and keep the proof in this folder.")] = None,
    timeout: options.Timeout = Settings.timeout,
    seed: options.Seed = 0,
    force: options.Force = False,
    as_json: options.AsJson = False,
) -> None:
    """Train a KAN on a table or, with a region, a GRS-KAN."""
    _reserve(output, proof, [data, test], force)
    with progress_bar() as progress:
        result = train(
            data,
            target,
            inputs=inputs,
            region=region,
            alpha=alpha,
            test=test,
            box=box,
            extrapolate=extrapolate,
            progress=progress,
            width=width,
            variant=variant and variant.lower(),
            kappa=kappa,
            grid=grid,
            rmse=rmse,
            starts=starts,
            monotone=monotone,
            classify=classify,
            prune=prune,
            snap=snap or proof is not None,
            validation_share=validation_share,
            test_share=test_share,
            seed=seed,
            timeout=timeout,
        )
    lines = list(_lines(result))
    if not result.learned:
        lines.append(("saved", "nothing, since the model is of no use"))
        finish(result.to_json() | {"verdict": "undecided"}, lines, as_json)
    if output is not None:
        result.save(output, force)
    lines.append(("saved", str(output or "nothing; pass -o FILE to keep the model")))
    if result.formula and result.formula.distance is not None:
        lines += options.saved(result.formula.distance, proof, force)
    finish(result.to_json(), lines, as_json, None if result.trends is None else result.trends.verdict)
