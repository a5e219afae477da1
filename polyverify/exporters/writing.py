"""Choosing the numbers of a program: its constants, the bands of its gates and its tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.claims.export.edges import SourceRange
from polyverify.checker.claims.export.flow import Flow, Value
from polyverify.checker.claims.export.program import Table
from polyverify.checker.claims.export.splines import SplineTable
from polyverify.checker.network.bases import Function
from polyverify.exporters.job import Job
from polyverify.exporters.polynomial_tables import TableFit, term_groups
from polyverify.exporters.spline_tables import copied_spline

_ACTIVATIONS = ("silu", "gelu", "sigmoid", "softplus", "tanh")  # tame on any range, so one table serves all

Domains = Mapping[Value, SourceRange]  # for each source of edges


def _content(table: Table | SplineTable) -> Json:
    """A table as the certificate stores it."""
    return {key: np.asarray(value).tolist() for key, value in vars(table).items()}


@dataclass(frozen=True)
class ProgramWriter:
    """Fills in the outline of a flow.

    `budget` is what the tables may add to each output. With 0 they are as accurate as the type allows.
    A `compact` program avoids storing more numbers than the model does. Unless it is unrolled, it copies splines
    and has one table for an activation. Otherwise splines become polynomials, which take about four times the
    space and round less.
    """

    job: Job
    budget: Floats
    compact: bool = False

    @property
    def _loops(self) -> bool:
        """Whether the code will loop over its tables, which alone can hold splines and share numbers."""
        return self.compact and not self.job.unroll

    def __call__(self, flow: Flow, domains: Sequence[SourceRange], bands: Mapping[int, float]) -> Json:
        """The program, given the range of each of the flow's sources and the band of each gate's step."""
        program = flow.outline()
        by_source = dict(zip(flow.sources, domains, strict=True))
        # The sums that are layers of the network, with their first nodes. The others compute one function each.
        layers = {row.operands[0]: n - row.meaning for row, n in flow.nodes.items() if row.operation == "row"}
        functions = [total for total in flow.sums if total not in layers]
        shared = self._shared_tables(functions, by_source) if self._loops else {}
        for place, (value, step) in enumerate(zip(flow.values, program["steps"], strict=True)):
            if value.operation == "const":
                step[2] = float(self.job.precision.nearest(0.5 * value.meaning[0] + 0.5 * value.meaning[1]))
            elif value.operation == "side":
                step[2] = bands.get(place, 0.0)
            elif value in shared:
                step[2] = {"bias": [0.0], "tables": [_content(replace(shared[value], source=step[1][0]))]}
            elif value.operation == "sum":
                tolerances = self._tolerances[layers[value] :] if value in layers else None
                step[2] = self._sum(value, step[1], by_source, tolerances)
        return program | {"unrolled": True} if self.job.unroll else program

    def _sum(self, total: Value, places: list[int], domains: Domains, tolerances: Floats | None) -> Json:
        """The bias and the tables of a sum, whose operands are the steps `places`."""
        precision = self.job.precision
        bias = total.meaning.bias.copy()
        tables = []
        for place, source, terms in zip(places, total.operands, total.fans(), strict=True):
            domain = domains[source]
            rest = []
            for term in terms:
                if self._loops and (copy := copied_spline(term, place, domain, tolerances, precision)):
                    tables.append(_content(copy))
                else:
                    rest.append(term)
            for group in term_groups(rest, domain, precision):
                table = TableFit(group, place, domain, precision).table(tolerances, self.compact)
                bias[table.targets] += table.offsets
                tables.append(_content(table))
        return {"bias": precision.nearest(bias).tolist(), "tables": tables}

    def _shared_tables(self, functions: list[Value], domains: Domains) -> dict[Value, Table]:
        """For the sums that compute one activation of several values: a table on all their ranges."""
        groups: dict[object, list[Value]] = {}
        for total in functions:
            (term,) = total.meaning.terms
            if isinstance(term.basis, Function) and term.basis.name in _ACTIVATIONS:
                groups.setdefault(term.functions, []).append(total)
        tables: dict[Value, Table] = {}
        for totals in groups.values():
            ranges = [domains[total.operands[0]] for total in totals]
            hull = SourceRange(min(span.lo for span in ranges), max(span.hi for span in ranges), 1)
            table = TableFit(totals[0].meaning.terms, 0, hull, self.job.precision).table(None, compact=False)
            tables |= dict.fromkeys(totals, table)
        return tables

    @cached_property
    def _tolerances(self) -> Floats:
        """By node, the error that each edge into it may have.

        Every edge gets an equal share of the budget, divided by the largest slope of an output in its node.
        """
        model = self.job.model
        if not self.budget.any():
            return np.zeros(model.nodes)
        values = model.values(self.job.points[:128])
        edges = sum(len(term.targets) for layer, _ in model.sums() for term in layer.terms)
        weights = [
            np.abs(model.adjoints(values, output)).max(axis=1) / budget
            for output, budget in zip(model.outputs, self.budget, strict=True)
        ]
        return np.asarray(np.nan_to_num(1 / (max(edges, 1) * np.max(weights, axis=0)), posinf=0))
