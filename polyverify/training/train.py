"""`train`: a KAN or a GRS-KAN from a table (docs/training.md)."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

import polyverify
from polyverify.arrays import Floats
from polyverify.errors import InputError
from polyverify.model import Model
from polyverify.model.boxes import BoxLike, as_box, box_text, rows_box
from polyverify.model.extrapolation import extrapolation_remarks
from polyverify.progress import Deadline, Progress, silent
from polyverify.results import ProofError
from polyverify.training.assembly import assemble
from polyverify.training.columns import Data, Names, Regions, read_examples, read_regions, read_test_examples
from polyverify.training.dataset import Dataset, Examples, prepare, rms
from polyverify.training.labels import accuracy
from polyverify.training.losses import probabilities
from polyverify.training.network import GatedNetwork
from polyverify.training.pruning import edge_scores
from polyverify.training.record import recorded
from polyverify.training.result import MEASURED_ROWS, Symbolic, Trained
from polyverify.training.selection import Selection
from polyverify.training.settings import Settings
from polyverify.training.trainer import fit_network
from polyverify.training.trends import prove_trends, read_trends

_LEAST_PROOF_SECONDS = 2.0
_LEAST_JUDGES = 50  # fewer test rows can make a fair model look useless by chance
_USELESS = 0.99  # the mean square error, as a share of that of a constant
_UNTRAINED = 0.9  # a random start that the time-out left as it was can reach this share by luck


def _predictions(outputs: Floats, examples: Examples) -> Floats:
    """What compares with the targets: the outputs, or a classifier's probabilities."""
    return probabilities(outputs.T).T if examples.classes else outputs


def _errors(model: Model, examples: Examples) -> Floats:
    """Prediction minus target for each row and output, in the targets' units."""
    return _predictions(model(examples.x), examples) - examples.y


def _finite_rms(errors: Floats) -> float | None:
    """The RMS of the test errors. None without any, or if the model is undefined on a row, as a formula can be."""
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
    untrained = Model(len(names), layers=(), outputs=(0,), input_names=names, rows=ranges.T)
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


