"""What rounding adds to the distance from the original model, on a batch of boxes (proofs/code.md)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from polyverify.checker.arithmetic.ball import rounded_up
from polyverify.checker.arithmetic.interval import Bools, Floats, Interval
from polyverify.checker.bounds.lowering import MAX_RESOLUTION, lower, read_choices
from polyverify.checker.bounds.program import Program
from polyverify.checker.claims.export.edges import SourceRange
from polyverify.checker.claims.export.errors import Errors, Need, Trace
from polyverify.checker.claims.export.flow import Flow, Translator, Value
from polyverify.checker.claims.export.inputs import Inputs
from polyverify.checker.claims.export.known_ranges import verified_ranges
from polyverify.checker.claims.export.norms import CodedNorm, quotients
from polyverify.checker.claims.export.pins import Pins
from polyverify.checker.claims.export.precision import Precision
from polyverify.checker.claims.export.program import Code
from polyverify.checker.claims.export.shared import ModelFile, verify_total
from polyverify.checker.network.graph import Network
from polyverify.checker.network.strict_json import Json, fields, integer, listed, real, require
from polyverify.checker.proof.tree import batch_size, leaves


@dataclass(frozen=True, eq=False)
class ExactFlow:
    """A flow, with the program that encloses its exact values on boxes.

    `numbers` has the program's node for each of the network's, since `pins` add inputs and so renumber them.
    `known` has a range on the whole box for some of the network's nodes.
    """

    flow: Flow
    program: Program
    numbers: Sequence[int]
    pins: Pins
    known: Mapping[int, Interval]

    @staticmethod
    def read(
        models: Sequence[ModelFile], box: Interval, precision: Precision, proof: Json
    ) -> list["ExactFlow"]:
        """The flow of the exported model, which comes first, and of the original if the proof has a second."""
        require(1 <= len(proof["flows"]) <= len(models), "the flows are miscounted")
        translator = Translator(precision, listed(proof.get("unscaled", [])))
        flows: list[ExactFlow] = []
        for model, hints in zip(models, proof["flows"], strict=False):
            network = model.network
            network.require_domain(box)
            pins = Pins() if flows else _read_pins(proof["pins"], network)
            known = verified_ranges(proof["ranges"], model, box) if "ranges" in proof and not flows else {}
            require(not (known and pins), "a range does not hold for pinned nodes")
            flow = translator.flow(network, pins, whole=bool(flows))
            numbers = list(range(network.nodes))
            if pins:
                content, numbers = pins.disturbed(model.content)
                network = Network(content)
            choices = read_choices(fields(hints, "choices domains")["choices"], [network])
            program = lower([network], Interval(*pins.extended_box(box).T), choices)
            flows.append(ExactFlow(flow, program, numbers, pins, known))
        return flows

    @cached_property
    def _quotients(self) -> dict[Value, CodedNorm]:
        """The values that a norm gives, whose size is bounded whatever their operands are."""
        return quotients(self.flow)

    def ranges(self, boxes: Interval) -> tuple[dict[Value, Interval], Bools]:
        """The range of each value on boxes of shape (inputs, count), and where each output is defined."""
        radii = np.outer(list(self.pins.values()), np.ones(boxes.lo.shape[1]))
        state = self.program.run(Interval(np.vstack([boxes.lo, -radii]), np.vstack([boxes.hi, radii])))
        views, nodes = self.program.views[0], self.flow.nodes

        def enclose(value: Value) -> Interval:
            node = nodes[value]
            bounds = state.bounds(views[self.numbers[node]])
            return bounds.narrowed(self.known[node]) if node in self.known else bounds

        ranges = self.flow.enclose(enclose)
        ranges |= {value: ranges[value].narrowed(norm.limit) for value, norm in self._quotients.items()}
        # Code leaves out the base of a zeroth power, so the program's own outputs are asked too.
        return ranges, np.array([state.bounds(view).defined for view in self.program.outputs[0]])


@dataclass(frozen=True)
class Rounding:
    """The result of the analysis on a batch of boxes.

    `added` (outputs, boxes) bounds what rounding adds to the distance from the original. It holds only if each
    of the `needs` (allowances, boxes) is at most its allowance.
    """

    added: Floats
    needs: Floats


class Analysis:
    """Bounds the errors of the proof's program against the first flow, and those of moving the inputs in the last.

    If the proof has no program, `code` is None and only the inputs are rounded. `allowances` are what the
    analysis assumes: the ends of each table's domain, each gate's band and each pin's radius. They are keyed by
    the flow's place and the need that they must cover.
    """

    def __init__(self, flows: Sequence[ExactFlow], inputs: Inputs, proof: Json) -> None:
        require(len(flows) == 2 or inputs.within_box, "inputs beyond the box are covered without a proof")
        code = Code.read(proof["program"], flows[0].flow, inputs.accepted) if "program" in proof else None
        self.flows, self.code, self._inputs = flows, code, inputs
        steps = zip(flows[0].flow.values, code.steps, strict=True) if code else ()
        self.bands = {value: step.parameter for value, step in steps if value.operation == "side"}
        guarded = flows[0].flow.places if code else ()
        self.allowances: dict[tuple[int, Need], float] = {}
        self._errors = []
        for place, (exact, hints) in enumerate(zip(flows, proof["flows"], strict=True)):
            domains = dict(zip(exact.flow.sources, map(_read_domain, hints["domains"]), strict=True))
            moves = inputs if exact is flows[-1] else replace(inputs, rounding=None)
            self._errors.append(Errors(exact.flow, None if place else code, moves, domains, guarded))
            for value in exact.flow.values:
                if value in domains:
                    self.allowances[place, ("low", value)] = -domains[value].lo
                    self.allowances[place, ("high", value)] = domains[value].hi
                if value in self.bands:
                    self.allowances[place, ("band", value)] = self.bands[value]
                if value.operation == "pin":
                    self.allowances[place, ("pin", value)] = exact.pins[exact.flow.nodes[value]]

    def run(self, boxes: Interval) -> Rounding:
        """Analyse boxes of shape (inputs, count). An error is NaN where a value may overflow or be undefined."""
        count = boxes.lo.shape[1]
        traces: list[Trace] = []
        added = np.zeros(1)
        for exact, errors in zip(self.flows, self._errors, strict=True):
            ranges, defined = exact.ranges(boxes)
            trace = errors.run(ranges, count)
            defined = defined & _all_defined(ranges)
            if traces:
                defined &= self._defined_beyond_the_box(exact.flow, trace)
            added = added + np.where(defined, [trace.errors[value] for value in exact.flow.outputs], np.nan)
            traces.append(trace)
        needs = np.array([traces[place].needs[need] for place, need in self.allowances]).reshape(-1, count)
        return Rounding(rounded_up(added), needs)

    def verify(self, claim: Json, tree: Json, exact: Floats) -> None:
        """Require the allowances and the claim's bounds on every box of the tree.

        `exact` bounds the distance before any rounding.
        """
        allowances = np.array(list(self.allowances.values()))[:, None]
        nodes = sum(len(flow.numbers) for flow in self.flows)
        for boxes in leaves(tree, self._inputs.box, batch_size(nodes)):
            rounding = self.run(boxes)
            require(rounding.needs <= allowances, "a value may leave its range, or an error its allowance")
            verify_total(claim, exact, rounding.added)

    def _defined_beyond_the_box(self, flow: Flow, trace: Trace) -> Any:
        """For each box, whether the original is sure to have a value at the caller's input.

        That input may lie just beyond the claim's box, where no other box of the tree vouches for it.
        """
        box = self._inputs.box
        inside = np.ones(1, dtype=bool)
        for value in (value for value in flow.values if value.operation == "input"):
            hull = trace.hull(value)
            inside = inside & (box.lo[value.meaning] <= hull.lo) & (hull.hi <= box.hi[value.meaning])
        return inside | _all_defined(flow.enclose(trace.hull))


def _all_defined(ranges: Mapping[Value, Interval]) -> Any:
    """For each box, whether every one of the values is defined on it."""
    return np.all(np.broadcast_arrays(*(enclosure.defined for enclosure in ranges.values())), axis=0)


def _read_pins(content: Any, network: Network) -> Pins:
    """A certificate's pins, each as [node, radius]. An input cannot be pinned."""
    hidden = network.inputs, network.nodes - 1
    pins = Pins((integer(node, *hidden), real(radius)) for node, radius in listed(content))
    require(all(radius >= 0 for radius in pins.values()), "a pin's radius is negative")
    return pins


def _read_domain(content: Any) -> SourceRange:
    """A certificate's [lo, hi, work] for one source of edges."""
    lo, hi, work = content
    require(real(lo) <= real(hi), "a domain is empty")
    return SourceRange(lo, hi, integer(work, 1, MAX_RESOLUTION))
