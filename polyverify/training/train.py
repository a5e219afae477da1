"""`train`: a KAN or a GRS-KAN from a table (docs/training.md)."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from polyverify.arrays import Floats
from polyverify.errors import InputError
from polyverify.model import Model
from polyverify.progress import Deadline, Progress, silent
from polyverify.results import ProofError
from polyverify.training.assembly import assemble
from polyverify.training.columns import Data, Names, Regions, read_examples, read_regions
from polyverify.training.dataset import Dataset, Examples, prepare, rms
from polyverify.training.network import Network
from polyverify.training.pruning import edge_scores
from polyverify.training.result import EdgeScore, Symbolic, Trained
from polyverify.training.settings import Settings
from polyverify.training.trainer import fit_network

_LEAST_PROOF_SECONDS = 2.0


def _errors(model: Model, examples: Examples) -> Floats:
    return model(examples.x) - examples.y


def _test_rmse(model: Model, data: Dataset) -> float | None:
    """None without test rows, or if the model is undefined on one, as a formula can be outside the box."""
    errors = _errors(model, data.test)
    return rms(errors) if errors.size and np.isfinite(errors).all() else None


def _symbolic(
    network: Network, model: Model, data: Dataset, deadline: Deadline, progress: Progress
) -> tuple[Symbolic | None, list[str]]:
    """The formula, and remarks on what fell short. Nothing here may cost the user the trained model."""
    from polyverify.training.snapping import NoFormula, snap
    from polyverify.verification.certify import certify

    progress("Snapping to a formula", 0.9)
    try:
        expressions, gates, formula = snap(network, data, deadline.share(0.5))
    except NoFormula as reason:
        return None, [f"No formula: {reason}."]
    found = Symbolic(expressions, gates, formula, _test_rmse(formula, data), None)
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
    progress: Progress = silent,
    **choices: Any,
) -> Trained:
    """Fit the `target` columns, by default the last, to the `inputs`, by default all the others.

    `data` and `test` are each a file, a mapping or data frame of columns, or a pair of arrays (x, y).
    `choices` are the fields of `Settings`: width, variant, kappa, grid, rmse, starts, prune, snap,
    validation_share, test_share, seed and timeout.
    """
    settings = Settings(**choices)
    deadline = Deadline.after(settings.timeout)
    examples, unused = read_examples(data, target, inputs)
    held = None if test is None else read_examples(test, examples.output_names, examples.input_names)[0]
    regions = read_regions(region, examples.input_names, alpha)
    if not regions and (settings.variant or settings.kappa):
        raise InputError("A variant or a κ needs a region; pass --region, or leave them out.")
    if regions and not settings.variant:
        settings = replace(settings, variant="agnostic")
    dataset = prepare(examples, held, regions, settings)
    formula, remarks = None, list[str]()
    # One thread is faster on these small matrices, and makes a seed give one model on any number of cores.
    with threadpool_limits(1):
        outcome = fit_network(dataset, settings, deadline.share(0.7 if settings.snap else 1), progress)
        network, model = outcome.network, assemble(outcome.network, dataset)
        if settings.snap:
            formula, remarks = _symbolic(network, model, dataset, deadline, progress)
    if unused:
        remarks.append(f"Left out, since they hold only text: {', '.join(unused)}.")
    validation = dataset.rows[dataset.training_count :]
    tested, test_rmse = len(dataset.test.x), _test_rmse(model, dataset)
    return Trained(
        model=model,
        variant=settings.variant or "plain",
        widths=tuple(tuple(branch.kan.widths) for branch in network.branches),
        grid=outcome.grid,
        regions=tuple(map(str, regions)),
        kappas=tuple(network.kappas.tolist()),
        rows={"train": dataset.training_count, "validation": len(validation), "test": tested},
        train_rmse=rms(_errors(model, dataset.known)),
        validation_rmse=rms(outcome.validated.errors(validation) * dataset.units.scale[:, None]),
        test_rmse=test_rmse,
        test_rmse_by_output=tuple(map(rms, _errors(model, dataset.test).T)) if test_rmse is not None else (),
        edge_scores=tuple(EdgeScore(**asdict(part)) for part in edge_scores(network, dataset.rows)),
        structure=outcome.structure,
        formula=formula,
        remarks=tuple(remarks),
        timed_out=outcome.timed_out,
    )
