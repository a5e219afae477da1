"""Finding the evidence for the margin beyond which two models pick the same class."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.bounds.lowering import Link
from polyverify.checker.claims.classes import ClassPairs
from polyverify.checker.network.graph import Network
from polyverify.claim_shapes import MarginKeys, OverturnedEntry
from polyverify.errors import InputError
from polyverify.model import Model
from polyverify.model.conditioned_box import ConditionedBox
from polyverify.model.conditions import all_of
from polyverify.progress import Progress, silent
from polyverify.proving.disagreement import Disagreement
from polyverify.proving.domains import DomainProver, stored_domain
from polyverify.proving.scoring import Classifier, ClassifierPair, head_name, threshold_for
from polyverify.search.branch_and_bound import Limits
from polyverify.search.pairing import guess_links
from polyverify.search.preparation import FEW_INPUTS
from polyverify.search.prover import Aims, Proved
from polyverify.search.sampling import random_points, survey

_SLACK = 1e-6  # of a bound: room for a checker on another machine
_FLOOR = 1e-6  # of the scores' spread: a margin below it is as good as none
_STAGE_WORK = 0.5, 10.0  # tuned: the least and the most nominal seconds for a form that need not converge
_EDGE_WORK = 2e-4  # and between those, the seconds for each edge and pair of classes
_RESTARTS = 8  # of the last form, each after a witness has passed its floor
_CLOSE = 0.1  # tuned: the `unlikeness` up to which the change between two models varies slowly


def classifier_pair(
    first: Model, second: Model, box: Floats, threshold: float | str | None
) -> ClassifierPair:
    """Read two models as classifiers with one threshold.

    If only one ends in a head, that is dropped or kept, whichever leaves the two models' scores more alike.
    """
    if len(first.outputs) != len(second.outputs):
        raise InputError(
            f"The models have {len(first.outputs)} and {len(second.outputs)} outputs; give models of the same classes."
        )
    heads = [head_name(first), head_name(second)]
    level = threshold_for(first, threshold, heads[0] or heads[1])
    if all(heads) or not any(heads):
        return Classifier.of(first, heads[0], level), Classifier.of(second, heads[1], level)
    points = random_points(box, 256, np.random.default_rng(0))

    def unlikeness(pair: ClassifierPair) -> float:
        ours, theirs = (np.diff(classifier.at(points), axis=0) for classifier in pair)
        return float(np.nan_to_num(np.abs(ours - theirs).mean() / (np.abs(ours).mean() + 1e-300), nan=np.inf))

    options = heads, [None, None]
    pairs = ((Classifier.of(first, a, level), Classifier.of(second, b, level)) for a, b in options)
    return min(pairs, key=unlikeness)


@dataclass(frozen=True)
class Margin:
    """A claim's keys for the agreement, with their proof."""

    claim: MarginKeys
    proof: Json
    proved: Proved
    check_seconds: float


