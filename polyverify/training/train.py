"""`train`: a KAN or a GRS-KAN from a table (docs/training.md)."""

import time
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from polyverify.arrays import Floats
from polyverify.errors import InputError
from polyverify.model import Graph, Model
from polyverify.model.boxes import BoxLike, as_box, box_text, rows_box
from polyverify.progress import Deadline, Progress, silent
from polyverify.results import ProofError
from polyverify.training.assembly import assemble
from polyverify.training.columns import Data, Names, Regions, read_examples, read_regions
from polyverify.training.dataset import Dataset, Examples, prepare, rms
from polyverify.training.network import GatedNetwork
from polyverify.training.pruning import edge_scores
from polyverify.training.result import MEASURED_ROWS, EdgeScore, Symbolic, Trained
from polyverify.training.settings import Settings
from polyverify.training.trainer import fit_network
from polyverify.verification.extrapolation import extrapolation_remarks

_LEAST_PROOF_SECONDS = 2.0
_LEAST_JUDGES = 50  # fewer test rows can make a fair model look useless by chance
_USELESS = 0.99  # the mean square error, as a share of that of a constant


def _errors(model: Model, examples: Examples) -> Floats:
    return model(examples.x) - examples.y


def _finite_rms(errors: Floats) -> float | None:
    """None without test rows, or if the model is undefined on one, as a formula can be outside the box."""
    return rms(errors) if errors.size and np.isfinite(errors).all() else None


def _chosen_box(
    box: BoxLike | None, examples: Examples, extrapolate: bool
) -> tuple[Floats | None, list[str]]:
    """The box that the user wants the model to have, and a remark if it reaches well past the rows."""
    if box is None or not len(examples.x):
        return None, []
    names = examples.input_names
    ranges = rows_box(examples.x)
    sides = as_box(box, names, ranges)
    graph = Graph(len(names))
    untrained = graph.model(graph.inputs, input_names=names, rows=ranges.T)
    try:
        remarks = extrapolation_remarks(sides, untrained, extrapolate)
    except InputError:
        raise InputError(
            f"The box lies mostly outside the table's range, {box_text(ranges, names)}; "
            "give a nearer box, add rows or pass --extrapolate."
        ) from None
    for name, (lo, hi), side in zip(names, ranges, sides, strict=True):
        if lo == hi and (side != lo).any():
            remarks.append(f"{name} is constant in the table, so the model ignores it all over the box.")
    return sides, remarks


def _has_learned(model: Model, data: Dataset) -> bool:
    """Whether the model beats the targets' mean: on the test rows, or if those are few, on its own."""
    inside = (np.clip(data.test.x, *rows_box(data.known.x).T) == data.test.x).all(axis=1)
    judges = data.test[np.flatnonzero(inside)] if inside.sum() >= _LEAST_JUDGES else data.known
    judges = judges[: MEASURED_ROWS // 10]
    varies = np.ptp(data.known.y, axis=0) > 1e-13 * np.abs(data.known.y).max(axis=0)
    of_model = rms((_errors(model, judges) / data.units.scale)[:, varies])
    of_mean = rms(((judges.y - data.known.y.mean(axis=0)) / data.units.scale)[:, varies])
    return of_model**2 <= _USELESS * of_mean**2


def _symbolic(
    network: GatedNetwork, model: Model, data: Dataset, deadline: Deadline, progress: Progress
) -> tuple[Symbolic | None, list[str]]:
    """The formula, and remarks on what fell short. Nothing here may cost the user the trained model."""
    from polyverify.training.snapping import NoFormula, snap
    from polyverify.verification.certify import certify

    progress("Snapping to a formula", 0.9)
    try:
        expressions, gates, formula = snap(network, data, deadline.share(0.5))
    except NoFormula as reason:
        return None, [f"No formula: {reason}."]
    found = Symbolic(expressions, gates, formula, _finite_rms(_errors(formula, data.test)), None)
    progress("Proving the formula's distance", 0.95)
    try:
        distance = certify(model, formula, timeout=max(deadline.left, _LEAST_PROOF_SECONDS))
    except (InputError, ProofError) as error:
        return found, [f"The formula's distance is not proved. {error}"]
    return replace(found, distance=distance), []


def train(
    data: Data,
    target: Names = None,
    *,
    inputs: Names = None,
    region: Regions = None,
    alpha: float = 0.0,
    test: Data = None,
    box: BoxLike | None = None,
    extrapolate: bool = False,
    progress: Progress = silent,
    **choices: Any,
) -> Trained:
    """Fit the `target` columns, by default the last, to the `inputs`, by default all the others.

    `data` and `test` are each a file, a mapping or data frame of columns, or a pair of arrays (x, y).
    `box` is the box that the model is meant for, by default the range of the data.
    `choices` are the fields of `Settings`: width, variant, kappa, grid, rmse, starts, prune, snap,
    validation_share, test_share, seed and timeout.
    """
    settings = Settings(**choices)
    began = time.monotonic()
    examples, remarks = read_examples(data, target, inputs)
    sides, box_remarks = _chosen_box(box, examples, extrapolate)
    remarks += box_remarks
    held = None if test is None else read_examples(test, examples.output_names, examples.input_names)[0]
    regions = read_regions(region, examples.input_names, alpha)
    if not regions and (settings.variant or settings.kappa):
        raise InputError("A variant or a κ needs a region; pass --region, or leave them out.")
    if regions and not settings.variant:
        settings = replace(settings, variant="agnostic")
    dataset = prepare(examples, held, regions, settings, sides)
    # Reading counts towards the time-out, but may not take more than half of it from the training.
    deadline = Deadline.after(max(settings.timeout - (time.monotonic() - began), settings.timeout / 2))
    formula = None
    # One thread is faster on these small matrices, and makes a seed give one model on any number of cores.
    with threadpool_limits(1):
        outcome = fit_network(dataset, settings, deadline.share(0.7 if settings.snap else 1), progress)
        network, model = outcome.network, assemble(outcome.network, dataset)
        learned = _has_learned(model, dataset)
        if settings.snap and learned:
            formula, formula_remarks = _symbolic(network, model, dataset, deadline, progress)
            remarks += formula_remarks
    if not learned:
        remedy = "raise --timeout" if outcome.timed_out else "check --target, --inputs and --width"
        remarks.append(f"The model predicts no better than a constant; {remedy}.")
    validation = dataset.rows[dataset.training_count :]
    test_errors = _errors(model, dataset.test)
    test_rmse = _finite_rms(test_errors)
    return Trained(
        model=model,
        variant=settings.variant or "plain",
        widths=tuple(tuple(branch.kan.widths) for branch in network.branches),
        grid=outcome.grid,
        regions=tuple(map(str, regions)),
        kappas=tuple(network.kappas.tolist()),
        rows={"train": dataset.training_count, "validation": len(validation), "test": len(test_errors)},
        train_rmse=rms(_errors(model, dataset.known[:MEASURED_ROWS])),
        validation_rmse=rms(
            outcome.validated.errors(validation[:MEASURED_ROWS]) * dataset.units.scale[:, None]
        ),
        test_rmse=test_rmse,
        test_rmse_by_output=tuple(map(rms, test_errors.T)) if test_rmse is not None else (),
        edge_scores=tuple(EdgeScore(**asdict(part)) for part in edge_scores(network, dataset.rows)),
        structure=outcome.structure,
        formula=formula,
        remarks=tuple(remarks),
        timed_out=outcome.timed_out,
        learned=learned,
    )
