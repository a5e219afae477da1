"""Wherever one model's top score leads by more than `margin`, a second model picks the same class.

See docs/certificates/classes.md and proofs/classes.md. Write A and B for the two models' scores. A point that
breaks the claim has classes i ≠ j with B_j ≥ B_i, although A_i leads by more than the margin. Each pair (i, j)
has an inequality that rules such points out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import permutations

import numpy as np

from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.bounds.lowering import lower, read_choices
from polyverify.checker.bounds.quantity import Quantity
from polyverify.checker.claims.certify import read_pair
from polyverify.checker.network.graph import Network
from polyverify.checker.network.scores import Scores, leads
from polyverify.checker.network.strict_json import (
    Json,
    as_written,
    fields,
    integer,
    listed,
    real,
    reals,
    require,
    texts,
)
from polyverify.checker.proof.evidence import Evidence, Progress
from polyverify.checker.proof.inequality import Domain, Inequality, verify_inequalities
from polyverify.checker.proof.stated_domain import StatedDomain

AGREEMENT = "margin witness heads threshold"
# How a pair of classes is ruled out; `ClassPairs.form` has their meanings.
FORMS = ("change", "lead", "top")


@dataclass(frozen=True)
class ClassPairs:
    """Two models' `scores` on a `domain` of their program."""

    domain: Domain
    scores: Sequence[Scores]

    @property
    def names(self) -> dict[str, tuple[int, int]]:
        return {f"{i} to {j}": (i, j) for i, j in permutations(range(self.scores[0].classes), 2)}

    def _parts(self, i: int, j: int, floor: float = 0.0) -> tuple[Quantity, Quantity]:
        """At most B_i - B_j; and the change that, added to it, gives at least A_i - A_j - floor."""
        first, second = (
            own.advantage(views, i, j, upward)
            for own, views, upward in zip(self.scores, self.domain.program.views, (True, False), strict=True)
        )
        lowered = first[0].then(Fraction(1), -Fraction(floor)), *first[1:]
        return Quantity(second), -Quantity(differences=tuple(zip(lowered, second, strict=True)))

    def _shortfall(self, i: int, k: int, floor: float) -> Quantity:
        """At most 0 wherever A_i - A_k ≥ floor."""
        kept, change = self._parts(i, k, floor)
        return -(kept + change)

    def form(self, i: int, j: int, form: str, floor: float) -> tuple[Domain, Quantity]:
        """A domain that holds every point at which B_j ≥ B_i although A_i leads by more than `floor`; and a
        quantity that is at least A's lead there.

        `lead` bounds A_i - A_j where B_j ≥ B_i, and `top` only where A_i also leads the other classes.
        `change` bounds (A_i - A_j) - (B_i - B_j) where the models disagree. It varies slowly if they are close.
        """
        kept, change = self._parts(i, j)
        others = [k for k in range(self.scores[0].classes) if k != i]
        beaten = {"change": others, "lead": [], "top": [k for k in others if k != j]}[form]
        conditions = (*self.domain.conditions, kept, *(self._shortfall(i, k, floor) for k in beaten))
        return Domain(self.domain.program, self.domain.box, conditions), (
            change if form == "change" else kept + change
        )


def read_scores(claim: Json, networks: Sequence[Network]) -> tuple[StatedDomain, list[Scores]]:
    """The domain and both models' scores. The networks lose their heads, unless a condition may read one."""
    heads = zip(networks, listed(claim["heads"]), strict=True)
    scores = [Scores.of(network, head, claim["threshold"]) for network, head in heads]
    require(len(scores[0].nodes) == len(scores[1].nodes), "the models differ in their outputs")
    scores[1].drop_head(networks[1])
    if claim.get("where") is None:
        scores[0].drop_head(networks[0])
    stated = StatedDomain(claim, networks[0])
    stated.require_within(networks[1])
    return stated, scores


