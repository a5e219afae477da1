"""What one call of a model costs, counted from its description. The compiler's own code and frame come on top."""

from dataclasses import dataclass

import numpy as np

from polyverify.checker.claims.export.c import CompactC
from polyverify.checker.claims.export.program import Code
from polyverify.checker.claims.export.splines import SplineTable
from polyverify.model import BSpline, Clamped, Formula, Model, Pieces, Product, Sum
from polyverify.model.bases import Basis

_FUNCTION_MULTIPLICATIONS = 8  # about what a library spends on exp or sin in float32


@dataclass(frozen=True)
class Costs:
    """The bytes of constant data and of working values, and the multiplications and divisions in one call."""

    data_bytes: int
    stack_bytes: int
    multiplications: int


def _spline_multiplications(degree: int) -> int:
    """De Boor's recursion has degree (degree + 1) / 2 steps, each with a division and two products."""
    return 3 * degree * (degree + 1) // 2


def _term_multiplications(basis: Basis, edges: int) -> int:
    if isinstance(basis, BSpline | Clamped):
        return _spline_multiplications(basis.degree) + edges * (basis.degree + 1)
    if isinstance(basis, Pieces):
        return edges * basis.degree
    return basis.size * (edges + (1 if hasattr(basis, "degree") else _FUNCTION_MULTIPLICATIONS))


def model_costs(model: Model, size: int = 4) -> Costs:
    """Of a model as it is stored, in numbers of `size` bytes, if each basis is computed once for all its edges."""
    count = 0
    for layer in model.layers:
        if isinstance(layer, Sum):
            count += sum(_term_multiplications(term.basis, len(term.targets)) for term in layer.terms)
        elif isinstance(layer, Product):
            count += len(layer.sources) - layer.width
        elif isinstance(layer, Formula):
            weights = {"mul": 1, "div": 1, "pow": 1, "and": 5, "or": 5, "call": _FUNCTION_MULTIPLICATIONS}
            count += sum(weights.get(step[0], 0) for step in layer.steps)
        else:
            count += layer.width
    return Costs(size * model.numbers, size * (model.nodes - model.inputs), count)


def code_costs(code: Code, target: str) -> Costs:
    """ONNX has no loops over shared tables, so it stores each table whole."""
    numbers, count = code.box.size, 0
    for step in code.steps:
        count += {"mul": 1, "inverse": 1, "sqrt": 1, "hypot": 3}.get(step.operation, 0)
        for table in step.parameter.tables if step.operation == "sum" else ():
            if isinstance(table, SplineTable):
                count += _spline_multiplications(table.degree) + len(table.targets) * (table.degree + 1)
                continue
            scaled = bool((table.scales != 1).any())
            numbers += table.coefficients.size + len(table.breaks) + (1 + scaled) * len(table.centres)
            count += scaled + len(table.targets) * (table.coefficients.shape[1] - 1)
    size, source = np.dtype(code.precision.dtype).itemsize, CompactC(code, "model")
    constants = size * sum(step.operation in ("const", "side") for step in code.steps)
    return Costs(
        constants + (source.data_bytes if target == "c" else size * numbers), size * source.slots, count
    )