def _has_learned(model: Model, data: Dataset, timed_out: bool) -> bool:
    """Whether the model beats the targets' mean: on the test rows, or if those are few, on its own."""
    inside = (np.clip(data.test.x, *rows_box(data.known.x).T) == data.test.x).all(axis=1)
    judges = data.test[np.flatnonzero(inside)] if inside.sum() >= _LEAST_JUDGES else data.known
    judges = judges[: MEASURED_ROWS // 10]
    varies = np.ptp(data.known.y, axis=0) > 1e-13 * np.abs(data.known.y).max(axis=0)
    of_model = rms((_errors(model, judges) / data.units.scale)[:, varies])
    of_mean = rms(((judges.y - data.known.y.mean(axis=0)) / data.units.scale)[:, varies])
    return of_model**2 <= (_UNTRAINED if timed_out else _USELESS) * of_mean**2


def _symbolic(
    network: GatedNetwork, model: Model, data: Dataset, deadline: Deadline, progress: Progress
) -> tuple[Symbolic | None, list[str]]:
    """The formula, and remarks on what fell short. Nothing here may cost the user the trained model."""
    from polyverify.training.snapping import NoFormula, snap

    progress("Snapping to a formula", 0.9)
    try:
        expressions, gates, formula = snap(network, data, deadline.share(0.5))
    except (NoFormula, InputError) as reason:
        return None, [f"No formula: {str(reason).removesuffix('.')}."]
    found = Symbolic(expressions, gates, formula, _finite_rms(_errors(formula, data.test)), None)
    progress("Proving the formula's distance", 0.95)
    try:
        distance = polyverify.certify(model, formula, timeout=max(deadline.left, _LEAST_PROOF_SECONDS))
    except (InputError, ProofError) as error:
        return found, [f"The formula's distance is not proved. {error}"]
    return replace(found, distance=distance), []


def _require_compatible(settings: Settings, examples: Examples, has_regions: bool) -> None:
    """Refuse options that cannot go together."""
    if not has_regions and (settings.variant or settings.kappa):
        raise InputError("A variant or a κ needs a region; pass --region, or leave them out.")
    if has_regions and settings.monotone:
        raise InputError("A gate may jump against a trend; leave out --monotone or --region.")
    if examples.classes and (has_regions or settings.snap or settings.rmse is not None):
        raise InputError("A classifier takes no --region, --snap, --proof or --rmse; leave them out.")


def _measured(model: Model, chosen: Selection, data: Dataset, settings: Settings) -> Trained:
    """The result with its errors, before any formula or proof."""
    network = chosen.network
    units = data.units
    known = data.known[:MEASURED_ROWS]
    test_errors = _errors(model, data.test)
    test_rmse = _finite_rms(test_errors)
    if known.classes:
        held_out_errors = probabilities(units.scale[:, None] * chosen.scores) - chosen.held_out.y
    else:
        held_out_errors = units.scale[:, None] * (chosen.scores - chosen.held_out.y)
    validation_count = len(data.rows) - data.training_count
    return Trained(
        model=model,
        variant=settings.variant or "plain",
        widths=tuple(tuple(branch.kan.widths) for branch in network.branches),
        grid=chosen.grid,
        regions=tuple(map(str, data.regions)),
        kappas=tuple(network.kappas.tolist()),
        rows={"train": data.training_count, "validation": validation_count, "test": len(test_errors)},
        train_rmse=rms(_errors(model, known)),
        validation_rmse=rms(held_out_errors),
        test_rmse=test_rmse,
        test_rmse_by_output=tuple(map(rms, test_errors.T)) if test_rmse is not None else (),
        edge_scores=tuple(edge_scores(network, data.rows)),
        structure=chosen.structure,
        timed_out=chosen.timed_out,
        learned=_has_learned(model, data, chosen.timed_out),
        kind=chosen.kind,
        cross_validated=chosen.is_cross_validated,
        classes=known.classes,
        train_accuracy=accuracy(model(known.x), known.y) if known.classes else None,
        test_accuracy=accuracy(model(data.test.x), data.test.y) if known.classes else None,
    )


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
    width: str | Sequence[int] | None = None,
    variant: str | None = None,
    kappa: float | None = None,
    grid: str | int | Sequence[int] | None = None,
    rmse: float | None = None,
    starts: int | None = None,
    monotone: str | Sequence[str] | None = None,
    classify: bool = False,
    prune: bool = False,
    snap: bool = False,
    validation_share: float = Settings.validation_share,
    test_share: float = Settings.test_share,
    seed: int = Settings.seed,
    timeout: float = Settings.timeout,
    progress: Progress = silent,
) -> Trained:
    """Train a KAN on a table or, with a region, a GRS-KAN.

    Parameters
    ----------
    data
        A file, a mapping or data frame of columns, or a pair of arrays (x, y).
    target
        The columns to predict. By default the last, not counting notes, ids and dates.
    inputs
        The columns to predict from. By default all the other columns of measurements.
    region
        Constraints on the inputs, as text or a `Region`, or a list of them. The target may jump at their edge.
    alpha
        The α of the regions' R-functions, in (-1, 1].
    test
        Rows that only measure the result, given like `data`.
    box
        The box that the model is meant for. By default the range of the data.
    extrapolate
        Accept a box that lies mostly outside that range.
    width
        The nodes in each layer, the inputs and outputs included. By default the data choose the size.
    variant
        How regions act: "additive", "multiplicative" or, by default, "agnostic", which finds out.
    kappa
        The gates' sharpness; `math.inf` is the hard gate. By default the data choose it.
    grid
        The numbers of intervals that an edge may have.
    rmse
        Stop at this validation error. By default it is 1e-5 of the target's spread.
    starts
        The number of random starts. By default 8, and fewer for large networks.
    monotone
        Trends to keep and prove, such as "dose" or "price=decreasing".
    classify
        Take the target's values as labels. A target of text always is.
    prune
        Remove the nodes and edges that the validation error can do without.
    snap
        Prune, then find a formula and prove its distance from the network.
    validation_share
        The share of the rows, after the test rows, that judges starts, grids, gates and pruning.
    test_share
        The share of the rows to test on, if `test` is not given.
    seed
        On one machine a seed gives one model, unless the time-out cuts in.
    timeout
        In seconds. When it passes, the best model so far is kept.
    progress
        Is told what is happening, and the share that is done.

    Returns
    -------
    Trained
        The model, and its errors as measured on rows.

    Examples
    --------
    >>> import numpy as np
    >>> from polyverify import train
    >>> x = np.linspace(0, 1, 200)
    >>> result = train({"x": x, "y": 3 * x + 1})
    >>> result.kind, result.model([[0.5]]).round(3).tolist()
    ('linear', [[2.5]])
    """
    settings = Settings(
        width=width,
        variant=variant,
        kappa=kappa,
        grid=grid,
        rmse=rmse,
        starts=starts,
        monotone=monotone,
        classify=classify,
        prune=prune,
        snap=snap,
        validation_share=validation_share,
        test_share=test_share,
        seed=seed,
        timeout=timeout,
    )
    began = time.monotonic()
    examples, remarks = read_examples(data, target, inputs, settings.classify)
    sides, box_remarks = _chosen_box(box, examples, extrapolate)
    remarks += box_remarks
    held = None if test is None else read_test_examples(test, examples)
    regions = read_regions(region, examples.input_names, alpha)
    _require_compatible(settings, examples, bool(regions))
    if regions and not settings.variant:
        settings = replace(settings, variant="agnostic")
    trends = read_trends(settings.monotone, examples)
    dataset = prepare(examples, held, regions, settings, sides, trends)
    # Reading counts towards the time-out, but may not take more than half of it from the training.
    deadline = Deadline.after(max(settings.timeout - (time.monotonic() - began), settings.timeout / 2))
    has_proof = settings.snap or trends is not None
    # One thread is faster on these small matrices, and makes a seed give one model on any number of cores.
    with threadpool_limits(1):
        chosen = fit_network(dataset, settings, deadline.share(0.7 if has_proof else 1), progress)
        network = chosen.network
        result = _measured(assemble(network, dataset), chosen, dataset, settings)
        options: dict[str, object] = {"region": "; ".join(result.regions), "alpha": alpha}
        result = replace(result, model=recorded(result, examples, held, settings, options))
        if not result.learned:
            remedy = "raise --timeout" if chosen.timed_out else "check --target, --inputs and --width"
            remarks.append(f"The model predicts no better than a constant; {remedy}.")
            return replace(result, remarks=tuple(remarks))
        if trends is not None:
            progress("Proving the trends", 0.9)
            seconds = max(deadline.left / (1 + settings.snap), _LEAST_PROOF_SECONDS)
            result = replace(result, trends=prove_trends(result.model, trends, seconds))
        if settings.snap:
            formula, formula_remarks = _symbolic(network, result.model, dataset, deadline, progress)
            result = replace(result, formula=formula)
            remarks += formula_remarks
    return replace(result, remarks=tuple(remarks))
