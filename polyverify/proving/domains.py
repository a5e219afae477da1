"""A box with conditions, as the checker reads it and as the searches for witnesses see it."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from polyverify.arrays import Bools, Floats
from polyverify.checker.bounds.quantity import Quantity
from polyverify.checker.network.graph import Network
from polyverify.checker.proof.inequality import Domain, Inequality, verify_inequalities
from polyverify.checker.proof.stated_domain import StatedDomain
from polyverify.errors import InputError
from polyverify.model import Model
from polyverify.model.boxes import rows_inside
from polyverify.model.conditioned_box import spread_inside
from polyverify.model.conditions import Condition
from polyverify.model.stored_conditions import stored_conditions
from polyverify.search.branch_and_bound import Limits
from polyverify.search.measure import Measure
from polyverify.search.preparation import Preparation, Prepared
from polyverify.search.prover import Aims, Prover
from polyverify.search.witness import Climber


class EmptyDomain(InputError):
    """No input was found that meets some conditions. It may be `proved` that there is none."""

    def __init__(self, message: str, proved: bool = False) -> None:
        super().__init__(message)
        self.proved = proved


def stated_domain(model: Model, box: Floats, where: Condition | None) -> StatedDomain:
    claim = {"box": box.tolist(), "where": None if where is None else stored_conditions(where)}
    return StatedDomain(claim, Network(model.content))


def climber_on(
    preparation: Preparation, prepared: Prepared, quantities: Sequence[Quantity], points: Floats
) -> Climber:
    """The search for witnesses of some quantities within the stated domain."""
    assert preparation.stated is not None
    conditions = preparation.stated.on(prepared.program).conditions
    measure = Measure.of(preparation.models, prepared.program, [*quantities, *conditions])
    return Climber(measure, preparation.box, points, preparation.clearances)


def meeting_conditions(preparation: Preparation, points: Floats, kept: Sequence[bool] | None = None) -> Bools:
    """Which points lie clearly inside the stated domain, or inside that of the conditions that are `kept`."""
    assert preparation.stated is not None
    if not preparation.stated.where:
        return np.ones(len(points), dtype=bool)
    values = preparation.models[0].evaluate(points, [own.node for own in preparation.stated.where])
    return np.asarray(
        (values <= -preparation.clearances)[:, slice(None) if kept is None else kept].all(axis=1)
    )


def require_defined(what: str, points: Floats, values: Floats) -> None:
    """Nothing can be proved of a comparison where it has no value. `values` has a row for each point."""
    if len(undefined := points[~np.isfinite(values).all(axis=1)]):
        raise InputError(
            f"{what} has no value at the input {undefined[0].tolist()[:12]}; keep clear of it with --box or "
            "--where, or write it without the root, logarithm or division."
        )


def points_inside(
    preparation: Preparation, prover: Prover, limits: Limits, known: Floats | None = None
) -> Floats:
    """The preparation's sample, moved into the stated domain. An empty domain is an error.

    If neither the sample nor the `known` points have one inside, the conditions are taken one by one: each is made
    as small as it will go, on the part of the box that meets those before it.
    """
    assert preparation.stated is not None
    if not preparation.stated.where:
        return preparation.points
    program, points = prover.prepared.program, preparation.points
    if known is not None:
        points = np.vstack([points, rows_inside(known, preparation.box)])
    conditions = preparation.stated.on(program).conditions
    clearances = preparation.clearances
    values = preparation.models[0].evaluate(points, [own.node for own in preparation.stated.where])
    kept = ~(values > 0).any(axis=1)  # one condition may keep another from its pole
    require_defined("A condition", points[kept], values[kept])
    spreads = np.ptp(np.nan_to_num(values, posinf=0, neginf=0), axis=0)
    for place, condition in enumerate(conditions):
        if (values <= -clearances)[:, : place + 1].all(axis=1).any():
            continue
        measure = Measure.of(preparation.models, program, [-condition, *conditions[:place]])
        record = Climber(measure, preparation.box, points, clearances[:place])
        domain = Domain(program, program.box, conditions[:place])
        _find_or_refuse(prover, domain, -condition, record, clearances[place], spreads[place], limits)
        points = np.vstack([record.at, points])
        values = preparation.models[0].evaluate(points, [own.node for own in preparation.stated.where])
    starts = points[(values <= -clearances).all(axis=1)]
    inside = partial(meeting_conditions, preparation)
    return spread_inside(
        inside, preparation.box, preparation.points, starts, np.random.default_rng(len(points))
    )


def _find_or_refuse(
    prover: Prover,
    domain: Domain,
    room: Quantity,
    record: Climber,
    clearance: float,
    spread: float,
    limits: Limits,
) -> None:
    """Search until `record` has a point at which `room` exceeds the clearance."""

    def goals() -> Floats:
        if record.best[0] >= clearance:
            return np.array([np.inf])
        # Just short of 0 if the best point is clearly outside; and never so near to it that the search cannot end.
        return np.asarray(np.maximum(0.01 * record.best, record.best + 1e-7 * spread))

    proved = prover.prove(Aims(domain, {"room": room}, record, goals, np.array([spread or 1.0])), limits)
    if record.best[0] >= clearance:
        return
    if (upper := float(proved.uppers[0])) < 0:
        with np.errstate(all="ignore"):
            verify_inequalities(domain.program, {"room": Inequality(domain, room, upper)}, proved.trees)
        raise EmptyDomain(
            "The domain is empty: it is proved that no input in the box meets the conditions; loosen them.",
            proved=True,
        )
    raise EmptyDomain(
        "No input was found that meets the conditions with any room to spare, so the domain is empty or has no "
        "inside; loosen them, or fix an input with --box in place of an equality."
    )
