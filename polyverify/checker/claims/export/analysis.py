"""The distance from an original model to the code, on a batch of boxes (proofs/code.md)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from polyverify.checker.arithmetic.interval import Floats, Interval, inflate
from polyverify.checker.bounds.lowering import MAX_RESOLUTION, lower, read_choices
from polyverify.checker.bounds.program import Program, State
from polyverify.checker.claims.export.edges import Domain
from polyverify.checker.claims.export.errors import Errors, Need, Trace
from polyverify.checker.claims.export.flow import Flow, Translator, Value
from polyverify.checker.claims.export.pins import lower_pinned
from polyverify.checker.claims.export.precision import Precision
from polyverify.checker.claims.export.program import read_code
from polyverify.checker.network.graph import Network
from polyverify.checker.network.strict_json import Json, fields, integer, real, require


@dataclass(frozen=True, eq=False)
class Exact:
    """A flow, and the program whose last network gives the ranges of its nodes."""

    flow: Flow
    program: Program

    def ranges(self, state: State) -> dict[Value, Interval]:
        return self.flow.enclose(lambda value: state.bounds(self.program.views[-1][self.flow.nodes[value]]))


def proof_box(original: Network, model: Network, box: Interval, accepted: Floats) -> Interval:
    """A model that is exported as it is can be analysed on all accepted inputs at once."""
    return box.hull(Interval(*accepted.T)) if model is original and model.confinement is None else box


def exact_flows(
    original: Network, model: Network, box: Interval, precision: Precision, proof: Json
) -> list[Exact]:
    """For the exported model and, if inputs beyond the box are accepted, for the original."""
    pins = {integer(node, 0, model.nodes - 1): real(radius) for node, radius in proof["pins"]}
    translator = Translator(precision)
    flows: list[Exact] = []
    require(len(proof["flows"]) in (1, 2), "the flows are miscounted")
    for networks, own, pinned in zip(
        ([original, model] if pins else [model], [original]), proof["flows"], (pins, {}), strict=False
    ):
        choices = read_choices(fields(own, "choices domains")["choices"], networks)
        program = (
            lower_pinned(original, model, box, choices, pins) if pinned else lower(networks, box, choices)
        )
        flows.append(Exact(translator.flow(networks[-1], pinned, whole=bool(flows)), program))
    return flows


@dataclass(frozen=True)
class Report:
    """On each box, given that every need is at most its allowance. Needs are listed flow by flow.

    `added` bounds what the code adds to the compression's error, which is `compression` if there are pins.
    """

    added: Floats
    compression: Floats | None
    needs: Floats

    def total(self, proved: Floats) -> Floats:
        """The distance from the original, given the compression's own bound for each output."""
        return (Interval(proved[:, None] if self.compression is None else self.compression) + self.added).hi


class Analysis:
    def __init__(self, flows: Sequence[Exact], accepted: Floats, precision: Precision, proof: Json) -> None:
        self.flows, box, flow = flows, flows[0].program.box, flows[0].flow
        self.code = read_code(proof["program"], flow, accepted, precision)
        boxes = box, Interval(*accepted.T)
        within = (box.lo <= boxes[1].lo) & (boxes[1].hi <= box.hi)
        require(len(flows) == 2 or within.all(), "inputs beyond the box are accepted without a proof")
        parameters = dict(zip(flow.values, (step.parameter for step in self.code.steps), strict=True))
        self.bands = {value: band for value, band in parameters.items() if value.operation == "side"}
        pins = dict(proof["pins"])
        self.allowances: dict[tuple[int, Need], float] = {}
        self._errors = []
        for place, (exact, own) in enumerate(zip(flows, proof["flows"], strict=True)):
            domains = dict(zip(exact.flow.sources, map(_read_domain, own["domains"]), strict=True))
            self._errors.append(Errors(exact.flow, None if place else self.code, boxes, domains, flow.places))
            for value in exact.flow.values:
                if value in domains:
                    self.allowances[place, ("low", value)] = -domains[value].lo
                    self.allowances[place, ("high", value)] = domains[value].hi
                if value in self.bands:
                    self.allowances[place, ("band", value)] = self.bands[value]
                if value.operation == "pin":
                    self.allowances[place, ("pin", value)] = pins[flow.nodes[value]]

    def run(self, boxes: Interval) -> Report:
        count, traces, added = boxes.lo.shape[1], [], np.zeros(1)
        states = [exact.program.run(boxes) for exact in self.flows]
        for exact, errors, state in zip(self.flows, self._errors, states, strict=True):
            traces.append(trace := errors.run(exact.ranges(state), count))
            own = np.array([trace.errors[value] for value in exact.flow.outputs])
            # Code leaves out the base of a zeroth power, so the program's own outputs are asked too.
            defined = np.array([state.bounds(view).defined for view in exact.program.outputs[-1]])
            defined &= _defined(exact.flow, trace, moved=len(traces) == 2)
            added = added + np.where(defined, own, np.nan)
        program = self.flows[0].program
        compression = program.differences(states[0]).magnitude if len(program.views) == 2 else None
        needs = np.array([traces[place].needs[need] for place, need in self.allowances]).reshape(-1, count)
        return Report(inflate(added, 0.0), compression, needs)


def _defined(flow: Flow, trace: Trace, moved: bool) -> Any:
    """Whether every exact value is defined; if `moved`, beyond the box as well."""
    ranges = flow.enclose(trace.reach) if moved else trace.ranges
    return np.all(np.broadcast_arrays(*(own.defined for own in ranges.values())), axis=0)


def _read_domain(content: Any) -> Domain:
    lo, hi, work = content
    require(real(lo) <= real(hi), "a domain is empty")
    return Domain(lo, hi, integer(work, 1, MAX_RESOLUTION))
