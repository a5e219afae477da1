"""Around each of some rows, a model keeps its class or its outputs (docs/certificates/robust.md).

A row's *neighbourhood* is the part of the box in which each input is within radius·unit of the row's.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from polyverify.checker.arithmetic.interval import Bools, Floats, Interval, Ints
from polyverify.checker.bounds.lowering import lower, read_choices
from polyverify.checker.bounds.program import Program
from polyverify.checker.bounds.quantity import Quantity, upper_bounds
from polyverify.checker.network.graph import Network
from polyverify.checker.network.scores import Scores, leads
from polyverify.checker.network.strict_json import (
    Json,
    as_written,
    box,
    decimal,
    fields,
    listed,
    real,
    reals,
    require,
    same,
)
from polyverify.checker.proof.evidence import Evidence, worst_verdict
from polyverify.checker.proof.inequality import Domain, Inequality, verify_inequalities

CLAIM = "verdict radius units box eps head threshold rows"
_ROW = "row class verdict x"
_MOST_QUANTITIES = 128  # tuned: that are enclosed on one batch of rows
_NEGATIVE = -(2.0**-1000)  # a rival's score must be below the class's own, not equal to it


@dataclass(frozen=True)
class Demands:
    """On the neighbourhood of each of the `rows`, each quantity is at most its limit: shape (quantities, rows).

    An infinite limit demands nothing.
    """

    rows: Ints
    quantities: dict[str, Quantity]
    limits: Floats

    def taylor_bounds(self, program: Program, boxes: Interval) -> Floats:
        """The Taylor rule's upper bounds on the rows' boxes, in the shape of the limits and in bounded memory."""
        size, quantities = program.batch_size, list(self.quantities.values())
        states = (program.run(boxes[:, i : i + size]) for i in range(0, len(self.rows), size))
        return np.hstack([upper_bounds(program, state, quantities) for state in states])


class Neighbourhoods:
    """A claim's rows, and what is to hold around them. Without `eps`, the network loses its head."""

    def __init__(self, claim: Json, network: Network, rows: Floats) -> None:
        network.require_no_conditions()
        self.network, self.rows = network, rows
        self.written = as_written(Interval(rows))
        self.units = as_written(Interval(reals(claim["units"], network.inputs)))
        require(self.units.lo >= 0, "a unit is negative")
        self.sides = Interval(-np.inf, np.inf) if claim["box"] is None else box(claim["box"], network.inputs)
        self.box = self.sides if claim["box"] is None else as_written(self.sides)
        require((self.sides.lo <= rows) & (rows <= self.sides.hi), "a row lies outside the box")
        self.scores, self.eps = None, Interval(np.nan)
        if claim["eps"] is None:
            self.scores = Scores.of(network, claim["head"], claim["threshold"])
            self.scores.drop_head(network)
        else:
            require(claim["head"] is None and claim["threshold"] is None, "a claim with eps has no classes")
            self.eps = as_written(Interval(reals(claim["eps"], len(network.outputs))))[:, None]
        self.centres = self._values(self.written)
        # Each row's class, or -1 if none is proved to lead, or if the claim is about outputs.
        self.classes = np.full(len(rows), -1)
        if self.scores is not None:
            top = self.centres.lo.argmax(axis=0)
            self.classes = np.where(leads(self.centres, top).lo > 0, top, -1)

    def _values(self, points: Interval) -> Interval:
        """Enclose the outputs at some points or, if the claim is about the class, the scores."""
        return self.network(points) if self.scores is None else self.scores.at(self.network.values(points))

    def _moves(self, radii: Floats) -> Interval:
        """How far each input may move at each radius, as the two are written: shape (n, inputs)."""
        return as_written(Interval(radii))[:, None] * self.units

    def boxes(self, rows: Ints, radii: Floats) -> Interval:
        """Boxes of shape (inputs, n) that hold these rows' neighbourhoods, in floats and as written."""
        moves = self._moves(radii).hi
        ends = self.written[rows] + Interval(-moves, moves)
        return Interval(np.maximum(ends.lo, self.box.lo).T, np.minimum(ends.hi, self.box.hi).T)

    def demands(self, program: Program, rows: Ints) -> Iterator[Demands]:
        """What must hold around these rows. Many come together, so that they share the work."""
        if self.scores is None:
            outputs = [Quantity((view,)) for view in program.outputs[0]]
            quantities = {f"above {k}": output for k, output in enumerate(outputs)}
            quantities |= {f"below {k}": -output for k, output in enumerate(outputs)}
            centres = self.centres[:, rows]
            require(np.isfinite(centres.magnitude), "an output has no value at a row")
            yield Demands(rows, quantities, np.vstack([(self.eps + centres).lo, (self.eps - centres).lo]))
            return
        require(self.classes[rows] >= 0, "a row has no class")
        present, count = np.unique(self.classes[rows]).tolist(), self.scores.classes
        size = max(1, _MOST_QUANTITIES // count)
        for start in range(0, len(present), size):
            pairs = [(j, i) for i in present[start : start + size] for j in range(count) if j != i]
            quantities = {
                f"class {j} over {i}": Quantity(self.scores.advantage(program.views[0], j, i, upward=True))
                for j, i in pairs
            }
            members = rows[np.isin(self.classes[rows], present[start : start + size])]
            applies = np.array(pairs)[:, 1:] == self.classes[members]
            yield Demands(members, quantities, np.where(applies, _NEGATIVE, np.inf))

    def refutes(self, rows: Ints, radii: Floats, points: Floats) -> Bools:
        """Whether each point surely lies in its row's neighbourhood, and surely has another class or outputs."""
        written = as_written(Interval(points))
        near = (abs(written - self.written[rows]).hi <= self._moves(radii).lo) | (points == self.rows[rows])
        inside = (near & (self.sides.lo <= points) & (points <= self.sides.hi)).all(axis=1)
        self.network.require_domain(Interval(points.min(axis=0), points.max(axis=0)))
        values, classes = self._values(written), self.classes[rows]
        if self.scores is None:
            return np.asarray(inside & (abs(values - self.centres[:, rows]).lo > self.eps.hi).any(axis=0))
        return np.asarray(inside & (classes >= 0) & (leads(values, classes).hi < 0))


def _verify_proved(near: Neighbourhoods, rows: Ints, radii: Floats, evidence: Evidence) -> None:
    """Check the rows that are claimed to hold: by the Taylor rule, and by a tree wherever that misses a limit."""
    proof, networks = fields(evidence.certificate["proof"], "box choices trees"), [near.network]
    program = lower(networks, box(proof["box"], None), read_choices(proof["choices"], networks))
    inequalities = {}
    for demands in near.demands(program, rows):
        boxes = near.boxes(demands.rows, radii[demands.rows])
        inside = (program.box.lo <= boxes.lo.T) & (program.box.hi >= boxes.hi.T)
        require(inside, "a neighbourhood leaves the proof's box")
        quantities = list(demands.quantities.items())
        settled = demands.taylor_bounds(program, boxes) <= demands.limits
        settled |= demands.limits == np.inf
        for place in np.flatnonzero(~settled.all(axis=0)).tolist():
            domain = Domain(program, boxes[:, place])
            for k in np.flatnonzero(~settled[:, place]).tolist():
                name, quantity = quantities[k]
                limit = float(demands.limits[k, place])
                inequalities[f"row {demands.rows[place]}: {name}"] = Inequality(domain, quantity, limit)
    verify_inequalities(program, inequalities, proof["trees"], evidence.progress)


def _radii(claim: Json, entries: Sequence[Json]) -> tuple[Floats, Floats]:
    """For each row, the radius that is claimed to hold and the one that its witness refutes; NaN for neither."""
    if claim["radius"] is None:
        ends = [
            [np.nan if end is None else real(end) for end in listed(entry["radius"])] for entry in entries
        ]
    else:
        radius = real(claim["radius"])
        by_verdict = {"proved": [radius, np.nan], "refuted": [np.nan, radius], "undecided": [np.nan, np.nan]}
        ends = [by_verdict[entry["verdict"]] for entry in entries]
    holding, failing = np.reshape(ends, (len(entries), 2)).T
    return holding, failing


def row_verdict(claim: Json, holding: float | None, failing: float | None) -> str:
    """Without a stated radius, a row is proved if the radius that fails is within `gap` of the one that holds."""
    if holding is None:
        return "undecided"
    if failing is None:
        return "proved" if holding >= real(claim["most"]) else "undecided"
    allowed = (1 + decimal(claim["gap"])) * Fraction(holding)
    return "proved" if failing <= allowed else "undecided"


def verify(evidence: Evidence) -> None:
    """Check a claim of `robust`, or raise Rejected."""
    evidence.only_files("model.json")
    largest = evidence.certificate["radius"] is None
    claim = evidence.claim(f"{CLAIM} gap most" if largest else CLAIM)
    network = Network(evidence.model("model.json"))
    entries = [fields(entry, f"{_ROW} radius" if largest else _ROW) for entry in listed(claim["rows"])]
    require(len(entries) > 0, "the claim has no rows")
    near = Neighbourhoods(claim, network, reals([entry["row"] for entry in entries], None, network.inputs))
    classes = [None if label < 0 else label for label in near.classes.tolist()]
    require(same([entry["class"] for entry in entries], classes), "a row's class is misstated")

    verdicts = [entry["verdict"] for entry in entries]
    require(set(verdicts) <= {"proved", "refuted", "undecided"}, "a row's verdict is unknown")
    require(claim["verdict"] == worst_verdict(verdicts), "the verdict does not follow")
    if largest:
        require(reals([claim["gap"], claim["most"]], 2) >= 0, "the gap or the greatest radius is negative")
        derived = [row_verdict(claim, *entry["radius"]) for entry in entries]
        require(verdicts == derived, "a verdict does not follow")
    holding, failing = _radii(claim, entries)
    require(~(holding < 0), "a radius is negative")
    require(
        [entry["x"] is None for entry in entries] == np.isnan(failing), "a witness is missing or has no use"
    )
    if len(refuted := np.flatnonzero(~np.isnan(failing))):
        points = reals([entries[row]["x"] for row in refuted], None, network.inputs)
        require(near.refutes(refuted, failing[refuted], points), "a witness does not refute its row")
    if len(proved := np.flatnonzero(~np.isnan(holding))):
        _verify_proved(near, proved, holding, evidence)
