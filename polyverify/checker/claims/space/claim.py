"""A design space: its volume, a box and a region inside it, and the nearest failure (docs/certificates/space.md)."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from polyverify.checker.arithmetic.interval import Floats, Interval, bracket
from polyverify.checker.bounds.lowering import lower, read_choices
from polyverify.checker.bounds.program import Program
from polyverify.checker.bounds.quantity import Quantity
from polyverify.checker.claims.space.volume import CellShares, decimal_widths
from polyverify.checker.network.conditions import ConditionNode, append_conditions
from polyverify.checker.network.graph import Network
from polyverify.checker.network.strict_json import (
    Json,
    as_written,
    box,
    decimal,
    fields,
    integer,
    listed,
    point_in,
    real,
    reals,
    require,
    same,
)
from polyverify.checker.proof.evidence import Evidence
from polyverify.checker.proof.inequality import Inequality, verify_inequalities
from polyverify.checker.proof.stated_domain import StatedDomain


def subconditions(parts: Sequence[ConditionNode]) -> list[ConditionNode]:
    """Each condition and then its own parts, from left to right. A proof names them by their places here."""
    return [condition for part in parts for condition in (part, *subconditions(part.parts))]


class Inclusion:
    """The statement that every point of a box which meets the `given` conditions meets the `wanted` ones too.

    Its proof *shows* some subconditions of those, which must imply the `unsettled` ones.
    """

    def __init__(self, model: Json, sides: Any, given: Sequence[Any], wanted: Sequence[Any]) -> None:
        self.network = Network(model)
        # A model's own condition need not be given if it is shown.
        self.network.where = [
            condition for condition in self.network.where if not any(same(condition, part) for part in wanted)
        ]
        self.stated = StatedDomain({"box": sides, "where": list(given) or None}, self.network)
        self.wanted = append_conditions(self.network, list(wanted))
        # A part that is given needs no proof, unless it is strict: a region reads < as ≤.
        self.unsettled = [
            part
            for part, content in zip(self.wanted, wanted, strict=True)
            if part.strict or not any(same(content, condition) for condition in given)
        ]

    def lowered(self, choices: Json) -> Program:
        """The program of the network and its conditions on the box, from a proof's choices."""
        return lower([self.network], self.stated.box, read_choices(choices, [self.network]))

    def inequalities(self, program: Program, shown: Sequence[int]) -> dict[str, Inequality]:
        """An inequality for each subcondition that is shown. Together those must imply what is wanted."""
        conditions, domain = subconditions(self.wanted), self.stated.on(program)
        chosen = {place: conditions[integer(place, 0, len(conditions) - 1)] for place in shown}

        def is_implied(condition: ConditionNode) -> bool:
            joins = all if condition.needs_all else any
            return condition in chosen.values() or joins(map(is_implied, condition.parts))

        require(all(map(is_implied, self.unsettled)), "what a proof shows does not imply the specification")
        return {
            f"condition {place}": Inequality(domain, Quantity.of_node(program, part.node), part.limit)
            for place, part in chosen.items()
        }

    def verify(self, proof: Json) -> None:
        """Check a proof of the inclusion."""
        program = self.lowered(fields(proof, "choices shown trees")["choices"])
        verify_inequalities(program, self.inequalities(program, listed(proof["shown"])), proof["trees"])


def box_share(sides: Interval, inner: Interval) -> Fraction:
    """The volume of a box inside another, as a share of that one."""
    pairs = zip(decimal_widths(inner), decimal_widths(sides), strict=True)
    return Fraction(math.prod(width / whole for width, whole in pairs if whole))


def verdict(claim: Json) -> str:
    """`proved` if a safe box was found, and the volume is known as closely as any `gap` asks."""
    lo, hi = map(Fraction, claim["volume"])
    narrow = claim["gap"] is None or hi - lo <= decimal(claim["gap"]) * hi
    return "proved" if narrow and claim["largest_box"] is not None else "undecided"


