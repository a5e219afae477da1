"""The intermediate form of exported code, and its value bit for bit (docs/certificates/export.md)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from polyverify.checker.arithmetic.ball import rounded_up
from polyverify.checker.arithmetic.interval import Floats, Interval, Ints
from polyverify.checker.claims.export.flow import Flow
from polyverify.checker.claims.export.precision import Precision, Rounded
from polyverify.checker.claims.export.splines import SplineTable, read_spline
from polyverify.checker.network.bases import MAX_DEGREE
from polyverify.checker.network.formula import Step
from polyverify.checker.network.strict_json import Json, fields, indices, integer, reals, require, same

OUTSIDE, NEAR_GATE = 1, 2  # the bits of the status


@dataclass(frozen=True, eq=False)
class Table:
    """Piecewise polynomials of the step `source`, each added to one of a sum's `targets`.

    The piece p counts the `breaks` <= x. With t = (x - centres[p]) * scales[p], Horner's rule is applied to
    `coefficients[p]`, which has a row for each ascending power and a column for each target.
    The code never reads `offsets`: they say which constant part of each edge has moved into the bias.
    """

    source: int
    targets: Ints
    breaks: Floats
    centres: Floats
    scales: Floats
    coefficients: Floats
    offsets: Floats

    @property
    def scaled(self) -> bool:
        """Whether code must store the scales and multiply by them."""
        return bool((self.scales != 1).any())

    def values(self, x: Any) -> Any:
        """The table at n points, bit for bit as code computes it in the type of x: shape (n, targets)."""
        piece = np.searchsorted(self.breaks, x, "right")
        t = (x - self.centres.astype(x.dtype)[piece]) * self.scales.astype(x.dtype)[piece]
        value, *rest = self.coefficients.astype(x.dtype).transpose(1, 0, 2)[::-1]
        value = value[piece]
        for row in rest:
            value = row[piece] + t[:, None] * value
        return value

    def rounded(self, piece: Ints, x: Interval, precision: Precision) -> Rounded:
        """The size and the rounding error of Horner's rule on n intervals, each with one piece: shape (n,
        targets).
        """
        offset = precision.rounded((x - self.centres[piece]).magnitude[:, None], np.zeros(1))
        scales = self.scales[piece, None]  # a power of two scales exactly, short of underflow
        size, error = rounded_up(offset.size * scales), rounded_up(offset.error * scales + precision.tiny)
        t = Rounded(precision, size, np.where(size + error <= precision.limit, error, np.nan))
        rows = np.abs(self.coefficients[piece]).transpose(1, 0, 2)
        value, *rest = (Rounded(precision, row, np.zeros_like(row)) for row in rows[::-1])
        for coefficient in rest:
            value = coefficient + t * value
        return value


@dataclass(frozen=True, eq=False)
class Tables:
    """The parameter of a sum: each node starts at its `bias`, and the tables' values are added in order."""

    bias: Floats
    tables: Sequence[Table | SplineTable]


