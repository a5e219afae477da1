"""Choosing the numbers of a program: its constants, the bands of its gates and its tables."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.claims.export.c_packed import PackedC
from polyverify.checker.claims.export.edges import SourceRange
from polyverify.checker.claims.export.flow import Flow, Value
from polyverify.checker.claims.export.program import Code, Table
from polyverify.checker.claims.export.splines import ComputedKnots, SplineTable
from polyverify.checker.network.bases import Function
from polyverify.exporters.costs import array_bytes
from polyverify.exporters.job import Job
from polyverify.exporters.polynomial_tables import TableFit, term_groups
from polyverify.exporters.shortening import shortened_biases, shortened_polynomials, shortened_splines
from polyverify.exporters.spline_tables import SplineCopier
from polyverify.model import bases as model_bases

_ACTIVATIONS = ("silu", "gelu", "sigmoid", "softplus", "tanh")  # tame on any range, so one table serves all
_ACTIVATION_SHARE = 0.25  # tuned: of the budget, what their tables may add on top of it


@dataclass(frozen=True)
class _Thrift:
    """How hard a compact program saves space.

    `price` coefficients may be added to save a table of splines, and so time. A polynomial may round by `leniency`
    tolerances before it is split.
    """

    price: int
    leniency: int


# Tuned. The second is for a compression whose data would otherwise pass 4 bytes for each of its numbers.
_USUAL, _SMALLEST = _Thrift(8, 16), _Thrift(2, 128)

Domains = Mapping[Value, SourceRange]  # for each source of edges


def _content(table: Table | SplineTable | ComputedKnots) -> Json:
    """A table as the certificate stores it."""
    return {
        key: _content(value) if isinstance(value, ComputedKnots) else np.asarray(value).tolist()
        for key, value in vars(table).items()
        if value is not None
    }


@dataclass(frozen=True)
class ProgramWriter:
    """Fills in the outline of a flow.

    `budget` is what the tables may add to each output. With 0 they are as accurate as the type allows.
    A `compact` program avoids storing more numbers than the model does. Unless it is unrolled, it copies splines,
    has one table for an activation, and rounds coefficients to few bits. Otherwise splines become polynomials,
    which take about four times the space and round less.
    """

    job: Job
    budget: Floats
    compact: bool = False

    @property
    def _loops(self) -> bool:
        """Whether the code will loop over its tables, which alone can hold splines and share numbers."""
        return self.compact and not self.job.unroll

    @property
    def unscaled(self) -> list[str]:
        """The activations that several terms have. Their one table needs the argument as it is."""
        bases = (term.basis for term in self.job.model.terms())
        counts = Counter(basis.name for basis in bases if isinstance(basis, model_bases.Function))
        return [name for name in _ACTIVATIONS if counts[name] > 1 and self._loops]

    def __call__(self, flow: Flow, domains: Sequence[SourceRange], bands: Mapping[int, float]) -> Json:
        """The program, given the range of each of the flow's sources and the band of each gate's step."""
        program = self._program(flow, domains, bands, _USUAL)
        if self._loops and self.job.compression:
            packed = PackedC(Code.read(program, flow, self.job.box), self.job.name)
            if array_bytes(packed.definitions()) + 8 * len(self.job.box) > 4 * self.job.model.numbers:
                return self._program(flow, domains, bands, _SMALLEST)
        return program

    def _program(
        self, flow: Flow, domains: Sequence[SourceRange], bands: Mapping[int, float], thrift: _Thrift
    ) -> Json:
        """The program, written with this thrift."""
        program = flow.outline()
        by_source = dict(zip(flow.sources, domains, strict=True))
        # The sums that are layers of the network, with their first nodes. The others compute one function each.
        layers = {row.operands[0]: n - row.meaning for row, n in flow.nodes.items() if row.operation == "row"}
        shared = self._activations(flow, layers, by_source) if self._loops else {}
        for place, (value, step) in enumerate(zip(flow.values, program["steps"], strict=True)):
            if value.operation == "const":
                step[2] = float(self.job.precision.nearest(0.5 * value.meaning[0] + 0.5 * value.meaning[1]))
            elif value.operation == "side":
                step[2] = bands.get(place, 0.0)
            elif value in shared:
                table = replace(shared[value], source=step[1][0])
                step[2] = {
                    "bias": self.job.precision.nearest(table.offsets).tolist(),
                    "tables": [_content(table)],
                }
            elif value.operation == "sum":
                tolerances = self._tolerances[layers[value] :] if value in layers else None
                step[2] = self._sum(value, step[1], by_source, tolerances, thrift)
        if self.job.target == "c":
            program["unrolled" if self.job.unroll else "packed"] = True
        return program

    def _sum(
        self, total: Value, places: list[int], domains: Domains, tolerances: Floats | None, thrift: _Thrift
    ) -> Json:
        """The bias and the tables of a sum, whose operands are the steps `places`."""
        precision = self.job.precision
        bias = total.meaning.bias.copy()
        leniency = thrift.leniency if self.compact else 0
        short = tolerances if self._loops else None  # what rounding to few bits may add
        tables: list[Table | SplineTable] = []
        for place, source, terms in zip(places, total.operands, total.fans(), strict=True):
            domain = domains[source]
            if self._loops:
                splines, terms = SplineCopier(place, domain, precision, thrift.price).tables(
                    terms, tolerances
                )
                tables += (
                    spline if short is None else shortened_splines(spline, domain, short)
                    for spline in splines
                )
            for group in term_groups(terms, domain, precision):
                table = TableFit(group, place, domain, precision, self._loops).table(tolerances, leniency)
                bias[table.targets] += table.offsets
                tables.append(
                    table if short is None else shortened_polynomials(table, domain, short, precision)
                )
        if short is not None:
            bias = shortened_biases(bias, short)
        return {"bias": precision.nearest(bias).tolist(), "tables": list(map(_content, tables))}

    def _activations(self, flow: Flow, layers: Mapping[Value, int], domains: Domains) -> dict[Value, Table]:
        """For the sums that compute one activation of several values: a table on all their ranges."""
        groups: dict[object, list[Value]] = {}
        for total in (total for total in flow.sums if total not in layers):
            (term,) = total.meaning.terms
            if isinstance(term.basis, Function) and term.basis.name in _ACTIVATIONS:
                groups.setdefault(term.functions, []).append(total)
        loads = self._function_loads(flow, layers)
        tables: dict[Value, Table] = {}
        for totals in groups.values():
            ranges = [domains[total.operands[0]] for total in totals]
            hull = SourceRange(min(span.lo for span in ranges), max(span.hi for span in ranges), 1)
            fit = TableFit(totals[0].meaning.terms, 0, hull, self.job.precision, packed=True)
            tolerance = _ACTIVATION_SHARE / len(groups) / np.array([sum(loads[total] for total in totals)])
            if 0 < tolerance[0] < np.inf:
                table = shortened_polynomials(fit.table(tolerance), hull, tolerance, self.job.precision)
            else:
                table = fit.table(None)
            tables |= dict.fromkeys(totals, table)
        return tables

    def _function_loads(self, flow: Flow, layers: Mapping[Value, int]) -> dict[Value, float]:
        """For the sums that compute a function: the share of the budget that an error of 1 in it would take.

        That is infinite if anything but a layer's edges reads the function.
        """
        loads = {total: 0.0 for total in flow.sums if total not in layers}
        functions = {
            row: row.operands[0] for row in flow.values if row.operation == "row" and row.operands[0] in loads
        }
        for reader in flow.values:
            if reader not in layers:
                loads |= {functions[row]: np.inf for row in reader.operands if row in functions}
        for layer, first in layers.items():
            for term in layer.meaning.terms:
                if total := functions.get(layer.operands[term.source]):
                    weights = np.abs(term.coefficients.T * term.factors.prod(axis=0) / term.divisors)
                    loads[total] += (weights / self._tolerances[first + term.targets]).sum() / self._edges
        return loads

    @cached_property
    def _edges(self) -> int:
        """How many edges share the budget."""
        return max(1, sum(len(term.targets) for term in self.job.model.terms()))

    @cached_property
    def _tolerances(self) -> Floats:
        """By node, the error that each edge into it may have.

        Every edge gets an equal share of the budget, divided by the largest slope of an output in its node.
        """
        model = self.job.model
        if not self.budget.any():
            return np.zeros(model.nodes)
        values = model.values(self.job.points[:128])
        weights = [
            np.abs(model.adjoints(values, output)).max(axis=1) / budget
            for output, budget in zip(model.outputs, self.budget, strict=True)
        ]
        return np.asarray(np.nan_to_num(1 / (self._edges * np.max(weights, axis=0)), posinf=0))
