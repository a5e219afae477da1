"""Proving that a set of inputs lies in the design space, or finding a point of it that does not."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.claims.space.claim import Inclusion, subconditions
from polyverify.claim_shapes import Conditions
from polyverify.proving.domains import DomainProver
from polyverify.search.branch_and_bound import Limits
from polyverify.search.prover import Aims
from polyverify.spaces.specification import MOST_PAVED_INPUTS, ScaledSpecification

_ATTEMPT_WORK = 4.0  # nominal seconds: a set that needs more is better made a little smaller
_ROOM = 1e-9  # in the parts' units, for a checker on another machine, whose last bits may differ
_ROUGHLY = 0.03  # in the parts' units: how closely the worst point of a set that fails is located


@dataclass(frozen=True)
class InclusionAttempt:
    """The `proof` for the checker, if there is one, and the worst points that were seen."""

    proof: Json | None
    suspects: Floats
    timed_out: bool = False


class InclusionProver:
    """Proves that sets of inputs lie in a design space, for the box, the nearest failure and the region alike.

    It adds up the `check_seconds` that its proofs will take, and notes whether an attempt `timed_out`.
    """

    def __init__(self, specification: ScaledSpecification) -> None:
        self.specification = specification
        self.check_seconds = 0.0
        self.timed_out = False

    def attempt(
        self,
        box: Floats,
        given: Conditions,
        wanted: Conditions,
        known: Floats,
        limits: Limits,
        way: Collection[int] = (),
    ) -> InclusionAttempt:
        """Try to prove that the points of a box which meet `given` meet `wanted`, the specification's last parts.

        `known` are points of that set, from which the search for a failure starts too. A `way` lists the
        specification's nodes for comparisons that are to be shown in place of the whole parts.
        """
        specification, model = self.specification, self.specification.original
        inclusion = Inclusion(model.content, box.tolist(), given, wanted)
        nodes = [part.node for part in subconditions(specification.conditions[-len(wanted) :])]
        parts = subconditions(inclusion.wanted)
        is_shown = [node in way for node in nodes] if way else [part in inclusion.unsettled for part in parts]
        shown = np.flatnonzero(is_shown).tolist()
        points = np.vstack([np.clip(known, *box.T), specification.surveyed(box)[-1000:]])
        few_inputs = specification.dimension <= MOST_PAVED_INPUTS
        setting = DomainProver([model], inclusion.stated, points, coarse=not few_inputs)
        prepared = setting.prepared
        inequalities = inclusion.inequalities(setting.program, shown)
        quantities = {name: inequality.quantity for name, inequality in inequalities.items()}
        proof = {"choices": prepared.choices, "shown": shown, "trees": []}
        if not quantities:
            return InclusionAttempt(proof, points[:0])
        units = np.array([specification.units[nodes[place]] for place in shown])
        record = setting.climber(quantities)
        wanted_uppers = -_ROOM * units

        def goals() -> Floats:
            fails = record.best >= wanted_uppers
            located = np.where(fails, 2 * record.best + _ROUGHLY * units, np.inf)
            return located if fails.any() else wanted_uppers

        if few_inputs and (record.best >= wanted_uppers).any():
            return InclusionAttempt(None, record.at[np.isfinite(record.best)])
        # With few inputs, halving is quickest and compiles nothing.
        aims = Aims(setting.domain, quantities, record, goals, units, halving_first=few_inputs)
        boxes = max(4096, int(prepared.boxes_for(_ATTEMPT_WORK)))
        effort = replace(limits.sooner(prepared.seconds), boxes=boxes, impatient=not given)
        proved = setting.prover.prove(aims, effort)
        self.timed_out |= proved.timed_out
        if not (proved.uppers <= wanted_uppers).all():
            return InclusionAttempt(None, record.at[np.isfinite(record.best)], proved.timed_out)
        self.check_seconds += proved.check_seconds + prepared.seconds
        return InclusionAttempt(proof | {"trees": proved.trees}, record.at)
