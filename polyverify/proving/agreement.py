"""`certify --same-class`: the margin beyond which two models pick the same class."""

from dataclasses import asdict, dataclass

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.claims.classes import verdict
from polyverify.claim_shapes import AgreementClaim, MarginKeys
from polyverify.errors import InputError
from polyverify.model import Model
from polyverify.progress import Progress, staged
from polyverify.proving.margins import MarginSearch, classifier_pair
from polyverify.proving.scoring import rivals, stated_scores
from polyverify.results import Bundle, Result, Witness, typed_claim
from polyverify.search.branch_and_bound import Limits
from polyverify.statements.scope import Scope
from polyverify.statements.tolerances import Amount

DEFAULT_GAP = 0.25


@dataclass(frozen=True)
class RowCounts:
    """How the known rows stand to a margin. They are counted in floats, not proved.

    Attributes
    ----------
    rows, inside : int
        How many there are, and how many lie in the domain.
    beyond_margin : int
        Those in the domain that lead by more than the margin.
    disagreeing : int
        Those in the domain on which the models pick different classes.
    """

    rows: int
    inside: int
    beyond_margin: int
    disagreeing: int

    @staticmethod
    def of(notes: Json) -> "RowCounts | None":
        """From a certificate's notes, if they have such counts."""
        return RowCounts(**notes["row_counts"]) if "row_counts" in notes else None


class Agreement(Result):
    """Wherever the first model's top score leads by more than `margin`, the second model picks the same class."""

    _claim = typed_claim(AgreementClaim)

    @property
    def margin(self) -> float:
        """A proved upper bound on every lead that is overturned, in the units of the first model's scores."""
        return self._claim["margin"]

    @property
    def head(self) -> str | None:
        """The sigmoid, softmax or log_softmax before which the scores are taken; None if they are the outputs."""
        head: str | None = self._claim["heads"][0]
        return head

    @property
    def witness(self) -> Witness | None:
        """An input at which the classes differ although the lead is at least its `value`; None if none was found."""
        witness = self._claim["witness"]
        return None if witness is None else Witness(tuple(witness["x"]), witness["value"])

    @property
    def row_counts(self) -> RowCounts | None:
        """How the rows of `box_from` or `near` stand to the margin, if there are any."""
        return RowCounts.of(self.bundle.notes)

    @property
    def box(self) -> Floats:
        """The box of the claim, in shape (inputs, 2)."""
        return np.array(self._claim["box"])


def margin_limit(typed: float | str) -> Amount:
    """Read the margin that the user asks for, which is a positive number and no percentage."""
    limit = Amount.read(typed, "the margin")
    if limit.percentage:
        raise InputError("A margin is a difference of two scores, and no percentage; give one such as 0.5.")
    return limit


def counted_rows(scope: Scope, first: Model, second: Model, claim: MarginKeys) -> Json:
    """The note `row_counts` for a claim with a margin, or no note if the scope has no rows."""
    if scope.rows is None:
        return {}
    rows = scope.rows[scope.domain.contains(scope.rows)]
    ours, theirs = stated_scores(claim, (first, second), rows)
    picked = ours.argmax(axis=0)
    beyond_margin = int((rivals(ours, picked)[1] > claim["margin"]).sum())
    disagreeing = int((theirs.argmax(axis=0) != picked).sum())
    return {"row_counts": asdict(RowCounts(len(scope.rows), len(rows), beyond_margin, disagreeing))}


def agreement(
    scope: Scope,
    second: Model,
    threshold: float | str | None,
    margin: float | str | None,
    gap: float | None,
    seed: int,
    limits: Limits,
    progress: Progress,
) -> Agreement:
    """Prove or refute a `margin` between the scope's model and a second, or bound it to within `gap` of a witness."""
    if margin is not None and gap is not None:
        raise InputError("A stated margin is proved or refuted whatever the gap; give --margin or --gap.")
    limit = None if margin is None else margin_limit(margin)
    if limit is None and gap is None:
        gap = DEFAULT_GAP
    first = scope.model
    classifiers = classifier_pair(first, second, scope.box, threshold)
    progress("Searching for inputs at which the classes differ", 0)
    search = MarginSearch(classifiers, scope.domain, seed, None)
    number = None if limit is None else limit.number
    found = search.prove(number, gap, limits, staged(progress, "Splitting the box"))
    floor = None if gap is None else search.negligible
    claim: AgreementClaim = {
        "verdict": "undecided",
        **found.claim,
        "limit": number,
        "gap": gap,
        "floor": floor,
        **search.domain_keys,
    }
    claim["verdict"] = verdict(dict(claim))
    notes = found.proved.notes | counted_rows(scope, first, second, claim)
    progress("Checking", 1)
    files = {"a.json": first, "b.json": second}
    bundle = Bundle.seal("classes", claim, found.proof, files, notes)
    return scope.with_remarks(limit.remarks("margin") if limit else ()).noted(Agreement(bundle))
