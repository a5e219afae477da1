"""A model's extremes, slopes, grid excursions and requirements (docs/certificates/bounds.md)."""

import operator
from collections.abc import Iterator
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from polyverify.checker.arithmetic.interval import Floats, Interval
from polyverify.checker.bounds.lowering import lower, read_choices
from polyverify.checker.bounds.program import Program
from polyverify.checker.network.bases import BSpline, Clamped, Radial
from polyverify.checker.network.graph import Network, Sum, View
from polyverify.checker.network.strict_json import (
    Json,
    box,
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
from polyverify.checker.proof.tree import leaves

RELATIONS = {"<=": operator.le, "<": operator.lt, ">=": operator.ge, ">": operator.gt}
DIRECTIONS = {"increasing": 1, "decreasing": -1}


def signed(view: View, sign: int) -> View:
    return view.then(Fraction(sign), Fraction(0))


def slopes_on(program: Program, views: list[View], boxes: Interval) -> Interval:
    """Shape (views, inputs, boxes). Unbounded wherever the function may be undefined."""
    state = program.run(boxes)
    return Interval.stack(
        program.slopes(state, view).only(state.bounds(view).defined) for view in views
    ).or_entire()


def steepness(slopes: Interval) -> Floats:
    """The Euclidean length of the largest gradient, for slopes (views, inputs, boxes)."""
    return np.nan_to_num((Interval(slopes.magnitude) ** 2).sum(axis=1).sqrt().hi, nan=np.inf, posinf=np.inf)


def trend(lo: float | None, hi: float | None) -> str:
    rises, falls = lo is not None and lo >= 0, hi is not None and hi <= 0
    return "constant" if rises and falls else "increasing" if rises else "decreasing" if falls else "unproved"


def hidden_grids(network: Network) -> dict[int, list[float]]:
    """For each hidden node that feeds a basis with a grid, the range that all those un-extended grids cover."""
    first_layer = set(range(network.inputs))
    grids: dict[int, list[float]] = {}
    for node, block in network.blocks.items():
        if isinstance(block, View) and block.base in first_layer:
            first_layer.add(node)
        for term in block.terms if isinstance(block, Sum) else ():
            if isinstance(basis := term.basis, BSpline | Clamped | Radial) and term.source not in first_layer:
                extra = basis.degree if isinstance(basis, BSpline) else 0
                knots, known = sorted(basis.knots), grids.get(term.source, [-np.inf, np.inf])
                lo, hi = sorted([knots[extra], knots[-1 - extra]])
                grids[term.source] = [max(lo, known[0]), min(hi, known[1])]
    return dict(sorted(grids.items()))


def judge(requirement: Json, claim: Json, network: Network) -> str:
    """The verdict on a requirement, from the claim's extremes and slopes and the requirement's own points."""
    output = integer(requirement["output"], 0, len(network.outputs) - 1)
    points = [point_in(x, box(claim["box"], network.inputs)) for x in listed(requirement["points"])]
    values = network(np.array(points))[output] if points else None
    if "limit" in requirement:
        relation, limit = RELATIONS[requirement["relation"]], Fraction(repr(real(requirement["limit"])))
        upper, extremes = "<" in requirement["relation"], claim["outputs"][output]
        if values is not None:
            require(
                len(points) == 1
                and not relation(Fraction(float((values.lo if upper else values.hi)[0])), limit),
                "a violation is false",
            )
            return "refuted"
        return (
            "proved"
            if relation(Fraction(extremes["max"][1] if upper else extremes["min"][0]), limit)
            else "undecided"
        )
    side, sign = integer(requirement["input"], 0, network.inputs - 1), DIRECTIONS[requirement["relation"]]
    if values is not None:
        (start, end), others = points, np.arange(network.inputs) != side
        reverses = (sign * (values[1] - values[0])).hi < 0
        require(start[side] < end[side] and (start == end)[others].all() and reverses, "a violation is false")
        return "refuted"
    return (
        "proved" if claim["monotone"][output][side] in (requirement["relation"], "constant") else "undecided"
    )


def overall(verdicts: list[str]) -> str:
    return next((verdict for verdict in ("refuted", "undecided") if verdict in verdicts), "proved")


def _end(value: Any, unbounded: float) -> float:
    return unbounded if value is None else real(value)


class _Verifier:
    def __init__(self, claim: Json, proof: Json, network: Network) -> None:
        self.claim, self.proof, self.network = claim, proof, network
        self.domain = box(claim["box"], network.inputs)
        self.program = lower([network], self.domain, read_choices(proof["choices"], [network]))
        self.outputs = list(self.program.outputs[0])

    def _leaves(self, tree: Json, view: View | None = None) -> Iterator[Interval]:
        slopes = None if view is None else partial(slopes_on, self.program, [view])
        return leaves(tree, self.domain, self.program.batch_size, slopes and (lambda x: slopes(x)[0]))

    def extremes(self) -> None:
        found = self.claim["outputs"]
        points = [
            point_in(fields(own, "min max argmin argmax")[key], self.domain)
            for own in found
            for key in ("argmin", "argmax")
        ]
        values = self.network(np.array(points))
        for output, (view, own, trees) in enumerate(
            zip(self.outputs, found, self.proof["extremes"], strict=True)
        ):
            for place, (key, sign) in enumerate((("min", -1), ("max", 1))):
                attained, limit = (sign * reals(own[key], 2))[::sign]
                value = values[output, 2 * output + place]
                require(
                    attained <= (value.lo if sign > 0 else -value.hi),
                    f"the {key} is not attained at its input",
                )
                target = signed(view, sign)
                settled = self.program.root.bounds(target).hi <= limit
                for boxes in self._leaves(trees[key], target):
                    holds = settled.all() or self.program.run(boxes).bounds(target).hi <= limit
                    require(holds, f"the bound on the {key} does not hold on a box of the tree")

    def slopes(self) -> None:
        pairs = self.claim["slopes"]
        ends = np.array([[(_end(lo, -np.inf), _end(hi, np.inf)) for lo, hi in row] for row in pairs])
        lipschitz = np.array([_end(constant, np.inf) for constant in self.claim["lipschitz"]])
        shape = len(self.outputs), self.network.inputs
        require(ends.shape == (*shape, 2) and len(lipschitz) == shape[0], "the slopes have the wrong shape")
        for boxes in self._leaves(self.proof["slopes"]):
            slopes = slopes_on(self.program, self.outputs, boxes)
            require(
                (ends[..., :1] <= slopes.lo) & (slopes.hi <= ends[..., 1:]), "a slope's bound does not hold"
            )
            require(steepness(slopes) <= lipschitz[:, None], "a Lipschitz constant does not hold")
        require(
            same(self.claim["monotone"], [[trend(*pair) for pair in row] for row in pairs]),
            "a trend is misstated",
        )

    def grids(self) -> None:
        entries = [fields(entry, "node grid status x") for entry in listed(self.claim["grids"])]
        stated = [[entry["node"], entry["grid"]] for entry in entries]
        require(same(stated, list(map(list, hidden_grids(self.network).items()))), "the grids are misstated")
        for entry in entries:
            shown = entry["status"] == "leaves"
            require(
                shown or (entry["status"] in ("stays", "undecided") and entry["x"] is None),
                "a status is unknown",
            )
        if leaving := [entry for entry in entries if entry["status"] == "leaves"]:
            values = self.network.values(np.array([point_in(entry["x"], self.domain) for entry in leaving]))
            for place, entry in enumerate(leaving):
                value, (lo, hi) = values[entry["node"]][place], entry["grid"]
                require(value.defined and (value.hi < lo or value.lo > hi), "a node is not outside its grid")
        staying = [entry for entry in entries if entry["status"] == "stays"]
        for boxes in self._leaves(self.proof["grids"]):
            state = self.program.run(boxes) if staying else self.program.root
            for entry in staying:
                value, (lo, hi) = state.bounds(self.program.views[0][entry["node"]]), entry["grid"]
                require((lo <= value.lo) & (value.hi <= hi), "a node is not proved to stay in its grid")


def verify(evidence: Evidence) -> None:
    evidence.only_files("model.json")
    claim = evidence.claim("verdict box outputs slopes lipschitz monotone grids requirements")
    proof = fields(evidence.certificate["proof"], "choices extremes slopes grids")
    verifier = _Verifier(claim, proof, Network(evidence.model("model.json")))
    verifier.extremes()
    verifier.slopes()
    verifier.grids()
    for requirement in listed(claim["requirements"]):
        fields(
            requirement, f"verdict output relation points {'limit' if 'limit' in requirement else 'input'}"
        )
        require(
            requirement["verdict"] == judge(requirement, claim, verifier.network),
            "a requirement is misjudged",
        )
    require(
        claim["verdict"] == overall([r["verdict"] for r in claim["requirements"]]),
        "the verdict does not follow",
    )
