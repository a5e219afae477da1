"""Float C with loops over an index of tables, for a certificate whose program is neither packed nor unrolled."""

from collections.abc import Iterator, Sequence

import numpy as np

from polyverify.checker.claims.export.c_frame import LoopC
from polyverify.checker.claims.export.c_text import array, literal, struct_table, unsigned_type
from polyverify.checker.claims.export.program import Code, Table
from polyverify.checker.claims.export.splines import SplineTable

# The bits of a table's `form`, which the C text below tests by number. A polynomial that is SPACED has scales, and
# a spline has even knots. With FIRST_IS_ZERO, the first coefficient of each edge is not stored.
_SPLINE, _CLAMPED, _SPACED, _FIRST_IS_ZERO = 1, 2, 4, 8

_POLYNOMIALS = """
/* The breaks come first. Then each piece has its centre, perhaps its scale, and each target's powers. */
static void {name}_polynomials(const struct {name}_table *table, const {type} *c, {type} x, {type} *v)
{{
    const long scaled = table->form >> 2 & 1, skipped = table->form >> 3, powers = table->degree + 1 - skipped;
    long piece = 0;
    for (long left = table->pieces; left > 1; left -= left / 2)
        piece += c[piece + left / 2 - 1] <= x ? left / 2 : 0;
    c += table->pieces - 1 + piece * (1 + scaled + powers * table->edges);
    const {type} t = scaled ? (x - c[0]) * c[1] : x - c[0];
    c += 1 + scaled;
    for (long j = 0; j < (long)table->edges; j++, c += powers) {{
        {type} value = c[powers - 1];
        for (long k = powers - 2; k >= 0; k--)
            value = c[k] + t * value;
        v[{name}_targets[table->targets + j]] += skipped ? t * value : value;
    }}
}}
"""

_SPLINES = """
static {type} {name}_knot(const struct {name}_table *table, const {type} *c, long i)
{{
    i = i < 0 ? 0 : i < (long)table->pieces ? i : (long)table->pieces;
    return table->form & 4 ? c[0] + ({type})i * c[1] : c[i];
}}

/* The knots come first, or the first knot and their spacing. Then each target has its coefficients. */
static void {name}_splines(const struct {name}_table *table, const {type} *c, {type} x, {type} *v)
{{
    const long degree = table->degree, pieces = table->pieces, clamped = table->form & 2;
    const long skipped = clamped ? table->form >> 3 : degree;
    const long size = clamped ? pieces + degree - skipped : pieces - degree;
    if (!clamped && (x < c[0] || x >= {name}_knot(table, c, pieces)))
        return;
    long piece = 0;
    for (long left = pieces; left > 1; left -= left / 2)
        piece += {name}_knot(table, c, piece + left / 2) <= x ? left / 2 : 0;
    {type} window[2 * {degree}], weights[{degree} + 1];
    for (long i = 0; i < 2 * degree; i++)
        window[i] = {name}_knot(table, c, piece + 1 - degree + i);
    weights[0] = 1;
    for (long level = 1; level <= degree; level++) {{
        {type} rising = 0;
        for (long r = 0; r < level; r++) {{
            const {type} lo = window[degree - level + r], hi = window[degree + r];
            const {type} share = weights[r] / (hi - lo);
            weights[r] = rising + (hi - x) * share;
            rising = (x - lo) * share;
        }}
        weights[level] = rising;
    }}
    c += table->form & 4 ? 2 : pieces + 1;
    for (long j = 0; j < (long)table->edges; j++, c += size) {{
        {type} value = 0;
        for (long r = 0, i = piece - skipped; r <= degree; r++, i++)
            if (0 <= i && i < size)
                value += weights[r] * c[i];
        v[{name}_targets[table->targets + j]] += value;
    }}
}}
"""

_RUN = """
static void {name}_add({type} *v, long first, long end)
{{
    for (const struct {name}_table *table = {name}_tables + first; table != {name}_tables + end; table++)
        {function}(table, {name}_numbers + table->numbers, v[table->source], v);
}}
"""


