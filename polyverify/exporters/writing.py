"""Choosing the numbers of a program: its constants, the bands of its gates and its tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.claims.export.edges import SourceRange
from polyverify.checker.claims.export.flow import Flow, Value, fans
from polyverify.checker.claims.export.program import Table, outline
from polyverify.checker.claims.export.splines import SplineTable
from polyverify.checker.network.bases import Function
from polyverify.checker.network.edges import Term
from polyverify.exporters.fitting import copied_spline, fit_tables, without_constants
from polyverify.exporters.job import Job

_ACTIVATIONS = ("silu", "gelu", "sigmoid", "softplus", "tanh")  # tame on any range, so one table serves all


def _content(table: Table | SplineTable) -> Json:
    return {key: np.asarray(value).tolist() for key, value in vars(table).items()}


@dataclass(frozen=True)
class ProgramWriter:
    """`budget` is what the tables may add to each output. With 0 they are as accurate as the type allows.

    A `compact` program copies splines, and has one table for an activation. Otherwise every edge becomes
    polynomials, which take about four times the space and round less.
    """

    job: Job
    budget: Floats
    compact: bool = False

    def __call__(self, flow: Flow, domains: Sequence[SourceRange], bands: Mapping[int, float]) -> Json:
        program = outline(flow)
        by_source = dict(zip(flow.sources, domains, strict=True))
        rows = ((row, node) for row, node in flow.nodes.items() if row.operation == "row")
        first_nodes = {row.operands[0]: node - row.meaning for row, node in rows}
        shared = self._shared_tables(flow, by_source) if self.compact else {}
        for place, (value, step) in enumerate(zip(flow.values, program["steps"], strict=True)):
            if value.operation == "const":
                step[2] = float(self.job.precision.nearest(0.5 * value.meaning[0] + 0.5 * value.meaning[1]))
            elif value.operation == "side":
                step[2] = bands.get(place, 0.0)
            elif value in shared:
                step[2] = {"bias": [0.0], "tables": [_content(replace(shared[value], source=step[1][0]))]}
            elif value.operation == "sum":
                tolerances = self._tolerances[first_nodes[value] :] if value in first_nodes else None
                step[2] = self._sum(value, step[1], by_source, tolerances)
        return program

    def _sum(
        self, total: Value, places: list[int], domains: Mapping[Value, SourceRange], tolerances: Floats | None
    ) -> Json:
        bias, tables = total.meaning.bias.copy(), []
        for place, source, terms in zip(places, total.operands, fans(total), strict=True):
            for table in self._tables(terms, place, domains[source], tolerances):
                bias[table.targets] += table.offsets if isinstance(table, Table) else 0.0
                tables.append(_content(table))
        return {"bias": self.job.precision.nearest(bias).tolist(), "tables": tables}

    def _tables(
        self, terms: list[Term], place: int, domain: SourceRange, tolerances: Floats | None
    ) -> list[Table | SplineTable]:
        precision = self.job.precision
        if not self.compact or tolerances is None:
            return list(fit_tables(terms, place, domain, tolerances, precision))
        copies = [copied_spline(term, place, domain, tolerances, precision) for term in terms]
        rest = [term for term, copy in zip(terms, copies, strict=True) if copy is None]
        fitted = fit_tables(rest, place, domain, tolerances, precision)
        return [*filter(None, copies), *map(without_constants, fitted)]

    def _shared_tables(self, flow: Flow, domains: Mapping[Value, SourceRange]) -> dict[Value, Table]:
        """For the sums that compute one activation of several values: a table on all their ranges."""
        groups: dict[object, list[Value]] = {}
        in_network = {row.operands[0] for row in flow.nodes if row.operation == "row"}
        for total in (own for own in flow.values if own.operation == "sum" and own not in in_network):
            (term,) = total.meaning.terms
            if isinstance(term.basis, Function) and term.basis.name in _ACTIVATIONS:
                groups.setdefault(term.functions, []).append(total)
        tables: dict[Value, Table] = {}
        for totals in (totals for totals in groups.values() if len(totals) > 1):
            ranges = [domains[total.operands[0]] for total in totals]
            hull = SourceRange(min(own.lo for own in ranges), max(own.hi for own in ranges), 1)
            (table,) = fit_tables(totals[0].meaning.terms, 0, hull, None, self.job.precision)
            tables |= dict.fromkeys(totals, table)
        return tables

    @cached_property
    def _tolerances(self) -> Floats:
        """By node: the error that each edge into it may have."""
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