class SpaceVerifier:
    """Each method checks one part of the claim with its own proof. `parts` make up the design space."""

    def __init__(self, claim: Json, model: Json) -> None:
        self.claim, self.model = claim, model
        require(claim["where"] != [], "a list of conditions is empty")
        self.where = [] if claim["where"] is None else listed(claim["where"])
        self.parts = [*self.where, *listed(claim["require"])]
        self.whole = Inclusion(model, claim["box"], self.where, claim["require"])
        self.conditions = [*self.whole.stated.where, *self.whole.wanted]  # the parts' nodes
        self.sides = self.whole.stated.sides

    def neighbourhood(self, origin: Floats, distance: float) -> list[list[float]]:
        """A box in floats that holds every point of the claim's box within this distance of the origin."""
        radius = max(Fraction(distance), Fraction(repr(distance)))
        centre, ends = as_written(Interval(origin)), []
        for side, width in enumerate(decimal_widths(self.sides)):
            lo = bracket(Fraction(centre.lo[side]) - radius * width)[0]
            hi = bracket(Fraction(centre.hi[side]) + radius * width)[1]
            ends.append([max(lo, float(self.sides.lo[side])), min(hi, float(self.sides.hi[side]))])
        return ends

    def farthest(self, origin: Floats, point: Floats) -> float:
        """An upper bound on two points' distance: their largest difference in an input, as a share of its side."""
        free = self.sides.lo < self.sides.hi
        widths = Interval.stack(map(Interval.exact, decimal_widths(self.sides[free])))
        differences = as_written(Interval(point[free])) - as_written(Interval(origin[free]))
        return float((abs(differences) / widths).hi.max())

    def _inner_box(self, content: Any) -> Interval:
        """Read a box, which must lie within the claim's."""
        inner = box(content, len(self.sides.lo))
        require((self.sides.lo <= inner.lo) & (inner.hi <= self.sides.hi), "a box leaves the claim's box")
        return inner

    def largest_box(self, proof: Json) -> Fraction:
        """Check that the box holds any set point and lies in the design space. Gives its share of the claim's box."""
        inner = self._inner_box(self.claim["largest_box"])
        if self.claim["around"] is not None:
            point = reals(self.claim["around"], len(inner.lo))
            require((inner.lo <= point) & (point <= inner.hi), "the largest box misses the set point")
        Inclusion(self.model, self.claim["largest_box"], [], self.parts).verify(proof)
        return box_share(self.sides, inner)

    def nearest_failure(self, proof: Json) -> None:
        """Check that nothing fails within the lesser distance, and that the witness fails within the greater."""
        nearest = fields(self.claim["nearest_failure"], "origin distance x")
        origin, (least, most) = point_in(nearest["origin"], self.sides), listed(nearest["distance"])
        around = self.claim["around"]
        require(around is None or same(around, nearest["origin"]), "the distance is not from the set point")
        require(real(least) >= 0, "a distance is negative")
        sides = self.neighbourhood(origin, least)
        Inclusion(self.model, sides, self.where, self.claim["require"]).verify(proof)
        if nearest["x"] is None:
            require(most is None, "a distance has no witness")
            return
        values = self.whole.stated.witnessed([nearest["x"]])
        require(any(part.fails(values)[0] for part in self.whole.wanted), "the nearest failure does not fail")
        require(self.farthest(origin, np.array(nearest["x"])) <= real(most), "the failure is farther")

    def region_piece(self, piece: Json, proof: Json) -> None:
        """Check that a piece of the region reads only inputs, and lies in the design space."""
        self._inner_box(fields(piece, "box conditions")["box"])
        inclusion = Inclusion(self.model, piece["box"], listed(piece["conditions"]), self.parts)
        sources = [node for condition in inclusion.stated.where for node in condition.sources]
        require(all(node < len(self.sides.lo) for node in sources), "the region reads an output")
        inclusion.verify(proof)


def verify(evidence: Evidence) -> None:
    """Check a claim of `space`, or raise Rejected."""
    evidence.only_files("model.json")
    claim = evidence.claim("verdict box where require gap around volume largest_box nearest_failure pieces")
    proof = fields(evidence.certificate["proof"], "paving largest_box nearest_failure pieces")
    verifier = SpaceVerifier(claim, evidence.model("model.json"))
    if claim["around"] is not None:
        point_in(claim["around"], verifier.sides)
    boxed = Fraction(0) if claim["largest_box"] is None else verifier.largest_box(proof["largest_box"])
    if claim["nearest_failure"] is not None:
        verifier.nearest_failure(proof["nearest_failure"])
    for piece, piece_proof in zip(listed(claim["pieces"]), listed(proof["pieces"]), strict=True):
        verifier.region_piece(piece, piece_proof)

    paving = fields(proof["paving"], "choices tree")
    shares = CellShares(verifier.whole.lowered(paving["choices"]), verifier.conditions, verifier.sides)
    least, most = shares.volume(paving["tree"], evidence.progress)
    lo, hi = reals(claim["volume"], 2).tolist()
    require(lo <= max(least, boxed) and most <= hi, "the volume is not proved to lie in its bounds")
    require(claim["verdict"] == verdict(claim), "the verdict does not follow")
