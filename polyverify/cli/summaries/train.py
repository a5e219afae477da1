"""What `polyverify train` prints. Its result is a model, and no bundle."""

import math

from polyverify.cli.terminal import Lines
from polyverify.digits import above, below, exact, point_text
from polyverify.model.boxes import box_text
from polyverify.training.result import MEASURED_ROWS, Symbolic, Trained


def _formula_lines(formula: Symbolic) -> Lines:
    """The formulas that snapping found, with their test error and their proved distance from the network."""
    for name, expression in zip(formula.model.output_names, formula.expressions, strict=True):
        yield "formula", f"{name} = {expression}"
    if formula.test_rmse is not None:
        yield "its RMSE", f"{formula.test_rmse:.3g} on the test rows"
    if (distance := formula.distance) is not None:
        bound = above(distance.bound)
        yield "distance", f"at most {bound} from the network, proved for every input in the box"
        yield "witness", f"{below(distance.witness.value)} at {point_text(distance.witness.x)}"


def _error_lines(result: Trained, measured: str) -> Lines:
    """A regression's errors. `measured` says on how many training rows."""
    yield "train RMSE", f"{result.train_rmse:.3g} on {measured} rows"
    if result.cross_validated:
        yield "held-out RMSE", f"{result.validation_rmse:.3g} by cross-validation"
    if result.test_rmse is not None:
        each = ", ".join(f"{value:.3g}" for value in result.test_rmse_by_output)
        by_output = f"; by output {each}" if len(result.model.outputs) > 1 else ""
        yield "test RMSE", f"{result.test_rmse:.3g} on {result.rows['test']} unseen rows{by_output}"


def _class_lines(result: Trained, measured: str) -> Lines:
    """How a classifier's outputs are read, and its accuracy. `measured` says on how many training rows."""
    if len(result.classes) == 2:
        negative, positive = result.classes
        yield "classes", f"{positive} where the output, a logit, is above 0; else {negative}"
    else:
        yield "classes", f"{', '.join(result.classes)}: the one with the largest output, a logit"
    yield "train accuracy", f"{result.train_accuracy:.1%} of {measured} rows"
    if result.test_accuracy is not None:
        yield "test accuracy", f"{result.test_accuracy:.1%} of {result.rows['test']} unseen rows"


def training_lines(result: Trained) -> Lines:
    """The model, how well it fits, and any gates, trends, diagnosis and formulas."""
    model = result.model
    shapes = " + ".join(str(list(widths)) for widths in result.widths)
    kind = result.variant if result.regions else result.kind
    yield "model", f"{kind}, widths {shapes}, grid {result.grid}, {model.numbers} numbers"
    yield "predicts", f"{', '.join(model.output_names)} from {', '.join(model.input_names)}"
    for place, (region, kappa) in enumerate(zip(result.regions, result.kappas, strict=True)):
        label = result.formula.gates[place] if result.formula else "gate"
        yield label, f"{region}, {'hard' if kappa == math.inf else f'κ = {exact(kappa)}'}"
    known = result.rows["train"] + result.rows["validation"]
    measured = f"{MEASURED_ROWS} of the {known}" if known > MEASURED_ROWS else str(known)
    if result.classes:
        yield from _class_lines(result, measured)
    else:
        yield from _error_lines(result, measured)
    if result.trends is not None:
        for entry in result.trends.requirements:
            yield "trend", f"{entry.text}: {entry.verdict} on the whole box"
    for part in result.structure:
        subject = f" for {part.output} in {part.region}" if len(result.structure) > 1 else ""
        yield "diagnosis", part.kind + subject
        yield "", f"jump {part.jump_mean:.4g} (SD {part.jump_sd:.3g}), RMS outside {part.rms_outside:.3g}"
        yield "weights", f"KAN {part.w_kan:.3g}, additive {part.w_add:.3g}, multiplicative {part.w_mul:.3g}"
    if result.formula:
        yield from _formula_lines(result.formula)
    if result.timed_out and result.learned:
        yield "note", "The time-out cut training short; a longer --timeout may fit better."
    yield from (("note", remark) for remark in result.remarks)
    assert model.box is not None
    yield "box", box_text(model.box, model.input_names)
    yield from (("assumed", text) for text in model.origin.assumptions)