@dataclass(frozen=True, eq=False)
class Code:
    """The program that exported files perform. Each step reads earlier ones by number.

    Inputs are first clamped to `box`, of shape (inputs, 2). `unrolled` and `packed` choose the form of the C,
    and change no value.
    """

    precision: Precision
    box: Floats
    steps: Sequence[Step]
    outputs: Sequence[int]
    unrolled: bool
    packed: bool

    @staticmethod
    def read(content: Json, flow: Flow, box: Floats) -> "Code":
        """A certificate's program. Its operations must be the flow's: it chooses only numbers and tables."""
        fields(content, "steps outputs", "unrolled packed")
        expected, precision = flow.outline(), flow.precision
        require(same(content["outputs"], expected["outputs"]), "the outputs are misplaced")
        steps = []
        for given, outlined, value in zip(content["steps"], expected["steps"], flow.values, strict=True):
            *head, chosen = given
            operation, operands, parameter = outlined
            require(same(head, [operation, operands]), "the program's steps are not the model's")
            if operation == "sum":
                bias = precision.read(fields(chosen, "bias tables")["bias"], len(value.meaning.bias))
                tables = [_read_table(table, len(bias), precision) for table in chosen["tables"]]
                sources = {table.source for table in tables}
                require(sources == set(operands), "a sum's tables miss its sources")
                parameter = Tables(bias, tables)
            elif operation in ("const", "side"):
                parameter = float(precision.read([chosen], 1)[0])
            else:
                require(same(chosen, parameter), "the program's steps are not the model's")
            steps.append(Step(operation, tuple(operands), parameter))
        unrolled, packed = (content.get(key) is True for key in ("unrolled", "packed"))
        return Code(precision, box, steps, expected["outputs"], unrolled, packed)

    @property
    def tables(self) -> list[Table | SplineTable]:
        """The tables of all sums, in the order in which they are added."""
        return [table for step in self.steps if step.operation == "sum" for table in step.parameter.tables]

    def __call__(self, points: Floats) -> tuple[Floats, Ints]:
        """The outputs (n, outputs) and the status, at points (n, inputs), first rounded to the type."""
        dtype = self.precision.dtype
        given = points.astype(dtype)
        lo, hi = self.box.T.astype(dtype)
        inputs = np.where(given >= lo, np.minimum(given, hi), lo)
        status = OUTSIDE * (inputs != given).any(axis=1)
        values: list[Any] = []
        for step in self.steps:
            x = [values[operand] for operand in step.operands]
            if step.operation == "sum":
                values.append(_sum(step.parameter, values, len(points), dtype))
            elif step.operation in ("input", "row"):
                values.append((x[0] if x else inputs)[:, step.parameter])
            elif step.operation == "const":
                values.append(np.full(len(points), step.parameter, dtype))
            else:
                values.append(_OPERATIONS[step.operation](*x, dtype(step.parameter or 0)).astype(dtype))
            if step.operation in ("step", "sgn"):
                status |= NEAR_GATE * (x[0] == 0)
            elif step.operation == "guard":
                status |= OUTSIDE * ~(x[0] > 0)
        return np.column_stack([values[place] for place in self.outputs]).astype(np.float64), status


_OPERATIONS: dict[str, Any] = {
    "copy": lambda x, _: x,
    "neg": lambda x, _: -x,
    "abs": lambda x, _: np.abs(x),
    "sqrt": lambda x, zero: np.sqrt(np.maximum(x, zero)),
    "inverse": lambda x, _: np.reciprocal(x),
    "add": lambda x, y, _: x + y,
    "mul": lambda x, y, _: x * y,
    "min": lambda x, y, _: np.minimum(x, y),
    "hypot": lambda x, y, _: np.sqrt(x * x + y * y),
    "side": lambda x, band: 1 * (x > band) - 1 * (x < -band),
    "step": lambda x, _: x >= 0,
    "sgn": lambda x, _: x,
    "guard": lambda x, _: x,
}


def _sum(layer: Tables, values: Sequence[Any], count: int, dtype: Any) -> Any:
    """The nodes of a sum at `count` points, given the values of the steps before it: shape (count, nodes)."""
    total = np.tile(layer.bias.astype(dtype), (count, 1))
    for table in layer.tables:
        total[:, table.targets] += table.values(values[table.source])
    return total


def _read_table(content: Json, width: int, precision: Precision) -> Table | SplineTable:
    """A certificate's table of polynomials or of splines, for a sum of `width` nodes."""
    source = integer(content["source"], 0, 1 << 40)
    targets = indices(content["targets"], width)
    require(len(targets) > 0 and (np.diff(targets) > 0).all(), "a table's targets do not increase")
    if "knots" in content:
        return read_spline(content, source, targets, precision)
    fields(content, "source targets breaks centres scales coefficients offsets")
    breaks = precision.read(content["breaks"], None)
    centres, scales = (precision.read(content[key], len(breaks) + 1) for key in ("centres", "scales"))
    coefficients = precision.read(content["coefficients"], len(centres), None, len(targets))
    require(np.diff(breaks) > 0, "a table's breaks do not increase")
    require(np.frexp(scales)[0] == 0.5, "a table's scale is no power of two")
    integer(coefficients.shape[1], 1, MAX_DEGREE + 1)
    offsets = reals(content["offsets"], len(targets))
    return Table(source, targets, breaks, centres, scales, coefficients, offsets)
