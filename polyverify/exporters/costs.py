"""What one call of a model costs, counted from its description. The compiler's own code and frame come on top."""

import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from polyverify.arrays import Floats
from polyverify.checker.claims.export.program import Code, Table
from polyverify.checker.claims.export.splines import SplineTable
from polyverify.model import BSpline, Clamped, Formula, Model, Pieces, Product, Sum
from polyverify.model.bases import Basis

_FUNCTION_MULTIPLICATIONS = 8  # about what a library spends on exp or sin in float32
_C_BYTES = {"uint8_t": 1, "uint16_t": 2, "uint32_t": 4, "float": 4, "double": 8}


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
    """The multiplications for one basis and all the edges that share it."""
    if isinstance(basis, BSpline | Clamped):
        return _spline_multiplications(basis.degree) + edges * (basis.degree + 1)
    if isinstance(basis, Pieces):
        return edges * basis.degree
    return basis.size * (edges + (1 if hasattr(basis, "degree") else _FUNCTION_MULTIPLICATIONS))


def _unpacking_multiplications(table: Table | SplineTable) -> int:
    """About what packed C spends on reading a table: one for each block and each number, and one for each knot."""
    if isinstance(table, Table):
        return len(table.breaks).bit_length() + len(table.targets) * (len(table.coefficients[0]) + 1)
    knots = (len(table.knots) - 2).bit_length() + 2 * table.degree
    is_even = table.grid is not None and table.grid.positions is None
    return (1 if is_even else 2) * knots + len(table.targets) * (table.degree + 2)


def model_costs(model: Model, size: int = 4) -> Costs:
    """The costs of a model as it is stored, in numbers of `size` bytes, if edges share the work on their basis."""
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


def code_costs(code: Code, c_source: bytes | None) -> Costs:
    """The costs of a float program: as this C source, or without one as ONNX, which stores each table whole."""
    size = np.dtype(code.precision.dtype).itemsize
    operations = Counter(step.operation for step in code.steps)
    count = operations["mul"] + operations["inverse"] + operations["sqrt"] + 3 * operations["hypot"]
    biases = [step.parameter.bias for step in code.steps if step.operation == "sum"]
    # A compiler puts the numbers of unrolled code where they are used, and needs no memory for a 0.
    stored: Callable[[Floats], Any] = np.count_nonzero if code.unrolled else np.size
    numbers = code.box.size + sum(map(stored, biases))
    for table in code.tables:
        edges = len(table.targets)
        if isinstance(table, Table):
            count += table.scaled + edges * (table.coefficients.shape[1] - 1)
            parts = [
                table.breaks,
                table.centres,
                table.coefficients,
                *([table.scales] if table.scaled else []),
            ]
            numbers += sum(map(stored if len(table.centres) == edges == 1 else np.size, parts))
        else:
            count += _spline_multiplications(table.degree) + edges * (table.degree + 1)
        count += _unpacking_multiplications(table) if code.packed else 0
    tables = size * numbers if c_source is None or code.unrolled else array_bytes(c_source.decode())
    constants = size * (operations["const"] + operations["side"])
    held = {
        table.source for table in code.tables if code.steps[table.source].operation not in ("input", "row")
    }
    return Costs(int(tables + constants), size * (len(code.box) + sum(map(len, biases)) + len(held)), count)


def array_bytes(source: str) -> int:
    """The size of a C source's constant arrays. A structure is padded to a multiple of its widest member."""
    total = 0
    for element, length in re.findall(r"static const (\w+|struct \w+ \{.*\}) \w+\[(\d+)\] =", source):
        members = [_C_BYTES[word] for word in element.split() if word in _C_BYTES]
        total += int(length) * math.ceil(sum(members) / max(members)) * max(members)
    return total
