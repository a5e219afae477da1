"""One pass of error analysis through a flow, on a batch of boxes (proofs/code.md)."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from polyverify.checker.arithmetic.ball import rounded_up
from polyverify.checker.arithmetic.interval import Floats, Interval
from polyverify.checker.arithmetic.r_functions import conjunction, conjunction_slopes
from polyverify.checker.claims.export.edges import Edges, SourceRange
from polyverify.checker.claims.export.flow import Flow, Meet, Value, exact_range
from polyverify.checker.claims.export.inputs import Inputs
from polyverify.checker.claims.export.norms import CodedNorm, quotients, squares_plainly
from polyverify.checker.claims.export.precision import EXACT, Precision, Rounded, inverse_error
from polyverify.checker.claims.export.program import Code, Table, Tables
from polyverify.checker.claims.export.splines import SplineTable
from polyverify.checker.network.strict_json import require

# What the analysis relies on: "low" and "high" are the ends of a value's hull, the first negated; "band" is
# twice the error of a gate's constraint; "pin" is the error that arrives at a pin.
Need = tuple[str, Value]


@dataclass
class Trace:
    """What one pass knows of each value, for a batch of boxes.

    `ranges` enclose the exact values, and `errors` bound how far the computed ones are from them. `needs` are
    what those bounds rest on.
    """

    ranges: dict[Value, Interval]
    limits: Mapping[Value, Interval] = field(default_factory=dict)  # on the computed value as well
    errors: dict[Value, Floats] = field(default_factory=dict)
    needs: dict[Need, Floats] = field(default_factory=dict)
    norms: dict[CodedNorm, Floats] = field(default_factory=dict)  # the error of each of a norm's quotients

    def hull(self, value: Value) -> Interval:
        """An interval that holds both the exact and the computed value."""
        hull = self.ranges[value] + Interval(-self.errors[value], self.errors[value])
        return hull.narrowed(self.limits[value]) if value in self.limits else hull


class Errors:
    """Carries errors through a flow, operation by operation.

    An error is the distance between the flow's exact value at a point of the box, and the value that `code`
    computes at the nearby point that `inputs` describes. Without code, the exact flow is taken at that point.
    The gates in `guarded` are known to have given status 0.
    """

    def __init__(
        self,
        flow: Flow,
        code: Code | None,
        inputs: Inputs,
        domains: Mapping[Value, SourceRange],
        guarded: Collection[Value],
    ) -> None:
        self.flow, self._inputs, self._guarded = flow, inputs, guarded
        self._precision = code.precision if code else EXACT
        steps = zip(flow.values, code.steps, strict=True) if code else ()
        self._parameters = {value: step.parameter for value, step in steps}
        self._sums = {total: self._prepare(total, domains) for total in flow.sums}
        meets = (value.meaning for value in flow.values if code and value.operation == "meet")
        self._drifts = {meet: self._drift(meet) for meet in meets}
        found = quotients(flow)
        plain = {norm for norm in set(found.values()) if code is None or self._squares_plainly(norm)}
        self._quotients = {value: norm for value, norm in found.items() if norm in plain}
        self._limits = {v: inputs.covered[v.meaning] for v in flow.values if v.operation == "input"}
        self._limits |= {norm.squares: Interval(0.0, np.inf) for norm in plain}

    def _squares_plainly(self, norm: CodedNorm) -> bool:
        """Whether the code computes a norm's sum of squares in the way that the rule for norms assumes."""
        return squares_plainly(self._parameters[norm.squares.operands[0]], len(norm.parts))

    def _prepare(
        self, total: Value, domains: Mapping[Value, SourceRange]
    ) -> tuple[list[Edges], Floats, Floats]:
        """What no box changes about a sum: the edges from each source, and the error and the size that the bias
        brings.
        """
        layer = self._parameters.get(total, Tables(total.meaning.bias, []))
        misfit = Interval(layer.bias) - total.meaning.bias
        tables: dict[int, dict[Table | SplineTable, Floats]] = {
            self.flow.places[source]: {} for source in total.operands
        }
        additions = np.zeros(len(layer.bias))
        for table in reversed(layer.tables):
            if isinstance(table, Table):
                misfit[table.targets] -= table.offsets
            additions[table.targets] += 1
            tables[table.source][table] = self._precision.summation_share(additions[table.targets])
        edges = [
            Edges(fan, tables[self.flow.places[source]], domains[source], self._precision)
            for source, fan in zip(total.operands, total.fans(), strict=True)
        ]
        size = np.abs(layer.bias)
        return edges, misfit.magnitude + self._precision.summation_share(additions) * size, size

    def run(self, ranges: dict[Value, Interval], count: int) -> Trace:
        """Bound the error of every value on `count` boxes, given the exact ranges there."""
        trace = Trace(ranges, self._limits)
        for value in self.flow.values:
            if value.operation == "sum":
                trace.errors[value] = self._sum(value, trace, count)
            else:
                trace.errors[value] = self._error(value, trace) + np.zeros(count)
            if norm := self._quotients.get(value):
                if norm not in trace.norms:
                    trace.norms[norm] = norm.error(ranges[norm.squares], trace.errors, self._precision)
                trace.errors[value] = np.fmin(trace.errors[value], trace.norms[norm])
        return trace

    def _sum(self, total: Value, trace: Trace, count: int) -> Floats:
        """The error of each node of a sum: its bias's, what its sources carry in, and its tables' own."""
        prepared, *bias = self._sums[total]
        errors, sizes = (np.tile(column[:, None], count) for column in bias)
        for source, edges in zip(total.operands, prepared, strict=True):
            hull = trace.hull(source)
            errors[edges.targets] += self._carried(edges, source, trace)
            trace.needs["low", source], trace.needs["high", source] = -hull.lo, hull.hi
            if self._parameters:
                table_error, size = edges.table_errors(hull)
                errors[edges.targets] += table_error
                sizes[edges.targets] += size
        return np.where(sizes <= self._precision.limit, rounded_up(errors, 2 * len(prepared)), np.nan)

    def _carried(self, edges: Edges, source: Value, trace: Trace) -> Floats | float:
        """How far the error of their source moves the exact edges."""
        inputs, column = self._inputs, source.meaning
        if source.operation != "input" or inputs.rounding:
            return edges.moved(trace.hull(source), trace.errors[source])
        if not inputs.overhang_widths[column].any():
            return 0.0
        # An input that is not rounded moves only beyond the box.
        moved = edges.moved(inputs.overhangs[column], inputs.overhang_widths[column])
        return inputs.at_faces(column, trace.ranges[source], moved)

    def _error(self, value: Value, trace: Trace) -> Floats:
        """The error of any value but a sum, from the errors `e` of its operands."""
        e = [trace.errors[operand] for operand in value.operands]
        match value.operation:
            case "input":
                return self._inputs.error(value.meaning, trace.ranges[value])
            case "row":
                return np.asarray(e[0][value.meaning])
            case "const":
                chosen = self._parameters.get(value)
                return np.zeros(1) if chosen is None else (trace.ranges[value] - chosen).magnitude
            case "neg" | "abs" | "copy":
                return e[0]
            case "min":
                return np.maximum(e[0], e[1])
            case "pin":
                trace.needs["pin", value] = e[0]
                return np.zeros(1)
            case "side":
                if value in self._guarded:
                    trace.needs["band", value] = 2 * e[0]
                return np.where((e[0] == 0) | (trace.ranges[value.operands[0]].mignitude > e[0]), 0.0, 2.0)
            case "step" | "sgn":
                return np.zeros(1) if value in self._guarded else e[0]
            case "meet":
                return self._meet(value.meaning, trace)
        x = [trace.ranges[operand] for operand in value.operands]
        return _arithmetic(value.operation, self._precision, trace.ranges[value].magnitude, x, e)

    def _meet(self, meet: Meet, trace: Trace) -> Floats:
        """The error of an R-conjunction. Its own slopes carry its operands' errors; its closed form adds only
        rounding.
        """
        f, g = trace.hull(meet.f), trace.hull(meet.g)
        by_f, by_g = conjunction_slopes(f, g, meet.alpha)
        carried = by_f.magnitude * trace.errors[meet.f] + by_g.magnitude * trace.errors[meet.g]
        return rounded_up(carried + (self._rounding(meet, f, g) if self._parameters else 0.0))

    def _rounding(self, meet: Meet, f: Interval, g: Interval) -> Floats:
        """The error of the conjunction's closed form, for operands that have none."""
        precision = self._precision
        alone = _without_errors(meet, f, g)
        fits = np.isfinite(self._visit(meet.divisor, alone)) & (2 * g.magnitude <= precision.limit)
        # Rounding keeps a sum's sign, so it may as well come after the minimum.
        alone.ranges[meet.below] = (f + g).minimum(Interval(0.0))
        zero = self._visit(meet.below.operands[1], alone)  # a constant, which the certificate chooses
        alone.errors[meet.below] = precision.rounded(alone.ranges[meet.below].magnitude, zero).error
        size_f, size_g = Interval(f.magnitude), Interval(g.magnitude)
        ratio = _ratio(meet)
        size = 2 * ratio * size_f.minimum(size_g)  # of the quotient 2fg / divisor
        error = 2 * size * (self._drifts[meet] + 4 * precision.unit) + 6 * ratio**2 * precision.divisor_shift
        error = error + (3 * size_g * (size_f + 1) + 1) * precision.tiny
        carried = self._visit(meet.linear, alone) + precision.rounded(size.hi, error.hi).error
        total = precision.rounded(conjunction(f, g, meet.alpha).magnitude, carried)
        return np.where(fits, total.error, np.nan)

    def _drift(self, meet: Meet) -> Interval:
        """The relative error of a conjunction's divisor.

        Its absolute error is at most a * max(|f|, |g|) + b, so analyses for operands of size 1 and 0 bound a
        and b.
        """
        a, b = (
            self._visit(meet.divisor, _without_errors(meet, side, side))
            for side in (Interval(-1.0, 1.0), Interval(0.0))
        )
        drift = _ratio(meet) * a
        stays_positive = (drift.hi <= 0.5) & (2 * b <= self._precision.divisor_shift)
        require(stays_positive, "a gate's divisor may round to 0")
        return drift

    def _visit(self, value: Value, trace: Trace) -> Floats:
        """The error of one value. Operands that the trace lacks are analysed first."""
        if value not in trace.errors:
            for operand in value.operands:
                self._visit(operand, trace)
            trace.ranges[value] = exact_range(value, trace.ranges)
            trace.errors[value] = self._error(value, trace)
        return trace.errors[value]


