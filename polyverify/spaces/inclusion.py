"""Proving that a set of inputs lies in the design space, or finding a point of it that does not."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.claims.space.claim import Inclusion
from polyverify.search.branch_and_bound import Limits
from polyverify.search.preparation import FEW_INPUTS, Preparation
from polyverify.search.prover import Aims, Prover
from polyverify.search.sampling import survey
from polyverify.spaces.specification import Specification
from polyverify.verification.domains import climber_on

_COARSE_CELLS = 48  # tuned: where the Lagrangian rule does the work, the program only gives it first ranges
_ATTEMPT_WORK = 3.0  # nominal seconds: a set that needs more is better made a little smaller
_ROOM = 1e-9  # in the parts' units, for a checker on another machine, whose last bits may differ
_ROUGHLY = 0.03  # in the parts' units: how closely the worst point of a set that fails is located


@dataclass(frozen=True)
class Attempt:
    """The `proof` for the checker, if there is one. Else `suspects` are the worst points that were seen."""

    proof: Json | None
    suspects: Floats


@dataclass
class InclusionProver:
    """It adds up the `check_seconds` that its proofs will take, and notes whether an attempt `timed_out`."""

    specification: Specification
    check_seconds: float = 0.0
    timed_out: bool = False
    _rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def attempt(
        self, box: Floats, given: Sequence[Json], wanted: Sequence[Json], known: Floats, limits: Limits
    ) -> Attempt:
        """Try to prove that the points of a box which meet `given` meet `wanted`, the specification's last parts.

        `known` are points of that set, from which the search for a failure starts too.
        """
        model, units = self.specification.original, self.specification.units[-len(wanted) :]
        inclusion = Inclusion(model.content, box.tolist(), given, wanted)
        points = np.vstack([np.clip(known, *box.T), survey([model], box, self._rng)[-1000:]])
        preparation = Preparation([model], box, points, stated=inclusion.stated)
        prepared = preparation.build(
            finest=None if self.specification.dimension <= FEW_INPUTS else _COARSE_CELLS
        )
        inequalities = inclusion.inequalities(prepared.program)
        if not inequalities:
            return Attempt({"choices": prepared.choices, "trees": []}, points[:0])
        quantities = {name: own.quantity for name, own in inequalities.items()}
        units = units[[int(name.split()[-1]) for name in quantities]]
        record = climber_on(preparation, prepared, list(quantities.values()), points)

        def goals() -> Floats:
            fails = record.best >= -_ROOM * units
            if fails.any():
                return np.where(fails, 2 * record.best + _ROUGHLY * units, np.inf)
            return -_ROOM * units

        aims = Aims(inclusion.stated.on(prepared.program), quantities, record, goals, units)
        effort = replace(limits, boxes=max(4096, int(prepared.boxes_for(_ATTEMPT_WORK))), impatient=True)
        proved = Prover(prepared).prove(aims, effort.sooner(prepared.seconds))
        self.timed_out |= proved.timed_out
        if not (proved.uppers <= -_ROOM * units).all():
            return Attempt(None, record.at[np.isfinite(record.best)])
        self.check_seconds += proved.check_seconds + prepared.seconds
        return Attempt({"choices": prepared.choices, "trees": proved.trees}, record.at)
