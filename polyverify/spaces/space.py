"""`space`: where a model meets a specification."""

from dataclasses import asdict
from decimal import ROUND_HALF_EVEN

import numpy as np

from polyverify.arrays import Json
from polyverify.checker.arithmetic.interval import Interval, bracket
from polyverify.checker.claims.space.claim import box_share, verdict
from polyverify.claim_shapes import DesignSpaceKeys, PieceEntry, SpaceClaim, SpecificationKeys
from polyverify.errors import InputError
from polyverify.model.boxes import BoxLike
from polyverify.model.decimals import short_decimals
from polyverify.model.points import PointLike, as_point
from polyverify.model.stored_conditions import stored_conditions
from polyverify.progress import Progress, silent, staged
from polyverify.readers.load import ModelLike, load_for_proof
from polyverify.results import Bundle
from polyverify.search.branch_and_bound import Limits
from polyverify.spaces.feasibility import populate
from polyverify.spaces.inclusion import InclusionProver
from polyverify.spaces.largest_box import largest_box
from polyverify.spaces.nearest import nearest_failure
from polyverify.spaces.paving import pave
from polyverify.spaces.region import inner_region
from polyverify.spaces.result import DesignSpace, SampledShare, in_pieces
from polyverify.spaces.specification import MOST_PAVED_INPUTS, ScaledSpecification
from polyverify.statements.requirements import Expressions, Requirements, Specification, parse_where
from polyverify.statements.scope import RowsLike, Scope
from polyverify.statements.tolerances import read_gap


def _estimates(specification: ScaledSpecification, pieces: list[PieceEntry]) -> Json:
    """The notes that estimate the volume and the region's coverage, from a fresh sample that no fit has seen."""
    points = specification.uniform(specification.box, specification.sample_size)
    inside = points[specification.excess(points) <= 0]
    notes = {"estimated_volume": asdict(SampledShare.of(len(inside), len(points)))}
    if len(inside):
        covered = int(in_pieces(pieces, inside).sum())
        notes["estimated_coverage"] = asdict(SampledShare.of(covered, len(inside)))
    return notes


def _search(
    specification: ScaledSpecification, claim: SpecificationKeys, limits: Limits, progress: Progress
) -> tuple[DesignSpaceKeys, Json, Json]:
    """The rest of the claim, its proof, and the notes. Each stage leaves time for those after it, and the checker."""
    around = None if claim["around"] is None else np.array(claim["around"])
    progress("Sampling", 0)
    populate(specification, around, limits.share(0.7))
    prover = InclusionProver(specification)
    paved = specification.dimension <= MOST_PAVED_INPUTS

    def share(fraction: float) -> Limits:
        return limits.sooner(prover.check_seconds).share(fraction)

    progress("Finding the largest box", 0.1)
    safe = largest_box(prover, around, share(0.35 if paved else 0.45))
    progress("Finding the nearest failure", 0.4)
    origin = around
    if around is None and safe is not None:  # the middle of the box, with few digits
        origin = short_decimals(safe.sides.mean(axis=1), 1e-2 * np.ptp(safe.sides, axis=1), ROUND_HALF_EVEN)
    nearest = None if origin is None else nearest_failure(prover, origin, share(0.25 if paved else 0.3))
    progress("Fitting the region", 0.6)
    pieces, piece_proofs = inner_region(prover, safe, around, share(0.6 if paved else 0.85))
    paving = pave(specification, claim["gap"], share(0.9), staged(progress, "Bounding the volume"))

    least = paving.volume[0]
    if safe is not None:
        least = max(least, bracket(box_share(specification.checker.sides, Interval(*safe.sides.T)))[0])
    found: DesignSpaceKeys = {
        "volume": [least, paving.volume[1]],
        "largest_box": safe.sides.tolist() if safe else None,
        "nearest_failure": nearest.entry if nearest else None,
        "pieces": pieces,
    }
    proof = {
        "paving": paving.proof,
        "largest_box": safe and safe.proof,
        "nearest_failure": nearest and nearest.proof,
        "pieces": piece_proofs,
    }
    notes = {"timed_out": prover.timed_out or paving.timed_out, "cells": paving.cells}
    return found, proof, notes | _estimates(specification, pieces)