def _without_errors(meet: Meet, f: Interval, g: Interval) -> Trace:
    """A trace that starts at a conjunction's operands, with these ranges and no errors."""
    return Trace({meet.f: f, meet.g: g}, errors={meet.f: np.zeros(1), meet.g: np.zeros(1)})


def _ratio(meet: Meet) -> Interval:
    """Neither operand exceeds this multiple of the exact divisor, before its shift."""
    return Interval.exact(1 / (1 - meet.alpha**2)).sqrt() if meet.alpha < 0 else Interval(1.0)


def _arithmetic(
    operation: str, precision: Precision, size: Floats, x: list[Interval], e: list[Floats]
) -> Floats:
    """The error of an operation that rounds, whose exact result is at most `size`."""
    match operation:
        case "add":
            carried = e[0] + e[1]
        case "mul":
            return (Rounded(precision, x[0].magnitude, e[0]) * Rounded(precision, x[1].magnitude, e[1])).error
        case "inverse":
            carried = inverse_error(x[0], e[0])
        case "sqrt":
            carried = np.fmin(np.sqrt(e[0]), e[0] / np.sqrt(np.abs(x[0].lo)))  # e / -0.0 would be -inf
        case _:
            # hypot: the squares and their sum move the root by a share of 2u, and underflow by 2 sqrt(tiny).
            root = size + e[0] + e[1]
            carried = e[0] + e[1] + 2 * precision.unit * root + 2 * np.sqrt(precision.tiny)
            carried = np.where(root * root <= precision.limit, carried, np.nan)
    return precision.rounded(size, carried).error
