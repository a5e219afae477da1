"""A model's extremes, slopes, grid excursions and requirements (docs/certificates/bounds.md)."""

import math
import operator
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from polyverify.checker.arithmetic.interval import Floats, Interval
from polyverify.checker.bounds.lowering import lower, read_choices
from polyverify.checker.bounds.program import Program
from polyverify.checker.bounds.quantity import Quantity
from polyverify.checker.network.bases import BSpline, Clamped, Radial
from polyverify.checker.network.conditions import append_conditions, append_formula
from polyverify.checker.network.graph import Network, Sum, View
from polyverify.checker.network.strict_json import (
    Json,
    decimal,
    fields,
    integer,
    listed,
    real,
    reals,
    require,
    same,
)
from polyverify.checker.proof.evidence import Evidence, Progress, worst_verdict
from polyverify.checker.proof.inequality import Domain, Inequality, verify_inequalities
from polyverify.checker.proof.stated_domain import StatedDomain
from polyverify.checker.proof.tree import leaves

CLAIM = "verdict box where of gap floor outputs slopes lipschitz monotone grids requirements"
RELATIONS = {"<=": operator.le, "<": operator.lt, ">=": operator.ge, ">": operator.gt}
DIRECTIONS = {"increasing": 1, "decreasing": -1}


def trend(lo: float | None, hi: float | None) -> str:
    """The word for what a slope's enclosure shows. An end that is None is unbounded."""
    rises, falls = lo is not None and lo >= 0, hi is not None and hi <= 0
    return "constant" if rises and falls else "increasing" if rises else "decreasing" if falls else "unproved"


def hidden_grids(network: Network) -> dict[int, list[float]]:
    """For each hidden node that feeds a basis with a grid, the range that all those un-extended grids cover."""
    first_layer = set(range(network.inputs))
    grids: dict[int, list[float]] = {}
    for node, block in network.blocks.items():
        if isinstance(block, View) and block.base in first_layer:
            first_layer.add(node)
        if not isinstance(block, Sum):
            continue
        for term in block.terms:
            if isinstance(basis := term.basis, BSpline | Clamped | Radial) and term.source not in first_layer:
                extra = basis.degree if isinstance(basis, BSpline) else 0
                knots, known = sorted(basis.knots), grids.get(term.source, [-np.inf, np.inf])
                lo, hi = sorted([knots[extra], knots[-1 - extra]])
                grids[term.source] = [max(lo, known[0]), min(hi, known[1])]
    return dict(sorted(grids.items()))


def verdict(claim: Json) -> str:
    """The worst of the requirements' verdicts; and `undecided` too if an enclosure is wider than the gap."""
    verdicts = [requirement["verdict"] for requirement in claim["requirements"]]
    floor = Fraction(real(claim["floor"]))
    if claim["gap"] is not None:
        for found in claim["outputs"]:
            (least, low), (high, most) = (map(Fraction, found[key]) for key in ("min", "max"))
            allowed = decimal(claim["gap"]) * max(high - low, Fraction(0)) + floor
            verdicts.append("proved" if max(low - least, most - high) <= allowed else "undecided")
    return worst_verdict(verdicts)


def _meets_limit(requirement: Json, value: float) -> bool:
    """Whether a value meets a limit, which means its shortest decimal exactly."""
    return bool(RELATIONS[requirement["relation"]](Fraction(value), decimal(requirement["limit"])))