class MarginSearch(DomainProver):
    """The search for the margin of two classifiers, on a domain. `record` has the greatest overturned lead so far."""

    def __init__(
        self, classifiers: ClassifierPair, domain: ConditionedBox, seed: int, links: Mapping[int, Link] | None
    ) -> None:
        first, second = classifiers
        box, threshold = domain.box, first.threshold
        where = all_of([first.model.where, domain.where, second.model.where])
        self.domain_keys = stored_domain(box, where)
        self._heads, self._threshold = [first.head, second.head], threshold
        reading = {**self.domain_keys, "heads": self._heads, "threshold": threshold}
        self._pairs = ClassPairs(reading, [Network(classifier.model.content) for classifier in classifiers])
        models = [first.headless if where is None else first.model, second.headless]
        points = survey(models, box, np.random.default_rng(seed), where)
        if links is None or first.head or second.head:
            links = guess_links(first.headless, second.headless, points)
        super().__init__(models, self._pairs.stated, points, links)
        self.move_inside(Limits(1 << 20), domain.known)
        self.record = Disagreement(classifiers, self, len(self._pairs.pairs))
        self.negligible = _FLOOR * self.record.spread  # a margin that counts as 0

    def claim(self, margin: float) -> MarginKeys:
        """The keys of an agreement with this margin, and the best witness so far."""
        witness = self._witness()
        return MarginKeys(margin=margin, witness=witness, heads=self._heads, threshold=self._threshold)

    def _witness(self) -> OverturnedEntry | None:
        """The best input found, if the checker sees the models disagree there."""
        point = self.record.at[0]
        classes = self.record.classes_at(point)
        witness: OverturnedEntry = {"x": point.tolist(), "classes": classes, "value": 0.0}
        with np.errstate(all="ignore"):
            if self.record.lead <= 0 or not self.stated.values_at(point[None])[1].all():
                return None
            value = self._pairs.overturned_lead(dict(witness))
        return witness | {"value": value * (1 - 1e-12)} if value > 0 else None

    def prove(
        self, limit: float | None, gap: float | None, limits: Limits, progress: Progress = silent
    ) -> Margin:
        """Bring the margin down to the `limit` if there is one, and otherwise to `gap` above the witness.

        Each pair of classes has an inequality in one of the checker's three forms. The forms are tried in turn,
        and a pair keeps the one that gave it the least bound.
        """
        record, prepared = self.record, self.prepared
        record.deadline = limits.deadline.share(0.5)
        if limit is None or record.lead <= limit:
            record.climb()

        def goal() -> float:
            if limit is None:
                return (record.lead * (1 + (gap or 0)) + self.negligible) * (1 - 2 * _SLACK)
            refuted = record.lead > limit * (1 + _SLACK)
            return np.inf if refuted else limit * (1 - 2 * _SLACK)  # once refuted, any bound will do

        count = len(record.best)
        forms, floors = np.full(count, "change", dtype=object), np.zeros(count)
        proved: Proved | None = None
        for form, stage_limits in self._stages(limits.sooner(2 * prepared.seconds)):
            if proved is not None:
                if proved.uppers.max() <= goal() and np.isfinite(proved.uppers).all():
                    break
                proved.timed_out = False  # only the last stage's time-out ends the search
            # `top` succeeds by leaving no point in its domain, which it cannot once a witness passes the floor.
            is_top = form == "top" and goal() < np.inf
            floor = goal() if is_top else 0.0 if proved is None else (1 - _SLACK) * record.lead

            def goals(passed: float = floor if is_top else np.inf) -> Floats:
                return np.full(count, goal() if record.lead <= passed else np.inf)

            before = np.full(count, np.inf) if proved is None else proved.uppers.copy()
            aims = self._aims(form, floor, goals, max(record.lead, limit or 0, self.negligible))
            proved = self.prover.prove(aims, stage_limits, progress, proved)
            forms[proved.uppers < before], floors[proved.uppers < before] = form, floor
            if form == "top" and record.lead <= floor:
                break
        assert proved is not None
        self.require_bounded(proved, record)
        claim = self.claim(max(float(proved.uppers.max()) * (1 + _SLACK), float(floors.max())))
        proof = {
            "choices": prepared.choices,
            "forms": forms.tolist(),
            "floors": floors.tolist(),
            "trees": proved.trees,
        }
        return Margin(claim, proof, proved, proved.check_seconds + 1.5 * prepared.seconds)

    def _aims(self, form: str, floor: float, goals: Callable[[], Floats], unit: float) -> Aims:
        """The inequalities for every pair of classes in one form."""
        formed = {name: self._pairs.form(self.domain, name, form, floor) for name in self._pairs.pairs}
        quantities = {name: quantity for name, (_, quantity) in formed.items()}
        domains = [domain for domain, _ in formed.values()]
        units = np.full(len(formed), unit)
        return Aims(self.domain, quantities, self.record, goals, units, own_domains=domains)

    def _stages(self, limits: Limits) -> Iterator[tuple[str, Limits]]:
        """The forms in the order in which they are likeliest to succeed, each with what it may spend.

        The whole box comes first. Only the last form is sure to converge, so the others get a limited time.
        """
        prepared, pairs = self.prepared, len(self.record.best)
        yield "change", replace(limits, boxes=1)
        early = ["change"]
        if pairs > 2:  # `change` then carries a condition for each class, which slows the Lagrangian rule
            early.insert(int(prepared.dimension <= FEW_INPUTS), "lead")
        work = float(np.clip(_EDGE_WORK * prepared.edges * pairs, *_STAGE_WORK))
        boxes = min(limits.boxes, int(prepared.boxes_for(work + prepared.allowance(100))))
        if self.record.unlikeness < _CLOSE:
            for form in early:
                yield form, replace(limits.share(0.6), boxes=boxes)
        yield from [("top", limits)] * _RESTARTS