def overturned_lead(stated: StatedDomain, second: Network, scores: Sequence[Scores], witness: Json) -> float:
    """At least how far A's class leads at the witness; or 0 unless B is proved to prefer the other class."""
    own, other = (integer(k, 0, scores[0].classes - 1) for k in listed(witness["classes"]))
    first_scores = scores[0].at(stated.witnessed([witness["x"]]))
    second_scores = scores[1].at(second.values(as_written(Interval(np.array([witness["x"]])))))
    differs = second_scores.lo[other, 0] > second_scores.hi[own, 0]
    return float(leads(first_scores, np.array([own])).lo[0]) if differs else 0.0


def verdict(claim: Json) -> str:
    """By the `limit` on the margin if there is one; or else by whether it is within `gap` of the witness."""
    value = 0.0 if claim["witness"] is None else real(claim["witness"]["value"])
    if claim["limit"] is not None:
        require(claim["gap"] is None and claim["floor"] is None, "a claim has both a limit and a gap")
        limit = as_written(Interval(np.array(real(claim["limit"]))))
        return "refuted" if value > limit.hi else "proved" if claim["margin"] <= limit.lo else "undecided"
    allowed = (1 + Fraction(repr(real(claim["gap"])))) * Fraction(value) + Fraction(real(claim["floor"]))
    return "proved" if claim["margin"] <= allowed else "undecided"


def _verify_witness(claim: Json, stated: StatedDomain, second: Network, scores: Sequence[Scores]) -> None:
    if claim["witness"] is not None:
        value = real(fields(claim["witness"], "x classes value")["value"])
        require(
            0 < value <= overturned_lead(stated, second, scores, claim["witness"]),
            "the witness is overstated",
        )


def verify_agreement(claim: Json, proof: Json, networks: Sequence[Network], progress: Progress) -> None:
    """`claim` has a domain and the keys of `AGREEMENT`. The networks must be fresh, since they are changed."""
    stated, scores = read_scores(claim, networks)
    margin, forms = real(claim["margin"]), texts(fields(proof, "choices forms floors trees")["forms"])
    require(set(forms) <= set(FORMS), "the form of an inequality is unknown")
    floors = reals(proof["floors"], len(forms))
    require((floors >= 0) & (floors <= margin), "the margin is below one of its proof's floors")
    _verify_witness(claim, stated, networks[1], scores)

    program = lower(networks, stated.box, read_choices(proof["choices"], networks))
    pairs = ClassPairs(stated.on(program), scores)
    inequalities = {
        name: Inequality(*pairs.form(*pair, form, floor), margin)
        for (name, pair), form, floor in zip(pairs.names.items(), forms, floors.tolist(), strict=True)
    }
    verify_inequalities(program, inequalities, proof["trees"], progress)


def verify_kept_class(claim: Json, proof: Json, contents: Sequence[Json], progress: Progress) -> None:
    """The entry `keep_class` of a compression whose distance is checked already.

    The margin has a proof of its own, or else follows from the distance between the scores.
    """
    kept = fields(claim["keep_class"], f"{AGREEMENT} limit") | {
        "box": claim["box"],
        "where": claim.get("where"),
    }
    networks = [Network(content) for content in contents]
    if proof["keep_class"] is not None:
        verify_agreement(kept, proof["keep_class"], networks, progress)
    else:
        stated, scores = read_scores(kept, networks)
        _verify_witness(kept, stated, networks[1], scores)
        distance = proof.get("scores", {"head": None, "bounds": claim["bounds"]})
        require(kept["heads"] == [distance["head"]] * 2, "the distance is not that of the scores")
        change = sum(map(Fraction, sorted(distance["bounds"])[-2:]))
        require(change <= real(kept["margin"]), "the margin does not follow from the distance")
    real(kept["limit"])
    require(verdict(kept | {"gap": None, "floor": None}) == "proved", "the margin is above its limit")


def verify(evidence: Evidence) -> None:
    claim = evidence.claim(f"verdict box limit gap floor {AGREEMENT}", "where")
    verify_agreement(claim, evidence.certificate["proof"], read_pair(evidence), evidence.progress)
    require(claim["verdict"] == verdict(claim), "the verdict does not follow")