class BoundsQuestions:
    """What a claim's `box`, `where`, `of` and `requirements` ask about, as nodes of the network.

    `nodes` are those whose extremes and slopes are stated. `conditions` has the parts of each requirement that
    is a condition, by that requirement's place.
    """

    def __init__(self, claim: Json, network: Network) -> None:
        self.network = network
        self.grids = hidden_grids(network)
        self.stated = StatedDomain(claim, network)
        self.free = self.stated.sides.lo < self.stated.sides.hi
        self.nodes = network.outputs
        if claim["of"] is not None:
            self.nodes = [append_formula(network, formula) for formula in listed(claim["of"])]
        self.conditions = {}
        for place, requirement in enumerate(listed(claim["requirements"])):
            if "condition" in requirement:
                self.conditions[place] = append_conditions(network, requirement["condition"])
                continue
            integer(requirement["output"], 0, len(network.outputs) - 1)
            if "limit" in requirement:
                require(claim["of"] is None, "a limit is judged by extremes that are not the outputs'")
            else:
                side = integer(requirement["input"], 0, network.inputs - 1)
                require(self.free[side], "a trend is stated in an input that the box fixes")

    def slopes_on(self, program: Program, boxes: Interval) -> tuple[Interval, Floats]:
        """The slopes (nodes, inputs, boxes), and the greatest length of each gradient over the free inputs.

        Both are unbounded wherever a node may be undefined.
        """
        state = program.run(boxes)
        quantities = [Quantity.of_node(program, node) for node in self.nodes]
        slopes = Interval.stack(quantity.gradient(program, state) for quantity in quantities)
        lengths = (Interval(slopes[:, self.free].magnitude) ** 2).sum(axis=1).sqrt().hi
        return slopes, np.nan_to_num(lengths, nan=np.inf, posinf=np.inf)

    @staticmethod
    def limit_follows(requirement: Json, outputs: Sequence[Any]) -> bool:
        """Whether the enclosures of the outputs' extremes prove a limit."""
        found = outputs[requirement["output"]]
        furthest = found["max"][1] if "<" in requirement["relation"] else found["min"][0]
        return _meets_limit(requirement, furthest)

    def against_trend(self, program: Program, requirement: Json) -> tuple[Domain, Quantity]:
        """The slope that must be at most 0, on a domain that holds the way between any two points of the claim's.

        That domain keeps only the conditions that hold on an interval of each line along that input.
        """
        side, inputs = requirement["input"], self.network.inputs
        on_inputs = [part for part in self.stated.where if max(part.sources, default=0) < inputs]
        kept = [part for part in on_inputs if part.is_interval_along(side)]
        slope = Quantity((program.outputs[0][requirement["output"]],), slope_input=side)
        return self.stated.on(program, kept), -slope if DIRECTIONS[requirement["relation"]] > 0 else slope

    def is_violated(self, place: int, requirement: Json, points: Any) -> bool:
        """Whether points of the domain break the requirement: one point, or for a trend two."""
        values = self.stated.witnessed(points)
        if "condition" in requirement:
            return len(points) == 1 and any(part.fails(values)[0] for part in self.conditions[place])
        output = values[self.network.outputs[requirement["output"]]]
        if "limit" in requirement:
            nearest = float((output.lo if "<" in requirement["relation"] else output.hi)[0])
            return len(points) == 1 and math.isfinite(nearest) and not _meets_limit(requirement, nearest)
        (start, end), side = np.array(points), requirement["input"]
        reverses = (DIRECTIONS[requirement["relation"]] * (output[1] - output[0])).hi < 0
        return bool(start[side] < end[side] and np.delete(start == end, side).all() and reverses)


def _end(value: Any, unbounded: float) -> float:
    """A stated end of an enclosure, where None stands for `unbounded`."""
    return unbounded if value is None else real(value)