def _layout(table: Table | SplineTable) -> tuple[dict[str, int], list[float]]:
    """A table's form, degree and pieces, and its numbers in the order in which the C functions read them."""
    if isinstance(table, SplineTable):
        skipped = table.clamped and not table.coefficients[0].any()
        knots = [table.knots[0], table.spacing] if table.spacing else table.knots
        form = _SPLINE + _CLAMPED * table.clamped + _SPACED * bool(table.spacing) + _FIRST_IS_ZERO * skipped
        numbers = np.append(knots, table.coefficients[int(skipped) :].T)
        return {"form": form, "degree": table.degree, "pieces": len(table.knots) - 1}, numbers.tolist()
    pieces, powers, _ = table.coefficients.shape
    skipped = powers > 1 and not table.coefficients[:, 0].any()
    rows = table.coefficients[:, int(skipped) :].transpose(0, 2, 1).reshape(pieces, -1)
    head = [table.centres, table.scales] if table.scaled else [table.centres]
    numbers = np.append(table.breaks, np.column_stack([*head, rows]))
    form = _SPACED * table.scaled + _FIRST_IS_ZERO * skipped
    return {"form": form, "degree": powers - 1, "pieces": pieces}, numbers.tolist()


class _Pool:
    """An array in which equal blocks are stored once."""

    def __init__(self) -> None:
        self.entries: list[float] = []
        self._starts: dict[tuple[float, ...], int] = {}

    def start_of(self, block: Sequence[float]) -> int:
        """The index at which a block starts, once it is stored."""
        if (key := tuple(block)) not in self._starts:
            self._starts[key] = len(self.entries)
            self.entries += block
        return self._starts[key]


class IndexedC(LoopC):
    """Prints a program as a list of tables and the loops that read it."""

    def __init__(self, code: Code, name: str) -> None:
        super().__init__(code, name)
        self._biases = [x for layer in self.sums.values() if layer.bias.any() for x in layer.bias.tolist()]
        self._numbers, self._targets = _Pool(), _Pool()
        sums = self.sums.items()
        self._tables = [self._entry(table, place) for place, layer in sums for table in layer.tables]

    def _entry(self, table: Table | SplineTable, total: int) -> dict[str, int]:
        """The members of a table's structure, for the sum at step `total`. Its numbers and targets join the pools."""
        shape, numbers = _layout(table)
        targets = self._targets.start_of((self.slot_of[total] + table.targets).tolist())
        places = {"source": self.slot_of[table.source], "targets": targets, "edges": len(table.targets)}
        return shape | places | {"numbers": self._numbers.start_of(numbers)}

    def definitions(self) -> str:
        name = self.name
        parts = ["#include <stdint.h>\n"]
        for key, values in (("biases", self._biases), ("numbers", self._numbers.entries)):
            if values:
                parts.append(array(self.type, f"{name}_{key}", [literal(x, self.single) for x in values], 6))
        if self._tables:
            targets = list(map(str, self._targets.entries))
            parts.append(array(unsigned_type(self.slots)[0], f"{name}_targets", targets, 24))
            parts.append(struct_table(f"{name}_table", self._tables)[0])
        text = "".join(f"\n{part}" for part in parts)
        functions = []
        if degrees := [entry["degree"] for entry in self._tables if entry["form"] & _SPLINE]:
            text += _SPLINES.format(name=name, type=self.type, degree=max(degrees))
            functions.append(f"{name}_splines")
        if len(degrees) < len(self._tables):
            text += _POLYNOMIALS.format(name=name, type=self.type)
            functions.append(f"{name}_polynomials")
        if not functions:
            return text
        function = f"(table->form & 1 ? {' : '.join(functions)})" if len(functions) == 2 else functions[0]
        return text + _RUN.format(name=name, type=self.type, function=function)

    def body(self) -> Iterator[str]:
        inputs = len(self.code.box)
        yield from self.clamping("v", f"{self.type} v[{self.slots}];")
        if self.slots > inputs:
            bias = f"i < {len(self._biases)} ? {self.name}_biases[i] : 0" if self._biases else "0"
            yield f"for (long i = 0; i < {self.slots - inputs}; i++) /* volatile, lest this become a memcpy */"
            yield f"    ((volatile {self.type} *)v)[{inputs} + i] = {bias};"
        added = due = 0  # tables wait until another step may read their sums, and are then added in one call
        for place, step in enumerate([*self.code.steps, None]):
            if step and step.operation in ("sum", "input", "row"):
                due += len(step.parameter.tables) if step.operation == "sum" else 0
                continue
            if added < due:
                yield f"{self.name}_add(v, {added}, {due});"
                added = due
            if step:
                yield from self.held_scalar(place, step)
        yield from self.ending()
