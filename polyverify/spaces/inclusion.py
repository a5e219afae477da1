"""Proving that a set of inputs lies in the design space, or finding a point of it that does not."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.space.claim import Inclusion, subconditions
from polyverify.claim_shapes import Conditions
from polyverify.proving.domains import DomainProver
from polyverify.search.bisection import Problem, bisect
from polyverify.search.branch_and_bound import Limits
from polyverify.search.preparation import Prepared
from polyverify.search.prover import Aims, Proved
from polyverify.spaces.specification import MOST_PAVED_INPUTS, ScaledSpecification

_ATTEMPT_WORK = 4.0  # nominal seconds: a set that needs more is better made a little smaller
_HALVED_BOXES = 30_000  # tuned: after so many, the Lagrangian rule gets its turn
_ROOM = 1e-9  # in the parts' units, for a checker on another machine, whose last bits may differ
_ROUGHLY = 0.03  # in the parts' units: how closely the worst point of a set that fails is located


@dataclass(frozen=True)
class InclusionAttempt:
    """The `proof` for the checker, if there is one, and the worst points that were seen."""

    proof: Json | None
    suspects: Floats
    timed_out: bool = False


def _by_halving(prepared: Prepared, aims: Aims, limits: Limits) -> Proved:
    """One tree of Taylor models for all the quantities. With few inputs that is quickest, and compiles nothing."""
    quantities = list(aims.quantities.values())

    def bound(boxes: Interval) -> tuple[Floats, None]:
        return aims.domain.upper_bounds(prepared.program.run(boxes), quantities), None

    problem = Problem(bound, lambda lo, hi, _: aims.record.explore(lo, hi, False), aims.goals, aims.units)
    outcome = bisect(prepared, problem, replace(limits, boxes=_HALVED_BOXES))
    trees = [{"proves": list(aims.quantities), "tree": outcome.tree}]
    return Proved(outcome.uppers, trees, outcome.timed_out, check_seconds=outcome.check_seconds)


class InclusionProver:
    """It adds up the `check_seconds` that its proofs will take, and notes whether an attempt `timed_out`."""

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
        nodes = [own.node for own in subconditions(specification.conditions[-len(wanted) :])]
        if way:
            shown = [place for place, node in enumerate(nodes) if node in way]
        else:
            shown = [
                place
                for place, part in enumerate(subconditions(inclusion.wanted))
                if part in inclusion.unsettled
            ]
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

        aims = Aims(setting.domain, quantities, record, goals, units)
        limits = limits.sooner(prepared.seconds)
        if (record.best >= wanted_uppers).any() and few_inputs:
            return InclusionAttempt(None, record.at[np.isfinite(record.best)])
        proved = _by_halving(prepared, aims, limits) if few_inputs else None
        if proved is None or ((proved.uppers > wanted_uppers).any() and (record.best < wanted_uppers).all()):
            boxes = max(4096, int(prepared.boxes_for(_ATTEMPT_WORK)))
            proved = setting.prover.prove(aims, replace(limits, boxes=boxes, impatient=not given))
        self.timed_out |= proved.timed_out
        if not (proved.uppers <= wanted_uppers).all():
            return InclusionAttempt(None, record.at[np.isfinite(record.best)], proved.timed_out)
        self.check_seconds += proved.check_seconds + prepared.seconds
        return InclusionAttempt(proof | {"trees": proved.trees}, record.at)