class BoundsVerifier:
    """Each method checks the witnesses of one part of the claim, and adds what it states to `inequalities`."""

    def __init__(self, claim: Json, choices: Json, network: Network) -> None:
        self.claim, self.questions = claim, BoundsQuestions(claim, network)
        self.stated = self.questions.stated
        self.program = lower([network], self.stated.box, read_choices(choices, [network]))
        self.domain = self.stated.on(self.program)
        self.inequalities: dict[str, Inequality] = {}
        self._slopes_reached = np.empty(0)  # the least and the greatest, by node and input

    def _state(self, name: str, node: int, sign: int, limit: float) -> None:
        """Add the inequality that a node, or its negative, is at most a limit on the domain."""
        quantity = Quantity.of_node(self.program, node)
        self.inequalities[name] = Inequality(self.domain, quantity if sign > 0 else -quantity, limit)

    def extremes(self) -> None:
        """Check that each extreme's witness attains the inner end of its enclosure, and state the outer end."""
        found = [fields(entry, "min max argmin argmax") for entry in listed(self.claim["outputs"])]
        values = self.stated.witnessed([entry[key] for entry in found for key in ("argmin", "argmax")])
        for place, (node, entry) in enumerate(zip(self.questions.nodes, found, strict=True)):
            (least, low), (high, most) = reals(entry["min"], 2), reals(entry["max"], 2)
            require(values[node].hi[2 * place] <= low, "the min is not attained at its input")
            require(values[node].lo[2 * place + 1] >= high, "the max is not attained at its input")
            self._state(f"max {place}", node, 1, most)
            self._state(f"min {place}", node, -1, -least)

    def grids(self) -> None:
        """Check that each node which `leaves` its grid does so at its point, and state that those which `stay` do."""
        entries = [fields(entry, "node grid status x") for entry in listed(self.claim["grids"])]
        stated = [[entry["node"], entry["grid"]] for entry in entries]
        require(same(stated, list(map(list, self.questions.grids.items()))), "the grids are misstated")
        leaving = [entry for entry in entries if entry["status"] == "leaves"]
        values = self.stated.witnessed([entry["x"] for entry in leaving]) if leaving else []
        for place, entry in enumerate(leaving):
            value, (lo, hi) = values[entry["node"]][place], entry["grid"]
            require(value.defined and (value.hi < lo or value.lo > hi), "a node is not outside its grid")
        for entry in entries:
            has_no_point = entry["status"] in ("stays", "undecided") and entry["x"] is None
            require(entry["status"] == "leaves" or has_no_point, "a status is unknown")
            if entry["status"] == "stays":
                self._state(f"grid max {entry['node']}", entry["node"], 1, entry["grid"][1])
                self._state(f"grid min {entry['node']}", entry["node"], -1, -entry["grid"][0])

    def requirement(self, place: int, requirement: Json) -> None:
        """Check the points of a refuted requirement, or state what a proved one needs."""
        shape = "condition"
        if "limit" in requirement or "input" in requirement:
            shape = "output relation limit" if "limit" in requirement else "output relation input"
        judged, points = fields(requirement, f"verdict points {shape}")["verdict"], requirement["points"]
        if judged == "refuted":
            require(self.questions.is_violated(place, requirement, points), "a violation is false")
            return
        require(judged in ("proved", "undecided") and points == [], "a requirement is misjudged")
        if "limit" in requirement:
            holds = self.questions.limit_follows(requirement, self.claim["outputs"])
            require(holds == (judged == "proved"), "a requirement is misjudged")
        elif "input" in requirement:
            domain, slope = self.questions.against_trend(self.program, requirement)
            if judged == "proved" and not self._shown_by_slopes(requirement):
                self.inequalities[f"requirement {place}"] = Inequality(domain, slope, 0.0)
        elif judged == "proved":
            for part, condition in enumerate(self.questions.conditions[place]):
                self._state(f"requirement {place}.{part}", condition.node, 1, condition.limit)

    def _shown_by_slopes(self, trend: Json) -> bool:
        """Whether the tree of the slopes proves a trend. Where it does not, a proved trend may sharpen them."""
        if self.claim["of"] is not None or not self._slopes_reached.size:
            return False
        lo, hi = self._slopes_reached[:, trend["output"], trend["input"]]
        return bool(lo >= 0 if DIRECTIONS[trend["relation"]] > 0 else hi <= 0)

    def slopes(self, tree: Json) -> None:
        """Check the slopes and the Lipschitz constants on the leaves of their tree, which covers the whole box.

        An input that the box fixes has no difference quotient, so none may be stated for it.
        """
        pairs, nodes, free = self.claim["slopes"], self.questions.nodes, self.questions.free
        ends = np.array([[(_end(lo, -np.inf), _end(hi, np.inf)) for lo, hi in row] for row in pairs])
        lipschitz = np.array([_end(constant, np.inf) for constant in self.claim["lipschitz"]])
        counts = ends.shape, len(lipschitz)
        require(counts == ((len(nodes), len(free), 2), len(nodes)), "the slopes are miscounted")
        require(np.isinf(ends[:, ~free]), "a slope is stated in an input that the box fixes")
        lo, hi = np.full((2, *ends.shape[:2]), [[[np.inf]], [[-np.inf]]])
        steepest = np.zeros(len(nodes))
        for boxes in leaves(tree, self.stated.box, self.program.batch_size):
            slopes, lengths = self.questions.slopes_on(self.program, boxes)
            lo, hi = np.minimum(lo, slopes.lo.min(axis=-1)), np.maximum(hi, slopes.hi.max(axis=-1))
            steepest = np.maximum(steepest, lengths.max(axis=-1))
        self._slopes_reached = np.array([lo, hi])
        on_whole_box = self.claim["of"] is None and not self.stated.where
        for required in self.claim["requirements"]:
            if on_whole_box and "input" in required and required["verdict"] == "proved":
                pair = required["output"], required["input"]
                if DIRECTIONS[required["relation"]] > 0:
                    lo[pair] = max(lo[pair], 0.0)
                else:
                    hi[pair] = min(hi[pair], 0.0)
        require((ends[..., 0] <= lo) & (hi <= ends[..., 1]), "a slope's bound does not hold")
        require(steepest <= lipschitz, "a Lipschitz constant does not hold")
        trends = [[trend(*pair) for pair in row] for row in pairs]
        require(same(self.claim["monotone"], trends), "a trend is misstated")


def verify_requirements(claim: Json, proof: Json, network: Network, progress: Progress) -> None:
    """For another kind of claim: its `requirements`, each a condition or a trend, all hold on its domain."""
    questions = claim | {"of": None}
    verifier = BoundsVerifier(questions, fields(proof, "choices trees")["choices"], network)
    for place, requirement in enumerate(claim["requirements"]):
        is_proved = requirement["verdict"] == "proved" and "limit" not in requirement
        require(is_proved, "a requirement is not proved")
        verifier.requirement(place, requirement)
    verify_inequalities(verifier.program, verifier.inequalities, proof["trees"], progress)


def verify(evidence: Evidence) -> None:
    """Check a claim of `bounds`, or raise Rejected."""
    evidence.only_files("model.json")
    claim = evidence.claim(CLAIM)
    proof = fields(evidence.certificate["proof"], "choices trees slopes")
    verifier = BoundsVerifier(claim, proof["choices"], Network(evidence.model("model.json")))
    verifier.extremes()
    verifier.grids()
    verifier.slopes(proof["slopes"])
    for place, requirement in enumerate(claim["requirements"]):
        verifier.requirement(place, requirement)
    require(claim["verdict"] == verdict(claim), "the verdict does not follow")
    verify_inequalities(verifier.program, verifier.inequalities, proof["trees"], evidence.progress)