def space(
    model: ModelLike,
    require: "Requirements" = (),
    *,
    around: PointLike | None = None,
    box: BoxLike | None = None,
    box_from: RowsLike | None = None,
    where: "Expressions | None" = None,
    near: RowsLike | None = None,
    extrapolate: bool = False,
    as_read: bool = False,
    gap: float | str | None = None,
    timeout: float = 60,
    seed: int = 0,
    jobs: int = -1,
    progress: Progress = silent,
) -> DesignSpace:
    """Find the design space: the inputs in a box at which a model meets a specification.

    Parameters
    ----------
    model
        A model, or its file.
    require
        One or more conditions over the inputs and outputs, all of which must hold; or a VNN-LIB file.
    around
        A set point, as numbers, a mapping by name, or text. The largest box is centred on it, and the nearest
        failure is measured from it.
    box
        The inputs to consider. A model has a default.
    box_from
        A table, a frame or an array whose rows give the sides that `box` leaves out.
    where
        Conditions that confine the domain. An input outside it is not in the design space, and is no failure.
    near
        A table, a frame or an array. The domain is confined to a condition that is fitted to its rows.
    extrapolate
        Allow a box that lies mostly outside what the model has seen.
    as_read
        Accept the guesses that reading a model's file had to make.
    gap
        How far apart the bounds on the volume may be, as a share of the upper one, such as "0.1%". The result is
        undecided if they stay wider. By default a moderate effort is made, and any bounds will do.
    timeout
        In seconds. When it passes, the sets are smaller and the bounds wider, and all still hold.
    seed
        The seed of the searches.
    jobs
        Threads for the search; -1 for every core.
    progress
        Is told what is happening, and the share that is done.

    Returns
    -------
    DesignSpace
        The volume, the inner and outer sets, the largest box, the nearest failure and the region.

    Examples
    --------
    >>> from polyverify import Region, space
    >>> model = Region.implicit("1 - x**2 - y**2").model
    >>> disc = space(model, "y0 >= 0", box="-2:2")
    >>> disc.verdict, disc.volume.lower < 3.14159 / 16 < disc.volume.upper
    ('proved', True)
    >>> disc.largest_box.round(1).tolist()
    [[-0.7, 0.7], [-0.7, 0.7]]
    >>> disc.region.contains([[0.6, 0.7], [0.7, 0.8]]).tolist()
    [True, False]
    """
    limits = Limits.of(timeout, jobs)
    model = load_for_proof(model, as_read, takes_conditions=True)
    required, condition = Specification.of(require, model), parse_where(where, model)
    box = required.chosen_box(box, box_from)
    scope = Scope.of(model, box=box, box_from=box_from, extrapolate=extrapolate, near=near)
    scope = scope.confined(condition, inputs_only=True, seed=seed)
    if not np.ptp(scope.box, axis=1).any():
        raise InputError("The box fixes every input, so there is no space to find; give one of them a range.")
    asked: SpecificationKeys = {
        "box": scope.box.tolist(),
        "where": None if scope.where is None else stored_conditions(scope.where),
        "require": required.as_conditions(model),
        "gap": read_gap(gap),
        "around": None if around is None else as_point(around, "--around", model, scope.box).tolist(),
    }
    with np.errstate(all="ignore"):
        specification = ScaledSpecification(model, asked, scope.rows, seed)
        found, proof, notes = _search(specification, asked, limits, progress)
    progress("Checking", 1)
    claim: SpaceClaim = {"verdict": verdict({**asked, **found}), **asked, **found}
    return scope.noted(DesignSpace(Bundle.seal("space", claim, proof, {"model.json": model}, notes)))
