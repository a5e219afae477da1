"""The program as an ONNX graph with the same operations in the same order.

The file is encoded here, so that the check covers its bytes. The numbers are the fields of onnx.proto.
"""

import json
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from polyverify.checker.arithmetic.interval import Floats
from polyverify.checker.claims.export.c_text import reading_assumptions
from polyverify.checker.claims.export.program import NEAR_GATE, OUTSIDE, Code, Table, Tables
from polyverify.checker.network.formula import Step
from polyverify.checker.network.strict_json import Json

IR_VERSION, OPSET = 7, 13
_TYPES = {"float32": 1, "int32": 6, "int64": 7, "float64": 11}
_COPIES = ("copy", "sgn", "guard")  # the last two differ from a copy only in the status
_OPERATORS = {"neg": "Neg", "abs": "Abs", "add": "Add", "mul": "Mul", "min": "Min"}


def _varint(value: int) -> bytes:
    """A natural number in seven bits a byte, the lowest first. The top bit says that more follow."""
    return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + _varint(value // 128)


def _message(*entries: tuple[int, int | str | bytes]) -> bytes:
    """Protocol Buffers, from (field number, value) pairs."""
    parts = []
    for number, value in entries:
        if isinstance(value, int):
            parts += [_varint(8 * number), _varint(value)]
        else:
            data = value.encode() if isinstance(value, str) else value
            parts += [_varint(8 * number + 2), _varint(len(data)), data]
    return b"".join(parts)


def _signature(name: str, kind: int, *sizes: int) -> bytes:
    """The ValueInfoProto of an input or output: a tensor of the type `kind` and the shape (batch, *sizes)."""
    shape = _message((1, _message((2, "batch"))), *((1, _message((1, size))) for size in sizes))
    return _message((1, name), (2, _message((1, _message((1, kind), (2, shape))))))


class _Graph:
    """Collects the encoded nodes and constants of a program's graph. Each method gives the name of its result.

    Every value is a column, or for a sum a matrix, with a row for each point or one row for all.
    """

    def __init__(self, code: Code) -> None:
        self.dtype = code.precision.dtype
        self.kind = _TYPES[np.dtype(self.dtype).name]
        self.entries: list[tuple[int, bytes]] = []
        lo, hi = (self.constant(ends[None]) for ends in code.box.T)
        self.inside = self.node("Where", self.node("GreaterOrEqual", "x", lo), self.node("Min", "x", hi), lo)
        self.outside = self.node("Not", self.node("Equal", self.inside, "x"))
        self.either = self.columns(self.outside, [0]) if self.dtype is np.float64 else ""
        self.near: list[str] = []
        self.values: list[str] = []
        for step in code.steps:
            self.values.append(self.step(step, [self.values[operand] for operand in step.operands]))

    def constant(self, values: ArrayLike, dtype: Any = None) -> str:
        """Add an initialiser, by default in the code's type."""
        array = np.asarray(values, dtype or self.dtype)
        name = f"c{len(self.entries)}"
        data = array.astype(array.dtype.newbyteorder("<")).tobytes()
        sizes = ((1, size) for size in array.shape)
        self.entries.append((5, _message(*sizes, (2, _TYPES[array.dtype.name]), (8, name), (9, data))))
        return name

    def opaque(self, values: ArrayLike) -> str:
        """A constant that seems to depend on the input.

        ONNX Runtime drops `+ c` and `* c` if the double c, given or folded, rounds to the float 0 or 1.
        """
        name = self.constant(values)
        return self.node("Where", self.either, name, name) if self.either else name

    def node(self, operator: str, *inputs: str, output: str = "", **attributes: int) -> str:
        """Add an operator with one output and with integer attributes."""
        output = output or f"v{len(self.entries)}"
        settings = ((5, _message((1, key), (3, value), (20, 2))) for key, value in attributes.items())
        self.entries.append((1, _message(*((1, x) for x in inputs), (2, output), (4, operator), *settings)))
        return output

    def number(self, truth: str) -> str:
        """1 for true and 0 for false, in the code's type."""
        return self.node("Cast", truth, to=self.kind)

    def columns(self, matrix: str, places: ArrayLike) -> str:
        """Select columns of a matrix."""
        return self.node("Gather", matrix, self.constant(places, np.int64), axis=1)

    def count(self, truths: str) -> str:
        """How many entries of each row are true."""
        axes = self.constant([1], np.int64)
        return self.node("ReduceSum", self.node("Cast", truths, to=_TYPES["int32"]), axes, keepdims=0)

    def step(self, step: Step, x: Sequence[str]) -> str:
        """Add one step of the program, whose operands have the names x."""
        if step.operation in ("step", "sgn"):
            self.near.append(self.node("Equal", x[0], self.constant(0)))
        elif step.operation == "guard":
            holds = self.node("Greater", x[0], self.constant(0))
            self.outside = self.node("Or", self.outside, self.node("Not", holds))
        match step.operation:
            case "sum":
                return self.sum(step.parameter)
            case "input" | "row":
                return self.columns(x[0] if x else self.inside, [step.parameter])
            case "const":
                return self.opaque([[step.parameter]])
            case "sqrt":
                return self.node("Sqrt", self.node("Max", x[0], self.constant(0)))
            case "inverse":  # ONNX Runtime would fuse 1 / x with a product that follows
                return self.node("Div", self.constant(-1), self.node("Neg", x[0]))
            case "hypot":
                return self.node("Sqrt", self.node("Add", *(self.node("Mul", side, side) for side in x)))
            case "side":
                above = self.node("Greater", x[0], self.constant(step.parameter))
                below = self.node("Less", x[0], self.constant(-step.parameter))
                return self.node("Sub", self.number(above), self.number(below))
            case "step":
                return self.number(self.node("GreaterOrEqual", x[0], self.constant(0)))
        return self.node("Identity" if step.operation in _COPIES else _OPERATORS[step.operation], *x)

    def sum(self, layer: Tables) -> str:
        """Add a sum's tables to its bias, one after the other."""
        total = self.opaque(layer.bias[None])
        width = len(layer.bias)
        for table in layer.tables:
            assert isinstance(table, Table)
            value = self.table(table)
            count = len(table.targets)
            if count < width:  # the other nodes add a column of zeros, which is exact
                places = np.full(width, count)
                places[table.targets] = np.arange(count)
                value = self.columns(self.node("Pad", value, self.constant([0, 0, 0, 1], np.int64)), places)
            total = self.node("Add", total, value)
        return total

    def table(self, table: Table) -> str:
        """Evaluate a table by Horner's rule, with a column for each of its targets."""
        x = self.values[table.source]
        piece = ""
        if len(table.breaks):
            piece = self.count(self.node("GreaterOrEqual", x, self.constant(table.breaks[None])))

        def look_up(rows: Floats) -> str:
            if piece:
                return self.node("Gather", self.constant(rows), piece, axis=0)
            droppable = rows.size == 1 and 0 < min(abs(rows.item()), abs(rows.item() - 1)) < 2.0**-23
            return self.opaque(rows) if droppable else self.constant(rows)

        value, *rest = map(look_up, table.coefficients.transpose(1, 0, 2)[::-1])
        if rest:
            t = self.node("Sub", x, look_up(table.centres[:, None]))
            t = self.node("Mul", t, look_up(table.scales[:, None])) if table.scaled else t
        for coefficient in rest:
            value = self.node("Add", coefficient, self.node("Mul", t, value))
        return value

    def flag(self, truths: str, bit: int) -> str:
        """For each point, the status `bit` if any entry of its row is true, and otherwise 0."""
        raised = self.node("Min", self.count(truths), self.constant(1, np.int32))
        return self.node("Mul", raised, self.constant(bit, np.int32))


def print_onnx(code: Code, claim: Json, original: Json) -> dict[str, bytes]:
    """The ONNX file of a program, by its name. `original` is the content of the original model's file."""
    graph, name = _Graph(code), claim["name"]
    status = graph.flag(graph.outside, OUTSIDE)
    if graph.near:
        near = reduce(partial(graph.node, "Or"), graph.near)
        status = graph.node("Add", status, graph.flag(near, NEAR_GATE))
    graph.node("Identity", status, output="status")
    shape = graph.node("Shape", graph.columns("x", [0]))
    columns = [graph.node("Expand", graph.values[place], shape) for place in code.outputs]
    graph.node("Concat", *columns, output="y", axis=1)
    content = _message(
        *graph.entries,
        (2, name),
        (11, _signature("x", graph.kind, len(code.box))),
        (12, _signature("y", graph.kind, len(code.outputs))),
        (12, _signature("status", _TYPES["int32"])),
    )
    remarks = {"polyverify.bound": repr(claim["bound"])}
    if claim["inputs"] == "rounded" and (assumptions := reading_assumptions(original)):
        remarks["polyverify.assumed"] = json.dumps(assumptions)
    metadata = ((14, _message((1, key), (2, text))) for key, text in remarks.items())
    opset = _message((1, ""), (2, OPSET))
    return {f"{name}.onnx": _message((1, IR_VERSION), (2, "polyverify"), (7, content), (8, opset), *metadata)}
