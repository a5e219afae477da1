"""Choosing the numbers of a program: its constants, the bands of its gates and its tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.claims.export.edges import Domain
from polyverify.checker.claims.export.flow import Flow, Value, fans
from polyverify.checker.claims.export.program import outline
from polyverify.exporters.fitting import fit_tables
from polyverify.exporters.job import Job


@dataclass(frozen=True)
class ProgramWriter:
    """`budget` is what the tables may add to each output. With 0 they are as accurate as the type allows."""

    job: Job
    budget: Floats

    def __call__(self, flow: Flow, domains: Sequence[Domain], bands: Mapping[int, float]) -> Json:
        program = outline(flow)
        by_source = dict(zip(flow.sources, domains, strict=True))
        rows = ((row, node) for row, node in flow.nodes.items() if row.operation == "row")
        first_nodes = {row.operands[0]: node - row.meaning for row, node in rows}
        for place, (value, step) in enumerate(zip(flow.values, program["steps"], strict=True)):
            if value.operation == "const":
                step[2] = float(self.job.precision.nearest(0.5 * value.meaning[0] + 0.5 * value.meaning[1]))
            elif value.operation == "side":
                step[2] = bands.get(place, 0.0)
            elif value.operation == "sum":
                tolerances = self._tolerances[first_nodes[value] :] if value in first_nodes else None
                step[2] = self._sum(value, step[1], by_source, tolerances)
        return program

    def _sum(
        self, total: Value, places: list[int], domains: Mapping[Value, Domain], tolerances: Floats | None
    ) -> Json:
        bias, tables = total.meaning.bias.copy(), []
        for place, source, terms in zip(places, total.operands, fans(total), strict=True):
            for table in fit_tables(terms, place, domains[source], tolerances, self.job.precision):
                bias[table.targets] += table.offsets
                tables.append({key: np.asarray(value).tolist() for key, value in vars(table).items()})
        return {"bias": self.job.precision.nearest(bias).tolist(), "tables": tables}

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
