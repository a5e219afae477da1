"""Float C with a block for each table, which is several times faster than loops and takes more space."""

from collections.abc import Iterator

import numpy as np

from polyverify.checker.claims.export.c_frame import FloatC
from polyverify.checker.claims.export.program import Table
from polyverify.checker.network.formula import Step

_SEARCH = """
/* How many of the breaks are at most x. The number of steps does not depend on x. */
static long {name}_piece(const {type} *breaks, long count, {type} x)
{{
    long first = 0;
    for (; count > 1; count -= count / 2)
        first += breaks[first + count / 2] <= x ? count / 2 : 0;
    return first + (breaks[first] <= x);
}}
"""


class UnrolledC(FloatC):
    """Prints a program with a variable for each step. It takes only tables of polynomials."""

    def body(self) -> Iterator[str]:
        yield from self.clamping("inside", f"{self.type} inside[{len(self.code.box)}];")
        for place, step in enumerate(self.code.steps):
            x = [f"v{operand}" for operand in step.operands]
            yield from self.sum(place, step) if step.operation == "sum" else self.scalar(place, step, x)
        yield from (f"y[{j}] = v{place};" for j, place in enumerate(self.code.outputs))
        yield "return status;"

    def definitions(self) -> str:
        searches = any("_piece(breaks" in line for line in self.body())
        return _SEARCH.format(name=self.name, type=self.type) if searches else ""

    def sum(self, place: int, step: Step) -> Iterator[str]:
        """The lines that start an array at a sum's bias, and add each table to it in a block of its own."""
        bias = step.parameter.bias
        yield f"{self.type} v{place}[{len(bias)}] = {self.numbers(bias)};"
        for table in step.parameter.tables:
            yield from ("{", *(f"    {line}" for line in self.table(f"v{place}", table)), "}")

    def table(self, total: str, table: Table) -> Iterator[str]:
        """The lines that add one table to the array `total`.

        A piece's row holds its centre, its scale if any is not 1, and the coefficients power by power.
        """
        pieces, powers, columns = table.coefficients.shape
        x = f"v{table.source}"
        head = [table.centres, table.scales] if table.scaled else [table.centres]
        rows = np.column_stack([*head, table.coefficients.reshape(pieces, -1)])
        yield f"static const {self.type} rows[{pieces}][{rows.shape[1]}] = {{"
        yield from (f"    {self.numbers(row)}," for row in rows)
        yield "};"
        if pieces > 1:
            yield f"static const {self.type} breaks[{pieces - 1}] = {self.numbers(table.breaks)};"
        piece = f"{self.name}_piece(breaks, {pieces - 1}, {x})" if pieces > 1 else "0"
        yield f"const {self.type} *c = rows[{piece}];"
        offset = f"({x} - c[0]) * c[1]" if table.scaled else f"{x} - c[0]"
        yield f"const {self.type} t = {offset};" if powers > 1 else f"(void){x};"
        column = " + j" if columns > 1 else ""
        value, *rest = (f"c[{len(head) + k * columns}{column}]" for k in reversed(range(powers)))
        for k, coefficient in enumerate(rest):
            value = f"{coefficient} + t * {f'({value})' if k else value}"
        if columns == 1:
            yield f"{total}[{table.targets[0]}] += {value};"
            return
        listed = table.targets[-1] != columns - 1  # they increase, so otherwise they are 0 to columns - 1
        if listed:
            yield f"static const long targets[{columns}] = {{{', '.join(map(str, table.targets))}}};"
        yield f"for (long j = 0; j < {columns}; j++)"
        yield f"    {total}[{'targets[j]' if listed else 'j'}] += {value};"
