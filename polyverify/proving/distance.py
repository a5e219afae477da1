"""Finding the evidence for the distance between two models."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.bounds.lowering import Link
from polyverify.checker.bounds.program import Program
from polyverify.checker.bounds.quantity import backward_upper_bounds, upper_bounds
from polyverify.checker.claims.distance import differences, distances_at, verdict
from polyverify.claim_shapes import DistanceClaim, DomainKeys, ProposedClaim
from polyverify.model import Model
from polyverify.model.conditions import Condition, all_of
from polyverify.progress import Progress, silent
from polyverify.proving.domains import DomainProver, stated_domain, stored_domain
from polyverify.results import Result, Witness, typed_claim
from polyverify.search.branch_and_bound import Limits, claimable
from polyverify.search.pairing import guess_links
from polyverify.search.preparation import MOST_VARIABLES
from polyverify.search.prover import Aims, Proved
from polyverify.search.sampling import survey

_SLACK = 1e-6  # of a bound: room for a checker on another machine, where a small difference rounds otherwise
_FLOOR = 1e-6  # of the outputs' span: a distance below it is as good as none, whatever its witness


class Distance(Result):
    """A proved bound on the largest output difference of two models, and an input that comes near it."""

    _claim = typed_claim(DistanceClaim)

    @property
    def bound(self) -> float:
        """No output differs by more than this, anywhere in the domain."""
        return self._claim["bound"]

    @property
    def bounds(self) -> tuple[float, ...]:
        """The bound for each output."""
        return tuple(self._claim["bounds"])

    @property
    def witness(self) -> Witness:
        """An input at which the models differ by at least its `value`."""
        witness = self._claim["witness"]
        return Witness(tuple(witness["x"]), witness["value"])

    @property
    def box(self) -> Floats:
        """The box of the claim, in shape (inputs, 2)."""
        return np.array(self._claim["box"])


@dataclass(frozen=True)
class Proposal:
    """What the checker will be given. `check_seconds` is an estimate, and `effort` counts as `Limits.boxes` does."""

    claim: ProposedClaim
    proof: Json
    notes: Json
    check_seconds: float
    effort: float = 0.0

    @property
    def holds(self) -> bool:
        """Whether the claim's verdict is `proved`, which the checker has yet to confirm."""
        return self.claim["verdict"] == "proved"


def with_verdict(claim: ProposedClaim) -> ProposedClaim:
    """The claim with the verdict that the checker derives from its other keys."""
    return claim | {"verdict": verdict(dict(claim))}


def distance_claim(
    domain: DomainKeys, bounds: Floats, eps: Floats | None, points: Floats, shown: Floats, units: Floats
) -> ProposedClaim:
    """The claim of some bounds. Its witness is the point whose proved distance, `shown` (outputs, n), is most units."""
    output, place = map(int, np.unravel_index((shown / units[:, None]).argmax(), shown.shape))
    value = float(shown[output, place] * (1 - 1e-12))
    claim: ProposedClaim = {
        "verdict": "undecided",
        "bound": float(bounds.max()),
        "bounds": bounds.tolist(),
        "eps": None if eps is None else eps.tolist(),
        "box": domain["box"],
        "witness": {"x": points[place].tolist(), "output": output, "value": value},
    }
    if where := domain.get("where"):
        claim["where"] = where
    return with_verdict(claim)


def _differences(program: Program, boxes: Interval) -> Interval:
    """Enclosures of the second model's outputs less the first's, on each box."""
    return program.differences(program.run(boxes))


