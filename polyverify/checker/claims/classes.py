"""Wherever one model's top score leads by more than `margin`, a second model picks the same class.

See docs/certificates/classes.md and proofs/classes.md. Write A and B for the two models' scores. A point that
breaks the claim has classes i ≠ j with B_j ≥ B_i, although A_i leads by more than the margin. Each pair (i, j)
has an inequality that rules such points out.
"""

from collections.abc import Sequence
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
    decimal,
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


class ClassPairs:
    """Two networks' `scores` on a claim's `stated` domain, and the `pairs` of classes by their inequalities' names.

    The networks lose their heads, unless a condition may read one.
    """

    def __init__(self, claim: Json, networks: Sequence[Network]) -> None:
        first, self._second = networks
        heads = zip(networks, listed(claim["heads"]), strict=True)
        self.scores = [Scores.of(network, head, claim["threshold"]) for network, head in heads]
        require(len(self.scores[0].nodes) == len(self.scores[1].nodes), "the models differ in their outputs")
        self.scores[1].drop_head(self._second)
        if claim.get("where") is None:
            self.scores[0].drop_head(first)
        self.stated = StatedDomain(claim, first)
        self.stated.require_within(self._second)
        self.classes = self.scores[0].classes
        self.pairs = {f"{i} to {j}": (i, j) for i, j in permutations(range(self.classes), 2)}

    def _parts(self, domain: Domain, i: int, j: int, floor: float = 0.0) -> tuple[Quantity, Quantity]:
        """At most B_i - B_j; and the change that, added to it, gives at least A_i - A_j - floor."""
        first = self.scores[0].advantage(domain.program.views[0], i, j, upward=True)
        second = self.scores[1].advantage(domain.program.views[1], i, j, upward=False)
        lowered = first[0].then(Fraction(1), -Fraction(floor)), *first[1:]
        return Quantity(second), -Quantity(differences=tuple(zip(lowered, second, strict=True)))

    def _shortfall(self, domain: Domain, i: int, k: int, floor: float) -> Quantity:
        """At most 0 wherever A_i - A_k ≥ floor."""
        kept, change = self._parts(domain, i, k, floor)
        return -(kept + change)

    def form(self, domain: Domain, name: str, form: str, floor: float) -> tuple[Domain, Quantity]:
        """For the pair (i, j) of that name: a part of the domain that holds every point at which B_j ≥ B_i although
        A_i leads by more than `floor`; and a quantity that is at least A's lead there.

        `lead` bounds A_i - A_j where B_j ≥ B_i, and `top` only where A_i also leads the other classes.
        `change` bounds (A_i - A_j) - (B_i - B_j) where the models disagree. It varies slowly if they are close.
        """
        i, j = self.pairs[name]
        kept, change = self._parts(domain, i, j)
        others = [k for k in range(self.classes) if k != i]
        beaten = {"change": others, "lead": [], "top": [k for k in others if k != j]}[form]
        conditions = (*domain.conditions, kept, *(self._shortfall(domain, i, k, floor) for k in beaten))
        return Domain(domain.program, domain.box, conditions), change if form == "change" else kept + change

    def overturned_lead(self, witness: Json) -> float:
        """At least how far A's class leads at the witness; or 0 unless B is proved to prefer the other class."""
        chosen, other = (integer(k, 0, self.classes - 1) for k in listed(witness["classes"]))
        first = self.scores[0].at(self.stated.witnessed([witness["x"]]))
        second = self.scores[1].at(self._second.values(as_written(Interval(np.array([witness["x"]])))))
        differs = second.lo[other, 0] > second.hi[chosen, 0]
        return float(leads(first, np.array([chosen])).lo[0]) if differs else 0.0

    def verify_witness(self, witness: Json | None) -> None:
        """If a claim has a witness, a lead of its `value` must be overturned there."""
        if witness is not None:
            value = real(fields(witness, "x classes value")["value"])
            require(0 < value <= self.overturned_lead(witness), "the witness is overstated")


def verdict(claim: Json) -> str:
    """By the `limit` on the margin if there is one; or else by whether it is within `gap` of the witness."""
    value = 0.0 if claim["witness"] is None else real(claim["witness"]["value"])
    if claim["limit"] is not None:
        require(claim["gap"] is None and claim["floor"] is None, "a claim has both a limit and a gap")
        limit = as_written(Interval(np.array(real(claim["limit"]))))
        return "refuted" if value > limit.hi else "proved" if claim["margin"] <= limit.lo else "undecided"
    allowed = (1 + decimal(claim["gap"])) * Fraction(value) + Fraction(real(claim["floor"]))
    return "proved" if claim["margin"] <= allowed else "undecided"


def verify_agreement(claim: Json, proof: Json, networks: Sequence[Network], progress: Progress) -> None:
    """Check a claim with a domain and the keys of `AGREEMENT`. It changes the networks, so give fresh ones."""
    classes = ClassPairs(claim, networks)
    margin, forms = real(claim["margin"]), texts(fields(proof, "choices forms floors trees")["forms"])
    require(set(forms) <= set(FORMS), "the form of an inequality is unknown")
    floors = reals(proof["floors"], len(forms))
    require((floors >= 0) & (floors <= margin), "the margin is below one of its proof's floors")
    classes.verify_witness(claim["witness"])

    program = lower(networks, classes.stated.box, read_choices(proof["choices"], networks))
    domain = classes.stated.on(program)
    inequalities = {
        name: Inequality(*classes.form(domain, name, form, floor), margin)
        for name, form, floor in zip(classes.pairs, forms, floors.tolist(), strict=True)
    }
    verify_inequalities(program, inequalities, proof["trees"], progress)


def verify_kept_class(claim: Json, proof: Json, contents: Sequence[Json], progress: Progress) -> None:
    """The entry `keep_class` of a compression whose distance is checked already.

    The margin has a proof of its own, or else follows from the distance between the scores.
    """
    domain = {"box": claim["box"], "where": claim.get("where")}
    kept = fields(claim["keep_class"], f"{AGREEMENT} limit") | domain
    networks = [Network(content) for content in contents]
    if proof["keep_class"] is not None:
        verify_agreement(kept, proof["keep_class"], networks, progress)
    else:
        ClassPairs(kept, networks).verify_witness(kept["witness"])
        distance = proof.get("scores", {"head": None, "bounds": claim["bounds"]})
        require(kept["heads"] == [distance["head"]] * 2, "the distance is not that of the scores")
        change = sum(map(Fraction, sorted(distance["bounds"])[-2:]))
        require(change <= real(kept["margin"]), "the margin does not follow from the distance")
    real(kept["limit"])
    require(verdict(kept | {"gap": None, "floor": None}) == "proved", "the margin is above its limit")


def verify(evidence: Evidence) -> None:
    """Check a claim of `certify --same-class`, or raise Rejected."""
    claim = evidence.claim(f"verdict box limit gap floor {AGREEMENT}", "where")
    verify_agreement(claim, evidence.certificate["proof"], read_pair(evidence), evidence.progress)
    require(claim["verdict"] == verdict(claim), "the verdict does not follow")