class Comparison(DomainProver):
    """Two models on a box, or on the part `where` a condition holds, with the worst inputs seen so far."""

    def __init__(
        self,
        first: Model,
        second: Model,
        box: Floats,
        links: Mapping[int, Link] | None = None,
        seed: int = 0,
        where: Condition | None = None,
        known: Floats | None = None,
        resolution: int | None = None,
    ) -> None:
        """The models' own conditions join `where`. Some of the `known` inputs may meet them."""
        where = all_of([first.where, where, second.where])
        self.models, self.where = [first, second], where
        self._domain_keys = stored_domain(box, where)
        points = survey(self.models, box, np.random.default_rng(seed), where)
        self.links = guess_links(first, second, points) if links is None else links
        stated = stated_domain(first, self._domain_keys)
        super().__init__(self.models, stated, points, self.links, resolution=resolution)
        self._whole_box: tuple[Program, Floats] | None = None
        self.move_inside(Limits(1 << 20), known)
        self.record = self.climber(differences(self.program))

    @property
    def seen(self) -> Floats:
        """The largest difference found for each output."""
        return np.asarray(np.maximum(self.record.best.reshape(2, -1).max(axis=0), 0))

    @property
    def layered(self) -> Floats:
        """The bound for each output that needs no tree."""
        return np.asarray(np.maximum(self._whole_box_uppers().reshape(2, -1).max(axis=0), 0))

    def _whole_box_uppers(self) -> Floats:
        """For each of the `differences`. The backward pass pays only where boxes are too many to divide."""
        program = self.program
        if self._whole_box is None or self._whole_box[0] is not program:
            quantities = list(differences(program).values())
            with np.errstate(all="ignore"):
                if self.prepared.dimension > MOST_VARIABLES:
                    uppers = backward_upper_bounds(program, quantities)
                else:
                    uppers = upper_bounds(program, program.root, quantities)[:, 0]
            self._whole_box = program, np.fmin(uppers, np.inf)
        return self._whole_box[1].copy()

    def prove(
        self,
        eps: Floats | None,
        gap: float | None,
        limits: Limits,
        progress: Progress = silent,
        units: Floats | None = None,
    ) -> Proposal:
        """Aim at `eps` for each output, and at `gap` above the witness; at least one is given.

        Without `eps`, `units` says how the outputs' errors compare.
        """
        units = eps if eps is not None else np.ones(len(self.seen)) if units is None else units

        def aim() -> Floats:
            level = (self.seen / units).max()
            if eps is not None and level > 1 + 1e-6:
                return np.full(len(units), np.inf)  # refuted: any finite bound will do
            tight = np.inf if gap is None else level * (1 + gap)
            return np.asarray(units * (tight if eps is None else min(tight, 1)) * (1 - 2 * _SLACK))

        blur = np.zeros(len(units))
        if limits.boxes > 1 and not (self.layered < aim()).all():
            blur = self.sharpen(_differences, aim() - self.seen)
        # Two forms of one function differ by nothing, and no relative gap can be met.
        floor = np.minimum(4 * blur, np.inf if eps is None else 0.99 * eps)
        scales = units if eps is not None else units * max((self.seen / units).max(), floor.max(), 1e-30)

        def goals() -> Floats:
            return np.tile(np.maximum(aim(), floor), 2)

        aims = Aims(self.domain, differences(self.program), self.record, goals, np.tile(scales, 2))
        known = Proved(self._whole_box_uppers())
        proved = self.prover.prove(aims, limits.sooner(2 * self.prepared.seconds), progress, known)
        uppers = np.maximum(proved.uppers.reshape(2, -1).max(axis=0), 0)
        self.require_bounded(proved, self.record)
        claim = self._claim(np.minimum(uppers * (1 + _SLACK), claimable(self.layered)), eps, units)
        proof = {"choices": self.prepared.choices, "trees": proved.trees}
        notes = proved.notes | {"layer_errors": self._layer_errors()}
        effort = max(proved.branches, self.prepared.boxes_for(proved.work), 1)
        return Proposal(claim, proof, notes, proved.check_seconds + 1.5 * self.prepared.seconds, effort)

    def judged_by_gap(self, proposal: Proposal, gap: float) -> Proposal:
        """For a distance without eps: it is proved only if its bound is within `gap` of its witness."""
        spans = np.ptp(self.models[0].evaluate(self.preparation.points[:256]), axis=0)
        floor = float(_FLOOR * spans.max()) if self.prepared.dimension else self.rounding_floor()
        claim = proposal.claim | {"gap": gap, "floor": floor}
        return replace(proposal, claim=with_verdict(claim))

    def _claim(self, bounds: Floats, eps: Floats | None, units: Floats) -> ProposedClaim:
        """The claim of these bounds, with the best witness whose value the checker's arithmetic confirms."""
        points = self.record.at[np.argsort(-self.record.best / np.tile(units, 2), kind="stable")[:4]]
        with np.errstate(all="ignore"):
            first, second = self.prepared.networks
            proved = np.nan_to_num(distances_at(first, second, points).lo)
            if self.where is not None:
                proved = np.where(self.stated.values_at(points)[1], proved, -1.0)
        return distance_claim(self._domain_keys, bounds, eps, points, proved, units)

    def _layer_errors(self) -> list[float | None]:
        """For each of the first model's layers of edges, the layer-by-layer bound on how far its linked nodes move."""
        root = self.prepared.program.root
        moved = {root.partners[node]: float(gap.bounds.magnitude[0]) for node, gap in root.gaps.items()}
        errors = ([moved[node] for node in nodes if node in moved] for _, nodes in self.models[0].sums())
        return [max(own) if own and np.isfinite(own).all() else None for own in errors]
